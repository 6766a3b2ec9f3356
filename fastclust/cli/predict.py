"""``fastclust predict``: apply a saved model to a new table or image."""

from argparse import Namespace
from pathlib import Path

from ..io.output import check_outputs
from .arguments import Commands, Parser, add_threads_option, path_ending
from .report import Report
from .saving import set_everywhere
from .table_options import TABLE_SUFFIXES, add_reading_options, table_style

_DESCRIPTION = """Apply a model from --save or fastclust.save to new data.

A table's columns are matched to the model's by name, in any order."""
_EXAMPLES = """examples:
  fastclust predict model.fcl new.csv -o groups.csv
  fastclust predict model.fcl renamed.csv -o groups.csv --columns cost,mass"""


def add_parser(commands: Commands) -> Parser:
    parser = commands.add_parser(
        "predict", help="apply a saved model", description=_DESCRIPTION, epilog=_EXAMPLES
    )
    parser.add_argument("model", type=Path, metavar="MODEL", help="a saved model")
    parser.add_argument(
        "input", type=Path, metavar="INPUT", help="a table, or - for standard input"
    )
    parser.add_argument(
        "-o",
        "--output",
        type=path_ending(*TABLE_SUFFIXES, or_stream=True),
        required=True,
        metavar="OUT",
        help="the table to write, or - for standard output",
    )
    parser.add_argument(
        "--memberships", action="store_true", help="add each row's share in each cluster or class"
    )
    add_threads_option(parser)
    add_reading_options(parser)
    return parser


def run(arguments: Namespace) -> Report:
    from ..io.models import load

    check_outputs([arguments.output], [arguments.model, arguments.input])
    model = load(arguments.model)
    set_everywhere(model, n_threads=arguments.threads, verbose=0)
    style = table_style(arguments)

    from .predicting import predict_table

    return predict_table(model, arguments, style)
