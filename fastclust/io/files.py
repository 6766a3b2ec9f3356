"""Write files whole or not at all, and never over an input."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

STANDARD_STREAM = Path("-")
TIFF_SUFFIXES = (".tif", ".tiff")
NIFTI_SUFFIXES = (".nii.gz", ".nii")
_IGNORES_CASE = sys.platform in ("win32", "darwin")  # as their disks do, unless told otherwise


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None] = ()) -> None:
    """Raise ValueError if an output cannot or must not be written. Call it before the work."""
    sources = {
        _identity(source)
        for source in inputs
        if source and (source == STANDARD_STREAM or os.path.exists(source))
    }
    targets = set()
    for path in outputs:
        if path and path != STANDARD_STREAM:
            if os.path.isfile(path) and _identity(path) in sources:
                raise _cannot_write(path, "it is an input")
            with _draft_for(path):
                pass
            if _full_name(path) in targets:
                raise _cannot_write(path, "two outputs have that name")
            targets.add(_full_name(path))


@contextmanager
def atomic_output(path: Path) -> Iterator[Path]:
    """Give the path of a draft that takes the place of `path` only if the block finishes."""
    with _draft_for(path) as (draft, target):
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        draft.replace(target)


@contextmanager
def _draft_for(path: Path) -> Iterator[tuple[Path, Path]]:
    """Give a new, empty file, and the one beside it that `path` leads to."""
    try:
        _check_replaceable(path)
        target = Path(os.path.realpath(path))
        if not target.parent.exists():
            raise _cannot_write(path, "its folder does not exist")
        # On Windows, tempfile would try names for hours in a folder that may not be written to.
        draft = target.with_name(f".fastclust-{os.urandom(12).hex()}.tmp")
        try:
            draft.touch(exist_ok=False)
            yield draft, target
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise _cannot_write(path, error.strerror or str(error)) from error


def _check_replaceable(path: Path) -> None:
    if os.name == "nt" and set(path.name) & set('<>:"|?*'):  # a colon would name a hidden stream
        raise _cannot_write(path, 'Windows allows none of <>:"|?* in a name')
    if not path.exists():
        return
    if not path.is_file():  # a rename would destroy a pipe or device
        raise _cannot_write(path, "it is not a regular file")
    if not os.access(path, os.W_OK):
        raise _cannot_write(path, "it is read-only")
    if os.name == "nt":
        try:
            path.rename(path)  # Like replacing it, this fails while Excel or QGIS has it open.
        except PermissionError as error:
            raise ValueError(
                f"Cannot write {path}: a program has it open, or it is protected. "
                "Close it, or choose another output path."
            ) from error


def _identity(path: Path) -> object:
    """Some network and cloud drives give every file the number 0."""
    status = os.fstat(0) if path == STANDARD_STREAM else path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else _full_name(path)


def _full_name(path: Path) -> str:
    name = os.path.realpath(path)
    return name.lower() if _IGNORES_CASE else name


def _cannot_write(path: Path, reason: str | None) -> ValueError:
    return ValueError(f"Cannot write {path}: {reason}. Choose another output path.")
