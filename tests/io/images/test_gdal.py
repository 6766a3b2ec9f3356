"""Our values and masks are rasterio's, on every kind of file that it can write."""

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import tifffile
from image_files import NO_PLACE_WARNING, PLACE, read_image, write_raster
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from fastclust.io.images import local

pytestmark = pytest.mark.filterwarnings(NO_PLACE_WARNING)

BANDS = np.random.default_rng(0).integers(1, 120, (4, 16, 24))
HOLES = np.arange(16 * 24).reshape(16, 24) % 5 == 0
# These write folders or map tiles, or nothing to disk.
NOT_ONE_FILE = {"MEM", "Zarr", "MFF2", "MBTiles", "PDF", "Rasterlite", "SQLite", "GPKG_TILES"}


def writable_drivers():
    with rasterio.Env() as gdal:
        names = gdal.drivers().keys() - NOT_ONE_FILE - (local.REMOTE_DRIVERS - {"VRT"})
        return [name for name in sorted(names) if rasterio.io.get_writer_for_driver(name)]


def assert_reads_as_gdal(path):
    with rasterio.open(path) as dataset:
        values = dataset.read() * np.reshape(dataset.scales, (-1, 1, 1))
        values += np.reshape(dataset.offsets, (-1, 1, 1))
        if dataset.colorinterp[0].name == "palette":
            colours = np.array([*dataset.colormap(1).values()])
            values = np.moveaxis(colours[dataset.read(1), :3], -1, 0)
        elif dataset.colorinterp[-1].name == "alpha":
            values = values[:-1]
        elif dataset.colorinterp[0].name == "blue":
            values = values[::-1]
        is_deep = np.dtype(dataset.dtypes[0]).itemsize > 1
        has_data = dataset.read_masks().all(axis=0) if is_deep else dataset.dataset_mask() > 0
    pixels = read_image(path)
    assert_array_equal(True if pixels.mask is None else pixels.mask, has_data)
    assert_allclose(pixels.values[has_data], np.moveaxis(values, 0, -1)[has_data], rtol=1e-6)
    return has_data


def test_every_format_that_rasterio_writes(tmp_path):
    suffixes = {
        name: suffix for suffix, name in rasterio.drivers.raster_driver_extensions().items()
    }
    sources = [
        write_raster(
            tmp_path / f"{dtype}.tif", (BANDS[:n] * ~HOLES).astype(dtype), nodata=0, **PLACE
        )
        for n, dtype in ((3, "u1"), (1, "i2"), (1, "f4"))
    ]
    compared = set()
    for driver in writable_drivers():
        for source in sources:
            path = tmp_path / f"{driver}-{source.stem}" / f"a.{suffixes.get(driver, 'dat')}"
            path.parent.mkdir()
            try:
                rasterio.shutil.copy(source, path, driver=driver, strict=True)
                with rasterio.open(path) as dataset:
                    dataset.read()
            except Exception:  # the format does not take this image
                continue
            assert_reads_as_gdal(path)
            compared.add(driver)
    assert compared >= {"GTiff", "COG", "VRT", "HFA", "ENVI", "PNG", "JPEG", "AAIGrid", "PCIDSK"}


@pytest.mark.parametrize("tag", [-3.4028230607370965e38, -3.402823e38, -3.4028234663852886e38])
def test_float_no_data_is_matched_as_gdal_does(tmp_path, tag):
    band = np.where(HOLES, np.finfo("f4").min, BANDS[0]).astype("f4")
    path = write_raster(tmp_path / "a.tif", band, nodata=tag, **PLACE)
    assert_array_equal(assert_reads_as_gdal(path), ~HOLES)


def test_no_data_as_a_colour(tmp_path):
    path = write_raster(tmp_path / "a.tif", np.where(HOLES, 255, BANDS[:3]).astype("u1"))
    with rasterio.open(path, "r+") as dataset:
        dataset.update_tags(NODATA_VALUES="255 255 255")
    assert_array_equal(read_image(path).mask, ~HOLES)


def test_no_data_in_a_sidecar(tmp_path):
    band = (BANDS[0] * ~HOLES).astype("u1")
    path = write_raster(tmp_path / "a.tif", band, nodata=0, profile="baseline", **PLACE)
    assert (tmp_path / "a.tif.aux.xml").exists()
    assert_array_equal(read_image(path).mask, ~HOLES)


@pytest.mark.parametrize("is_internal", [False, True])
def test_a_mask_of_a_file_with_no_place(tmp_path, is_internal):
    path = write_raster(tmp_path / "a.tif", BANDS[0].astype("u1"))
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=is_internal), rasterio.open(path, "r+") as dataset:
        dataset.write_mask(~HOLES)
    assert_array_equal(read_image(path).mask, ~HOLES)


def test_scale_and_offset_are_applied(tmp_path):
    path = write_raster(tmp_path / "a.tif", (BANDS[:2] * ~HOLES).astype("u2"), nodata=0)
    with rasterio.open(path, "r+") as dataset:
        dataset.scales, dataset.offsets = (1e-4, 2), (0.1, 5)
    assert_array_equal(assert_reads_as_gdal(path), ~HOLES)


@pytest.mark.parametrize("profile", [{}, {"nodata": 0}, {"profile": "baseline", "tfw": "yes"}])
def test_near_infrared_is_kept_beside_a_wide_border(tmp_path, profile):
    bands = (BANDS * (np.arange(24) > 16)).astype("u1")
    path = write_raster(tmp_path / "a.tif", bands, **profile, **(PLACE if profile else {}))
    pixels = read_image(path)
    assert_array_equal(pixels.values, np.moveaxis(bands, 0, -1))
    assert_array_equal(pixels.mask, bands[0] > 0 if "nodata" in profile else None)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("dtype", ["u2", "f4"])
def test_deep_tiffs_are_turned_as_pictures_are(tmp_path, orientation, dtype):
    tags = {"photometric": "rgb", "extratags": [(274, "H", 1, orientation, False)]}
    tifffile.imwrite(tmp_path / "a.tif", BANDS[:3].astype(dtype), planarconfig="separate", **tags)
    tifffile.imwrite(tmp_path / "b.tif", np.moveaxis(BANDS[:3], 0, -1).astype("u1"), **tags)
    assert_array_equal(read_image(tmp_path / "a.tif").values, read_image(tmp_path / "b.tif").values)


def test_a_world_file_overrules_exif_rotation(tmp_path):
    exif = Image.Exif()
    exif[274] = 3
    Image.fromarray(BANDS[0].astype("u1")).save(tmp_path / "a.png", exif=exif)
    (tmp_path / "a.pgw").write_text("30\n0\n0\n-30\n1015\n4985\n")
    assert_array_equal(read_image(tmp_path / "a.png").values[..., 0], BANDS[0])


def test_a_raw_file_cut_short_is_refused(tmp_path):
    path = write_raster(tmp_path / "a.bil", BANDS.astype("u2"), "ENVI", **PLACE)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ValueError, match="cut short"):
        read_image(path)
