"""Rows with their labels and partial sums, kept in step as the centres move."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ... import _kernels
from ..data.rows import Rows
from ..distance.nearest import row_costs, total_cost
from .pruning import Pruner
from .sums import cluster_counts, cluster_means, find_origin, sum_by_label

_SAME_DIRECTION = 64  # in squared epsilons: a cosine distance below this is rounding


class Assignment:
    """The state of a batch method on one set of rows.

    With `prune`, bounds of the given kind skip what cannot have changed.
    """

    origin: np.ndarray | None = None  # if set, `sums` are those of x - origin

    def __init__(
        self,
        rows: Rows,
        weights: np.ndarray | None,
        prune: bool,
        n_threads: int,
        kind: str = "auto",
    ) -> None:
        self.rows, self.weights, self.n_threads = rows, weights, n_threads
        self.labels = rows.allocate("labels", np.int32)
        self.sums = np.empty((0, 0))
        self.n_distances = 0
        self._centers: np.ndarray | None = None
        self._moves = self._new_moves()
        self._pruner = Pruner(rows, kind, n_threads) if prune else None

    def _new_moves(self) -> tuple[np.ndarray, np.ndarray]:
        return np.empty(self.rows.n_rows, np.int32), np.empty(-(-self.rows.n_rows // 64), np.uint64)

    def start(self, centers: np.ndarray) -> None:
        """Label every row afresh."""
        self._reassign(centers, None, None)
        self.rebuild_sums(len(centers))

    def take_origin(self) -> None:
        """From now on sum about an origin, if a column's offset would spoil plain sums."""
        if self.origin is None and (origin := find_origin(self.sums, self.rows)) is not None:
            self.origin = origin
            self.rebuild_sums(len(self.sums))

    def means(self, centers: np.ndarray) -> np.ndarray:
        """Return the clusters' means, with the values of `centers` where nothing was observed."""
        return cluster_means(self.sums, centers, self.rows.is_cosine, self.origin)

    def follow(self, centers: np.ndarray, drift: np.ndarray | None) -> int:
        """Update after each centre moved by at most `drift`. Return the number of changed rows."""
        n_changed = self._reassign(centers, drift, self._moves)
        if self.rows.is_cosine and self.rows.has_missing:  # every row's term follows its centre
            self.rebuild_sums(len(centers))
            return max(n_changed, 1)
        if n_changed:
            _kernels.accumulate.add_rows(
                self.rows, self.labels, self.weights, self.sums, self._moves, n_changed,
                self.n_threads, None, self.origin,
            )  # fmt: skip
        return n_changed

    def _reassign(self, centers: np.ndarray, drift: np.ndarray | None, moves: tuple | None) -> int:
        self._centers = centers
        bounds = self._pruner and self._pruner.prepare(centers, drift, self.labels)
        n_changed, n_distances, effort, is_screened = _kernels.lloyd.reassign(
            self.rows, centers, self.labels, moves, bounds, self.n_threads
        )
        self.n_distances += n_distances
        if self._pruner:
            self._pruner.choose(n_changed / self.rows.n_rows, effort, is_screened)
        return n_changed

    def rebuild_sums(self, n_clusters: int) -> None:
        self.sums = np.empty((0, 0))  # frees the memory first
        self.sums = sum_by_label(
            self.rows, self.labels, self.weights, n_clusters, self.n_threads, self._centers,
            self.origin,
        )  # fmt: skip

    def count_empty(self) -> int:
        """Count the empty clusters, after renewing sums that cancellation has made imprecise."""
        n_empty, is_imprecise = _kernels.means.inspect(self.sums, self.rows.n_features)
        if is_imprecise:
            self.rebuild_sums(len(self.sums))
        return n_empty

    def inertia(self, centers: np.ndarray) -> float:
        cost = total_cost(self.rows, centers, self.labels, self.weights, self.n_threads)
        if cost == np.inf:
            self.rows.refuse()
        return cost

    def fill_empty(self, centers: np.ndarray) -> np.ndarray:
        """Give each empty cluster the farthest row that can be spared. Return those filled.

        A row's copies go with it, so that repeats and weights act alike.
        """
        found = ((ids, self.labels[ids[0]], len(ids)) for _, ids in self.far_rows(centers))
        moves = choose_donors(self.sums, found)
        if moves:
            self.relabel(moves, len(centers))
        return np.array([cluster for _, cluster in moves], np.intp)

    def far_rows(self, centers: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
        """Yield the cost and the copies of each row that could be a centre, farthest first."""
        costs = row_costs(self.rows, centers, self.labels, self.weights, self.n_threads)
        floor = _SAME_DIRECTION * np.finfo(self.rows.dtype).eps ** 2 if self.rows.is_cosine else 0
        queue = np.flatnonzero(costs > floor)
        queue = queue[np.argsort(-costs[queue], kind="stable")]
        rising, place = -costs[queue], 0
        while place < len(queue):
            tied = queue[place : np.searchsorted(rising, rising[place], "right")]
            is_copy = self._equal_to_first(tied)
            copies = tied[is_copy]
            if self._can_be_center(copies[0]):
                yield -rising[place], copies
            tied[len(copies) :] = tied[~is_copy]
            place += len(copies)

    def relabel(self, moves: list[tuple[np.ndarray, int]], n_clusters: int) -> None:
        """Put rows in other clusters than their nearest centres'."""
        for ids, cluster in moves:
            self.labels[ids] = cluster
        if self._pruner:
            self._pruner.forget()
        self.rebuild_sums(n_clusters)

    def members(self, n_clusters: int) -> np.ndarray:
        """Return a value of each feature from each cluster's rows of positive weight, or NaN."""
        ids = np.arange(self.rows.n_rows) if self.weights is None else np.flatnonzero(self.weights)
        if not self.rows.has_missing:  # then one row of each cluster has them all
            last = np.full(n_clusters, -1)
            last[self.labels[ids]] = ids
            ids = last[last >= 0]
        found = np.full((n_clusters, self.rows.n_features), np.nan, self.rows.dtype)
        for chunk, values in self.rows.chunks(ids):
            row, column = np.nonzero(~np.isnan(values))
            found[self.labels[chunk][row], column] = values[row, column]
        return found

    def _equal_to_first(self, ids: np.ndarray) -> np.ndarray:
        first = np.nan_to_num(self.rows.take(ids[:1]))
        is_equal = np.empty(len(ids), bool)
        step = 1 + (1 << 20) // self.rows.values_per_row
        for start in range(0, len(ids), step):
            some = Rows(self.rows.subset(ids[start : start + step]).data)
            some.has_missing = self.rows.has_missing
            is_equal[start : start + step] = row_costs(some, first, None, None, 1) == 0
        return is_equal & (self.labels[ids] == self.labels[ids[0]])

    def _can_be_center(self, row: int) -> bool:
        return not self.rows.is_cosine or bool(np.nan_to_num(self.rows.take([row])).any())


def choose_donors(sums: np.ndarray, found: Iterable[tuple[Any, int, int]]) -> list[tuple[Any, int]]:
    """Pair the empty clusters with the first groups of rows whose clusters can spare them.

    `found` gives each group with its cluster and its number of rows.
    """
    counts = cluster_counts(sums).copy()
    empty = np.flatnonzero(counts == 0).tolist()
    moves: list[tuple[Any, int]] = []
    for group, donor, size in found if empty else ():
        if size < counts[donor]:
            counts[donor] -= size
            moves.append((group, empty[len(moves)]))
            if len(moves) == len(empty):
                break
    return moves
