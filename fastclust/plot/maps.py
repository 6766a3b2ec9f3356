"""Self-organising maps, drawn as squares or hexagons. Each plot also takes a pipeline."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from ..preprocessing.encoder import TableEncoder
from .canvas import Axes, add_legend, axes_or_new, label_colours, literal, new_figure

MAX_PLANES = 64

_SQUARE = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])
_ANGLES = np.arange(6) * np.pi / 3
_HEXAGON = np.c_[np.sin(_ANGLES), np.cos(_ANGLES)] / np.sqrt(3)
_MAX_NUMBERED_SIDE = 16
_PLANE_INCHES = 3.2


def u_matrix(som: Any, *, ax: Axes | None = None) -> Axes:
    """Shade each unit by its mean distance to its neighbours. Dark ridges part the clusters.

    Parameters
    ----------
    som : SelfOrganizingMap or Pipeline
        A fitted map, or a pipeline that ends in one.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.
    """
    som = _map_of(som)
    return _draw_units(som, som.u_matrix(), ax, "U-matrix", "distance to neighbours", "bone_r")


def map_groups(som: Any, groups: ArrayLike | None = None, *, ax: Axes | None = None) -> Axes:
    """Colour each unit by its group.

    Parameters
    ----------
    som : SelfOrganizingMap or Pipeline
        A fitted map, or a pipeline that ends in one.
    groups : array-like of shape (n_units,), optional
        Each unit's group, as from the map's `cluster_units`. By default, its `unit_groups_`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.
    """
    som = _map_of(som)
    groups = np.ravel(getattr(som, "unit_groups_", ()) if groups is None else groups)
    if len(groups) != len(som.cluster_centers_):
        raise ValueError("Give a group for each unit, or fit the map with n_groups.")
    ax = axes_or_new(ax)
    from matplotlib.colors import ListedColormap

    names, places = np.unique(groups, return_inverse=True)
    colours = label_colours(names)
    _draw_units(som, places, ax, "Groups", None, ListedColormap(colours))
    add_legend(ax, "cluster", names.tolist(), colours)
    return ax


def hit_map(som: Any, X: ArrayLike | None = None, *, ax: Axes | None = None) -> Axes:
    """Show how many rows fall on each unit.

    Parameters
    ----------
    som : SelfOrganizingMap or Pipeline
        A fitted map, or a pipeline that ends in one.
    X : array-like of shape (n_rows, n_features), optional
        The rows to count. By default, the training rows.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.
    """
    if X is not None and len(getattr(som, "steps", ())) > 1:
        X = som[:-1].transform(X)
    som = _map_of(som)
    hits = np.ravel(som.hits_ if X is None else som.hit_counts(X))
    ax = _draw_units(som, hits, ax, "Hits", "rows", "Blues", lowest=0)
    if max(som.grid_shape_) <= _MAX_NUMBERED_SIDE and hits.max() < 1000:
        for (x, y), count in zip(som.unit_positions_[hits > 0], hits[hits > 0], strict=True):
            colour = "white" if count > 0.6 * hits.max() else "black"
            ax.text(x, y, f"{count:.3g}", color=colour, size=7, ha="center", va="center")
    return ax


def component_plane(
    som: Any,
    feature: int | str,
    *,
    feature_names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Colour each unit by its value of one feature.

    After a `TableEncoder` or a `StandardScaler`, the values are in the table's units, or a level's
    share.

    Parameters
    ----------
    som : SelfOrganizingMap or Pipeline
        A fitted map, or a pipeline that ends in one.
    feature : int or str
        The feature's position from 0, or its name.
    feature_names : sequence of str, optional
        By default, the names of the columns that the map was fitted to.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.
    """
    names = _feature_names(som, feature_names)
    if isinstance(feature, str) and feature in names:
        feature = names.index(feature)
    if not (isinstance(feature, int | np.integer) and 0 <= feature < len(names)):
        raise ValueError(
            f"feature must be a feature's name or a position from 0 to {len(names) - 1}, "
            f"but got {feature!r}."
        )
    return _draw_units(_map_of(som), _planes(som)[1][:, feature], ax, names[feature], "", "viridis")


def component_planes(
    som: Any,
    features: Sequence[int | str] | None = None,
    *,
    feature_names: Sequence[str] | None = None,
    ax: Any = None,
) -> np.ndarray:
    """Draw `component_plane` for several features, and return an array of the axes.

    Parameters
    ----------
    som : SelfOrganizingMap or Pipeline
        A fitted map, or a pipeline that ends in one.
    features : sequence of int or str, optional
        Up to 64 features, by position or by name. By default, all.
    feature_names : sequence of str, optional
        By default, the names of the columns that the map was fitted to.
    ax : array-like of matplotlib.axes.Axes, optional
        Axes for each feature. By default, a grid of them in a new figure.
    """
    chosen = range(len(_feature_names(som, feature_names))) if features is None else features
    if not 0 < len(chosen) <= MAX_PLANES:
        raise ValueError(f"Choose 1 to {MAX_PLANES} features to draw, not {len(chosen)}.")
    if ax is None:
        across = int(np.ceil(np.sqrt(len(chosen))))
        down = -(-len(chosen) // across)
        page = new_figure(figsize=(across * _PLANE_INCHES, down * _PLANE_INCHES * 0.85))
        ax = [page.add_subplot(down, across, place + 1) for place in range(len(chosen))]
    axes = np.ravel(ax)
    if len(axes) < len(chosen):
        raise ValueError(f"ax must hold {len(chosen)} axes, one per feature, not {len(axes)}.")
    for feature, panel in zip(chosen, axes, strict=False):
        component_plane(som, feature, feature_names=feature_names, ax=panel)
    return axes


def _map_of(model: Any) -> Any:
    som = model[-1] if hasattr(model, "steps") else model
    check_is_fitted(som)
    return som


def _planes(model: Any) -> tuple[Any, np.ndarray]:
    """Return the features' names, if known, and the units' values before any scaling."""
    som = _map_of(model)
    names, values = getattr(som, "feature_names_in_", None), som.cluster_centers_
    for _, step in getattr(model, "steps", [])[-2::-1]:
        if isinstance(step, TableEncoder):
            return step.get_feature_names_out(), step._encoding.unscale(values)
        if not isinstance(step, StandardScaler):
            break
        names, values = getattr(step, "feature_names_in_", None), step.inverse_transform(values)
    return names, values


def _feature_names(som: Any, names: Sequence[str] | None) -> list[str]:
    known, values = _planes(som)
    n_features = values.shape[1]
    if names is None:
        names = [f"feature {j}" for j in range(n_features)] if known is None else known
    if len(names) != n_features:
        raise ValueError(f"Give {n_features} feature_names, not {len(names)}.")
    return list(names)


def _draw_units(
    som: Any,
    values: np.ndarray,
    ax: Axes | None,
    title: str,
    quantity: str | None,
    colours: Any,
    lowest: float | None = None,
) -> Axes:
    ax = axes_or_new(ax)
    from matplotlib.collections import LineCollection, PolyCollection

    corners = som.unit_positions_[:, None] + (_HEXAGON if som.topology == "hexagonal" else _SQUARE)
    units = PolyCollection(
        corners, array=np.ravel(values), cmap=colours, edgecolors="face", linewidths=0.3
    )
    units.set_clim(lowest, None)
    ax.add_collection(units)
    (left, top), (right, bottom) = corners.min(axis=(0, 1)), corners.max(axis=(0, 1))
    ax.set(xlim=(left, right), ylim=(bottom, top), aspect="equal", title=literal(title))
    ax.set_axis_off()
    if quantity is not None:
        ax.figure.colorbar(units, ax=ax, label=quantity)
    if (groups := getattr(som, "unit_groups_", None)) is not None and quantity is not None:
        ax.add_collection(LineCollection(_borders(corners, groups), colors="#e15759", linewidths=1))
    return ax


def _borders(corners: np.ndarray, groups: np.ndarray) -> list[Any]:
    """Return the sides that units of two groups share."""
    sides = np.stack([corners, np.roll(corners, 1, axis=1)], axis=2).reshape(-1, 2, 2)
    middles = np.round(sides.mean(axis=1) * 8).astype(np.int64)
    _, first, same = np.unique(middles, return_index=True, return_inverse=True, axis=0)
    owners = np.repeat(groups, corners.shape[1])
    return list(sides[owners != owners[first][same.ravel()]])
