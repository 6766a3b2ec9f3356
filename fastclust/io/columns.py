"""Choose the columns of a table that hold measurements, and gather them into an array."""

import re
import unicodedata
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from . import numbers
from .tables import Table

# Names of whole-number columns that measure nothing. They are matched in snake case.
_NOT_MEASURED = {
    "identifier": r"(.*_)?(id|uid|zip|zipcode|postcode|postal_code|phone)|id_.*|index|idx|key"
    r"|rownames|rowid|unnamed_0(_[0-9]+)?|index_level_[0-9]+",
    "date": r"(.*_)?(date|timestamp)|year|month|day",
    "label": r"label|class|target|cluster(_[0-9]+)?",
}
_SERIAL_NAME = r"(.*_)?(no|nr|num|number|code)|.*id"
_EARLIER_RESULT = r"membership_[0-9_]+"
_SHORTEST_COUNTER = 5
_SHORTEST_SHUFFLED_COUNTER = 20
_NAMES_SHOWN = 12
_ROWS_WORTH_THREADS = 20_000


class NoMeasurementsError(ValueError):
    def __init__(self, left_out: dict[str, str]) -> None:
        found = listing([f"{name} ({reason})" for name, reason in left_out.items()])
        super().__init__(
            f"No column holds measurements{found and ': found '}{found}. "
            "Name the ones to use with --columns, or check --separator."
        )


@dataclass
class Measurements:
    """The columns in use, as `values` with NaN for gaps, and why each other one was left out."""

    positions: list[int]
    names: list[str]
    values: np.ndarray
    left_out: dict[str, str]

    def require_values(self) -> None:
        for name, column in zip(self.names, self.values.T, strict=True):
            if np.isnan(column[0]) and np.isnan(column).all():
                raise ValueError(f"Column {name!r} has no values. Leave it out of --columns.")


def measurements(
    table: Table, columns: Sequence[str] | None = None, exclude: Sequence[str] = ()
) -> Measurements:
    """Read the named `columns`, or else every column of numbers that is a measurement."""
    excluded = set(find_columns(table, exclude))
    wanted = find_columns(table, columns) if columns else range(len(table.names))
    positions = [position for position in wanted if position not in excluded]
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        each = pool.map if len(table) >= _ROWS_WORTH_THREADS else map
        results = each(lambda position: _read_column(table, position, bool(columns)), positions)
        read = dict(zip(positions, results, strict=True))
    read |= dict.fromkeys(excluded, "excluded")
    used = {p: values for p, values in read.items() if not isinstance(values, str)}
    left_out = {table.names[p]: why for p, why in read.items() if isinstance(why, str)}
    if not used:
        raise NoMeasurementsError(left_out)
    values = np.stack(list(used.values())).T
    return Measurements(list(used), [table.names[p] for p in used], values, left_out)


def find_columns(table: Table, names: Sequence[str]) -> list[int]:
    """Return the columns' positions. Case, spaces and underscores matter only to break a tie."""
    exact = {name: position for position, name in enumerate(table.names)}
    loose: dict[str, list[int]] = {}
    for name, position in exact.items():
        loose.setdefault(_loosely(name), []).append(position)
    positions = []
    for name in names:
        matches = [exact[name]] if name in exact else loose.get(_loosely(name), [])
        if len(matches) != 1:
            raise ValueError(f"The table has no column {name!r}. It has {listing(table.names)}.")
        positions += matches
    if len(set(positions)) < len(positions):
        raise ValueError(f"A column is named twice in {listing(names)}. Name each once.")
    return positions


def with_types(table: Table, used: Measurements) -> Table:
    """Store as numbers the text columns that are numbers, for formats that have types."""
    if table.layout is None:
        return table
    typed = []
    for position, cells in enumerate(table.cells.select(pl.col(pl.String))):
        whole = cells.cast(pl.Int64, strict=False)
        if whole.cast(pl.String).equals(cells) and not table.style.na:
            typed.append(whole)
        elif position in used.positions:
            typed.append(numbers.parse(cells, table.style).numbers)
    return replace(table, cells=table.cells.with_columns(typed))


def listing(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def _read_column(table: Table, position: int, required: bool) -> np.ndarray | str:
    """Return a column's values or, unless it is `required`, the reason to leave it out."""
    name, cells, style = table.names[position], table.cells.to_series(position), table.style
    if cells.dtype in (pl.Categorical, pl.Enum, pl.Null):
        cells = cells.cast(pl.String)
    elif cells.dtype == pl.Boolean and required:
        cells = cells.cast(pl.UInt8)
    if not (cells.dtype.is_numeric() or cells.dtype == pl.String):
        if required:
            raise ValueError(f"Column {name!r} holds {cells.dtype}. Name columns of numbers only.")
        return "date" if cells.dtype.is_temporal() else "text"
    if not required and cells.dtype == pl.String and numbers.is_text(cells, style):
        return "text"

    parsed = numbers.parse(cells, style)
    values = parsed.numbers.to_numpy()
    reason = None if required else _reason_to_leave(name, cells, values)
    if reason and (reason != "empty" or parsed.words.is_empty()):
        return reason
    if not required and position == 0 and _is_index(table, values):
        return "row number"
    if not parsed.words.is_empty():
        raise ValueError(_not_a_number(table, name, cells, parsed.words[0], required))
    if _may_be_european(table) and (cell := numbers.could_be_thousands(cells)):
        raise ValueError(
            f"Column {name!r} has {cell!r}, whose dot may mark decimals or thousands. "
            "Pass --decimal . for the first, or --thousands . for the second."
        )
    if np.isinf(values).any():
        raise ValueError(
            f"{_place(table, name, int(np.isinf(values).argmax()))} is infinite. "
            "Mend the cell, or empty it to make it a gap."
        )
    return values


def _not_a_number(table: Table, name: str, cells: pl.Series, row: int, required: bool) -> str:
    cell = cells[row][:40]
    if cell.strip() == name:
        return f"{_place(table, name, row)} repeats the header. Remove that row."
    cures = [numbers.cure(cell, table.style)]
    if table.layout and 0 < row == len(table) - 1 and not table.rows_above:
        cures.append(f"--skip-last {(table.style.skip_last or 0) + 1} drops a total or a note")
    if not required:
        cures.append("--exclude leaves the column out")
    return f"{_place(table, name, row)} has {cell!r}, which is not a number. {'; '.join(cures)}."


def _may_be_european(table: Table) -> bool:
    """Semicolons come from locales that write a decimal comma and group thousands with a dot."""
    layout, style = table.layout, table.style
    is_open = not (style.decimal or style.thousands or table.rows_above)
    return is_open and layout is not None and layout.separator == ";" and layout.width > 1


def _place(table: Table, name: str, row: int) -> str:
    return f"Column {name!r}, data row {table.rows_above + row + 1},"


def _reason_to_leave(name: str, cells: pl.Series, values: np.ndarray) -> str | None:
    seen = values[~np.isnan(values)]
    if len(seen) == 0:
        return "empty"
    words = re.sub(r"[\W_]+", "_", re.sub("(?<=[a-z])(?=[A-Z])", "_", name)).strip("_").lower()
    if re.fullmatch(_EARLIER_RESULT, words):
        return "label"
    if not (_are_whole(seen[:100]) and _are_whole(seen)):
        return None
    for reason, pattern in _NOT_MEASURED.items():
        if re.fullmatch(pattern, words):
            return reason
    if len(seen) >= _SHORTEST_COUNTER and (np.diff(seen) == 1).all():
        return "row number"
    is_full_range = np.ptp(seen) + 1 == len(seen) >= _SHORTEST_SHUFFLED_COUNTER
    is_serial = (is_full_range or re.fullmatch(_SERIAL_NAME, words)) and _are_distinct(seen)
    has_zeros = cells.dtype == pl.String and cells.str.contains("^0[0-9]{2,}$").any()
    return "identifier" if is_serial or has_zeros else None


def _is_index(table: Table, values: np.ndarray) -> bool:
    """Tell whether a first column is the one that pandas and R write without a name."""
    return table.header is not None and not table.header[0].strip() and _are_whole(values)


def _are_distinct(values: np.ndarray) -> bool:
    return len(np.unique(values)) == len(values) > 1


def _are_whole(values: np.ndarray) -> bool:
    return bool((values == np.floor(values)).all())


def _loosely(name: str) -> str:
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", name).casefold())
