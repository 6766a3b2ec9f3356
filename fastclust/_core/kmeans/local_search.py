"""Refinement for many clusters, in steps whose cost does not grow with their number.

One pass gives each row a shortlist of near centres. Sweeps then transfer rows within their
shortlists, and pairs of clusters merge wherever splitting another gains more than that costs, as in
ISODATA (Ball and Hall, 1965). Shortlists are renewed while that pays. See local_moves.pyx.
"""

from math import isqrt

import numpy as np

from ... import _kernels
from ..data.rows import Rows, Sample
from ..distance.nearest import find_labels, find_nearest, row_costs, total_cost
from .hierarchy import two_level_centers
from .samples import importance_sample
from .seeding import random_rows, unit_length
from .sums import cluster_means, cluster_weights, find_origin, sum_by_label
from .training_set import TrainingSet

_MIN_CLUSTERS = 64  # with fewer, a full pass costs little more than a sweep
_MIN_CLUSTERS_ON_ALL = 256  # from here, searching all rows costs less than the iterations it saves
_ROWS_PER_CENTER = 128  # in the sample; more would hardly move a centre
_ROW_BYTES = 256  # twice what the search holds for a row, since a sample may be twice as wanted
_CHUNKED_BYTES = 192 << 20
_FEW_FEATURES = 4  # up to here, rows share their nearest centre's shortlist
# With very many clusters, rows may search only their own centre's neighbours. These must include
# this share of the second and third nearest centres, which they seldom do for wide rows.
_NARROW_FEATURES, _MANY_CLUSTERS, _MIN_RECALL = 16, 1024, 0.95
# The rest trade time for inertia. They were chosen on Fashion-MNIST and on blobs.
_START_ROWS, _START_ITERATIONS = 24, 3  # for each centre, and at each level, of the hierarchy
_MAX_CYCLES = 12  # each with new shortlists
# A cycle must gain this share of the inertia to earn another. On a sample cycles are cheap, so
# there it is multiplied by the square of the sample's share of the rows.
_MIN_CYCLE_GAIN, _LEAST_CYCLE_GAIN = 0.03, 0.0003
_MIN_LAST_GAIN = 0.0005  # the same on all rows, after a sample
_MAX_SWEEPS = 20
_MIN_SWEEP_GAIN = 0.1  # of _MIN_CYCLE_GAIN, or what takes its place
_MAX_ROUNDS = 12  # of splits and merges in a cycle
_MIN_ROUND_GAIN = 0.5  # of one cluster's inertia; separating two true clusters gains more
# The transfers after a merge win back part of its cost, so some rounds count only a share of it.
_FIRST_DISCOUNTS, _CYCLE_DISCOUNTS, _LAST_DISCOUNTS = (0.5, 0.5), (0.5, 0.6, 0.7), (0.8,)
_CHECKED_ROWS, _MAX_EXCESS = 256, 2  # their best listed centres may cost this times their nearest


def has_many_clusters(table: TrainingSet, n_clusters: int) -> bool:
    """Say whether this search suits the rows. Merged ones are so cheap that breathing does more."""
    least = _MIN_CLUSTERS if table.inverse is None else _MIN_CLUSTERS_ON_ALL
    return n_clusters >= least and not (table.rows.is_sparse or table.rows.has_missing)


def search_locally(
    table: TrainingSet, start: np.ndarray | None, k: int, rng: np.random.Generator, n_threads: int
) -> tuple[np.ndarray, float] | None:
    """Return centres, and the gain that `tol` is a share of in the iterations that follow.

    The default `start` is hierarchical. Return None if the shortlists' scores, which are rough and
    in float32, cannot tell the centres apart.
    """
    rows, weights, mean = table.rows, table.weights, table.mean
    is_merged = table.inverse is not None
    room = rows.bound_bytes if rows.in_memory else _CHUNKED_BYTES
    size = min(2048 + _ROWS_PER_CENTER * k, max(8 * k, room // _ROW_BYTES))
    if (size := rows.sample_size(size)) < rows.n_rows:
        guide = random_rows(rows, weights, isqrt(k), mean, rng)
        sample = importance_sample(rows, weights, guide, size, rng, n_threads)
    else:
        sample = rows.whole(weights)
    if start is None:
        start = two_level_centers(*sample, k, mean, rng, n_threads, _START_ROWS, _START_ITERATIONS)
    partition = Partition(sample, start, n_threads)
    typical, limits = partition.inertia / partition.masses.sum(), np.finfo(np.float32)
    if typical and not float(limits.tiny) * 1e8 < typical < float(limits.max) / 1e8:
        return None
    partition.transfer()
    for discount in _FIRST_DISCOUNTS:
        partition.split_and_merge(discount)
        partition.transfer()
    partition.renew_shortlists()
    share = size / (rows.n_rows if table.inverse is None else len(table.inverse))
    is_bold = share < 1 or rows.n_features > _NARROW_FEATURES  # else rounds cost most of a fit
    sample_gain = max(_MIN_CYCLE_GAIN * share**2, _LEAST_CYCLE_GAIN)
    _improve(partition, sample_gain, _CYCLE_DISCOUNTS if is_bold else ())
    if _shortlists_mislead(sample, partition.centers, n_threads):
        return None
    fits = rows.in_memory and rows.n_rows * _ROW_BYTES <= 2 * room
    if size < rows.n_rows:  # the first sample's few guides could not show every small group
        start = partition.centers
        del sample, partition  # frees the memory first
        if fits and not is_merged and k >= _MIN_CLUSTERS_ON_ALL:
            sample, min_gain = rows.whole(weights), _MIN_LAST_GAIN
        else:
            sample = importance_sample(rows, weights, start, size, rng, n_threads)
            min_gain = _MIN_CYCLE_GAIN
        partition = Partition(sample, start, n_threads)
        _improve(partition, min_gain, _LAST_DISCOUNTS)
    centers = partition.centers
    if is_merged:  # such rows iterate cheaply
        scale = 1 / 16
    elif partition.rows.n_rows < rows.n_rows:
        scale = 1
    else:  # Little is left to gain, except with few features, where few clusters iterate cheaply.
        scale = min(4, k / 1024) if rows.n_features <= _FEW_FEATURES else 4
    return unit_length(centers) if rows.is_cosine else centers, scale * partition.inertia


def _shortlists_mislead(sample: Sample, centers: np.ndarray, n_threads: int) -> bool:
    """Say whether rounding hides the nearest centres, as in tight clusters far from the mean."""
    rows = sample.rows.systematic_sample(sample.weights, _CHECKED_ROWS).rows
    listed = np.empty((rows.n_rows, _kernels.shortlist.SHORTLIST_LENGTH), np.int32)
    _kernels.shortlist.fill(rows, centers, listed, False, n_threads)
    exact, *costs = (
        row_costs(rows, centers, labels, None, n_threads)
        for labels in (find_labels(rows, centers, n_threads), *listed.T.copy())
    )
    return np.min(costs, axis=0).sum() > _MAX_EXCESS * exact.sum()


def _neighbours_suffice(rows: Rows, centers: np.ndarray, n_threads: int) -> bool:
    """Say whether a row's near centres are, as a rule, among the neighbours of its nearest."""
    if rows.n_features > _NARROW_FEATURES or len(centers) < _MANY_CLUSTERS:
        return False
    best = find_nearest(rows.systematic_sample(None, _CHECKED_ROWS).rows, centers, 3, n_threads)[0]
    own = rows.like(centers[best[:, 0]])
    near = find_nearest(own, centers, _kernels.shortlist.N_NEIGHBOURS, n_threads)[0]
    return (near[:, :, None] == best[:, None, 1:]).any(axis=1).mean() > _MIN_RECALL


def _improve(partition: "Partition", min_gain: float, discounts: tuple[float, ...]) -> None:
    """Renew the shortlists while a cycle of moves gains this share of the inertia."""
    for cycle in range(_MAX_CYCLES):
        before = partition.inertia
        if cycle:
            partition.renew_shortlists()
        partition.transfer(min_gain)
        for done, discount in enumerate((*discounts, *[1] * _MAX_ROUNDS), 1):
            inertia, gain = partition.inertia, partition.split_and_merge(discount)
            partition.transfer(min_gain)
            has_lost = discount < 1 and partition.inertia > inertia  # the next may undo it
            is_gaining = gain > _MIN_ROUND_GAIN * partition.inertia / partition.k
            if done >= len(discounts) and not (is_gaining or has_lost):
                break
        if not before - partition.inertia > min_gain * before:
            return


class Partition:
    """Rows in clusters, each with a shortlist of the clusters that it may move to."""

    def __init__(self, sample: Sample, centers: np.ndarray, n_threads: int) -> None:
        self.rows, self.weights = sample
        self.centers, self.k, self.n_threads = centers, len(centers), n_threads
        shape = self.rows.n_rows, _kernels.shortlist.SHORTLIST_LENGTH
        self.shortlists, self.keys = np.empty(shape, np.int32), np.empty(shape, self.rows.dtype)
        self.choices = np.zeros(self.rows.n_rows, np.uint8)
        self.renew_shortlists(keeps_labels=False)
        self._measure_inertia()

    def _measure_inertia(self) -> None:
        cost = total_cost(self.rows, self.centers, self.labels(), self.weights, self.n_threads)
        if cost == np.inf:
            self.rows.refuse()
        self.inertia = self._measured = 2 * cost if self.rows.is_cosine else cost  # of unit rows

    def _deduct(self, gain: float) -> None:
        self.inertia -= gain
        if not self.inertia > self._measured / 16:  # little but the gains' rounding may be left
            self._measure_inertia()

    def labels(self) -> np.ndarray:
        return self.shortlists[:, 0].copy()

    def renew_shortlists(self, keeps_labels: bool = True) -> None:
        rows, centers, n_threads = self.rows, self.centers, self.n_threads
        fill, points = _kernels.shortlist.fill, rows.like(centers)
        if rows.n_features <= _FEW_FEATURES:
            near = np.empty((self.k, self.shortlists.shape[1]), np.int32)
            near[:, 0] = np.arange(self.k)
            fill(points, centers, near, True, n_threads)
            near.take(find_labels(rows, centers, n_threads), 0, self.shortlists, "clip")
        elif _neighbours_suffice(rows, centers, n_threads):
            if not keeps_labels:
                self.shortlists[:, 0] = find_labels(rows, centers, n_threads)
            near = find_nearest(points, centers, _kernels.shortlist.N_NEIGHBOURS, n_threads)[0]
            fill(rows, centers, self.shortlists, True, n_threads, near)
        else:
            fill(rows, centers, self.shortlists, keeps_labels, n_threads)
        self.keys.fill(0)  # every margin is to be measured
        self.drifts = np.zeros(self.k)
        self._find_means()

    def _find_means(self) -> None:
        arguments = self.rows, self.labels(), self.weights, self.k, self.n_threads
        sums = sum_by_label(*arguments)
        if (origin := find_origin(sums, self.rows)) is not None:
            sums = sum_by_label(*arguments, None, origin)
        self.centers = cluster_means(sums, self.centers, False, origin)
        self.masses = cluster_weights(sums).copy()

    def transfer(self, min_gain: float = _MIN_CYCLE_GAIN) -> None:
        """Sweep over the rows while that pays, in a cycle that should gain `min_gain`."""
        for _ in range(_MAX_SWEEPS):
            self._deduct(gain := _kernels.local_moves.sweep(self))
            if not gain > _MIN_SWEEP_GAIN * min_gain * self.inertia:
                return

    def split_and_merge(self, discount: float) -> float:
        """Pair the cheapest merges with the best splits while they gain.

        A merge's cost counts at this `discount`. Return the gain of the pairs that gain without it.
        """
        k = self.k
        gains, costs, partners = np.empty(k), np.empty(k), np.empty(k, np.int32)
        _kernels.local_moves.judge(self, gains, costs, partners)
        merged_into, split_into = np.arange(k, dtype=np.int32), np.full(k, -1, np.int32)
        splits = iter(np.argsort(-gains, kind="stable").tolist())
        used: set[int] = set()
        changes = []
        for freed in np.argsort(costs, kind="stable").tolist():
            partner = int(partners[freed])
            if freed in used or partner in used:
                continue
            used |= {freed, partner}
            split = next((cluster for cluster in splits if cluster not in used), None)
            if split is None or not gains[split] > discount * costs[freed]:
                break
            used.add(split)
            merged_into[freed], split_into[split] = partner, freed
            changes.append(gains[split] - costs[freed])
        if changes:
            _kernels.local_moves.relabel(self, merged_into, split_into)
            self._find_means()
        self._deduct(sum(changes))
        return sum(change for change in changes if change > 0)
