"""Measure features window by window, so that memory does not grow with the image."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import compress, product
from typing import NamedTuple

import numpy as np

from ..._core.runtime.workers import run_each
from .. import relaxation
from ..data import sampling
from ..data.components import Components
from ..data.pixels import Pixels
from ..data.planes import distances
from ..data.scene import Scene
from ..data.source import ImageSource
from ..data.tiles import (
    Tile,
    corner,
    even_sides,
    holding,
    placed,
    shape_of,
    share_threads,
    side_for,
    tile,
    widen,
)
from ..options import CURVATURE
from .examples import Examples
from .features import Pyramid, count_features, reach_of

_HALOS_PER_SIDE = 10  # small tiles are faster for each pixel, but spend more on their halos
_FEWEST_VALUES, _MOST_VALUES = 3 << 20, 12 << 20  # in one tile
_VALUES_AT_ONCE = 20 << 20  # in all the tiles at work, with their halos
_RINGS = {
    2: 3,
    3: 2,
}  # pixels, by the number of axes; about as far as smoothing and the stride carry a label


class Measured(NamedTuple):
    """A `table` of features, and what lies around its rows `ids`, as (rows, around, features).

    `adjacent` has the colours of the pixels that touch them, and `ring` the features further out.
    """

    table: np.ndarray
    ids: np.ndarray
    adjacent: np.ndarray
    ring: np.ndarray
    smoothed: np.ndarray | None


class Extractor(NamedTuple):
    """Turns pixels into rows of features. Those of `extra_components` come last."""

    components: Components
    scales: tuple[int, ...]
    aspect: tuple[int, ...]
    stride: int
    block_size: int
    tile_size: int | None
    n_threads: int
    extra_components: Components | None = None

    @property
    def width(self) -> int:
        """The number of features, without the user's own."""
        return count_features(len(self.components.axes), self.scales)

    @property
    def grid(self) -> int:
        """Windows start on multiples of this, so that all share one pyramid and one stride."""
        return math.lcm(
            self.stride,
            *(2 if scale == CURVATURE else scale for scale in self.scales),
            self.block_size,
        )

    @property
    def reach(self) -> int:
        """How far away a pixel can affect another's supports before relaxation."""
        return reach_of(self.scales) + self.block_size - 1

    def split(self, shape: tuple[int, ...], halo: int, n_planes: int) -> list[Tile]:
        """Return tiles in which `n_planes` values a pixel fit beside the colours."""
        size = self._values_per_pixel(n_planes)
        low, high = (side_for(n / size, shape, halo) for n in (_FEWEST_VALUES, _MOST_VALUES))
        side = self.tile_size or min(max(low, _HALOS_PER_SIDE * halo), high)
        return tile(shape, even_sides(shape, side), halo + self.stride, self.grid)

    def workers(self, tiles: list[Tile], n_planes: int, is_in_blocks: bool) -> tuple[int, int]:
        """Return how many of these tiles to work on at once, and the threads for each.

        An image that is read in blocks must stay within 1 GB. It gets one worker, since the
        allocator holds on to freed memory for each.
        """
        largest = max((math.prod(shape_of(each.window)) for each in tiles), default=1)
        most = int(_VALUES_AT_ONCE / (largest * self._values_per_pixel(n_planes)))
        return share_threads(len(tiles), self.n_threads, 1 if is_in_blocks else most)

    def _values_per_pixel(self, n_planes: int) -> float:
        n_components, n_channels = self.components.axes.shape
        return n_planes + n_components + n_channels / 8 + 4

    def colours(self, window: Pixels) -> np.ndarray:
        return self.components.project(window.values, self.n_threads)

    def pyramid(self, colours: np.ndarray, mask: np.ndarray | None) -> Pyramid:
        variances = self.components.variances
        return Pyramid(colours, mask, self.scales, variances, self.aspect, self.n_threads)

    def with_scales(
        self, scales: tuple[int, ...], measured: Measured
    ) -> tuple["Extractor", Measured]:
        """Drop all but the first few scales, from the extractor and from what it has measured."""
        narrower = self._replace(scales=scales)
        if narrower.width == self.width:
            return self, measured
        table, ring = (
            np.delete(part, slice(narrower.width, self.width), axis=-1)
            for part in (measured.table, measured.ring)
        )
        return narrower, measured._replace(table=np.ascontiguousarray(table), ring=ring)

    def measure(
        self,
        drawn: Examples,
        positions: np.ndarray,
        ids: np.ndarray | None = None,
        n_passes: int | None = None,
    ) -> Measured:
        """Measure some pixels, and those around `positions[ids]`, in one reading of the images.

        With `n_passes`, add the rows of `_smoothed_colours`.
        """
        ids = np.empty(0, np.intp) if ids is None else ids
        owners, indices = sampling.locate(drawn.images, positions)
        moves, n_components = _moves(len(indices)), len(self.components.axes)
        width = self.width + (len(self.extra_components.axes) if self.extra_components else 0)
        table = np.empty((len(positions), width), np.float32)
        ring = np.empty((len(ids), moves.shape[-1], width), np.float32)
        adjacent = np.empty((*ring.shape[:2], n_components), np.float32)
        smoothed = np.empty((len(positions), n_components + 1), np.float32) if n_passes else None
        places, radius = np.full(len(positions), -1), _RINGS[len(indices)]
        places[ids] = np.arange(len(ids))
        halo = max(self.reach + radius, 2 * relaxation.smoothing_reach(n_passes) if n_passes else 0)

        def measure_window(worker: Extractor, own: np.ndarray, found: tuple) -> None:
            window, at, which = found
            colours, rows = worker.colours(window), own[which]
            pyramid, is_centre = worker.pyramid(colours, window.mask), places[rows] >= 0
            table[rows, : self.width] = pyramid.rows(np.ravel_multi_index(tuple(at), window.shape))
            if is_centre.any():
                centres, slots = at[:, is_centre, None], places[rows[is_centre]]
                adjacent[slots] = colours.reshape(-1, n_components)[_moved(window, centres, moves)]
                around = pyramid.rows(_moved(window, centres, radius * moves).ravel())
                ring[slots, :, : self.width] = around.reshape(len(slots), -1, self.width)
            if smoothed is not None and n_passes:
                smoothed[rows] = worker._smoothed_colours(colours, window.mask, at, n_passes)

        for i in np.unique(owners):
            own, image, scene = np.flatnonzero(owners == i), drawn.images[i], drawn.scenes[i]
            extent = tuple((np.ptp(indices[:, own], axis=1) + 1).tolist())
            tiles = self.split(extent, halo, n_components)
            n_workers, n_threads = self.workers(tiles, n_components, len(image.blocks()) > 1)
            worker = self._replace(n_threads=n_threads)
            windows = worker._windows(image, scene, indices[:, own], halo)
            run_each(partial(measure_window, worker, own), windows, n_workers)
            if scene.extra is not None:
                table[own, self.width :] = scene.extra_at(indices[:, own])
        ring[..., self.width :] = table[ids, None, self.width :]
        return Measured(table, ids, adjacent, ring, smoothed)

    def _windows(
        self, image: ImageSource, scene: Scene, indices: np.ndarray, halo: int
    ) -> Iterator[tuple[Pixels, np.ndarray, np.ndarray]]:
        """Yield windows around some pixels, each with its pixels' indices in it and their order."""
        for _, in_block in holding(image.blocks(), indices):
            bounds = tuple(slice(int(i.min()), int(i.max()) + 1) for i in indices[:, in_block])
            box = widen(bounds, halo, self.grid, image.shape)
            block, at = image.crop(box), indices[:, in_block] - corner(box)
            tiles = self.split(block.shape, halo, len(self.components.axes))
            for part, inside in holding(tiles, at):
                window = scene.window(
                    block.crop(part.window), placed(part.window, box), self.n_threads
                ).pixels
                in_tile = at[:, inside] - corner(part.window)
                yield from _surroundings(window, in_tile, in_block[inside], halo, self.grid)

    def _smoothed_colours(
        self, colours: np.ndarray, mask: np.ndarray | None, at: np.ndarray, n_passes: int
    ) -> np.ndarray:
        """Return rows for some pixels: the smoothed colour, and how far colours stray from that.

        Neither crosses an edge, so borders between regions do not become classes of their own.
        """
        planes, options = np.moveaxis(colours, -1, 0), (n_passes, self.n_threads, None, self.aspect)
        means = relaxation.smooth(planes, colours, mask, *options)
        strays = distances(planes, means, self.n_threads)[None]
        return np.vstack(
            [means[:, *at], relaxation.smooth(strays, colours, mask, *options)[:, *at]]
        ).T


def _moves(n_axes: int) -> np.ndarray:
    """Return steps along the axes and the main diagonals, with the shape (axes, 1, steps)."""
    steps = np.array(list(product((-1, 0, 1), repeat=n_axes)))
    return steps[np.isin(np.abs(steps).sum(axis=1), (1, n_axes))].T[:, None]


def _moved(window: Pixels, at: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Return flat positions. A move stops at the border, and is undone where there is no data."""
    there = np.ravel_multi_index(tuple(at + moves), window.shape, mode="clip")
    if window.mask is None:
        return np.asarray(there)
    return np.where(window.mask.take(there), there, np.ravel_multi_index(tuple(at), window.shape))


def _surroundings(
    window: Pixels, at: np.ndarray, which: np.ndarray, halo: int, grid: int
) -> Iterator[tuple[Pixels, np.ndarray, np.ndarray]]:
    """Yield the window or, for a few scattered pixels, just the squares around them, stacked."""
    side, (n_axes, count) = -(-2 * halo // grid) * grid + grid, at.shape
    if min(window.shape) < side or 2 * count * max(side**n_axes, 1024) > math.prod(window.shape):
        yield window, at, which
        return
    boxes = [
        widen(tuple(slice(start, start + side) for start in starts), 0, 1, window.shape)
        for starts in ((at - halo) // grid * grid).T.tolist()
    ]
    at = at - np.hstack([corner(box) for box in boxes])
    is_whole = np.array([shape_of(box) == (side,) * n_axes for box in boxes])
    for i in np.flatnonzero(~is_whole):  # at a border, which stacking would take away
        yield window.crop(boxes[i]), at[:, [i]], which[[i]]
    if boxes := list(compress(boxes, is_whole)):
        stack = Pixels(np.concatenate([window.values[box] for box in boxes]))
        if window.mask is not None:
            stack = stack.keep(np.concatenate([window.mask[box] for box in boxes]))
        at = at[:, is_whole]
        at[0] += side * np.arange(len(boxes))
        yield stack, at, which[is_whole]
