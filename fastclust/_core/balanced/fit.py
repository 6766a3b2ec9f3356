"""K-means under size limits (Bradley, Bennett and Demiriz, 2000).

Lloyd's algorithm with its assignment replaced by the cheapest one that meets the limits. Several
starts compete on a small sample, and the better ones go on to ever larger samples (successive
halving), so that few iterations see all the rows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..data.labels import total_by_label
from ..data.rows import Rows, Sample
from ..distance.nearest import row_costs, total_cost
from ..kmeans.fit import INITS, check_n_clusters, initial_centers
from ..kmeans.sums import cluster_means, cluster_weights, find_origin, inspect_values, sum_by_label
from ..kmeans.training_set import TrainingSet
from ..runtime.progress import steps
from ..runtime.threads import resolve_threads
from ..validation import as_generator, check_choice, check_integer, check_number
from .assignment import GROWTH, assign_within, count_usable, growing_samples, with_scaled_weights
from .limits import Limits, check_limits
from .starts import Starts, affordable_starts, default_starts

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from ..validation import RandomState

_SMALL_WORK = 1e6  # rows x clusters, up to which going on until no label changes costs little
_COST_CAP = 10  # times the median
_ROUNDING = 1e-13  # a spread below this share of the distance from the origin counts as none


class BalancedFit(NamedTuple):
    centers: np.ndarray
    prices: np.ndarray
    labels: np.ndarray = np.empty(0, np.int32)
    inertia: float = np.inf
    n_iter: int = 0


def fit_balanced(
    rows: Rows,
    n_clusters: int,
    *,
    size_min: Any = "auto",
    size_max: Any = "auto",
    sample_weight: ArrayLike | None = None,
    init: str | ArrayLike | Callable[[np.random.Generator], ArrayLike] = "auto",
    n_init: int | str = "auto",
    max_iter: int = 300,
    tol: float = 1e-4,
    random_state: RandomState = None,
    n_threads: int | None = None,
    verbose: int = 0,
) -> BalancedFit:
    """Cluster `rows`. The options are those of `fastclust.BalancedKMeans`."""
    k = check_n_clusters(n_clusters, rows.n_rows)
    max_iter, tol = check_integer("max_iter", max_iter), check_number("tol", tol)
    is_drawn = bool(check_choice("init", init, INITS)) if isinstance(init, str) else callable(init)
    if isinstance(n_init, str):
        check_choice("n_init", n_init, ("auto",))
    n_starts = None if isinstance(n_init, str) else check_integer("n_init", n_init)
    n_threads, weights = resolve_threads(n_threads), rows.weigh(sample_weight)
    mean = inspect_values(rows, weights, n_threads)
    n_usable = count_usable(rows, n_threads) if rows.has_missing else rows.n_rows
    limits = check_limits(size_min, size_max, n_usable, check_n_clusters(k, n_usable))
    limits = limits._replace(size_min=max(limits.size_min, 1))

    rng = as_generator(random_state if is_drawn else 0)
    samples = growing_samples(with_scaled_weights(rows, weights), k, rng)
    table, first = TrainingSet(rows, weights, mean, None), samples[0].rows
    if isinstance(init, str) and init == "auto":
        starts = default_starts(table, first, k, n_starts, limits, rng, n_threads)
    else:
        count = (n_starts or affordable_starts(first, k)) if is_drawn else 1
        drawn = [initial_centers(init, table, k, rng, n_threads) for _ in range(count)]
        starts = Starts(drawn, is_settled=not is_drawn)

    fits = [BalancedFit(centers, np.zeros(k + 1)) for centers in starts.centers]
    for sample in samples:
        is_last = sample is samples[-1]
        count = 0 if starts.is_settled and not is_last else max_iter
        fits = [
            iterate(sample, fit, limits, steps(count, "k-means", verbose * is_last), tol, n_threads)
            for fit in fits
        ]
        order = np.argsort([fit.inertia for fit in fits], kind="stable")
        best = fits[order[0]]
        fits = [fits[i] for i in sorted({*range(starts.n_kept), *order[: -(-len(fits) // GROWTH)]})]
    if rows.n_rows * k <= _SMALL_WORK and (n_left := max_iter - best.n_iter):
        last = iterate(samples[-1], best, limits, range(n_left), 0, n_threads)
        best = last._replace(n_iter=best.n_iter + last.n_iter - 1)
    return best._replace(inertia=total_cost(rows, best.centers, best.labels, weights, n_threads))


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
            costs = row_costs(rows, centers, labels, weights, n_threads)
            costs = total_by_label(labels, costs if weights is None else costs * weights, k)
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


def _robust_inertia(costs: np.ndarray, weights: np.ndarray, centers: np.ndarray) -> float:
    """Add up the clusters' costs, each capped by the median, so that no wild row inflates them.

    Clusters of equal rows are left out, or a table that mostly repeats one row would get 0.
    """
    noise = weights * ((_ROUNDING * centers.astype(np.float64)) ** 2).sum(axis=1)
    spread = np.sort(costs[costs > noise])
    return spread.clip(0, _COST_CAP * spread[(len(spread) - 1) // 2]).sum() if len(spread) else 0
