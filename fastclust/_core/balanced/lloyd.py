"""Lloyd's iterations, with the cheapest labels within the limits in place of the nearest."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..data.labels import total_by_label
from ..data.rows import Sample
from ..distance.nearest import row_costs, total_cost
from ..kmeans.sums import cluster_means, cluster_weights, find_origin, sum_by_label
from .assignment import assign_within
from .limits import Limits

_COST_CAP = 10  # times the median
_ROUNDING = 1e-13  # a spread below this share of the distance from the origin counts as none


class BalancedFit(NamedTuple):
    centers: np.ndarray
    prices: np.ndarray
    labels: np.ndarray = np.empty(0, np.int32)
    inertia: float = np.inf
    n_iter: int = 0


def iterate(
    sample: Sample, start: BalancedFit, limits: Limits, iterations: Iterable[int], tol: float,
    n_threads: int,
) -> BalancedFit:  # fmt: skip
    """Iterate until moving the centres would gain less than `tol` times the inertia."""
    (rows, weights), centers, prices, k = sample, start.centers, start.prices, len(start.centers)
    labels = assign_within(sample, centers, prices, limits, n_threads)
    n_iter, min_gain, origin = 0, np.inf if tol else 0, None
    last_gain, last_costs = np.inf, np.full(k, np.inf)
    for _ in iterations:
        n_iter += 1
        sums = sum_by_label(rows, labels, weights, k, n_threads, centers, origin)
        if n_iter == 1 and (origin := find_origin(sums, rows)) is not None:
            sums = sum_by_label(rows, labels, weights, k, n_threads, centers, origin)
        means = cluster_means(sums, centers, rows.is_cosine, origin)
        moves = np.subtract(means, centers, dtype=np.float64)
        gain = (cluster_weights(sums) * (moves * moves).sum(axis=1)).sum()
        # The inertia takes a pass, so it is measured only where the fit may be about to stop.
        if 0 < gain <= min_gain or gain >= last_gain:
            costs = cluster_costs(sample, centers, labels, n_threads)
            if (costs - last_costs).sum() >= 0:  # Equal rows trade places by rounding alone.
                break
            min_gain = tol * _robust_inertia(costs, cluster_weights(sums), centers)
            last_costs = costs
        if gain <= min_gain:
            break
        last_gain = gain
        centers, labels = means, assign_within(sample, means, prices, limits, n_threads, labels)
    inertia = total_cost(rows, centers, labels, weights, n_threads)
    if inertia == np.inf:
        rows.refuse()
    return BalancedFit(centers, prices, labels, inertia, n_iter)


def cluster_costs(
    sample: Sample, centers: np.ndarray, labels: np.ndarray, n_threads: int
) -> np.ndarray:
    """Return each cluster's part of the inertia."""
    rows, weights = sample
    costs = row_costs(rows, centers, labels, weights, n_threads)
    return total_by_label(labels, costs if weights is None else costs * weights, len(centers))


def _robust_inertia(costs: np.ndarray, weights: np.ndarray, centers: np.ndarray) -> float:
    """Add up the clusters' costs, each capped by the median, so that no wild row inflates them.

    Clusters of equal rows are left out, or a table that mostly repeats one row would get 0.
    """
    noise = weights * ((_ROUNDING * centers.astype(np.float64)) ** 2).sum(axis=1)
    spread = np.sort(costs[costs > noise])
    return spread.clip(0, _COST_CAP * spread[(len(spread) - 1) // 2]).sum() if len(spread) else 0
