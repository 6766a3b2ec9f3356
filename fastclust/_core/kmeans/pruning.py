"""Which bounds Lloyd's assignment uses at each step.

Hamerly's bound costs under a tenth of a step even where it skips nothing, so it is the default.
Finer bounds, Elkan's or those of row groups, take over when it leaves much to measure and few rows
still change cluster. If they cost more than they save in two steps running, they wait until half as
many rows change. Where none suit, float64 rows are searched through a float32 copy instead.
The constants come from `python -m benchmarks.peers sweep`.
"""

import numpy as np

from ..data.rows import Rows
from ..distance.nearest import total_cost
from .bounds import ElkanBounds, HamerlyBounds, RowGroupBounds, group_size, rows_per_group

Bounds = HamerlyBounds | ElkanBounds | RowGroupBounds

_HAMERLY_SUFFICES = 0.25  # the share of rows left to measure, below which nothing else gains
_NARROW_BYTES, _WIDE_BYTES = 128, 1024  # of a row: finer bounds never pay; they pay at once
_CENTER_BYTES = 20_000  # of all centres: with less, a row is measured as fast as Elkan's skip it
_BYTES_PER_SHARE = 10_000  # Elkan's pay once a row's bytes / this is the share that changes
_ROW_GROUP_CENTERS = 512
_ROW_GROUP_BYTES = 512  # narrower rows are screened so fast that they need twice the centres
_LEAST_WORK = 100_000  # rows x centres x features: a smaller step is quicker than tending bounds
_LEAST_FINER_WORK = 2_000_000  # the same, for setting up the finer ones
_TYPICAL_ROWS, _LEAST_STRIDE = 512, 8  # of the sample that sets the unit of Elkan's bounds
_COPY_CENTERS, _COPY_FEATURES = 12, 8  # with fewer, a float32 copy saves less than it takes to make
_COPY_CHANGES = 0.02  # the share of changing rows that promises enough steps to repay it
_COPY_OFFSET = 100  # times the centres' range: any farther from zero, float32 decides too few rows


def should_prune(rows: Rows, n_clusters: int, algorithm: str = "auto") -> bool:
    """Say whether bounds are valid here, and worth their upkeep."""
    if algorithm == "auto" and rows.n_rows * n_clusters * rows.n_features < _LEAST_WORK:
        return False
    # Under cosine an incomplete row renormalises each centre, which no drift bounds.
    return algorithm != "lloyd" and not (rows.is_cosine and rows.has_missing)


def _can_copy(rows: Rows) -> bool:
    return (
        type(rows) is Rows  # a chunk would keep its copy from pass to pass
        and rows.dtype == np.float64
        and not (rows.is_cosine or rows.is_sparse or rows.has_missing)
        and rows.n_features >= _COPY_FEATURES
        and _LEAST_WORK <= rows.n_rows * rows.n_features <= rows.bound_bytes // 4
    )


class Pruner:
    """Keeps the bounds of the kind "hamerly", "elkan" or "auto".

    The choice rests on counts, never on time, and cannot change a label.
    """

    def __init__(self, rows: Rows, kind: str, n_threads: int) -> None:
        self.rows, self.n_threads = rows, n_threads
        # Elkan's need every score of a row, which the search keeps only beyond four features.
        has_scores = rows.n_features > 4 and not (rows.has_missing or rows.is_sparse)
        self.kind = kind if has_scores else "hamerly"
        self.hamerly = HamerlyBounds(rows)
        self.bounds: Bounds | None = None
        self.choice: type = HamerlyBounds
        self.finer: type = ElkanBounds
        self.threshold = 0.0  # the share of changing rows below which those take over
        self.n_clusters = 0
        self.n_costly_steps = 0
        self.may_copy = kind == "auto" and _can_copy(rows)

    def forget(self) -> None:
        """Drop the bounds, after labels were changed from outside."""
        self.bounds = None

    def prepare(self, centers: np.ndarray, drift: np.ndarray | None, labels: np.ndarray) -> Bounds:
        """Return the bounds for the next step. Without `drift`, the centres are unrelated ones."""
        if drift is None:
            self.choice, self.n_clusters = HamerlyBounds, len(centers)
            self.finer, self.threshold = self._plan()
            if self.may_copy and np.abs(centers).max() / _COPY_OFFSET > np.ptp(centers, 0).max():
                self.may_copy = self.hamerly.copy is not None  # one in use is judged by its effort
            if self.threshold and self.hamerly.copy is not None:  # finer bounds need its memory
                self.hamerly.use_copy(self.rows, False)
        elif self.bounds and isinstance(self.bounds, self.choice):
            self.bounds.advance(drift)
            return self.bounds
        self.bounds = None  # frees the memory first
        if self.choice is RowGroupBounds:
            self.bounds = RowGroupBounds(self.rows, centers, labels, self.n_threads)
        elif self.choice is ElkanBounds and (typical := self._typical_cost(centers, labels)):
            self.bounds = ElkanBounds(self.rows, len(centers), typical)
        else:
            self.bounds = self.hamerly
            self.bounds.reset(len(centers))
        return self.bounds

    def choose(self, changed: float, effort: float, is_screened: bool) -> None:
        """Choose the next bounds, given the last step's share of changed rows and its effort."""
        is_tested = self.bounds is not None and not self.bounds.is_fresh
        if self.finer is RowGroupBounds and not is_screened:
            self.choice = HamerlyBounds
        elif self.choice is HamerlyBounds:
            is_due = is_tested and effort > _HAMERLY_SUFFICES and changed < self.threshold
            if is_due or self.threshold > 1:
                self.choice = self.finer
            elif self.may_copy and not self.threshold:
                self._choose_copy(is_tested and not is_screened, changed, effort)
        elif is_tested and self.kind == "auto":
            self.n_costly_steps = self.n_costly_steps + 1 if self._cost(effort) > 1 else 0
            if self.n_costly_steps == 2:
                self.choice, self.threshold, self.n_costly_steps = HamerlyBounds, changed / 2, 0

    def _choose_copy(self, is_plain: bool, changed: float, effort: float) -> None:
        if self.hamerly.copy is None:
            is_wanted = is_plain and effort > 2 * _HAMERLY_SUFFICES and changed > _COPY_CHANGES
            is_wanted &= self.n_clusters >= _COPY_CENTERS
        else:  # float32 may be too coarse to tell the centres apart
            is_wanted = self.may_copy = effort < 2
        if is_wanted != (self.hamerly.copy is not None):
            self.hamerly.use_copy(self.rows, is_wanted)
            self.bounds = None

    def _plan(self) -> tuple[type, float]:
        """Return the finer bounds that suit this shape, and their threshold."""
        if self.kind != "auto":
            return ElkanBounds, 2 if self.kind == "elkan" else 0
        k, size = self.n_clusters, group_size(self.rows, self.n_clusters)
        n_bytes = self.rows.n_features * self.rows.dtype.itemsize
        work = self.rows.n_rows * k * self.rows.n_features
        if n_bytes < _NARROW_BYTES or work < _LEAST_FINER_WORK:
            return ElkanBounds, 0
        if size == 1 and n_bytes >= _WIDE_BYTES and k * n_bytes >= _CENTER_BYTES:
            return ElkanBounds, 2
        if k >= _ROW_GROUP_CENTERS and rows_per_group(self.rows, k):
            pays = n_bytes >= _ROW_GROUP_BYTES or k >= 2 * _ROW_GROUP_CENTERS
            return (RowGroupBounds, 2) if pays else (ElkanBounds, 0)
        pays = k >= 32 * size and k * n_bytes >= _CENTER_BYTES
        return ElkanBounds, n_bytes / _BYTES_PER_SHARE / size**2 if pays else 0

    def _cost(self, effort: float) -> float:
        """Estimate a step's time, in plain passes. Gathering a row costs about 200 centres."""
        if self.choice is ElkanBounds:  # storing a bound costs as much as some 100 features
            return effort * min(0.88 + 100 / self.rows.n_features, 1.6)
        return 200 / self.n_clusters + effort * (0.9 + 36 / (self.rows.n_features + 36))

    def _typical_cost(self, centers: np.ndarray, labels: np.ndarray) -> float:
        """Estimate a row's mean cost. Return 0 if bounds on it cannot pass through float32."""
        ids = np.arange(0, self.rows.n_rows, max(_LEAST_STRIDE, self.rows.n_rows // _TYPICAL_ROWS))
        sample = self.rows.subset(ids, self.n_threads)
        typical = total_cost(sample, centers, labels[ids], None, self.n_threads) / len(ids)
        if 1e-20 < typical < 1e20:
            return typical
        self.kind, self.choice, self.threshold = "hamerly", HamerlyBounds, 0
        return 0
