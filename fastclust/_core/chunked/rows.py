"""A table in chunks. Each pass is a map and a reduce: a job for every chunk, and a rule to merge.

Results are merged in the chunks' order, so they do not depend on which job ends first.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from itertools import islice
from operator import add
from typing import Any

import numpy as np

from ..data.draws import rows_at
from ..data.inputs import as_weights, is_chunked, is_dask, is_mapped
from ..data.rows import Rows, Sample, computing_type
from ..data.weights import check_some_weight
from .chunk import Chunk, Layout, Store

Merge = Callable[[Any, Any], Any]
_SAMPLE_BYTES = 96 << 20  # a quarter of the rows, as in memory, may be more than the memory
_BATCH_BYTES, _MAX_BATCHES = 64 << 20, 64  # of the mini-batches that one pass draws


class ChunkedRows(Rows):
    """Rows that kernels cannot read at once. Only one chunk is in memory for each running job.

    The rows' weights stay with the chunks. What stands for them in the fits is each chunk's total.
    """

    has_missing = False
    is_sparse = False
    in_memory = False
    n_readers = 1  # the threads of a pass that only reads

    def __init__(self, n_features: int, stored: np.dtype, is_cosine: bool, columns: Any) -> None:
        self.n_features, self.is_cosine, self.columns = n_features, is_cosine, columns
        self.dtype, self.row_bytes = computing_type(stored), n_features * stored.itemsize
        self.header: Any = np.empty((0, n_features))  # the table without rows, to check its columns

    @property
    def starts(self) -> np.ndarray:
        """The first row of each chunk, then the number of rows. No chunk is empty."""
        raise NotImplementedError

    @property
    def state_life(self) -> float:
        """The number of passes over which the chunks may keep labels and bounds."""
        raise NotImplementedError

    def run(
        self,
        job: Callable[..., Any],
        merge: Merge,
        n_threads: int,
        extras: Mapping[int, Any] | None = None,
    ) -> Any:
        """Merge job(chunk) in order; or job(chunk, extra), for the chunks in `extras`."""
        raise NotImplementedError

    def advance(
        self, job: Callable[..., Any], merge: Merge, n_threads: int, states: Any, store: Store
    ) -> tuple[Any, Any]:
        """Run job(chunk, state), which returns a result and the chunk's next state.

        Return the merged results and a handle on the states. Without `states`, each is None.
        """
        raise NotImplementedError

    def stored_labels(self, store: Store) -> np.ndarray | None:
        """Return the labels of the latest `advance`, if they were kept in one array."""
        return None

    def _attach_weights(self, weights: Any) -> None:
        raise NotImplementedError

    @cached_property
    def n_rows(self) -> int:  # type: ignore[override]
        return int(self.starts[-1])

    @property
    def values_per_row(self) -> int:
        return self.n_features

    def layout(self, bound_share: float = 0) -> Layout:
        return Layout(self.dtype, self.is_cosine, self.has_missing, self.columns, bound_share)

    def example(self, job: Callable[..., np.ndarray], args: tuple) -> np.ndarray:
        """Return what a job of `per_row` gives for one row, to learn its type and width."""
        blank = np.full((1, self.n_features), np.nan, self.dtype)
        return job(Rows(blank, self.is_cosine), *args, 1)

    def weigh(self, sample_weight: Any) -> np.ndarray | None:
        if sample_weight is None:
            return None
        if not (is_dask(sample_weight) or is_chunked(sample_weight) or is_mapped(sample_weight)):
            sample_weight = as_weights(sample_weight)
        self._attach_weights(sample_weight)
        return check_some_weight(np.array(self.run(Chunk.total_weight, add, self.n_readers)))

    def fold(
        self, job: Callable[..., Any], weights: np.ndarray | None, *args: Any, n_threads: int,
        merge: Merge = add,
    ) -> Any:  # fmt: skip
        return self.run(partial(_call, job, weights is not None, args), merge, n_threads)

    def per_row_and_total(
        self, job: Callable[..., tuple], weights: np.ndarray | None, *args: Any, n_threads: int
    ) -> tuple[Any, Any]:
        entries = self.per_row(partial(_entries, job), *args, n_threads=n_threads)
        return entries, self.fold(partial(_total, job), weights, *args, n_threads=n_threads)

    def take(self, ids: Any, n_threads: int = 1) -> np.ndarray:
        return self._collect(Chunk.take, np.asarray(ids, np.intp), self.starts)

    def subset(self, ids: Any, n_threads: int = 1) -> Rows:
        return self.like(self.take(ids))

    def whole(self, weights: np.ndarray | None) -> Sample:
        values, each = zip(*self.run(_contents, add, self.n_readers), strict=True)
        rows = self.like(np.concatenate(values))
        return Sample(rows, None if weights is None else np.concatenate(each))

    def load(
        self, weights: np.ndarray | None, most: int, rng: np.random.Generator | None = None
    ) -> Sample:
        if rng is None or self.n_rows <= most:
            return self.systematic_sample(weights, most)
        return self.random_sample(weights, most, rng)

    def sample_size(self, wanted: int) -> int:
        affordable = _SAMPLE_BYTES // (self.n_features * self.dtype.itemsize)
        return super().sample_size(min(wanted, max(affordable, wanted // 16)))

    def sample_at(self, weights: np.ndarray | None, positions: np.ndarray) -> Rows:
        if weights is None:
            return super().sample_at(None, positions)
        bounds = np.concatenate([[0], weights.cumsum()])
        points = np.minimum(positions * bounds[-1], np.nextafter(bounds[-1], 0))
        return self.like(self._collect(_take_by_weight, points, bounds))

    def batches_at(self, weights: np.ndarray | None, offsets: Iterator[Any]) -> Iterator[Rows]:
        for first in offsets:  # each draw is a pass, so it serves many batches
            size, row_bytes = len(first), self.n_features * self.dtype.itemsize
            n_more = min(_MAX_BATCHES - 1, _BATCH_BYTES // (size * row_bytes))
            positions = np.concatenate([first, *islice(offsets, n_more)]) / size
            drawn = self.sample_at(weights, positions)
            yield from map(drawn.subset, np.arange(drawn.n_rows).reshape(-1, size))

    def random_sample(
        self, weights: np.ndarray | None, size: int, rng: np.random.Generator
    ) -> Sample:
        return Sample(self.sample_at(weights, rng.random(size)), None)

    def sample_by(
        self, pick: Callable[..., tuple], chunk_shares: Callable[[], np.ndarray],
        weights: np.ndarray | None, size: int, rng: np.random.Generator, n_threads: int,
    ) -> Sample:  # fmt: skip
        shares = chunk_shares()
        counts = np.ceil(size * shares / shares.sum()).astype(np.intp)
        uniforms = {int(number): rng.random(counts[number]) for number in np.flatnonzero(counts)}
        drawn = self.run(partial(_pick, pick), add, n_threads, uniforms)
        values, stand_for = (np.concatenate(column) for column in zip(*drawn, strict=True))
        return Sample(self.like(values), stand_for)

    def first_infinity(self, ids: np.ndarray | None = None) -> str | None:
        return self.run(Chunk.first_infinity, _first, self.n_readers)

    def _collect(
        self, job: Callable[..., np.ndarray], points: np.ndarray, bounds: np.ndarray
    ) -> np.ndarray:
        """Get a row for each point from the chunk whose `bounds` enclose it."""
        owners = bounds.searchsorted(points, "right") - 1
        order = owners.argsort(kind="stable")
        used, firsts = np.unique(owners[order], return_index=True)
        groups = zip(used.tolist(), np.split(points[order], firsts[1:]), strict=True)
        extras = {number: group - bounds[number] for number, group in groups}
        out = np.empty((len(points), self.n_features), self.dtype)
        found = self.run(partial(_listed, job), add, self.n_readers, extras)
        for places, values in zip(np.split(order, firsts[1:]), found, strict=True):
            out[places] = values
        return out


def _call(job: Callable[..., Any], is_weighted: bool, args: tuple, chunk: Chunk) -> Any:
    return job(chunk, chunk.weights if is_weighted else None, *args, chunk.n_threads)


def _entries(job: Callable[..., tuple], rows: Rows, *args: Any) -> np.ndarray:
    return job(rows, None, *args)[0]


def _total(job: Callable[..., tuple], *args: Any) -> Any:
    return job(*args)[1]


def _pick(pick: Callable[..., tuple], chunk: Chunk, uniforms: np.ndarray) -> list[tuple]:
    ids, stand_for = pick(chunk, chunk.weights, uniforms, chunk.n_threads)
    return [(chunk.take(ids), stand_for)]


def _listed(job: Callable[..., Any], chunk: Chunk, extra: Any) -> list[Any]:
    return [job(chunk, extra)]


def _contents(chunk: Chunk) -> list[tuple]:
    return [(chunk.take(np.arange(chunk.n_rows)), chunk.weights)]


def _take_by_weight(chunk: Chunk, points: np.ndarray) -> np.ndarray:
    assert chunk.weights is not None
    bounds = chunk.weights.cumsum()
    return chunk.take(rows_at(points / bounds[-1], bounds))


def _first(one: Any, other: Any) -> Any:
    return one or other
