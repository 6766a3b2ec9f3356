"""Groups a map's units into clusters: the second level of Vesanto and Alhoniemi (2000).

Only units with rows take part, so that no group is spent on the empty ones between clusters. Those
join a group afterwards.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from .._core.data.rows import Rows, as_rows
from .._core.distance.nearest import all_distances, find_labels
from .._core.kmeans.fit import fit_kmeans

if TYPE_CHECKING:
    from .._core.validation import RandomState

METHODS = ("average", "kmeans", "ward")
_MAX_LINKED = 2048  # points whose pairs are tabulated; more units are first reduced by k-means
# A group with less than this share of an average unit's rows merges early. A higher share leaves
# fewer groups to stray rows, but splits large populations and loses the rarest.
_SMALL_SHARE = 0.5


def group_units(
    units: Rows, hits: np.ndarray, adjacency: sparse.csr_array, n_groups: int, method: str,
    random_state: RandomState, n_threads: int,
) -> np.ndarray:  # fmt: skip
    """Return each unit's group."""
    if np.count_nonzero(hits) < n_groups:
        hits = hits + 1e-6 * (hits.mean() or 1)
    used = np.flatnonzero(hits)
    points, weights = units.take(used), hits[used]
    if method == "ward":
        return _ward_regions(units.take(np.arange(len(hits))), used, adjacency, n_groups)
    metric = "cosine" if units.is_cosine else "euclidean"
    size = n_groups if method == "kmeans" else max(n_groups, _MAX_LINKED)
    if size < len(used):
        fit = fit_kmeans(
            as_rows(points, metric), size, sample_weight=weights, random_state=random_state,
            n_threads=n_threads,
        )  # fmt: skip
        points, weights = fit.centers, np.bincount(fit.labels, weights, size)
    nearest = find_labels(units, points, n_threads)
    if len(points) == n_groups:
        return nearest
    distances = all_distances(as_rows(points.astype(np.float64), metric), points, n_threads)
    return _average_linkage(distances, np.maximum(weights, 1e-300), n_groups)[nearest]


def _average_linkage(distances: np.ndarray, weights: np.ndarray, n_groups: int) -> np.ndarray:
    """Merge the groups whose rows are nearest on average (Sokal and Michener, 1958).

    A unit between two clusters lies far from both and wins a few of their rows. So that it takes no
    group, a small group's distances shrink with the root of its weight, as in Ward's linkage.
    """
    small = _SMALL_SHARE * weights.mean()
    np.fill_diagonal(distances, np.inf)
    groups, partners = np.arange(len(weights)), distances.argmin(axis=1)
    places = groups.copy()
    for _ in range(len(weights) - n_groups):
        kept = (distances[places, partners] * np.sqrt(np.minimum(weights / small, 1))).argmin()
        merged = partners[kept]
        share = weights[merged] / (weights[kept] + weights[merged])
        with np.errstate(invalid="ignore"):
            line = np.fmin((1 - share) * distances[kept] + share * distances[merged], np.inf)
        distances[kept] = distances[:, kept] = line
        distances[merged] = distances[:, merged] = np.inf
        weights[kept] += weights[merged]
        groups[groups == merged] = kept
        # An average is no lower than both its terms, so other groups keep their nearest partner.
        stale = np.flatnonzero(((partners == kept) | (partners == merged)) & (groups == places))
        partners[stale] = distances[stale].argmin(axis=1)
    return np.unique(groups, return_inverse=True)[1].astype(np.int32)


def _ward_regions(
    units: np.ndarray, used: np.ndarray, adjacency: sparse.csr_array, n_groups: int
) -> np.ndarray:
    """Give each empty unit to the nearest used one along the grid, and merge adjacent regions."""
    from scipy.sparse.csgraph import dijkstra
    from sklearn.cluster import AgglomerativeClustering

    if len(used) == 1:
        return np.zeros(len(units), np.int32)
    ones, others = (side.astype(np.int32) for side in adjacency.nonzero())
    lengths = np.linalg.norm(units[ones].astype(np.float64) - units[others], axis=1)
    lengths += 1e-9 * (lengths.max() or 1)  # a length of 0 would be no edge
    paths = sparse.csr_array((lengths, (ones, others)), adjacency.shape)
    sources = dijkstra(paths, indices=used, min_only=True, return_predecessors=True)[2]
    regions = used.searchsorted(sources)
    touching = sparse.csr_array((np.ones(len(ones)), (regions[ones], regions[others])))
    ward = AgglomerativeClustering(n_groups, connectivity=touching).fit(units[used])
    return ward.labels_.astype(np.int32)[regions]
