"""The self-organising map."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from .. import _kernels
from .._concurrency import reads, trains
from .._core.data.axes import unit_length
from .._core.data.labels import total_by_label
from .._core.data.rows import Rows, as_rows
from .._core.distance.nearest import find_labels
from .._core.kmeans.chunked_assignment import new_assignment
from .._core.kmeans.starts import in_type_of
from .._core.kmeans.sums import cluster_weights, inspect_values
from .._core.kmeans.training_set import TrainingSet, deduplicate
from .._core.online import small_maps
from .._core.online.epochs import TrainingBatch, batch_weights, check_squares
from .._core.online.grid import TOPOLOGIES, Grid, neighbourhood_number
from .._core.online.map_measures import (
    coordinates,
    hits,
    mean_of,
    summed_distances,
    summed_topographic_errors,
)
from .._core.online.schedules import check_span, decay, decay_in_stages
from .._core.online.som import default_radii, initial_units, learnable_rows, train_batch
from .._core.runtime.threads import resolve_threads
from .._core.validation import as_generator, check_choice, check_integer
from .._estimator import CenterClusterer
from .._fields import Array, Choice, Fields, Items, Number
from .._labels import encode_classes
from ._online import OnlineLearner, check_finite, stream_steps
from ._unit_groups import METHODS, group_units

if TYPE_CHECKING:
    from .._core.validation import RandomState

_RATES = (0.5, 0.02)  # a lower last rate leaves less noise, but follows a stream more slowly


class SelfOrganizingMap(OnlineLearner, CenterClusterer):
    """Kohonen's map: units on a grid, trained so that neighbours stand for similar rows.

    Parameters
    ----------
    shape : (int, int) or int, default=(10, 10)
        Rows and columns, or the length of a chain. Units are numbered row by row.
    topology : {"rectangular", "hexagonal"}, default="rectangular"
        A unit has 8 or 6 neighbours.
    toroidal : bool, default=False
        Join opposite edges. A chain becomes a ring.
    algorithm : {"batch", "online"}, default="batch"
        The rule of `fit`. `partial_fit` is always online.
    n_epochs : int, default=10
        The number of passes that `fit` makes over the rows.
    neighborhood : {"gaussian", "bubble", "cone", "epanechnikov", "mexican_hat"}, default="gaussian"
        How a row's pull on a unit depends on the unit's distance, on the grid, from the unit
        nearest to the row. The Mexican hat is online only.
    radius : "auto", float or (float, float), default="auto"
        The first radius, or the first and last, in grid units. "auto" goes from a quarter of the
        longer side to 1/32 of the mean side (1/28 online) for the Gaussian; twice that for others.
    learning_rate : "auto", float or (float, float), default="auto"
        Online only. The first rate, or the first and last; "auto" is (0.5, 0.02).
    schedule : {"exponential", "linear", "inverse", "constant"}, default="exponential"
        How radius and rate go from first to last.
    init : {"pca", "random"} or array-like, default="pca"
        A sheet along the two principal axes of a sample, random rows, or the units themselves.
    coarse : bool or "auto", default="auto"
        Batch only. While the neighbourhood is wide, seek winners among units about a radius apart.
        This approximates those epochs; the last two and `labels_` use all units.
        "auto" does so unless you give the start or the map is toroidal.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" compares rows by direction alone, whatever their length.
    shuffle : bool, default=True
        Online `fit` takes the rows in a fresh random order in each epoch.
    n_steps : int or "auto", default="auto"
        The rows over which the schedule of `partial_fit` runs: by default 100 a unit, and at
        least 2000. After them it stays at its last values.
    n_groups : int, optional
        Keep ``cluster_units(n_groups)`` in `unit_groups_`, so that a saved map has its groups.
    random_state : int, Generator or RandomState, optional
        Seeds a random start, the order of the rows in an online `fit`, and any k-means that groups
        the units. An int makes the result repeatable.
    n_threads : int, optional
        By default, all the cores that the process may use. The result does not depend on it.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_units, n_features)
        Each unit's point in the space of X, with the grid's rows one after another.
    labels_ : int32 ndarray of shape (n_rows,)
        Each row's unit, equal to ``predict(X)``; -1 for a row of NaN.
    hits_ : ndarray of shape (n_units,)
        The weight of the training rows on each unit. `partial_fit` adds to it.
    grid_shape_ : (int, int)
        The grid's rows and columns.
    unit_positions_ : ndarray of shape (n_units, 2)
        Each unit's (x, y), for drawing.
    unit_groups_ : ndarray of shape (n_units,)
        Each unit's group. Set if `n_groups` is.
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
    >>> from fastclust import SelfOrganizingMap
    >>> X = [[0, 0], [0, 1], [5, 5], [5, 6], [10, 10], [10, 11]]
    >>> som = SelfOrganizingMap((1, 3)).fit(X)
    >>> som.hit_counts(X)
    array([[2, 2, 2]])
    >>> som.topographic_error(X)
    0.0
    """

    hits_: np.ndarray
    _saved = Fields(
        hits_=Array(np.float64, "clusters", low=0),
        grid_shape_=Items(Number(int, 1), 2),
        topology=Choice(*TOPOLOGIES, attribute="_topology"),
        toroidal=Choice(False, True, attribute="_toroidal"),
        unit_positions_=Array(float, "clusters", 2),
        unit_groups_=Array(int, "clusters", low=0, below="clusters", optional=True),
    )

    def __init__(
        self,
        shape: tuple[int, int] | int = (10, 10),
        *,
        topology: str = "rectangular",
        toroidal: bool = False,
        algorithm: str = "batch",
        n_epochs: int = 10,
        neighborhood: str = "gaussian",
        radius: str | float | tuple[float, float] = "auto",
        learning_rate: str | float | tuple[float, float] = "auto",
        schedule: str = "exponential",
        init: str | ArrayLike = "pca",
        coarse: bool | str = "auto",
        metric: str = "euclidean",
        shuffle: bool = True,
        n_steps: int | str = "auto",
        n_groups: int | None = None,
        random_state: RandomState = None,
        n_threads: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.shape = shape
        self.topology = topology
        self.toroidal = toroidal
        self.algorithm = algorithm
        self.n_epochs = n_epochs
        self.neighborhood = neighborhood
        self.radius = radius
        self.learning_rate = learning_rate
        self.schedule = schedule
        self.init = init
        self.coarse = coarse
        self.metric = metric
        self.shuffle = shuffle
        self.n_steps = n_steps
        self.n_groups = n_groups
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    @trains
    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Train the map on the rows of X, weighted by `sample_weight`. NaN means missing."""
        is_batch = check_choice("algorithm", self.algorithm, ("batch", "online")) == "batch"
        rows = self._read_rows(X, reset=True, allow_chunked=is_batch)
        weights = rows.weigh(sample_weight)
        if is_batch:
            self._fit_batch(rows, weights, sample_weight)
        else:
            self._fit_online(rows, None, weights)
            if self._may_separate():
                n_threads = resolve_threads(self.n_threads)
                table = TrainingSet(rows, weights, inspect_values(rows, weights, n_threads), None)
                self._separate_clusters(table)
            self.hits_ = self._label(rows, weights)
        self.__dict__.pop("unit_groups_", None)
        return self._group_units()

    @trains
    def partial_fit(
        self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn from the rows in their order, carrying the schedule on. Weights scale the rate."""
        is_new = self._is_new()
        rows = self._read_rows(X, reset=is_new)
        weights = batch_weights(sample_weight, rows.n_rows)
        self._follow_stream(rows, None, weights)
        self.hits_ = self._label(rows, weights) + (0 if is_new else self.hits_)
        return self._group_units()

    def _group_units(self) -> Self:
        if self.n_groups is not None:
            self.unit_groups_ = self.cluster_units(check_integer("n_groups", self.n_groups))
        return self

    def _fit_batch(self, rows: Rows, weights: np.ndarray | None, sample_weight: Any) -> None:
        grid, n_threads = self._checked_grid(), resolve_threads(self.n_threads)
        if self.neighborhood == "mexican_hat":
            raise ValueError('neighborhood="mexican_hat" needs algorithm="online".')
        n_epochs = check_integer("n_epochs", self.n_epochs)
        radii = decay(self.schedule, self._radii(grid, is_online=False), n_epochs)
        is_apt = isinstance(self.init, str) and not grid.toroidal  # a torus folds worse with it
        coarse = is_apt if self.coarse == "auto" else bool(self.coarse)
        table = deduplicate(rows, weights, n_threads)
        if (kept := learnable_rows(rows, table, n_threads)) is not None:
            weights = rows.weigh(kept if sample_weight is None else kept * sample_weight)
            table = deduplicate(rows, weights, n_threads)
        check_squares(table.rows, n_threads)
        rng = as_generator(self.random_state)
        units = initial_units(self.init, grid, table.rows, table.weights, table.mean, rng)
        assignment = new_assignment(table.rows, table.weights, False, n_threads)
        units = train_batch(assignment, units, grid, self.neighborhood, radii, coarse, self.verbose)
        self._place(grid, units)
        if self._may_separate() and self._separate_clusters(table):
            assignment.start(self.cluster_centers_)
        self.labels_ = table.expand_labels(assignment.labels, n_threads)
        self.hits_ = cluster_weights(assignment.sums).copy()
        self._finish_schedule(self.n_epochs * rows.n_rows)

    def _may_separate(self) -> bool:
        """Say whether the map is small, and the user has left its start and its radius to us."""
        is_auto = isinstance(self.init, str) and isinstance(self.radius, str)
        is_small = 1 < len(self.cluster_centers_) <= small_maps.MAX_UNITS
        return is_small and is_auto and self.schedule != "constant"

    def _separate_clusters(self, table: TrainingSet) -> bool:
        units, n_threads = self.cluster_centers_, resolve_threads(self.n_threads)
        grid = Grid(self.grid_shape_, self._topology, self._toroidal)
        self.cluster_centers_ = small_maps.separate_clusters(table, units, grid, n_threads)
        return self.cluster_centers_ is not units

    def _checked_grid(self) -> Grid:
        """Return the grid that the options describe, after checking those of the training."""
        grid = Grid(self.shape, self.topology, self.toroidal)
        neighbourhood_number(self.neighborhood)
        check_choice("coarse", self.coarse, ("auto", True, False))
        check_span("learning_rate", self.learning_rate, _RATES, 1)
        decay(self.schedule, self._radii(grid), 1)
        stream_steps(self.n_steps, grid.n_units)
        return grid

    def _radii(self, grid: Grid, is_online: bool = True) -> tuple[float, float]:
        return check_span("radius", self.radius, default_radii(grid, self.neighborhood, is_online))

    def _place(self, grid: Grid, units: np.ndarray) -> None:
        self.cluster_centers_, self.grid_shape_ = units, grid.shape
        self._topology, self._toroidal = self.topology, grid.toroidal
        self.unit_positions_ = grid.positions()

    def _grid(self) -> Grid:
        """Return the grid of the fit, whatever the options have become since."""
        if self._is_new():
            check_is_fitted(self)
        return Grid(self.grid_shape_, self._topology, self._toroidal)

    def _set_state(self, state: dict[str, Any]) -> None:
        super()._set_state(state)
        if self._grid().n_units != len(self.cluster_centers_):
            raise ValueError("grid_shape_ does not fit the number of units")

    def _start(
        self, rows: Rows, targets: Any, weights: np.ndarray | None, mean: np.ndarray,
        rng: np.random.Generator,
    ) -> None:  # fmt: skip
        grid = self._checked_grid()
        self._place(grid, initial_units(self.init, grid, rows, weights, mean, rng))

    def _stream_steps(self) -> int:
        return stream_steps(self.n_steps, len(self.cluster_centers_))

    def _learn(self, batch: TrainingBatch) -> None:
        grid, units = self._grid(), in_type_of(batch.rows, self.cluster_centers_)
        spans = check_span("learning_rate", self.learning_rate, _RATES, 1), self._radii(grid)
        rates, radii = (decay_in_stages(self.schedule, span, self._planned_steps) for span in spans)
        kernel = neighbourhood_number(self.neighborhood)
        limits_pull = isinstance(self.learning_rate, str) and not batch.rows.is_cosine
        _kernels.som.train(batch, units, grid.squared_offsets, kernel, rates, radii, limits_pull)
        self.cluster_centers_ = check_finite(units)

    def _label(self, rows: Rows, weights: np.ndarray | None) -> np.ndarray:
        """Set `labels_`, and return the weight on each unit."""
        units, n_threads = self.cluster_centers_, resolve_threads(self.n_threads)
        self.labels_ = find_labels(rows, units, n_threads)
        return total_by_label(self.labels_, weights, len(units)).astype(np.float64)

    def _total(self, job: Callable[..., Any], X: ArrayLike, sample_weight: Any, *args: Any) -> Any:
        """Sum a measure of the map over the rows of X."""
        rows, units = self._rows_and_centers(X, allow_chunked=True)
        n_threads = resolve_threads(self.n_threads)
        return rows.fold(job, rows.weigh(sample_weight), units, *args, n_threads=n_threads)

    @reads
    def grid_coordinates(self, X: ArrayLike) -> np.ndarray:
        """Return the (row, column) of each row's unit; (-1, -1) for a row of NaN."""
        rows, units = self._rows_and_centers(X, allow_chunked=True)
        n_threads = resolve_threads(self.n_threads)
        return rows.per_row(coordinates, units, self.grid_shape_[1], n_threads=n_threads)

    @reads
    def quantization_error(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the mean distance from a row to its unit."""
        return mean_of(self._total(summed_distances, X, sample_weight))

    @reads
    def topographic_error(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of rows whose two nearest units are not neighbours."""
        return mean_of(self._total(summed_topographic_errors, X, sample_weight, self._grid()))

    @reads
    def u_matrix(self) -> np.ndarray:
        """Return each unit's mean distance to its neighbours, in the shape of the grid."""
        grid = self._grid()
        units = np.asarray(self.cluster_centers_, np.float64)
        totals, counts = np.zeros((2, grid.n_units))
        units = unit_length(units) if self.metric == "cosine" else units
        for ones, others in grid.adjacent_pairs():
            if self.metric == "cosine":
                totals[ones] += np.maximum(1 - np.einsum("uj,uj->u", units[ones], units[others]), 0)
            else:
                totals[ones] += np.linalg.norm(units[ones] - units[others], axis=1)
            counts[ones] += 1
        return (totals / np.maximum(counts, 1)).reshape(grid.shape)

    @reads
    def adjacency(self) -> sparse.csr_array:
        """Return the sparse matrix that is True where two units are neighbours."""
        grid = self._grid()
        pairs = np.hstack([np.empty((2, 0), np.intp), *map(np.array, grid.adjacent_pairs())])
        return sparse.csr_array((np.ones(pairs.shape[1], bool), pairs), shape=(grid.n_units,) * 2)

    @reads
    def hit_counts(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> np.ndarray:
        """Return the number, or the weight, of the rows on each unit, in the shape of the grid."""
        return self._total(hits, X, sample_weight).reshape(self.grid_shape_)

    @reads
    def label_map(self, X: ArrayLike, y: ArrayLike) -> np.ma.MaskedArray:
        """Return each unit's most frequent label in the grid's shape, masked where it has none."""
        units = np.asarray(self.predict(X))
        classes, targets = encode_classes(y, len(units))
        has_unit = units >= 0
        votes = sparse.csr_array(
            (np.ones(has_unit.sum()), (units[has_unit], targets[has_unit])),
            shape=(len(self.cluster_centers_), len(classes)),
        )
        winners = np.ma.masked_array(
            classes[np.ravel(votes.argmax(axis=1))], votes.sum(axis=1) == 0
        )
        return winners.reshape(self.grid_shape_)

    @reads
    def cluster_units(self, n_clusters: int, method: str = "average") -> np.ndarray:
        """Group the units. Return each one's group, so that ``groups[labels_]`` clusters the rows.

        There are `n_clusters` groups. The `method` "average" (linkage) keeps a large population
        whole beside small ones. "kmeans" gives compact groups of similar extent. Both weigh units
        by `hits_`. "ward" merges neighbours only, into connected regions. Every group has training
        rows, if that many units do.
        """
        n_units = self._grid().n_units
        if check_integer("n_clusters", n_clusters) > n_units:
            raise ValueError(f"n_clusters={n_clusters} exceeds the {n_units} units. Lower it.")
        return group_units(
            as_rows(self.cluster_centers_, self.metric), self.hits_, self.adjacency(), n_clusters,
            check_choice("method", method, METHODS),
            0 if self.random_state is None else self.random_state, resolve_threads(self.n_threads),
        )  # fmt: skip
