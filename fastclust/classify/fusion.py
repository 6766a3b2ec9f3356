"""Several classifiers, fused row by row."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, _safe_indexing, get_tags

from .._concurrency import reads, trains
from .._core.data.inputs import is_frame
from .._core.data.rows import Rows
from .._core.online.epochs import check_values
from .._core.runtime.progress import steps
from .._core.runtime.threads import resolve_threads
from .._core.validation import as_generator, check_choice
from .._fields import Array, Choice, Fields, Instance, Items
from .base import SupportClassifier, decide
from .bayes import GaussianBayes
from .parzen import ParzenClassifier, check_groups
from .prototypes import PrototypeClassifier
from .rules import RULES, fuse, importances_from

BASE_CLASSIFIERS = ("fuzzy", "bayes", "parzen", "som", "lloyd", "lvq")
_HELD_OUT_SHARE = 0.25  # more would measure errors better, of classifiers that learnt from less
_MAX_HELD_OUT = 20_000  # enough to measure an accuracy within 0.4%


class FusionClassifier(SupportClassifier):
    """Fuses the supports of several classifiers, each weighed by its importance.

    A support is a classifier's score for a class, from its `predict_proba`. A quarter of the rows,
    up to about 20,000, is held out to learn the importances and choose the rule. The classifiers
    are then fitted again on all rows.

    Parameters
    ----------
    estimators : list, optional
        Classifiers with ``predict_proba``, or (name, classifier) pairs. By default six: fuzzy
        membership, `GaussianBayes`, `ParzenClassifier`, a map, per-class Lloyd and LVQ.
    rule : {"auto", "sugeno", "topsis", "mean", "product", "vote"}, default="auto"
        "sugeno" is the Sugeno integral. "topsis" is the fuzzy multi-criteria decision: the
        distances of a map, Lloyd and LVQ form a cost, and all other supports a benefit. "product"
        is the weighted geometric mean. "auto" takes the rule that is right on most held-out rows.
    importances : "auto" or array-like, default="auto"
        One number from 0 to 1 for each classifier. "auto" learns them from held-out accuracy.
    random_state : int, Generator or RandomState, default=0
        Seeds the choice of held-out rows, and the default classifiers.
    n_threads : int, optional
        By default, all the cores that the process may use. The result does not depend on it.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels in y, sorted.
    class_prior_ : array of shape (n_classes,)
        Each class's share of the training rows.
    estimators_ : list of fitted classifiers
        Copies of `estimators`, or the default six, fitted to all rows.
    importances_ : array of shape (n_estimators,)
        Each classifier's weight in the fusion, from 0 to 1.
    accuracies_ : array of shape (n_estimators,) or None
        Each classifier's on the held-out rows. None if both `rule` and `importances` are given.
    rule_ : str
        The rule in use: `rule`, or the one that "auto" chose.
    n_features_in_ : int
        The number of features seen in the fit.
    feature_names_in_ : ndarray of str
        Set if X has column names.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastclust import FusionClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> FusionClassifier(rule="sugeno").fit(X, y).predict(X[::50])
    array([0, 1, 2])
    """

    accuracies_: Any
    _saved = Fields(
        estimators_=Items(Instance(BaseEstimator), "voters"),
        importances_=Array(np.float64, "voters", low=0, high=1),
        accuracies_=Array(np.float64, "voters", optional=True),
        rule_=Choice(*RULES),
    )

    def __init__(
        self,
        estimators: Sequence[Any] | None = None,
        *,
        rule: str = "auto",
        importances: ArrayLike | str = "auto",
        random_state: Any = 0,
        n_threads: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimators = estimators
        self.rule = rule
        self.importances = importances
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    @trains
    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the classifiers. Rows with the same value in `groups` are held out together."""
        check_choice("rule", self.rule, ("auto", *RULES))
        rows, codes = self._read_labelled(X, y)
        check_values(rows, resolve_threads(self.n_threads))  # a voter would number a part's rows
        groups, rng = check_groups(groups, rows.n_rows), as_generator(self.random_state)
        voters = self._voters(int(rng.integers(2**31)))
        given = _check_importances(self.importances, len(voters))

        def fit_voters(ids: np.ndarray) -> list:
            part, labels = _take(X, rows, ids), self.classes_[codes[ids]]
            return [
                fit_with_groups(clone(voters[i]), part, labels, groups[ids])
                for i in steps(len(voters), "classifiers", self.verbose)
            ]

        self.rule_, self.importances_, self.accuracies_ = self.rule, given, None
        if given is None or self.rule == "auto":
            kept, held = _split(codes, groups, rng)
            self.estimators_ = fit_voters(kept)
            self._learn(_take(X, rows, held), rows.dtype, codes[held])
        self.estimators_ = fit_voters(np.arange(rows.n_rows))
        return self

    @reads
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the rule's score for each row and each of `classes_`, scaled to sum to 1."""
        rows = self._read_rows(X, reset=False)
        out, start = np.empty((len(self.classes_), rows.n_rows), rows.dtype), 0
        for block in self._blocks(X, rows):
            out[:, start : start + block.shape[1]] = block
            start += block.shape[1]
        return out.T

    def _values_per_row(self) -> int:
        return len(self.estimators_) * len(self.classes_) + self.n_features_in_

    def _block_supports(self, X: Any, rows: Rows, span: slice) -> np.ndarray:
        part = _take(X, rows, np.arange(span.start, span.stop))
        return self._fuse(self.rule_, self._ask(part, rows.dtype, self.rule_ == "topsis"))

    def _voters(self, seed: int) -> list:
        if self.estimators is None:
            return [base_classifier(name, seed, self.n_threads) for name in BASE_CLASSIFIERS]
        if not isinstance(self.estimators, list | tuple) or not self.estimators:
            raise ValueError(f"estimators must be a list of classifiers, not {self.estimators!r}.")
        voters = [item[-1] if isinstance(item, tuple) else item for item in self.estimators]
        for voter in voters:
            if not hasattr(voter, "predict_proba"):
                raise TypeError(
                    f"{voter!r} has no predict_proba. Wrap it in CalibratedClassifierCV."
                )
        return voters

    def _learn(self, part: Any, dtype: np.dtype, codes: np.ndarray) -> None:
        def accuracy(supports: np.ndarray) -> float:
            return float(np.mean(decide(supports, 1) == codes))

        supports = self._ask(part, dtype, False)
        self.accuracies_ = np.array([accuracy(one) for one in supports])
        if self.importances_ is None:
            self.importances_ = importances_from(self.accuracies_)
        if self.rule == "auto":
            inputs = dict.fromkeys(RULES, supports) | {"topsis": self._ask(part, dtype, True)}
            self.rule_ = max(RULES, key=lambda rule: accuracy(self._fuse(rule, inputs[rule])))

    def _ask(self, part: Any, dtype: np.dtype, with_costs: bool) -> np.ndarray:
        """Return supports[classifier, class, row], with distances from the costs if asked."""
        supports = np.empty((len(self.estimators_), len(self.classes_), len(part)), dtype)
        for out, voter in zip(supports, self.estimators_, strict=True):
            if with_costs and _is_cost(voter):
                np.fmin(voter.class_distances(part).T, 1e30, out=out)  # NaN: all equally far
            else:
                columns = np.searchsorted(self.classes_, voter.classes_)
                out[columns] = np.transpose(voter.predict_proba(part))
        return supports

    def _fuse(self, rule: str, supports: np.ndarray) -> np.ndarray:
        importances: Any = self.importances_
        is_cost = np.array([_is_cost(voter) for voter in self.estimators_])
        if rule == "topsis":
            order = np.argsort(is_cost, kind="stable")
            supports, importances = supports[order], importances[order]
        return fuse(rule, supports, importances, (~is_cost).sum(), resolve_threads(self.n_threads))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimators, list | tuple) and self.estimators:
            voters = [voter for voter in self._voters(0) if hasattr(voter, "__sklearn_tags__")]
            tags.input_tags.allow_nan = all(get_tags(v).input_tags.allow_nan for v in voters)
        return tags


def base_classifier(name: str, random_state: Any, n_threads: int | None) -> SupportClassifier:
    """Return one of `BASE_CLASSIFIERS` with its default settings."""
    if name == "bayes":
        return GaussianBayes(n_threads=n_threads)
    if name == "parzen":
        return ParzenClassifier(random_state=random_state, n_threads=n_threads)
    return PrototypeClassifier(name, random_state=random_state, n_threads=n_threads)


def fit_with_groups(classifier: Any, X: Any, y: np.ndarray, groups: np.ndarray) -> Any:
    """Fit any classifier, with `groups` if it holds rows out."""
    takes_groups = isinstance(classifier, ParzenClassifier | FusionClassifier)
    return classifier.fit(X, y, groups) if takes_groups else classifier.fit(X, y)


def _is_cost(voter: Any) -> bool:
    return isinstance(voter, PrototypeClassifier) and voter.method != "fuzzy"


def _take(X: Any, rows: Rows, ids: np.ndarray) -> Any:
    """Return some rows. A frame stays one, since a pipeline may pick its columns by name."""
    return _safe_indexing(X, ids) if is_frame(X) else rows.take(ids)


def _split(
    codes: np.ndarray, groups: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows to fit on, which have at least half of each class, and those held out."""
    names, tags = np.unique(groups, return_inverse=True)
    share = min(_HELD_OUT_SHARE, _MAX_HELD_OUT / len(codes))
    is_held = (rng.permutation(len(names)) < share * len(names))[tags]
    is_held &= (2 * np.bincount(codes, is_held) <= np.bincount(codes))[codes]
    return np.flatnonzero(~is_held), np.flatnonzero(is_held if is_held.any() else ~is_held)


def _check_importances(importances: Any, count: int) -> np.ndarray | None:
    if isinstance(importances, str):
        check_choice("importances", importances, ("auto",))
        return None
    values = np.array(importances, dtype=np.float64)
    if values.shape != (count,) or not (values.min() >= 0 and 1e-6 < values.max() <= 1):
        raise ValueError(
            f"importances must be {count} numbers from 0 to 1, one for each classifier and not "
            f"all 0, but got {importances!r}."
        )
    return np.where(values > 1e-12, values, 0)
