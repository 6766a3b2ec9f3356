"""Open a table of any format, told by its content, and read it as often as a command needs."""

import bz2
import codecs
import gzip
import lzma
import os
import re
import stat
import sys
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, TypeAlias

import polars as pl
import pyarrow as pa

from ..._core.data.scratch import temporary_space
from ..._extras import require
from ..errors import UnreadableError
from ..files import STANDARD_STREAM
from . import pipes, typed
from .dialect import Dialect
from .table import Batches, Source, Table, reading
from .text import BLOCK_BYTES, find_encoding, read_text

# A file may unpack to this many bytes, or to this many times its size if that is more.
MAX_UNPACKED_BYTES, MAX_UNPACKED_RATIO = 1 << 30, 100
KEPT_BYTES = 16 << 20  # of cells, so that a small file is split just once

_SIGNATURES = {
    "parquet": rb"PAR1[\x15\x00-\x1f]",
    "npy": rb"\x93NUMPY",
    "arrow": rb"ARROW1\0\0",
    "arrow stream": rb"\xff\xff\xff\xff",
    "workbook": rb"\xd0\xcf\x11\xe0",
    "zip": rb"PK\x03\x04",
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh[1-9]1AY",
    "xz": rb"\xfd7zXZ",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "image": rb"\x89PNG|\xff\xd8\xff|II\*\0|MM\0\*",
    "json": rb'(\xef\xbb\xbf)?\s*(\{\s*("|$)|\[\s*[\[{])',
}
_UNPACKERS: dict[str, Any] = {
    "gzip": gzip.open,
    "bzip2": bz2.open,
    "xz": lzma.open,
    "zstd": lambda file: pa.input_stream(file.name, compression="zstd"),
    "zip": lambda file: _only_member(zipfile.ZipFile(file)),
}
_DAMAGE = (EOFError, OSError, RuntimeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


class TableFile:
    """A table that stays on disk. Damage shows when the batch that holds it is first read."""

    def __init__(self, path: Path, file: IO[bytes], source: Source, read: Batches) -> None:
        self.source, self.names = source, source.names
        self._path, self._file, self._read, self._version = path, file, read, _version(file)
        self._kept: list[Table] | None = None

    def batches(self, lines_only: bool = False) -> Iterator[Table]:
        """With `lines_only`, a batch of text may come with no cells, which is much quicker."""
        if self._kept:
            yield from self._kept
            return
        kept, room, n_rows = list[Table](), 0.0 if lines_only else KEPT_BYTES, 0
        with reading(self._path):
            for batch in filter(len, _read_ahead(self._read(lines_only))):
                if _version(self._file) != self._version:
                    raise ValueError("it changed while it was being read. Work on a copy of it.")
                batch = replace(batch, rows_above=n_rows)
                room -= batch.cells.estimated_size() + 16 * self.source.width * len(batch)
                kept, n_rows = [*kept, batch] if room > 0 else [], n_rows + len(batch)
                yield batch
            if n_rows == 0:
                raise ValueError("it has no rows of data. Export it again.")
        self._kept = None if self.source.floats else kept
        pa.default_memory_pool().release_unused()


AnyTable: TypeAlias = Table | TableFile


@contextmanager
def open_input(path: Path) -> Iterator[Any]:
    """Open a file or, for "-", standard input."""
    with ExitStack() as stack:
        try:
            file = (
                sys.stdin.buffer
                if path == STANDARD_STREAM
                else stack.enter_context(path.open("rb"))
            )
        except OSError as error:
            raise UnreadableError(path, f"{error.strerror}. Check the path.") from error
        yield file


def follow_pipe(file: Any, path: Path, dialect: Dialect) -> Iterator[Table] | None:
    """Return the rows as they arrive, if this is a pipe in a format that allows it."""
    if not _is_pipe(file):
        return None
    if _format(start := file.peek()) == "text":
        return pipes.follow_table(file, path, dialect)
    return pipes.follow_json_lines(file, path, dialect) if pipes.starts_json_lines(start) else None


@contextmanager
def open_table(path: Path, dialect: Dialect, file: Any = None) -> Iterator[TableFile]:
    """Open a table. `file` is `open_input(path)`, if the caller has opened that already."""
    with ExitStack() as stack:
        file = file or stack.enter_context(open_input(path))
        with reading(path):
            if path == STANDARD_STREAM or _is_pipe(file):  # a pipe can be read only once
                file = _copy(_blocks(file), stack)
            source, read = _open(file, dialect, stack)
            if dialect.sheet and not source.sheets:
                raise ValueError("it is not a workbook. Leave out --sheet.")
        yield TableFile(path, file, source, read)


def read_table(path: Path, dialect: Dialect | None = None) -> Table:
    """Read all of `open_table` into memory."""
    with open_table(path, dialect or Dialect()) as table:
        batches = list(table.batches())
    lines = [batch.lines for batch in batches if batch.lines is not None]
    arrow = [batch.arrow for batch in batches if batch.arrow is not None]
    cells = pl.concat(batch.cells for batch in batches)
    return Table(
        table.source,
        cells,
        pl.concat(lines) if lines else None,
        None,
        pa.concat_tables(arrow) if arrow else None,
    )


def line_of(table: AnyTable, row: int) -> str:
    """Return the text of one row, from a quick pass."""
    batch = next(batch for batch in table.batches(lines_only=True) if row < batch.span.stop)
    row -= batch.rows_above
    return str(batch.cells.row(row) if batch.lines is None else batch.lines[row])


def _is_pipe(file: IO[bytes]) -> bool:
    """On Windows a pipe claims that it can seek."""
    return not file.seekable() or not stat.S_ISREG(os.fstat(file.fileno()).st_mode)


def _read_ahead(batches: Iterator[Table]) -> Iterator[Table]:
    """Read each batch in a thread, while the caller works on the one before."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch


def _open(file: IO[bytes], dialect: Dialect, stack: ExitStack) -> tuple[Source, Batches]:
    kind = _format_of(file)
    if kind in _UNPACKERS:
        file = _copy(_unpacked(file, kind), stack)
        kind = _format_of(file)
    if kind in ("text", "json"):
        # Plain ASCII is the same in most encodings, so the sample is the first block with more.
        sample = next((block for block in _blocks(file) if not block.isascii()), b"")
        sample += file.readline(BLOCK_BYTES)
        encoding = dialect.encoding or find_encoding(sample, not file.read(1))
        dialect = replace(dialect, encoding=encoding)
        file.seek(0)
        if encoding != "utf-8":
            file = _copy(map(str.encode, codecs.iterdecode(_blocks(file), encoding)), stack)
        if _format_of(file) == "json":
            return typed.read_json(
                file, replace(dialect, encoding=None, separator=None), _folder(stack)
            )
        return read_text(file, dialect)
    dialect = replace(dialect, separator=None)
    if kind == "workbook":
        require("fastexcel", "tables", "Reading a workbook")
        from .workbooks import read_workbook

        return read_workbook(file, dialect)
    if kind.startswith("arrow"):
        return typed.read_arrow(file.name, dialect, kind == "arrow stream")
    if kind in ("parquet", "npy"):
        return (typed.read_parquet if kind == "parquet" else typed.read_npy)(file, dialect)
    raise ValueError(f"it is {'an image' if kind == 'image' else 'packed twice'}. Give a table.")


def _format(start: bytes) -> str:
    return next((kind for kind, pattern in _SIGNATURES.items() if re.match(pattern, start)), "text")


def _format_of(file: IO[bytes]) -> str:
    file.seek(0)
    if not (start := file.read(256)):
        raise ValueError("it is empty. Copy or export it again.")
    kind = _format(start)
    if kind == "zip":
        with _unpacking(), zipfile.ZipFile(file) as archive:
            if {"[Content_Types].xml", "content.xml"} & set(archive.namelist()):
                _check_unpacked(sum(member.file_size for member in archive.infolist()), file)
                kind = "workbook"
    file.seek(0)
    return kind


def _unpacked(file: IO[bytes], kind: str) -> Iterator[bytes]:
    size = 0
    with _unpacking(), _UNPACKERS[kind](file) as content:
        for block in _blocks(content):
            _check_unpacked(size := size + len(block), file)
            yield block


def _only_member(archive: zipfile.ZipFile) -> IO[bytes]:
    members = [
        m for m in archive.infolist() if not (m.is_dir() or m.filename.startswith("__MACOSX/"))
    ]
    # Of the other methods, zipfile unpacks any amount at once.
    if len(members) != 1 or members[0].compress_type not in (
        zipfile.ZIP_STORED,
        zipfile.ZIP_DEFLATED,
    ):
        raise ValueError(
            "it is an archive, but not of one deflated file. Unpack it, and give a table."
        )
    return archive.open(members[0])


def _check_unpacked(size: int, file: IO[bytes]) -> None:
    if size > max(MAX_UNPACKED_BYTES, MAX_UNPACKED_RATIO * _version(file)[0]):
        raise ValueError(
            f"it unpacks to over {MAX_UNPACKED_BYTES:,} bytes and {MAX_UNPACKED_RATIO} times its "
            "size, which is the limit. If you trust it, unpack it or save it as CSV."
        )


@contextmanager
def _unpacking() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise ValueError(f"it is damaged or cut short ({error}). Copy it again.") from error


def _blocks(file: Any) -> Iterator[bytes]:
    return iter(partial(file.read, BLOCK_BYTES), b"")


def _folder(stack: ExitStack) -> Path:
    return Path(
        stack.enter_context(TemporaryDirectory(prefix="fastclust-", ignore_cleanup_errors=True))
    )


def _copy(blocks: Iterable[bytes], stack: ExitStack) -> IO[bytes]:
    with temporary_space(), (path := _folder(stack) / "table").open("wb") as file:
        file.writelines(blocks)
    return stack.enter_context(path.open("rb"))


def _version(file: IO[bytes]) -> tuple[int, int]:
    status = os.fstat(file.fileno())
    return status.st_size, status.st_mtime_ns
