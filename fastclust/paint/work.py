"""Open the image, segment it from the strokes, and save. Nothing here needs a window."""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import fastclust

from ..image.data.source import ImageSource, as_source
from ..image.data.tiles import Box, whole
from ..io.images.legend import legend_of
from ..io.images.read import open_file
from ..io.images.scene import Scene, are_bands
from ..workflows.files import Names, list_images
from ..workflows.inputs import open_training_scenes
from ..workflows.labelling import Result, write_result
from ..workflows.plan import Job, Task
from ..workflows.record import Record
from ..workflows.spatial import write_object
from ..workflows.summary import Summary
from .strokes import Strokes

# The image, its strokes and its result all lie in memory, and each stroke labels it anew.
MAX_PIXELS, MAX_BYTES = 200_000_000, 4_000_000_000
_DEEP_STACK = 64  # one slice needs some 25 around it, so with fewer it is hardly quicker than all


class Watcher(NamedTuple):
    """Gets the labels of a large image in parts, a stack's `slice` first. `show` may raise."""

    slice: int
    show: Callable[[Box, np.ndarray], None]


class Segmented(NamedTuple):
    """A cut-out has a `background`, and neither a confidence nor a model."""

    labels: np.ndarray
    confidence: np.ndarray | None = None
    model: Any = None
    background: int | None = None


def open_scene(names: Names, bands: str | None = None, nodata: float | None = None) -> Scene:
    """Read an image, or the files of its bands, as ``fastclust segment`` does."""
    paths = list_images(names)
    files = [open_file(path) for path in paths]
    if len(files) > 1 and not are_bands(files):
        raise ValueError(f"These {len(files)} files are not the bands of one image. Give just one.")
    job, task = Job(paths, {}, bands=bands, nodata=nodata), Task(paths, {}, [], [], [])
    scene = open_training_scenes(job, [task], [files], Summary())[0]
    return replace(scene, image=in_memory(scene.image))


def check_size(shape: tuple[int, ...], n_bytes: int) -> None:
    if math.prod(shape) > MAX_PIXELS or n_bytes > MAX_BYTES:
        raise ValueError(
            f"Painting takes images of up to {MAX_PIXELS:,} pixels and {MAX_BYTES:,} bytes. "
            "Paint on a part, save the model, and give the whole to fastclust predict."
        )


def in_memory(image: ImageSource) -> ImageSource:
    check_size(image.shape, math.prod(image.shape) * image.n_channels * image.dtype.itemsize)
    return replace(as_source(image.crop()), spacing=image.spacing, is_loaded=True)


def segment(
    scene: Scene, strokes: Strokes, is_cutout: bool, watcher: Watcher | None = None
) -> Segmented | None:
    """Return None until two classes are painted where the image has data."""
    mask = scene.image.crop().mask
    seen = strokes if mask is None else replace(strokes, labels=strokes.labels * mask)
    if len(painted := seen.painted) < 2:
        return None
    if is_cutout:
        names = {(own.name or "").lower(): number for number, own in strokes.classes.items()}
        background = names["background"] if names.get("background") in painted else painted[0]
        return Segmented(fastclust.cutout(scene.image, strokes.labels), background=background)
    model = fastclust.ImageSegmenter().fit(scene.image, strokes.labels)
    image, shape = scene.image, scene.grid.shape
    if watcher and len(shape) == 3 and shape[0] >= _DEEP_STACK:
        box = (slice(watcher.slice, watcher.slice + 1), *whole(shape[1:]))
        watcher.show(box, model.predict(image, labels=strokes.labels, region=box))
    labels, confidence = np.empty(shape, model.classes_.dtype), np.empty(shape, np.float32)
    for box, *found in model.predict_blocks(image, labels=strokes.labels, return_confidence=True):
        labels[box], confidence[box] = found
        if watcher and image.is_large:
            watcher.show(box, found[0])
    return Segmented(labels, confidence, model)


def save(
    scene: Scene, nodata: float | None, strokes: Strokes, is_cutout: bool, folder: Path
) -> tuple[Path, list[str]]:
    """Write the strokes and all that follows from them to a new folder, and name the files.

    `folder` gets a number if it exists. The strokes go first, and stay if the rest fails.
    """
    grid, legend = scene.grid, strokes.legend
    suffix = {"nifti": ".nii.gz", "imagej": ".tif", "raster": ".tif"}.get(grid.kind, ".ome.tif")
    if grid.kind == "picture" and legend.dtype == np.uint8:
        suffix = ".png"
    with _new_folder(folder) as folder:
        strokes.write(folder / f"strokes{suffix}", grid)
    try:
        if found := segment(scene, strokes, is_cutout):
            present = found.model.classes_.tolist() if found.model else strokes.painted
            legend = legend_of(own for own in legend.classes if own.number in present)
            outputs = {"output": folder / f"labels{suffix}"}
            if found.model:
                outputs["confidence"] = folder / f"confidence{suffix}"
                Record(legend, scene.bands, scene.n_bands, nodata).keep_with(found.model)
                fastclust.save(found.model, folder / "model.fcl")
            elif len(grid.shape) == 2:
                is_object = (found.labels != found.background) & (found.labels != 0)
                write_object(folder / "cutout.png", scene, is_object)
            blocks = [(whole(grid.shape), found.labels, found.confidence)]
            write_result(Result(blocks, legend), scene, outputs, time.perf_counter())
    except (ValueError, OSError, MemoryError) as error:
        raise ValueError(f"The strokes are saved in {folder}, but not all else. {error}") from error
    return folder, sorted(path.name for path in folder.iterdir() if path.suffix != ".xml")


@contextmanager
def _new_folder(first: Path) -> Iterator[Path]:
    """Make a folder that did not exist, and remove it if nothing gets written there."""
    try:
        first.parent.mkdir(parents=True, exist_ok=True)
        for number in itertools.count(1):
            folder = first if number == 1 else first.with_name(f"{first.name}-{number}")
            with suppress(FileExistsError):
                folder.mkdir()
                break
    except OSError as error:
        raise ValueError(
            f"Cannot save in {first.parent}: {error.strerror}. Choose another folder."
        ) from error
    try:
        yield folder
    finally:
        with suppress(OSError):
            folder.rmdir()
