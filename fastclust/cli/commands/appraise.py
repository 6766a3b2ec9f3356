"""``fastclust appraise``: score objects by quality and price, and grade them."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import fastclust

from ...io.files import check_outputs
from .. import tables
from ..figures import figure
from ..options import Commands, Parser, add_plot_option, add_save_option, add_seed_option
from ..report import Report, count
from ..saving import save_model
from ..tables.options import add_reading_options, add_table_arguments, read_dialect

if TYPE_CHECKING:
    import polars as pl

    from ...appraisal.stages import Appraisal
    from ...io.tables.table import Table

_ADDED = ("quality", "inverse_price", "merit", "perceptron", "competitive", "lvq", "disagreement")
_GRADES = ("promising", "intermediate", "unsatisfactory")
_BEST_SHOWN = 5
_DESCRIPTION = """Score each row's quality and inverse price, and grade it in three stages: a
perceptron, a competitive layer and LVQ. The final 'grade' is 1 promising,
2 intermediate or 3 unsatisfactory. The spec says which columns count:

  price = "price"
  name = "model"
  [groups.optics]
  weight = 3
  features = { pixels = 2, range = 1, mass = { kind = "cost" } }
  [groups.extras]
  features = { wifi = { kind = "presence" }, body = { grades = { metal = 1, plastic = 0.5 } } }"""
_EXAMPLES = """examples:
  fastclust appraise cameras.csv --spec cameras.toml -o graded.csv --plot chart.png"""


def add_parser(commands: Commands) -> Parser:
    parser = commands.add_parser(
        "appraise",
        help="grade objects by quality and price",
        description=_DESCRIPTION,
        epilog=_EXAMPLES,
    )
    add_table_arguments(parser)
    parser.add_argument(
        "--spec", type=Path, required=True, help="a TOML or .json file, as shown above"
    )
    add_plot_option(parser, "draw quality against price")
    add_save_option(parser)
    add_seed_option(parser)
    add_reading_options(parser, choose_columns=False)
    return parser


def run(arguments: Namespace) -> Report:
    from ...io.specs import read_spec

    dialect = read_dialect(arguments)
    check_outputs(
        [arguments.output, arguments.plot, arguments.save], [arguments.table, arguments.spec]
    )
    spec = read_spec(arguments.spec)

    from ...io.tables.read import read_table

    try:
        return _appraise(spec, read_table(arguments.table, dialect), arguments)
    except TypeError as error:  # a value of the wrong type in the spec
        raise ValueError(f"In {arguments.spec}: {error}") from error


def _appraise(spec: dict[str, Any], table: Table, arguments: Namespace) -> Report:
    import numpy as np

    from ...appraisal.features import read_groups
    from ...io.tables.columns import measurements

    report = Report()
    index = fastclust.QualityIndex(spec["groups"], price=spec["price"], bases=spec.get("bases"))
    columns, used = tables.quality.read_features(index, table, {}, report)
    scores = index.fit_transform(columns)
    is_scored = np.isfinite(scores).all(axis=1)
    options: dict[str, Any] = {
        key: spec[key] for key in ("quality_weight", "shares") if key in spec
    }
    if "grades" in spec:
        options["grades"] = measurements(table, [spec["grades"]]).values[is_scored, 0]
    if "promising" in spec:
        (answer,) = read_groups({"": {"kind": "presence", "features": [spec["promising"]]}})
        options["promising"] = answer.read(tables.quality.read_words(table, answer.column, answer))[
            is_scored
        ]
    result = fastclust.three_stage(scores[is_scored], random_state=arguments.seed, **options)

    titles = tables.quality.read_titles(table, spec.get("name")).filter(is_scored)
    _describe(result, titles, report)
    report.add(bases=index.bases_, unscored=len(table) - len(titles))
    if len(titles) < len(table):
        report.add(
            f"No grade for {count(len(table) - len(titles), 'row')} with no price or quality."
        )
    verdicts = {name: getattr(result, name) for name in _ADDED} | {"grade": result.grade}
    added = tables.results.spread(verdicts, is_scored)
    tables.results.write_columns(arguments.output, table, used, added, report)
    if arguments.save:
        save_model(index, arguments.save, report, tables.reading.to_remember(used, table.source))
    if arguments.plot:
        with figure(arguments.plot, report) as (ax,):
            fastclust.plot.quality_price(result, names=titles.to_list(), grades=result.grade, ax=ax)
    return report


def _describe(result: Appraisal, titles: pl.Series, report: Report) -> None:
    import numpy as np

    from ...io.tables.columns import listing

    sizes = {
        stage: np.bincount(getattr(result, stage), minlength=4)[1:].tolist()
        for stage in ("competitive", "lvq", "grade")
    }
    n_promising, n_disputed = int(result.perceptron.sum()), int(result.disagreement.sum())
    report.add_table(
        ["grade", "perceptron", "competitive", "lvq", "final"],
        [
            [
                f"{name} ({i + 1})",
                "" if i else f"{n_promising:,}",
                *(f"{n[i]:,}" for n in sizes.values()),
            ]
            for i, name in enumerate(_GRADES)
        ],
    )
    best = titles.gather(np.argsort(-result.merit, kind="stable")[:_BEST_SHOWN]).to_list()
    report.add(f"Best by merit: {listing(best)}.", best=best, perceptron=n_promising, **sizes)
    report.add(f"The stages disagree on {count(n_disputed, 'row')}.", disagreements=n_disputed)
    others_agree = (result.lvq == result.grade) & (result.perceptron == (result.grade == 1))
    if n_untaught := int((result.disagreement & others_agree).sum()):
        report.add(
            f"On {n_untaught:,} of them only the competitive layer differs from the final grade. "
            "It groups rows by likeness, and is not taught the grades."
        )
