"""Read CSV, TSV, Parquet and .npy tables, and write them back with more columns."""

import codecs
import csv
import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from .delimited import read_cells
from .errors import UnreadableError, check_table_width, read_bytes
from .layout import Layout
from .output import STANDARD_STREAM, atomic_output
from .style import Style

BINARY_SIGNATURES = _PARQUET, _NPY = b"PAR1\x15", b"\x93NUMPY"
_OTHER_FORMATS = {
    (b"PK\3\4", b"\xd0\xcf\x11\xe0"): "it is a workbook or an archive. Save the table as CSV.",
    (
        b"\x1f\x8b",
        b"\x28\xb5\x2f\xfd",
        b"\xfd7zXZ",
    ): "it is compressed. Unpack it, or pipe it to -.",
    (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*"): "it is an image. Give a table.",
    (b'[{"', b'{"', b"[\n", b"{\n", b"[\r", b"{\r"): "it is JSON. Save the table as CSV.",
}


@dataclass
class Table:
    """A file's rows. The columns of `cells` are named by position, and `names` are the user's.

    `layout` is None unless the file was text, in which case all of its cells are text.
    """

    cells: pl.DataFrame
    header: list[str] | None
    style: Style = field(default_factory=Style)
    layout: Layout | None = None
    has_bom: bool = False
    rows_above: int = 0  # in a stream

    def __post_init__(self) -> None:
        self.names: list[str] = []
        taken: set[str] = set()
        for position, name in enumerate(self.header or [""] * self.cells.width, 1):
            self.names.append(_unused(name.strip() or str(position), taken))
            taken.add(self.names[-1])

    def __len__(self) -> int:
        return len(self.cells)

    def with_columns(self, columns: dict[str, Any]) -> "Table":
        """Add columns on the right. NaN is a gap, and a name that is taken gets a number."""
        taken = set(self.names)
        names = [_unused(name, taken) for name in columns]
        added = [
            pl.Series(str(position), values, nan_to_null=True)
            for position, values in enumerate(columns.values(), self.cells.width)
        ]
        header = [*(self.header or self.names), *names]
        return replace(self, cells=self.cells.hstack(added), header=header)


def read_table(path: Path, style: Style) -> Table:
    """Read a file or, for "-", standard input. The content decides the format."""
    content = sys.stdin.buffer.read() if path == STANDARD_STREAM else read_bytes(path)
    with reading(path, style):
        if content.startswith(_PARQUET):
            table = _from_parquet(content, style)
        elif content.startswith(_NPY):
            table = _from_npy(content, style)
        else:
            for signatures, advice in _OTHER_FORMATS.items():
                if content.startswith(signatures):
                    raise ValueError(advice)
            cells, layout = read_cells(content, style)
            table = Table(cells, layout.header, style, layout, content.startswith(codecs.BOM_UTF8))
        if table.cells.is_empty():
            raise ValueError("it has no rows of data. Export it again.")
    return table


@contextmanager
def reading(path: Path, style: Style) -> Iterator[None]:
    """Put the file's name to the errors that reading it raises."""
    name = "standard input" if path == STANDARD_STREAM else path
    try:
        yield
    except UnicodeError as error:
        raise UnreadableError(
            name,
            f"it is not {style.encoding} text. "
            "Name its encoding, such as --encoding cp1252 or --encoding utf-16.",
        ) from error
    except (ValueError, csv.Error) as error:
        raise UnreadableError(name, str(error)) from error


def write_table(path: Path, table: Table) -> None:
    """Write the format that the suffix names, or CSV to standard output for "-"."""
    suffix = path.suffix.lower()
    try:
        if path == STANDARD_STREAM:
            write_text(sys.stdout.buffer, table, suffix)
            return
        with atomic_output(path) as draft, draft.open("wb") as file:
            if suffix == ".parquet":
                table.cells.rename(
                    dict(zip(table.cells.columns, table.names, strict=True))
                ).write_parquet(file)
            elif suffix == ".npy":
                np.save(file, _to_array(table))
            else:
                write_text(file, table, suffix)
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"Cannot write {path}: {error}. Write .parquet instead.") from error


def write_text(file: IO[bytes], table: Table, suffix: str) -> None:
    """Write in the dialect of the input, so that the program it came from can open the result."""
    separator = table.layout.separator if table.layout else ","
    if suffix == ".tsv":
        separator = "\t"
    elif separator == " " or (suffix == ".csv" and separator == "\t"):
        separator = ","
    encoding = codecs.lookup(table.style.encoding).name
    text = file if encoding == "utf-8" else io.BytesIO()
    if table.rows_above == 0:
        heading = io.StringIO()
        csv.writer(heading, delimiter=separator).writerow(table.header or table.names)
        text.write(codecs.BOM_UTF8 * (table.has_bom and text is file))
        text.write(heading.getvalue().removesuffix("\r\n").encode() + b"\n")
        text.flush()
    try:
        table.cells.write_csv(
            text,
            include_header=False,
            separator=separator,
            decimal_comma=table.style.decimal == ",",
        )
    except OSError as error:
        raise BrokenPipeError if "Broken pipe" in str(error) else error from None
    if isinstance(text, io.BytesIO) and text is not file:
        encoder = codecs.getincrementalencoder(encoding)()
        if table.rows_above:
            encoder.encode("")  # the byte-order mark, which has gone out already
        file.write(encoder.encode(text.getvalue().decode(), final=True))
    file.flush()


def _from_parquet(content: bytes, style: Style) -> Table:
    try:
        check_table_width(len(pl.read_parquet_schema(content)))
        cells = pl.read_parquet(content)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise ValueError(f"it is damaged or cut short ({error}). Export it again.") from error
    header, cells.columns = cells.columns, _positions(cells.width)
    return Table(cells, header, style)


def _from_npy(content: bytes, style: Style) -> Table:
    try:
        array = np.load(io.BytesIO(content), allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise ValueError("it is cut short or holds objects. Save an array of numbers.") from error
    header = list(array.dtype.names) if array.dtype.names else None
    if array.ndim not in ((1,) if header else (1, 2)):
        raise ValueError(f"its shape is {array.shape}. Reshape it to (rows, columns).")
    check_table_width(len(header or ()) or int(np.prod(array.shape[1:])))
    columns: Iterable[np.ndarray] = [array[n] for n in header] if header else np.atleast_2d(array.T)
    series = []
    for position, column in enumerate(columns):
        if column.dtype.kind not in "biufU" or column.ndim > 1 or column.dtype.char == "g":
            raise ValueError(f"it holds values of type {column.dtype}. Save real numbers.")
        native = np.float32 if column.dtype.char == "e" else column.dtype.newbyteorder("=")
        series.append(pl.Series(str(position), column.astype(native), nan_to_null=True))
    return Table(pl.DataFrame(series), header, style)


def _to_array(table: Table) -> np.ndarray:
    for name, dtype in zip(table.names, table.cells.dtypes, strict=True):
        if not dtype.is_numeric():
            raise ValueError(
                f"A .npy file cannot hold the column {name!r}. Write .csv or .parquet."
            )
    return table.cells.to_numpy(order="c")


def _positions(width: int) -> list[str]:
    return [str(position) for position in range(width)]


def _unused(name: str, taken: set[str]) -> str:
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate
