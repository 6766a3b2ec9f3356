"""Classify and relax an image tile by tile, with the result that one tile would give."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._core.progress import steps
from ..classify.base import decide
from . import relaxation
from .bands import values_at
from .features import choose_stand_ins
from .pixels import Pixels
from .planes import normalise
from .scanning import Scanner
from .specks import absorb_specks
from .tiles import Box, Tile, widen, within

_STAND_IN_TOLERANCE = 0.7  # in deviations of the image's colours
_CHUNK_VALUES = 1 << 19


class Labeller(NamedTuple):
    """`models` holds the classifier, then the reference of a published `rule` if there is one.

    They take the scanner's features or, with `reads_bands`, the image's own channels.
    """

    scanner: Scanner
    models: list[Any]
    multilevel: Any
    classes: np.ndarray
    reads_bands: bool
    rule: str
    n_passes: int
    min_size: int
    verbose: int

    def tiles(self, shape: tuple[int, ...]) -> list[Tile]:
        return self.scanner.split(shape, self._margin + self.scanner.reach, len(self.classes))

    def probabilities(self, pixels: Pixels) -> np.ndarray:
        out = np.zeros((*pixels.values.shape[:-1], len(self.classes)), np.float32)
        for core, supports in self._each_tile(pixels, None):
            normalise(supports, out[core], self.scanner.n_threads)
        if pixels.mask is not None:
            out[~pixels.mask] = 0
        return out

    def label(
        self, pixels: Pixels, region: Box | None, with_confidence: bool
    ) -> tuple[np.ndarray, Any]:
        region = _check_region(region, pixels.values.shape[:-1])
        labels = np.zeros([span.stop - span.start for span in region], self.classes.dtype)
        confidence = np.zeros(labels.shape if with_confidence else 0, np.float32)
        for core, supports in self._each_tile(pixels, region):
            part, flat = within(core, region), supports.reshape(len(supports), -1)
            codes = decide(flat, self.scanner.n_threads)
            labels[part] = self.classes.take(codes).reshape(supports.shape[1:])
            if with_confidence:
                confidence[part] = supports.max(axis=0) / np.maximum(supports.sum(axis=0), 1e-30)
        if pixels.mask is not None:
            labels *= pixels.mask[region]
        final = absorb_specks(labels, self.min_size) if self.min_size > 1 else labels
        if with_confidence:
            np.minimum(confidence, 1 - confidence, out=confidence, where=final != labels)
            confidence *= labels > 0
        return final, confidence

    def _each_tile(self, pixels: Pixels, region: Box | None) -> Iterator[tuple[Box, np.ndarray]]:
        """Yield the tiles of a region that hold data, each with its relaxed supports by class."""
        shape = pixels.values.shape[:-1]
        region = _check_region(region, shape)
        tiles = self.tiles(tuple(span.stop - span.start for span in region))
        for i in steps(len(tiles), "tiles", self.verbose):
            core = within(tiles[i].core, tuple(slice(-span.start, None) for span in region))
            if pixels.mask is None or pixels.mask[core].any():
                classified = widen(core, self._margin, self.scanner.stride, shape)
                window = widen(classified, self.scanner.reach, self.scanner.grid, shape)
                supports = self._supports(pixels.crop(window), within(classified, window))
                yield core, supports[:, *within(core, classified)]

    def _supports(self, window: Pixels, box: Box) -> np.ndarray:
        """Classify and relax the pixels in a box, whose features the window around it settles."""
        n_threads, models = self.scanner.n_threads, self.models
        colours, mask = self.scanner.colours(window), window.crop(box).mask
        positions, places = choose_stand_ins(
            colours, window.mask, box, self.scanner.stride, _STAND_IN_TOLERANCE, n_threads
        )
        read = partial(values_at, window)
        if not self.reads_bands:
            read = self.scanner.pyramid(colours, window.mask).rows  # type: ignore[assignment]
        supports = np.empty((len(models), len(self.classes), len(positions)), np.float32)
        step = _CHUNK_VALUES // models[0].n_features_in_ + 1
        for start in range(0, len(positions), step):
            rows = read(positions[start : start + step])
            for out, model in zip(supports, models, strict=True):
                out[:, start : start + step] = model.predict_proba(rows).T
        if self.multilevel is not None:  # a block's class gets half, so it wins in all its pixels
            winners = self.multilevel.predict(window.values, mask=window.mask).take(positions)
            supports = (supports + np.equal.outer(self.classes, winners)) / 2

        if self.rule == "guided":
            guide = colours[box]
            return relaxation.smooth(supports[0], guide, mask, self.n_passes, n_threads, places)
        supports = supports.take(places, axis=2, mode="wrap")
        if self.rule == "none":
            return supports[0]
        # A test for convergence would depend on the tile.
        return relaxation.sweep(
            self.rule, supports[0], supports[-1], mask, relaxation.PUBLISHED_SWEEPS, 0,
            n_threads,
        )  # fmt: skip

    @property
    def _margin(self) -> int:
        """How far around a tile pixels are classified, for relaxation and as stand-ins."""
        reach = {"guided": relaxation.smoothing_reach(self.n_passes), "none": 0}
        return reach.get(self.rule, relaxation.PUBLISHED_SWEEPS) + self.scanner.stride


def _check_region(region: Any, shape: tuple[int, ...]) -> Box:
    region = (slice(None),) * len(shape) if region is None else region
    if isinstance(region, tuple) and len(region) == len(shape):
        pairs = zip(region, shape, strict=True)
        spans = [range(length)[span] for span, length in pairs if isinstance(span, slice)]
        if len(spans) == len(shape) and all(span and span.step == 1 for span in spans):
            return tuple(slice(span.start, span.stop) for span in spans)
    raise ValueError(
        f"region must be {len(shape)} slices that are not empty and have no step, not {region!r}."
    )
