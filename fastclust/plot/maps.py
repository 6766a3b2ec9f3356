"""Self-organising maps, drawn as squares or hexagons."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .canvas import Axes, axes_or_new, literal, new_figure

MAX_PLANES = 64

_SQUARE = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])
_ANGLES = np.arange(6) * np.pi / 3
_HEXAGON = np.c_[np.sin(_ANGLES), np.cos(_ANGLES)] / np.sqrt(3)
_MAX_NUMBERED_SIDE = 16
_PLANE_INCHES = 3.2


def u_matrix(som: Any, *, ax: Axes | None = None) -> Axes:
    """Shade each unit by its mean distance to its neighbours. Dark ridges part the clusters."""
    return _draw_units(som, som.u_matrix(), ax, "U-matrix", "distance to neighbours", "bone_r")


def hit_map(som: Any, X: ArrayLike | None = None, *, ax: Axes | None = None) -> Axes:
    """Show how many rows fall on each unit: those of X, or else the training rows."""
    check_is_fitted(som)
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
    """Colour each unit by its value of one feature, given by position or by name.

    `feature_names` defaults to the names of the columns that the map was fitted to.
    """
    names = _feature_names(som, feature_names)
    if isinstance(feature, str) and feature in names:
        feature = names.index(feature)
    if not (isinstance(feature, int | np.integer) and 0 <= feature < len(names)):
        raise ValueError(
            f"feature must be a feature's name or a position from 0 to {len(names) - 1}, "
            f"but got {feature!r}."
        )
    return _draw_units(som, som.cluster_centers_[:, feature], ax, names[feature], "", "viridis")


def component_planes(
    som: Any,
    features: Sequence[int | str] | None = None,
    *,
    feature_names: Sequence[str] | None = None,
    ax: Any = None,
) -> np.ndarray:
    """Draw `component_plane` for each of `features`, or all. `ax` holds axes for each."""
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


def _feature_names(som: Any, names: Sequence[str] | None) -> list[str]:
    check_is_fitted(som)
    n_features = som.n_features_in_
    if names is None:
        names = getattr(som, "feature_names_in_", [f"feature {j}" for j in range(n_features)])
    if len(names) != n_features:
        raise ValueError(f"Give {n_features} feature_names, not {len(names)}.")
    return list(names)


def _draw_units(
    som: Any,
    values: np.ndarray,
    ax: Axes | None,
    title: str,
    quantity: str,
    colours: str,
    lowest: float | None = None,
) -> Axes:
    ax = axes_or_new(ax)
    from matplotlib.collections import PolyCollection

    corners = som.unit_positions_[:, None] + (_HEXAGON if som.topology == "hexagonal" else _SQUARE)
    units = PolyCollection(
        corners, array=np.ravel(values), cmap=colours, edgecolors="face", linewidths=0.3
    )
    units.set_clim(lowest, None)
    ax.add_collection(units)
    (left, top), (right, bottom) = corners.min(axis=(0, 1)), corners.max(axis=(0, 1))
    ax.set(xlim=(left, right), ylim=(bottom, top), aspect="equal", title=literal(title))
    ax.set_axis_off()
    ax.figure.colorbar(units, ax=ax, label=quantity)
    return ax
