"""The Bayes classifier with one Gaussian for each class.

    P(c | x) is proportional to prior[c] * N(x; mean[c], covariance[c])

A class's covariance is shrunk toward the pooled one, as in Friedman's regularised discriminant
analysis (1989).
"""

from collections.abc import Iterator
from functools import reduce
from operator import add
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .._concurrency import trains
from .._core.data.rows import Rows
from .._core.data.scaling import Scaling, fit_scaling
from .._core.mixture.em import invert
from .._core.mixture.gaussians import Gaussians, describe_rows
from .._core.runtime.progress import steps
from .._core.runtime.threads import resolve_threads
from .._core.stream.imputation import expected_sums
from .._core.validation import check_choice, check_number
from .._fields import Array, Fields
from .base import SupportClassifier

_VARIANCE_FLOOR = 1e-6  # of a feature's variance over all classes
_EM_STEPS = 10  # for rows with NaN; each is a pass over the class
_HELD_VALUES = 1 << 22  # of a class, up to which its rows are gathered once for all the steps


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
        By default, all the cores that the process may use. The result does not depend on it.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels in y, sorted.
    class_prior_ : array of shape (n_classes,)
        `priors`, or else each class's share of the training rows.
    means_ : array of shape (n_classes, n_features)
        Each class's mean.
    covariances_ : array of shape (n_classes, n_features, n_features)
        Each class's covariance matrix, after shrinkage.
    n_features_in_ : int
        The number of features seen in the fit.
    feature_names_in_ : ndarray of str
        Set if X has column names.

    Examples
    --------
    >>> from fastclust import GaussianBayes
    >>> GaussianBayes().fit([[0], [1], [8], [9]], ["a", "a", "b", "b"]).predict([[2], [7]])
    array(['a', 'b'], dtype='<U1')
    """

    _saved = Fields(
        means_=Array(np.float64, "classes", "features"),
        covariances_=Array(np.float64, "classes", "features", "features", finite=False),
        whiteners=Array(np.float64, "classes", "features", "features", attribute="_whiteners"),
    )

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

    @trains
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Estimate the classes' means and covariances."""
        rows, codes = self._read_labelled(X, y)
        scaling = fit_scaling(rows, codes)
        unit = scaling.deviation
        counts, d = np.bincount(codes), rows.n_features
        n_threads = resolve_threads(self.n_threads)
        if isinstance(self.shrinkage, str):
            check_choice("shrinkage", self.shrinkage, ("auto",))
            shrinkage = np.minimum(d / counts, 1) ** 2
        else:
            shrinkage = np.full(len(counts), check_number("shrinkage", self.shrinkage, 0, 1))
        fits = [
            _fit_gaussian(rows, codes, code, scaling, n_threads)
            for code in steps(len(counts), "Gaussians", self.verbose)
        ]
        means, own = (np.array(part) for part in zip(*fits, strict=True))
        pooled = np.average(own, axis=0, weights=counts)
        # The pooled covariance is itself singular when rows are few.
        pooled += min(d / rows.n_rows, 1) ** 2 * (np.diag(np.diag(pooled)) - pooled)
        covariances = own + shrinkage[:, None, None] * (pooled - own) + _VARIANCE_FLOOR * np.eye(d)
        self._whiteners = invert(covariances, n_threads) / unit
        self.means_, self.covariances_ = means, covariances * np.outer(unit, unit)
        if self.priors is not None:
            self.class_prior_ = _check_priors(self.priors, len(counts))
        return self

    def _supports(self, rows: Rows) -> np.ndarray:
        model = Gaussians(self.class_prior_, self.means_, self._whiteners)
        return describe_rows(rows, model, "by class", resolve_threads(self.n_threads))


def _fit_gaussian(
    rows: Rows, codes: np.ndarray, code: int, scaling: Scaling, n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of one class, and its covariance in standard scores.

    The imputer's sums serve a lone Gaussian three times faster than a mixture's, where values are
    missing: those fill the vector lanes with components.
    """

    def chunks() -> Iterator[np.ndarray]:
        for ids, values in rows.chunks(members):
            if scaling.wild:
                scaling.wild.replace(values, codes[ids])
            yield values

    members = np.flatnonzero(codes == code)
    d, units = rows.n_features, np.outer(scaling.deviation, scaling.deviation)
    mean, covariance = scaling.mean, np.eye(d)
    held = list(chunks()) if rows.has_missing and len(members) * d <= _HELD_VALUES else []
    for _ in range(_EM_STEPS if rows.has_missing else 1):
        guess = (covariance + _VARIANCE_FLOOR * np.eye(d)) * units if rows.has_missing else None
        parts = (expected_sums(Rows(values), mean, guess, n_threads) for values in held or chunks())
        count, total, products = reduce(lambda a, b: tuple(map(add, a, b)), parts)
        if count:
            shift, lower = total / count, np.tril(products / count)
            mean = mean + shift
            covariance = (lower + np.tril(lower, -1).T - np.outer(shift, shift)) / units
    return mean, covariance


def _check_priors(priors: ArrayLike, n_classes: int) -> np.ndarray:
    shares = np.asarray(priors, dtype=np.float64)
    if shares.shape != (n_classes,) or not ((shares >= 0).all() and np.isclose(shares.sum(), 1)):
        raise ValueError(
            f"priors must be {n_classes} numbers, one for each class, that are not negative and "
            f"sum to 1, but got {priors!r}."
        )
    return shares / shares.sum()
