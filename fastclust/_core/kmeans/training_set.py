"""Smaller tables that give the same fit: without repeated rows, or with fewer sparse columns.

Repeated rows become one row whose weight is the sum of theirs.
Every weighted sum over the rows stays the same, so a fit gives the same result in less time.
A photograph has 8 to 35 pixels for each colour.
"""

from math import isqrt
from typing import NamedTuple

import numpy as np

from ... import _kernels
from ..data.rows import Rows
from ..data.sparse import Csr
from .sums import inspect_values

_MIN_ROWS = 4096  # fewer are fitted faster than they are hashed
_MAX_FEATURES = 16  # wider rows seldom repeat
_MAX_BYTES = 48 << 20  # of distinct rows
_MIN_COLUMNS = 1024  # with fewer, sparse rows may be read as dense ones, and little is saved
_MAX_KEPT = 0.8  # the share of sparse columns above which a copy is not worth making


class TrainingSet(NamedTuple):
    """Checked rows to fit on, which stand for the user's."""

    rows: Rows
    weights: np.ndarray | None
    mean: np.ndarray
    inverse: np.ndarray | None  # each original row's place in `rows`, if any were merged

    def systematic_sample(self, wanted: int) -> "TrainingSet":
        """Return about `wanted` rows spread evenly over the table, or all if they are few."""
        sample = self.rows.systematic_sample(self.weights, self.rows.sample_size(wanted))
        return self if sample.rows is self.rows else TrainingSet(*sample, self.mean, None)

    def expand_labels(self, labels: np.ndarray, n_threads: int) -> np.ndarray:
        """Return labels for the original rows. This uses up `inverse`, so call it once."""
        if self.inverse is None:
            return labels
        _kernels.unique.expand(self.inverse, labels, n_threads)
        return self.inverse


def deduplicate(rows: Rows, weights: np.ndarray | None, n_threads: int) -> TrainingSet:
    """Check the values of the rows, and merge repeats if that at least halves their number."""
    if _may_halve(rows):
        inverse = np.empty(rows.n_rows, np.int32)
        limit = min(rows.n_rows // 2, _MAX_BYTES // (rows.n_features * rows.dtype.itemsize + 8))
        found = _kernels.unique.find(rows, inverse, limit, n_threads)
        if found is not None and not np.isinf(found[0]).any():  # an error names the original row
            merged = rows.like(found[0])
            counts = found[1] if weights is None else np.bincount(inverse, weights)
            mean = inspect_values(merged, counts, n_threads)
            rows.has_missing = merged.has_missing
            return TrainingSet(merged, counts, mean, inverse)
    return TrainingSet(rows, weights, inspect_values(rows, weights, n_threads), None)


def _may_halve(rows: Rows) -> bool:
    """Judge by a sample. If every row had one twin, it would hold about 18 pairs of twins."""
    if not rows.in_memory or rows.n_rows < _MIN_ROWS or rows.n_features > _MAX_FEATURES:
        return False
    size = 6 * isqrt(rows.n_rows)
    stride = rows.n_rows // size
    ids = np.arange(size) * stride + np.arange(size) ** 2 * 40503 // 7 % stride
    return _kernels.unique.find(rows.subset(ids), None, size - 8, 1) is not None


def _outweighed_csr(rows: Rows, k: int) -> Csr | None:
    """Return sparse rows that are smaller than their centres, of which a fit holds several sets."""
    csr = rows.data if rows.in_memory and not rows.has_missing else None
    return csr if isinstance(csr, Csr) and k * csr.n_features >= len(csr.values) else None


def without_empty_columns(table: TrainingSet, k: int) -> tuple[TrainingSet, np.ndarray | None]:
    """Drop the sparse columns that store nothing. Return those that are left too, or None."""
    if (csr := _outweighed_csr(table.rows, k)) is None:
        return table, None
    is_used = np.zeros(csr.n_features, bool)
    is_used[csr.columns] = True
    columns = np.flatnonzero(is_used)
    if not _MIN_COLUMNS < len(columns) < _MAX_KEPT * csr.n_features:
        return table, None
    numbers = is_used.cumsum(dtype=np.int32) - 1
    rows = table.rows.like(csr._replace(columns=numbers[csr.columns], n_features=len(columns)))
    return table._replace(rows=rows, mean=table.mean[columns]), columns


def fold_private_columns(table: TrainingSet, k: int) -> TrainingSet | None:
    """Replace the sparse columns that only one row uses, like rare words, by one for each row.

    It holds their length, so all distances between rows and means stay the same.
    """
    if (csr := _outweighed_csr(table.rows, k)) is None:
        return None
    n, is_shared = table.rows.n_rows, np.bincount(csr.columns, minlength=csr.n_features) > 1
    n_shared = int(np.count_nonzero(is_shared))
    if not _MIN_COLUMNS < n_shared + n < _MAX_KEPT * csr.n_features:
        return None
    stays = is_shared[csr.columns]
    private = np.flatnonzero(~stays)
    owners = csr.starts.searchsorted(private, "right") - 1
    lengths = np.zeros(n, csr.values.dtype)
    np.hypot.at(lengths, owners, csr.values[private])
    ends = csr.starts[1:] - np.bincount(owners, minlength=n).cumsum()
    numbers = is_shared.cumsum(dtype=np.int32) - 1
    rows = table.rows.like(
        Csr(
            np.insert(csr.values[stays], ends, lengths),
            np.insert(numbers[csr.columns[stays]], ends, n_shared + np.arange(n)),
            np.concatenate([[0], ends + np.arange(1, n + 1)]),
            n_shared + n,
        )
    )
    return TrainingSet(rows, table.weights, inspect_values(rows, table.weights, 1), None)
