"""Segmentation from file to file, for images of any size."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .._core.warning import warn
from . import jobs
from .files import Name, Names, as_paths, list_images
from .plan import Job
from .summary import Summary


def segment_file(
    image: Names,
    output: Name,
    n_classes: int | str = "auto",
    *,
    labels: Names | None = None,
    class_field: str | None = None,
    classes: Name | None = None,
    bands: str | Sequence[int | str] | None = None,
    nodata: float | None = None,
    mask: Names | None = None,
    reference: Names | None = None,
    confidence: Name | None = None,
    probabilities: Name | None = None,
    overlay: Name | None = None,
    polygons: Name | None = None,
    objects: Name | None = None,
    return_summary: bool = False,
    **options: Any,
) -> Any:
    """Segment image files into label images, as ``fastclust segment`` does.

    A raster may be larger than memory: it is sampled all over, and then labelled block by block.

    Parameters
    ----------
    image : path or list of paths
        A picture, a raster that GDAL reads, a TIFF stack, NIfTI, or a folder of them. Files with
        one band each on one footprint are the bands of one scene; others are several images.
    output : path
        A ``.png``, ``.tif`` or ``.nii.gz``. For several images, this and the other outputs are
        folders, or names in which ``{name}`` stands for the image's.
    n_classes : int or "auto", default="auto"
        How many classes to find when there are no labels. "auto" picks 2 to 8 by a validity index.
    labels : path or list of paths, optional
        Examples of each class: paint, class numbers on any grid, or polygons. Several images take
        one file each, or None.
    class_field : str, optional
        The polygons' field that holds the class, unless it is called "class" or is the only one.
    classes : path, optional
        A table with the columns number, name, colour and ignore, or some of them.
    bands : str or list, optional
        The bands to use, by name or by number from 1, as in ``"2-4,nir"``.
    nodata : float, optional
        A stored value that marks no data, besides the file's own.
    mask : path or list of paths, optional
        Leave out the pixels where this image is black or transparent.
    reference : path or list of paths, optional
        Labels to score the result against.
    confidence, probabilities, overlay : path, optional
        Also write each label's probability, a band for each class's, or the image tinted by class.
    polygons, objects : path, optional
        Also write the connected regions, to a ``.gpkg`` or ``.geojson``, or as rows of a ``.csv``.
    return_summary : bool, default=False
        Also return `summary`, in a tuple after the model.
    **options
        Those of `ImageSegmenter`.

    Returns
    -------
    model : ImageSegmenter
        Fitted, for `predict_file` and `save`. It keeps the classes' names and colours, the bands
        and `nodata`.
    summary : Summary
        If asked for: as from `predict_file`, and with ``held_out`` accuracy.
    """
    outputs = _outputs(output, confidence, probabilities, overlay, polygons, objects)
    job = Job(
        list_images(image), outputs, as_paths(labels), as_paths(mask), as_paths(reference),
        class_field, Path(classes) if classes else None, bands, nodata, options.get("n_threads"),
    )  # fmt: skip
    model, summary = jobs.segment(job, n_classes, options)
    _warn_of(summary)
    return (model, summary) if return_summary else model


def predict_file(
    model: Any,
    image: Names,
    output: Name,
    *,
    class_field: str | None = None,
    classes: Name | None = None,
    bands: str | Sequence[int | str] | None = None,
    nodata: float | None = None,
    mask: Names | None = None,
    reference: Names | None = None,
    confidence: Name | None = None,
    probabilities: Name | None = None,
    overlay: Name | None = None,
    polygons: Name | None = None,
    objects: Name | None = None,
) -> Summary:
    """Label image files with an `ImageSegmenter` or a `MultilevelFCM`.

    Of several images, one that fails gives a warning, and the rest go on.

    Parameters
    ----------
    model : ImageSegmenter or MultilevelFCM
        A fitted model, such as one from `segment_file` or `load`.
    image, output, class_field, classes, nodata, mask, reference
        As in `segment_file`.
    bands : str or list, optional
        The bands to use, in the model's order. By default they are matched to the model's by name.
    confidence, probabilities, overlay, polygons, objects : path, optional
        More files to write, as in `segment_file`.

    Returns
    -------
    summary : Summary
        ``images[i].classes`` holds each class's ``label``, ``name``, ``colour``, ``pixels``,
        ``size`` in ``images[i].unit``, and the sizes of its ``objects``. ``images[i].accuracy`` has
        ``confusion``, ``overall``, ``precision``, ``recall`` and ``iou`` against `reference`.
        ``failures`` holds the reason for each file that failed.
    """
    outputs = _outputs(output, confidence, probabilities, overlay, polygons, objects)
    job = Job(
        list_images(image), outputs, [], as_paths(mask), as_paths(reference),
        class_field, Path(classes) if classes else None, bands, nodata,
        getattr(model, "n_threads", None), getattr(model, "verbose", 0),
    )  # fmt: skip
    summary = jobs.predict(model, job)
    _warn_of(summary)
    return summary


def _outputs(*names: Name | None) -> dict[str, Path]:
    kinds = ("output", "confidence", "probabilities", "overlay", "polygons", "objects")
    return {kind: Path(name) for kind, name in zip(kinds, names, strict=True) if name is not None}


def _warn_of(summary: Summary) -> None:
    for note in *summary.notes, *summary.failures.values():
        warn(note)
