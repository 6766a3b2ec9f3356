"""Fitting a Gaussian mixture, to a table or to a stream."""

from __future__ import annotations

from copy import copy
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from .._concurrency import trains
from .._core.data.rows import Rows
from .._core.kmeans.training_set import deduplicate
from .._core.mixture.em import Em, Estimate, count_distinct
from .._core.mixture.fit import (
    DEFAULT_REG_COVAR,
    Run,
    best_run,
    choose_size,
    iterate,
    open_em,
)
from .._core.mixture.gaussians import describe_rows, mean_log_likelihood
from .._core.mixture.options import (
    COVARIANCE_TYPES,
    INITS,
    Options,
    check_given,
    to_public,
)
from .._core.mixture.stream import DRIFT, is_fit_due, is_look_due, thin
from .._core.runtime.threads import resolve_threads
from .._core.validation import as_generator, check_choice, check_integer, check_number
from .._core.warning import muted, warn
from .._fields import Array, Choice, Fields, Items, Number
from ._mixture_density import MixtureDensity

if TYPE_CHECKING:
    from .._core.validation import RandomState


class GaussianMixture(MixtureDensity):
    """A mixture of Gaussians, fitted by expectation-maximisation (EM).

    It stands in for scikit-learn's, and gives its result from the same start. It also takes
    weights, NaN, batches, memmaps and Dask collections, and never fails on a singular covariance.

    Parameters
    ----------
    n_components : int or "auto", default=1
        "auto" takes the number with the lowest BIC, which for a large table is that of a sample.
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
        Each component has its own covariance matrix, all share one, each has its own variance for
        each feature, or each has a single variance.
    tol : float, default=1e-3
        Stop when the rows' mean log-likelihood changes by less.
    reg_covar : float, default=1e-6
        Added to each variance. Where the features' mean variance is under 1e-4, the default is
        multiplied by it, so that it does not swamp a table of small numbers.
    max_iter : int, default=100
        The most iterations of a start. Each shares the rows among the components by probability,
        and estimates the components again.
    n_init : int, default=1
        The number of starts. The likeliest result is kept. Under "kmeans", every second start is
        found among whitened rows, which suits long clusters that lie side by side.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default="kmeans"
        Start from the clusters of `KMeans`, those around its seeds, random responsibilities, or
        the clusters around random rows.
    weights_init, means_init, precisions_init : array-like, optional
        Parts of the start, shaped like `weights_`, `means_` and `precisions_`. With means, the
        other parts come from the clusters around them.
    random_state : int, Generator or RandomState, optional
        Seeds the starts and `sample`. An int makes the result repeatable.
    warm_start : bool, default=False
        Start each `fit` from the result of the last.
    verbose : int, default=0
        Show a progress bar.
    verbose_interval : int, default=10
        Accepted as in scikit-learn. The bar counts every iteration.
    max_components : int, default=30
        The most that "auto" tries.
    n_threads : int, optional
        By default, all the cores that the process may use. The result does not depend on it.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
        Each component's share of the mixture. They sum to 1.
    means_, cluster_centers_ : ndarray of shape (n_components, n_features)
        Each component's mean, under two names.
    covariances_, precisions_, precisions_cholesky_ : ndarray
        Of shape (n_components, n_features, n_features) if "full", (n_features, n_features) if
        "tied", (n_components, n_features) if "diag", and (n_components,) if "spherical". All
        these arrays are float32 for float32 rows, unless the model needs more digits.
    labels_ : int32 ndarray of shape (n_rows,)
        Always equal to ``predict(X)``.
    n_components_ : int
        The number in use: `n_components`, or the one that "auto" chose.
    bics_ : ndarray
        Under "auto", the BIC of 1, 2, 3 ... components. NaN where some had too few rows.
    converged_ : bool
        Whether the fit met `tol` within `max_iter` iterations.
    n_iter_ : int
        The iterations of the start that was kept. Each step of `partial_fit` adds one.
    lower_bound_ : float
        The mean log-likelihood before the last step. `lower_bounds_` lists it for each step.
    n_features_in_ : int
        The number of features seen in the fit.
    feature_names_in_ : ndarray of str
        Set if X has column names.

    Examples
    --------
    >>> from fastclust import GaussianMixture
    >>> model = GaussianMixture(2, means_init=[[0], [10]]).fit([[0], [2], [7], [13]])
    >>> model.means_.round(), model.predict([[1], [5]])
    (array([[ 1.],
           [10.]]), array([0, 1], dtype=int32))
    """

    n_iter_: int
    _held: Any = None
    _held_weights: Any = None
    _held_score: float | None = None  # their mean log-likelihood when they were last fitted
    _saved = Fields(
        labels_=Array(np.int32, "rows", low=-1, optional=True),
        n_iter_=Number(int, 0, optional=True),
        converged_=Choice(False, True, optional=True),
        lower_bound_=Number(float, optional=True),
        lower_bounds_=Items(Number(float), optional=True),
        bics_=Array(np.float64, "sizes", finite=False, optional=True),
        # What `partial_fit` goes on from. Float32 would lose the small steps of a long stream.
        totals=Array(np.float64, "clusters", low=0, attribute="_totals", optional=True),
        means=Array(np.float64, "clusters", "features", attribute="_means", optional=True),
        covariances=Array(np.float64, ..., attribute="_covariances", optional=True),
        reg_covar=Number(float, 0, attribute="_reg_covar", optional=True),
        held=Array(float, "held", "features", finite=False, attribute="_held", holds_rows=True),
        held_weights=Array(np.float64, "held", low=0, attribute="_held_weights", holds_rows=True),
        held_score=Number(float, attribute="_held_score", holds_rows=True),
    )

    def __init__(
        self,
        n_components: int | Literal["auto"] = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float = DEFAULT_REG_COVAR,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        random_state: RandomState = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        max_components: int = 30,
        n_threads: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.max_components = max_components
        self.n_threads = n_threads

    @trains
    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the rows of X, each counting `sample_weight` times. NaN means missing."""
        is_warm = check_choice("warm_start", self.warm_start, (False, True)) and self._is_fitted
        rows, k = self._read_rows(X, reset=not is_warm, allow_chunked=True), self.n_components
        if not isinstance(k, str) and check_integer("n_components", k) > rows.n_rows:
            raise ValueError(
                f"Expected n_samples >= n_components but got n_components = {k}, "
                f"n_samples = {rows.n_rows}. Ask for fewer components, or give more rows."
            )
        self._fit(rows, sample_weight, is_warm)
        self._held = self._held_weights = self._held_score = None
        return self

    @trains
    def partial_fit(
        self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn from one more batch, by a step of EM in which all earlier rows go on counting.

        A sample of the stream is kept, so that a group that comes late gets a component too.
        The components' numbers may then change.
        """
        options, is_first = self._options(), not self._is_fitted
        rows = self._read_rows(X, reset=is_first)
        weights = rows.weigh(sample_weight)
        if not is_first:
            self._step(rows, weights, options)
        if is_first or self._held is not None:
            self._hold(rows, np.ones(rows.n_rows) if weights is None else weights)
        self.labels_ = describe_rows(rows, self._model(), "labels", options.n_threads)
        return self

    def _options(self) -> Options:
        check_integer("verbose_interval", self.verbose_interval)
        return Options(
            check_choice("covariance_type", self.covariance_type, COVARIANCE_TYPES),
            check_number("tol", self.tol),
            check_number("reg_covar", self.reg_covar),
            check_integer("max_iter", self.max_iter, 0),
            check_integer("n_init", self.n_init),
            check_integer("max_components", self.max_components),
            check_choice("init_params", self.init_params, INITS),
            resolve_threads(self.n_threads),
            self.verbose,
        )

    def _fit(self, rows: Rows, sample_weight: Any, is_warm: bool) -> None:
        options, k = self._options(), self.n_components
        inits = self.weights_init, self.means_init, self.precisions_init
        if isinstance(k, str):
            check_choice("n_components", k, ("auto",))
            if any(init is not None for init in inits):
                raise ValueError("A given start needs a number for n_components, not 'auto'.")
        else:
            check_integer("n_components", k)
        weights = rows.weigh(sample_weight)
        table = deduplicate(rows, weights, options.n_threads)
        em = open_em(table, options)
        self.__dict__.pop("bics_", None)
        if is_warm:
            if k not in ("auto", self.n_components_):
                raise ValueError("n_components has changed since the last fit. Unset warm_start.")
            start = Estimate(self._model(), self._shaped("covariances_"))
            run = iterate(em, start, options, self.__dict__.get("lower_bound_", -np.inf))
        elif isinstance(k, str):
            n_rows = rows.n_rows if weights is None else max(weights.sum(), (weights > 0).sum())
            run, bics = choose_size(em, table, n_rows, options, as_generator(self.random_state))
            self.bics_ = np.array([bics.get(size, np.nan) for size in range(1, max(bics) + 1)])
        else:
            given = check_given(*inits, options.covariance_type, k, rows.n_features)
            run = best_run(em, table, k, given, options, as_generator(self.random_state))
        self._keep(run, em)
        labels = table.rows.per_row(describe_rows, self._model(), "labels", n_threads=em.n_threads)
        self.labels_ = table.expand_labels(labels, em.n_threads)
        n_found = count_distinct(run.estimate.model)
        if options.max_iter and n_found < self.n_components_:
            warn(
                f"Number of distinct clusters ({n_found}) found smaller than n_components "
                f"({self.n_components_}). Ask for fewer components, or give another start.",
                ConvergenceWarning,
            )
        if options.max_iter and not run.converged:
            warn(
                f"The best start did not converge in {options.max_iter} iterations. "
                "Raise max_iter or tol, or ask for fewer components.",
                ConvergenceWarning,
            )

    def _hold(self, rows: Rows, weights: np.ndarray) -> None:
        """Add a batch to the rows that are held of a stream, and fit them anew if that is due."""
        is_first = self._held is None
        if is_first or is_fit_due(len(self._held_weights), rows.n_rows):
            if not is_first:
                rows, weights = self._with_held(rows, rows.take(np.arange(rows.n_rows)), weights)
            with muted():
                self._fit(rows, weights, False)
            self._held, self._held_weights = thin(rows, weights, self.n_iter_)
            self._held_score = self._score_held(rows.like(self._held))
            return
        total_before = self._held_weights.sum()
        rows, weights = self._with_held(rows, *thin(rows, weights, self.n_iter_))
        self._held, self._held_weights = thin(rows, weights, self.n_iter_)
        if is_look_due(total_before, weights.sum()):
            held = rows.like(self._held)
            if abs(self._score_held(held) - (self._held_score or 0)) > DRIFT:
                self._refit_held(held)

    def _with_held(
        self, like: Rows, values: np.ndarray, weights: np.ndarray
    ) -> tuple[Rows, np.ndarray]:
        return like.like(np.vstack([self._held, values])), np.append(self._held_weights, weights)

    def _refit_held(self, held: Rows) -> None:
        """Take on a new fit of the held rows, if it gains more than its freedom to overfit them."""
        weights, rival = self._held_weights, copy(self)
        if not np.isnan(held.take(np.flatnonzero(weights))).all(axis=0).any():
            with muted():
                rival._fit(held, weights / weights.max(), False)
            rival._totals, rival.n_iter_ = rival._totals * weights.max(), self.n_iter_
            gain = rival._score_held(held) - self._score_held(held)
            if gain * weights.sum() / weights.max() > rival._n_parameters():
                self.__dict__ = rival.__dict__
        self._held_score = self._score_held(held)

    def _score_held(self, held: Rows) -> float:
        n_threads = resolve_threads(self.n_threads)
        return mean_log_likelihood(held, self._held_weights, self._model(), n_threads)[0]

    def _step(self, rows: Rows, weights: np.ndarray | None, options: Options) -> None:
        if self.__dict__.get("_totals") is None:
            raise ValueError("partial_fit goes on from a fit, but this model was set by hand.")
        model, total = self._model(), self._totals.sum()
        shares = _unrounded(self.weights_, self._totals / total)
        means = _unrounded(self.means_, self._means)
        model = model._replace(weights=shares / shares.sum(), means=means)
        covariances = self._shaped("covariances_", _unrounded(self.covariances_, self._covariances))
        em = Em(rows, weights, options.covariance_type, self._reg_covar, options.n_threads)
        estimate = em.step(model, Estimate(model, covariances, total))
        n_iter = self.__dict__.get("n_iter_") or 0
        self._keep(Run(estimate, [float(estimate.log_likelihood)], self.converged_), em)
        self.n_iter_ = n_iter + 1

    def _keep(self, run: Run, em: Em) -> None:
        (weights, means, factors, needs_float64), covariances, total, _ = run.estimate
        dtype = np.float64 if needs_float64 else em.rows.dtype
        self._totals, self._means, self._reg_covar = weights * (total or 1), means, em.reg_covar
        self._covariances = to_public(covariances, em.covariance_type)
        roots = factors if em.is_diagonal else factors.transpose(0, 2, 1)
        precisions = factors**2 if em.is_diagonal else roots @ factors
        self.weights_, self.means_ = weights.astype(dtype), means.astype(dtype)
        self.covariances_, self.precisions_, self.precisions_cholesky_ = (
            to_public(array, em.covariance_type).astype(dtype, order="C")
            for array in (covariances, precisions, roots)
        )
        self.converged_, self.n_iter_ = run.converged, len(run.lower_bounds)
        self.lower_bounds_, self.lower_bound_ = run.lower_bounds, [-np.inf, *run.lower_bounds][-1]

    def _renumber(self, order: np.ndarray) -> None:
        """Put the components in this order. `labels_` is left to the caller."""
        names = ["weights_", "means_", "_totals", "_means"]
        if self.covariance_type != "tied":
            names += ["covariances_", "precisions_", "precisions_cholesky_", "_covariances"]
        self.__dict__ = self.__dict__ | {name: self.__dict__[name][order] for name in names}

    def _set_state(self, state: dict[str, Any]) -> None:
        super()._set_state(state)
        if self.__dict__.get("_covariances") is not None:
            self._shaped("_covariances")
        for names in ("totals", "means", "covariances", "reg_covar"), ("held", "held_weights"):
            if len({state.get(name) is None for name in names}) > 1:
                raise ValueError(f"it has only some of {', '.join(names)}")
        for name in ("totals", "held_weights"):
            if state.get(name) is not None and not state[name].any():
                raise ValueError(f"{name} are all 0")


def _unrounded(attribute: Any, exact: np.ndarray) -> np.ndarray:
    """Return the float64 values behind an attribute, unless the user has changed it."""
    attribute = np.asarray(attribute)
    is_same = attribute.dtype == np.float32 and np.array_equal(attribute, exact.astype(np.float32))
    return exact if is_same else attribute.astype(np.float64)
