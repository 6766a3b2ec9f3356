"""Refinement on small tables, where a long search still takes only milliseconds.

swap_search.pyx does the search, on a float32 copy of the distinct rows. Where clusters have many
rows, it first searches among micro-clusters, whose trials are many times cheaper. A table of few,
very wide rows is searched in the rows' span, where the distances between them are the same.
"""

from math import frexp, sqrt

import numpy as np

from ... import _kernels
from ..data.draws import draw
from ..data.rows import Rows, Sample
from ..distance.nearest import all_distances, find_labels, row_costs
from .seeding import kmeans_plusplus
from .sums import means_by_label

_MAX_ROWS, _MAX_VALUES = 20_000, 1 << 21
# Past both of these, local moves end up to 2% higher in a tenth of the time.
_MANY_ROWS, _MANY_CLUSTERS = 10_000, 256
_MAX_WORK = 1e8  # of one search; a unit takes about two nanoseconds
_N_SEARCHES = 2  # with the same work in all, four shorter ones end higher
_MICRO_CLUSTERS = 40  # for each cluster
_COARSE_SHARE = 0.35  # of the work, for the search among micro-clusters
_MIN_INERTIA = 1e-10  # as a share of the total sum of squares: float32 cannot resolve less
_MAX_BLUR = 1e-3  # the share of the inertia that rounding in a span may make up
# A row is remote from this share of the largest squared distance to the mean. The rows within the
# same share of its own are its group.
_REMOTE = 0.01
_SPAN_ROWS, _SPAN_FEATURES = 512, 256  # finding the span takes rows^2 x features steps
# Clusters lie well apart if removing any centre costs this many times the largest cluster's
# inertia. Merging costs about half of that, and a split gains less than the inertia.
_APART = 4
_MIN_PROBED_ROWS = 8192  # with fewer, the search takes too little time for a probe to pay


def is_small(rows: Rows, n_clusters: int, n_input_rows: int) -> bool:
    """Say whether the search suits these rows, and its work would go well beyond the seeding."""
    if rows.n_rows > _MANY_ROWS and n_clusters >= _MANY_CLUSTERS and not rows.is_sparse:
        return False
    n, d = rows.n_rows, rows.n_rows if _is_wide(rows) else rows.n_features
    is_plain = not (rows.is_cosine or rows.has_missing) and n_clusters > 1
    seeding = n * n_clusters * (3 + d / 8)
    return (
        is_plain and n_input_rows <= _MAX_ROWS and n * d <= _MAX_VALUES and 3 * seeding < _MAX_WORK
    )


def search_swaps(
    sample: Sample, mean: np.ndarray, start: np.ndarray | None, k: int, rng: np.random.Generator,
    n_threads: int,
) -> np.ndarray | None:  # fmt: skip
    """Return centres, or None if there are too few distinct rows or float32 is too coarse."""
    rows = sample.rows
    if start is None and rows.n_rows >= _MIN_PROBED_ROWS:
        found = _clusters_well_apart(sample, mean, k, rng, n_threads)
        if found is not None:
            return found
    ids = np.arange(rows.n_rows) if sample.weights is None else np.flatnonzero(sample.weights)
    if _is_wide(rows):
        values, keys, blur = _span(rows, ids, mean, n_threads)
        if start is not None:
            nearest, unused = find_labels(rows, start, n_threads)[ids], np.zeros((k, len(values.T)))
            start = means_by_label(Rows(values), nearest, None, unused, 1)
    else:
        values, keys, blur = rows.take(ids) - mean.astype(np.float64), None, 0.0
        start = None if start is None else start - mean.astype(np.float64)
    d, scale = values.shape[1], 2.0 ** -max(frexp(max(values.max(), -values.min()))[1], -1000)
    points = _padded(np.multiply(values, scale, out=values))
    del values
    # Sorting along an arbitrary direction makes shuffled, repeated and weighted rows act alike.
    if keys is None:
        keys = np.einsum("ij,j", points, np.sin(np.arange(1.0, points.shape[1] + 1) ** 2))
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    points = points[firsts]
    weights = np.bincount(inverse, None if sample.weights is None else sample.weights[ids])
    weights = np.maximum(weights / weights.max(), 1e-20)
    if len(points) > k:
        start = None if start is None else _padded((start * scale).clip(-1e6, 1e6))
        found, inertia = _search(points, d, weights, start, k, rng, n_threads)
        total = np.einsum("ij,ij,i", points, points, weights)
        if np.inf > inertia > max(_MIN_INERTIA * total, blur * scale * scale / _MAX_BLUR):
            labels = np.zeros(rows.n_rows, np.int32)
            labels[ids] = found[inverse]
            return means_by_label(rows, labels, sample.weights, np.tile(mean, (k, 1)), n_threads)
    return _search_without_remote_rows(sample, mean, k, rng, n_threads)


def _search(
    points: np.ndarray, d: int, weights: np.ndarray, start: np.ndarray | None, k: int,
    rng: np.random.Generator, n_threads: int,
) -> tuple[np.ndarray, float]:  # fmt: skip
    """Return the labels of more than k distinct points, and their inertia."""
    starts = None if start is None else np.stack([start] * _N_SEARCHES)

    def search(points: np.ndarray, weights: np.ndarray, work: float) -> tuple[np.ndarray, list]:
        labels = np.zeros((_N_SEARCHES, len(points)), np.int32)
        seeds = rng.integers(2**63, size=_N_SEARCHES).tolist()
        inertias = _kernels.swap_search.run(
            points, d, weights.astype(np.float32), starts, k, seeds, work, labels, n_threads
        )
        return labels, inertias

    work, n_micro = _work(len(points), d, k), _MICRO_CLUSTERS * (k + 3)
    if len(points) > 2 * n_micro:
        micro, masses = _micro_clusters(points, weights, n_micro, rng, n_threads)
        if len(micro) > k:
            # Both go on, since the better one among micro-clusters is often not so among rows.
            coarse = search(micro, masses, _COARSE_SHARE * work)[0]
            means = [means_by_label(Rows(micro), each, masses, micro[:k], 1) for each in coarse]
            starts, work = np.stack(means), work / 2
    results, inertias = search(points, weights, work)
    return results[np.argmin(inertias)], min(inertias)


def _search_without_remote_rows(
    sample: Sample, mean: np.ndarray, k: int, rng: np.random.Generator, n_threads: int
) -> np.ndarray | None:
    """Give each remote group one centre, and search the other rows again.

    Such rows, like codes for missing values, use up the precision that the others need.
    """
    rows = sample.rows
    weights = np.ones(rows.n_rows) if sample.weights is None else sample.weights
    left, labels, n_groups = weights.copy(), np.zeros(rows.n_rows, np.int32), 0
    squares = row_costs(rows, mean[None], None, weights, n_threads)
    least = _REMOTE * squares.max()
    while squares.max() > least and n_groups < k - 1:
        costs = row_costs(rows, rows.take([squares.argmax()]), None, left, n_threads)
        if not costs.max() > _REMOTE * squares.max():  # these are the other rows
            break
        group, n_groups = (costs <= _REMOTE * squares.max()) & (left > 0), n_groups + 1
        labels[group], left[group], squares[group] = n_groups, 0, 0
    if not 0 < n_groups < k - 1:
        return None
    means = means_by_label(rows, labels, weights, np.tile(mean, (n_groups + 1, 1)), n_threads)
    found = search_swaps(Sample(rows, left), means[0], None, k - n_groups, rng, n_threads)
    if found is None:
        return None
    centers = np.vstack([found, means[1:]], dtype=rows.dtype)
    labels = find_labels(rows, centers, n_threads)
    errors = np.bincount(labels, weights * row_costs(rows, centers, labels, weights, n_threads), k)
    needs_more_centers = errors[-n_groups:].max() > errors[:-n_groups].max()
    return None if needs_more_centers else centers


def _is_wide(rows: Rows) -> bool:
    return rows.n_rows <= _SPAN_ROWS and rows.n_features >= max(_SPAN_FEATURES, 2 * rows.n_rows)


def _span(
    rows: Rows, ids: np.ndarray, mean: np.ndarray, n_threads: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return coordinates with the rows' distances, a key that copies of a row share, and the blur.

    This is classical scaling (Torgerson, 1952). Rounded distances give some axes a negative
    variance. The blur is the most that dropping those adds to an inertia, with weights up to 1.
    """
    order = row_costs(rows, mean[None], None, None, n_threads)[ids].argsort(kind="stable")
    parts = [all_distances(rows, some, n_threads) for _, some in rows.chunks(ids[order])]
    distances = np.hstack(parts, dtype=np.float64)[ids]
    if not distances.max() < np.inf:  # as if all were one row, which leaves them to another search
        distances.fill(0)
    firsts, keys = np.unique(distances.argmin(axis=1), return_inverse=True)
    products = -0.5 * (distances[np.ix_(order[firsts], firsts)] / (distances.max() or 1)) ** 2
    products -= products.mean(axis=0)
    products -= products.mean(axis=1, keepdims=True)
    variances, axes = np.linalg.eigh(products)
    return (axes * np.sqrt(variances.clip(0)))[keys], keys, -variances.clip(max=0).sum()


def _clusters_well_apart(
    sample: Sample, mean: np.ndarray, k: int, rng: np.random.Generator, n_threads: int
) -> np.ndarray | None:
    """Return the centres from one seeding of a few rows, if no swap could improve on them."""
    few = sample.rows.systematic_sample(sample.weights, 256 + 16 * k)
    seeds = kmeans_plusplus(*few, k, mean, rng, 1)
    centers = means_by_label(few.rows, find_labels(few.rows, seeds, 1), few.weights, seeds, 1)
    for rows, weights in few, sample:
        errors, utilities, _ = _kernels.utility.measure(rows, centers, weights, n_threads)
        if not utilities.min() / _APART > errors.max():
            return None
    return means_by_label(rows, find_labels(rows, centers, n_threads), weights, centers, n_threads)


def _work(n: int, d: int, k: int) -> float:
    """Allow about a quarter of the time of scikit-learn's ten starts; less for many clusters."""
    return min(_MAX_WORK, min(k + 3, 5 * sqrt(k)) * (70_000 + n * (18 + 3 * d)))


def _padded(values: np.ndarray) -> np.ndarray:
    d = values.shape[1]
    padded = np.zeros((len(values), d + -d % _kernels.swap_search.PADDING), np.float32)
    padded[:, :d] = values
    return padded


def _micro_clusters(
    points: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator, n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the means and weights of the rows around seeds, drawn in two rounds by cost."""
    rows = Rows(points)
    costs = row_costs(rows, np.zeros_like(points[:1]), None, None, n_threads)
    ids = np.unique(draw(weights * (costs + np.average(costs, None, weights)), count // 6, rng))
    costs = row_costs(rows, points[ids], find_labels(rows, points[ids], n_threads), None, n_threads)
    seeds = points[np.union1d(ids, draw(weights * costs, count - len(ids), rng))]
    labels = find_labels(rows, seeds, n_threads)
    return means_by_label(rows, labels, weights, seeds, n_threads), np.bincount(labels, weights)
