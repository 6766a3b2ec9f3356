"""Read and write GeoTIFF, and TIFF of any bands and sample type, through rasterio."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .._extras import require
from ..image.pixels import Pixels
from . import tiff
from .errors import UnreadableError, check_image_size, damaged, read_bytes
from .output import atomic_output

_COLOUR_BANDS = ("red", "green", "blue")


def read_geotiff(path: Path) -> Pixels:
    """Read every band. Alpha, a mask band and the no-data value all mark pixels with no data."""
    rasterio = require("rasterio", "geo", f"Reading {path}, a GeoTIFF or a scientific TIFF,")
    try:
        with _open(rasterio, path, driver="GTiff", num_threads="all_cpus") as dataset:
            check_image_size(path, dataset.width, dataset.height, dataset.count)
            if dataset.subdatasets:
                raise tiff.many_pages(path)
            if "complex" in dataset.dtypes[0]:
                raise UnreadableError(path, "its samples are complex. Save their magnitude.")
            return _read_pixels(dataset)
    except rasterio.errors.RasterioError as error:
        raise damaged(path, error.__cause__ or error) from error


def write_geotiff(
    path: Path,
    values: np.ndarray,
    *,
    like: Path | None,
    no_data: float | None = None,
    palette: np.ndarray | None = None,
) -> None:
    """Write an image, channels last, that lies on the map where the file `like` does."""
    rasterio = require("rasterio", "geo", "Writing a TIFF")
    bands = np.moveaxis(np.atleast_3d(values), -1, 0)
    count, height, width = bands.shape
    profile = {"count": count, "height": height, "width": width, "dtype": bands.dtype}
    profile |= {"compress": "deflate", "zlevel": 1, "tiled": True, "bigtiff": "if_safer"}
    if like is not None:
        profile |= _georeferencing(rasterio, like)
    with (
        atomic_output(path) as draft,
        _open(rasterio, draft, mode="w", driver="GTiff", nodata=no_data, **profile) as dataset,
    ):
        if palette is not None:
            colours = {label: (*colour, 255) for label, colour in enumerate(palette.tolist(), 1)}
            dataset.write_colormap(1, {0: (0, 0, 0, 0), **colours})
        dataset.write(bands)


@contextmanager
def _open(rasterio: Any, path: Path, **settings: Any) -> Iterator[Any]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        # An absolute path cannot be mistaken for a URL or for one of GDAL's prefixes.
        with rasterio.open(path.absolute(), **settings) as dataset:
            yield dataset


def _georeferencing(rasterio: Any, path: Path) -> dict[str, Any]:
    # A PNG or JPEG may have a world file beside it.
    driver = {b"\x89P": "PNG", b"\xff\xd8": "JPEG"}.get(read_bytes(path, 2), "GTiff")
    with _open(rasterio, path, driver=driver) as dataset:
        points, their_crs = dataset.gcps
        if points:
            return {"gcps": points, "crs": their_crs, "rpcs": dataset.rpcs}
        transform = None if dataset.transform.is_identity else dataset.transform
        return {"crs": dataset.crs, "transform": transform, "rpcs": dataset.rpcs}


def _read_pixels(dataset: Any) -> Pixels:
    bands = dataset.read()
    kinds = [kind.name for kind in dataset.colorinterp]
    masks = []
    if [flag.name for flag in dataset.mask_flag_enums[0]] == ["per_dataset"]:
        masks.append(dataset.read_masks(1) != 0)
    if len(bands) > 1 and kinds[-1] == "alpha" and _is_transparency(bands[-1]):
        masks.append(bands[-1] != 0)
        bands, kinds = bands[:-1], kinds[:-1]
    if dataset.nodata is not None:
        masks.append(_has_data(bands, dataset.nodata))

    if kinds == ["palette"]:
        table = np.array([*dataset.colormap(1).values()], dtype=np.uint8)
        values = table[bands[0], :3]
    else:
        if sorted(kinds) == sorted(_COLOUR_BANDS):
            bands = bands[[kinds.index(kind) for kind in _COLOUR_BANDS]]
        if dataset.tags(ns="IMAGE_STRUCTURE").get("MINISWHITE") and bands.dtype.kind == "u":
            bands = ~bands
        values = np.moveaxis(bands, 0, -1)
    return Pixels(values).keep(np.logical_and.reduce(masks)) if masks else Pixels(values)


def _is_transparency(band: np.ndarray) -> bool:
    """GDAL calls any fourth 8-bit band alpha, near infrared too. Real alpha is mostly on or off."""
    return bool(np.count_nonzero((band == 0) | (band == band.max())) > band.size / 2)


def _has_data(bands: np.ndarray, no_data: float) -> np.ndarray:
    """In 8 bits the no-data value is also a real level, so it counts only if all bands have it."""
    combine = np.logical_or if bands.dtype.itemsize == 1 else np.logical_and
    valid = bands[0] != no_data
    for band in bands[1:]:
        combine(valid, band != no_data, out=valid)
    return valid
