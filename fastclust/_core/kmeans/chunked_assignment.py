"""The assignment step of k-means on a chunked table.

Each chunk has an ordinary `Assignment`, and the clusters' sums of all chunks are added. A chunk
keeps its labels and bounds between passes where there is room, and then sends only how its sums
changed. To fill empty clusters, the chunks' farthest rows are merged, which picks the same rows as
a fit in memory.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from operator import add
from typing import Any, NamedTuple

import numpy as np

from ..chunked.chunk import Chunk, Store
from ..chunked.rows import ChunkedRows, Merge
from ..data.rows import Rows
from ..distance.nearest import find_labels
from .assignment import Assignment, choose_donors
from .sums import cluster_counts

Key = tuple[int, bytes]  # a cluster, and the values of a row in it
_SPARE_CANDIDATES = 32  # far rows beyond those needed; more make a second pass rarer
_ELKAN_BYTES = 6  # the least that Elkan's bounds take for a row


def new_assignment(
    rows: Rows, weights: np.ndarray | None, prune: bool, n_threads: int, kind: str = "auto"
) -> Assignment:
    """Return the assignment that suits the rows."""
    if isinstance(rows, ChunkedRows):
        return ChunkedAssignment(rows, weights, prune, n_threads, kind)
    return Assignment(rows, weights, prune, n_threads, kind)


class _ReorderedError(Exception):
    """A chunk came with its rows in another order than the one its labels and bounds are for."""


class _PassResult(NamedTuple):
    sums: np.ndarray
    n_changed: int
    n_distances: int

    def merge(self, other: _PassResult) -> _PassResult:
        return _PassResult(*map(add, self, other))


class _Duplicates(NamedTuple):
    """The duplicates of one far row. They sort as the in-memory queue of far rows does."""

    rank: tuple[float, int]
    size: int


class _ChunkAssignment(Assignment):
    """Between passes it holds only labels and bounds, which can be copied and sent."""

    rows: Chunk
    fingerprint: int

    def attach(self, chunk: Chunk, centers: np.ndarray) -> None:
        self.rows, self.weights, self.n_threads = chunk, chunk.weights, chunk.n_threads
        self._centers, self._moves, self.n_distances = centers, self._new_moves(), 0
        if self._pruner:
            self._pruner.rows, self._pruner.n_threads = chunk, chunk.n_threads

    def detach(self) -> None:
        del self.rows, self.weights, self._moves, self._centers
        self.sums = np.empty((0, 0))
        if self._pruner:
            del self._pruner.rows

    def __sizeof__(self) -> int:  # Dask places and spills results by their size
        bounds = {self._pruner.hamerly, self._pruner.bounds} - {None} if self._pruner else ()
        held = (getattr(value, "nbytes", 0) for each in bounds for value in vars(each).values())
        return self.labels.nbytes + sum(held)

    def report(self, n_changed: int = 0) -> _PassResult:
        return _PassResult(self.sums, n_changed, self.n_distances)

    def changes(self, centers: np.ndarray, drift: np.ndarray | None, width: int) -> _PassResult:
        self.sums = np.zeros((len(centers), width))
        return self.report(self.follow(centers, drift))

    def fresh_sums(self, n_clusters: int) -> np.ndarray:
        self.rebuild_sums(n_clusters)
        return self.sums

    def candidates(self, centers: np.ndarray, count: int) -> dict[Key, _Duplicates]:
        return {
            self._key(ids): _Duplicates((-cost, self.rows.first_row + int(ids[0])), len(ids))
            for cost, ids in islice(self.far_rows(centers), count)
        }

    def move(self, centers: np.ndarray, count: int, targets: dict[Key, int]) -> np.ndarray:
        moves = [
            (ids, targets[key])
            for _, ids in islice(self.far_rows(centers), count)
            if (key := self._key(ids)) in targets
        ]
        self.relabel(moves, len(centers))
        return self.sums

    def _key(self, ids: np.ndarray) -> Key:
        values = self.rows.take(ids[:1])
        return int(self.labels[ids[0]]), np.where(np.isnan(values), np.inf, values + 0).tobytes()


@dataclass
class _Visit:
    """Calls a method of a chunk's assignment, which starts from `centers` if none was kept."""

    method: Callable[..., Any]
    args: tuple
    centers: np.ndarray
    prune: bool
    kind: str
    keeps: bool
    origin: np.ndarray | None

    def __call__(self, chunk: Chunk, state: _ChunkAssignment | None) -> tuple[Any, Any]:
        if state is None:
            is_cramped = self.kind == "elkan" and chunk.bound_bytes < _ELKAN_BYTES * chunk.n_rows
            kind = "hamerly" if is_cramped else self.kind
            state = _ChunkAssignment(chunk, chunk.weights, self.prune, chunk.n_threads, kind)
            state.origin = self.origin
            state.start(self.centers)
            state.fingerprint = chunk.fingerprint()
        elif state.fingerprint != chunk.fingerprint():
            raise _ReorderedError
        else:
            state.origin = self.origin
            state.attach(chunk, self.centers)
        result = self.method(state, *self.args)
        state.detach()
        return result, state if self.keeps else None


class ChunkedAssignment(Assignment):
    """Only the sums of the whole table are kept. Chunks report how theirs change."""

    rows: ChunkedRows
    _centers: np.ndarray

    def __init__(
        self, rows: ChunkedRows, weights: np.ndarray | None, prune: bool, n_threads: int, kind: str
    ) -> None:
        self.rows, self.weights, self.n_threads = rows, weights, n_threads
        self.sums, self.n_distances = np.empty((0, 0)), 0
        # Under cosine an incomplete row's share of the sums depends on its centre, so sums cannot
        # be carried from pass to pass.
        self._life = 0 if rows.is_cosine and rows.has_missing else rows.state_life
        self._prune, self._kind = prune and self._life > 0, kind
        self._store, self._states, self._age = Store(rows.n_rows), None, 0

    @property
    def labels(self) -> Any:  # type: ignore[override]
        stored = self.rows.stored_labels(self._store)
        if stored is not None:
            return stored
        return self.rows.per_row(find_labels, self._centers, n_threads=self.n_threads)

    def start(self, centers: np.ndarray) -> None:
        self._centers, self._states, self._age = centers, None, 0
        result = self._visit(_PassResult.merge, _ChunkAssignment.report)
        self.sums = result.sums
        self.n_distances += result.n_distances

    def follow(self, centers: np.ndarray, drift: np.ndarray | None) -> int:
        """Where no labels were kept, the count is only 0 or 1: equal sums give equal centres."""
        if self._age < self._life:
            self._centers, self._age = centers, self._age + 1
            width = self.sums.shape[1]
            with suppress(_ReorderedError):
                result = self._advance(
                    _PassResult.merge, _ChunkAssignment.changes, centers, drift, width
                )
                self.sums = self.sums + result.sums
                self.n_distances += result.n_distances
                return result.n_changed
        before = self.sums
        self.start(centers)
        return int(not np.array_equal(before, self.sums))

    def rebuild_sums(self, n_clusters: int) -> None:
        self.sums = self._visit(add, _ChunkAssignment.fresh_sums, n_clusters)

    def inertia(self, centers: np.ndarray) -> float:
        cost = self._visit(add, Assignment.inertia, centers)
        if cost == np.inf:
            self.rows.refuse()
        return cost

    def fill_empty(self, centers: np.ndarray) -> np.ndarray:
        # A candidate either fills a cluster or is the last row of one, so k are always enough.
        # Each costs every chunk a turn in Python, so a few are tried first.
        k, n_empty = len(centers), int(np.count_nonzero(cluster_counts(self.sums) == 0))
        for count in min(k, 2 * n_empty + _SPARE_CANDIDATES), k:
            merge = partial(_farthest, count)
            found = self._visit(merge, _ChunkAssignment.candidates, centers, count)
            moves = choose_donors(self.sums, ((key, key[0], found[key].size) for key in found))
            if len(moves) == n_empty or len(found) < count or count == k:
                break
        if moves:
            self.sums = self._visit(add, _ChunkAssignment.move, centers, count, dict(moves))
        return np.array([cluster for _, cluster in moves], np.intp)

    def members(self, n_clusters: int) -> np.ndarray:
        return self._visit(np.fmax, Assignment.members, n_clusters)

    def _visit(self, merge: Merge, method: Callable[..., Any], *args: Any) -> Any:
        try:
            return self._advance(merge, method, *args)
        except _ReorderedError:
            return self._advance(merge, method, *args)

    def _advance(self, merge: Merge, method: Callable[..., Any], *args: Any) -> Any:
        job = _Visit(
            method, args, self._centers, self._prune, self._kind, self._life > 0, self.origin
        )
        try:
            result, self._states = self.rows.advance(
                job, merge, self.n_threads, self._states, self._store
            )
        except _ReorderedError:  # from now on, every pass labels its rows afresh
            self._states, self._life, self._prune = None, 0, False
            raise
        return result


def _farthest(
    count: int, one: dict[Key, _Duplicates], other: dict[Key, _Duplicates]
) -> dict[Key, _Duplicates]:
    both = dict(one)
    for key, copies in other.items():
        known = both.get(key)
        both[key] = copies if known is None else known._replace(size=known.size + copies.size)
    return dict(sorted(both.items(), key=lambda item: item[1])[:count])
