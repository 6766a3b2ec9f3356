"""K-means under size limits (Bradley, Bennett and Demiriz, 2000).

Lloyd's algorithm with its assignment replaced by the cheapest one that meets the limits. Several
starts compete on a small sample, and the better ones go on to ever larger samples (successive
halving), so that few iterations see all the rows.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.rows import Rows
from ..distance.nearest import total_cost
from ..kmeans.fit import INITS, check_n_clusters, initial_centers
from ..kmeans.sums import inspect_values
from ..kmeans.training_set import TrainingSet
from ..runtime.progress import steps
from ..runtime.threads import resolve_threads
from ..validation import as_generator, check_choice, check_integer, check_number
from .assignment import GROWTH, count_usable, growing_samples, with_scaled_weights
from .limits import check_limits
from .lloyd import BalancedFit, iterate
from .starts import Starts, affordable_starts, default_starts
from .swaps import swap_centers

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from ..validation import RandomState

_SMALL_WORK = 1e6  # rows x clusters, up to which going on until no label changes costs little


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
    samples = growing_samples(with_scaled_weights(rows, weights), k, rng, n_threads)
    table, first = TrainingSet(rows, weights, mean, None), samples[0].rows
    if is_default := isinstance(init, str) and init == "auto":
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
    if is_default and limits.size_max > limits.size_min + 1:
        best = swap_centers(samples[-1], best, limits, max_iter, tol, rng, n_threads)
    if rows.n_rows * k <= _SMALL_WORK and (n_left := max_iter - best.n_iter):
        last = iterate(samples[-1], best, limits, range(n_left), 0, n_threads)
        best = last._replace(n_iter=best.n_iter + last.n_iter - 1)
    return best._replace(inertia=total_cost(rows, best.centers, best.labels, weights, n_threads))
