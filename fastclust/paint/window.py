"""Run napari with the panel in it, for ``fastclust paint``."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import napari
from qtpy.QtCore import QCoreApplication, QTimer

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
    with _interrupts_end_the_loop():
        napari.run()
        panel.painter.finish()
    return panel.painter


@contextmanager
def _interrupts_end_the_loop() -> Iterator[None]:
    """Put off KeyboardInterrupt until the block ends, since it cannot pass through Qt."""
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        QCoreApplication.exit()

    # Python handles a signal only while some of its own code runs.
    timer = QTimer()
    timer.timeout.connect(lambda: None)
    timer.start(_SIGNAL_CHECK_MS)
    with ExitStack() as stack:
        for number in signal.Signals:
            if signal.getsignal(number) is signal.default_int_handler:
                stack.callback(signal.signal, number, signal.signal(number, stop))
        yield
    if received:
        raise KeyboardInterrupt
