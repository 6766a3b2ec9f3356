"""``fastclust segment``: an image file in, a label image out."""

import time
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from .arguments import (
    IMAGE_SUFFIXES,
    MAX_CLASSES,
    Commands,
    Parser,
    add_fit_options,
    add_save_option,
    fit_options,
    path_ending,
    whole_number,
)
from .image_options import add_picture_options, check_picture_outputs
from .report import Report
from .saving import save_model

if TYPE_CHECKING:
    from ..image.pixels import Pixels
    from .pictures import Result

_DESCRIPTION = """Split an image into classes, by colour and texture.

With --labels it learns the classes that you have marked, and keeps their numbers
or colours. Otherwise it finds classes, numbers them from 1 (darkest) and shows
each in its mean colour. In the output, 0 is no data."""
_EXAMPLES = """examples:
  fastclust segment photo.jpg -o classes.png --overlay check.jpg
  fastclust segment photo.jpg -k 8 -o colours.png --method kmeans
  fastclust segment landsat.tif --labels scribbles.png -o cover.tif --save cover.fcl"""


def add_parser(commands: Commands) -> Parser:
    parser = commands.add_parser(
        "segment", help="split an image into classes", description=_DESCRIPTION, epilog=_EXAMPLES
    )
    parser.add_argument("image", type=Path, metavar="IMAGE", help="a PNG, JPEG or TIFF file")
    parser.add_argument(
        "-o",
        "--output",
        type=path_ending(*IMAGE_SUFFIXES),
        required=True,
        metavar="OUT",
        help="the label image to write: .png, or .tif to keep the georeferencing",
    )
    classes = parser.add_mutually_exclusive_group()
    classes.add_argument(
        "-k",
        "--classes",
        type=whole_number(1, MAX_CLASSES),
        metavar="N",
        help=f"the number of classes, 1 to {MAX_CLASSES} (default: chosen from 2 to 8)",
    )
    classes.add_argument(
        "--labels",
        type=Path,
        metavar="SCRIBBLES",
        help="examples of each class, as a label image or as painted colours",
    )
    parser.add_argument(
        "--method",
        default="auto",
        metavar="NAME",
        help="auto (the default), kmeans for colour alone, or another method of ImageSegmenter",
    )
    parser.add_argument(
        "--min-size",
        type=whole_number(0, 10**9),
        default=0,
        metavar="N",
        help="merge regions of fewer pixels into their neighbours",
    )
    add_picture_options(parser)
    add_save_option(parser)
    add_fit_options(parser)
    return parser


def run(arguments: Namespace) -> Report:
    from ..image.options import is_plain_clustering
    from .pictures import classify_by_colour, read_picture, write_pictures

    is_plain_clustering(arguments.method, arguments.labels is not None)  # refuses a bad method
    check_picture_outputs(arguments, [arguments.image, arguments.labels], arguments.save)
    report = Report(facts={"method": arguments.method})
    pixels = read_picture(arguments.image)
    needs_model = arguments.save or arguments.confidence or arguments.min_size
    if arguments.method == "kmeans" and arguments.classes and not needs_model:
        segmenter, result = None, classify_by_colour(pixels, arguments, report)
    else:
        segmenter, result = _fit_and_classify(pixels, arguments, report)
    write_pictures(result, pixels, arguments.image, arguments, report)
    if arguments.save:
        save_model(segmenter, arguments.save, report)
    return report


def _fit_and_classify(
    pixels: "Pixels", arguments: Namespace, report: Report
) -> "tuple[object, Result]":
    from ..image.segmenter import ImageSegmenter
    from ..io.scribbles import read_scribbles
    from .pictures import classify, describe_classes

    scribbles = read_scribbles(arguments.labels, pixels) if arguments.labels else None
    start = time.perf_counter()
    segmenter = ImageSegmenter(
        arguments.classes or "auto",
        method=arguments.method,
        min_size=arguments.min_size,
        channel_axis=-1,
        **fit_options(arguments),
    )
    segmenter.fit(pixels.values, scribbles.labels if scribbles else None, mask=pixels.mask)
    if scribbles:
        segmenter.palette_ = scribbles.palette
        n_marked = int((scribbles.labels > 0).sum())
        report.add(
            f"Learnt {segmenter.n_classes_} classes from {n_marked:,} marked pixels.",
            marked=n_marked,
        )
    result = classify(segmenter, pixels, arguments.confidence is not None)
    describe_classes(result, start, report)
    return segmenter.set_params(channel_axis="auto"), result
