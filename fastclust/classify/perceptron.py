"""Rosenblatt's perceptron (1958): for each row x that it gets wrong, w += (target - answer) * x."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .. import _kernels
from .._concurrency import reads, trains
from .._core.data.rows import Rows
from .._core.data.scaling import Scaling, fit_scaling
from .._core.data.spread import check_spread
from .._core.online.epochs import check_values
from .._core.runtime.progress import steps
from .._core.runtime.threads import resolve_threads
from .._core.validation import check_integer
from .._core.warning import warn
from .._estimator import RowClassifier
from .._fields import Array, Choice, Fields, Number
from .._labels import encode_classes
from .standard_scores import standard_scores

# The bias steps by 1, so the epochs needed grow as the square of a column's scale or offset. Within
# this factor of standard scores, a second attempt would seldom repay its time.
_SCALE_LIMIT = 10


class Perceptron(RowClassifier):
    """The classic perceptron: from zero weights, add or subtract each row that it gets wrong.

    Rows come in their given order. Two classes share one neuron, which answers with the second
    when ``w @ x + b >= 0``. More classes have a neuron each, and the highest answers.

    If no epoch is free of errors and X has wild cells or is far from standardised, `fit` tries
    again on standard scores, without the wild rows. If that fails too, it warns and keeps the mean
    of the weights over all steps, since the last ones depend mostly on the last rows.

    Parameters
    ----------
    max_epochs : int, default=1000
        The most passes over the rows, in each try.
    n_threads : int, optional
        For prediction; training is sequential.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels in y, sorted.
    coef_ : ndarray of shape (1, n_features), or (n_classes, n_features) for more than two classes
        Each neuron's weights w, in the units of X.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        Each neuron's bias b.
    converged_ : bool
        Whether the weights classify every training row correctly, apart from any wild rows that a
        second try left out.
    n_iter_ : int
        The epochs that changed the weights.
    n_features_in_ : int
        The number of features seen in the fit.
    feature_names_in_ : ndarray of str
        Set if X has column names.

    Examples
    --------
    >>> from fastclust import Perceptron
    >>> gate = Perceptron().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1])
    >>> gate.coef_, gate.intercept_
    (array([[2., 1.]]), array([-3.]))
    """

    coef_: np.ndarray
    intercept_: np.ndarray
    converged_: bool
    _saved = Fields(
        coef_=Array(np.float64, "neurons", "features"),
        intercept_=Array(np.float64, "neurons"),
        converged_=Choice(True, False),
        n_iter_=Number(int, 0),
    )

    def __init__(
        self, *, max_epochs: int = 1000, n_threads: int | None = None, verbose: int = 0
    ) -> None:
        self.max_epochs = max_epochs
        self.n_threads = n_threads
        self.verbose = verbose

    @trains
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train until an epoch has no errors, the weights repeat, or `max_epochs` have passed."""
        max_epochs = check_integer("max_epochs", self.max_epochs)
        rows = self._read_rows(X, reset=True)
        self._require_whole(rows)
        check_spread(rows)
        classes, targets = encode_classes(y, rows.n_rows)
        if len(classes) < 2:
            raise ValueError("y has only one class. Give rows of at least two.")
        self.classes_ = classes
        is_cycle = self._train(rows, targets, max_epochs)
        if not self.converged_:
            scaling = fit_scaling(rows, targets)
            if scaling.wild or _is_badly_scaled(scaling):
                is_cycle = self._train_on_standard_scores(rows, targets, scaling, max_epochs)
        if not self.converged_:
            self._warn(is_cycle, int((self._answers(rows) != targets).sum()))
        return self

    def _train_on_standard_scores(
        self, rows: Rows, targets: np.ndarray, scaling: Scaling, max_epochs: int
    ) -> bool:
        """As `_train`, without the rows that have wild cells. The weights are in the units of X."""
        ids = np.arange(rows.n_rows)
        if wild := scaling.wild:
            is_wild = [wild.find(values, targets[at]).any(axis=1) for at, values in rows.chunks()]
            ids = ids[~np.concatenate(is_wild)]
        table = Rows(standard_scores(rows, ids, targets, scaling))
        is_cycle = self._train(table, targets[ids], max_epochs)
        self.coef_ = self.coef_ / scaling.deviation
        self.intercept_ = self.intercept_ - (self.coef_ * scaling.mean).sum(axis=1)
        return is_cycle

    def _train(self, rows: Rows, targets: np.ndarray, max_epochs: int) -> bool:
        """Learn from zero weights, and return whether they came to repeat."""
        n_neurons = len(self.classes_) if len(self.classes_) > 2 else 1
        # `lags` sums each change times its step's number, which gives the mean over all steps.
        weights, lags = np.zeros((2, n_neurons, rows.n_features + 1))
        landmark, is_cycle = weights.tobytes(), False
        for epoch in steps(max_epochs, "perceptron", self.verbose):
            n_errors = _kernels.perceptron.train(rows, targets, weights, lags, epoch * rows.n_rows)
            if not n_errors or (is_cycle := weights.tobytes() == landmark):
                break
            if epoch & (epoch + 1) == 0:  # Brent's search for a cycle
                landmark = weights.tobytes()
        self.n_iter_ = epoch + bool(n_errors)
        self.coef_, self.intercept_ = weights[:, :-1].copy(), weights[:, -1].copy()
        self.converged_ = not n_errors or np.array_equal(self._answers(rows), targets)
        if not self.converged_:
            weights -= lags / (self.n_iter_ * rows.n_rows)
            self.coef_, self.intercept_ = weights[:, :-1].copy(), weights[:, -1].copy()
        return is_cycle

    def _warn(self, is_cycle: bool, n_wrong: int) -> None:
        finding = (
            f"The classes cannot be separated linearly: the weights repeat after {self.n_iter_} "
            "epochs."
            if is_cycle
            else f"The classes were not separated in {self.n_iter_} epochs. Either no linear "
            "border exists, or it needs a higher max_epochs."
        )
        warn(
            f"{finding} The mean weights are kept, and get {n_wrong} training rows wrong. "
            "LVQ can follow a bent border.",
            ConvergenceWarning,
        )

    @reads
    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return ``X @ coef_.T + intercept_``, as a vector for two classes."""
        rows = self._fitted_rows(X)
        responses = np.empty((rows.n_rows, len(self.coef_)))
        self._respond(rows, responses, None)
        return responses[:, 0] if len(self.coef_) == 1 else responses

    @reads
    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return each row's class."""
        answers = self._answers(self._fitted_rows(X))
        return self.classes_.take(answers)

    def _respond(self, rows: Rows, responses: Any, answers: Any) -> None:
        # Training's own arithmetic, so that a row on the border falls on the side it was taught.
        weights = np.ascontiguousarray(np.column_stack([self.coef_, self.intercept_]), np.float64)
        n_threads = resolve_threads(self.n_threads)
        if _kernels.perceptron.measure(rows, weights, responses, answers, n_threads):
            self._require_whole(rows)
            raise ValueError("The responses overflow float64. Rescale X, and fit again.")

    def _answers(self, rows: Rows) -> np.ndarray:
        answers = np.empty(rows.n_rows, np.int32)
        self._respond(rows, None, answers)
        return answers

    def _fitted_rows(self, X: ArrayLike) -> Rows:
        if "coef_" not in self.__dict__:
            check_is_fitted(self, "coef_")
        return self._read_rows(X, reset=False)

    def _require_whole(self, rows: Rows) -> None:
        check_values(rows, resolve_threads(self.n_threads))
        if rows.has_missing:
            raise ValueError("X contains NaN, which a perceptron cannot use. Fill it, or use LVQ.")

    def _set_state(self, state: dict[str, Any]) -> None:
        n_classes = len(state["classes_"])
        if n_classes < 2 or len(state["coef_"]) != (n_classes if n_classes > 2 else 1):
            raise ValueError("coef_ does not match classes_")
        super()._set_state(state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = False
        return tags


def _is_badly_scaled(scaling: Scaling) -> bool:
    offsets = np.abs(scaling.mean) / scaling.deviation
    sizes = np.abs(np.log(scaling.deviation))
    return bool(offsets.max() > _SCALE_LIMIT or sizes.max() > np.log(_SCALE_LIMIT))
