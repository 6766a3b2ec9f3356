import time
from importlib.util import find_spec

import pytest


@pytest.fixture(autouse=True)
def headless(tmp_path, monkeypatch):
    """Work with no screen, in an empty folder. Where napari is installed, Qt must load."""
    if not find_spec("napari"):
        pytest.skip("the napari extra is not installed")
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    monkeypatch.setenv("NAPARI_CONFIG", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("FASTCLUST_STROKES", str(tmp_path / "backups"))
    monkeypatch.chdir(tmp_path)


class User:
    """Paints in a panel, on napari's viewer without its canvas."""

    def __init__(self):
        from napari.components import ViewerModel
        from napari.qt import get_qapp

        from fastclust.paint.panel import Panel

        self.application = get_qapp()
        self.panel = Panel(ViewerModel())
        self.viewer = self.panel.viewer

    @property
    def painter(self):
        return self.panel.painter

    def paint(self, number, *points):
        self.painter.pick(number)
        with self.painter.layer.block_history():
            for point in points:
                self.painter.layer.paint(point, number)

    def press(self, text):
        from qtpy.QtWidgets import QPushButton

        next(b for b in self.panel.native.findChildren(QPushButton) if b.text() == text).click()
        return self.wait()

    def wait(self):
        """Return the panel's message once the work is done."""
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            self.application.processEvents()
            if not self.panel.status.value.endswith("…"):
                break
            time.sleep(0.005)
        if self.painter:
            self.painter.finish()
            self.application.processEvents()
        return self.panel.status.value.replace("\u200b", "")


@pytest.fixture
def new_user():
    users = []

    def make(path=None):
        users.append(user := User())
        if path:
            user.panel.open_file(path)
            user.wait()
        return user

    yield make
    for user in users:
        user.wait()
