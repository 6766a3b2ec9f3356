"""The default starts under size limits: plain k-means, k-means++, and cuts into equal parts."""

from typing import NamedTuple

import numpy as np

from ..data.labels import total_by_label
from ..data.rows import Rows
from ..distance.nearest import all_distances
from ..kmeans.fit import fit_kmeans
from ..kmeans.seeding import kmeans_plusplus, rows_as_centers
from ..kmeans.sums import cluster_means, sum_by_label
from ..kmeans.training_set import TrainingSet
from .limits import Limits

# Where plain k-means leaves at most this share of a large table beyond the limits, it starts alone.
_NEARLY_WITHIN = 0.02
# The starts share this many rows x clusters of the first sample: about a third of a second.
_WORK, _MOST_STARTS = 2e6, 10
_ROUNDS = 2  # of 2-means, which turn a random cut across the longest extent of the rows


class Starts(NamedTuple):
    centers: list[np.ndarray]
    is_settled: bool = False  # samples only serve to find the prices, and move no centre
    n_kept: int = 0  # so many of the first go on, however they fare on the samples


def affordable_starts(sample: Rows, k: int) -> int:
    work = sample.n_rows * k * (1 + sample.values_per_row / 64)
    return int(np.clip(_WORK / work, 1, _MOST_STARTS))


def default_starts(
    table: TrainingSet, sample: Rows, k: int, n_init: int | None, limits: Limits,
    rng: np.random.Generator, n_threads: int,
) -> Starts:  # fmt: skip
    count, centers, n_kept = n_init or affordable_starts(sample, k), [], 0
    is_loose = limits.size_max > 2 * limits.size_min
    # For equal sizes, that many cuts do as well as plain k-means, in less time.
    if count < _MOST_STARTS or limits.size_max > limits.size_min + 1:
        plain = fit_kmeans(
            table.rows, k, sample_weight=table.weights, random_state=rng, n_threads=n_threads
        )
        n_beyond = limits.count_beyond(total_by_label(plain.labels, None, k))
        is_near = n_beyond <= _NEARLY_WITHIN * limits.n_rows
        is_small = sample is table.rows and count > 1  # then more starts cost little
        if is_near and n_init in (None, 1) and not (n_beyond and is_small):
            return Starts([plain.centers], is_settled=True)
        # A sample may lack the small, remote groups that loose limits allow.
        n_kept = int(is_near or is_loose)
        centers = [plain.centers] if n_kept or count > 1 else []
        if is_loose and n_beyond:
            shifted = _reweighted(table, plain.labels, k, limits, rng, n_threads)
            centers = [shifted, plain.centers][:count]
            n_kept = len(centers)
    # Cuts give remote rows no centre of their own.
    for _ in range(min(count // 2, count - len(centers)) if is_loose else 0):
        centers.append(kmeans_plusplus(sample, None, k, table.mean, rng, n_threads))
    centers += [bisect(sample, table.mean, k, rng, n_threads) for _ in range(count - len(centers))]
    return Starts(centers, n_kept=n_kept)


def _reweighted(
    table: TrainingSet, labels: np.ndarray, k: int, limits: Limits, rng: np.random.Generator,
    n_threads: int,
) -> np.ndarray:  # fmt: skip
    """Repeat k-means with more weight where its clusters were too large, and less where too small.

    That moves centres between distant regions, which the iterations cannot do. In the plane, the
    number of centres in a region grows as the square root of its weight. With more features it
    grows faster, so the last step is a gentler one.
    """
    weights = np.ones(len(labels)) if table.weights is None else table.weights / table.weights.max()
    for power, refine in (2, False), (2, False), (1, True):
        sizes = total_by_label(labels, None, k)
        factors = (sizes / sizes.clip(limits.size_min, limits.size_max)) ** power
        weights *= np.append(factors, 0)[labels]  # a blank row has the label -1
        options: dict = {"refine": refine, "random_state": rng, "n_threads": n_threads}
        fit = fit_kmeans(table.rows, k, sample_weight=weights, **options)
        labels = fit.labels
    return fit.centers


def bisect(
    table: Rows, mean: np.ndarray, k: int, rng: np.random.Generator, n_threads: int
) -> np.ndarray:
    """Return the means of k equal parts, cut by halving the rows again and again."""
    centers, parts = [], [(np.arange(table.n_rows), mean, k)]
    while parts:
        ids, center, count = parts.pop()
        if count == 1:
            centers.append(center)
            continue
        rows = table if count == k else table.subset(ids)
        pair = rows_as_centers(rows, rng.permutation(len(ids))[:2], mean)
        for _ in range(_ROUNDS):
            sides, pair = _halve(rows, pair, len(ids) * (count // 2) // count, n_threads)
        parts += [(ids[sides == side], pair[side], (count + side) // 2) for side in (0, 1)]
    return np.array(centers)


def _halve(
    rows: Rows, pair: np.ndarray, n_first: int, n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    first, second = all_distances(rows, pair, n_threads, by_center=True).astype(np.float64)
    sides = np.ones(rows.n_rows, np.int32)
    sides[((first - second) * (first + second)).argpartition(n_first)[:n_first]] = 0
    sums = sum_by_label(rows, sides, None, 2, n_threads, pair)
    return sides, cluster_means(sums, pair, rows.is_cosine)
