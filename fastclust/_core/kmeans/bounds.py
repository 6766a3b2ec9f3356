"""The bounds that let Lloyd's assignment skip work. The kernels' .pxd files explain them."""

from math import sqrt

import numpy as np

from ... import _kernels
from ..data.rows import Rows
from ..distance.nearest import find_labels

_UNITS_PER_DISTANCE = 4096  # at the typical distance from a row to its centre; 65535 is the top


class HamerlyBounds:
    """Hamerly's bound. It suits few features, or clusters that lie well apart."""

    kind = "hamerly"
    copy: Rows | None = None  # if set, the search reads these rows in float32

    def __init__(self, rows: Rows) -> None:
        self.keys = rows.allocate("margins", rows.dtype)
        self.reset(0)

    def use_copy(self, rows: Rows, is_wanted: bool) -> None:
        """Start or stop searching float64 rows through a copy, which the next step fills."""
        shape = rows.n_rows, rows.n_features
        self.copy, self.is_filled = Rows(np.zeros(shape, np.float32)) if is_wanted else None, False
        self.keys = np.empty(rows.n_rows, np.float32 if is_wanted else rows.dtype)

    def reset(self, n_clusters: int) -> None:
        self.losses = np.zeros(n_clusters + 1, self.keys.dtype)
        self.is_fresh = True

    def advance(self, drift: np.ndarray) -> None:
        _kernels.lloyd.add_losses(self.losses, drift)
        self.is_fresh = False


class ElkanBounds:
    """Elkan's bounds. They suit many features, once the centres move slowly."""

    kind = "elkan"

    def __init__(self, rows: Rows, n_clusters: int, mean_squared_distance: float) -> None:
        self.unit = sqrt(mean_squared_distance) / _UNITS_PER_DISTANCE
        self.group_size = group_size(rows, n_clusters)
        self._starts = np.arange(0, n_clusters, self.group_size)
        self.lower = np.empty(-(-rows.n_rows // 64) * 64 * len(self._starts), np.uint16)
        self.upper = np.empty(rows.n_rows, np.float32)
        self.reset(n_clusters)

    def reset(self, n_clusters: int) -> None:
        self.travelled = np.zeros(n_clusters, np.float32)
        self.group_travelled = np.zeros(len(self._starts), np.float32)
        self.is_fresh = True

    def advance(self, drift: np.ndarray) -> None:
        steps = drift / self.unit + 0.01 * (drift > 0)  # the extra covers float32's rounding
        if not steps.max() + self.group_travelled.max() < 8 * _UNITS_PER_DISTANCE:
            self.reset(len(drift))
            return
        self.travelled += steps
        self.group_travelled += np.maximum.reduceat(steps, self._starts)
        self.is_fresh = False


class RowGroupBounds:
    """Bounds shared by similar rows. They suit so many centres that Elkan's do not fit."""

    kind = "row groups"

    def __init__(self, rows: Rows, centers: np.ndarray, labels: np.ndarray, n_threads: int) -> None:
        stride = -(-len(centers) // 16) * 16
        self.rows_per_group = rows_per_group(rows, len(centers))
        keys = _neighbours_together(centers, rows.is_cosine, n_threads)
        self.order = keys[labels].argsort(kind="stable")
        self.radii = np.zeros(rows.n_rows, np.float32)
        self.margins = np.zeros((-(-rows.n_rows // self.rows_per_group), stride), np.float32)
        self.drift = np.zeros(stride, np.float32)
        self.is_fresh = True

    def advance(self, drift: np.ndarray) -> None:
        self.drift[: len(drift)] = np.minimum(drift, 1e30) * (1 + 1e-6) + 1e-30
        self.is_fresh = False


def _neighbours_together(centers: np.ndarray, is_cosine: bool, n_threads: int) -> np.ndarray:
    """Return a 16-bit key for each centre, such that close keys tend to mean close centres."""
    k, rows = len(centers), Rows(centers, is_cosine)
    pivots = (centers[:: max(step, k // 4096)].copy() for step in (4, 16, 64))
    keys = [find_labels(rows, some, n_threads) for some in pivots]
    return (np.lexsort(keys).argsort() * min(1, 65536 / k)).astype(np.uint16)


def rows_per_group(rows: Rows, n_clusters: int) -> int:
    """Return how many rows must share their margins for all to fit in memory; 0 if none do."""
    room = rows.bound_bytes // rows.n_rows - 12
    return 32 * -(-4 * n_clusters // (32 * room)) if room >= 4 else 0


def group_size(rows: Rows, n_clusters: int) -> int:
    """Return how many centres must share a lower bound for all bounds to fit in memory."""
    room = rows.bound_bytes // rows.n_rows - 4
    return -(-n_clusters // max(1, room // 2))
