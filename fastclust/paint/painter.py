"""The layers of one image's strokes and result, which a background thread keeps in step."""

from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from napari.utils import Colormap, DirectLabelColormap
from qtpy.QtCore import QCoreApplication, QObject, Qt, Signal

import fastclust

from ..image.data.tiles import Box
from ..io.images.legend import clean_name
from ..io.images.scene import Scene
from . import work
from .strokes import Backup, Strokes, with_classes

_DOUBT = Colormap([[1, 0, 1, 1], [1, 0, 1, 0]], name="doubt")  # magenta, fading to clear
_TOO_FEW = "Paint each class where the image has data. The result appears once there are two."
_DIMMED = (0, 0, 0, 1)
_BRUSHES_ACROSS = 80  # the brush starts this many times narrower than the image


class Painter(QObject):
    """Adds the layers "result", "confidence" and "strokes" at `place` in a viewer.

    The threads see only copies of the strokes, and only the user changes that layer.
    """

    said = Signal(str)
    noted = Signal(str)
    failed = Signal(str)
    classes_changed = Signal()
    updated = Signal()
    _later = Signal(object)  # calls a function in the window's thread

    def __init__(
        self, viewer: Any, scene: Scene, place: dict[str, Any], nodata: float | None = None
    ) -> None:
        super().__init__()
        self.viewer, self.scene, self.nodata = viewer, scene, nodata
        self.is_cutout, self.saved = False, list[Path]()
        self.save_error: str | None = None  # the window may close before it can show this
        self.backup = Backup(scene.image.crop().values)
        self._solver, self._keeper = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._solving: Future | None = None
        self._n_asked = 0
        self._background: int | None = None
        self._later.connect(self._call, Qt.ConnectionType.QueuedConnection)
        if application := QCoreApplication.instance():
            application.aboutToQuit.connect(self.finish)
        self._solver.submit(lambda: (fastclust.ImageSegmenter, fastclust.cutout))  # slow imports

        blank = np.zeros(scene.grid.shape, np.uint8)
        self.strokes = Strokes(blank, with_classes({}, [1, 2]))
        self.result = viewer.add_labels(blank.copy(), name="result", opacity=0.4, **place)
        self.result.editable = False
        self.confidence = viewer.add_image(
            np.broadcast_to(np.float32(1), blank.shape), name="confidence", rgb=False,
            colormap=_DOUBT, contrast_limits=(0.5, 1), visible=False, **place,
        )  # fmt: skip
        self.layer = viewer.add_labels(blank.copy(), name="strokes", opacity=1, **place)
        self.layer.brush_size = max(2, max(blank.shape[-2:]) // _BRUSHES_ACROSS)
        # Undo gives only `set_data`, and `paint` may come before the pixels change. The lambda
        # keeps this object alive, and the strokes backed up, after its panel is closed.
        for event in self.layer.events.paint, self.layer.events.set_data:
            event.connect(lambda _: self._later.emit(self._follow))
        self.layer.events.selected_label.connect(self._list_selected)
        self._recolour()
        self.pick(1)

    def pick(self, number: int) -> None:
        """Take up the brush for a class, and bring back any layer that was deleted."""
        for layer in self.result, self.confidence, self.layer:
            if layer not in self.viewer.layers:
                self.viewer.add_layer(layer)
        self.viewer.layers.selection.active = self.layer
        self.layer.visible, self.layer.selected_label, self.layer.mode = True, number, "paint"

    def rename(self, number: int, name: str) -> None:
        if (own := self.strokes.classes.get(number)) and own.name != clean_name(name):
            renamed = {number: replace(own, name=clean_name(name))}
            self.strokes = replace(self.strokes, classes=self.strokes.classes | renamed)
            self.classes_changed.emit()
            self._back_up()
            if self.is_cutout:  # a name can make a class the background
                self._solve()

    def set_cutout(self, is_cutout: bool) -> None:
        self.is_cutout = is_cutout
        self._solve()

    def start_from(self, strokes: Strokes | None) -> None:
        """Replace the strokes. Those until now stay in their backup."""
        self._follow()
        self._keeper.submit(setattr, self.backup, "path", None).result()
        strokes = strokes or Strokes(np.zeros(self.scene.grid.shape, np.uint8), {})
        self.strokes = replace(strokes, classes=strokes.classes or with_classes({}, [1, 2]))
        self.layer.selected_label = 1  # the last one may not fit the new dtype
        self.layer.data = strokes.labels.copy()
        self.pick(min(self.strokes.classes))
        self._recolour()
        self._back_up()
        self._solve()

    def save(self, folder: Path) -> None:
        self._follow()
        self.said.emit("Saving…")
        job = partial(self._save, self.strokes, self.is_cutout, folder)
        self._submit(self._solver, job, self.said.emit)

    def finish(self) -> None:
        """Wait until the strokes are backed up, and whatever is being saved is whole."""
        self._follow()
        if self._solving:
            self._solving.cancel()
        for thread in self._keeper, self._solver:
            thread.submit(int).result()

    def _call(self, function: Callable[[], None]) -> None:
        try:
            function()
        except ValueError as error:
            self.failed.emit(str(error))

    def _submit(self, thread: ThreadPoolExecutor, job: Any, then: Any = None) -> Future:
        def run() -> None:
            try:
                found = job()
            except CancelledError:
                pass
            except Exception as error:
                message = str(error) or type(error).__name__
                self._later.emit(partial(self.failed.emit, message))
            else:
                if then:
                    self._later.emit(partial(then, found))

        return thread.submit(run)

    def _follow(self) -> None:
        if not np.array_equal(self.layer.data, self.strokes.labels):
            self.strokes = replace(self.strokes, labels=np.array(self.layer.data))
            self._back_up()
            self._solve()

    def _solve(self) -> None:
        if self._solving:
            self._solving.cancel()  # only if it is still waiting its turn
        self.said.emit("Updating…")
        self._n_asked += 1
        in_view = round(self.layer.world_to_data(self.viewer.dims.point)[0])
        in_view = min(max(in_view, 0), len(self.layer.data) - 1)
        watcher = work.Watcher(in_view, partial(self._pass_on, self._n_asked))
        job = partial(work.segment, self.scene, self.strokes, self.is_cutout, watcher)
        self._solving = self._submit(self._solver, job, partial(self._show, self._n_asked))

    def _pass_on(self, turn: int, box: Box, labels: np.ndarray) -> None:
        self._later.emit(partial(self._show_part, box, labels))
        if turn != self._n_asked:
            raise CancelledError  # a newer stroke is waiting

    def _show_part(self, box: Box, labels: np.ndarray) -> None:
        shown = self.result.data.astype(
            np.promote_types(self.result.dtype, labels.dtype), copy=False
        )
        shown[box] = labels
        self.result.data, self.result.editable = shown, False

    def _back_up(self) -> None:
        self._submit(self._keeper, partial(self._keep, self.strokes))

    def _keep(self, strokes: Strokes) -> None:
        if strokes.labels is not self.strokes.labels:
            return  # newer strokes are in the queue
        try:
            self.backup.keep(strokes)
        except (ValueError, OSError) as error:
            message = f"The strokes have no backup, so save them before you close. {error}"
            self._later.emit(partial(self.noted.emit, message))

    def _save(self, strokes: Strokes, is_cutout: bool, folder: Path) -> str:
        self.save_error = None
        try:
            folder, names = work.save(self.scene, self.nodata, strokes, is_cutout, folder)
        except Exception as error:
            self.save_error = str(error) or type(error).__name__
            raise
        self.saved.append(folder)
        return f"Saved {', '.join(names)} in {folder}"

    def _show(self, turn: int, found: work.Segmented | None) -> None:
        labels = found.labels if found else np.zeros_like(self.result.data)
        self.result.data, self.result.editable = labels, False
        if found and found.confidence is not None:
            found.confidence[labels == 0] = 1  # no data, so no doubt
            self.confidence.data = found.confidence
        else:
            self.confidence.data = np.broadcast_to(np.float32(1), labels.shape)
        if (background := found.background if found else None) != self._background:
            self._background = background
            self._recolour()
        self._list(self.strokes.painted)
        if turn == self._n_asked:
            self.said.emit("Paint where the result is wrong." if found else _TOO_FEW)
            self.updated.emit()

    def _list_selected(self) -> None:
        self._call(partial(self._list, [self.layer.selected_label]))
        self.classes_changed.emit()

    def _list(self, numbers: list[int]) -> None:
        if {0, *self.strokes.classes}.issuperset(numbers):
            return
        self.strokes = replace(self.strokes, classes=with_classes(self.strokes.classes, numbers))
        self._recolour()

    def _recolour(self) -> None:
        colours: dict[int | None, Any] = {None: "white", 0: "transparent"}
        for number, own in self.strokes.classes.items():
            colours[number] = np.append(own.colour or (), 255) / 255
        self.layer.colormap = DirectLabelColormap(color_dict=colours)
        if self._background:  # a cut-out shows its objects as they are, and dims the rest
            colours = {None: "transparent", self._background: _DIMMED}
        self.result.colormap = DirectLabelColormap(color_dict=colours)
        self.result.opacity = 0.75 if self._background else 0.4
        self.classes_changed.emit()
