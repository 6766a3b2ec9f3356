import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from sklearn.exceptions import ConvergenceWarning

from fastclust import segment

TRUTH = np.repeat([3, 1, 2], 10) * np.ones((24, 1), dtype=int)


def picture(n_channels, dtype=np.uint8):
    noise = np.random.default_rng(0).integers(0, 8, (*TRUTH.shape, n_channels))
    return (TRUTH[..., None] * 60 + noise).astype(dtype)


@pytest.mark.parametrize("n_channels", [1, 2, 3, 4, 200])
@pytest.mark.parametrize("dtype", ["u1", ">u2", "i8", "f2", "f4", "f8"])
def test_classes_count_from_dark_to_light(n_channels, dtype):
    labels = segment(picture(n_channels, dtype), 3)
    assert labels.dtype == np.uint8
    assert_array_equal(labels, TRUTH)


def test_other_layouts():
    grey = picture(1)[..., 0]
    assert_array_equal(segment(grey, 3), TRUTH)
    assert_array_equal(segment(grey[:1].T, 3), TRUTH[:1].T)
    assert_array_equal(segment(np.moveaxis(picture(3), -1, 0), 3), TRUTH)
    assert_array_equal(segment([grey] * 5, 3, channel_axis=None), [TRUTH] * 5)
    assert_array_equal(segment(Image.fromarray(picture(3)).quantize(30), 3), TRUTH)


def test_pixels_with_no_data_get_0():
    holes = np.arange(TRUTH.size).reshape(TRUTH.shape) % 7 == 0
    expected = np.where(holes, 0, TRUTH)
    image = picture(3, float)
    image[holes, 1] = 1e9
    assert_array_equal(segment(image, 3, mask=~holes), expected)
    assert_array_equal(segment(np.ma.masked_equal(image, 1e9), 3), expected)
    assert_array_equal(segment(np.where(image == 1e9, np.nan, image), 3), expected)


def test_one_colour_gives_one_class():
    with pytest.warns(ConvergenceWarning, match="distinct"):
        assert_array_equal(segment(np.full((4, 5), 9), 3), np.ones((4, 5)))


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.zeros(5), {}, "at least 2 axes"),
        (np.zeros((0, 5)), {}, "is empty"),
        ([[0, 1], [2, np.inf]], {}, r"\(1, 1\) is infinite"),
        (np.full((3, 3), np.nan), {}, "No pixel holds data"),
        ([[1]], {}, "fewer classes"),
        (np.zeros((9, 30, 30)), {}, "Pass channel_axis"),
        (np.eye(3), {"mask": np.ones((2, 3), bool)}, "one value per pixel"),
        ("photo.jpg", {}, "PIL.Image.open"),
    ],
)
def test_bad_input_says_what_to_change(image, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        segment(image, 2, **options)


def test_plain_kmeans_needs_no_scikit_learn():
    call = "fastclust.segment([[1, 2, 9]], 2, method='kmeans')"
    code = f"import sys, fastclust; {call}; print('sklearn' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
