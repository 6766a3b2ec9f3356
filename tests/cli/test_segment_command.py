from pathlib import Path

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_array_equal
from PIL import Image

TRUTH = np.repeat([3, 1, 2], 12) * np.ones((24, 1), dtype=int)
COLOURS = np.array([[0, 0, 0], [20, 20, 90], [200, 40, 40], [240, 240, 120]], dtype=np.uint8)


def read(path):
    with Image.open(path) as image:
        return np.asarray(image)


@pytest.fixture
def stripes(shell):
    Image.fromarray(COLOURS[TRUTH]).save("in.png")


def test_labels_and_summary(shell, stripes):
    facts = shell.json("segment in.png -k 3 -o out.png")
    assert_array_equal(read("out.png"), TRUTH)
    assert facts["classes"][1] == {"label": 2, "pixels": 288, "colour": "#c82828"}


def test_too_few_colours_are_reported(shell, stripes):
    assert "too few distinct colours" in shell.text("segment in.png -k 5 -o out.png")
    assert_array_equal(read("out.png"), TRUTH)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("segment none.png -k 3 -o out.png", "Check the path"),
        ("segment in.png -k 3 -o in.png", "it is an input"),
        ("segment in.png -k 3 -o out.jpg", "ends in .png"),
        ("segment in.png -k 256 -o out.png", "from 1 to 255"),
        ("segment in.png -k 3 -o none/out.png", "folder does not exist"),
    ],
)
def test_errors_take_one_line(shell, stripes, line, message):
    assert message in shell.error(line)


def test_a_damaged_compressed_tiff_takes_one_line(shell):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64), dtype=np.uint8)
    Image.fromarray(noise).save("in.tif", compression="tiff_adobe_deflate")
    content = Path("in.tif").read_bytes()
    Path("in.tif").write_bytes(content[:8] + bytes(100) + content[108:])
    assert "damaged" in shell.error("segment in.tif -k 3 -o out.png")


@pytest.mark.parametrize(
    ("name", "size", "has_holes"),
    [
        ("Landscape_6.jpg", (1200, 1800), False),
        ("hopper_gray.jpg", (128, 128), False),
        ("i_trns.png", (64, 64), True),
        ("pil123p.png", (150, 162), True),
        ("pil123rgba.png", (150, 162), True),
        ("pil_sample_cmyk.jpg", (100, 100), False),
        ("tiff_16bit_RGB.tiff", (40, 100), False),
    ],
)
def test_public_formats(shell, public_data, name, size, has_holes):
    shell.text("segment -k 3 -o out.png", public_data / "formats" / name)
    labels = read("out.png")
    assert (labels.shape, labels.max(), labels.min() == 0) == (size, 3, has_holes)


@pytest.mark.parametrize("name", ["L7_ETMs.tif", "RGB.byte.tif", "rgb16.tif"])
def test_public_rasters(shell, public_data, name):
    shell.text("segment -k 4 -o out.tif", public_data / "rasters" / name)
    with rasterio.open(public_data / "rasters" / name) as source, rasterio.open("out.tif") as out:
        assert (out.crs, out.transform) == (source.crs, source.transform)
        assert_array_equal(out.read(1) > 0, source.dataset_mask() > 0)
