"""Put an imputer's estimates into the gaps of a table."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from ..io.columns import Measurements, listing
from ..io.style import Style
from ..io.tables import Table
from .report import Report, count
from .rows import write_result

_DIGITS_OF_SPREAD = 5


def write_filled(
    path: Path, table: Table, used: Measurements, filled: np.ndarray, report: Report
) -> None:
    gaps = np.isnan(used.values)
    columns = []
    for position, values, estimates, is_gap in zip(
        used.positions, used.values.T, filled.T, gaps.T, strict=True
    ):
        if is_gap.any():
            cells = table.cells.to_series(position)
            columns.append(_fill(cells, values[~is_gap], estimates[is_gap], is_gap, table.style))

    counts = dict(zip(used.names, gaps.sum(axis=0).tolist(), strict=True))
    places = listing([f"{number:,} in {name}" for name, number in counts.items() if number])
    total = count(sum(counts.values()), "gap")
    report.add(f"Filled {total}: {places}." if places else "Found no gaps.", filled=counts)
    if n_empty := int(gaps.all(axis=1).sum()):
        report.add(f"{count(n_empty, 'row')} had no values, and got the columns' means.")
    write_result(path, replace(table, cells=table.cells.with_columns(columns)), used, {}, report)


def _fill(
    cells: pl.Series, seen: np.ndarray, estimates: np.ndarray, is_gap: np.ndarray, style: Style
) -> pl.Series:
    """Return the column with the estimates in its gaps, in its own type and notation."""
    if len(seen) and seen.min() >= 0:  # a regression knows nothing of amounts and counts
        estimates = estimates.clip(0)
    new = pl.Series(estimates)
    if cells.dtype.is_integer() or cells.dtype == pl.Boolean:
        limits = (
            (0, 1)
            if cells.dtype == pl.Boolean
            else (cells.lower_bound()[0], cells.upper_bound()[0])
        )
        new = new.round().clip(*map(float, limits))
    elif not cells.dtype.is_numeric():
        if len(seen) and (spread := float(np.ptp(seen))):
            largest = max(np.abs(seen).max(), spread)
            new = new.round_sig_figs(min(_DIGITS_OF_SPREAD + int(np.log10(largest / spread)), 15))
        cells = cells.cast(pl.String)
        new = new.cast(pl.String).str.replace(".", style.decimal or ".", literal=True)
    return cells.clone().scatter(np.flatnonzero(is_gap), new.cast(cells.dtype))
