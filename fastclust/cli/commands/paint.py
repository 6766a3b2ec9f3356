"""``fastclust paint``: open an image in napari, to paint its classes or a cut-out."""

import os
import sys
from argparse import Namespace

from ..._extras import require
from ..options import Commands, Parser
from ..report import Report

_DESCRIPTION = """Open an image or a stack in napari, and paint a few strokes on each class.

The classes, or the cut-out, follow each stroke. Save writes the labels, the strokes
and a model for `fastclust predict` to a new folder. If you close the window, your
strokes come back the next time that you open this image."""
_EXAMPLES = """examples:
  fastclust paint cells.tif
  fastclust paint photo.jpg --cutout
  fastclust paint landsat.tif --labels landsat-painted/strokes.tif"""
_SCREENS = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")


def add_parser(commands: Commands) -> Parser:
    parser = commands.add_parser(
        "paint", help="paint classes in a window", description=_DESCRIPTION, epilog=_EXAMPLES
    )
    parser.add_argument(
        "images", nargs="+", metavar="IMAGE", help="an image or a stack, or the files of its bands"
    )
    parser.add_argument("--cutout", action="store_true", help="start with the cut-out")
    parser.add_argument("--labels", metavar="FILE", help="strokes or polygons to go on from")
    parser.add_argument(
        "--class-field", metavar="NAME", help="the field of the polygons that holds their class"
    )
    parser.add_argument(
        "--bands", metavar="LIST", help="the bands to use, by number or name, such as 2-4,nir"
    )
    parser.add_argument(
        "--nodata", type=float, metavar="VALUE", help="a value that marks pixels with no data"
    )
    return parser


def run(arguments: Namespace) -> Report:
    require("napari", "napari", "Painting")
    if sys.platform == "linux" and not any(map(os.environ.get, _SCREENS)):  # Qt would abort
        raise ValueError("Painting needs a screen, and DISPLAY is not set. Run it on a desktop.")
    from ...paint.strokes import read_strokes
    from ...paint.work import open_scene
    from ...workflows.files import as_paths

    scene, strokes = open_scene(arguments.images, arguments.bands, arguments.nodata), None
    for path in as_paths(arguments.labels):
        strokes = read_strokes(path, scene, arguments.class_field)
    try:
        import qtpy.QtWidgets  # noqa: F401
    except ImportError as error:
        raise ValueError(
            f"Qt does not load: {error}. Install fastclust's napari extra, and any library named."
        ) from error
    from ...paint.window import paint

    painter = paint(scene, strokes, arguments.nodata, arguments.cutout)
    if painter.save_error:
        raise ValueError(f"The last save failed. {painter.save_error}")
    report = Report()
    report.add(saved=[str(folder) for folder in painter.saved])
    for folder in painter.saved:
        report.add(f"Wrote {folder}")
    if kept := painter.backup.path:
        report.add(f"Your strokes come back next time, from {kept}", strokes=str(kept))
    return report
