"""Time the napari plugin, from the end of a stroke until the result's layer is updated.

Each image is a mosaic of four of scikit-image's pictures, which are the classes. It gets 24 strokes
of 200 pixels one after the other, and a stack gets 6. This needs the `napari` extra.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image
from skimage import data

SIDE, N_STROKES, LENGTH = 512, 24, 200


def mosaic(*pictures: np.ndarray) -> np.ndarray:
    tiles = [np.array(Image.fromarray(picture).resize((SIDE, SIDE))) for picture in pictures]
    return np.vstack([np.hstack(tiles[:2]), np.hstack(tiles[2:])])


def images() -> Iterator[tuple[str, np.ndarray]]:
    yield "RGB", mosaic(data.astronaut(), data.immunohistochemistry(), data.coffee(), data.cat())
    yield "grey", (grey := mosaic(data.brick(), data.grass(), data.gravel(), data.moon()))
    yield "stack", np.stack([np.roll(grey, shift, axis=0) for shift in range(8)])


def time_strokes(viewer: Any, image: np.ndarray, goal: str) -> list[float]:
    from qtpy.QtCore import QEventLoop

    from fastclust.paint.panel import Panel

    viewer.layers.clear()
    viewer.add_image(image)
    (panel := Panel(viewer)).use_layers()
    painter, loop, rng, times = panel.painter, QEventLoop(), np.random.default_rng(0), []
    painter.updated.connect(loop.quit)
    painter.failed.connect(lambda _: loop.exit(1))
    painter.start_from(None)
    painter.set_cutout(goal == "cut-out")
    loop.exec()
    depth = (4,) * (painter.layer.ndim - 2)
    for stroke in range(N_STROKES // (4 if depth else 1)):
        row, column = SIDE * np.array(divmod(stroke % 4, 2)) + rng.integers(20, SIDE - LENGTH, 2)
        with painter.layer.block_history():
            for step in range(0, LENGTH, 4):
                painter.layer.paint((*depth, row + step // 2, column + step), stroke % 4 + 1)
            start = time.perf_counter()
        if loop.exec():
            raise RuntimeError(panel.status.value)
        times.append(time.perf_counter() - start)
    painter.finish()
    return times[1:]  # one stroke gives no result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--window", action="store_true", help="draw in a real window")
    if not (has_window := parser.parse_args().window):
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
    import napari
    from napari.qt import get_qapp

    get_qapp()
    viewer = napari.Viewer() if has_window else napari.components.ViewerModel()
    print("| Image | Result | Median, ms | Slowest, ms |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as os.environ["FASTCLUST_STROKES"]:
        for name, image in images():
            for goal in "classes", "cut-out":
                times = 1000 * np.array(time_strokes(viewer, image, goal))
                size = " x ".join(map(str, image.shape))
                row = f"| {name}, {size} | {goal} | {np.median(times):.0f} | {times.max():.0f} |"
                print(row, flush=True)


if __name__ == "__main__":
    main()
