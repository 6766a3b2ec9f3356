"""The plugin's panel in napari's window."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import napari
import numpy as np
from magicgui import widgets
from magicgui.types import FileDialogMode
from napari.layers import Image
from napari.utils.notifications import show_error
from qtpy.QtCore import Qt, QTimer
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QFileDialog, QSizePolicy

from ..io.images.scene import Scene
from . import images, work
from .painter import Painter
from .strokes import Strokes, read_backup, read_strokes

_LIST_HEIGHT = 130
_LAYOUT_MS = 200  # by then the panel has taken its share of the window


class Panel(widgets.Container):
    """Asks for an image, and then holds the controls of its `painter`."""

    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__(labels=False)
        # napari hands plugins a proxy, which would wrap each layer and array in another.
        self.viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self.painter: Painter | None = None
        self.goal = widgets.RadioButtons(choices=["Classes", "Cut-out"], orientation="horizontal")
        self.goal.value = "Classes"
        self.classes = widgets.Select(allow_multiple=False, tooltip="The class that you paint")
        self.classes.native.setFixedHeight(_LIST_HEIGHT)  # or the buttons move with each message
        self.class_name = widgets.LineEdit()
        self.class_name.native.setPlaceholderText("Name this class")
        self.doubt = widgets.CheckBox(text="Show low confidence in magenta")
        self.folder = widgets.FileEdit(
            mode=FileDialogMode.EXISTING_DIRECTORY, tooltip="Each save makes a new folder in here"
        )
        self.note, self.status = _text(), _text()
        self._image_name = "image"
        self._choosing = widgets.Container(labels=False, widgets=[
            self._button("Open an image file…", lambda: self._ask("Open an image", self.open_file)),
            self._button("Use the selected layers", self.use_layers),
        ])  # fmt: skip
        self._painting = widgets.Container(labels=False, visible=False, widgets=[
            self.goal, _text("Click a class, and paint a few strokes on it in the image."),
            self.classes, self.class_name, self._button("Add a class", self.add_class), self.doubt,
            _text("Save in:"), self.folder, self._button("Save", self.save),
            self._button("Open strokes…", lambda: self._ask("Open strokes", self.open_strokes)),
            self._button("Clear the strokes", self.start_from),
        ])  # fmt: skip
        self.extend([self._choosing, self._painting, self.status, self.note])
        self._painting.hide()
        self.native.layout().addStretch(1)

    def open_file(self, path: Path) -> None:
        self.open_scene(work.open_scene(path))

    def open_scene(
        self, scene: Scene, strokes: Strokes | None = None, nodata: float | None = None
    ) -> None:
        layer = images.show_scene(self.viewer, scene)
        self._start(scene, layer, images.name_of(scene), strokes, nodata)

    def use_layers(self) -> None:
        """Paint on the selected image layers, which are the channels of one image."""
        present = [layer for layer in self.viewer.layers if isinstance(layer, Image)]
        layers = [layer for layer in present if layer in self.viewer.layers.selection]
        if not (layers := layers or present[:1] * (len(present) == 1)):
            raise ValueError("Select an image in the list of layers, or open a file.")
        if path := images.file_of(layers):
            self.open_file(path)
            layers[0].visible = False
        else:
            name = "".join(c if c.isalnum() else "-" for c in layers[0].name)
            self._start(images.scene_of(layers), layers[0], name)

    def open_strokes(self, path: Path) -> None:
        assert self.painter
        is_backup = path.parent == self.painter.backup.folder
        self.start_from(read_backup(path) if is_backup else read_strokes(path, self.painter.scene))

    def start_from(self, strokes: Strokes | None = None) -> None:
        assert self.painter
        self.painter.finish()
        backup, is_blank = self.painter.backup, not self.painter.strokes.painted
        if is_blank and backup.path:  # the note may name the strokes that were just cleared
            self.painter.start_from(strokes)
            return
        earlier = backup.path or backup.newest()
        self.painter.start_from(strokes)
        self._note(f"Your earlier strokes are kept in {earlier}" if earlier else "")

    def add_class(self) -> None:
        assert self.painter
        classes = self.painter.strokes.classes
        number = max(classes) + 1
        if number > np.iinfo(self.painter.layer.data.dtype).max:  # masks often mark with 255
            number = next(n for n in range(1, number + 1) if n not in classes)
        self.painter.pick(number)

    def save(self) -> None:
        assert self.painter
        folder = Path(os.path.expanduser(str(self.folder.value)))
        self.painter.save(folder / f"{self._image_name}-painted")

    def reset_choices(self, *_: Any) -> None:
        """napari calls this when the layers change, and it would empty the list of classes."""

    def _start(
        self,
        scene: Scene,
        layer: Image,
        name: str,
        strokes: Strokes | None = None,
        nodata: float | None = None,
    ) -> None:
        painter = self.painter = Painter(self.viewer, scene, images.place_of(layer), nodata)
        self._image_name = name
        self.folder.value = scene.paths[0].absolute().parent if scene.paths else Path.cwd()
        painter.said.connect(self._say)
        painter.noted.connect(self._note)
        painter.failed.connect(self._complain)
        painter.classes_changed.connect(self._list_classes)
        self.goal.changed.connect(self._set_goal)
        self.classes.native.clicked.connect(lambda at: painter.pick(self.classes.choices[at.row()]))
        self.class_name.changed.connect(lambda n: painter.rename(painter.layer.selected_label, n))
        self.doubt.changed.connect(partial(setattr, painter.confidence, "visible"), max_args=1)
        self._choosing.hide()
        self._painting.show()
        self._list_classes()
        QTimer.singleShot(_LAYOUT_MS, self.viewer.reset_view)
        if strokes:
            self.start_from(strokes)
        elif newest := painter.backup.newest():
            self._guarded(lambda: painter.start_from(read_backup(newest)))
            if painter.strokes.painted:
                self._note("Your last strokes on this image are back.")

    def _set_goal(self, goal: str) -> None:
        assert self.painter
        self.doubt.enabled = goal == "Classes"
        self.painter.set_cutout(goal == "Cut-out")
        self._list_classes()

    def _list_classes(self) -> None:
        assert self.painter
        classes, selected = self.painter.strokes.classes, self.painter.layer.selected_label
        names = [own.name or "" for own in classes.values()]
        if self.painter.is_cutout and "background" not in map(str.lower, names):
            names = [f"{name} ({'object' if i else 'background'})" for i, name in enumerate(names)]
        rows = zip(classes, names, strict=True)
        self.classes.choices = []  # or magicgui moves a renamed class to the end
        self.classes.choices = [(f"{n}: {name.strip() or 'unnamed'}", n) for n, name in rows]
        for row, own in enumerate(classes.values()):
            swatch = QPixmap(16, 16)
            swatch.fill(QColor(*own.colour or ()))
            (icon := QIcon(swatch)).addPixmap(swatch, QIcon.Mode.Selected)  # or Qt tints it
            self.classes.native.item(row).setIcon(icon)
        if selected in classes:
            self.classes.value = selected
            if (classes[selected].name or "").split() != self.class_name.value.split():
                self.class_name.value = classes[selected].name or ""

    def _button(self, text: str, action: Callable[[], Any]) -> widgets.PushButton:
        button = widgets.PushButton(text=text)
        button.changed.connect(lambda: self._guarded(action))
        return button

    def _ask(self, title: str, action: Callable[[Path], None]) -> None:
        if name := QFileDialog.getOpenFileName(self.native, title, str(self.folder.value))[0]:
            action(Path(name))

    def _guarded(self, action: Callable[[], Any]) -> None:
        try:
            action()
        except (ValueError, TypeError, OSError, ModuleNotFoundError, MemoryError) as error:
            self._complain(str(error) or "Out of memory.")

    def _say(self, message: str) -> None:
        self.status.value = _wrapped(message)

    def _note(self, message: str) -> None:
        self.note.value = _wrapped(message)

    def _complain(self, message: str) -> None:
        self._say(message)
        show_error(message)


def _text(value: str = "") -> widgets.Label:
    label = widgets.Label(value=value)
    label.native.setTextFormat(Qt.TextFormat.PlainText)
    label.native.setWordWrap(True)
    label.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    return label


def _wrapped(text: str) -> str:
    """Let a long path break after each folder, by a space of no width."""
    return text.replace("/", "/\u200b").replace("\\", "\\\u200b")
