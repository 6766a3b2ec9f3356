"""What a Gaussian mixture answers from its attributes, whether a fit or the user set them."""

from __future__ import annotations

from math import log
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from .._concurrency import reads
from .._core.mixture.em import diagonals, invert
from .._core.mixture.fit import (
    count_parameters,
)
from .._core.mixture.gaussians import Gaussians, describe_rows, mean_log_likelihood
from .._core.mixture.options import (
    COVARIANCE_TYPES,
    checked_array,
    factors_from_roots,
    from_public,
    public_shape,
)
from .._core.runtime.threads import resolve_threads
from .._core.validation import as_generator, check_choice, check_integer
from .._estimator import CentersMixin, RowEstimator
from .._fields import Array, Fields

if TYPE_CHECKING:
    from .._core.validation import RandomState


class MixtureDensity(CentersMixin, DensityMixin, RowEstimator):
    """The labels, likelihoods and samples of a mixture. `GaussianMixture` adds the learning."""

    covariance_type: str
    random_state: RandomState
    weights_: np.ndarray
    _saved = Fields(
        weights_=Array(float, "clusters", low=0),
        means_=Array(float, "clusters", "features"),
        covariances_=Array(float, ...),
        precisions_cholesky_=Array(float, ...),
        precisions_=Array(float, ..., optional=True),
    )

    @reads
    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return each row's likeliest component as int32; -1 for a row with nothing observed."""
        return self._describe(X, "labels")

    @reads
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return each row's probability of each component; `weights_` if nothing is observed."""
        return self._describe(X, "posteriors")

    @reads
    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the Mahalanobis distance from each row to each component."""
        return self._describe(X, "distances")

    @reads
    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Return each row's log-likelihood: that of its observed features."""
        return self._describe(X, "logs")

    @reads
    def score(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """Return the mean log-likelihood of the rows in which anything is observed."""
        return self._score(X, sample_weight)[0]

    @reads
    def bic(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the Bayesian information criterion on X. Lower is better."""
        score, n = self._score(X, sample_weight)
        return self._n_parameters() * log(n or 1) - 2 * n * score

    @reads
    def aic(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return Akaike's information criterion on X. Lower is better."""
        score, n = self._score(X, sample_weight)
        return 2 * self._n_parameters() - 2 * n * score

    @reads
    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Draw `n_samples` rows. Return them and their components, in order of component."""
        weights, means, factors, _ = self._model(from_covariances=hasattr(self, "covariances_"))
        rng = as_generator(self.random_state)
        counts = rng.multinomial(check_integer("n_samples", n_samples), weights / weights.sum())
        rows = rng.standard_normal((n_samples, means.shape[1]))
        for c, part in enumerate(np.split(rows, counts.cumsum()[:-1])):
            factor = factors[c % len(factors)]
            offsets = part / factor if factor.ndim == 1 else part @ np.linalg.inv(factor).T
            part[:] = means[c] + offsets
        return rows, np.arange(len(means)).repeat(counts)

    @property
    def cluster_centers_(self) -> np.ndarray:
        """The same as `means_`."""
        return self.means_

    @cluster_centers_.setter
    def cluster_centers_(self, means: np.ndarray) -> None:
        self.means_ = means

    @property
    def n_components_(self) -> int:
        """The number of fitted components."""
        return len(self.means_)

    @property
    def _is_fitted(self) -> bool:
        return "means_" in self.__dict__

    def _shaped(self, name: str, values: np.ndarray | None = None) -> np.ndarray:
        """Return a checked copy of covariances or their factors, shaped as in `Gaussians`."""
        kind = check_choice("covariance_type", self.covariance_type, COVARIANCE_TYPES)
        k, d = np.shape(self.means_)
        values = getattr(self, name) if values is None else values
        return from_public(checked_array(name, values, public_shape(kind, k, d)), kind, d)

    def _model(self, from_covariances: bool = False) -> Gaussians:
        """Users set the attributes themselves, so they are checked like any input."""
        if not self._is_fitted:
            check_is_fitted(self)
        d = self.__dict__.setdefault("n_features_in_", np.shape(self.means_)[-1])
        means = checked_array("means_", self.means_, (len(self.means_), d))
        weights = checked_array("weights_", self.weights_, means.shape[:1])
        name = "covariances_" if from_covariances else "precisions_cholesky_"
        factors = self._shaped(name)
        if not (weights.min() >= 0 < weights.max() and diagonals(factors).min() > 0):
            raise ValueError(f"weights_ and the diagonals of {name} must be positive.")
        if from_covariances:
            factors = invert(factors, 1)
        elif factors.ndim == 3:
            factors = factors_from_roots(factors)
        return Gaussians(weights, means, factors, np.asarray(self.means_).itemsize != 4)

    def _describe(self, X: Any, what: str) -> np.ndarray:
        model, rows = self._model(), self._read_rows(X, reset=False, allow_chunked=True)
        return rows.per_row(describe_rows, model, what, n_threads=resolve_threads(self.n_threads))

    def _score(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        model, rows = self._model(), self._read_rows(X, reset=False, allow_chunked=True)
        n_threads = resolve_threads(self.n_threads)
        return mean_log_likelihood(rows, rows.weigh(sample_weight), model, n_threads)

    def _get_state(self, checkpoint: bool) -> dict[str, Any]:
        """A model that was set by hand may not know its number of features yet."""
        return {"n_features_in_": np.shape(self.means_)[-1]} | super()._get_state(checkpoint)

    def _set_state(self, state: dict[str, Any]) -> None:
        super()._set_state(state)
        for name in ("covariances_", "precisions_cholesky_", "precisions_"):
            if self.__dict__.get(name) is not None:
                self._shaped(name)

    def _n_parameters(self) -> int:
        return count_parameters(self.covariance_type, *np.shape(self.means_))
