"""The user's strokes, their files, and the copy of them that outlives the window."""

import hashlib
import os
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import platformdirs

from ..image.data.tiles import whole
from ..io.errors import MAX_CLASSES
from ..io.images.grid import Grid
from ..io.images.labels import Labels, read_marks
from ..io.images.legend import Class, Legend, clean_name, legend_of, number_classes
from ..io.images.palette import distinct_palette
from ..io.images.read import open_file
from ..io.images.scene import Scene
from ..io.images.write import draft_of, failures_named, image_writer


@dataclass(frozen=True, eq=False)
class Strokes:
    """`labels` has each pixel's class or 0, and is never written to. `classes` may lack some."""

    labels: np.ndarray
    classes: dict[int, Class]

    @property
    def painted(self) -> list[int]:
        return np.unique(self.labels[self.labels != 0]).tolist()

    @property
    def legend(self) -> Legend:
        return legend_of(with_classes(self.classes, [*self.painted] or [1]).values())

    def write(self, path: Path, grid: Grid) -> None:
        legend = self.legend
        with (
            draft_of(path) as draft,
            failures_named(path, draft),
            image_writer(draft, grid, legend.dtype, legend=legend) as write,
        ):
            write(whole(grid.shape), self.labels.astype(legend.dtype, copy=False))


def with_classes(classes: dict[int, Class], numbers: list[int]) -> dict[int, Class]:
    """Return `classes` and those of `numbers`, in order. A new one gets a colour that is free."""
    found = {number: Class(number) for number in numbers if number} | classes
    if len(found) > MAX_CLASSES:
        raise ValueError(f"There can be {MAX_CLASSES} classes. Give each kind of thing one.")
    if uncoloured := sorted(number for number, own in found.items() if not own.colour):
        taken = {own.colour for own in found.values()}
        free = (c for c in map(tuple, distinct_palette(len(found)).tolist()) if c not in taken)
        found |= {number: replace(found[number], colour=next(free)) for number in uncoloured}
    return dict(sorted(found.items()))


def read_strokes(path: Path, scene: Scene, class_field: str | None = None) -> Strokes:
    """Read anything that ``fastclust segment`` takes as labels."""
    marks = read_marks(path, scene, class_field, None)
    numbered = number_classes(marks.classes, [])
    classes = {own.number or 0: own for own in numbered.values()}
    return Strokes(Labels([marks], numbered)[whole(scene.grid.shape)], with_classes(classes, []))


class Backup:
    """Keeps the latest strokes on an image, which it knows by a checksum of its pixels.

    Each version is a new file, and removes only this window's last one, which it grew from. So
    neither another window nor a fresh start can replace strokes.
    """

    def __init__(self, pixels: np.ndarray) -> None:
        checksum = hashlib.sha256(repr(pixels.shape).encode())
        checksum.update(np.ascontiguousarray(pixels).data)
        root = os.environ.get("FASTCLUST_STROKES") or platformdirs.user_data_dir("fastclust", False)
        self.folder = Path(root, f"strokes-{checksum.hexdigest()[:16]}")
        self.path: Path | None = None

    def newest(self) -> Path | None:
        return max(self.folder.glob("*.ome.tif"), default=None)

    def keep(self, strokes: Strokes) -> None:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        path = self.folder / f"{time.time_ns()}-{os.getpid()}.ome.tif"
        strokes.write(path, Grid(strokes.labels.shape))
        if self.path and self.path != path:
            self.path.unlink(missing_ok=True)
        self.path = path


def read_backup(path: Path) -> Strokes:
    """Read the numbers as they are, where `read_strokes` guesses what a paint program meant."""
    file = open_file(path)
    labels = np.array(file.read(whole(file.grid.shape), [0]).values[..., 0])
    colours = dict(enumerate([] if file.colours is None else map(tuple, file.colours.tolist())))
    numbers = {*Strokes(labels, {}).painted, *file.class_names}
    classes = {n: Class(n, clean_name(file.class_names.get(n)), colours.get(n)) for n in numbers}
    return Strokes(labels, with_classes(classes, [1, 2] * (len(classes) < 2)))
