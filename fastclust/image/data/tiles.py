"""Tiles that cover an image, each with a halo around it."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

Box = tuple[slice, ...]

_SERIAL_SHARE = 0.12  # of a tile's time, spent in NumPy and Python between the kernels


class Region(tuple[slice, ...]):
    """A box within a window, which also knows where that `window` lies in the image."""

    window: Box


class Tile(NamedTuple):
    """`core` is a tile's own part of the image, and `window` adds the halo."""

    core: Box
    window: Box

    @property
    def inner(self) -> Box:
        """The core, as a part of the window."""
        region = Region(within(self.core, self.window))
        region.window = self.window
        return region


def tile(shape: tuple[int, ...], sides: tuple[int, ...], halo: int, grid: int = 1) -> list[Tile]:
    """Give each box of `cover` a halo. Windows start on multiples of `grid`."""
    return [Tile(core, widen(core, halo, grid, shape)) for core in cover(shape, sides)]


def even_sides(shape: tuple[int, ...], side: int) -> tuple[int, ...]:
    """Return sides of at most `side` that leave no sliver at the end of an axis."""
    return tuple(-(-length // -(-length // side)) for length in shape)


def cover(shape: tuple[int, ...], sides: tuple[int, ...]) -> list[Box]:
    """Cover `shape` with boxes that start on multiples of `sides`."""
    spans = [
        [slice(start, min(start + side, length)) for start in range(0, length, side)]
        for length, side in zip(shape, sides, strict=True)
    ]
    return list(itertools.product(*spans))


def whole(shape: tuple[int, ...]) -> Box:
    return tuple(slice(0, length) for length in shape)


def shape_of(box: Box) -> tuple[int, ...]:
    return tuple(span.stop - span.start for span in box)


def corner(box: Box) -> np.ndarray:
    """Return where a box starts, as a column to add to indices."""
    return np.array([[span.start] for span in box])


def holding(tiles: list[Tile], indices: np.ndarray) -> Iterator[tuple[Tile, np.ndarray]]:
    """Yield each tile whose core holds some of the pixels `indices[axis, i]`, and those i."""
    for part in tiles:
        offsets = indices - corner(part.core)
        is_inside = (offsets >= 0) & (offsets < np.array(shape_of(part.core))[:, None])
        if len(inside := np.flatnonzero(is_inside.all(axis=0))):
            yield part, inside


def widen(box: Box, halo: int, grid: int, shape: tuple[int, ...]) -> Box:
    """Add `halo` all round a box, within `shape`, and start it on a multiple of `grid`."""
    return tuple(
        slice(max(span.start - halo, 0) // grid * grid, min(span.stop + halo, length))
        for span, length in zip(box, shape, strict=True)
    )


def within(box: Box, outer: Box) -> Box:
    """Return `box` as seen from the corner of `outer`."""
    return tuple(
        slice(span.start - frame.start, span.stop - frame.start)
        for span, frame in zip(box, outer, strict=True)
    )


def placed(box: Box, outer: Box) -> Box:
    """Undo `within`: return where a part of `outer` lies in the image."""
    return within(box, tuple(slice(-frame.start, None) for frame in outer))


def side_for(n_pixels: float, shape: tuple[int, ...], halo: int) -> int:
    """Return the side of tiles of about `n_pixels`, but not so small that halos dominate."""
    side = 1.0
    for place, length in enumerate(sorted(shape)):  # short axes leave more to the long ones
        side = n_pixels ** (1 / (len(shape) - place))
        n_pixels /= min(length, side)
    return max(int(side), 2 * halo, 1)


def share_threads(n_tiles: int, n_threads: int, most: int) -> tuple[int, int]:
    """Return how many tiles to work on at once, up to `most`, and the threads for each."""

    def duration(count: int) -> float:  # by Amdahl's law
        return -(-n_tiles // count) * (_SERIAL_SHARE + (1 - _SERIAL_SHARE) / (n_threads // count))

    count = min(range(1, max(1, min(n_threads, most)) + 1), key=duration)
    return count, n_threads // count
