"""The work of ``fastclust predict`` on a table."""

import warnings
from argparse import Namespace
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from ..io.columns import Measurements, listing, measurements
from ..io.style import Style
from ..io.tables import Table, read_table
from . import rows
from .report import Report


def predict_table(model: Any, arguments: Namespace, style: Style) -> Report:
    steps = [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
    last = steps[-1]
    if not (hasattr(model, "n_features_in_") and hasattr(model, "predict")):
        raise ValueError(
            f"{arguments.model} holds a {type(last).__name__} that cannot predict. "
            "Give a fitted clusterer or classifier."
        )
    for step in steps:
        if hasattr(step, "n_threads"):
            step.n_threads = arguments.threads

    report = Report(facts={"estimator": type(last).__name__})
    table = read_table(arguments.input, style)
    used = _model_columns(model, table, arguments)
    rows.describe_input(table, used, report)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        labels = model.predict(used.values)

    if is_classifier(last):
        columns = {"class": labels}
        classes, sizes = np.unique(labels, return_counts=True)
        found = list(zip(classes.tolist(), sizes.tolist(), strict=True))
        report.add(classes=[{"class": name, "size": size} for name, size in found])
        report.add_table(["class", "size"], [[str(name), f"{size:,}"] for name, size in found])
    else:
        columns = rows.cluster_columns(labels, None)
        centers = last.cluster_centers_
        for step in reversed(steps[:-1]):
            centers = step.inverse_transform(centers) if hasattr(step, "scale_") else centers
        names = used.names if centers.shape[1] == len(used.names) else []
        sizes = rows.cluster_sizes(labels, len(centers))
        rows.describe_clusters(sizes, centers[:, : len(names)], names, report)
    rows.write_result(arguments.output, table, used, columns, report)
    return report


def _model_columns(model: Any, table: Table, arguments: Namespace) -> Measurements:
    names = arguments.columns or list(getattr(model, "feature_names_in_", []))
    if not names and table.header is None and len(table.names) == model.n_features_in_:
        names = table.names
    used = measurements(table, names, arguments.exclude)
    if len(used.names) != model.n_features_in_:
        raise ValueError(
            f"The model takes {model.n_features_in_} columns, but got {len(used.names)}: "
            f"{listing(used.names)}. Name the right ones, in order, with --columns."
        )
    return used
