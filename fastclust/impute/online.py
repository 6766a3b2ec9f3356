"""An imputer for tables and streams."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._concurrency import reads_in_turn, trains
from .._core.data.rows import Rows
from .._core.data.spread import check_column_spreads
from .._core.runtime.threads import resolve_threads
from .._core.stream.imputation import (
    Imputer,
    fill_rows,
    fit_table,
    learn_stream,
    new_imputer,
    regressions,
    resume_imputer,
    warn_of_unknown_columns,
    writable,
)
from .._core.validation import check_integer, check_number
from .._estimator import RowEstimator
from .._fields import Fields, Number
from ._state import IMPUTER_FIELDS, imputer_state, restore_parts


class OnlineImputer(OneToOneFeatureMixin, TransformerMixin, RowEstimator):
    """Fill each NaN by a linear regression on the rest of its row.

    Observed values come back untouched. X may have up to 4096 columns.

    Parameters
    ----------
    method : {"auto", "least_squares", "adaptive"}, default="auto"
        "auto" learns the columns' mean and covariance from every observed value, by
        expectation-maximisation. It needs neither complete rows nor scaled columns, ignores a few
        wild values, and holds fills to each column's observed range. The others are those of
        Shafronenko, Volkova and Bodyanskiy (2011): "least_squares" learns from the complete rows
        alone, and "adaptive" takes a gradient step per row, for which the columns should be
        standardised.
    forgetting : float from 0 to 1, or "auto", default="auto"
        Each row multiplies the weight of those before it by this. "auto" weighs the rows of `fit`
        equally, and along a stream remembers about 1000 rows, or 50 per column if that is more.
    max_iter : int, default=100
        The most passes of `fit` over X. It makes just one under "least_squares", "adaptive" or a
        `forgetting` below 1.
    tol : float, default=2e-3
        `fit` stops when a pass moves no mean or covariance by more than `tol` in standard units.
    n_threads : int, optional
        By default, all the cores that the process may use. The result does not depend on it.
    verbose : int, default=0
        Show a progress bar in `fit`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features, n_features)
        Row j holds the coefficients that predict column j from the other columns.
    intercept_ : ndarray of shape (n_features,)
        The regression for a lone NaN in column j: ``intercept_[j] + coef_[j] @ row``.
    state_ : ndarray
        All that was learnt. Its size depends only on the number of columns.
    n_iter_ : int
        Passes over the last X.
    n_features_in_ : int
        The number of features seen in the fit.
    feature_names_in_ : ndarray of str
        Set if X has column names.

    Examples
    --------
    >>> from fastclust import OnlineImputer
    >>> nan = float("nan")
    >>> OnlineImputer().fit_transform([[1, 2], [2, 4], [3, 6], [4, nan], [5, 10]]).round(1)
    array([[ 1.,  2.],
           [ 2.,  4.],
           [ 3.,  6.],
           [ 4.,  8.],
           [ 5., 10.]])
    """

    state_: np.ndarray
    _saved = Fields(n_iter_=Number(int, 0), **IMPUTER_FIELDS)
    _updated_in_place = ("state_",)
    fit_transform = trains(TransformerMixin.fit_transform)

    def __init__(
        self,
        *,
        method: str = "auto",
        forgetting: float | str = "auto",
        max_iter: int = 100,
        tol: float = 2e-3,
        n_threads: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.method = method
        self.forgetting = forgetting
        self.max_iter = max_iter
        self.tol = tol
        self.n_threads = n_threads
        self.verbose = verbose

    @trains
    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Learn from a whole table, discarding what was learnt before."""
        rows = self._read_rows(X, reset=True)
        check_column_spreads(rows)
        imputer = new_imputer(self.method, self.forgetting, rows.n_features)
        self.n_iter_ = fit_table(
            imputer,
            rows,
            check_integer("max_iter", self.max_iter),
            check_number("tol", self.tol),
            resolve_threads(self.n_threads),
            self.verbose,
        )
        self.state_ = imputer.state
        return self

    @trains
    def partial_fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Learn from the next rows of a stream. How the stream is cut makes no difference."""
        self._learn(self._read_rows(X, reset="state_" not in self.__dict__), None)
        return self

    @trains
    def partial_fit_transform(self, X: ArrayLike, y: Any = None) -> np.ndarray:
        """As `partial_fit`, and return an array of the rows, each filled from those before it.

        Until a column has had its first value, it stays NaN; the paper's rule gives 0.
        """
        rows = self._read_rows(X, reset="state_" not in self.__dict__)
        filled = np.empty((rows.n_rows, rows.n_features), rows.dtype)
        warn_of_unknown_columns(self._learn(rows, filled), rows)
        return filled

    @reads_in_turn
    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return a copy of X with each NaN filled. A row of NaN gets the columns' means."""
        imputer = self._imputer()
        rows = self._read_rows(X, reset=False)
        warn_of_unknown_columns(imputer, rows)
        return fill_rows(imputer, rows, resolve_threads(self.n_threads))

    @property
    @reads_in_turn
    def coef_(self) -> np.ndarray:
        return regressions(self._imputer())[0]

    @property
    @reads_in_turn
    def intercept_(self) -> np.ndarray:
        return regressions(self._imputer())[1]

    def _imputer(self) -> Imputer:
        if "state_" not in self.__dict__:
            check_is_fitted(self)
        return resume_imputer(self.method, self.forgetting, self.n_features_in_, self.state_)

    def _learn(self, rows: Rows, filled: np.ndarray | None) -> Imputer:
        if "state_" not in self.__dict__:
            check_column_spreads(rows)
            imputer = new_imputer(self.method, self.forgetting, rows.n_features)
        else:
            self.state_ = writable(self.state_, rows)
            imputer = self._imputer()
        learn_stream(imputer, rows, filled)
        self.state_, self.n_iter_ = imputer.state, 1
        return imputer

    def _get_state(self, checkpoint: bool) -> dict[str, Any]:
        return super()._get_state(checkpoint) | imputer_state(self._imputer(), checkpoint)

    def _set_state(self, state: dict[str, Any]) -> None:
        imputer = new_imputer(self.method, self.forgetting, state["n_features_in_"])
        super()._set_state(restore_parts(imputer.parts(), state))
        self.state_ = imputer.state

    def __sklearn_is_fitted__(self) -> bool:
        return "state_" in self.__dict__

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
