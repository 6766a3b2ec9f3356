"""``fastclust cluster``: a table in, the same table with a cluster for each row out."""

from argparse import Namespace
from pathlib import Path

from ..io.output import check_outputs
from .arguments import Commands, Parser, add_fit_options, add_plot_option, whole_number
from .report import Report
from .table_options import add_reading_options, add_table_arguments, table_style

MAX_CLUSTERS = 1_000_000

_DESCRIPTION = """Group the rows of a table, and write them back with a 'cluster' column.

Columns of numbers are used, each scaled to the same spread. Text, dates and
identifiers pass through. NA and empty cells are gaps. Clusters count from 0."""
_EXAMPLES = """examples:
  fastclust cluster penguins.csv -k 3 -o groups.csv --plot groups.png
  fastclust cluster export.csv -k 4 -o groups.csv --decimal , --encoding cp1252
  fastclust cluster sales.parquet -k 8 -o groups.parquet --columns price,weight --save model.fcl"""


def add_parser(commands: Commands) -> Parser:
    parser = commands.add_parser(
        "cluster", help="group the rows of a table", description=_DESCRIPTION, epilog=_EXAMPLES
    )
    add_table_arguments(parser)
    parser.add_argument(
        "-k",
        "--clusters",
        type=whole_number(1, MAX_CLUSTERS),
        required=True,
        metavar="N",
        help="the number of clusters",
    )
    parser.add_argument(
        "--method", choices=["kmeans"], default="kmeans", help="(default: %(default)s)"
    )
    parser.add_argument(
        "--no-scale",
        dest="scale",
        action="store_false",
        help="keep the columns' own scales, as suits columns in one unit",
    )
    parser.add_argument("--save", type=Path, metavar="MODEL", help="save the model, for predict")
    add_plot_option(parser, "draw the clusters")
    add_fit_options(parser)
    add_reading_options(parser)
    return parser


def run(arguments: Namespace) -> Report:
    style = table_style(arguments)
    check_outputs([arguments.output, arguments.save, arguments.plot], [arguments.table])

    from .clustering import cluster_table

    return cluster_table(arguments, style)
