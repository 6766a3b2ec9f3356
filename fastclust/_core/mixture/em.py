"""One step of expectation-maximisation for a mixture of Gaussians (Dempster, Laird, Rubin, 1977).

A pass weighs each row by its posterior in each component, and sums 1, z and z z', where z is the
row's offset from the component's mean. The sums of any parts of the table add up, and give the next
weights, means and covariances. A missing value counts by its conditional mean and covariance
(Ghahramani and Jordan, 1994).
"""

from functools import partial
from operator import add
from typing import NamedTuple

import numpy as np

from ... import _kernels
from ..data.rows import Rows
from .gaussians import Gaussians, in_float64, sweep

_LEAST_WEIGHT = 1e-30  # of a component that has lost all its rows
_COLLAPSE = 1e-3  # if a weight falls by more, the rows that its sums left out may have mattered

# A column's inflation is its variance over what the other columns leave unexplained. Rounding
# errors in the sums grow by that factor.
_FLOAT32_INFLATION = 1e4
_MAX_INFLATION = 1e11  # beyond it a covariance counts as singular, and its diagonal is raised
_FLOAT32_VARIANCES = 1e-14, 1e14  # whose ratios and sums stay well within float32
_FLOAT32_SHIFT = 1e-3  # standard deviations by which rounding may move a mean


class Sums(NamedTuple):
    """By component, about the means that the pass was made with."""

    weights: np.ndarray
    linear: np.ndarray
    squares: np.ndarray  # lower triangles, or diagonals
    log_likelihood: float

    def merge(self, other: "Sums") -> "Sums":
        return Sums(*map(add, self, other))

    def moments(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the means' moves, the covariances, and the mean squares of the offsets."""
        moves = self.linear / counts[:, None]
        squares = np.ascontiguousarray((self.squares.T / counts).T)
        about_origins = diagonals(squares).copy()
        if squares.ndim == 3:
            squares += squares.transpose(0, 2, 1)
            diagonals(squares)[:] = about_origins
        return moves, squares - _squared(moves, squares.ndim == 2), about_origins


class Estimate(NamedTuple):
    model: Gaussians
    covariances: np.ndarray  # shaped like the model's factors
    total: float = 0.0  # the weight of the rows behind it
    log_likelihood: float = -np.inf  # their mean, under the model of the step before


class Em(NamedTuple):
    """A table whose `has_missing` is settled, and the kind of mixture to fit to it."""

    rows: Rows
    weights: np.ndarray | None
    covariance_type: str
    reg_covar: float
    n_threads: int

    @property
    def is_diagonal(self) -> bool:
        return self.covariance_type in ("diag", "spherical")

    def step(self, model: Gaussians, earlier: Estimate | None = None) -> Estimate:
        """Improve the model. The rows behind an `earlier` estimate of it go on counting."""
        is_double = model.needs_float64 or self.rows.dtype.itemsize == 8
        if found := self._step(model, earlier, is_double, 2.0 ** (-53 if is_double else -24)):
            is_precise = is_double or not found.model.needs_float64
            if is_precise and (found.model.weights >= _COLLAPSE * model.weights).all():
                return found
        return self._step(model, earlier, True, 0) or self.rows.refuse()

    def _step(
        self, model: Gaussians, earlier: Estimate | None, is_double: bool, negligible: float
    ) -> Estimate | None:
        """Return None if the sums overflow."""
        unit = 1.0 if self.weights is None else self.weights.sum() / self.rows.n_rows
        if not is_double:
            with np.errstate(over="ignore"):
                model = model._replace(means=model.means.astype(np.float32).astype(np.float64))
        job = partial(sum_rows, unit=unit, is_double=is_double, negligible=negligible)
        sums = self.rows.fold(job, self.weights, model, n_threads=self.n_threads, merge=Sums.merge)
        if not np.isfinite(sums.log_likelihood + sums.squares.sum()):
            return None
        mean_log = sums.log_likelihood / (sums.weights.sum() or 1)
        if earlier is not None:
            sums = sums.merge(self._sums_behind(earlier, model.means, unit))
        found = self._maximise(sums, model.means)
        return found._replace(total=found.total * unit, log_likelihood=mean_log)

    def _sums_behind(self, estimate: Estimate, origins: np.ndarray, unit: float) -> Sums:
        weights = estimate.model.weights * (estimate.total / unit)
        moves = estimate.model.means - origins
        squares = estimate.covariances + _squared(moves, self.is_diagonal)
        diagonals(squares)[:] -= self.reg_covar
        squares = squares if self.is_diagonal else np.tril(squares)
        return Sums(weights, weights[:, None] * moves, (squares.T * weights).T, 0)

    def _maximise(self, sums: Sums, origins: np.ndarray) -> Estimate:
        total = sums.weights.sum()
        counts = np.maximum(sums.weights, _LEAST_WEIGHT * total)
        weights, (moves, covariances, about_origins) = counts / total, sums.moments(counts)
        if self.covariance_type == "tied":
            covariances = np.einsum("c,cij->ij", weights, covariances)[None]
            about_origins = np.einsum("c,cj->j", weights, about_origins)[None]
        variances = diagonals(covariances)
        np.maximum(variances, 1e-15 * about_origins, out=variances)  # the rest is rounding
        if self.covariance_type == "spherical":
            variances[:] = variances.mean(axis=1, keepdims=True)
        variances += self.reg_covar
        factors = invert(covariances, self.n_threads)
        model = Gaussians(weights, origins + moves, factors)
        if self.rows.dtype.itemsize == 4:
            model = with_precision(model, np.maximum(about_origins, variances))
        return Estimate(model, covariances, total)


def count_distinct(model: Gaussians) -> int:
    """Return the number of components that have rows, where those that coincide count once."""
    means, factors = model.means, model.factors
    filled = np.flatnonzero(model.weights > 2 * _LEAST_WEIGHT)
    return len({(means[c].tobytes(), factors[c % len(factors), -1].tobytes()) for c in filled})


def invert(covariances: np.ndarray, n_threads: int) -> np.ndarray:
    """Return the factors of `Gaussians`. A singular covariance gets a higher diagonal, in place."""
    if covariances.ndim == 2:
        return 1 / np.sqrt(covariances)
    variances, rise = diagonals(covariances), 1 / _MAX_INFLATION
    while True:
        factors = _kernels.cholesky.inverse_factors(covariances, n_threads)
        with np.errstate(all="ignore"):
            is_singular = ~((variances * _precisions(factors)).max(axis=1) < _MAX_INFLATION)
        if not is_singular.any() or rise > _MAX_INFLATION:
            return factors
        rise *= 10
        variances[is_singular] *= 1 + rise


def with_precision(model: Gaussians, squares: np.ndarray) -> Gaussians:
    """Set `needs_float64`, given the mean squares of the offsets from which the model was found."""
    with np.errstate(all="ignore"):
        precisions = _precisions(model.factors)
        shifts = model.means - model.means.astype(np.float32)
        if len(model.factors) < len(model.means):  # a shared factor maps all rows about one origin
            shifts = abs(shifts) + np.ptp(model.means, axis=0) * 2.0**-24
        fits = (
            precisions.max() < 1 / _FLOAT32_VARIANCES[0]
            and squares.max() < _FLOAT32_VARIANCES[1]
            and (squares * precisions).max() < _FLOAT32_INFLATION
            and (shifts * shifts * precisions).max() < _FLOAT32_SHIFT**2
        )
    return model._replace(needs_float64=not fits)


def sum_rows(
    rows: Rows, weights: np.ndarray | None, model: Gaussians, n_threads: int, *, unit: float = 1,
    is_double: bool = False, negligible: float = 0,
) -> Sums:  # fmt: skip
    """Weights count in `unit`s. Shares under `negligible` times a component's weight may not."""
    rows, (k, d) = in_float64(rows) if is_double else rows, model.means.shape
    shape = (k, d) if model.factors.ndim == 2 else (k, d, d)
    sums = np.empty(2 + k + k * d * (1 + d ** (len(shape) - 2)))
    arrays = {"sums": sums, "weights": weights, "weight_unit": unit}
    arrays["negligible"] = (negligible * model.weights).astype(rows.dtype)
    if sweep(rows, model, arrays, n_threads) or not np.isfinite(sums).all():
        sums[:] = np.nan
    stop = 2 + k + k * d
    linear, squares = sums[2 + k : stop].reshape(k, d), sums[stop:].reshape(shape)
    if model.factors.ndim == 3:  # the kernel's z is in the units of Gaussians.pack
        scales = model.factors.diagonal(0, 1, 2).min(axis=0)
        with np.errstate(over="ignore"):
            linear, squares = linear / scales, squares / scales / scales[:, None]
    return Sums(sums[2 : 2 + k], linear, squares, sums[0])


def diagonals(covariances: np.ndarray) -> np.ndarray:
    """Return a view that can be written to."""
    return covariances if covariances.ndim == 2 else np.einsum("cjj->cj", covariances)


def _precisions(factors: np.ndarray) -> np.ndarray:
    """Return the diagonals of the inverse covariances."""
    return factors * factors if factors.ndim == 2 else np.einsum("cij,cij->cj", factors, factors)


def _squared(offsets: np.ndarray, is_diagonal: bool) -> np.ndarray:
    return offsets * offsets if is_diagonal else offsets[:, :, None] * offsets[:, None, :]
