"""The steps that the commands on images share."""

import os
import time
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..image.colours import cluster_colours
from ..image.pixels import Pixels
from ..io.images import read_image
from ..io.palette import class_palette
from .arguments import fit_options
from .report import Report, count


def read_picture(path: Path) -> Pixels:
    """Read an image, and keep libtiff from adding lines of its own to an error."""
    standard_error = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            return read_image(path)
    finally:
        os.dup2(standard_error, 2)
        os.close(standard_error)


def classify_by_colour(
    pixels: Pixels, arguments: Namespace, report: Report
) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels that k-means gives, and a palette of the classes' mean colours."""
    start = time.perf_counter()
    labels, colours = cluster_colours(pixels, arguments.classes, **fit_options(arguments))
    palette = class_palette(colours, pixels.values.dtype)
    describe_classes(labels, palette, time.perf_counter() - start, report)
    if len(colours) < arguments.classes:
        report.add(f"The image has too few distinct colours for {arguments.classes} classes.")
    return labels, palette


def describe_classes(
    labels: np.ndarray, palette: np.ndarray, seconds: float, report: Report
) -> None:
    height, width = labels.shape
    no_data, *sizes = Image.fromarray(labels).histogram()[: len(palette) + 1]
    classes: list[dict[str, Any]] = [
        {"label": label, "pixels": size, "colour": f"#{colour.tobytes().hex()}"}
        for label, (size, colour) in enumerate(zip(sizes, palette, strict=True), 1)
        if size
    ]
    report.add(
        f"Segmented {width} x {height} pixels into {count(len(classes), 'class', 'classes')} "
        f"in {seconds:.3f} s.",
        width=width,
        height=height,
        seconds=seconds,
        classes=classes,
        no_data=no_data,
    )
    report.add_table(
        ["class", "colour", "pixels", "share"],
        [
            [str(c["label"]), c["colour"], f"{c['pixels']:,}", f"{c['pixels'] / sum(sizes):.1%}"]
            for c in classes
        ],
    )
    if no_data:
        report.add(f"Pixels with no data (label 0): {no_data:,}.")
