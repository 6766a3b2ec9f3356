"""Notice the row of totals that a spreadsheet puts below a table."""

import re

import numpy as np

from .columns import Measurements
from .tables import Table

_TITLE = r"(grand |sub-?)?(totals?|sum|average|mean):?"
_LAST_ROWS = 3
_LEAST_TERMS = 4


def refuse_totals(table: Table, used: Measurements) -> None:
    """Raise ValueError if one of the last rows sums up the others, unless --skip-last was given."""
    if table.layout is None or table.style.skip_last is not None:
        return
    for row in range(max(len(table) - _LAST_ROWS, _LEAST_TERMS), len(table)):
        if not np.isnan(used.values[row]).all() and (
            _has_title(table, row) or _is_sum(used.values, row)
        ):
            raise ValueError(
                f"Data row {row + 1} looks like a total of the rows above it. Pass --skip-last "
                f"{len(table) - row} to drop it, or --skip-last 0 if it is data."
            )


def _has_title(table: Table, row: int) -> bool:
    return any(
        cell
        and re.fullmatch(_TITLE, cell.strip().lower())
        and (table.cells[:, position] == cell).sum() == 1
        for position, cell in enumerate(table.cells.row(row))
    )


def _is_sum(values: np.ndarray, row: int) -> bool:
    """Tell whether most of a row's numbers are the sums of their columns, in any language."""
    last, above = values[row], values[:row]
    sample = np.abs(np.nan_to_num(above[:: row // 1000 + 1]))
    # Only a value that stands out can be a sum, which spares adding up a large table.
    suspects = np.flatnonzero(
        (np.abs(last) > sample.max(axis=0)) & (np.count_nonzero(sample, axis=0) >= _LEAST_TERMS)
    )
    n_sums = sum(np.isclose(np.nansum(above[:, j]), last[j], rtol=1e-4, atol=0) for j in suspects)
    return bool(2 * n_sums >= np.count_nonzero(~np.isnan(last)))
