"""Decides whether an input is read in parts, and how."""

from typing import Any

import numpy as np

from ..checks import check_choice
from ..inputs import is_chunked, is_dask
from ..rows import METRICS
from .blocks import BlockRows
from .rows import SplitRows

# A stored array within both limits is read as one, which needs a few hundred MB at most.
WHOLE_BYTES, WHOLE_ROWS = 256 << 20, 1 << 22


def split_rows(X: Any, metric: str) -> SplitRows | None:
    """Return the parts of a Dask collection or a large stored array; None for any other input."""
    if is_dask(X):
        from .dask_rows import DaskRows

        return DaskRows(X, _is_unit(metric))
    is_stored = X.filename is not None if isinstance(X, np.memmap) else is_chunked(X)
    if is_stored and len(X.shape) == 2 and X.shape[1]:
        n_rows, n_features = X.shape
        if n_rows > WHOLE_ROWS or n_rows * n_features * X.dtype.itemsize > WHOLE_BYTES:
            return BlockRows(X, _is_unit(metric))
    return None


def _is_unit(metric: str) -> bool:
    return check_choice("metric", metric, METRICS) == "cosine"
