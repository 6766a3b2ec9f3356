"""``fastclust cluster``: a table in, the same table with a cluster for each row out."""

from __future__ import annotations

from argparse import ArgumentTypeError, Namespace
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import fastclust

from ...io.files import check_outputs
from .. import tables
from ..figures import figure
from ..options import (
    Commands,
    Parser,
    add_fit_options,
    add_plot_option,
    add_report_option,
    add_save_option,
    whole_number,
)
from ..report import Report
from ..saving import save_model
from ..tables.options import (
    add_reading_options,
    add_resume_option,
    add_table_arguments,
    read_dialect,
)

if TYPE_CHECKING:
    import numpy as np

    from ...io.tables.read import TableFile
    from ...io.tables.table import Table

MAX_CLUSTERS = 1_000_000

_DESCRIPTION = """Group the rows of a table, and write them back with a 'cluster' column.

Columns of numbers are used, each scaled to the same spread. Text takes part if
you ask; dates and identifiers pass through. NA and empty cells are missing values.
Clusters count from 0, largest first."""
_EXAMPLES = """examples:
  fastclust cluster customers.csv -o segments.csv --categorical --report segments.html
  fastclust cluster penguins.csv -k 3 -o groups.csv --plot groups.png
  fastclust cluster sales.xlsx --sheet 2024 -k 4 -o groups.xlsx --na=-999
  fastclust cluster stops.csv -o rounds.csv --columns x,y --scale none --max-size 40
  fastclust cluster embeddings.parquet -k 50 -o topics.parquet --metric cosine
  fastclust cluster sales.parquet -k 8 -o groups.parquet --columns price,weight --save model.fcl
  fastclust cluster cells.npy -k 6 -o groups.csv --method fcm --memberships
  tail -n +1 -f sensors.csv | fastclust cluster - -k 4 -o - --method adaptive"""


def add_parser(commands: Commands) -> Parser:
    parser = commands.add_parser(
        "cluster", help="group the rows of a table", description=_DESCRIPTION, epilog=_EXAMPLES
    )
    add_table_arguments(parser)
    parser.add_argument(
        "-k",
        "--clusters",
        type=whole_number(1, MAX_CLUSTERS),
        metavar="N",
        help="the number of clusters (default: chosen from 2 to 15, or for gmm from 1; "
        "for som, one per unit)",
    )
    parser.add_argument(
        "--method",
        choices=["kmeans", "fcm", "gmm", "som", "adaptive"],
        default="kmeans",
        help="k-means (the default), fuzzy c-means, a Gaussian mixture, a self-organising map, "
        "or one pass that answers a pipe row by row",
    )
    for bound, word in (("min", "least"), ("max", "most")):
        parser.add_argument(
            f"--{bound}-size", type=whole_number(1, 2**53), metavar="N",
            help=f"with kmeans, give every cluster at {word} this many rows",
        )  # fmt: skip
    parser.add_argument(
        "--equal-sizes", action="store_true", help="with kmeans, give all clusters the same size"
    )
    parser.add_argument(
        "--memberships",
        action="store_true",
        help="with fcm or gmm, add each row's share in each cluster",
    )
    parser.add_argument(
        "--shape", type=_shape, metavar="RxC", help="with som, the map's size (default: 10x10)"
    )
    parser.add_argument("--hexagonal", action="store_true", help="with som, use hexagons")
    parser.add_argument(
        "--categorical", action="store_true", help="use the columns of text that are categories too"
    )
    parser.add_argument(
        "--scale",
        choices=["auto", "standard", "robust", "none"],
        default="auto",
        help="auto (the default) compresses long tails, and standardises; robust leaves wild "
        "values out of the mean and the deviation; none suits columns in one unit",
    )
    parser.add_argument(
        "--no-scale", dest="scale", action="store_const", const="none", help="as --scale none"
    )
    parser.add_argument(
        "--outliers", action="store_true", help="add each row's distance and outlier score"
    )
    parser.add_argument(
        "--metric",
        choices=["euclidean", "cosine"],
        default="euclidean",
        help="cosine goes by direction alone, with no scaling, as suits embeddings",
    )
    add_save_option(parser)
    add_resume_option(parser)
    add_plot_option(parser, "draw the clusters")
    add_report_option(parser, "profiles, stability and plots")
    add_fit_options(parser)
    add_reading_options(parser)
    return parser


def run(arguments: Namespace) -> Report:
    _check_method(arguments)
    dialect = read_dialect(arguments)
    outputs = [arguments.output, arguments.plot, arguments.report]
    check_outputs([*outputs, arguments.save], [arguments.table])
    check_outputs(outputs, [arguments.resume])
    saved = fastclust.load(arguments.resume) if arguments.resume else None
    dialect = tables.reading.as_remembered(saved, dialect) if saved else dialect
    report = Report(facts={"method": arguments.method, "scaled": arguments.scale != "none"})
    can_stream = arguments.method == "adaptive"
    with tables.streaming.open_rows(arguments.table, dialect, arguments, can_stream) as rows:
        if isinstance(rows, Iterator):
            _cluster_stream(rows, saved, arguments, report)
        else:
            _cluster_table(rows, arguments, report)
    return report


def _cluster_stream(
    batches: Iterator[Table], saved: Any, arguments: Namespace, report: Report
) -> None:
    for option in ("categorical", "outliers", "report"):
        if getattr(arguments, option):
            raise ValueError(f"--{option} needs the whole table. Give a file, without --resume.")
    online = tables.online.OnlineClusters(arguments, saved)
    tables.streaming.Stream(arguments, online.start, saved, ("cluster",)).run(batches, report)
    if arguments.plot:
        X, layer = online.recent, online.layer
        labels = tables.answers.applying(layer, "predict")(X)
        with figure(arguments.plot, report) as (ax,):
            tables.pictures.draw_clusters(X, labels, layer.cluster_centers_, online.encoding, ax)


def _cluster_table(table: TableFile, arguments: Namespace, report: Report) -> None:
    encoded = tables.encoding.encode_table(table, arguments, report)
    details, fit = report.blocks.copy(), tables.fitting.fit_clusters(encoded.X, arguments)
    found = tables.findings.Findings(encoded, fit, arguments)

    def answer(batch: Table, values: np.ndarray) -> Table:
        shares = fit.estimator.predict_proba(values) if arguments.memberships else None
        columns = tables.clusters.cluster_columns(fit.estimator, fit.units[batch.span], shares)
        return batch.with_columns(columns | found.see(batch))

    used = replace(encoded.used, columns=encoded.columns, values=encoded.X)
    n_added = 1 + 2 * arguments.outliers + arguments.memberships * len(fit.centers)
    added = tables.results.write_result(arguments.output, table, used, answer, n_added)
    found.describe(report)
    tables.results.describe_output(arguments.output, added, report)
    if arguments.save:
        model = tables.encoding.as_pipeline(encoded.encoding, encoded.columns, fit.estimator)
        save_model(model, arguments.save, report, tables.reading.to_remember(used, table.source))
    if arguments.plot:
        tables.pictures.write_plot(found, arguments, report)
    if arguments.report:
        tables.pictures.write_report(found, details, arguments, report)


def _check_method(arguments: Namespace) -> None:
    if arguments.metric == "cosine" and arguments.method in ("fcm", "gmm"):
        raise ValueError(
            f"--method {arguments.method} has no cosine metric. Choose another method."
        )
    arguments.scale = "none" if arguments.metric == "cosine" else arguments.scale
    for option, *methods in (
        ("memberships", "fcm", "gmm"),
        ("min_size", "kmeans"),
        ("max_size", "kmeans"),
        ("equal_sizes", "kmeans"),
        ("shape", "som"),
        ("hexagonal", "som"),
        ("resume", "adaptive"),
    ):
        if getattr(arguments, option) and arguments.method not in methods:
            raise ValueError(f"--{option.replace('_', '-')} needs --method {' or '.join(methods)}.")
    if arguments.equal_sizes and (arguments.min_size or arguments.max_size):
        raise ValueError("--equal-sizes sets the sizes. Leave out --min-size and --max-size.")
    if arguments.method == "adaptive" and not (arguments.clusters or arguments.resume):
        raise ValueError("--method adaptive cannot choose the number of clusters. Pass -k.")
    rows, columns = arguments.shape = arguments.shape or (10, 10)
    if arguments.method == "som" and (arguments.clusters or 0) > rows * columns:
        raise ValueError(f"The map has only {rows * columns} units. Lower -k, or raise --shape.")


def _shape(text: str) -> tuple[int, int]:
    rows, _, columns = text.lower().partition("x")
    if not (
        rows.isdecimal() and columns.isdecimal() and 0 < int(rows) * int(columns) <= MAX_CLUSTERS
    ):
        raise ArgumentTypeError(
            f"give rows and columns such as 8x12, with at most {MAX_CLUSTERS:,} units, not {text!r}"
        )
    return int(rows), int(columns)
