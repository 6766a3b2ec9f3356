"""The competitive layer."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import _kernels
from .._concurrency import trains
from .._core.data.labels import total_by_label
from .._core.data.robust import robust_spread
from .._core.data.rows import Rows
from .._core.data.weights import check_weights
from .._core.distance.nearest import find_labels, total_cost
from .._core.kmeans.assignment import Assignment
from .._core.kmeans.fit import check_n_clusters
from .._core.kmeans.lloyd import leave_none_empty
from .._core.kmeans.seeding import kmeans_plusplus, random_rows
from .._core.kmeans.starts import given_units, in_type_of, midpoints
from .._core.online.epochs import TrainingBatch, batch_weights
from .._core.online.grid import MAX_UNITS
from .._core.runtime.threads import resolve_threads
from .._core.validation import check_choice, check_integer, check_number
from .._estimator import CenterClusterer
from .._fields import Array, Fields, Number
from ._online import OnlineLearner, check_finite

if TYPE_CHECKING:
    from .._core.validation import RandomState

_SPREAD_ROWS = 256  # give the radius within a few percent; more would show in the time of a fit
_FAR_RADII = 10  # farther rows pull no harder; fewer would bias the units of skewed data
_FARTHEST_START = 2  # deviations from the mean; from farther out, units are slow to reach the rows


class CompetitiveLayer(OnlineLearner, CenterClusterer):
    """Kohonen's competitive layer, with a conscience that keeps every unit in use.

    The unit with the highest ``e / share - distance / scale`` wins a row and moves toward it.
    `share` is the unit's running share of the wins, and `e` is Euler's number. `predict` uses the
    distance alone.

    Parameters
    ----------
    n_clusters : int, default=5
        The number of clusters, each with one unit of the layer.
    learning_rate : float, default=0.01
        The share of the way to a row that its winner moves, at most 1. It does not decay.
    conscience_rate : float, default=0.001
        How fast the shares follow the wins. 0 turns the conscience off.
    n_epochs : int, default=100
        The number of passes that `fit` makes over the rows.
    scale : "auto" or float, default="auto"
        The length in which the conscience counts distances; the larger, the more evenly the units
        share the rows. "auto" follows the spread of X, so its unit of measure does not matter.
    init : {"midpoint", "k-means++", "random"} or array-like, default="midpoint"
        The middle of each feature's range, rows that lie apart, random rows, or the units. Where
        outliers put the middle over two deviations from the mean, the mean takes its place.
    shuffle : bool, default=True
        `fit` takes the rows in a fresh random order in each epoch.
    random_state : int, Generator or RandomState, optional
        Seeds the order of the rows and any random start. An int makes the result repeatable.
    n_threads : int, optional
        For labelling; training is sequential. The result does not depend on it.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        Row i is the centre of the cluster with the label i.
    labels_ : int32 ndarray of shape (n_rows,)
        Equal to ``predict(X)``; -1 for a row of NaN.
    inertia_ : float
        The weighted sum of the rows' squared distances to their units.
    conscience_ : ndarray of shape (n_clusters,)
        Each unit's running share of the wins. The published biases are ``e / conscience_``.
    scale_ : float
        The scale in use: `scale`, or the one that "auto" chose.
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
    >>> from fastclust import CompetitiveLayer
    >>> X = [[0, 0], [0, 1], [10, 10], [10, 11]]
    >>> labels = CompetitiveLayer(2, random_state=0).fit_predict(X)
    >>> labels == labels[0]
    array([ True,  True, False, False])
    """

    _saved = Fields(conscience_=Array(np.float64, "clusters", low=0), scale_=Number(float, 0))

    def __init__(
        self,
        n_clusters: int = 5,
        *,
        learning_rate: float = 0.01,
        conscience_rate: float = 0.001,
        n_epochs: int = 100,
        scale: str | float = "auto",
        init: str | ArrayLike = "midpoint",
        shuffle: bool = True,
        random_state: RandomState = None,
        n_threads: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.learning_rate = learning_rate
        self.conscience_rate = conscience_rate
        self.n_epochs = n_epochs
        self.scale = scale
        self.init = init
        self.shuffle = shuffle
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    @trains
    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Train on the rows of X, weighted by `sample_weight`. NaN means missing."""
        rows = self._read_rows(X, reset=True)
        check_n_clusters(self.n_clusters, rows.n_rows)
        weights = check_weights(sample_weight, rows.n_rows)
        self._fit_online(rows, None, weights)
        self._label(rows, weights)
        hits = total_by_label(self.labels_, weights, len(self.cluster_centers_))
        if self.conscience_rate and not hits.all():  # the conscience could not use every unit
            assignment = Assignment(rows, weights, False, resolve_threads(self.n_threads))
            assignment.start(self.cluster_centers_)
            self.cluster_centers_ = leave_none_empty(assignment, self.cluster_centers_)
            self._warn_if_empty(assignment.count_empty())
            self._label(rows, weights)
        return self

    @trains
    def partial_fit(
        self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn from the rows in their order. Weights scale the rates."""
        rows = self._read_rows(X, reset=self._is_new())
        weights = batch_weights(sample_weight, rows.n_rows)
        self._follow_stream(rows, None, weights)
        return self._label(rows, weights)

    def _label(self, rows: Rows, weights: np.ndarray | None) -> Self:
        n_threads = resolve_threads(self.n_threads)
        self.labels_ = find_labels(rows, self.cluster_centers_, n_threads)
        self.inertia_ = total_cost(rows, self.cluster_centers_, self.labels_, weights, n_threads)
        return self

    def _rates(self) -> tuple[float, float]:
        return (
            check_number("learning_rate", self.learning_rate, 1e-100, 1),
            check_number("conscience_rate", self.conscience_rate, 0, 1),
        )

    def _start(
        self, rows: Rows, targets: Any, weights: np.ndarray | None, mean: np.ndarray,
        rng: np.random.Generator,
    ) -> None:  # fmt: skip
        count = check_integer("n_clusters", self.n_clusters)
        check_number("n_clusters", count, 1, MAX_UNITS)
        n_threads = resolve_threads(self.n_threads)
        self._rates()
        spread = robust_spread(*rows.systematic_sample(weights, _SPREAD_ROWS))
        if isinstance(self.scale, str):
            check_choice("scale", self.scale, ("auto",))
            scale = float(np.hypot.reduce(spread.scale)) * _scale_per_radius(count)
        else:
            scale = check_number("scale", self.scale, 0, 1e200)
        if not isinstance(self.init, str):
            units = given_units(self.init, rows, count)
        elif check_choice("init", self.init, ("midpoint", "k-means++", "random")) == "midpoint":
            units = midpoints(rows, weights, count)
            # One wild value would put the middle of its column far from all the other rows.
            is_far = np.abs(units[0] - spread.center) > _FARTHEST_START * spread.scale
            units[:, is_far] = spread.center[is_far]
        elif self.init == "random":
            units = random_rows(rows, weights, count, mean, rng)
        else:
            units = kmeans_plusplus(rows, weights, count, mean, rng, n_threads)
        self.cluster_centers_, self.conscience_ = units, np.full(count, 1 / count)
        self.scale_ = scale

    def _learn(self, batch: TrainingBatch) -> None:
        rate, conscience_rate = self._rates()
        units, shares = in_type_of(batch.rows, self.cluster_centers_), self.conscience_.copy()
        is_limited = isinstance(self.scale, str) and self.scale_ > 0 and len(units) > 1
        far = _FAR_RADII * self.scale_ / _scale_per_radius(len(units)) if is_limited else np.inf
        _kernels.competitive.train(
            batch, units, shares, np.array([rate]), conscience_rate, self.scale_, far
        )
        self.cluster_centers_, self.conscience_ = check_finite(units), shares


def _scale_per_radius(n_units: int) -> float:
    """The bias grows with the number of units, and its change after one win with the square."""
    return min(1 / n_units, 15 / n_units**2)
