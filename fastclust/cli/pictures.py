"""The steps that the commands on images share."""

import os
import time
from argparse import Namespace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

import fastclust

from ..image.colours import cluster_colours
from ..image.pixels import Pixels
from ..io.errors import MAX_CLASSES
from ..io.images import read_image, read_mask, write_confidence, write_labels, write_picture
from ..io.overlay import blend
from ..io.palette import class_palette, distinct_palette
from .arguments import fit_options
from .figures import figure
from .report import Report, count


class Result(NamedTuple):
    """`palette[i]` shows label `i + 1`. `tints` does so in overlays, where mean colours vanish."""

    labels: np.ndarray
    palette: np.ndarray
    tints: np.ndarray | None = None
    confidence: np.ndarray | None = None


def read_picture(path: Path, mask: Path | None) -> Pixels:
    """Read an image, and keep libtiff from adding lines of its own to an error."""
    standard_error = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            pixels = read_image(path)
            return pixels.keep(read_mask(mask, pixels)) if mask else pixels
    finally:
        os.dup2(standard_error, 2)
        os.close(standard_error)


def classify_by_colour(pixels: Pixels, arguments: Namespace, report: Report) -> Result:
    """Run k-means on colour, without the second that importing scikit-learn takes."""
    start = time.perf_counter()
    labels, colours = cluster_colours(pixels, arguments.classes, **fit_options(arguments))
    result = Result(labels, class_palette(colours, pixels.values.dtype))
    describe_classes(result, start, report)
    if len(colours) < arguments.classes:
        report.add(f"The image has too few distinct colours for {arguments.classes} classes.")
    return result


def classify(segmenter: Any, pixels: Pixels, with_confidence: bool) -> Result:
    """Label an image with a fitted ImageSegmenter, in its scribbles' colours if it had any."""
    classes = segmenter.classes_
    _check_highest_class(classes.max())
    found = segmenter.predict(pixels.values, mask=pixels.mask, return_confidence=with_confidence)
    labels, confidence = found if with_confidence else (found, None)
    if hasattr(segmenter, "palette_"):
        return Result(labels, segmenter.palette_, segmenter.palette_, confidence)
    palette = np.zeros((classes.max(), 3), np.uint8)
    palette[classes - 1] = class_palette(segmenter.colours_, pixels.values.dtype)
    return Result(labels, palette, None, confidence)


def classify_by_blocks(model: Any, pixels: Pixels) -> Result:
    """Label an image with a fitted MultilevelFCM."""
    _check_highest_class(len(model.cluster_centers_))
    labels = model.predict(pixels.values, mask=pixels.mask)
    return Result(labels, class_palette(model.cluster_centers_, pixels.values.dtype))


def _check_highest_class(highest: int) -> None:
    if highest > MAX_CLASSES:
        raise ValueError(
            f"The model has a class {highest}, and a label image holds up to {MAX_CLASSES}. "
            "Renumber the classes, or call predict from Python."
        )


def describe_classes(result: Result, start: float, report: Report) -> None:
    seconds = time.perf_counter() - start
    height, width = result.labels.shape
    no_data, *sizes = Image.fromarray(result.labels).histogram()[: len(result.palette) + 1]
    classes: list[dict[str, Any]] = [
        {"label": label, "pixels": size, "colour": f"#{colour.tobytes().hex()}"}
        for label, (size, colour) in enumerate(zip(sizes, result.palette, strict=True), 1)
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


def write_pictures(
    result: Result, pixels: Pixels, source: Path, arguments: Namespace, report: Report
) -> None:
    write_labels(arguments.output, result.labels, result.palette, like=source)
    report.wrote("output", arguments.output)
    if result.confidence is not None:
        write_confidence(arguments.confidence, result.confidence, like=source)
        report.wrote("confidence", arguments.confidence)
    tints = distinct_palette(len(result.palette)) if result.tints is None else result.tints
    if arguments.overlay:
        write_picture(arguments.overlay, blend(pixels, result.labels, tints), like=source)
        report.wrote("overlay", arguments.overlay)
    if arguments.plot:
        with figure(arguments.plot, report) as (ax,):
            image = np.ma.masked_array(pixels.values)
            if pixels.mask is not None:
                image[~pixels.mask] = np.ma.masked
            fastclust.plot.overlay(image, result.labels, colors=tints, channel_axis=-1, ax=ax)
