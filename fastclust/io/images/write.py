"""Write images a box at a time, in the format that the name and the input's kind call for."""

import json
import math
import os
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from ..._core.data.scratch import scratch_array
from ..._extras import require
from ...image.data.tiles import Box
from .. import errors
from ..files import NIFTI_SUFFIXES, TIFF_SUFFIXES, atomic_output
from . import nifti, stacks
from .geotiff import geotiff_writer
from .grid import Grid
from .legend import Legend
from .pillow import CLASS_NAMES_KEY

Write: TypeAlias = Callable[[Box, np.ndarray], None]

_FAST_PNG: dict[str, Any] = {"compress_level": 1, "compress_type": zlib.Z_RLE}
_LONGEST_JPEG = 65_500
_TRIAL_BYTES = 1 << 20


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """Give a name to write to. If the block finishes, it and its sidecars replace the old."""
    with atomic_output(path) as draft, ExitStack() as stack:
        folder = draft.with_suffix("")
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        # On Windows, a file from a private folder stays private wherever it is moved.
        folder.mkdir(0o777 if os.name == "nt" else 0o700)
        name = path.name.lower()
        ending = next((end for end in (".nii.gz", ".ome.tif") if name.endswith(end)), path.suffix)
        named = folder / f"draft{ending.lower()}"
        yield named
        shutil.copymode(draft, named)
        named.replace(draft)
        for stale in stale_sidecars(path):
            stale.unlink()
        for sidecar in folder.iterdir():
            shutil.move(sidecar, f"{path}{sidecar.name.removeprefix(named.name)}")


@contextmanager
def failures_named(path: Path, draft: Path) -> Iterator[None]:
    """Say which output failed and why. GDAL hides the cause, so a write of our own finds it."""
    try:
        yield
    except OSError as error:
        reason = error.strerror
        if not reason and draft.exists():
            try:
                with open(draft, "ab") as file:
                    file.write(bytes(_TRIAL_BYTES))
            except OSError as cause:
                reason = cause.strerror
        raise ValueError(
            f"Cannot write {path}: {reason or error}. Make room, or choose another output path."
        ) from error


def stale_sidecars(path: Path) -> list[Path]:
    """Return the files that describe what is now at an output's path, and would outlive it."""
    endings = (".aux.xml", ".ovr", ".ovr.aux.xml", ".msk", ".msk.ovr", ".vat.dbf", "-wal", "-shm")
    found = [Path(f"{path}{ending}") for ending in endings]
    if path.exists():
        found += [path.with_suffix(f"{path.suffix[:2]}{path.suffix[-1]}w"), Path(f"{path}w")]
    return [sidecar for sidecar in found if sidecar.is_file()]


def format_of(path: Path, grid: Grid) -> str:
    name = path.name.lower()
    if name.endswith(NIFTI_SUFFIXES):
        return "nifti"
    if not name.endswith(TIFF_SUFFIXES):
        return "png" if name.endswith(".png") else "jpeg"
    is_ome = name.endswith((".ome.tif", ".ome.tiff"))
    return "stack" if is_ome or grid.kind not in ("picture", "raster") else "geotiff"


def check_writable(path: Path, grid: Grid, is_overlay: bool = False) -> None:
    """Refuse an output whose format cannot hold this image, or lacks its library."""
    kind = format_of(path, grid)
    needs = {"nifti": ("nibabel", "nifti"), "stack": ("tifffile", "microscopy")}
    if kind in (*needs, "geotiff"):
        require(*needs.get(kind, ("rasterio", "geo")), f"Writing {path}")
    elif len(grid.shape) > 2 and not is_overlay:
        raise ValueError(f"Cannot write {path}: the image is a volume. Write a .tif or .nii.gz.")
    elif math.prod(grid.shape[-2:]) > errors.MAX_PIXELS or (
        kind == "jpeg" and max(grid.shape) > _LONGEST_JPEG
    ):
        raise ValueError(
            f"Cannot write {path}: {grid.size_text} pixels are too many for that format. "
            "Write a .tif."
        )


@contextmanager
def image_writer(
    path: Path,
    grid: Grid,
    dtype: DTypeLike,
    *,
    legend: Legend | None = None,
    band_names: list[str] | None = None,
    is_rgb: bool = False,
    n_threads: int | None = None,
) -> Iterator[Write]:
    """Write labels with their `legend`, RGB, or shares from 0 to 1: one band, or `band_names`.

    A GeoTIFF goes straight to disk. The other formats are gathered, and encoded at the end.
    """
    kind, dtype = format_of(path, grid), np.dtype(dtype)
    bands = (3,) if is_rgb else (len(band_names),) if band_names else ()
    if kind == "geotiff":
        with geotiff_writer(
            path, grid, dtype, math.prod(bands),
            nodata=None if bands else 0, legend=legend, band_names=band_names, n_threads=n_threads,
        ) as write:  # fmt: skip
            yield write
        return
    if kind == "png" and dtype == np.uint32:
        raise ValueError("A PNG holds class numbers up to 65,535. Write a .tif.")
    if kind == "png" and dtype.kind == "f":
        values = scratch_array(grid.shape, np.uint8)
        yield lambda box, shares: values.__setitem__(box, shares * 255 + 0.5)
    elif band_names:  # a stack stores each band as a plane
        planes = scratch_array((*grid.shape[:-2], *bands, *grid.shape[-2:]), dtype)
        values = np.moveaxis(planes, -3, -1)
        yield values.__setitem__
    else:
        values = scratch_array((*grid.shape, *bands), dtype)
        yield values.__setitem__
    if kind == "nifti":
        nifti.write_nifti(path, values, grid, legend)
    elif kind == "stack":
        stacks.write_stack(path, values, grid, legend, band_names)
    else:
        write_picture(path, values[len(values) // 2] if len(grid.shape) > 2 else values, legend)


def write_picture(
    path: Path, values: np.ndarray, legend: Legend | None, profile: bytes | None = None
) -> None:
    picture = Image.fromarray(values)
    if path.suffix.lower() != ".png":
        picture.save(path, "JPEG", quality=92)
    elif legend is None:
        picture.save(path, "PNG", icc_profile=profile, **_FAST_PNG)
    else:
        if values.dtype == np.uint8:
            picture.putpalette(legend.table().tobytes())
        notes = PngInfo()
        if legend.names:
            notes.add_text(CLASS_NAMES_KEY, json.dumps(legend.names))
        picture.save(path, "PNG", transparency=0, pnginfo=notes, **_FAST_PNG)
