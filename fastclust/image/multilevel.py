"""Coarse-to-fine fuzzy c-means on the blocks of an image (Trivedi and Bezdek, 1986).

A block is homogeneous if its highest membership reaches a threshold; any other is split in four.
That test is reconstructed, and was not checked against the original.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from sklearn.utils.validation import check_is_fitted

from .._concurrency import reads, trains
from .._core.data.draws import even_ids
from .._core.data.rows import Rows, as_centers
from .._core.distance.nearest import find_labels
from .._core.fuzzy.fit import FuzzyFit, fit_fuzzy
from .._core.fuzzy.memberships import Model, describe_rows
from .._core.runtime.threads import resolve_threads
from .._core.validation import check_choice, check_integer, check_number
from .._estimator import Estimator
from .._fields import Array, Fields, Items, Number
from ..cluster.fuzzy import warn_if_merged
from .data.axes import ChannelAxis
from .data.classes import dark_to_light, warn_of_few_classes
from .data.pixels import Pixels
from .data.quadtree import Level, as_slices, block_sides, blocks_at, enlarge, quadtrees
from .data.source import as_source

if TYPE_CHECKING:
    from .._core.validation import RandomState

_FLAT_OPTIONS = ("m", "second_pass", "max_iter", "tol", "random_state", "n_threads", "verbose")
_SAMPLE = 1 << 15  # pixels
_MAX_BLOCK = 4096  # its pixels are counted in float32
# The automatic test does not depend on the fit's m. It passes a block that is four times as far
# from one rival centre as from its own.
_AUTO_M, _AUTO_THRESHOLD = 1.5, 256 / 257


class MultilevelFCM(Estimator):
    """Fuzzy c-means on an image, from coarse blocks to fine ones.

    A block whose highest membership reaches `threshold` takes that class whole. Any other is split
    in four, down to single pixels. The centres are fitted at about 32,000 evenly spread places.

    Parameters
    ----------
    n_clusters : int, default=4
        An image with fewer distinct colours gets one class for each, with a warning.
    block_size : int, default=16
        The side of the coarsest blocks. Blocks of an odd side are split straight into pixels.
    threshold : float or "auto", default="auto"
        From 0 to 1. "auto" asks that a block be about four times as far from the other centres as
        from its own, whatever `m`.
    rule : {"pixels", "means"}, default="pixels"
        "pixels" follows the flat fit: it clusters pixels, and a block's distance from a centre is
        the root mean square of its pixels'. "means" clusters and tests block means at each level,
        which averages noise away, but also detail.
    m, second_pass, max_iter, tol, random_state, n_threads, verbose
        As in `FuzzyCMeans`.
    channel_axis : int, None or "auto", default="auto"
        As in `segment`.

    Attributes
    ----------
    labels_ : ndarray
        The image's shape without its channels. Classes count from 1, dark to light; 0 is no data.
    levels_ : int8 ndarray of the same shape
        The level at which each pixel's block was settled, from 0 for the coarsest; -1 is no data.
    block_sizes_ : list of int
        The side of each level's blocks.
    work_saved_ : float
        The share of decisions that blocks spared: 1 - (settled blocks + single pixels) / pixels.
    cluster_centers_ : ndarray of shape (n_classes, n_channels)
        Row i belongs to class i + 1.
    m_ : float
        The fuzzifier in use: `m`, or the one that "auto" chose.
    n_iter_ : int
        The iterations of the fuzzy c-means that gave the centres.
    n_channels_ : int
        The number of the image's channels.

    Examples
    --------
    >>> import numpy as np
    >>> from fastclust import MultilevelFCM
    >>> image = np.array([[9, 9, 9, 0], [9, 9, 0, 0]])
    >>> model = MultilevelFCM(2, block_size=2).fit(image)
    >>> model.labels_.tolist(), model.levels_.tolist(), model.work_saved_
    ([[2, 2, 2, 1], [2, 2, 1, 1]], [[0, 0, 1, 1], [0, 0, 1, 1]], 0.375)
    """

    _saved = Fields(
        n_channels_=Number(int, 1, dimension="channels"),
        cluster_centers_=Array(float, "classes", "channels"),
        m_=Number(float, 1),
        n_iter_=Number(int, 0),
        block_sizes_=Items(Number(int, 1, _MAX_BLOCK)),
        labels_=Array(int, ..., low=0, optional=True),
        levels_=Array(np.int8, ..., low=-1, optional=True),
        work_saved_=Number(float, optional=True),
    )

    def __init__(
        self,
        n_clusters: int = 4,
        *,
        block_size: int = 16,
        threshold: float | str = "auto",
        rule: str = "pixels",
        m: float | str = "auto",
        second_pass: float | bool = False,
        max_iter: int = 300,
        tol: float = 1e-4,
        channel_axis: ChannelAxis = "auto",
        random_state: RandomState = None,
        n_threads: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.block_size = block_size
        self.threshold = threshold
        self.rule = rule
        self.m = m
        self.second_pass = second_pass
        self.max_iter = max_iter
        self.tol = tol
        self.channel_axis = channel_axis
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    @trains
    def fit(
        self, image: ArrayLike | Image.Image, y: None = None, mask: ArrayLike | None = None
    ) -> Self:
        """Segment an image, or each slice of a volume, where `mask` is true and there is data."""
        check_integer("n_clusters", self.n_clusters)
        pixels, shape = self._read(image, mask)
        fit = self._fit_centers(pixels)
        warn_if_merged(fit)
        warn_of_few_classes(len(self.cluster_centers_), self.n_clusters)
        labels, depths, n_settled = self._segment(pixels)
        self.work_saved_ = 1 - n_settled / pixels.n_valid
        self.labels_, self.levels_ = labels.reshape(shape), depths.reshape(shape)
        return self

    @reads
    def predict(self, image: ArrayLike | Image.Image, mask: ArrayLike | None = None) -> np.ndarray:
        """Return the label image under the fitted centres, with 0 where `mask` is false."""
        check_is_fitted(self)
        pixels, shape = self._read(image, mask)
        return self._segment(pixels)[0].reshape(shape)

    @trains
    def fit_predict(
        self, image: ArrayLike | Image.Image, y: None = None, mask: ArrayLike | None = None
    ) -> np.ndarray:
        """Fit, and return `labels_`."""
        return self.fit(image, mask=mask).labels_

    def _set_state(self, state: dict[str, Any]) -> None:
        if np.shape(state.get("labels_", 0)) != np.shape(state.get("levels_", 0)):
            raise ValueError("labels_ and levels_ have different shapes")
        super()._set_state(state)

    def _read(self, image: Any, mask: ArrayLike | None) -> tuple[Pixels, tuple[int, ...]]:
        check_number("block_size", check_integer("block_size", self.block_size), 1, _MAX_BLOCK)
        check_choice("rule", self.rule, ("pixels", "means"))
        if self.threshold != "auto":
            check_number("threshold", self.threshold, 0, 1)
        pixels = as_source(image, mask, self.channel_axis).crop()
        return as_slices(pixels), pixels.values.shape[:-1]

    def _fit_centers(self, image: Pixels) -> FuzzyFit:
        image = as_slices(image)
        places, n_channels = _sample_places(image), image.n_channels
        pixels = Rows(image.values[places]).take(np.arange(len(places[0])))
        options = {name: getattr(self, name) for name in _FLAT_OPTIONS}

        def cluster(values: np.ndarray) -> FuzzyFit:
            return fit_fuzzy(Rows(values), min(self.n_clusters, len(values)), **options)

        values = pixels.copy()
        if self.rule == "means" and self.block_size > 1:
            is_open, n_threads = np.ones(len(pixels), bool), resolve_threads(self.n_threads)
            for blocks in blocks_at(image, places, int(self.block_size), n_threads):
                values[is_open] = blocks[is_open, :-1]
                if not (fit := cluster(values)).n_empty:
                    is_open &= ~self._passes(Rows(blocks), fit.model.centers, fit.model.m)
            values[is_open] = pixels[is_open]
        fit = cluster(values)
        if fit.n_empty:  # the sample, or its means, may lack a colour of the image
            all_pixels = image.values if image.mask is None else image.values[image.mask]
            fit = cluster(all_pixels.reshape(-1, n_channels))
        centers = fit.model.centers[np.unique(fit.labels) if fit.n_empty else ...]
        self.cluster_centers_ = centers[dark_to_light(centers)]
        self.m_, self.n_iter_, self.n_channels_ = fit.model.m, fit.n_iter, n_channels
        self.block_sizes_ = block_sides(int(self.block_size))
        return fit

    def _passes(self, blocks: Rows, centers: np.ndarray, m: float) -> np.ndarray:
        """Say which blocks are homogeneous."""
        is_auto = self.threshold == "auto"
        if self.rule == "means":
            blocks = Rows(np.asarray(blocks.data)[:, :-1])
        else:  # mean squared distance = squared distance of the mean + squared spread
            centers = _with_zero_spread(centers)
        model = Model(centers, _AUTO_M if is_auto else m)
        tops = describe_rows(blocks, model, "tops", resolve_threads(self.n_threads))
        return tops >= (_AUTO_THRESHOLD if is_auto else float(self.threshold))

    def _segment(self, image: Pixels) -> tuple[np.ndarray, np.ndarray, int]:
        """Return the labels, the levels and the number of settled blocks."""
        *grid, n_channels = image.values.shape
        if n_channels != self.cluster_centers_.shape[1]:
            raise ValueError(
                f"The image has {n_channels} channels, but the model was fitted on "
                f"{self.cluster_centers_.shape[1]}. Give both the same channels."
            )
        centers = as_centers(self.cluster_centers_, n_channels, "cluster_centers_")
        n_threads, dtype = resolve_threads(self.n_threads), np.min_scalar_type(len(centers))

        def classify(rows: Rows) -> np.ndarray:
            """Return classes, and 0 for blocks that must be split."""
            if rows.n_features == n_channels:
                return find_labels(rows, centers, n_threads).astype(dtype) + 1
            classes = find_labels(rows, _with_zero_spread(centers), n_threads).astype(dtype)
            return (classes + 1) * self._passes(rows, centers, self.m_)

        labels, depths, n_settled = np.empty(grid, dtype), np.empty(grid, np.int8), 0
        for box, levels in quadtrees(image, int(self.block_size), n_threads):
            labels[box], depths[box], count = _descend(levels, classify, dtype)
            n_settled += count
        return labels, depths, n_settled


def _sample_places(image: Pixels) -> tuple[np.ndarray, ...]:
    """Return the slices, lines and columns of evenly spread pixels that hold data."""
    grid, count = image.values.shape[:-1], image.n_valid
    if not count:
        raise ValueError("No pixel holds data: each is transparent, masked out or NaN.")
    ids = even_ids(count, _SAMPLE)
    return np.unravel_index(ids if image.mask is None else np.flatnonzero(image.mask)[ids], grid)


def _descend(
    levels: list[Level], classify: Callable[[Rows], np.ndarray], dtype: np.dtype
) -> tuple[np.ndarray, np.ndarray, int]:
    labels = np.zeros(levels[0].has_data.shape, dtype)
    depths, n_settled = np.zeros(labels.shape, np.int8), 0
    for depth, level in enumerate(levels):
        if depth:
            depths += labels == 0
            labels, depths = (enlarge(grid, levels[depth - 1], level) for grid in (labels, depths))
        is_open = (labels == 0) & level.has_data
        # Picking rows out costs more than measuring a few too many, unless those may be NaN.
        if 8 * np.count_nonzero(is_open) > is_open.size and (
            level.side > 1 or level.has_data.all()
        ):
            classes = classify(level.rows).reshape(labels.shape) * is_open
        else:
            classes = np.zeros(labels.shape, dtype)
            for ids, values in level.rows.chunks(np.flatnonzero(is_open)):
                classes.ravel()[ids] = classify(Rows(values))
        n_settled += int(np.count_nonzero(classes))
        labels += classes
    if not level.has_data.all():
        labels *= level.has_data
        depths[~level.has_data] = -1
    return labels, depths, n_settled


def _with_zero_spread(centers: np.ndarray) -> np.ndarray:
    return np.hstack([centers, np.zeros_like(centers[:, :1])])
