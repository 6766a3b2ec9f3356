"""What the classifiers that give a support for each class share."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import _kernels
from .._concurrency import reads
from .._core.data.rows import Rows, as_rows
from .._core.distance.nearest import allowing_missing
from .._core.online.epochs import check_values
from .._core.runtime.threads import resolve_threads
from .._estimator import RowClassifier
from .._fields import Array, Fields
from .._labels import encode_classes

_BLOCK_VALUES = 1 << 20  # supports that `predict` holds at once; fewer would cost more calls


class SupportClassifier(RowClassifier):
    """A classifier that computes `_supports`, of shape (classes, rows), which sum to 1 by row."""

    classes_: np.ndarray
    class_prior_: np.ndarray
    _saved = Fields(class_prior_=Array(np.float64, "classes", low=0, high=1))

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        raise NotImplementedError

    @reads
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return each row's support for each of `classes_`: scores from 0 to 1 that sum to 1."""
        return self._supports(self._read_rows(X, reset=False)).T

    @reads
    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return each row's class of the highest support."""
        rows, n_threads = self._read_rows(X, reset=False), resolve_threads(self.n_threads)
        if rows.n_rows * self._values_per_row() <= _BLOCK_VALUES:
            codes = decide(self._block_supports(X, rows, slice(0, rows.n_rows)), n_threads)
        else:
            codes = np.concatenate([decide(block, n_threads) for block in self._blocks(X, rows)])
        return self.classes_[codes]

    def _blocks(self, X: Any, rows: Rows) -> Iterator[np.ndarray]:
        """Yield the supports of consecutive rows, a bounded number at a time."""
        step = max(_BLOCK_VALUES // self._values_per_row(), 1)
        try:
            for start in range(0, rows.n_rows, step):
                yield self._block_supports(X, rows, slice(start, min(start + step, rows.n_rows)))
        except ValueError:
            check_values(rows, resolve_threads(self.n_threads))  # names the row by its place in X
            raise

    def _values_per_row(self) -> int:
        return len(self.classes_)

    def _block_supports(self, X: Any, rows: Rows, span: slice) -> np.ndarray:
        if span.stop - span.start < rows.n_rows:
            data: Any = rows.data  # an array, or a frame's columns
            rows = rows.like([part[span] for part in data] if type(data) is list else data[span])
        return self._supports(rows)

    def _supports(self, rows: Rows) -> np.ndarray:
        raise NotImplementedError

    def _read_labelled(self, X: Any, y: Any) -> tuple[Rows, np.ndarray]:
        """Record the columns and classes. Return the rows and their places in `classes_`."""
        rows = self._read_rows(X, reset=True)
        self.classes_, codes = encode_classes(y, rows.n_rows)
        self.class_prior_ = np.bincount(codes) / len(codes)
        return rows, codes


def decide(supports: np.ndarray, n_threads: int) -> np.ndarray:
    """Return `supports.argmax(axis=0)`, which NumPy is slow at."""
    labels = np.empty(supports.shape[1], np.int32)
    _kernels.fusion.decide(np.ascontiguousarray(supports), labels, n_threads)
    return labels


def class_bounds(counts: np.ndarray, prototypes: np.ndarray) -> np.ndarray:
    """Return where each class's prototypes start, and the last ones end. Kernels index by them."""
    sizes = counts.tolist()
    if min(sizes) < 1 or sum(sizes) != len(prototypes):
        raise ValueError("prototype_counts_ does not match prototypes_")
    return np.array([0, *accumulate(sizes)], np.intp)


def compare_by_class(
    rows: Rows,
    origin: np.ndarray,
    scales: np.ndarray,
    prototypes: np.ndarray,
    counts: np.ndarray,
    weights: np.ndarray | None,
    n_threads: int,
) -> np.ndarray:
    """Run the kernel `supports.by_class`. Rows with nothing observed get NaN.

    The prototypes are sorted by class, `counts` of each, and are in the units of the rows.
    """
    bounds = class_bounds(counts, prototypes)
    out = np.empty((len(counts), rows.n_rows), rows.dtype)
    scaled = ((prototypes - origin) * scales).astype(rows.dtype, order="C")
    arguments = origin, scales, scaled, bounds, weights, out, n_threads
    if allowing_missing(rows, lambda: _kernels.supports.by_class(rows, *arguments)):
        failed = np.flatnonzero(np.isnan(out).any(axis=0))
        for ids, values in rows.chunks(failed):
            if rows.dtype == np.float64 or np.isinf(values).any():
                rows.check_blank(ids)
            else:  # perhaps only too far away for float32
                wide = as_rows(values.astype(np.float64))
                redone = compare_by_class(wide, origin, scales, prototypes, counts, weights, 1)
                out[:, ids] = np.minimum(redone, np.finfo(np.float32).max)
    return out
