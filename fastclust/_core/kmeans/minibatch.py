"""Mini-batch k-means (Sculley, 2010): each centre is a running mean of the rows that it has won.

Here old batches fade, since worse centres labelled them. One iteration on all rows ends the fit.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ... import _kernels
from ..data.draws import GOLDEN_RATIO
from ..data.rows import Rows
from ..distance.nearest import find_labels, row_costs, total_cost
from ..runtime.progress import steps
from ..runtime.threads import resolve_threads
from ..validation import as_generator, check_choice, check_integer, check_number
from .breathing import breathe
from .chunked_assignment import new_assignment
from .fit import check_n_clusters, initial_centers
from .lloyd import iterate, leave_none_empty
from .pruning import should_prune
from .samples import importance_sample
from .seeding import rows_as_centers
from .sums import (
    check_sums,
    cluster_counts,
    cluster_means,
    cluster_weights,
    cost_about,
    find_origin,
    sum_by_label,
)
from .training_set import TrainingSet, deduplicate

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from ..validation import RandomState

_ROUNDING = 16 * np.finfo(float).eps
_FORGETTING = 4  # batch t weighs t to this power: more adapts faster, and leaves more noise
_MAX_REFINED = 64  # with more clusters the luck of a start evens out, and the search is costly
_TEST_ROWS = 1024  # that estimate the cost
_FIRST_ROWS = 8  # for each cluster, before the first move
_SETTLED_ROWS = 32  # with fewer behind it, an ordinary row may move a centre far
_MAX_WILD_ROWS = 3  # in one batch; more mean that the stream has changed
_WILD_PULL = 0.05  # of the way to the nearest other centre; above 0, so a lasting jump is followed


class MiniBatchFit(NamedTuple):
    centers: np.ndarray
    labels: np.ndarray
    inertia: float
    sums: np.ndarray  # of all rows so far, for the next batch to add to
    n_steps: int
    n_iter: int


def fit_minibatch(
    rows: Rows,
    n_clusters: int,
    *,
    sample_weight: ArrayLike | None = None,
    init: Any = "k-means++",
    n_init: int | str = "auto",
    batch_size: int | str = "auto",
    max_iter: int = 100,
    tol: float = 1e-2,
    refine: bool | str = "auto",
    random_state: RandomState = None,
    n_threads: int | None = None,
    verbose: int = 0,
) -> MiniBatchFit:
    """Cluster `rows`. The options are those of `fastclust.MiniBatchKMeans`."""
    n_clusters = check_n_clusters(n_clusters, rows.n_rows)
    max_iter = check_integer("max_iter", max_iter)
    check_number("tol", tol)
    if check_choice("refine", refine, ("auto", True, False)) == "auto":
        refine = isinstance(init, str) and n_clusters <= _MAX_REFINED and not rows.is_sparse
    n_runs = _integer_or_auto("n_init", n_init, 1)
    n_threads, rng = resolve_threads(n_threads), as_generator(random_state)
    table = deduplicate(rows, rows.weigh(sample_weight), n_threads)
    rows, weights = table.rows, table.weights

    size = _integer_or_auto("batch_size", batch_size, _suitable_size(rows, n_clusters))
    prune = should_prune(rows, n_clusters)
    # Elkan's bounds pay only over many passes through all the rows, which mini-batches do not make.
    bounds = "auto" if size >= rows.n_rows else "hamerly"

    def run() -> MiniBatchFit:
        centers = _seed(table, init, n_clusters, bool(refine), rng, n_threads)
        assignment = new_assignment(rows, weights, prune, n_threads, bounds)
        if size >= rows.n_rows:
            budget = steps(max_iter, "k-means", verbose)
            centers, n_iter = iterate(assignment, centers, budget, 0)
            n_steps = n_iter
        else:
            if not (isinstance(init, str) and init == "k-means++"):
                assignment.start(centers)
                centers = leave_none_empty(assignment, centers)
            budget = steps(max_iter * rows.n_rows // size, "mini-batches", verbose)
            batches = rows.batches_at(weights, _batch_offsets(size, rng))
            centers, n_steps = _descend(batches, centers, budget, tol, n_threads)
            n_iter = -(-n_steps * size // rows.n_rows)
            # All rows need labels anyway, and their means are free of the batches' noise.
            centers = iterate(assignment, centers, range(1), 0)[0]
        centers = leave_none_empty(assignment, centers)
        inertia = assignment.inertia(centers)
        sums = assignment.sums if assignment.origin is None else _sums_of(centers, assignment.sums)
        return MiniBatchFit(centers, assignment.labels, inertia, sums, n_steps, n_iter)

    best = min((run() for _ in range(n_runs)), key=lambda fit: fit.inertia)
    return best._replace(labels=table.expand_labels(best.labels, n_threads))


def absorb(
    rows: Rows, weights: np.ndarray | None, centers: np.ndarray, sums: np.ndarray, n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Add one batch of a stream to the sums. Return the new centres and sums."""
    centers = centers.astype(np.result_type(centers, rows.dtype), copy=False)
    labels = find_labels(rows, centers, n_threads)
    for cluster in np.flatnonzero(cluster_counts(sums) == 0):
        costs = row_costs(rows, centers, labels, weights, n_threads)
        if rows.is_cosine:
            costs[_are_zero(rows, n_threads)] = 0
        if not costs.max() > 0:
            break
        centers = centers.copy()
        centers[cluster] = rows_as_centers(rows, costs.argmax(0, keepdims=True), centers[cluster])
        labels = find_labels(rows, centers, n_threads)
    added = sum_by_label(rows, labels, weights, len(centers), n_threads, centers)
    width = max(sums.shape[1], added.shape[1])
    total = exact = check_sums(_widen(sums, width) + _widen(added, width))
    if (origin := find_origin(total, rows)) is not None:  # the centres kept what the sums lost
        added = sum_by_label(rows, labels, weights, len(centers), n_threads, None, origin)
        exact = _widen(_sums_of(centers - origin, sums), width) + _widen(added, width)
    return cluster_means(exact, centers, rows.is_cosine, origin), total


def damp_wild_rows(
    rows: Rows, weights: np.ndarray | None, centers: np.ndarray, sums: np.ndarray, n_threads: int
) -> np.ndarray | None:
    """Return weights under which no lone row carries a centre off, or None if none would.

    A row is wild if it alone would move a settled centre half way to the nearest other one.
    """
    labels = find_labels(rows, centers, n_threads)
    distances = np.sqrt(row_costs(rows, centers, labels, None, n_threads))
    damped, n_wild = np.ones(rows.n_rows) if weights is None else weights.copy(), 0
    for row in np.argsort(-distances)[: _MAX_WILD_ROWS + 1]:
        own, weight = labels[row], damped[row]
        if own < 0 or cluster_counts(sums)[own] < _SETTLED_ROWS or not weight:
            continue
        separations = np.linalg.norm(centers.astype(float) - centers[own], axis=1)
        separation = separations.min(initial=np.inf, where=separations > 0)
        mass = cluster_weights(sums)[own]
        if distances[row] * weight / (mass + weight) > separation / 2:
            damped[row] = min(weight, mass * _WILD_PULL * separation / distances[row])
            n_wild += 1
    return damped if 0 < n_wild <= _MAX_WILD_ROWS else None


def _sums_of(means: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Return sums that have these means, and the weights of `sums`."""
    d, first = means.shape[1], _kernels.means.FIRST_FEATURE
    changed = sums.copy()
    changed[:, first : first + d] = means * _widen(sums, first + 2 * d)[:, -d:]
    return changed


def adopt_edits(sums: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Return sums whose means are the `new` centres wherever the user has changed the `old`."""
    if old.shape != new.shape:
        raise ValueError(
            f"cluster_centers_ now has {len(new)} rows, but the model was fitted with {len(old)}. "
            "Start a new model with these centres as init."
        )
    edited = (old != new).any(axis=1)
    return np.where(edited[:, None], _sums_of(new, sums), sums) if edited.any() else sums


def _are_zero(rows: Rows, n_threads: int) -> np.ndarray:
    """Find the rows that have no direction."""
    plain = Rows(rows.data)
    plain.has_missing = rows.has_missing
    return row_costs(plain, np.zeros((1, rows.n_features)), None, None, n_threads) == 0


def _widen(sums: np.ndarray, width: int) -> np.ndarray:
    """Give the sums of complete rows the weight behind each feature, as incomplete rows have it."""
    if sums.shape[1] == width:
        return sums
    return np.hstack([sums, cluster_weights(sums)[:, None].repeat(width - sums.shape[1], axis=1)])


def _integer_or_auto(name: str, value: Any, automatic: int) -> int:
    if isinstance(value, str):
        check_choice(name, value, ("auto",))
        return automatic
    return check_integer(name, value)


def _suitable_size(rows: Rows, k: int) -> int:
    """A step touches every value of the centres, which sparse rows take many to repay."""
    size = max(4096, 8 * k, 16 * rows.n_features // rows.values_per_row)
    return size if 2 * size < rows.n_rows else rows.n_rows


def _seed(
    table: TrainingSet, init: Any, k: int, refine: bool, rng: np.random.Generator, n_threads: int
) -> np.ndarray:
    """Seed and refine on one sample that favours remote rows, for the price of one cheap pass."""
    rows, weights, mean = table.rows, table.weights, table.mean
    size = rows.sample_size(2048 + (128 if refine else 4) * k)
    if size < rows.n_rows and (refine or isinstance(init, str)):
        rows, weights = importance_sample(rows, weights, mean[None], size, rng, n_threads)
    elif rows.fold(cost_about, weights, mean, n_threads=n_threads) == np.inf:
        rows.refuse()
    centers = initial_centers(init, table._replace(rows=rows, weights=weights), k, rng, n_threads)
    return breathe(rows, weights, centers, mean, 0, rng, n_threads) if refine else centers


def _batch_offsets(size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Draw one row from each of `size` runs of equal weight, so sorted rows do no harm.

    Steps of the golden ratio visit a run's rows far more evenly than random draws would.
    """
    starts, phases = np.arange(size, dtype=float), rng.random(size)
    while True:
        phases += GOLDEN_RATIO
        phases -= np.floor(phases)
        yield starts + phases


def _descend(
    batches: Iterator[Rows], centers: np.ndarray, budget: Iterable[int], tol: float, n_threads: int
) -> tuple[np.ndarray, int]:
    """Return the centres and the number of steps.

    Each time the number of steps doubles, the centres' mean squared move is compared with
    the rows' mean squared distance to them.
    """
    k, sums, earlier = len(centers), None, centers
    n_steps, next_test, costs = 0, 4, []
    for _, batch in zip(budget, batches, strict=False):
        n_steps += 1
        labels = find_labels(batch, centers, n_threads)
        if sums is None:
            sums = sum_by_label(batch, labels, None, k, n_threads, centers)
            if (origin := find_origin(sums, batch)) is not None:
                sums = sum_by_label(batch, labels, None, k, n_threads, None, origin)
        else:
            sums *= (1 - 1 / n_steps) ** _FORGETTING
            _kernels.accumulate.add_rows(
                batch, labels, None, sums, None, batch.n_rows, n_threads, centers, origin
            )
        if n_steps * batch.n_rows < _FIRST_ROWS * k:
            next_test = 4 * n_steps
            continue
        if (next_test - n_steps) * batch.n_rows < _TEST_ROWS:
            costs.append(total_cost(batch, centers, labels, None, n_threads) / batch.n_rows)
        if n_steps == next_test:
            allowed = tol * np.mean(costs) * (2 if batch.is_cosine else 1)
            shares = cluster_weights(sums).copy()
            if _mean_move(earlier, centers, shares, origin, n_threads) <= allowed:
                break
            earlier, next_test, costs = centers, 2 * next_test, []
        centers = cluster_means(sums, centers, batch.is_cosine, origin)
    return centers, n_steps


def _mean_move(
    old: np.ndarray, new: np.ndarray, shares: np.ndarray, origin: np.ndarray | None, n_threads: int
) -> float:
    """Return the weighted mean of the squared moves, less what rounding in the sums explains."""
    moved = Rows(new)
    moves = total_cost(moved, old, np.arange(len(old), dtype=np.int32), shares, n_threads)
    sizes = cost_about(
        moved, shares, np.zeros_like(old[0]) if origin is None else origin, n_threads
    )
    return (moves - _ROUNDING**2 * sizes) / (shares.sum() or 1)
