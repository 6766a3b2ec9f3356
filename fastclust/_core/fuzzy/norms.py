"""The norms of fuzzy c-means: the distance from x to a centre c is |W ((x - c) * scales)|.

Under Gustafson and Kessel (1979) each cluster has its own W'W: its inverse fuzzy covariance, scaled
to a fixed determinant, with a limit on its elongation (Babuska, van der Veen and Kaymak, 2002).
"""

from typing import NamedTuple

import numpy as np

from ..data.moments import column_moments
from ..data.rows import Rows
from ..data.spread import check_column_spreads

NORMS = ("euclidean", "diagonal", "mahalanobis", "gustafson-kessel")
_FLAT = 1e-6  # a direction with less than this share of the largest variance holds only rounding
_MAX_ELONGATION = 1e4  # between the variances of one cluster


class Packed(NamedTuple):
    """Centres and a norm as the kernel reads them; mahalanobis.pxd describes the fields."""

    centers: np.ndarray
    origin: np.ndarray
    scales: np.ndarray | None
    factors: np.ndarray | None
    precisions: np.ndarray | None
    scored: np.ndarray


class Norm(NamedTuple):
    """Euclidean without `scales`, and diagonal without `factors`."""

    scales: np.ndarray | None = None  # 0 for a constant column
    factors: np.ndarray | None = None  # the lower triangular W: one in all, or one for each centre
    volumes: np.ndarray | None = None  # a cluster's covariance over the inverse of its W'W

    def map(self, offsets: np.ndarray) -> np.ndarray:
        """Move offsets to the space where a norm that all centres share is Euclidean."""
        if self.scales is not None:
            offsets = offsets * self.scales
        if self.factors is None:
            return offsets
        return _apply(self.factors[0], _fill_missing(offsets, self.factors[0]))

    def unmap(self, points: np.ndarray) -> np.ndarray:
        if self.factors is not None:
            points = np.linalg.solve(self.factors[0], points.T).T.copy()
        return (
            points if self.scales is None else points / np.where(self.scales, self.scales, np.inf)
        )

    def pack(self, centers: np.ndarray, rows: Rows) -> Packed:
        dtype = rows.dtype
        rounded = _rounded(centers, dtype)
        origin = origin_among(rounded)
        if self.scales is None:
            return Packed(rounded, origin, None, None, None, centers)
        scales, scored, factors, precisions = _rounded(self.scales, dtype), rounded, None, None
        if self.factors is None or len(self.factors) == 1:
            scored = _rounded(self.map(centers - origin), dtype)
        if self.factors is not None:
            side = rows.n_features + -rows.n_features % 4
            factors = np.zeros((len(self.factors), side, side), dtype)
            factors[:, : rows.n_features, : rows.n_features] = self.factors
            if rows.has_missing:
                precisions = self.factors.transpose(0, 2, 1) @ self.factors
                if self.volumes is not None:
                    precisions /= self.volumes[:, None, None]
                precisions = _stacked(precisions)
        return Packed(rounded, origin, scales, factors, precisions, scored)


class Whitening(NamedTuple):
    """The Mahalanobis norm of a table, and a projector on the directions where it has no extent."""

    norm: Norm
    flat: np.ndarray


def origin_among(centers: np.ndarray) -> np.ndarray:
    """Return the point about which rows are summed: a median, which no remote centre drags away."""
    return np.sort(centers, axis=0)[len(centers) // 2]


def diagonal_norm(rows: Rows, weights: np.ndarray | None, n_threads: int) -> Norm:
    """Return the norm that gives each column a variance of 1."""
    variances = column_moments(rows, weights, n_threads).variance
    if not np.isfinite(variances).all():
        rows.refuse()
    check_column_spreads(rows)
    return Norm(np.where(variances > 0, variances, np.inf) ** -0.5)


def whiten(scales: np.ndarray | None, covariance: np.ndarray, n_rows: float) -> Whitening:
    """Build the Mahalanobis norm from the covariance of the scaled columns.

    It would put as few rows as features all equally far apart. So from twice as many rows down to
    that number, the correlations are shrunk to 0.
    """
    shrinkage = np.clip(2 - n_rows / len(covariance), 0, 1)
    covariance = (1 - shrinkage) * covariance + shrinkage * np.diag(covariance.diagonal())
    variances, axes = np.linalg.eigh(covariance)
    floor = _FLAT * max(variances[-1], 1)
    deviations = np.sqrt(np.maximum(variances, floor))
    factors = _as_triangles(axes.T[None] / deviations[:, None])
    flat_axes = factors[0] @ (axes * deviations)[:, variances < floor]
    return Whitening(Norm(scales, factors), flat_axes @ flat_axes.T)


def cluster_norms(whitening: Whitening, covariances: np.ndarray) -> tuple[Norm, np.ndarray]:
    """Return Gustafson and Kessel's norms, which all have the volume of the table's own.

    Also return the square root of each cluster's covariance in the whitened space.
    """
    (scales, factors, _), flat = whitening
    assert factors is not None
    n_flat = round(np.trace(flat))
    rank, live = max(len(flat) - n_flat, 1), (np.eye(len(flat)) - flat) @ factors[0]
    shapes = live @ covariances @ live.T
    sizes = np.maximum(np.trace(shapes, axis1=1, axis2=2) / rank, 1e-20)
    # A flat direction gets the cluster's mean variance, which leaves its volume alone.
    variances, axes = np.linalg.eigh(shapes / sizes[:, None, None] + flat)
    variances = np.maximum(variances, np.maximum(variances[:, -1:], 1) / _MAX_ELONGATION)
    volumes = np.exp(np.log(variances).sum(axis=1) / rank)
    across = axes.transpose(0, 2, 1)
    maps = np.sqrt(volumes[:, None] / variances)[:, :, None] * across @ factors[0]
    roots = axes * np.sqrt(variances * sizes[:, None])[:, None, :] @ across
    return Norm(scales, _as_triangles(maps), volumes * sizes), roots


def _rounded(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if values.dtype == dtype:
        return values
    with np.errstate(over="ignore"):  # the kernel reports what overflows
        return values.astype(dtype)


def _stacked(matrices: np.ndarray) -> np.ndarray:
    """Interleave matrices eight at a time, for conditional.pxd. A lone one stays as it is."""
    k, d, _ = matrices.shape
    if k == 1:
        return matrices
    padded = matrices[np.minimum(np.arange(k + -k % 8), k - 1)]
    return padded.reshape(-1, 8, d * d).transpose(0, 2, 1).copy()


def _apply(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Avoid BLAS where that is cheap: its idle threads would slow the kernels that follow."""
    return points @ matrix.T if len(matrix) > 48 else np.einsum("nj,ij->ni", points, matrix)


def _fill_missing(offsets: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """Give missing values their conditional means, or mapping would spread NaN over the row."""
    is_missing = np.isnan(offsets)
    if not is_missing.any():
        return offsets
    filled, precision = np.where(is_missing, 0, offsets), factor.T @ factor
    counts, pulls = is_missing.sum(axis=1), _apply(precision, filled)
    for count in np.unique(counts[counts > 0]):
        alike = np.flatnonzero(counts == count)
        for ids in np.array_split(alike, 1 + (len(alike) * count**2 >> 20)):
            places = ids[:, None], is_missing[ids].nonzero()[1].reshape(-1, count)
            systems = precision[places[1][:, :, None], places[1][:, None, :]]
            filled[places] = -np.linalg.solve(systems, pulls[places][..., None])[..., 0]
    filled[counts == len(factor)] = np.nan
    return filled


def _as_triangles(maps: np.ndarray) -> np.ndarray:
    """Return lower triangular matrices that give the same lengths, at half the cost."""
    return np.flip(np.linalg.qr(maps[:, :, ::-1], mode="r"), (1, 2)).copy()
