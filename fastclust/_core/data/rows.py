"""Input rows as the kernels see them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from operator import add
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ... import _kernels
from ..validation import check_choice
from .draws import draw, rows_at, stratified_positions
from .inputs import (
    as_table,
    check_loadable,
    frame_values,
    is_chunked,
    is_dask,
    is_frame,
    is_mapped,
    is_sparse,
)
from .sparse import Csr, as_csr
from .weights import check_weights

METRICS = ("euclidean", "cosine")
_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_CHUNK_VALUES = 1 << 20  # that NumPy code visits at a time
# The bounds of k-means may take half the rows' size, within these limits.
_MIN_BOUND_BYTES, _MAX_MAPPED_BOUND_BYTES = 64 * 10**6, 192 << 20
_SAMPLE_BYTES = 32 << 20  # a sample may take this, or a quarter of the rows if that is more

Storage = np.ndarray | list[np.ndarray] | Csr


class Sample(NamedTuple):
    """Weighted rows in memory that stand for a larger set."""

    rows: Rows
    weights: np.ndarray | None

    def subset(self, ids: np.ndarray, n_threads: int) -> Sample:
        rows, weights = self
        return Sample(rows.subset(ids, n_threads), None if weights is None else weights[ids])


class Rows:
    """A table in any storage, which kernels read block by block in the type `dtype`.

    NaN is an error for the kernels until `has_missing` is set, so complete data never pays for it.
    `ChunkedRows` has the same methods for a table that is too large to read at once.
    """

    in_memory = True  # whether values can be read without a pass, as shortcuts need

    __slots__ = ("columns", "data", "dtype", "is_cosine", "n_features", "n_rows", "reader")

    def __init__(
        self, data: Storage, is_cosine: bool = False, columns: Any = None, is_double: bool = False
    ) -> None:
        if isinstance(data, list):
            self.n_rows, self.n_features = len(data[0]), len(data)
            is_double |= any(_needs_double(column.dtype) for column in data)
        else:
            self.n_rows, self.n_features = data.shape
            is_double |= _needs_double(data.dtype)
        self.data, self.is_cosine, self.columns = data, is_cosine, columns
        self.dtype = _FLOAT64 if is_double else _FLOAT32
        self.reader = _kernels.reader.Reader(
            data, self.n_rows, self.n_features, is_double, is_cosine
        )

    @property
    def has_missing(self) -> bool:
        return self.reader.has_missing

    @has_missing.setter
    def has_missing(self, value: bool) -> None:
        self.reader.has_missing = value

    @property
    def _chunk_rows(self) -> int:
        return max(1, _CHUNK_VALUES // max(1, self.n_features))

    def take(self, ids: Any, n_threads: int = 1) -> np.ndarray:
        """Return a copy of some rows in the computing type."""
        ids = np.ascontiguousarray(ids, dtype=np.intp)
        out = np.empty((len(ids), self.n_features), self.dtype)
        self.reader.take(ids, out, n_threads)
        return out

    def like(self, data: Storage, is_double: bool = False) -> Rows:
        """Return other rows with the same metric, columns and allowance for missing values."""
        rows = Rows(data, self.is_cosine, self.columns, is_double)
        rows.has_missing = self.has_missing
        return rows

    def subset(self, ids: Any, n_threads: int = 1) -> Rows:
        """Return a copy of some rows. A large copy keeps their stored type if that is narrower."""
        if not isinstance(self.data, Csr):
            row_bytes = self.n_features * self.dtype.itemsize
            if len(ids) * row_bytes <= _SAMPLE_BYTES or self.n_bytes >= self.n_rows * row_bytes:
                return self.like(self.take(ids, n_threads))
            ids = np.asarray(ids, np.intp)
            if isinstance(self.data, list):
                return self.like([column[ids] for column in self.data])
            return self.like(np.ascontiguousarray(self.data[ids]))
        ids = np.array(ids, np.intp) % self.n_rows
        starts = np.concatenate([[0], (self.data.starts[ids + 1] - self.data.starts[ids]).cumsum()])
        values, columns = np.empty(starts[-1], self.dtype), np.empty(starts[-1], np.int32)
        self.reader.take_stored(ids, values, columns)
        return self.like(Csr(values, columns, starts, self.n_features))

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.data, Csr)

    @property
    def n_bytes(self) -> int:
        """The size of the values as they are stored."""
        if isinstance(self.data, list):
            return sum(column.nbytes for column in self.data)
        return (self.data.values if isinstance(self.data, Csr) else self.data).nbytes

    @property
    def values_per_row(self) -> int:
        """The number of features, or about that of a sparse row's stored values."""
        if isinstance(self.data, Csr):
            return len(self.data.values) // self.n_rows + 1
        return self.n_features

    @property
    def bound_bytes(self) -> int:
        """The memory that bounds may take. A mapped file may be far larger than the memory."""
        room = max(_MIN_BOUND_BYTES, self.n_bytes // 2)
        return min(room, _MAX_MAPPED_BOUND_BYTES) if is_mapped(self.data) else room

    def allocate(self, name: str, dtype: Any) -> np.ndarray:
        """Return an array with an entry for each row, which lasts from pass to pass."""
        return np.empty(self.n_rows, dtype)

    # Passes and samples. A fit that keeps to these serves tables in memory and in chunks alike.

    def weigh(self, sample_weight: Any) -> np.ndarray | None:
        """Return the checked weights of a fit."""
        return check_weights(sample_weight, self.n_rows)

    def fold(
        self, job: Callable[..., Any], weights: np.ndarray | None, *args: Any, n_threads: int,
        merge: Callable[[Any, Any], Any] = add,
    ) -> Any:  # fmt: skip
        """Return job(rows, weights, *args, n_threads), whose results for chunks `merge` joins."""
        return job(self, weights, *args, n_threads)

    def per_row(self, job: Callable[..., np.ndarray], *args: Any, n_threads: int) -> Any:
        """Return job(rows, *args, n_threads), which has one entry for each row."""
        return job(self, *args, n_threads)

    def per_row_and_total(
        self, job: Callable[..., tuple], weights: np.ndarray | None, *args: Any, n_threads: int
    ) -> tuple[Any, Any]:
        """Return job(rows, weights, *args, n_threads): an entry for each row, and a sum."""
        return job(self, weights, *args, n_threads)

    def whole(self, weights: np.ndarray | None) -> Sample:
        """Return all the rows and their weights in memory."""
        return Sample(self, weights)

    def load(
        self, weights: np.ndarray | None, most: int, rng: np.random.Generator | None = None
    ) -> Sample:
        """Return rows in memory: these, or of a chunked table a sample of up to `most`."""
        return Sample(self, weights)

    def sample_size(self, wanted: int) -> int:
        """Return the size of a sample that is worth drawing and fits in memory, or `n_rows`."""
        if self.n_rows <= 2 * wanted:
            return self.n_rows
        row_bytes = self.values_per_row * self.dtype.itemsize
        return min(wanted, max(_SAMPLE_BYTES // row_bytes, self.n_rows // 4))

    def sample_at(self, weights: np.ndarray | None, positions: np.ndarray) -> Rows:
        """Return the rows that lie at these shares of the total weight."""
        if weights is None:
            return self.subset(np.minimum(positions * self.n_rows, self.n_rows - 1))
        return self.subset(rows_at(positions, weights.cumsum()))

    def batches_at(self, weights: np.ndarray | None, offsets: Iterator[Any]) -> Iterator[Rows]:
        """Yield a batch for each of `offsets`, whose unit is the total weight over their number."""
        cumulative = None if weights is None else weights.cumsum()
        total = self.n_rows if cumulative is None else cumulative[-1]
        for offset in offsets:
            points = np.minimum(offset * (total / len(offset)), np.nextafter(total, 0))
            ids = points if cumulative is None else cumulative.searchsorted(points, "right")
            yield self.subset(ids)

    def random_sample(
        self, weights: np.ndarray | None, size: int, rng: np.random.Generator
    ) -> Sample:
        """Draw rows by weight, with replacement."""
        ids = rng.integers(self.n_rows, size=size) if weights is None else draw(weights, size, rng)
        return Sample(self.subset(np.sort(ids)), None)

    def systematic_sample(self, weights: np.ndarray | None, size: int) -> Sample:
        """Return up to `size` rows spread evenly over the total weight: all, if they are few."""
        if size >= self.n_rows:
            return self.whole(weights)
        positions = stratified_positions(size)
        if weights is None or not self.in_memory:
            return Sample(self.sample_at(weights, positions), None)
        ids, counts = np.unique(rows_at(positions, weights.cumsum()), return_counts=True)
        return Sample(self.subset(ids), counts.astype(np.float64))

    def sample_by(
        self, pick: Callable[..., tuple], chunk_shares: Callable[[], np.ndarray],
        weights: np.ndarray | None, size: int, rng: np.random.Generator, n_threads: int,
    ) -> Sample:  # fmt: skip
        """Sample by pick(rows, weights, uniforms, n_threads), which returns numbers and weights.

        A chunked table first divides the `size` draws among its chunks, by `chunk_shares()`.
        """
        ids, stand_for = pick(self, weights, rng.random(size), n_threads)
        return Sample(self.subset(ids, n_threads), stand_for)

    def chunks(self, ids: np.ndarray | None = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield (numbers, values) for all rows, or those in `ids`, some megabytes at a time."""
        count = self.n_rows if ids is None else len(ids)
        step = self._chunk_rows
        for start in range(0, count, step):
            stop = min(start + step, count)
            chunk = np.arange(start, stop) if ids is None else ids[start:stop]
            yield chunk, self.take(chunk)

    def column_name(self, column: int) -> str:
        """Return a column's name, or its number, for a message."""
        return str(column) if self.columns is None else repr(self.columns[column])

    def row_name(self, row: int) -> str:
        return str(row)

    def first_infinity(self, ids: np.ndarray | None = None) -> str | None:
        """Return the place of the first infinite value in these rows, for a message."""
        for chunk, values in self.chunks(ids):
            if np.isinf(values).any():
                row, column = np.argwhere(np.isinf(values))[0]
                return f"row {self.row_name(chunk[row])}, column {self.column_name(column)}"
        return None

    def refuse(self, ids: np.ndarray | None = None) -> NoReturn:
        """Raise the error that says why a kernel got no finite result for these rows."""
        if place := self.first_infinity(ids):
            raise ValueError(
                f"X contains infinity in {place}. "
                "Replace it by a number, or by NaN if it is missing."
            )
        raise ValueError("The values are too large for their squares to fit float64. Rescale them.")

    def check_blank(self, ids: np.ndarray) -> None:
        """Raise unless these rows, which a kernel could not use, have nothing observed."""
        if not all(np.isnan(values).all() for _, values in self.chunks(ids)):
            self.refuse(ids)


def _needs_double(dtype: np.dtype) -> bool:
    return dtype.itemsize > (4 if dtype.kind == "f" else 2)


def computing_type(stored: np.dtype) -> np.dtype:
    return _FLOAT64 if _needs_double(stored) else _FLOAT32


def as_rows(X: Any, metric: str = "euclidean", name: str = "X", allow_sparse: bool = False) -> Rows:
    """Check the shape and type of an array, memmap, frame or nested list. Reads no values."""
    if metric != "euclidean":
        check_choice("metric", metric, METRICS)
    data: Storage
    columns = None
    if type(X) is not np.ndarray and (is_dask(X) or is_chunked(X)):
        check_loadable(X, name)
    if type(X) is not np.ndarray and is_frame(X):
        data, columns = frame_values(X, name)
        shape = X.shape[0], len(columns)
    elif type(X) is not np.ndarray and is_sparse(X):
        if not allow_sparse:
            raise TypeError(f"Sparse data is not supported here. Pass {name}.toarray().")
        data, shape = as_csr(X, name), X.shape
    else:
        data = as_table(X, name)
        shape = data.shape
    check_not_empty(shape, name)
    return Rows(data, metric == "cosine", columns)


def check_not_empty(shape: tuple[int, ...], name: str) -> None:
    if 0 in shape:
        what = "sample" if shape[0] == 0 else "feature"
        raise ValueError(
            f"{name} is empty: found 0 {what}(s) (shape={shape}) while a minimum of 1 is required."
        )


def as_centers(centers: Any, n_features: int, name: str = "centers") -> np.ndarray:
    """Return finite, contiguous float32 or float64 centres, which may share the caller's memory."""
    if type(centers) is np.ndarray and centers.ndim == 2 and centers.dtype in (_FLOAT32, _FLOAT64):
        array = centers if centers.flags.carray and centers.size else None
    else:
        array = None
    if array is None:
        rows = as_rows(centers.toarray() if is_sparse(centers) else centers, name=name)
        array = rows.take(np.arange(rows.n_rows))
    if array.shape[1] != n_features:
        raise ValueError(
            f"X has {n_features} features, but {name} has {array.shape[1]}. "
            "Give both the same columns."
        )
    if not np.isfinite(array).all():
        row, column = np.argwhere(~np.isfinite(array))[0]
        raise ValueError(
            f"{name} contains {'NaN' if np.isnan(array[row, column]) else 'infinity'} "
            f"in row {row}, column {column}. Centres must be finite."
        )
    return array
