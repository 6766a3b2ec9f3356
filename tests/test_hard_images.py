"""The hard cases that reach the estimators of images, under each method."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from fastclust import ImageSegmenter, MultilevelFCM

METHODS = ("auto", "kmeans", "fcm", "som", "multilevel", "cognitive_map")


@pytest.fixture(params=[*METHODS, "MultilevelFCM"])
def label(request):
    def fit_predict(image, **options):
        options = {"random_state": 0, "channel_axis": -1, **options}
        if request.param == "MultilevelFCM":
            return MultilevelFCM(3, **options).fit_predict(image)
        return ImageSegmenter(3, method=request.param, **options).fit(image).predict(image)

    return fit_predict


def stripes(rng, shape, n_channels=3):
    truth = np.arange(1, 4).repeat(np.prod(shape) // 3).reshape(shape)
    return truth[..., None] + rng.uniform(-0.05, 0.05, (*shape, n_channels)), truth


@pytest.mark.parametrize(
    ("shape", "n_channels"),
    [*(((48, 16), n) for n in (1, 2, 4, 200)), ((96, 1), 3), ((1, 96), 3), ((24, 8, 8), 1)],
)
def test_channels_lines_and_volumes(label, rng, shape, n_channels):
    image, truth = stripes(rng, shape, n_channels)
    image = image.astype(">f4")
    image.flags.writeable = False
    assert np.mean(label(image) == truth) > 0.95


@pytest.mark.parametrize(("dtype", "scale"), [("f2", 2e4), ("f4", 1e30), ("f4", 1e-30)])
def test_extreme_scales(label, rng, dtype, scale):
    image, truth = stripes(rng, (48, 16))
    assert np.mean(label((image * scale).astype(dtype)) == truth) > 0.95


@pytest.mark.parametrize("scale", [1e-170, 1e-60, 1e60, 1e200])
def test_float64_outside_the_range_of_float32_is_right_or_refused(label, rng, scale):
    image, truth = stripes(rng, (48, 16))
    try:
        labels = label(image * scale)
    except ValueError as error:
        assert "Rescale" in str(error)  # noqa: PT017
    else:
        assert np.mean(labels == truth) > 0.95


def test_one_colour(label):
    with pytest.warns(ConvergenceWarning, match="distinct"):
        assert_array_equal(label(np.full((20, 20, 3), 7, np.uint8)), 1)


def test_threads_change_no_label(label, rng):
    image = rng.random((150, 150, 3), np.float32)
    one, *others = (label(image, n_threads=count) for count in (1, 2, 7))
    assert_array_equal(others, [one, one])
