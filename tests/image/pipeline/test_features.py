import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import images as reference
from scipy import ndimage

from fastclust.image.data import planes
from fastclust.image.data.components import fit_components, with_spare
from fastclust.image.pipeline.features import Pyramid, subsample
from fastclust.image.pipeline.sieve import sieve

SHAPES = [(70, 45), (1, 20), (21, 1), (9, 10, 11)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("n", [1, 3, 9])
@pytest.mark.parametrize("share", [1, 0.7])
def test_pyramid(isa, rng, shape, n, share):
    colours, mask = with_spare((*shape, n)), rng.random(shape) < share
    colours[...] = rng.normal(size=colours.shape)
    expected = reference.features(colours.astype(float), mask, (1, 2, 4, 16), np.ones(n))
    colours[~mask] = np.nan
    pyramid = Pyramid(
        colours, None if share == 1 else mask, (1, 2, 4, 16), np.ones(n), (1,) * len(shape), 2
    )
    assert_allclose(pyramid.rows(np.flatnonzero(mask)), expected, atol=5e-4)


@pytest.mark.parametrize("axis", range(3))
def test_scales_stay_within_slices_that_are_far_apart(isa, rng, axis):
    def rows(values, scales, aspect):
        colours = with_spare(values.shape)
        colours[...] = values
        pyramid = Pyramid(colours, None, scales, np.ones(2), aspect, 2)
        return pyramid.rows(np.arange(colours.size // 2)).reshape(*values.shape[:-1], -1)

    volume, aspect = rng.normal(size=(20, 21, 22, 2)), tuple(1 + 7 * (a == axis) for a in range(3))
    found, expected = rows(volume, (1, 2, 4), aspect), rows(volume.take(5, axis), (1, 2, 4), (1, 1))
    is_shared = ~np.isin(np.arange(18), (12, 17))  # roughness looks at the next slice
    assert_allclose(found.take(5, axis)[..., is_shared], expected[..., is_shared], atol=1e-5)


def test_curvature_is_measured_along_each_axis():
    colours = with_spare((24, 24, 24, 1))
    colours[..., 0] = np.tensordot([1, 2, -3], np.indices((24, 24, 24)) ** 2, 1) / 32
    row = Pyramid(colours, None, (3,), np.ones(1), (1, 1, 1), 1).rows(np.array([12 * 601]))
    assert_allclose(row[0, 1:], [1, 2, -3], atol=1e-4)


@pytest.mark.parametrize("dtype", ["u1", ">u2", "f4", "f8"])
@pytest.mark.parametrize(("n_bands", "n_kept"), [(1, 1), (3, 3), (30, 5)])
def test_components_are_uncorrelated(isa, rng, dtype, n_bands, n_kept):
    image = (100 + 3 * rng.normal(size=(9, 31, n_bands)).cumsum(axis=2)).astype(dtype)
    mean, axes, variances, _ = components = fit_components(image.reshape(-1, n_bands), 5)
    colours = components.project(image, 2).reshape(-1, n_kept)
    assert_allclose(colours, (image.reshape(-1, n_bands) - mean) @ axes.T, atol=1e-5)
    assert_allclose(colours.T @ colours / len(colours), np.diag(variances), atol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("stride", [1, 2, 3])
def test_pixels_copy_the_most_similar_grid_pixels(isa, rng, shape, stride):
    colours, mask = rng.random((*shape, 3), np.float32), rng.random(shape) < 0.8
    box = tuple(slice(min(2, n - 1), n) for n in shape)
    positions, places = subsample(colours, mask, box, stride, 0.5, 2)
    numbers, colours, mask = np.arange(mask.size).reshape(shape)[box], colours[box], mask[box]
    grid = np.argwhere(mask & (np.indices(mask.shape) % stride == 0).all(axis=0))
    assert_array_equal(places < 0, ~mask)
    for at in np.argwhere(mask)[::5]:
        near = grid[(abs(grid - at) < stride).all(axis=1)]
        gaps = np.linalg.norm(colours[*near.T] - colours[*at], axis=1)
        best = near[gaps.argmin()] if (gaps < 0.5).any() else at
        may_stand_alone = not (gaps < 0.08).any()  # where the grid pixels agree
        assert positions[places[*at]] in (numbers[*best], numbers[*at] if may_stand_alone else -1)


def test_faint_lines_are_classified_and_noise_is_not(isa, rng):
    colours = rng.normal(0, 0.02, (81, 81, 3)).astype(np.float32)
    colours[41:43] += 0.15
    positions, places = subsample(colours, None, np.s_[0:81, 0:81], 4, 0.5, 2)
    assert np.isin(positions[places[41:43]] // 81, [41, 42]).mean() > 0.95
    assert len(positions) < 0.1 * places.size


@pytest.mark.parametrize("shape", [(60, 50), (1, 300), (12, 13, 14)])
def test_no_small_region_is_left_and_large_regions_stay(isa, rng, shape):
    def sizes(labels):
        regions = [ndimage.label(labels == name)[0] for name in (1, 2, 3)]
        return sum(np.bincount(r.ravel())[r] * (r > 0) for r in regions)

    labels = np.digitize(ndimage.gaussian_filter(rng.normal(size=shape), 1), [-0.1, 0.1]) + 1
    cleaned = sieve(labels, 9)
    assert sizes(labels).min() < 9 <= sizes(cleaned).min()
    assert_array_equal(cleaned[sizes(labels) >= 9], labels[sizes(labels) >= 9])


def test_small_regions_neither_join_nor_cross_no_data():
    labels = np.array([[1, 1, 1, 2, 0, 3, 0, 1, 1, 1]], np.uint8)
    assert_array_equal(sieve(labels, 3), [[1, 1, 1, 1, 0, 3, 0, 1, 1, 1]])


@pytest.mark.parametrize("shape", [*SHAPES, (3, 300)])
@pytest.mark.parametrize("dtype", ["u1", "u4"])
def test_planes_are_compared_pixel_by_pixel(isa, rng, shape, dtype):
    values = np.moveaxis(rng.integers(4, size=(*shape, 5)).astype("f4"), -1, 0)
    layout = planes.Layout(shape, 2, None, np.float32, 2)
    supports = layout.view(layout.lay_out(values[::-1], 2))
    names, records = np.arange(7, 12, dtype=dtype), np.zeros(shape, [("a", "u1"), ("b", dtype)])
    planes.decide(supports, names, records["b"], 2)
    assert_array_equal(records["b"], names[supports.argmax(axis=0)])
    assert_allclose(
        planes.distances(values, supports, 2), np.linalg.norm(values - supports, axis=0)
    )
