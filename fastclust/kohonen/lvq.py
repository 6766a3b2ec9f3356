"""Learning vector quantisation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .. import _kernels
from .._concurrency import reads, trains
from .._core.data.axes import principal_axes
from .._core.data.draws import even_ids
from .._core.data.rows import Rows, as_centers
from .._core.data.weights import check_weights
from .._core.distance.center_cache import cached_centers
from .._core.distance.nearest import find_labels
from .._core.kmeans.starts import given_units, in_type_of, midpoints
from .._core.kmeans.sums import inspect_values, mean_variance
from .._core.online.epochs import TrainingBatch, batch_weights, check_values
from .._core.online.lvq import (
    MAX_PROTOTYPES,
    RULES,
    USUAL_SHARPNESS,
    best_sharpness,
    class_centers,
    count_prototypes,
    find_wild_rows,
)
from .._core.online.schedules import check_span, decay, decay_in_stages
from .._core.runtime.threads import resolve_threads
from .._core.validation import check_choice, check_integer, check_number
from .._estimator import RowClassifier
from .._fields import Array, Fields, Number
from .._labels import encode_classes
from ._online import OnlineLearner, check_finite, stream_steps

if TYPE_CHECKING:
    from .._core.validation import RandomState

_FIRST_RATES = {"lvq1": 0.03, "olvq1": 0.3, "lvq2.1": 0.03, "lvq3": 0.03, "glvq": 0.3, "gmlvq": 0.3}
_CALIBRATION_ROWS = 400  # on which `sharpness_` is chosen; one number needs no more
_JUDGING_ROWS = 4096  # on which LVQ2.1 and LVQ3 are compared with their start
_RATE_TRIES = 6  # each at a quarter of the rate before
_MATRIX_STEPS = 4000  # GMLVQ's matrix travels as in this many steps at the full rate; more overfits
_PUSH_RADII = 4  # how far a prototype can be pushed, in root mean square radii of the rows
_PULL_RADII = 10  # the pull of a row that is farther away fades


class LVQ(RowClassifier, OnlineLearner):
    """Learning vector quantisation: a row takes the class of its nearest prototype.

    Parameters
    ----------
    prototypes_per_class : int, mapping or sequence, default=1
        A count for every class, or one for each: by label, or in the order of `classes_`.
        With `n_prototypes` they are shares, and a lone int stands for the classes' sizes.
    rule : {"lvq1", "olvq1", "lvq2.1", "lvq3", "glvq", "gmlvq"}, default="glvq"
        How a row pulls the prototypes of its class and pushes others away. "glvq" descends a smooth
        count of the errors, and "gmlvq" also learns how much each feature matters. The first four
        are Kohonen's original rules.
    n_epochs : int, default=20
        The number of passes that `fit` makes over the rows.
    n_prototypes : int, optional
        The number of prototypes in all, to share among the classes. Every class gets at least one.
    init : {"kmeans", "midpoint"} or array-like, default="kmeans"
        K-means within each class (on a sample, if it is large), the middle of each feature's
        range, or the prototypes themselves, class by class in the order of `classes_`.
    learning_rate : "auto", float or (float, float), default="auto"
        The first rate, which falls to a hundredth of itself, or the first and last. "auto" starts
        at 0.03 for LVQ1, LVQ2.1 and LVQ3, and at 0.3 for the others. LVQ2.1 and LVQ3 can drift
        away, so `fit` tries them again at a quarter of that while they end worse than they started.
    schedule : {"linear", "exponential", "inverse", "constant"}, default="linear"
        How the rate goes from first to last. OLVQ1 ignores it, and adapts a rate per prototype.
    window : float, default=0.3
        LVQ2.1 and LVQ3: the relative width of the zone about the border in which rows count.
    epsilon : float, default=0.1
        LVQ3: the share of the rate at which two right prototypes move.
    steepness : float, default=12
        GLVQ and GMLVQ: the steepness of the sigmoid in the cost. 0 makes the cost linear.
    n_components : int, optional
        GMLVQ: the rank of the relevance matrix. By default, the number of features.
    matrix_rate : "auto" or float, default="auto"
        GMLVQ: the matrix's rate, as a share of the prototypes'. "auto" is 4000 over the number of
        steps, and at most 1, so that the matrix can travel as far on few rows as on many.
    shuffle : bool, default=True
        `fit` takes the rows in a fresh random order in each epoch.
    n_steps : int or "auto", default="auto"
        The rows over which the schedule of `partial_fit` runs: by default 100 a prototype, and at
        least 2000. After them it stays at its last rate.
    random_state : int, Generator or RandomState, optional
        Seeds the k-means start and the order of the rows. An int makes the result repeatable.
    n_threads : int, optional
        For the start and for prediction; training is sequential. The result does not depend on it.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels in y, sorted.
    prototypes_ : ndarray of shape (n_prototypes, n_features)
        The points that stand for the classes, sorted by class.
    prototype_labels_ : ndarray of shape (n_prototypes,)
        The class of each prototype.
    class_weights_ : ndarray of shape (n_classes,)
        The weight of each class's training rows. It decides for a row of NaN.
    sharpness_ : float
        The power in `predict_proba`. `fit` picks the likeliest on a sample of the training rows.
    components_ : ndarray of shape (n_components, n_features)
        GMLVQ only. Distances are measured between ``X @ components_.T`` and the prototypes' images.
    relevance_matrix_ : ndarray of shape (n_features, n_features)
        GMLVQ only: ``components_.T @ components_``, with trace 1.
    n_iter_ : int
        Epochs, plus calls of `partial_fit`.
    n_steps_ : int
        The rows learnt from so far, counted again in each epoch.
    n_features_in_ : int
        The number of features seen in the fit.
    feature_names_in_ : ndarray of str
        Set if X has column names.

    Examples
    --------
    >>> from fastclust import LVQ
    >>> X, y = [[0, 0], [0, 1], [5, 5], [5, 6]], ["low", "low", "high", "high"]
    >>> LVQ(random_state=0).fit(X, y).predict([[1, 1], [4, 4]]).tolist()
    ['low', 'high']
    """

    class_weights_: np.ndarray
    prototypes_: np.ndarray
    _matrix: np.ndarray | None = None  # [the matrix or its pending gradient, feature, component]
    _rate_share = 1.0  # of the rule's usual rate
    _saved = Fields(
        prototypes_=Array(float, "prototypes", "features"),
        prototype_classes=Array(
            np.int32, "prototypes", low=0, below="classes", attribute="_owners"
        ),
        prototype_counts=Array(int, "classes", low=1, high=MAX_PROTOTYPES, attribute="_counts"),
        prototype_rates=Array(np.float64, "prototypes", low=0, attribute="_own_rates"),
        class_weights_=Array(np.float64, "classes", low=0),
        sharpness_=Number(float, 1e-100),
        matrix=Array(float, 2, "features", "components", attribute="_matrix", optional=True),
        rank=Number(int, 1, dimension="components", attribute="_rank", optional=True),
        spread=Number(float, 0, attribute="_spread"),
        rate_share=Number(float, 0, 1, attribute="_rate_share"),
    )

    def __init__(
        self,
        prototypes_per_class: int | Mapping[Any, float] | Sequence[float] = 1,
        *,
        rule: str = "glvq",
        n_epochs: int = 20,
        n_prototypes: int | None = None,
        init: str | ArrayLike = "kmeans",
        learning_rate: str | float | tuple[float, float] = "auto",
        schedule: str = "linear",
        window: float = 0.3,
        epsilon: float = 0.1,
        steepness: float = 12,
        n_components: int | None = None,
        matrix_rate: str | float = "auto",
        shuffle: bool = True,
        n_steps: int | str = "auto",
        random_state: RandomState = None,
        n_threads: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.prototypes_per_class = prototypes_per_class
        self.rule = rule
        self.n_epochs = n_epochs
        self.n_prototypes = n_prototypes
        self.init = init
        self.learning_rate = learning_rate
        self.schedule = schedule
        self.window = window
        self.epsilon = epsilon
        self.steepness = steepness
        self.n_components = n_components
        self.matrix_rate = matrix_rate
        self.shuffle = shuffle
        self.n_steps = n_steps
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    @trains
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train on the rows of X and their labels, weighted by `sample_weight`. NaN is missing."""
        rows = self._read_rows(X, reset=True)
        self.classes_, targets = encode_classes(y, rows.n_rows)
        weights = check_weights(sample_weight, rows.n_rows)
        self._fit_online(rows, targets, weights)
        self.class_weights_ = self._weigh_classes(targets, weights)
        ids = even_ids(rows.n_rows, _CALIBRATION_ROWS, weights)
        scores = self._by_class(rows.subset(ids), self.prototypes_)
        self.sharpness_ = best_sharpness(scores, targets[ids])
        return self

    @trains
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from the rows in their order, carrying the schedule on. Weights scale the rate.

        The first call needs all `classes`. A class that comes late starts at its first row.
        """
        is_new = self._is_new()
        rows = self._read_rows(X, reset=is_new)
        if is_new and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if classes is not None:
            classes = encode_classes(classes)[0]
            if is_new:
                self.classes_ = classes
            elif not np.array_equal(classes, self.classes_):
                raise ValueError(f"classes={classes} is not the same as before, {self.classes_}.")
        targets = self._numbers_of(*encode_classes(y, rows.n_rows))
        weights = batch_weights(sample_weight, rows.n_rows)
        self._follow_stream(rows, targets, weights)
        earlier = 0 if is_new else self.class_weights_
        self.class_weights_ = earlier + self._weigh_classes(targets, weights)
        return self

    @reads
    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the class of each row's nearest prototype; the commonest for a row of NaN."""
        rows, prototypes = self._rows_and_prototypes(X)
        owners: np.ndarray = np.append(self._owners, self.class_weights_.argmax())
        return self.classes_[owners][self._winners(rows, prototypes)]

    @reads
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return probabilities proportional to each class's ``squared_distance ** -sharpness_``."""
        rows, prototypes = self._rows_and_prototypes(X)
        sharpness = check_number("sharpness_", self.sharpness_, 1e-100)
        result = self._by_class(rows, prototypes, sharpness)
        if rows.has_missing:
            result[np.isnan(result[:, 0])] = self.class_weights_ / self.class_weights_.sum()
        return result

    def _winners(self, rows: Rows, prototypes: np.ndarray) -> np.ndarray:
        if self._matrix is None:
            is_own = prototypes is self.prototypes_
            units = cached_centers(self, "prototypes_", rows.n_features) if is_own else prototypes
            return find_labels(rows, units, resolve_threads(self.n_threads))
        winners = np.empty(rows.n_rows, np.int32)
        self._measure(rows, prototypes, winners, None, 0)
        return winners

    def _by_class(self, rows: Rows, prototypes: np.ndarray, sharpness: float = 0) -> np.ndarray:
        """Return each class's lowest squared distance or, given a sharpness, its probability."""
        out = np.empty((rows.n_rows, len(self.classes_)))
        self._measure(rows, prototypes, None, out, sharpness)
        return out

    def _measure(
        self, rows: Rows, prototypes: np.ndarray, winners: Any, out: Any, sharpness: float
    ) -> None:
        n_threads = resolve_threads(self.n_threads)
        check_values(rows, n_threads)
        matrix = None if self._matrix is None else in_type_of(rows, self._matrix)
        prototypes = in_type_of(rows, prototypes)
        _kernels.lvq.measure(
            rows, prototypes, self._owners, matrix, winners, out, sharpness, n_threads
        )

    @property
    @reads
    def prototype_labels_(self) -> np.ndarray:
        return self.classes_[self._owners]

    @property
    def components_(self) -> np.ndarray:
        if self._matrix is None:
            raise AttributeError('Only rule="gmlvq" learns a metric.')
        return self._matrix[0].T

    @property
    @reads
    def relevance_matrix_(self) -> np.ndarray:
        return self.components_.T @ self.components_

    def __sklearn_is_fitted__(self) -> bool:
        return "class_weights_" in self.__dict__

    def _rows_and_prototypes(self, X: ArrayLike) -> tuple[Rows, np.ndarray]:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        rows = self._read_rows(X, reset=False)
        prototypes = as_centers(self.prototypes_, rows.n_features, "prototypes_")
        if len(prototypes) != len(self._owners):
            raise ValueError(f"prototypes_ must keep its {len(self._owners)} rows.")
        return rows, prototypes

    def _numbers_of(self, labels: np.ndarray, inverse: np.ndarray) -> np.ndarray:
        numbers = {label: number for number, label in enumerate(self.classes_.tolist())}
        if unknown := [label for label in labels.tolist() if label not in numbers]:
            raise ValueError(f"y has the labels {unknown[:10]}, which are not among classes.")
        return np.array([numbers[label] for label in labels.tolist()], np.int32)[inverse]

    def _weigh_classes(self, targets: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        return np.bincount(targets, weights, len(self.classes_)).astype(np.float64)

    def _rule(self, n_steps: int = 1) -> dict[str, Any]:
        """Check the rule's options, and return them as the kernel takes them."""
        matrix_rate = (
            min(1, _MATRIX_STEPS / n_steps) if self.matrix_rate == "auto" else self.matrix_rate
        )
        window = check_number("window", self.window, 0, 1)
        return {
            "number": RULES.index(check_choice("rule", self.rule, RULES)),
            "window": ((1 - window) / (1 + window)) ** 2,
            "epsilon": check_number("epsilon", self.epsilon, 0, 1),
            "push_limit": _PUSH_RADII**2 * self._spread,
            "pull_limit": _PULL_RADII**2 * self._spread,
            "typical_score": self._spread / (self.n_features_in_ if self.rule == "gmlvq" else 1),
            "steepness": check_number("steepness", self.steepness),
            "matrix_rate": check_number("matrix_rate", matrix_rate, 0, 1),
            "matrix_period": max(32, self.n_features_in_),
        }

    def _rates(self) -> tuple[float, float]:
        first = _FIRST_RATES[self.rule] * self._rate_share
        return check_span("learning_rate", self.learning_rate, (first, first / 100), 1)

    def _start(
        self, rows: Rows, targets: Any, weights: np.ndarray | None, mean: np.ndarray,
        rng: np.random.Generator,
    ) -> None:  # fmt: skip
        n_threads = resolve_threads(self.n_threads)
        if len(wild := find_wild_rows(rows, targets, weights, mean, n_threads)):
            weights = np.ones(rows.n_rows) if weights is None else weights.copy()
            weights[wild] = 0
            mean = inspect_values(rows, weights, n_threads)
        self._spread = float(rows.n_features * mean_variance(rows, weights, mean, n_threads))
        self._rule()
        self._rate_share = 1.0
        decay(self.schedule, self._rates(), 1)
        stream_steps(self.n_steps, 1)
        sizes = self._weigh_classes(targets, weights)
        counts = self._counts = count_prototypes(
            self.prototypes_per_class, self.n_prototypes, self.classes_, sizes
        )
        if not isinstance(self.init, str):
            prototypes = given_units(self.init, rows, counts.sum())
        elif check_choice("init", self.init, ("kmeans", "midpoint")) == "midpoint":
            counts = counts * (sizes > 0)
            prototypes = midpoints(rows, weights, counts.sum())
        else:
            counts = counts * (sizes > 0)
            prototypes = class_centers(rows, targets, weights, counts, mean, rng, n_threads)
        self._matrix = self._first_matrix(rows, weights, mean) if self.rule == "gmlvq" else None
        self._rank = None if self._matrix is None else self._matrix.shape[2]
        self.prototypes_, self.sharpness_ = prototypes, USUAL_SHARPNESS
        self._owners = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        self._own_rates = np.full(len(prototypes), self._rates()[0])

    def _run_epochs(
        self, rows: Rows, targets: Any, weights: np.ndarray | None, rng: np.random.Generator
    ) -> None:
        """The window rules lower no cost, and with few prototypes can push them all astray."""
        if self.rule not in ("lvq2.1", "lvq3") or not isinstance(self.learning_rate, str):
            super()._run_epochs(rows, targets, weights, rng)
            return
        ids, start = even_ids(rows.n_rows, _JUDGING_ROWS, weights), self.prototypes_
        sample = rows.subset(ids)

        def count_right(prototypes: np.ndarray) -> int:
            classes = np.concatenate([self._owners, [-1]])[self._winners(sample, prototypes)]
            return int((classes == targets[ids]).sum())

        for _ in range(_RATE_TRIES):
            super()._run_epochs(rows, targets, weights, rng)
            if count_right(self.prototypes_) >= count_right(start):
                break
            self.prototypes_, self._rate_share = start, self._rate_share / 4

    def _first_matrix(self, rows: Rows, weights: np.ndarray | None, mean: np.ndarray) -> np.ndarray:
        d = rows.n_features
        rank = d if self.n_components is None else check_integer("n_components", self.n_components)
        if rank > d:
            raise ValueError(f"n_components={rank} exceeds n_features={d}. Lower it.")
        axes = np.eye(d) if rank == d else principal_axes(rows, weights, mean, rank)[0]
        return in_type_of(rows, np.stack([axes.T / np.sqrt(rank), np.zeros((d, rank))]))

    def _stream_steps(self) -> int:
        return stream_steps(self.n_steps, int(self._counts.sum()))

    def _advance(self, rows: Rows, targets: Any, weights: Any, order: np.ndarray) -> None:
        """Give each class that has no prototypes yet its first row, when that row comes."""
        is_placed = np.bincount(self._owners, minlength=len(self.classes_)) > 0
        start = 0
        if not is_placed.all():
            is_late = ~is_placed[targets[order]] & (True if weights is None else weights[order] > 0)
            late = np.flatnonzero(is_late)
            for place in np.sort(late[np.unique(targets[order[late]], return_index=True)[1]]):
                super()._advance(rows, targets, weights, order[start:place])
                self._place_class(targets[order[place]], rows.take(order[place : place + 1]))
                start = place
        super()._advance(rows, targets, weights, order[start:])

    def _place_class(self, number: int, row: np.ndarray) -> None:
        places = np.full(self._counts[number], self._owners.searchsorted(number))
        row = np.where(np.isnan(row), self.prototypes_.mean(axis=0), row)
        self.prototypes_ = np.insert(self.prototypes_, places, row, axis=0)
        self._spread = max(self._spread, float(self.prototypes_.var(axis=0, dtype=float).sum()))
        self._owners = np.insert(self._owners, places, number)
        self._own_rates = np.insert(self._own_rates, places, self._rates()[0])

    def _learn(self, batch: TrainingBatch) -> None:
        rule, rows = self._rule(self._planned_steps), batch.rows
        if (self.rule == "gmlvq") != (self._matrix is not None):
            raise ValueError('The rule cannot change to or from "gmlvq" in a stream. Call fit.')
        schedule = "constant" if self.rule == "olvq1" else self.schedule
        rates = decay_in_stages(schedule, self._rates(), self._planned_steps)
        prototypes, own_rates = in_type_of(rows, self.prototypes_), self._own_rates.copy()
        matrix = None if self._matrix is None else in_type_of(rows, self._matrix)
        _kernels.lvq.train(batch, prototypes, self._owners, matrix, own_rates, rule, rates)
        self.prototypes_, self._own_rates, self._matrix = (
            check_finite(prototypes),
            own_rates,
            matrix,
        )
