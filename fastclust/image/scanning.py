"""Measure an image window by window, so that memory does not grow with it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from . import discovery, options, relaxation
from .bands import project
from .features import Pyramid, reach_of
from .pixels import Pixels
from .tiles import Tile, side_for, split

_TILE_VALUES = 12 << 20


class Scanner(NamedTuple):
    """`mean`, `axes` and `variances` are those of `bands.principal_axes`."""

    mean: np.ndarray
    axes: np.ndarray
    variances: np.ndarray
    scales: tuple[int, ...]
    stride: int
    block_size: int
    tile_size: int | str
    n_threads: int

    @property
    def grid(self) -> int:
        """Windows start on multiples of this, so that all share one pyramid and one stride."""
        return math.lcm(self.stride, *self.scales, self.block_size)

    @property
    def reach(self) -> int:
        """How far away a pixel can affect another's supports before relaxation."""
        return reach_of(self.scales) + self.block_size - 1

    def split(self, shape: tuple[int, ...], halo: int, n_planes: int) -> list[Tile]:
        """Return tiles in which `n_planes` values a pixel fit beside the colours."""
        n_pixels = _TILE_VALUES / (n_planes + len(self.axes) + len(self.mean) / 8 + 4)
        side = options.whole_or_auto("tile_size", self.tile_size, side_for(n_pixels, shape, halo))
        return split(shape, side, halo + self.stride, self.grid)

    def colours(self, window: Pixels) -> np.ndarray:
        return project(window.values, self.mean, self.axes, self.n_threads)

    def pyramid(self, colours: np.ndarray, mask: np.ndarray | None) -> Pyramid:
        return Pyramid(colours, mask, self.scales, self.variances, self.n_threads)

    def features_at(self, pixels: Pixels, positions: np.ndarray) -> np.ndarray:
        def measure(window: Pixels, at: tuple[np.ndarray, ...]) -> np.ndarray:
            pyramid = self.pyramid(self.colours(window), window.mask)
            return pyramid.rows(np.ravel_multi_index(at, window.values.shape[:-1]))

        return self._sample(pixels, positions, reach_of(self.scales), measure)

    def calm_colours_at(self, pixels: Pixels, positions: np.ndarray, n_passes: int) -> np.ndarray:
        def measure(window: Pixels, at: tuple[np.ndarray, ...]) -> np.ndarray:
            colours = self.colours(window)
            return discovery.calm_colours(colours, window.mask, at, n_passes, self.n_threads)

        return self._sample(pixels, positions, 2 * relaxation.smoothing_reach(n_passes), measure)

    def _sample(
        self, pixels: Pixels, positions: np.ndarray, halo: int, measure: Callable[..., np.ndarray]
    ) -> np.ndarray:
        """Return the rows that `measure(window, indices)` gives for some pixels, tile by tile."""
        shape = pixels.values.shape[:-1]
        indices = np.array(np.unravel_index(positions, shape))
        parts, places = [], []
        for tile in self.split(shape, halo, len(self.axes)):
            low, high = np.array([(span.start, span.stop) for span in tile.core]).T[..., None]
            inside = np.flatnonzero(((indices >= low) & (indices < high)).all(axis=0))
            if len(inside):
                at = tuple(
                    i - s.start for i, s in zip(indices[:, inside], tile.window, strict=True)
                )
                parts.append(measure(pixels.crop(tile.window), at))
                places.append(inside)
        return np.concatenate(parts)[np.argsort(np.concatenate(places))]
