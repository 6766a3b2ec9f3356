"""The work of ``fastclust predict`` on a table."""

import warnings
from argparse import Namespace
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from ..impute.online import OnlineImputer
from ..io.columns import Measurements, listing, measurements
from ..io.style import Style
from ..io.tables import Table, read_table
from . import rows
from .filling import write_filled
from .report import Report


def predict_table(model: Any, arguments: Namespace, style: Style) -> Report:
    steps = [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
    last = steps[-1]
    is_imputer = isinstance(model, OnlineImputer)
    if not (hasattr(model, "n_features_in_") and (is_imputer or hasattr(model, "predict"))):
        raise ValueError(
            f"This command cannot apply the {type(last).__name__} in {arguments.model}. Give a "
            "fitted ImageSegmenter, or a fitted clusterer, classifier or imputer of rows."
        )
    if arguments.memberships and not hasattr(model, "predict_proba"):
        raise ValueError(f"A {type(last).__name__} gives no memberships. Leave out --memberships.")

    report = Report(facts={"estimator": type(last).__name__})
    table = read_table(arguments.input, style)
    used = _model_columns(model, table, arguments)
    rows.describe_input(table, used, report)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        if is_imputer:
            filled = np.asarray(model.transform(used.values))
            write_filled(arguments.output, table, used, filled, report)
            return report
        labels = model.predict(used.values)
        memberships = model.predict_proba(used.values) if arguments.memberships else None

    if is_classifier(last):
        columns = _class_columns(last.classes_, labels, memberships, report)
    else:
        centers = _in_users_units(last.cluster_centers_, steps[:-1])
        labels, centers, more = rows.group_units(last, labels, centers, used.values)
        names = used.names[: centers.shape[1]]
        rows.describe_clusters(rows.cluster_sizes(labels, len(centers)), centers, names, report)
        columns = rows.cluster_columns(labels, memberships) | more
    rows.write_result(arguments.output, table, used, columns, report)
    return report


def _class_columns(
    classes: np.ndarray, labels: np.ndarray, memberships: np.ndarray | None, report: Report
) -> dict[str, Any]:
    found = list(
        zip(*(part.tolist() for part in np.unique(labels, return_counts=True)), strict=True)
    )
    report.add(classes=[{"class": name, "size": size} for name, size in found])
    report.add_table(["class", "size"], [[str(name), f"{size:,}"] for name, size in found])
    columns: dict[str, Any] = {"class": labels.tolist() if labels.dtype == object else labels}
    if memberships is not None:
        for name, shares in zip(classes, memberships.T, strict=True):
            columns[f"membership_{name}"] = shares.round(6)
    return columns


def _in_users_units(centers: np.ndarray, earlier_steps: list[Any]) -> np.ndarray:
    """Return centres with no columns if a step has put other features in place of the user's."""
    for step in reversed(earlier_steps):
        if isinstance(step, StandardScaler):
            centers = step.inverse_transform(centers)
        elif not (step in (None, "passthrough") or isinstance(step, OnlineImputer)):
            return centers[:, :0]
    return centers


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
