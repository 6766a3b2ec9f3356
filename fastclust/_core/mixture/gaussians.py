"""Rows against weighted Gaussians: labels, likelihoods, posteriors and distances.

Float32 rows whose scores do not fit float32 are done again in float64.
"""

from math import log, pi
from typing import Any, NamedTuple

import numpy as np

from ... import _kernels
from ..data.rows import Rows
from ..distance.nearest import allowing_missing
from ..fuzzy.norms import Norm, Packed

_LOG_TWO_PI = log(2 * pi)


class PackedMixture(NamedTuple):
    """Gaussians as the kernel reads them; mixture.pyx describes the fields."""

    norm: Packed
    roots: np.ndarray | None
    penalties: np.ndarray
    missing_scores: np.ndarray | None
    log_offset: float


class Gaussians(NamedTuple):
    """The components of a mixture, or the classes of a classifier, in float64.

    `factors` holds the lower triangular W with W'W the inverse covariance: one for each Gaussian,
    or one for all. Where the features are independent, it holds each Gaussian's diagonal of W.
    """

    weights: np.ndarray
    means: np.ndarray
    factors: np.ndarray
    needs_float64: bool = False  # even for float32 rows

    def pack(self, rows: Rows, with_penalties: bool = True) -> PackedMixture:
        dtype, roots, missing_scores = rows.dtype, None, None
        with np.errstate(all="ignore"):  # a weight may be 0, and the kernel reports what overflows
            if self.factors.ndim == 2:
                scales = diagonals = self.factors
                centers, roots = self.means.astype(dtype), scales.astype(dtype)
                norm = Packed(centers, centers[0], None, None, None, centers)
            else:
                diagonals = self.factors.diagonal(0, 1, 2)
                scales = diagonals.min(axis=0)
                norm = Norm(scales, self.factors / scales).pack(self.means, rows)
            heights = np.log(self.weights) + np.log(diagonals).sum(axis=1)
            highest = heights.max()
            penalties = 2 * (highest - heights) if with_penalties else np.zeros(len(heights))
            if rows.has_missing:
                missing_scores = ((2 * np.log(scales) - _LOG_TWO_PI) * with_penalties).astype(dtype)
        offset = highest - rows.n_features * _LOG_TWO_PI / 2
        return PackedMixture(norm, roots, penalties.astype(dtype), missing_scores, offset)


def moments_by_share(values: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the classes' sizes, means and variances, given shares[class, i] of one feature.

    This is the M-step for a caller that changes the posteriors first, as by a spatial prior.
    """
    sizes = shares.sum(axis=1) + 1e-6
    means = (shares * values).sum(axis=1) / sizes
    return sizes, means, (shares * (values - means[:, None]) ** 2).sum(axis=1) / sizes


def in_float64(rows: Rows) -> Rows:
    """Return the same rows, which kernels then read in float64. Nothing is copied."""
    return rows if rows.dtype.itemsize == 8 else rows.like(rows.data, is_double=True)


def sweep(rows: Rows, model: Gaussians, arrays: dict[str, Any], n_threads: int) -> int:
    """Run the kernel, and return 0 if every row has a finite score."""

    def scan() -> int:
        if "sums" in arrays:
            arrays["sums"][:] = 0
        packed = model.pack(rows, "distances" not in arrays)
        return _kernels.mixture.sweep(rows, packed, arrays, n_threads)

    return allowing_missing(rows, scan)


def describe_rows(rows: Rows, model: Gaussians, what: str, n_threads: int) -> np.ndarray:
    """Return "labels", "logs" of likelihoods, "distances", "posteriors", or those by class."""
    rows = in_float64(rows) if model.needs_float64 else rows
    n, k = rows.n_rows, len(model.means)
    shape = (n,) if what in ("labels", "logs") else (k, n) if what == "by class" else (n, k)
    out = np.empty(shape, np.int32 if what == "labels" else rows.dtype)
    if sweep(rows, model, {what: out}, n_threads):
        by_row = out.T if what == "by class" else out
        firsts = by_row.reshape(n, -1)[:, 0]
        unscored = np.flatnonzero(firsts < 0 if what == "labels" else ~np.isfinite(firsts))
        if rows.dtype.itemsize == 8:
            rows.check_blank(unscored)
            return out
        for ids, values in rows.chunks(unscored):
            if np.isinf(values).any():
                rows.refuse(ids)
            again = describe_rows(in_float64(rows.like(values)), model, what, n_threads)
            with np.errstate(over="ignore"):
                by_row[ids] = again.T if what == "by class" else again
    return out


def mean_log_likelihood(
    rows: Rows, weights: np.ndarray | None, model: Gaussians, n_threads: int
) -> tuple[float, float]:
    """Return the weighted mean over the rows that have a value, and their total weight."""
    logs, total = rows.fold(_sum_logs, weights, model, n_threads=n_threads).tolist()
    return logs / (total or 1), total


def _sum_logs(
    rows: Rows, weights: np.ndarray | None, model: Gaussians, n_threads: int
) -> np.ndarray:
    sums, scale = np.empty(2), 1.0 if weights is None else weights.max() or 1.0
    arrays = {"sums": sums, "weights": weights, "weight_unit": scale}
    for read in [in_float64] if model.needs_float64 else [lambda rows: rows, in_float64]:
        if not sweep(read(rows), model, arrays, n_threads) and np.isfinite(sums[0]):
            return sums * scale
    rows.refuse()
