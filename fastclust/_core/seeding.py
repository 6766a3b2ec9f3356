"""Starting centres: rows drawn at random, or by greedy k-means++."""

from math import log
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .nearest import all_distances, find_labels, row_costs
from .rows import Rows
from .split.rows import SplitRows
from .split.sampling import draw_by_importance

_POOL_VALUES = 1 << 22  # in the matrix of distances from candidates to rows
_SAMPLE_BYTES = 32 << 20  # or a quarter of the rows, whichever is more
_SPLIT_SAMPLE_BYTES = 96 << 20


class Sample(NamedTuple):
    """Weighted rows that stand for a larger set."""

    rows: Rows
    weights: np.ndarray | None


def draw(masses: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw row numbers with replacement, in proportion to `masses`."""
    cumulative = masses.cumsum()
    points = np.minimum(rng.random(count) * cumulative[-1], np.nextafter(cumulative[-1], 0))
    return np.minimum(cumulative.searchsorted(points, "right"), len(masses) - 1)


def rows_as_centers(rows: Rows, ids: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Return copies of rows, of unit length under cosine, with `mean` in their gaps."""
    centers = rows.take(ids)
    if rows.is_unit:
        centers = unit_length(centers)
    return np.where(np.isnan(centers), mean, centers) if rows.has_gaps else centers


def unit_length(centers: np.ndarray) -> np.ndarray:
    """Scale each nonzero row to length 1, leaving NaN as it is."""
    largest = np.nan_to_num(np.abs(centers)).max(axis=1, keepdims=True)
    scaled = centers / np.where(largest > 0, largest, 1)
    return scaled / np.maximum(np.linalg.norm(np.nan_to_num(scaled), axis=1, keepdims=True), 1)


def random_rows(
    rows: Rows, weights: np.ndarray | None, count: int, mean: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw centres among the rows by weight, without replacement while rows last."""
    if weights is not None and isinstance(rows, SplitRows):
        size = 1024 + 4 * count
        is_small = rows.n_rows <= size
        rows, weights = (
            rows.whole(weights) if is_small else uniform_sample(rows, weights, size, rng)
        )
    n_usable = rows.n_rows if weights is None else np.count_nonzero(weights)
    shares = None if weights is None else weights / weights.sum()
    ids = rng.choice(rows.n_rows, min(count, n_usable), replace=False, p=shares)
    return rows_as_centers(rows, np.resize(ids, count), mean)


def kmeans_plusplus(
    rows: Rows,
    weights: np.ndarray | None,
    count: int,
    mean: np.ndarray,
    rng: np.random.Generator,
    n_threads: int,
) -> np.ndarray:
    """Seed by greedy k-means++: on all rows if they are few, else on an importance sample."""
    size = sample_size(rows, 4096 + 16 * count)
    if size == rows.n_rows:
        return _greedy(Sample(*rows.whole(weights)), count, _n_trials(count), mean, rng, n_threads)
    rough = uniform_sample(rows, weights, size // 2, rng)
    guide = _greedy(rough, count, 2, mean, rng, n_threads)
    sample = importance_sample(rows, weights, guide, size, rng, n_threads)
    return _greedy(sample, count, _n_trials(count), mean, rng, n_threads)


def sample_size(rows: Rows, wanted: int) -> int:
    """Return the size of a sample that is worth drawing and fits in memory, or that of the rows."""
    row_bytes = rows.values_per_row * rows.dtype.itemsize
    if isinstance(rows, SplitRows):  # a quarter of these may be more than the memory
        wanted = min(wanted, max(_SPLIT_SAMPLE_BYTES // row_bytes, wanted // 16))
    if rows.n_rows <= 2 * wanted:
        return rows.n_rows
    return min(wanted, max(_SAMPLE_BYTES // row_bytes, rows.n_rows // 4))


def importance_sample(
    rows: Rows,
    weights: np.ndarray | None,
    centers: np.ndarray,
    size: int,
    rng: np.random.Generator,
    n_threads: int,
) -> Sample:
    """Draw about `size` rows, favouring those far from `centers` and those in small clusters.

    The weights undo the bias, so that a small, remote group is seen and counts for what it is.
    """
    if isinstance(rows, SplitRows):
        return Sample(*draw_by_importance(rows, weights, centers, size, rng, n_threads))
    labels = find_labels(rows, centers, n_threads)
    costs = row_costs(rows, centers, labels, weights, n_threads)
    ids, shares = _kernels.sample.draw(labels, costs, weights, len(centers), rng.random(size))
    return Sample(rows.subset(ids), shares)


def uniform_sample(
    rows: Rows, weights: np.ndarray | None, size: int, rng: np.random.Generator
) -> Sample:
    if isinstance(rows, SplitRows):
        return Sample(rows.sample(weights, rng.random(size)), None)
    ids = rng.integers(rows.n_rows, size=size) if weights is None else draw(weights, size, rng)
    return Sample(rows.subset(np.sort(ids)), None)


def _n_trials(count: int) -> int:
    return 2 + int(log(count))


def _greedy(
    sample: Sample,
    count: int,
    n_trials: int,
    mean: np.ndarray,
    rng: np.random.Generator,
    n_threads: int,
) -> np.ndarray:
    """Draw `n_trials` candidates per centre, in pools that one pass over the rows can measure."""
    rows = sample.rows
    weights = np.ones(rows.n_rows) if sample.weights is None else sample.weights
    # Drawing in order of distance from an arbitrary point, not in the rows' own order, makes
    # shuffled, repeated and weighted forms of one table give the same centres.
    anchor = mean * (1 + rng.random(rows.n_features))
    order = row_costs(rows, anchor[None], None, None, n_threads).argsort()
    chosen = [rows_as_centers(rows, order[draw(weights[order], 1, rng)], mean)]
    costs = row_costs(rows, chosen[0], None, None, n_threads)
    n_chosen, most = 1, max(1, min(64, _POOL_VALUES // rows.n_rows) // n_trials)
    while n_chosen < count:
        masses = (costs * weights)[order]
        if not masses.any():
            break
        # A pool goes stale as centres are taken from it, which matters most at the two ends.
        step = max(1, min(most, n_chosen // 2, (count - n_chosen) // 2))
        pool = rows_as_centers(rows, order[draw(masses, step * n_trials, rng)], mean)
        distances = all_distances(rows, pool, n_threads, by_center=True)
        best = _kernels.greedy.choose(distances, costs, weights, step, rows.is_unit)
        chosen.append(pool[best])
        n_chosen += len(best)
    return np.resize(np.concatenate(chosen), (count, rows.n_features))
