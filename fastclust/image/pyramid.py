"""An image as square blocks of several sizes."""

from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._core.rows import Rows, as_rows
from .pixels import Pixels


class Level(NamedTuple):
    """The blocks of one size. Each slice of a volume has blocks of its own."""

    side: int
    rows: Rows  # pixels, or each block's mean and then its pixels' distance from that
    has_data: np.ndarray  # by slice, line and column

    def locate(self, places: tuple[np.ndarray, ...]) -> np.ndarray:
        """Return the numbers of the blocks that hold the pixels at (slices, lines, columns)."""
        blocks = places[0], places[1] // self.side, places[2] // self.side
        return np.ravel_multi_index(blocks, self.has_data.shape)


def pixel_level(pixels: Pixels) -> Level:
    *shape, n_channels = pixels.values.shape
    grid = (-1, *([1, *shape][-2:]))
    has_data = np.ones(shape, bool) if pixels.mask is None else np.ascontiguousarray(pixels.mask)
    return Level(1, as_rows(pixels.values.reshape(-1, n_channels)), has_data.reshape(grid))


def build_pyramid(base: Level, block_size: int, n_threads: int) -> list[Level]:
    """Return the levels from `block_size` down: halves while the side is even, then pixels."""
    sides = [block_size]
    while sides[-1] > 1:
        sides.append(1 if sides[-1] % 2 else sides[-1] // 2)
    origin = base.rows.take([base.has_data.argmax()])[0].astype(np.float64)
    levels, weights = [base], None
    mask = None if base.has_data.all() else base.has_data.view(np.uint8)
    for side in sides[-2::-1]:
        finer = levels[0]
        step, (n_slices, height, width) = side // finer.side, finer.has_data.shape
        counts = np.empty((n_slices, -(-height // step), -(-width // step)), np.float32)
        cells = np.empty((counts.size, len(origin) + 1), base.rows.dtype)
        _kernels.pool.pool(
            finer.rows, mask, weights, (height, width), step, origin, cells, counts, n_threads
        )
        levels.insert(0, Level(side, Rows(cells), counts > 0))
        mask, weights = None, counts
    return levels


def enlarge(grid: np.ndarray, coarse: Level, fine: Level) -> np.ndarray:
    """Give each block of `fine` the value of the block of `coarse` that holds it."""
    step, (n_slices, height, width) = coarse.side // fine.side, fine.has_data.shape
    lines = np.empty((n_slices, grid.shape[1], width), grid.dtype)
    for first in range(min(step, width)):  # `repeat` is slow along the last axis
        columns = lines[:, :, first::step]
        columns[...] = grid[:, :, : columns.shape[2]]
    return lines.take(np.arange(height) // step, axis=1)
