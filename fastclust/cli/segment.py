"""``fastclust segment``: an image file in, a label image out."""

from argparse import Namespace
from pathlib import Path

from ..io.output import check_outputs
from .arguments import (
    IMAGE_SUFFIXES,
    MAX_CLASSES,
    Commands,
    Parser,
    add_fit_options,
    path_ending,
    whole_number,
)
from .report import Report

_DESCRIPTION = """Split an image into classes of similar colour, by k-means.

The output is a palette PNG or a GeoTIFF. Each pixel's value is its class, from 1
(darkest) to N (lightest), and shows as that class's mean colour. 0 is no data."""
_EXAMPLES = """examples:
  fastclust segment photo.jpg -k 5 -o classes.png
  fastclust segment landsat.tif -k 6 -o cover.tif --seed 7 --threads 2"""


def add_parser(commands: Commands) -> Parser:
    parser = commands.add_parser(
        "segment",
        help="split an image into classes",
        description=_DESCRIPTION,
        epilog=_EXAMPLES,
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
    parser.add_argument(
        "-k",
        "--classes",
        type=whole_number(1, MAX_CLASSES),
        required=True,
        metavar="N",
        help=f"the number of classes, 1 to {MAX_CLASSES}",
    )
    parser.add_argument("--method", choices=["kmeans"], default="kmeans", help="k-means on colour")
    add_fit_options(parser)
    return parser


def run(arguments: Namespace) -> Report:
    from ..io.images import write_labels
    from .pictures import classify_by_colour, read_picture

    check_outputs([arguments.output], inputs=[arguments.image])
    report = Report()
    labels, palette = classify_by_colour(read_picture(arguments.image), arguments, report)
    write_labels(arguments.output, labels, palette, like=arguments.image)
    report.wrote("output", arguments.output)
    return report
