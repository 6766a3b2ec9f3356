"""Hierarchical k-means in two levels: about sqrt(k) groups of rows, then each group's centres.

A row meets some sqrt(k) centres in each iteration instead of k (Nistér and Stewénius, 2006).
"""

from math import isqrt

import numpy as np

from ..data.labels import members_by_label, total_by_label
from ..data.rows import Rows, Sample
from ..distance.nearest import find_labels, row_costs
from .assignment import Assignment
from .lloyd import iterate
from .samples import defensive_sample
from .seeding import random_rows

_ROWS_PER_CENTER = 128  # more would hardly move a centre
_ITERATIONS = 6  # of Lloyd at each level; later ones gain little


def two_level_centers(
    rows: Rows,
    weights: np.ndarray | None,
    count: int,
    mean: np.ndarray,
    rng: np.random.Generator,
    n_threads: int,
    rows_per_center: int = _ROWS_PER_CENTER,
    n_iter: int = _ITERATIONS,
) -> np.ndarray:
    """Return `count` centres. Some repeat if there are fewer rows."""

    def subsample(rows: Rows, weights: np.ndarray | None, n_centers: int) -> Sample:
        size = rows.sample_size(2048 + rows_per_center * n_centers)
        if size < rows.n_rows:
            return defensive_sample(rows, weights, size, rng, n_threads)
        return rows.whole(weights)

    def cluster(sample: Sample, n_centers: int) -> np.ndarray:
        start = random_rows(*sample, n_centers, mean, rng)
        return iterate(Assignment(*sample, False, n_threads), start, range(n_iter), 0)[0]

    rows, weights = subsample(rows, weights, count)
    coarse = cluster(subsample(rows, weights, isqrt(count)), isqrt(count))
    labels = find_labels(rows, coarse, n_threads)
    costs = row_costs(rows, coarse, labels, weights, n_threads)
    if not costs.max() < np.finfo(float).max / len(costs):
        rows.refuse()
    if weights is not None:
        costs *= weights / weights.max()
    members = members_by_label(labels, weights, len(coarse))
    sizes = np.array([len(ids) for ids in members])
    shares = _apportion(count, total_by_label(labels, costs, len(coarse)), sizes)
    centers = []
    for ids, share in zip(members, shares.tolist(), strict=True):
        most = max(rows.sample_size(rows.n_rows // 4), 8 * share)  # never a copy of all rows
        if len(ids) > most:
            ids = np.sort(rng.choice(ids, most, replace=False))
        if share:
            centers.append(cluster(Sample(rows, weights).subset(ids, n_threads), share))
    return np.resize(np.concatenate(centers), (count, rows.n_features))


def _apportion(count: int, costs: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Share centres in proportion to cost. A group gets at least one, and at most one a row."""
    limits = np.minimum(sizes, count)
    groups = np.repeat(np.arange(len(sizes)), limits)
    held = np.arange(len(groups)) - (limits.cumsum() - limits)[groups]
    claims = np.where(held > 0, costs[groups] / (held + 0.5), np.inf)
    winners = np.argpartition(-claims, min(count, len(claims)) - 1)[:count]
    return np.bincount(groups[winners], minlength=len(sizes))
