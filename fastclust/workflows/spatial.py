"""Regions and cut-outs, from image files to files."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..image.data.tiles import whole
from ..image.spatial.matting import with_alpha
from ..image.spatial.merging import find_regions
from ..image.spatial.planes import as_planes
from ..io.images import tracing
from ..io.images.labels import Labels
from ..io.images.legend import Class, Legend, hex_colour, number_classes
from ..io.images.overlay import blend, stretch_for, to_rgb
from ..io.images.palette import distinct_palette
from ..io.images.pillow import read_rgb_profile
from ..io.images.read import open_file
from ..io.images.scene import Scene
from ..io.images.write import draft_of, failures_named, image_writer, write_picture
from . import files
from .inputs import open_training_scenes, read_marks
from .plan import Job, Task, are_one_scene, plan
from .summary import Summary

_OUTLINE = np.array([[255, 255, 0]], np.uint8)
_SENSOR_LEVELS = 2**14  # 16-bit values that all stay below it are raw, and too dark unstretched


class Found(NamedTuple):
    """One scene's result. `total` counts its regions, or the pixels of the object."""

    task: Task
    total: int
    background: str | None = None


def write_regions(job: Job, n_regions: int | str, summary: Summary) -> list[Found]:
    found = []
    with _opened(job, summary) as scenes:
        for task, scene in scenes:
            planes = as_planes(scene.image, None, -1, None, job.n_threads)
            labels = find_regions(planes, n_regions, is_map=scene.grid.transform is not None)
            found.append(Found(task, int(labels.max())))
            with ExitStack() as stack:  # no output appears unless all could be written
                for kind, path in task.outputs.items():
                    draft = stack.enter_context(draft_of(path))
                    with failures_named(path, draft):
                        _write_regions(kind, path, draft, scene, labels, job.n_threads)
    return found


def write_cutout(job: Job, box: Any, background: str | None, summary: Summary) -> Found:
    """Write a PNG in which the background is transparent. `background` names its class."""
    from ..image.spatial.cutting import cutout

    if (path := job.outputs["output"]).suffix.lower() != ".png":
        raise ValueError(f"Cannot write {path}. Give a name that ends in .png, for transparency.")
    with _opened(job, summary) as scenes:
        task, scene = next(scenes)
        marks = read_marks(job, task.labels, scene)
        numbered = number_classes((own for layer in marks for own in layer.classes), [])
        strokes = Labels(marks, numbered)[whole(scene.image.shape)]
        outside = _find_background(strokes, numbered, background)
        ranks = 2 * (strokes > 0).view(np.uint8)
        if outside:
            ranks[strokes == numbered[outside].number] = 1
        if not (ranks == 2).any() or not (box or (ranks == 1).any()):
            raise ValueError(
                f"{task.labels[0]} marks fewer than two classes. Paint the object in one colour, "
                "and paint the background in another or give --box."
            )
        is_object = cutout(scene.image, ranks, box=box, n_threads=job.n_threads) == 2
        write_object(path, scene, is_object)
    return Found(task, int(np.count_nonzero(is_object)), str(outside) if outside else None)


def write_object(path: Path, scene: Scene, is_object: np.ndarray) -> None:
    """Write a scene as a PNG that is transparent outside the object."""
    profile = read_rgb_profile(scene.paths[0]) if scene.paths else None
    with draft_of(path) as draft, failures_named(path, draft):
        write_picture(draft, with_alpha(_colours(scene), is_object), None, profile)


def _colours(scene: Scene) -> np.ndarray:
    """Return 8-bit RGB. A 16-bit photograph keeps its tones, and measurements are stretched."""
    pixels = scene.image.crop()
    is_deep = pixels.dtype == np.uint16 and pixels.values.max() >= _SENSOR_LEVELS
    return to_rgb(pixels, (0, 2**16 - 1) if is_deep and scene.grid.transform is None else None)


@contextmanager
def _opened(job: Job, summary: Summary) -> Iterator[Iterator[tuple[Task, Scene]]]:
    opened = [open_file(path, job.n_threads) for path in job.images]
    groups = [opened] if are_one_scene(job, opened) else [[file] for file in opened]
    with files.folders_made(job.outputs):
        tasks = plan(job, [[file.path for file in group] for group in groups], opened)
        yield (
            (task, open_training_scenes(job, [task], [group], summary)[0])
            for task, group in zip(tasks, groups, strict=True)
        )


def _find_background(
    strokes: np.ndarray, numbered: dict[Class, Class], name: str | None
) -> Class | None:
    """Go by the name, or take the lowest number, or else the paint that lies furthest out."""
    if name is not None:
        for own in numbered:
            names = own.number, own.name, own.colour and hex_colour(own.colour)
            if name.lower().lstrip("#") in [str(a).lower().lstrip("#") for a in names if a]:
                return own
        known = ", ".join(map(str, numbered))
        raise ValueError(f"The strokes have no class {name!r}. Give one of these: {known}.")
    if len(numbered) < 2:
        return None
    if all(own.number for own in numbered):
        return min(numbered, key=lambda own: own.number or 0)
    rows, columns = np.nonzero(strokes)
    offsets = np.hypot(rows / strokes.shape[0] - 0.5, columns / strokes.shape[1] - 0.5)
    owners = strokes[rows, columns]
    return max(numbered, key=lambda own: offsets[owners == numbered[own].number].max(initial=0))


def _write_regions(
    kind: str, path: Path, draft: Path, scene: Scene, labels: np.ndarray, n_threads: int | None
) -> None:
    n, grid, image = int(labels.max()), scene.grid, scene.image
    legend = Legend(tuple(range(1, n + 1)), distinct_palette(min(n, 255)))
    if kind == "polygons":
        layer = files.split_name(path)[0]
        with tracing.polygon_writer(draft, layer, grid, legend, False, "region") as write:
            write(whole(labels.shape), labels)
    elif kind == "output":
        shown = legend if n <= len(legend.colours) else None
        with image_writer(draft, grid, legend.dtype, legend=shown, n_threads=n_threads) as write:
            for box, _ in image.blocks():
                write(box, labels[box].astype(legend.dtype))
    else:
        # A picture is seen whole, so its lines must thicken with it.
        stretch, t = stretch_for(image), 1 + (grid.transform is None) * max(grid.shape) // 1500
        with image_writer(draft, grid, np.uint8, is_rgb=True, n_threads=n_threads) as write:
            for block in image.blocks(halo=t):
                own = labels[block.window]
                is_edge = np.zeros(own.shape, bool)
                is_edge[..., t:] = own[..., t:] != own[..., :-t]
                is_edge[..., t:, :] |= own[..., t:, :] != own[..., :-t, :]
                pixels = image.crop(block.core)
                write(block.core, blend(pixels, is_edge[block.inner], _OUTLINE, 1, stretch))
