"""The work of ``fastclust cluster`` on a whole table."""

from argparse import Namespace
from typing import Any, NamedTuple

import numpy as np

import fastclust

from .._core.kmeans import fit_kmeans
from .._core.rows import as_rows
from ..io.columns import measurements
from ..io.style import Style
from ..io.tables import read_table
from . import rows
from .arguments import fit_options
from .figures import figure
from .report import Report, count
from .scaling import Scaling


class Fit(NamedTuple):
    labels: np.ndarray
    centers: np.ndarray
    estimator: Any = None


def cluster_table(arguments: Namespace, style: Style) -> Report:
    report = Report(facts={"method": arguments.method, "scaled": arguments.scale})
    table = read_table(arguments.table, style)
    used = measurements(table, arguments.columns, arguments.exclude)
    used.require_values()
    rows.describe_input(table, used, report)
    scaling = (Scaling.standard if arguments.scale else Scaling.none)(used.values)
    X = scaling.apply_in_place(used.values)

    fit = _fit(X, arguments)
    centers, sizes = scaling.undo(fit.centers), rows.cluster_sizes(fit.labels, len(fit.centers))
    scales = "scaled to one spread" if arguments.scale else "as they are"
    report.add(f"Found {count(int(sum(sizes[1:] > 0)), 'cluster')}, on the columns {scales}.")
    rows.describe_clusters(sizes, centers, used.names, report)

    rows.write_result(arguments.output, table, used, rows.cluster_columns(fit.labels, None), report)
    if arguments.save:
        fastclust.save(scaling.before(fit.estimator, used.names), arguments.save)
        report.wrote("model", arguments.save)
    if arguments.plot:
        with figure(arguments.plot, report) as (ax,):
            if X.shape[1] > 2:
                fastclust.plot.clusters(X, fit.labels, fit.centers, ax=ax)
            else:
                fastclust.plot.clusters(
                    scaling.undo(X), fit.labels, centers, feature_names=used.names, ax=ax
                )
    return report


def _fit(X: np.ndarray, arguments: Namespace) -> Fit:
    k, options = arguments.clusters, fit_options(arguments)
    if k > len(X):
        raise ValueError(f"Cannot make {k} clusters of {count(len(X), 'row')}. Pass a smaller -k.")
    if not arguments.save:
        # The same fit as KMeans, without the second that importing scikit-learn takes.
        result = fit_kmeans(as_rows(X, "euclidean"), k, **options)
        return Fit(result.labels, result.centers)
    estimator = fastclust.KMeans(k, **options).fit(X)
    estimator.set_params(verbose=0, n_threads=None)
    return Fit(estimator.labels_, estimator.cluster_centers_, estimator)
