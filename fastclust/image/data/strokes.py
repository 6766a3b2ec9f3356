"""The user's marks, kept so that they can be found again on the image that they were drawn on.

Marks are run-length encoded along rows. Each run has a checksum of its pixels and of a few beside
it, and holds where an image has those pixels at that place. So no image is kept or read whole.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .pixels import Pixels
from .source import BLOCK_UNIT, ImageSource
from .tiles import Box, corner, placed, shape_of, whole, widen

MAX_RUNS = 1 << 20  # about 20 MB, and 10 megapixels that are labelled all over
RUN = 16  # a run and its checked pixels lie in one cell, 4 rows high and this long
_WITNESSES = 24  # the runs of a class that are checked to recognise an image
_LEAST_PROOF = 0.1  # runs that match, for each that does not. More would lose an edited image
_PROBES = np.array([[0, 0, 1, 2, 3, 3], [1, 10, 14, 7, 3, 12]])  # rows and columns in a cell


class Strokes(NamedTuple):
    """Runs, in the order of their first axis. `starts` has the shape (axes, runs)."""

    starts: np.ndarray
    lengths: np.ndarray
    classes: np.ndarray
    images: np.ndarray
    checksums: np.ndarray

    def drawn_on(self, image: ImageSource, frame: Box | None = None) -> "Strokes | None":
        """Leave out the marks of the training images that this one is not.

        A few runs of each class are checked, so little of a stored image is read. Flat areas, such
        as a black background, are the same on many images, and count only if all other runs match
        too. If `image` is the part `frame` of a larger one, the runs within it must decide.
        """
        origin = corner(frame or whole(image.shape))
        ends = np.array(image.shape)[:, None]
        ids = np.arange(len(self.lengths))
        if frame is not None:  # whose edges may cut through cells
            margins = np.array([0, RUN, RUN])[-len(frame) :, None]
            at = self.starts - origin
            ids = ids[((margins <= at) & (at < ends - margins)).all(axis=0)]
        ids = self._witnesses(ids)
        at, lengths = self.starts[:, ids] - origin, self.lengths[ids]
        is_seen, is_same, is_flat = np.zeros((3, len(ids)), bool)
        inside = np.flatnonzero((at < ends).all(axis=0) & (at[-1] + lengths <= ends[-1]))
        for box, own in _surroundings(image, at, inside):
            pixels, there = image.crop(box), at[:, own] - corner(box)
            box = placed(box, frame) if frame else box
            is_seen[own] = True if pixels.mask is None else pixels.mask[*there]
            is_same[own] = _checksums(pixels, box, there, lengths[own]) == self.checksums[ids[own]]
            probed = pixels.values[*_probes(pixels, box, there)]
            is_flat[own] = (probed == pixels.values[*there]).all(axis=(0, 2))
        proofs, doubts, misses = (
            np.bincount(self.images[ids[which]], minlength=self.images.max() + 1)
            for which in (is_same & ~is_flat, is_seen & ~is_same, ~is_same)
        )
        is_kept = ((proofs > _LEAST_PROOF * doubts) | (misses == 0))[self.images]
        return Strokes(*(column[..., is_kept] for column in self)) if is_kept.any() else None

    def _witnesses(self, ids: np.ndarray) -> np.ndarray:
        """Choose among some runs a few of each class on each image, evenly spread."""
        groups = self.images[ids].astype(np.int64) << 32 | self.classes[ids].astype(np.int64)
        order = np.argsort(groups, kind="stable")
        _, firsts, counts = np.unique(groups[order], return_index=True, return_counts=True)
        picks = firsts[:, None] + counts[:, None] * np.arange(_WITNESSES) // _WITNESSES
        return ids[order[np.unique(picks)]]

    def draw(self, pixels: Pixels, box: Box) -> np.ndarray | None:
        """Return the marks on the `pixels` of a box, or None. Its cut cells may lose theirs."""
        first, stop = np.searchsorted(self.starts[0], (box[0].start, box[0].stop))
        at, lengths = self.starts[:, first:stop] - corner(box), self.lengths[first:stop]
        is_inside = ((at >= 0) & (at < np.array(shape_of(box))[:, None])).all(axis=0)
        ids = np.flatnonzero(is_inside & (at[-1] + lengths <= pixels.shape[-1]))
        ids = ids[_checksums(pixels, box, at[:, ids], lengths[ids]) == self.checksums[first + ids]]
        if not len(ids):
            return None
        lengths = lengths[ids].astype(np.intp)
        heads = np.ravel_multi_index(tuple(at[:, ids]), pixels.shape) - (lengths.cumsum() - lengths)
        marks = np.zeros(pixels.shape, self.classes.dtype)
        places = heads.repeat(lengths) + np.arange(lengths.sum())
        marks.ravel()[places] = self.classes[first + ids].repeat(lengths)
        return marks if pixels.mask is None else marks * pixels.mask


class StrokeRecorder:
    """Collects the marks of tiles that start on multiples of `ALIGNMENT`, up to `MAX_RUNS`."""

    ALIGNMENT = RUN

    def __init__(self) -> None:
        self.parts: list[Strokes] = []
        self.n_runs = self.n_pixels = 0

    def add(
        self, image: int, pixels: Pixels, box: Box, ids: np.ndarray, classes: np.ndarray
    ) -> None:
        """Record the marked pixels of a tile, which are given by their flat positions in it."""
        self.n_pixels += len(ids)
        if self.n_runs > MAX_RUNS:
            return
        is_head = ids % pixels.shape[-1] % RUN == 0
        is_head[0] = True
        is_head[1:] |= (np.diff(ids) > 1) | (classes[1:] != classes[:-1])
        heads = np.flatnonzero(is_head)
        at = np.array(np.unravel_index(ids[heads], pixels.shape))
        lengths = np.diff(heads, append=len(ids)).astype(np.uint8)
        starts, checksums = (
            (at + corner(box)).astype(np.int32),
            _checksums(pixels, box, at, lengths),
        )
        images = np.full(len(heads), image, np.int32)
        self.parts.append(Strokes(starts, lengths, classes[heads], images, checksums))
        self.n_runs += len(heads)

    def finish(self) -> Strokes | None:
        """Return the marks, or None if there were too many to keep."""
        if not 0 < self.n_runs <= MAX_RUNS:
            return None
        columns = [np.concatenate(parts, axis=-1) for parts in zip(*self.parts, strict=True)]
        order = np.argsort(columns[0][0], kind="stable")
        return Strokes(*(np.ascontiguousarray(column[..., order]) for column in columns))


def _surroundings(
    image: ImageSource, at: np.ndarray, ids: np.ndarray
) -> Iterator[tuple[Box, np.ndarray]]:
    """Yield a box around those of the runs `ids` that lie in each stored piece, and those runs."""
    sides = np.maximum(image.chunks, BLOCK_UNIT) if image.is_large else image.shape
    pieces = np.ravel_multi_index(tuple(at[:, ids] // np.array(sides)[:, None]), image.shape)
    for piece in np.unique(pieces):
        own = ids[pieces == piece]
        bounds = tuple(slice(int(i.min()), int(i.max()) + 1) for i in at[:, own])
        yield widen(bounds, RUN, 1, image.shape), own


def _checksums(pixels: Pixels, box: Box, at: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Hash the values, whatever their dtype, along each run and at its cell's probes."""
    probes = _probes(pixels, box, at)
    firsts = lengths.cumsum(dtype=np.intp) - lengths
    steps, along = np.arange(int(lengths.sum())) - firsts.repeat(lengths), at.repeat(lengths, 1)
    along[-1] += steps
    sums = np.add.reduceat(_hashes(pixels, along, steps), firsts)
    sums += _hashes(pixels, probes, RUN + np.arange(_PROBES.shape[1])[:, None]).sum(axis=0)
    return (sums >> np.uint64(32)).astype(np.uint32)


def _probes(pixels: Pixels, box: Box, at: np.ndarray) -> list[np.ndarray]:
    probes = [np.repeat(index[None], _PROBES.shape[1], axis=0) for index in at]
    for axis, side, offsets in ((-2, 4, _PROBES[0]), (-1, RUN, _PROBES[1])):
        cells = at[axis] - (at[axis] + box[axis].start) % side
        probes[axis] = np.clip(cells + offsets[:, None], 0, pixels.shape[axis] - 1)
    return probes


def _hashes(pixels: Pixels, places: Any, seeds: np.ndarray) -> np.ndarray:
    hashes = seeds.astype(np.uint64)
    for channel in sorted({0, pixels.n_channels // 2, pixels.n_channels - 1}):
        values = pixels.values[..., channel][*places].astype(np.float64) + 0  # which has no -0
        if pixels.mask is not None:
            values[~pixels.mask[*places]] = 0
        hashes = hashes ^ values.view(np.uint64)
        for _ in range(2):  # after one round, sums of hashes would still collide
            hashes = (hashes ^ hashes >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    return hashes
