"""Choose the columns that ``cluster`` takes, categories included, and turn them into numbers."""

from argparse import Namespace
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

import fastclust

from ..._core.data.scratch import Spool
from ..._core.tabular.columns import Categories, Columns, as_categories
from ..._core.tabular.encoding import MAX_LEVELS, NO_LEVELS, Encoding
from ..._core.tabular.scaling import Scales
from ...io.tables.columns import (
    Measurements,
    NoMeasurementsError,
    find_columns,
    listing,
    measurements,
)
from ...io.tables.delimited import split_rows
from ...io.tables.profiles import Tally
from ...io.tables.read import AnyTable
from ...io.tables.table import Table, rows_per_batch
from ..report import Report
from .reading import check_training_columns, describe_input, suspect_codes

_DATE_OR_TIME = r"^\s*[0-9]{1,4}([-/.][0-9A-Za-z]{1,3}[-/.][0-9]{2,4}|:[0-9]{2})"
_ROWS_JUDGED = 20_000
_CODE_COLUMNS = 4
_COPIED_VALUES = 1 << 20
_MOST_OTHER_COLUMNS = 60


@dataclass
class Encoded:
    """`X` holds the `columns`, as `encoding` makes them. `used` are the numeric ones."""

    X: np.ndarray
    encoding: Encoding
    columns: list[str]
    used: Measurements
    unscaled: np.ndarray | None  # their values, if a copy is cheap
    offered: list[str]  # the categories that took no part


def encode_table(table: AnyTable, arguments: Namespace, report: Report) -> Encoded:
    """Text takes part if it is named, under ``--categorical``, or if there is nothing else."""
    first, excluded = next(table.batches()), find_columns(table, arguments.exclude)
    named = [p for p in find_columns(table, arguments.columns or []) if p not in excluded]
    chosen = [table.names[p] for p in named if _is_text(first, p)]
    numeric = [table.names[p] for p in named if table.names[p] not in chosen]
    used = Measurements([], [], np.empty((0, 0)))
    if numeric or not chosen:
        try:
            vectors = arguments.metric == "cosine" or None
            wanted = numeric if chosen else arguments.columns
            used = measurements(table, wanted, arguments.exclude, vectors=vectors)
        except NoMeasurementsError:
            rest = (name for p, name in enumerate(table.names) if p not in excluded)
            chosen = [name for name in rest if not named and _is_category(first, name)]
            if not chosen:
                raise
            used.left_out = {name: "no category" for name in table.names if name not in chosen}
        if arguments.scale == "auto" and (codes := _certain_codes(table, used, report)):
            source = table.source
            source.dialect = replace(source.dialect, na=(*source.dialect.na, *codes))
            source.notations.clear()
            return encode_table(table, arguments, report)
        check_training_columns(table, used)
    offered = [n for n, why in used.left_out.items() if why == "text" and _is_category(first, n)]
    if arguments.categorical:
        chosen, offered = chosen + offered, []
    used.left_out = {name: why for name, why in used.left_out.items() if name not in chosen}

    encoding = Encoding.of(Columns(used.names, used.values, {}), arguments.scale)
    if chosen:
        used, encoding, X = _with_categories(table, used, encoding, chosen)
    taking_part = {*used.columns, *chosen}
    columns = [table.names[p] for p in named] or [n for n in table.names if n in taking_part]
    describe_input(table.source, replace(used, columns=columns), len(used.values), report)
    unscaled = used.values.copy() if used.values.size <= _COPIED_VALUES else None
    if not chosen:
        X = encoding.scaling.apply_in_place(used.values)
    if offered and arguments.metric != "cosine":
        report.add(f"To cluster by {listing(offered)} too, pass --categorical or name them.")
    report.add(categorical=chosen, scale=arguments.scale, compressed=encoding.compressed)
    if encoding.compressed:
        report.add(f"Compressed the long tails of {listing(encoding.compressed)}.")
    return Encoded(X, encoding, columns, used, unscaled, offered)


def _certain_codes(table: AnyTable, used: Measurements, report: Report) -> list[str]:
    """Return stray values such as -200 that recur in so many columns that they must mean missing.

    They would form the clearest cluster of all.
    """
    found = suspect_codes(used) if len(used.names) >= _CODE_COLUMNS else {}
    codes = [c for c, names in found.items() if len(names) >= _CODE_COLUMNS]
    codes = [code for code in codes if code not in table.source.dialect.na]
    for code in codes:
        report.add(
            f"Took {code} for a missing value, since it lies far from all others in "
            f"{len(found[code])} columns. --scale standard keeps it as a number.",
            suspect_codes=codes,
        )
    return codes


def _with_categories(
    table: AnyTable, used: Measurements, encoding: Encoding, names: list[str]
) -> tuple[Measurements, Encoding, np.ndarray]:
    """Count the levels in one pass over the table, and encode it in another."""
    levels, n_rows, spool = dict.fromkeys(names, NO_LEVELS), 0, Spool()
    for batch in table.batches():
        levels = {name: old.add(categories_of(batch, name)) for name, old in levels.items()}
        n_rows = batch.span.stop
    for name in (name for name in names if not levels[name].n_common):
        raise ValueError(f"Column {name!r} has no common values. Leave it out of --columns.")
    if not used.names:
        used = replace(used, values=np.empty((n_rows, 0), np.float32))
    encoding = Encoding(encoding.kind, used.names, encoding.summary, levels)
    width = len(encoding.feature_names)
    step = rows_per_batch(width, 8 * width)
    for batch in table.batches():
        for part in (batch[start : start + step] for start in range(0, len(batch), step)):
            categories = {name: categories_of(part, name) for name in names}
            spool.append(encoding.encode(Columns(used.names, used.values[part.span], categories)))
    return used, encoding, spool.finish()


def parsed(batch: Table, rows: Any = slice(None)) -> Table:
    """Return some rows of a batch with their cells, even if it came as lines only."""
    if batch.lines is None or not batch.cells.is_empty():
        return Table(batch.source, batch.cells[rows])
    text, source = "\n".join(batch.lines[rows]).encode(), batch.source
    return Table(source, split_rows(text, source.dialect.separator or ",", source.width).cells)


def text_of(batch: Table, name: str) -> pl.Series:
    """Return a column as text, with null for what is missing."""
    cells = batch.cells.to_series(*find_columns(batch, [name])).cast(pl.String)
    # "None" is an answer, such as the plan that a customer has.
    words = set(batch.source.dialect.missing_words) - {"none"}
    words |= {word.lower() for word in batch.source.dialect.na}
    found = cells.unique()
    missing = found.filter(found.str.strip_chars().str.to_lowercase().is_in(words))
    return cells.replace(missing, None) if len(missing) else cells


def categories_of(batch: Table, name: str) -> Categories:
    return as_categories(text_of(batch, name))


def columns_to_describe(encoded: Encoded, sample: Table, ids: np.ndarray) -> Columns:
    """Return the rows `ids`, whose cells are `sample`, in all columns of numbers or categories."""
    used, taking_part = encoded.used, set(encoded.columns)
    names, parts = list(used.names), [np.empty((len(ids), 0))]
    if encoded.unscaled is not None:
        parts.append(encoded.unscaled[ids])
    elif names:
        parts.append(measurements(sample, used.columns).values)
    unjudged = [
        name
        for name in sample.names
        if name not in taking_part and used.left_out.get(name) in (None, "excluded", "not a vector")
    ][:_MOST_OTHER_COLUMNS]
    texts = [*encoded.encoding.levels, *encoded.offered[:_MOST_OTHER_COLUMNS]]
    texts += [name for name in unjudged if _is_category(sample, name)]
    if rest := set(unjudged) - set(texts):
        with suppress(ValueError):  # none of them holds measurements
            left = [name for name in sample.names if name not in rest]
            others = measurements(sample, None, left, vectors=False, problems={})
            names, parts = names + others.names, [*parts, others.values]
    return Columns(names, np.hstack(parts), {name: categories_of(sample, name) for name in texts})


def as_pipeline(encoding: Encoding, columns: list[str], estimator: Any) -> Any:
    """Return a fitted pipeline that takes the table's own columns."""
    from sklearn.pipeline import Pipeline

    names = columns if {*columns} == {*encoding.numeric, *encoding.levels} else None
    encoder = fastclust.TableEncoder._of(encoding, names)
    return Pipeline([("scale", encoder), ("cluster", estimator)])


def scales_of(step: Any) -> Scales | None:
    """Return how a saved step scales numbers. Models of format 1 have a StandardScaler."""
    if isinstance(step, fastclust.TableEncoder):
        return step._encoding.scaling
    if type(step).__name__ != "StandardScaler":
        return None
    zeros = np.zeros(step.n_features_in_)
    return Scales.linear(
        step.mean_ if step.with_mean else zeros, step.scale_ if step.with_std else zeros
    )


def _is_text(batch: Table, position: int) -> bool:
    cells = batch.cells.to_series(position)
    if cells.dtype != pl.String:
        return cells.dtype in (pl.Categorical, pl.Enum)
    (tally := Tally()).add(cells, batch.source.dialect)
    return tally.is_text


def _is_category(batch: Table, name: str) -> bool:
    """Tell a few levels that recur from names, free text and dates."""
    (position,) = find_columns(batch, [name])
    if not (batch.cells.dtypes[position] == pl.Boolean or _is_text(batch, position)):
        return False
    cells = text_of(batch[:_ROWS_JUDGED], name).drop_nulls()
    counts = cells.unique_counts().sort(descending=True)
    is_constant = len(counts) <= 1 and (len(batch) <= _ROWS_JUDGED or not len(counts))
    if is_constant or 2 * len(counts) > len(cells) or cells[:100].str.contains(_DATE_OR_TIME).all():
        return False
    return bool(2 * counts[:MAX_LEVELS].sum() >= len(cells))
