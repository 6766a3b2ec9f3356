"""The options of the commands that label images, and the job that they describe."""

import glob
import logging
import os
import sys
from argparse import Action, ArgumentError, ArgumentTypeError, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...io.errors import MAX_CLASSES
from ..options import Parser, add_plot_option, whole_number

if TYPE_CHECKING:
    from ...workflows.plan import Job

_EXTRA_OUTPUTS = {
    "overlay": "the image, tinted by class, as .png, .jpg or .tif",
    "confidence": "each label's probability: 0 to 255 in a .png, else 0 to 1",
    "probabilities": "a band for each class's probability, as .tif or .nii.gz",
    "polygons": "the regions as polygons, in a .gpkg or .geojson",
    "objects": "a row for each connected region, with its size, in a .csv",
}
PICTURE_OPTIONS = ("mask", "reference", "class_field", "classes", "bands", "nodata", "plot")
PICTURE_OPTIONS += tuple(_EXTRA_OUTPUTS)  # type: ignore[assignment]


class _Classes(Action):
    """``--classes`` takes a table of the classes or, as ``-k`` does, their number."""

    def __call__(self, parser: Any, arguments: Namespace, text: Any, flag: Any = None) -> None:
        if not (text.lstrip("-").isdecimal() and "n_classes" in arguments):
            arguments.classes = Path(text)
            return
        try:
            arguments.n_classes = whole_number(1, MAX_CLASSES)(text)
        except ArgumentTypeError as error:
            raise ArgumentError(self, str(error)) from None


def add_picture_options(parser: Parser) -> None:
    reading = parser.add_argument_group("reading images")
    reading.add_argument(
        "--bands", metavar="LIST", help="the bands to use, by number or name, such as 2-4,nir"
    )
    reading.add_argument(
        "--nodata", type=float, metavar="VALUE", help="a value that marks pixels with no data"
    )
    reading.add_argument(
        "--mask",
        action="append",
        metavar="FILE",
        help="leave out the pixels where this image is black or transparent",
    )
    reading.add_argument(
        "--class-field", metavar="NAME", help="the field of the polygons that holds their class"
    )
    reading.add_argument(
        "--classes",
        action=_Classes,
        metavar="TABLE",
        help="a table of the classes, with the columns number, name, colour and ignore",
    )
    reading.add_argument(
        "--reference", action="append", metavar="FILE", help="labels to score the result against"
    )
    writing = parser.add_argument_group(
        "further outputs for images", "For several images, give a folder or a name with {name}."
    )
    for name, content in _EXTRA_OUTPUTS.items():
        writing.add_argument(f"--{name}", type=Path, metavar="FILE", help=f"write {content}")
    add_plot_option(parser, "draw the (first) overlay with a legend")


def job_from(arguments: Namespace, images: list[Any]) -> "Job":
    from ...workflows.files import as_paths, list_images
    from ...workflows.plan import Job

    outputs = {kind: getattr(arguments, kind) for kind in ("output", *_EXTRA_OUTPUTS)}
    job = Job(
        list_images([match for name in images for match in _matches(name)]),
        {kind: path for kind, path in outputs.items() if path},
        masks=as_paths(arguments.mask),
        references=as_paths(arguments.reference),
        class_field=arguments.class_field,
        classes=arguments.classes,
        bands=arguments.bands,
        nodata=arguments.nodata,
        n_threads=arguments.threads,
        verbose=sys.stderr.isatty(),
        with_preview=arguments.plot is not None,
    )
    job.other_outputs += filter(None, [arguments.plot])
    return job


def _matches(name: Any) -> list[Any]:
    """Expand * and ?, which the shells of Windows leave to the program."""
    if os.name != "nt" or not set(str(name)) & set("*?"):
        return [name]
    return sorted(glob.glob(str(name).replace("[", "[[]"))) or [name]


@contextmanager
def quiet_libraries() -> Iterator[None]:
    """Keep libtiff and tifffile from adding lines to an error. Warnings and bars still show."""
    with ExitStack() as stack, open(os.devnull, "w") as nowhere:
        original = stack.enter_context(open(os.dup(2), "w", 1, errors="backslashreplace"))
        if sys.stderr is sys.__stderr__:
            stack.enter_context(redirect_stderr(original))
        stack.callback(os.dup2, original.fileno(), 2)
        os.dup2(nowhere.fileno(), 2)
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable()
        yield
