"""The work of ``fastclust predict`` on a table."""

import warnings
from argparse import Namespace
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from ..appraisal.quality import QualityIndex
from ..impute.online import OnlineImputer
from ..io.columns import Measurements, measurements
from ..io.style import Style
from ..io.tables import Table, read_table
from ..io.totals import refuse_totals
from . import rows
from .appraising import score_table
from .filling import write_filled
from .report import Report, count


def predict_table(model: Any, arguments: Namespace, style: Style) -> Report:
    steps = [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
    last = steps[-1]
    model = last if len(steps) == 1 else model
    is_imputer = isinstance(model, OnlineImputer)
    if not (is_imputer or isinstance(model, QualityIndex) or hasattr(model, "predict")):
        raise ValueError(
            f"This command cannot apply the {type(model).__name__} in {arguments.model}. Give one "
            "of fastclust's estimators, or a pipeline that ends in a clusterer or a classifier."
        )
    if arguments.memberships and not hasattr(model, "predict_proba"):
        raise ValueError(f"A {type(last).__name__} gives no memberships. Leave out --memberships.")

    report = Report(facts={"estimator": type(last).__name__})
    table = read_table(arguments.input, style)
    if isinstance(model, QualityIndex):
        return score_table(model, table, arguments, report)
    used = _model_columns(model, table, arguments)
    refuse_totals(table, used)
    rows.describe_input(table, used, report)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        if is_imputer:
            filled = np.asarray(model.transform(used.values))
            write_filled(arguments.output, table, used, filled, report)
            return report
        if is_classifier(last):
            columns = _class_columns(model, used.values, arguments.memberships, report)
        else:
            columns = _cluster_columns(model, steps, used, arguments.memberships, report)
    rows.write_result(arguments.output, table, used, columns, report)
    return report


def _cluster_columns(
    model: Any, steps: list[Any], used: Measurements, with_memberships: bool, report: Report
) -> dict[str, Any]:
    *earlier, last = steps
    centers = _in_users_units(last.cluster_centers_, earlier)
    labels, centers, more = rows.group_units(last, model.predict(used.values), centers, used.values)
    names = used.names[: centers.shape[1]]
    rows.describe_clusters(rows.cluster_sizes(labels, len(centers)), centers, names, report)
    memberships = model.predict_proba(used.values) if with_memberships else None
    return rows.cluster_columns(labels, memberships) | more


def _class_columns(
    model: Any, values: np.ndarray, with_memberships: bool, report: Report
) -> dict[str, Any]:
    """Leave a row with no values empty. A classifier would give it the commonest class."""
    has_values = ~np.isnan(values).all(axis=1)
    if not has_values.any():
        raise ValueError("No row has a value in the model's columns. Name others with --columns.")
    labels = model.predict(values[has_values])
    found = list(
        zip(*(part.tolist() for part in np.unique(labels, return_counts=True)), strict=True)
    )
    n_empty = len(values) - len(labels)
    report.add(classes=[{"class": name, "size": size} for name, size in found], unassigned=n_empty)
    report.add_table(["class", "size"], [[str(name), f"{size:,}"] for name, size in found])
    if n_empty:
        report.add(f"No class for {count(n_empty, 'row')} with no values in these columns.")
    columns: dict[str, Any] = {"class": labels.tolist() if labels.dtype == object else labels}
    if with_memberships:
        memberships = model.predict_proba(values[has_values])
        for name, shares in zip(model.classes_, memberships.T, strict=True):
            columns[f"membership_{name}"] = shares
    return rows.spread(columns, has_values)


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
    rows.check_column_count(used.names, model.n_features_in_)
    return used
