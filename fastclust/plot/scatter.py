"""Clusters in two dimensions."""

from collections.abc import Sequence
from textwrap import fill

import numpy as np
from numpy.typing import ArrayLike
from sklearn.decomposition import PCA

from .._core.data.inputs import as_table
from .canvas import Axes, add_legend, axes_or_new, label_colours, literal

MAX_POINTS = 50_000
_MAX_NUMBERED = 30
_LEADING_FEATURES, _NAME_WIDTH = 3, 44


def clusters(
    X: ArrayLike,
    labels: ArrayLike,
    centers: ArrayLike | None = None,
    *,
    feature_names: Sequence[str] | None = None,
    names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows of X, coloured by cluster.

    Two features are the axes, and one is drawn against the row number. More are projected on
    their first two principal components, so scale them as you did for the fit. A missing value
    is drawn at its cluster's mean. Of more than 50,000 rows, a random 50,000 are drawn.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
        The rows that were clustered.
    labels : array-like of shape (n_rows,)
        Rows labelled -1 are left out.
    centers : array-like of shape (n_clusters, n_features), optional
        Centres to mark, in the units of X. Up to 30 are numbered.
    feature_names : sequence of str, optional
        By default, the names of X's columns.
    names : sequence of str, optional
        What the legend calls the clusters 0, 1 and so on, such as a profile's `names`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.
    """
    values, labels = as_table(X, "X"), np.asarray(labels)
    n_rows, n_features = values.shape
    if labels.shape != (n_rows,):
        raise ValueError(f"Give one label for each of the {n_rows} rows, not shape {labels.shape}.")
    if feature_names is None:
        feature_names = list(getattr(X, "columns", [f"feature {j}" for j in range(n_features)]))
    labelled = np.flatnonzero(labels != -1)
    if len(labelled) == 0:
        raise ValueError("No row has a cluster. Give labels other than -1.")
    drawn = np.random.default_rng(0).choice(labelled, min(len(labelled), MAX_POINTS), replace=False)
    found, groups = np.unique(labels[drawn], return_inverse=True)
    points = _fill_missing(values[drawn].astype(np.float64), groups)
    marks = np.empty((0, n_features)) if centers is None else as_table(centers, "centers")
    if marks.shape[1] != n_features:
        raise ValueError(f"Give centers with X's {n_features} features, not {marks.shape[1]}.")

    titles = [literal(name) for name in feature_names]
    if n_features == 1:
        points, titles = np.c_[points, drawn], [titles[0], "row"]
        marks = np.c_[marks, np.full(len(marks), (n_rows - 1) / 2)]
    elif n_features > 2:
        points, marks, titles = _project(points, marks, titles)

    ax = axes_or_new(ax)
    colours = label_colours(found)
    size = float(np.clip(8000 / len(points), 2, 30))
    x, y = points.T
    ax.scatter(x, y, s=size, c=colours[groups], linewidths=0, rasterized=len(points) > 5000)
    x, y = marks.T
    if len(marks) > _MAX_NUMBERED:
        ax.scatter(x, y, s=25, c="black", marker="X", edgecolors="white")
    else:
        ax.scatter(x, y, s=210, c="white", edgecolors="black")
        for number in np.flatnonzero(np.isfinite(marks).all(axis=1)):
            ax.text(x[number], y[number], str(number), size=9, ha="center", va="center_baseline")
    ax.set(xlabel=titles[0], ylabel=titles[1])
    if len(drawn) < len(labelled):
        ax.set_title(f"{len(drawn):,} of {len(labelled):,} rows")
    entries = [
        n if names is None else fill(f"{n}: {names[n]}", _NAME_WIDTH) for n in found.tolist()
    ]
    add_legend(ax, "cluster", entries, colours)
    return ax


def _fill_missing(points: np.ndarray, groups: np.ndarray) -> np.ndarray:
    for column in points.T:
        missing = np.isnan(column)
        if missing.any():
            overall = column[~missing].mean() if not missing.all() else 0
            sums, counts = np.bincount(groups, np.nan_to_num(column)), np.bincount(groups, ~missing)
            column[missing] = np.where(counts, sums / counts.clip(1), overall)[groups[missing]]
    return points


def _project(
    points: np.ndarray, marks: np.ndarray, features: list[str]
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    if not np.ptp(points, axis=0).any():
        return points[:, :2], marks[:, :2], ["", ""]
    pca = PCA(2, random_state=0).set_output(transform="default").fit(points)
    titles = []
    for i, (axis, share) in enumerate(
        zip(pca.components_, pca.explained_variance_ratio_, strict=True)
    ):
        leading = np.argsort(-abs(axis), kind="stable")[:_LEADING_FEATURES]
        parts = [
            f"{'+' if axis[j] > 0 else '-'}{features[j][:24]}"
            for j in leading
            if abs(axis[j]) > abs(axis).max() / 2
        ]
        titles.append(
            f"principal component {i + 1} ({share:.0%} of the variance)\n{'  '.join(parts)}"
        )
    return pca.transform(points), np.nan_to_num(marks - pca.mean_) @ pca.components_.T, titles
