"""A whole k-means fit, without scikit-learn."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..data.rows import Rows
from ..distance.nearest import find_labels
from ..runtime.progress import steps
from ..runtime.threads import resolve_threads
from ..univariate.optimum import column_optimum, has_optimum
from ..validation import as_generator, check_choice, check_integer, check_number
from .breathing import breathe
from .chunked_assignment import new_assignment
from .hartigan import check_transferable, transfer
from .hierarchy import two_level_centers
from .lloyd import iterate, leave_none_empty
from .local_search import has_many_clusters, search_locally
from .pruning import should_prune
from .seeding import kmeans_plusplus, random_rows
from .small_tables import is_small, search_swaps
from .smooth_tables import descend, may_be_smooth
from .starts import given_units
from .sums import cluster_means, mean_variance, sum_by_label
from .training_set import TrainingSet, deduplicate, fold_private_columns, without_empty_columns

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from ..validation import RandomState

INITS = ("auto", "k-means++", "random", "hierarchical")
ALGORITHMS = ("auto", "lloyd", "hamerly", "elkan", "hartigan")


class KMeansFit(NamedTuple):
    centers: np.ndarray
    labels: np.ndarray
    inertia: float
    n_iter: int
    n_empty: int  # nonzero only if there are fewer distinct rows than clusters
    n_distances: int  # between rows and centres, in the final run of Lloyd


def fit_kmeans(
    rows: Rows,
    n_clusters: int,
    *,
    sample_weight: ArrayLike | None = None,
    init: str | ArrayLike | Callable[[np.random.Generator], ArrayLike] = "auto",
    n_init: int | str = "auto",
    max_iter: int = 300,
    tol: float = 1e-4,
    algorithm: str = "auto",
    refine: bool | str = "auto",
    random_state: RandomState = None,
    n_threads: int | None = None,
    verbose: int = 0,
) -> KMeansFit:
    """Cluster `rows`. The options are those of `fastclust.KMeans`."""
    n_clusters = check_n_clusters(n_clusters, rows.n_rows)
    max_iter = check_integer("max_iter", max_iter)
    check_number("tol", tol)
    check_choice("algorithm", algorithm, ALGORITHMS)
    if check_choice("refine", refine, ("auto", True, False)) == "auto":
        refine = isinstance(init, str) and init != "hierarchical"
    is_drawn = isinstance(init, str) or callable(init)
    n_runs = _count_runs(n_init, init, bool(refine))
    n_threads, n_rows = resolve_threads(n_threads), rows.n_rows
    table = deduplicate(rows, rows.weigh(sample_weight), n_threads)
    if algorithm == "hartigan":
        check_transferable(table.rows)
    tolerance = tol and tol * mean_variance(table.rows, table.weights, table.mean, n_threads)
    if refine and isinstance(init, str) and init == "auto" and has_optimum(table.rows):
        return _fit_optimum(table, n_clusters, n_threads)
    n_features, columns = rows.n_features, None
    if isinstance(init, str) and rows.is_sparse:
        table, columns = without_empty_columns(table, n_clusters)
    rows, weights, mean = table.rows, table.weights, table.mean
    prune = should_prune(rows, n_clusters, algorithm)
    rng: Any = as_generator(random_state) if is_drawn or refine else None

    def refined_start() -> tuple[np.ndarray, float]:
        """Return centres, and the gain below which an iteration is not worth its time."""
        start = None
        if not (isinstance(init, str) and init == "auto"):
            start = initial_centers(init, table, n_clusters, rng, n_threads)
        if is_small(rows, n_clusters, n_rows):
            found = search_swaps(rows.whole(weights), mean, start, n_clusters, rng, n_threads)
            if found is not None:
                return found, 0
        if start is None and may_be_smooth(table, n_clusters):
            result = descend(table, n_clusters, rng, n_threads)
            if result is not None:
                return result[0], tol * result[1]
        if has_many_clusters(table, n_clusters) and (
            result := search_locally(table, start, n_clusters, rng, n_threads)
        ):
            return result[0], tol * result[1]
        if start is None and (folded := fold_private_columns(table, n_clusters)):
            return _breathe_folded(table, folded, n_clusters, tolerance, rng, n_threads), 0
        if start is None:
            start = initial_centers(init, table, n_clusters, rng, n_threads)
        return breathe(rows, weights, start, mean, tolerance, rng, n_threads, n_rows), 0

    def run() -> KMeansFit:
        if refine:
            centers, min_gain = refined_start()
        else:
            centers, min_gain = initial_centers(init, table, n_clusters, rng, n_threads), 0
        assignment = new_assignment(rows, weights, prune, n_threads, algorithm)
        centers, n_iter = iterate(
            assignment, centers, steps(max_iter, "k-means", verbose), tolerance, min_gain
        )
        centers = leave_none_empty(assignment, centers)
        if algorithm == "hartigan":
            centers, n_rounds = transfer(assignment, centers, steps(max_iter, "transfers", verbose))
            n_iter += n_rounds
        return KMeansFit(
            centers, assignment.labels, assignment.inertia(centers), n_iter,
            assignment.count_empty(), assignment.n_distances,
        )  # fmt: skip

    best = run()
    for _ in range(n_runs - 1):
        fit = run()
        if fit.inertia < best.inertia * (1 - 1e-12):  # rounding alone must not pick the winner
            best = fit
    if columns is not None:
        centers = np.zeros((n_clusters, n_features), rows.dtype)
        centers[:, columns] = best.centers
        best = best._replace(centers=centers)
    return best._replace(labels=table.expand_labels(best.labels, n_threads))


def _fit_optimum(table: TrainingSet, k: int, n_threads: int) -> KMeansFit:
    """Label the rows by the best centres there are, which no iteration could improve."""
    centers = column_optimum(table.rows.whole(table.weights), k).centers.reshape(k, 1)
    assignment = new_assignment(table.rows, table.weights, False, n_threads, "lloyd")
    assignment.start(centers)
    inertia, n_empty = assignment.inertia(centers), assignment.count_empty()
    labels = table.expand_labels(assignment.labels, n_threads)
    return KMeansFit(centers, labels, inertia, 1, n_empty, assignment.n_distances)


def _breathe_folded(
    table: TrainingSet, folded: TrainingSet, k: int, tolerance: float, rng: np.random.Generator,
    n_threads: int,
) -> np.ndarray:  # fmt: skip
    """Search on a narrower table with the same distances, and return its clusters' centres."""
    rows, weights, mean, _ = folded
    found = kmeans_plusplus(rows, weights, k, mean, rng, n_threads)
    found = breathe(rows, weights, found, mean, tolerance, rng, n_threads)
    labels, is_cosine = find_labels(rows, found, n_threads), rows.is_cosine
    del found
    sums = sum_by_label(table.rows, labels, weights, k, n_threads)
    return cluster_means(sums, np.tile(table.mean, (k, 1)), is_cosine)


def check_n_clusters(n_clusters: Any, n_rows: int) -> int:
    if check_integer("n_clusters", n_clusters) > n_rows:
        raise ValueError(
            f"n_samples={n_rows} should be >= n_clusters={n_clusters}. "
            "Ask for fewer clusters, or give more rows."
        )
    return int(n_clusters)


def initial_centers(
    init: Any, table: TrainingSet, n_clusters: int, rng: np.random.Generator, n_threads: int
) -> np.ndarray:
    """Return a fresh array of centres in the rows' type, as the option `init` asks."""
    rows = table.rows
    if isinstance(init, str):
        if check_choice("init", init, INITS) == "random":
            return random_rows(rows, table.weights, n_clusters, table.mean, rng)
        seed = two_level_centers if init == "hierarchical" else kmeans_plusplus
        return seed(rows, table.weights, n_clusters, table.mean, rng, n_threads)
    return given_units(init(rng) if callable(init) else init, rows, n_clusters)


def _count_runs(n_init: Any, init: Any, refine: bool) -> int:
    is_named = isinstance(init, str)
    if isinstance(n_init, str):
        check_choice("n_init", n_init, ("auto",))
        n_init = 1 if refine or (is_named and init != "random") else 10
    n_init = check_integer("n_init", n_init)
    return n_init if is_named or callable(init) or refine else 1
