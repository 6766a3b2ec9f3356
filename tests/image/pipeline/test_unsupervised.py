import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

from fastclust import ImageSegmenter, segment


def cells(rng, centre=(60, 70)):
    """Bright blobs under a vignette."""
    truth = (ndimage.gaussian_filter(rng.normal(size=(160, 180)), 3) > 0.07) + 1
    y, x = np.mgrid[:160, :180]
    light = 0.2 + 0.8 * np.exp(-((y - centre[0]) ** 2 + (x - centre[1]) ** 2) / 8000)
    return rng.normal(400 + 600 * truth, 50), light, truth


@pytest.mark.parametrize("has_labels", [False, True])
def test_a_vignette_is_divided_out_of_each_image(rng, has_labels):
    even, light, truth = cells(rng)
    marks = truth * (np.arange(160) % 40 == 20)[:, None] if has_labels else None
    assert not ImageSegmenter(2).fit(even, marks).shading_
    model = ImageSegmenter(2)
    labels = model.fit_predict(image := (even * light).astype("u2"), marks)
    assert model.shading_
    assert np.mean(labels == truth) > 0.98
    assert_array_equal(model.set_params(tile_size=90).predict(image), labels)
    for tile in model.tiles(image.shape):
        assert_array_equal(model.predict(image[tile.window], region=tile.inner), labels[tile.core])
    even, light, truth = cells(rng, (100, 110))
    assert np.mean(model.predict(even * light) == truth) > 0.97


def test_shading_can_be_turned_off_and_spares_a_ramp(rng):
    even, light, truth = cells(rng)
    assert np.mean(segment(even * light, 2, shading=False) == truth) < 0.9
    ramp = rng.normal(np.linspace(50, 200, 150), 1, (100, 150))
    assert_array_equal(segment(ramp, 3)[:, [5, 75, 145]], [[1, 2, 3]] * 100)


def test_porous_layers_are_not_taken_for_a_slope_of_light(rng):
    truth = np.full((48, 64, 64), 2)
    truth[24:] = 3
    truth[ndimage.gaussian_filter(rng.normal(size=truth.shape), 2) > 0.03] = 1
    volume = rng.normal(np.array([0, 40, 120, 160])[truth], 12)
    assert np.mean(segment(volume, 3, channel_axis=None) == truth) > 0.98


def test_grey_classes_have_their_own_spread(rng):
    truth = ndimage.gaussian_filter(rng.normal(size=(200, 200)), 6) > 0.03
    brightness = 60 + 400 * ndimage.gaussian_filter(rng.normal(size=truth.shape), 4)
    image = rng.normal(20 + truth * np.maximum(brightness, 15), 2)
    assert np.mean((segment(image, 2, method="kmeans") == 2)[truth]) < 0.9
    assert np.mean((segment(image, 2) == 2)[truth]) > 0.95


@pytest.mark.parametrize("n_classes", [4, 6, 8])
def test_every_class_survives_on_a_small_skewed_raster(rng, n_classes):
    assert len(np.unique(segment(rng.exponential(15, (20, 20)), n_classes))) == n_classes
