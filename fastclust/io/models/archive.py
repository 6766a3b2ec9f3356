"""Save and load models as a ZIP archive of JSON and arrays. See docs/reference/model-format.md."""

import json
import math
import zipfile
import zlib
from functools import cache, partial
from os import PathLike
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib import format as npy

from ... import __version__
from ..errors import UnreadableError, damaged, read_bytes
from ..files import atomic_output
from .estimators import UnknownClassError
from .nodes import ARRAY_KINDS, Reader, Writer, from_node, to_node

FORMAT_NAME = "fastclust model"
FORMAT_VERSION = 2
MAX_BYTES = 8 * 2**30
MAX_JSON_BYTES = 64 * 2**20

# Deflate runs at some 20 MB/s on measured values, and saves a tenth of them. So it is used only
# where a sample shrinks several times, as for a label image, and there it is fast too.
_MIN_RATIO, _N_PIECES, _PIECE_BYTES, _MIN_DEFLATED_BYTES = 5, 8, 512, 2**16

_MANIFEST = "model.json"
_METADATA = "_file_metadata"  # the attribute in which a loaded model keeps it for the next save
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
# What zipfile, json, NumPy and the estimators' constructors raise on content that is not theirs.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, SyntaxError, TokenError),
    *(ArithmeticError, AttributeError, LookupError, TypeError, ValueError),
)


def save(
    model: Any,
    path: str | PathLike[str],
    *,
    checkpoint: bool = False,
    metadata: dict[str, Any] | None = None,
) -> None:
    """Write a model to a file that every later version of fastclust can load.

    Parameters
    ----------
    model : estimator
        One of fastclust's estimators, fitted or not, or a ``Pipeline`` of those and
        ``StandardScaler``.
    path : str or path-like
        The file appears whole or not at all.
    checkpoint : bool, default=False
        Also keep the raw rows that a stream has buffered, so that it goes on exactly where it
        stopped.
    metadata : dict, optional
        Plain data to keep beside the model. By default, that of the file that it was loaded from.

    Examples
    --------
    >>> import tempfile
    >>> from fastclust import KMeans, load, save
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(KMeans(1).fit([[1.0], [3.0]]), f"{folder}/model.fcl")
    ...     load(f"{folder}/model.fcl").cluster_centers_
    array([[2.]])
    """
    from sklearn.base import BaseEstimator

    if not isinstance(model, BaseEstimator):
        raise TypeError(f"Call save(model, path) with an estimator, not a {type(model).__name__}.")
    writer, metadata = Writer(checkpoint), metadata_of(model) if metadata is None else metadata
    manifest = {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION,
        "written_by": __version__,
        "model": to_node(model, writer, type(model).__name__),
        "metadata": {name: to_node(item, writer, name) for name, item in metadata.items()},
    }
    text = json.dumps(manifest, allow_nan=False).encode()
    n_bytes = sum(array.nbytes + npy.ARRAY_ALIGN * 16 for _, array in writer.arrays.values())
    if excess := _excess(len(text), len(text) + n_bytes):
        raise ValueError(
            f"Cannot save the model: {excess}. Delete per-row results such as labels_."
        )
    with (
        atomic_output(Path(path)) as draft,
        zipfile.ZipFile(draft, "w", compresslevel=1) as archive,
    ):
        archive.writestr(zipfile.ZipInfo(_MANIFEST), text)  # a fixed date: one model, one file
        for name, array in writer.arrays.values():
            archive.compression = (
                zipfile.ZIP_DEFLATED if _is_repetitive(array) else zipfile.ZIP_STORED
            )
            with archive.open(name, "w", force_zip64=array.nbytes > 2**30) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)


def _is_repetitive(array: np.ndarray) -> bool:
    """Say from a few pieces whether deflating the array is worth its time."""
    if array.nbytes < _MIN_DEFLATED_BYTES:
        return False
    length = max(_PIECE_BYTES // array.itemsize, 1)
    starts = np.linspace(0, array.size - length, _N_PIECES, dtype=np.intp)
    sample = b"".join(array.flat[start : start + length].tobytes() for start in starts)
    return _MIN_RATIO * len(zlib.compress(sample, 1)) < len(sample)


def load(path: str | PathLike[str]) -> Any:
    """Read a model that `save` wrote. No code from the file is run.

    Parameters
    ----------
    path : str or path-like
        A file from `save`, or from the option ``--save`` of a command.

    Returns
    -------
    model : estimator
        The estimator or pipeline, fitted if it was when saved.

    Raises
    ------
    ValueError
        If the file is missing, damaged, not a model, or in a newer format.
    """
    not_a_model = UnreadableError(path, "it is not a model. Give a file from save() or --save.")
    if read_bytes(path, 2) != b"PK":
        raise not_a_model
    try:
        with zipfile.ZipFile(path) as archive:
            if _MANIFEST not in archive.namelist():
                raise not_a_model
            # Of the other methods, zipfile unpacks any amount at once, whatever size is declared.
            if any(member.compress_type not in _METHODS for member in archive.infolist()):
                raise ValueError("it is compressed by a method other than deflate")
            total = sum(member.file_size for member in archive.infolist())
            if excess := _excess(archive.getinfo(_MANIFEST).file_size, total):
                raise UnreadableError(path, f"{excess}. Save a smaller model.")
            with archive.open(_MANIFEST) as member:
                manifest = json.loads(member.read(MAX_JSON_BYTES))
            if manifest.get("format") != FORMAT_NAME:
                raise not_a_model
            if manifest["version"] > FORMAT_VERSION:
                raise UnreadableError(
                    path,
                    f"its format is version {manifest['version']}, and this fastclust reads up to "
                    f"version {FORMAT_VERSION}. Upgrade fastclust.",
                )
            if manifest["version"] < 1 or manifest["model"]["type"] != "estimator":
                raise not_a_model
            reader = Reader(cache(partial(_read_array, archive)), manifest["version"])
            for name, item in manifest.get("metadata", {}).items():
                reader.metadata[name] = from_node(item, reader)
            model = from_node(manifest["model"], reader)
            return with_metadata(model, **reader.metadata) if reader.metadata else model
    except UnreadableError:
        raise
    except UnknownClassError as error:
        raise UnreadableError(
            path, f"it holds a {error}, which this fastclust does not have. Upgrade fastclust."
        ) from error
    except _DAMAGE as error:
        raise damaged(path, error) from error


def metadata_of(model: Any) -> dict[str, Any]:
    """Return the metadata of the file that a model was loaded from. Its content is unchecked."""
    return vars(model).get(_METADATA, {})


def with_metadata(model: Any, /, **metadata: Any) -> Any:
    """Add to the metadata that `save` will write beside this model, and return the model."""
    vars(model)[_METADATA] = metadata_of(model) | metadata
    return model


def _excess(json_bytes: int, all_bytes: int) -> str | None:
    for size, limit, what in (json_bytes, MAX_JSON_BYTES, " of JSON"), (all_bytes, MAX_BYTES, ""):
        if size > limit:
            return f"it takes {size:,} bytes{what}, and the limit is {limit:,}"
    return None


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        npy.read_magic(member)
        shape, _, dtype = npy.read_array_header_1_0(member)
        if member.tell() + math.prod(shape) * dtype.itemsize != archive.getinfo(name).file_size:
            raise ValueError(f"{name} does not have the size that its header gives")
        if dtype.kind not in ARRAY_KINDS or not dtype.itemsize:
            raise ValueError(f"{name} has the type {dtype}")
        member.seek(0)
        array = npy.read_array(member, allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), copy=False)
