"""The Bayes classifier with one Gaussian for each class."""

from collections.abc import Iterator
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .. import _kernels
from .._core.checks import check_choice, check_number
from .._core.progress import steps
from .._core.rows import Rows
from .._core.threads import resolve_threads
from .base import SupportClassifier, standardisation

_VARIANCE_FLOOR = 1e-6  # of a feature's variance over all classes
_EM_STEPS = 10
_BATCH_VALUES = 1 << 20


class GaussianBayes(SupportClassifier):
    """Bayes' rule with a full-covariance Gaussian for each class.

    A row with NaN is scored by the marginal density of its observed features, and fitted by
    expectation-maximisation. A row with nothing observed gets the priors.

    Parameters
    ----------
    priors : array-like of shape (n_classes,), optional
        By default, the classes' shares of the training rows.
    shrinkage : float or "auto", default="auto"
        The weight, from 0 to 1, of the pooled covariance in each class's own. "auto" takes
        (features / rows of the class)², at most 1, so that small classes stay usable.
    n_threads : int, optional
        By default, all the cores that the process may use.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    classes_, class_prior_ : arrays of shape (n_classes,)
    means_ : array of shape (n_classes, n_features)
    covariances_ : array of shape (n_classes, n_features, n_features)

    Examples
    --------
    >>> from fastclust import GaussianBayes
    >>> GaussianBayes().fit([[0], [1], [8], [9]], ["a", "a", "b", "b"]).predict([[2], [7]])
    array(['a', 'b'], dtype='<U1')
    """

    def __init__(
        self,
        *,
        priors: ArrayLike | None = None,
        shrinkage: float | str = "auto",
        n_threads: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.priors = priors
        self.shrinkage = shrinkage
        self.n_threads = n_threads
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Estimate the classes' means and covariances."""
        rows, codes = self._read_labelled(X, y)
        origin, unit = standardisation(rows)
        counts, d = np.bincount(codes), rows.n_features
        if isinstance(self.shrinkage, str):
            check_choice("shrinkage", self.shrinkage, ("auto",))
            shrinkage = np.minimum(d / counts, 1) ** 2
        else:
            shrinkage = np.full(len(counts), check_number("shrinkage", self.shrinkage, 0, 1))
        fits = [
            _fit_gaussian(rows, np.flatnonzero(codes == code), origin, unit)
            for code in steps(len(counts), "Gaussians", self.verbose)
        ]
        means, own = (np.array(part) for part in zip(*fits, strict=True))
        pooled = np.average(own, axis=0, weights=counts)
        # The pooled covariance is itself singular when rows are few.
        pooled += min(d / rows.n_rows, 1) ** 2 * (np.diag(np.diag(pooled)) - pooled)
        covariances = own + shrinkage[:, None, None] * (pooled - own) + _VARIANCE_FLOOR * np.eye(d)
        self.means_, self.covariances_ = origin + means * unit, covariances * np.outer(unit, unit)
        self._whiteners = np.tril(np.linalg.inv(np.linalg.cholesky(covariances))) / unit
        if self.priors is not None:
            self.class_prior_ = _check_priors(self.priors, len(counts))
        return self

    def _supports(self, rows: Rows) -> np.ndarray:
        k, d = self.means_.shape
        with np.errstate(divide="ignore"):
            offsets = np.log(self.class_prior_) + np.log(self._whiteners.diagonal(0, 1, 2)).sum(1)
        matrices = np.zeros((k, d + -d % 4, d), rows.dtype)
        with np.errstate(over="ignore"):  # rows that float32 fails on are redone below
            matrices[:, :d] = self._whiteners / np.sqrt(2 * np.log(2))
            means = self.means_.astype(rows.dtype)
        penalties = ((offsets.max() - offsets) / np.log(2)).astype(rows.dtype)
        out = np.empty((k, rows.n_rows), rows.dtype)
        rows.has_gaps = True  # go on past such rows
        n_threads = resolve_threads(self.n_threads)
        if _kernels.affine.posteriors(rows, means, matrices, penalties, out, n_threads):
            for ids, values in rows.chunks(np.flatnonzero(np.isnan(out[0]))):
                with np.errstate(all="ignore"):
                    out[:, ids] = self._marginal_supports(values, n_threads)
                if np.isinf(values).any() or np.isnan(out[:, ids]).any():
                    rows.refuse(ids)
        return out

    def _marginal_supports(self, values: np.ndarray, n_threads: int) -> np.ndarray:
        """Return the supports of rows that may have gaps, in float64."""
        unit = np.sqrt(self.covariances_.diagonal(0, 1, 2).max(axis=0))
        columns = np.zeros((len(unit), len(values) + -len(values) % 8))
        np.divide(values.T, unit[:, None], out=columns[:, : len(values)])
        deviances = np.empty((len(self.means_), columns.shape[1]))
        covariances = self.covariances_ / np.outer(unit, unit)
        _kernels.marginals.deviances(columns, self.means_ / unit, covariances, deviances, n_threads)
        logs = np.log(self.class_prior_)[:, None] - deviances[:, : len(values)] / 2
        densities = np.exp(logs - logs.max(axis=0))
        return densities / densities.sum(axis=0)


def _fill_gaps(
    residuals: np.ndarray, precision: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Replace NaN by its conditional mean. Yield batches of the gaps' columns and covariances."""
    gaps = np.isnan(residuals)
    residuals[gaps] = 0
    n_gaps = gaps.sum(axis=1)
    for count in np.unique(n_gaps[n_gaps > 0]):
        alike = np.flatnonzero(n_gaps == count)
        for ids in np.array_split(
            alike, min(len(alike) * count**2 // _BATCH_VALUES + 1, len(alike))
        ):
            columns = np.nonzero(gaps[ids])[1].reshape(len(ids), count)
            spreads = np.linalg.inv(precision[columns[:, :, None], columns[:, None, :]])
            pulls = np.take_along_axis(residuals[ids] @ precision, columns, axis=1)
            residuals[ids[:, None], columns] = -np.einsum("nij,nj->ni", spreads, pulls)
            yield columns, spreads


def _fit_gaussian(
    rows: Rows, members: np.ndarray, origin: np.ndarray, unit: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and covariance of some rows, in standard scores."""
    d = rows.n_features
    mean, covariance = np.zeros(d), np.eye(d)
    for _ in range(_EM_STEPS):
        precision = np.linalg.inv(covariance + _VARIANCE_FLOOR * np.eye(d))
        total, products, has_gaps = np.zeros(d), np.zeros((d, d)), False
        for _, values in rows.chunks(members):
            residuals = (values - origin) / unit - mean
            for columns, spreads in _fill_gaps(residuals, precision):
                np.add.at(products, (columns[:, :, None], columns[:, None, :]), spreads)
                has_gaps = True
            total += residuals.sum(axis=0)
            products += residuals.T @ residuals
        shift = total / len(members)
        mean, covariance = mean + shift, products / len(members) - np.outer(shift, shift)
        if not has_gaps:
            break
    return mean, covariance


def _check_priors(priors: ArrayLike, n_classes: int) -> np.ndarray:
    shares = np.asarray(priors, dtype=np.float64)
    if shares.shape != (n_classes,) or not ((shares >= 0).all() and np.isclose(shares.sum(), 1)):
        raise ValueError(
            f"priors must be {n_classes} numbers, one for each class, that are not negative and "
            f"sum to 1, but got {priors!r}."
        )
    return shares / shares.sum()
