"""Classify and relax an image tile by tile, with the result that one tile would give."""

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._core.data.rows import as_rows
from ..._core.distance.nearest import find_labels
from ..._core.runtime.progress import steps
from ..._core.runtime.workers import run_each
from ...classify.base import decide
from ...classify.prototypes import PrototypeClassifier
from .. import relaxation, ridges
from ..data import planes
from ..data.pixels import Pixels
from ..data.scene import Scene, Window
from ..data.strokes import RUN
from ..data.tiles import Box, Tile, corner, placed, shape_of, widen, within
from . import votes
from .extractor import Extractor
from .familiarity import Familiarity
from .features import subsample
from .network import Network

MARKED, UNFAMILIAR = np.uint8(1), np.uint8(2)
_SUBSAMPLING_TOLERANCE = 0.7  # a pixel further from all grid pixels, in deviations, is classified
_SURE = 0.99  # from this probability up to 1, smoothing fades out
_BRIDGE_LEAD = 1.01  # a pixel that closes a gap in a line wins, but barely
_CHUNK_VALUES = 1 << 19


class Layers(NamedTuple):
    """Results by pixel. `flags` has the bits MARKED and UNFAMILIAR. Those not wanted are None."""

    labels: Any
    flags: Any
    confidence: Any = None
    probabilities: Any = None

    def crop(self, box: Box) -> "Layers":
        return Layers(*(layer if layer is None else layer[box] for layer in self))


class Labeller(NamedTuple):
    """`models` holds the classifier, then the reference of a published `rule` if there is one.

    They take the extractor's features or, with `reads_bands`, the image's own channels.
    """

    scene: Scene
    extractor: Extractor
    models: list[Any]
    multilevel: Any
    familiarity: Familiarity | None
    classes: np.ndarray
    narrow_classes: tuple[int, ...]
    reads_bands: bool
    rule: str
    n_passes: int
    verbose: int

    @property
    def halo(self) -> int:
        """How far away a pixel can affect another's label, but for `min_size`."""
        return self._margin + self._reach + self.extractor.stride

    def tiles(self, shape: tuple[int, ...]) -> list[Tile]:
        return self.extractor.split(shape, self._margin + self._reach, len(self.classes))

    def new_layers(
        self, shape: tuple[int, ...], confidence: bool, probabilities: bool, zeros: Any = np.zeros
    ) -> Layers:
        return Layers(
            zeros(shape, self.classes.dtype),
            zeros(shape, np.uint8),
            zeros(shape, np.float32) if confidence else None,
            zeros((*shape, len(self.classes)), np.float32) if probabilities else None,
        )

    def fill(self, out: Layers, pixels: Pixels, block: Tile) -> set[float]:
        """Label a block's core from its window's `pixels`, into zeros. Return any fill values."""
        grid = self.extractor.grid
        tiles = [
            Tile(core, widen(self._classified_box(core, pixels), self._reach, grid, pixels.shape))
            for core in self._cores(pixels, block.inner)
        ]
        is_in_blocks = shape_of(block.core) != self.scene.shape
        n_workers, n_threads = self.extractor.workers(tiles, len(self.classes), is_in_blocks)
        worker, fills = self if n_workers == 1 else self.with_threads(n_threads), set[float]()

        def parts() -> Iterator[tuple[Layers, Window, Box, Box]]:
            """Only the caller's thread reads labels, which may lie in an open file."""
            for i in steps(len(tiles), "tiles", self.verbose):
                core, box = tiles[i]
                window = self.scene.window(pixels.crop(box), placed(box, block.window), n_threads)
                fills.update(window.fills)
                part = out.crop(within(core, block.inner))
                classified = self._classified_box(core, pixels)
                yield part, window, within(classified, box), within(core, classified)

        run_each(lambda part: worker._fill_tile(*part), parts(), n_workers)
        return fills

    def with_threads(self, n_threads: int) -> "Labeller":
        return self._replace(
            extractor=self.extractor._replace(n_threads=n_threads),
            models=[with_threads(model, n_threads) for model in self.models],
            multilevel=self.multilevel and with_threads(self.multilevel, n_threads),
        )

    def _classified_box(self, core: Box, pixels: Pixels) -> Box:
        return widen(core, self._margin, self.extractor.stride, pixels.shape)

    def _is_by_pixel(self, out: Layers, window: Window) -> bool:
        """Tell whether only labels are wanted, and each depends on its pixel's channels alone."""
        more = self.multilevel, self.familiarity, self.scene.extra, window.marks, *out[2:]
        is_alone = self.reads_bands and self.rule == "none" and self.extractor.stride == 1
        is_nearest = isinstance(self.models[0], PrototypeClassifier)
        return is_alone and is_nearest and all(part is None for part in more)

    def _fill_by_pixel(self, labels: np.ndarray, pixels: Pixels) -> None:
        rows = pixels.values.reshape(-1, pixels.n_channels)
        table = as_rows(rows if pixels.mask is None else rows.compress(pixels.mask.ravel(), axis=0))
        model = self.models[0]  # plain clustering's, which measures in the image's units
        ids = find_labels(table, model.prototypes_.astype(table.dtype), self.extractor.n_threads)
        found = self.classes.repeat(model.prototype_counts_).take(ids)
        if pixels.mask is None:
            labels[...] = found.reshape(labels.shape)
        else:
            labels[pixels.mask] = found

    def _cores(self, pixels: Pixels, region: Box) -> Iterator[Box]:
        """Yield the tiles of a region, each cut down to where it has data."""
        if (used := _with_data(pixels, region)) is not None:
            for tile in self.tiles(shape_of(used)):
                if (core := _with_data(pixels, placed(tile.core, used))) is not None:
                    yield core

    def _fill_tile(self, out: Layers, window: Window, box: Box, core: Box) -> None:
        """Label `core`, a part of the window's `box`, all of which is classified and relaxed."""
        if not (own := window.pixels.crop(placed(core, box))).n_valid:
            return
        if self._is_by_pixel(out, window):
            self._fill_by_pixel(out.labels, own)
            return
        n_threads, n_classes = self.extractor.n_threads, len(self.classes)
        supports, familiarity, places = self._supports(window, box)
        supports, places = supports[:, *core], places[core]
        planes.decide(supports, self.classes, out.labels, n_threads)
        shares = [layer for layer in out[2:] if layer is not None]
        if out.confidence is not None:
            out.confidence[...] = supports.max(axis=0) / np.maximum(supports.sum(axis=0), 1e-30)
        if out.probabilities is not None:
            planes.normalise(supports, out.probabilities, n_threads)
        if familiarity is not None:
            if familiarity.min() < 0.5:
                out.flags[...] = (UNFAMILIAR * (familiarity < 0.5)).take(places)
            for layer in shares:
                kept = familiarity.take(places)[..., *[None] * (layer.ndim - places.ndim)]
                layer += (1 - kept) * (1 / n_classes - layer)
        if window.marks is not None:
            self._obey(out, window.marks[box][core])
        if window.pixels.mask is not None:
            is_blank = places < 0
            for layer in (out.labels, out.flags, *shares):
                layer[is_blank] = 0

    def _obey(self, out: Layers, marks: np.ndarray) -> None:
        at = np.unravel_index(np.flatnonzero(marks != 0), marks.shape)
        out.labels[at], out.flags[at] = self.classes[self._codes(marks[at])], MARKED
        if out.confidence is not None:
            out.confidence[at] = 1
        if out.probabilities is not None:
            out.probabilities[at] = marks[at][:, None] == self.classes

    def _codes(self, marks: np.ndarray) -> np.ndarray:
        codes = np.searchsorted(self.classes, marks).clip(max=len(self.classes) - 1)
        if (is_unknown := self.classes[codes] != marks).any():
            raise ValueError(
                f"labels has the class {marks[is_unknown][0]}, which the segmenter does not know. "
                "Fit it again with these labels."
            )
        return codes

    def _supports(self, window: Window, box: Box) -> tuple[np.ndarray, Any, np.ndarray]:
        """Return a box's relaxed supports by class.

        Also return the familiarity of the pixels that were classified, and each pixel's among them.
        """
        extractor, pixels, n_threads = self.extractor, window.pixels, self.extractor.n_threads
        colours, mask = extractor.colours(pixels), pixels.crop(box).mask
        positions, places = subsample(
            colours, pixels.mask, box, extractor.stride, _SUBSAMPLING_TOLERANCE, n_threads
        )
        count, codes = len(positions), np.empty(0)
        if window.marks is not None and self.rule == "guided":
            voters = votes.voters(window.marks, window.box)
            positions, codes = np.append(positions, voters), self._codes(window.marks.take(voters))
        supports = self._classify(window, colours, positions)
        familiarity, own_colours = None, np.empty(0)
        if self.familiarity is not None or len(codes):
            own_colours = colours.reshape(-1, colours.shape[-1]).take(positions, axis=0)
        if self.familiarity is not None:
            familiarity = self.familiarity.of(own_colours[:count], n_threads)

        if self.rule == "guided":
            start = supports[0]
            if len(codes):
                start = votes.add_votes(
                    start, own_colours, positions, codes, self._is_narrow, pixels.shape,
                    extractor.aspect, n_threads,
                )  # fmt: skip
            return self._smooth(start, colours[box], mask, places), familiarity, places
        supports = supports.take(places, axis=2, mode="wrap")
        if self.rule != "none":  # a test for convergence would depend on the tile
            supports = relaxation.sweep(
                self.rule,
                supports[0],
                supports[-1],
                mask,
                relaxation.PUBLISHED_SWEEPS,
                0,
                n_threads,
            )[None]
        return supports[0], familiarity, places

    def _classify(self, window: Window, colours: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Return supports[model, class, position]."""
        pixels, models = window.pixels, self.models
        read = pixels.at if self.reads_bands else self.extractor.pyramid(colours, pixels.mask).rows
        supports = np.empty((len(models), len(self.classes), len(positions)), np.float32)
        step = _CHUNK_VALUES // models[0].n_features_in_ + 1
        for start in range(0, len(positions), step):
            rows = read(chunk := positions[start : start + step])
            if self.scene.extra is not None:
                indices = np.unravel_index(chunk, pixels.shape) + corner(window.box)
                rows = np.hstack([rows, self.scene.extra_at(indices)])
            for out, model in zip(supports, models, strict=True):
                out[:, start : start + step] = model.predict_proba(rows).T
        if self.multilevel is not None:  # a block's class gets half, so it wins in all its pixels
            winners = self.multilevel.predict(pixels.values, mask=pixels.mask).take(positions)
            supports = (supports + np.equal.outer(self.classes, winners).astype(np.float32)) / 2
        return supports

    def _smooth(
        self, supports: np.ndarray, guide: np.ndarray, mask: np.ndarray | None, places: np.ndarray
    ) -> np.ndarray:
        """Apply the guided rule, but leave narrow classes alone, and pixels that are sure."""
        n_threads, aspect = self.extractor.n_threads, self.extractor.aspect
        if len(self.narrow_classes) == len(self.classes):
            return supports.take(places, axis=1, mode="wrap")
        smoothed = relaxation.smooth(
            supports, guide, mask, self.n_passes, n_threads, places, aspect
        )
        kept = np.zeros(supports.shape[1], np.float32)
        if isinstance(self.models[0], Network):  # the other classifiers are sure of nearly all
            kept = ((supports.max(axis=0) - _SURE) / (1 - _SURE)).clip(0, 1)
            if (stride := self.extractor.stride) > 1:  # copies of grid pixels would show as steps
                on_grid = places[(slice(None, None, stride),) * places.ndim]
                kept[on_grid[on_grid >= 0]] = 0
        if self.narrow_classes:
            winners = decide(supports, n_threads)
            kept[self._is_narrow.take(winners)] = 1
        if kept.any():
            planes.restore(smoothed, supports, kept, places, n_threads)
        if self.narrow_classes and places.ndim == 2:
            for code in np.flatnonzero(self._is_narrow):
                # The place -1, of a pixel without data, reads the padding.
                own, is_won = (
                    np.pad(supports[code], (0, 1)),
                    np.pad(winners == code, (0, 1)),
                )
                at = ridges.bridges(own.take(places), is_won.take(places))
                smoothed[code][at] = _BRIDGE_LEAD * smoothed[:, *at].max(axis=0)
        return smoothed

    @property
    def _is_narrow(self) -> np.ndarray:
        return np.isin(self.classes, self.narrow_classes)

    @property
    def _margin(self) -> int:
        """How far around a tile pixels are classified, for relaxation and for upsampling."""
        reach = {"guided": relaxation.smoothing_reach(self.n_passes), "none": 0}
        if self.narrow_classes and len(self.scene.shape) == 2:
            reach["guided"] = max(reach["guided"], ridges.REACH)
        return reach.get(self.rule, relaxation.PUBLISHED_SWEEPS) + self.extractor.stride

    @property
    def _reach(self) -> int:
        """How far around the classified pixels their features and the marks that vote depend."""
        if self.scene.strokes is None and self.scene.labels is None:
            return self.extractor.reach
        radius = votes.RADII[len(self.scene.shape)] if self.rule == "guided" else 0
        return radius + max(self.extractor.reach, RUN + 1)


def with_threads(model: Any, n_threads: int | None) -> Any:
    """Return a shallow copy of a model that uses this many threads, as do those within it."""
    model = copy.copy(model)
    model.n_threads = n_threads
    if hasattr(model, "estimators_"):
        model.estimators_ = [with_threads(member, n_threads) for member in model.estimators_]
    return model


def _with_data(pixels: Pixels, box: Box) -> Box | None:
    """Return the smallest part of a box that has all of its data, or None if it has none."""
    if pixels.mask is None:
        return box
    mask, spans = pixels.mask[box], []
    for _ in box:
        if not len(used := np.flatnonzero(mask.reshape(len(mask), -1).any(axis=1))):
            return None
        spans.append(slice(int(used[0]), int(used[-1]) + 1))
        mask = np.asarray(mask.any(axis=0))
    return placed(tuple(spans), box)
