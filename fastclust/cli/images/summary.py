"""Put the summary of a run on images into words, tables and JSON."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from ...workflows.summary import Accuracy, ClassSummary, ImageSummary, Summary
from ..figures import figure
from ..report import Report, count

_MOST_MEANS = 12  # bands in the table; JSON has all
_MOST_CONFUSED = 16  # classes in a confusion matrix that is printed
_MANY_UNFAMILIAR = 0.1  # the share of an image at which it is named
_MOST_LISTED = 20  # images that get a line each


def describe(summary: Summary, report: Report, plot: Path | None = None) -> None:
    images = summary.images
    kind = _elements(images[0]) if images else "pixels"
    if summary.marked:
        report.add(
            f"Learnt {len(images[0].classes)} classes from {summary.marked:,} marked {kind}.",
            marked=summary.marked,
        )
    for note in summary.notes[:_MOST_LISTED]:
        report.add(note, notes=summary.notes)
    if len(images) == 1 and not summary.failures:
        _describe_image(images[0], report)
    else:
        _describe_images(summary, report)
    scores = [image.accuracy for image in images if image.accuracy]
    if scores:
        _describe_accuracy(_pooled(scores), f"{kind} of the reference", "accuracy", report)
    elif summary.held_out and summary.held_out.confusion.any():
        _describe_accuracy(summary.held_out, f"{kind} of held-out labels", "held_out", report)
    if len(images) == 1:
        for output, path in images[0].outputs.items():
            report.wrote(output, path)
    elif images:
        paths = [path for image in images for path in image.outputs.values()]
        folders = ", ".join(dict.fromkeys(str(path.parent) for path in paths))
        report.add(f"Wrote {count(len(paths), 'file')} in {folders}")
    if plot and images and images[0].preview:
        _plot(images[0], plot, report)
    report.errors += summary.failures.values()


def _describe_image(image: ImageSummary, report: Report) -> None:
    classes, kind = [own for own in image.classes if own.pixels], _elements(image).capitalize()
    report.add(
        f"Segmented {_size_text(image)} into {count(len(classes), 'class', 'classes')} "
        f"in {image.seconds:.3f} s.",
        **_facts(image),
    )
    if len(image.bands) <= _MOST_MEANS and not all(map(str.isdecimal, image.bands)):
        report.add(f"Bands: {', '.join(_band_names(image))}.")
    if classes:
        _add_classes(classes, image, report)
    if image.no_data:
        report.add(f"{kind} with no data (label 0): {image.no_data:,}.")
    if (image.unfamiliar_share or 0) >= 0.001:
        report.add(f"{kind} unlike any in training: {image.unfamiliar_share:.1%}.")


def _describe_images(summary: Summary, report: Report) -> None:
    images = summary.images
    entries = [
        _facts(image)
        | {kind: str(path) for kind, path in image.outputs.items()}
        | ({"accuracy": _scores(image.accuracy)} if image.accuracy else {})
        for image in images
    ]
    report.add(
        f"Segmented {count(len(images), 'image')} in {sum(i.seconds for i in images):.3f} s.",
        images=entries,
        failures={str(path): reason for path, reason in summary.failures.items()},
    )
    if not images:
        return
    header = ["image", *(own.name or str(own.label) for own in images[0].classes)]
    rows = [
        [image.inputs[0].name, *(f"{share:.1%}" for share in _shares(image.classes))]
        for image in images[:_MOST_LISTED]
    ]
    report.add_table(header, rows)
    doubtful = [image for image in images if (image.unfamiliar_share or 0) > _MANY_UNFAMILIAR]
    for image in doubtful[:_MOST_LISTED]:
        report.add(
            f"Unlike anything in training: {image.unfamiliar_share:.0%} of {image.inputs[0]}."
        )
    if len(images) > _MOST_LISTED:
        report.add(f"{len(images) - _MOST_LISTED:,} more are not shown; --json gives all.")


def _add_classes(classes: list[ClassSummary], image: ImageSummary, report: Report) -> None:
    columns = {"class": [str(own.label) for own in classes]}
    if any(own.name for own in classes):
        columns["name"] = [own.name or "" for own in classes]
    columns["colour"] = [own.colour for own in classes]
    columns[_elements(image)] = [f"{own.pixels:,}" for own in classes]
    columns["share"] = [f"{share:.1%}" for share in _shares(classes)]
    if image.unit:
        columns[image.unit] = [_number(own.size or 0) for own in classes]
    if objects := [own.objects for own in classes if own.objects is not None]:
        columns["objects"] = [f"{len(sizes):,}" for sizes in objects]
        columns[f"median {_elements(image)}"] = [f"{np.median(sizes):,.0f}" for sizes in objects]
    report.add_table([*columns], [[*row] for row in zip(*columns.values(), strict=True)])
    if classes[0].means is not None and len(image.bands) <= _MOST_MEANS:
        report.add("Each class's mean, by band:")
        rows = [[str(own.label), *map(_number, own.means or ())] for own in classes]
        report.add_table(["class", *_band_names(image)], rows)


def _describe_accuracy(accuracy: Accuracy, source: str, key: str, report: Report) -> None:
    names = [name or str(n) for name, n in zip(accuracy.names, accuracy.labels, strict=True)]
    report.add(
        f"Accuracy on {accuracy.confusion.sum():,} {source}: {accuracy.overall:.1%}.",
        **{key: _scores(accuracy)},
    )
    if accuracy.matches:
        pairs = (f"{n} as {names[accuracy.labels.index(m)]}" for n, m in accuracy.matches.items())
        report.add(f"The classes found count as those they overlap most: {', '.join(pairs)}.")
    scores = np.transpose([accuracy.precision, accuracy.recall, accuracy.iou]).tolist()
    shown = len(names) if len(names) <= _MOST_CONFUSED else 0
    rows = [
        [name, *("-" if math.isnan(x) else f"{x:.2f}" for x in own)]
        + [f"{n:,}" for n in counts[:shown]]
        for name, own, counts in zip(names, scores, accuracy.confusion.tolist(), strict=True)
    ]
    if not shown and (n_missed := np.count_nonzero(~accuracy.confusion.any(axis=0))):
        rows = [rows[i] for i in np.flatnonzero(accuracy.confusion.any(axis=0))]
        report.add(
            f"No pixel was given {n_missed} of its {len(names)} classes. If it numbers each "
            "object, give all of one kind, and the background, one number each."
        )
    header = ["true class", "precision", "recall", "IoU", *(f"as {n}" for n in names[:shown])]
    report.add_table(header, rows)


def _pooled(scores: list[Accuracy]) -> Accuracy:
    """Add up the confusion matrices of several images."""
    names = {n: name for own in scores for n, name in zip(own.labels, own.names, strict=True)}
    labels = sorted(names)
    confusion = np.zeros((len(labels), len(labels)), np.int64)
    for own in scores:
        places = np.searchsorted(labels, own.labels)
        confusion[np.ix_(places, places)] += own.confusion
    matches = scores[0].matches if len(scores) == 1 else {}
    return Accuracy(labels, [names[label] for label in labels], confusion, matches)


def _facts(image: ImageSummary) -> dict[str, Any]:
    facts: dict[str, Any] = {"inputs": [*map(str, image.inputs)], "bands": image.bands}
    facts |= dict(zip(("width", "height", "depth"), reversed(image.shape), strict=False))
    facts |= {"seconds": image.seconds, "no_data": image.no_data, "unit": image.unit}
    facts |= {"classes": [_class_facts(own) for own in image.classes if own.pixels]}
    return facts | {"unfamiliar_share": image.unfamiliar_share}


def _class_facts(own: ClassSummary) -> dict[str, Any]:
    facts = {key: value for key, value in vars(own).items() if value is not None}
    if (sizes := own.objects) is not None:
        typical = {"median_pixels": float(np.median(sizes)), "largest_pixels": int(sizes.max())}
        facts["objects"] = {"count": len(sizes), **typical}
    if own.means:
        facts["means"] = _without_nan(own.means)
    return facts


def _scores(accuracy: Accuracy) -> dict[str, Any]:
    facts = vars(accuracy) | {"confusion": accuracy.confusion.tolist(), "overall": accuracy.overall}
    names = ("precision", "recall", "iou")
    return facts | {name: _without_nan(getattr(accuracy, name).tolist()) for name in names}


def _without_nan(values: list[float]) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in values]


def _shares(classes: list[ClassSummary]) -> list[float]:
    """Go by area where it is known, since pixels in degrees differ."""
    sizes = [own.pixels if own.size is None else own.size for own in classes]
    return [size / (sum(sizes) or 1) for size in sizes]


def _elements(image: ImageSummary) -> str:
    return "voxels" if len(image.shape) > 2 else "pixels"


def _band_names(image: ImageSummary) -> list[str]:
    return [f"band {band}" if band.isdecimal() else band for band in image.bands]


def _size_text(image: ImageSummary) -> str:
    bands = f" of {len(image.bands)} bands" if len(image.bands) not in (1, 3) else ""
    return f"{' x '.join(map(str, reversed(image.shape)))} {_elements(image)}{bands}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def _plot(image: ImageSummary, path: Path, report: Report) -> None:
    from ...plot.images import overlay

    assert image.preview is not None
    values, ranks, tints = vars(image.preview).values()
    names = [own.name or own.label for own in image.classes]
    with figure(path, report) as (ax,):
        overlay(values, ranks, colors=tints, names=names, channel_axis=-1, ax=ax)
