"""Trace the connected regions of a label image, and write them as polygons through pyogrio."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from ...image.data.tiles import Box, cover, placed, shape_of
from . import gdal
from .grid import Grid, apply_affine
from .legend import Legend
from .polygons import check_name, libraries

_TRACED_SIDE = 2048  # a large image is traced in such cells, whose pieces are then joined
_NO_PLACE = 'LOCAL_CS["pixels"]'


def check_writable(path: Path, layer: str) -> None:
    """Above all, refuse to write over a GeoPackage that holds anything but an earlier result."""
    libraries("Writing polygons")
    check_name(path.parent)
    if path.suffix.lower() != ".gpkg" or not path.is_file():
        return
    import sqlite3

    # SQLite refuses the usual URI of a file on a Windows share, since that names a host.
    address = f"file:{quote(os.fsencode(path.absolute()), safe='')}?immutable=1"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as database:
        names = [name for (name,) in database.execute("SELECT table_name FROM gpkg_contents")]
        if others := [name for name in names if name not in (layer, "layer_styles")]:
            raise ValueError(
                f"Cannot write {path}: its layer {others[0]!r} would be lost. Choose another name."
            )


@contextmanager
def polygon_writer(
    path: Path, layer: str, grid: Grid, legend: Legend, is_large: bool, field: str = "class"
) -> Iterator[Callable[[Box, np.ndarray], None]]:
    """Give a function that traces a box of `Legend.ranks`, and adds its regions to a file."""
    pyogrio, shapely = libraries("Writing polygons")
    # GDAL would not reproject what is appended to GeoJSON, so that is converted at the end.
    package, measure = path.with_suffix(".gpkg"), grid.pixel_measure()
    crs = grid.crs.to_wkt() if grid.crs and grid.transform is not None else _NO_PLACE

    cut: list[tuple[np.ndarray, ...]] = []

    def save(shapes: np.ndarray, owners: np.ndarray, sizes: np.ndarray) -> None:
        if package.exists() and not len(shapes):
            return
        numbers = np.array([0, *legend.numbers], np.int32)[owners]
        fields = {field: numbers}
        if legend.names:
            fields["name"] = np.array([legend.names.get(n) for n in numbers.tolist()], object)
        fields["pixels"] = shapely.area(shapes).round().astype(np.int64)
        if measure:
            fields["hectares" if measure[1] == "ha" else "area"] = sizes
        shapes = shapely.transform(shapes, lambda points: _to_map(points, grid))
        try:
            pyogrio.raw.write(
                str(package.absolute()), shapely.to_wkb(shapes), [*fields.values()], [*fields],
                layer=layer, driver="GPKG", geometry_type="Polygon", crs=crs,
                append=package.exists(),
            )  # fmt: skip
        except RuntimeError as error:
            raise OSError(str(error)) from error

    def write(box: Box, ranks: np.ndarray) -> None:
        for part in cover(ranks.shape, (_TRACED_SIDE,) * 2 if is_large else ranks.shape):
            cell = placed(part, box)
            shapes, owners = _trace(shapely, ranks[part], cell)
            traced = shapes, owners, _sizes(shapely, shapes, cell, grid)
            edges = np.array([cell[1].start, cell[0].start, cell[1].stop, cell[0].stop])
            is_inner = edges != [0, 0, *grid.shape[::-1]]
            is_cut = ((shapely.bounds(shapes) == edges) & is_inner).any(axis=1)
            save(*(column[~is_cut] for column in traced))
            cut.append(tuple(column[is_cut] for column in traced))

    yield write
    pieces, owners, sizes = map(np.concatenate, zip(*cut, strict=True))
    for rank in np.unique(owners):
        regions, totals = _joined(shapely, pieces[owners == rank], sizes[owners == rank])
        save(regions, np.full(len(regions), rank), totals)
    if path != package:
        _convert_to_geojson(pyogrio, package, path, layer, bool(measure and measure[1] == "ha"))
        package.unlink()


def _convert_to_geojson(pyogrio: Any, source: Path, path: Path, layer: str, is_map: bool) -> None:
    """A map is brought to degrees, as GeoJSON's standard demands."""
    try:
        with pyogrio.raw.open_arrow(str(source.absolute())) as (about, batches):
            pyogrio.raw.write_arrow(
                batches, str(path.absolute()), layer, "GeoJSON", about["geometry_name"], "Polygon",
                about["crs"], layer_options={"RFC7946": "YES"} if is_map else None,
            )  # fmt: skip
    except RuntimeError as error:
        raise OSError(str(error)) from error
    with open(path, "rb") as file:  # GDAL does not report a failure to write the end
        file.seek(max(path.stat().st_size - 16, 0))
        if not re.search(rb"\]\s*\}\s*$", file.read()):
            raise OSError("a write failed")


def _to_map(points: np.ndarray, grid: Grid) -> np.ndarray:
    return points if grid.transform is None else apply_affine(grid.transform, points.T).T


def _trace(shapely: Any, ranks: np.ndarray, cell: Box) -> tuple[np.ndarray, np.ndarray]:
    """Return a cell's regions as polygons in the image's columns and rows, and the rank of each."""
    from rasterio import Affine, features

    points: list[Any] = []
    rings, ends, owners = [0], [0], []
    ranks = np.ascontiguousarray(ranks)
    with gdal.array_lock, gdal.environment():
        for shape, rank in features.shapes(ranks, ranks != 0, transform=Affine.translation(1, 1)):
            for ring in shape["coordinates"]:
                points += ring
                rings.append(len(points))
            ends.append(len(rings) - 1)
            owners.append(rank)
    if not owners:
        return np.empty(0, object), np.empty(0, int)
    offsets = np.array(rings), np.array(ends)
    corners = np.array(points) + np.array([cell[1].start - 1, cell[0].start - 1])
    shapes = shapely.from_ragged_array(shapely.GeometryType.POLYGON, corners, offsets)
    return shapes, np.array(owners, int)


def _sizes(shapely: Any, shapes: np.ndarray, cell: Box, grid: Grid) -> np.ndarray:
    """Return the area of each of a cell's regions, pixel by pixel where pixels differ in area."""
    from rasterio import Affine, features

    height, width = shape_of(cell)
    areas = grid.ground_areas(cell, *np.ogrid[:height, :width])
    if areas is None or not len(shapes):
        return shapely.area(shapes) * (grid.pixel_measure() or [np.nan])[0]
    # rasterio warns of the identity transform, and a quarter of a pixel moves no centre out.
    place = Affine.translation(cell[1].start + 0.25, cell[0].start + 0.25)
    with gdal.array_lock, gdal.environment():
        pairs = zip(shapes, range(1, len(shapes) + 1), strict=True)
        regions = features.rasterize(pairs, (height, width), transform=place, dtype="int32")
    return np.bincount(regions.ravel(), areas.ravel(), len(shapes) + 1)[1:]


def _joined(shapely: Any, pieces: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Join the pieces of one class that share a side, and add up their sizes.

    Most corners belong to holes, which no cut crosses, so those are set aside and put back.
    """
    shells = shapely.polygons(shapely.get_exterior_ring(pieces))
    regions = shapely.get_parts(shapely.union_all(shells))
    inside = shapely.STRtree(shapely.point_on_surface(shells))
    region_of = np.empty(len(pieces), int)
    found, piece = inside.query(regions, "contains")
    region_of[piece] = found
    rings, owners = shapely.get_rings(pieces, return_index=True)
    is_hole = np.diff(owners, prepend=-1) == 0
    outlines, indices = shapely.get_rings(regions, return_index=True)
    indices = np.append(indices, region_of[owners[is_hole]])
    order = np.argsort(indices, kind="stable")  # each region's shell stays its first ring
    regions = shapely.polygons(np.append(outlines, rings[is_hole])[order], indices=indices[order])
    return regions, np.bincount(region_of, sizes)
