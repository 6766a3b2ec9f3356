"""Lloyd's (1982) algorithm: give each row its nearest centre, move each centre to its rows' mean.

Neither step raises the inertia, the weighted sum of squared distances from rows to their centres.
"""

from collections.abc import Iterable

import numpy as np

from ... import _kernels
from .assignment import Assignment
from .sums import cluster_counts, cluster_weights


def iterate(
    assignment: Assignment, centers: np.ndarray, iterations: Iterable[int], tolerance: float,
    min_gain: float = 0,
) -> tuple[np.ndarray, int]:  # fmt: skip
    """Return the centres, to which the labels then belong, and the number of iterations.

    Stops when no label changes, when the centres' summed squared moves are within `tolerance`, or
    when those moves would lower the inertia by less than `min_gain`.
    """
    move_centers, is_cosine = _kernels.means.move_centers, assignment.rows.is_cosine
    drift = np.empty(len(centers))
    assignment.start(centers)
    assignment.take_origin()
    n_changed, n_iter = assignment.rows.n_rows, 0
    for _ in iterations:
        n_iter += 1
        n_filled = len(assignment.fill_empty(centers)) if assignment.count_empty() else 0
        if not n_changed + n_filled:
            break
        moved = np.empty_like(centers)
        shift = move_centers(assignment.sums, centers, moved, drift, is_cosine, assignment.origin)
        may_stop = min_gain and not n_filled  # a filled cluster's centre has yet to reach its rows
        if may_stop and (cluster_weights(assignment.sums) * drift * drift).sum() < min_gain:
            break
        centers = moved
        n_changed = assignment.follow(centers, drift)
        if shift <= tolerance:
            break
    return centers, n_iter


def leave_none_empty(assignment: Assignment, centers: np.ndarray) -> np.ndarray:
    """Put the centres of empty clusters on far rows, until none is empty or the inertia is 0."""
    # A round fills a cluster for good, or replaces a rounded mean by the row that it stood for.
    for _ in range(2 * len(centers)):
        if not assignment.count_empty():
            return centers
        filled = assignment.fill_empty(centers)
        if not len(filled):
            return _spare_centers_last(assignment, _exact_means(assignment, centers))
        centers = centers.copy()
        centers[filled] = _exact_means(assignment, centers)[filled]
        assignment.follow(centers, None)
    return centers


def _exact_means(assignment: Assignment, centers: np.ndarray) -> np.ndarray:
    """Return the means of clusters that hold copies of one row: that row, which a sum rounds."""
    means = assignment.means(centers)
    if not assignment.rows.is_cosine:
        members = assignment.members(len(centers))
        np.copyto(means, members, where=~np.isnan(members))
    return means


def _spare_centers_last(assignment: Assignment, centers: np.ndarray) -> np.ndarray:
    """The spare centres repeat the first, so that they win no row."""
    used = np.flatnonzero(cluster_counts(assignment.sums))
    centers = centers[np.pad(used, (0, len(centers) - len(used)), constant_values=used[0])]
    assignment.start(centers)
    return centers
