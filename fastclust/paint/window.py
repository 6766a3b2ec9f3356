"""Run napari with the panel in it, for ``fastclust paint``."""

import napari
from qtpy.QtCore import QTimer

from ..io.images.scene import Scene
from .images import name_of
from .painter import Painter
from .panel import Panel
from .strokes import Strokes

_SIZE = 1280, 740
_SIGNAL_CHECK_MS = 200


def paint(scene: Scene, strokes: Strokes | None, nodata: float | None, is_cutout: bool) -> Painter:
    """Return once the window is closed and all is written."""
    viewer = napari.Viewer(title=f"fastclust: {name_of(scene)}")
    viewer.window.add_dock_widget(panel := Panel(viewer), name="fastclust")
    if viewer.window.geometry()[2] < _SIZE[0]:  # napari's first size leaves the image no room
        viewer.window.set_geometry(0, 30, *_SIZE)
    panel.open_scene(scene, strokes, nodata)
    panel.goal.value = "Cut-out" if is_cutout else "Classes"
    assert panel.painter
    # Python handles a signal, such as that of `kill`, only while some of its own code runs.
    timer = QTimer()
    timer.timeout.connect(lambda: None)
    timer.start(_SIGNAL_CHECK_MS)
    try:
        napari.run()
    finally:
        panel.painter.finish()
    return panel.painter
