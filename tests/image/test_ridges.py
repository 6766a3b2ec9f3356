import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

from fastclust.image.ridges import REACH, bridges


def bridged(probabilities):
    found = np.zeros(probabilities.shape, bool)
    found[bridges(probabilities, probabilities > 0.5)] = True
    return found


@pytest.mark.parametrize("n_turns", range(4))
def test_a_gap_closes_but_a_line_gets_no_longer_or_wider(n_turns):
    heights = np.zeros((11, 90))
    heights[4:7], heights[5] = 0.1, 0.2
    heights[5, 20:35] = heights[5, 50:70] = 0.9
    expected = np.zeros(heights.shape, bool)
    expected[5, 35:50] = True
    assert_array_equal(bridged(np.rot90(heights, n_turns)), np.rot90(expected, n_turns))


@pytest.mark.parametrize(("height", "width"), [(3, 3), (5, 5), (5, 10), (9, 9), (20, 20)])
def test_spots_stay_apart(height, width):
    heights = np.zeros((30, 50))
    heights[3 + height // 2] = 0.4
    heights[3 : 3 + height, 24 - width : 24] = heights[3 : 3 + height, 26 : 26 + width] = 0.9
    assert not bridged(heights).any()


def test_lines_side_by_side_stay_apart():
    heights = np.zeros((15, 40))
    heights[4:11, 20] = 0.4
    heights[3:5] = heights[10:12] = 0.9
    assert not bridged(heights).any()


def test_bridges_depend_only_on_pixels_within_reach(rng):
    heights = (0.3 + 1.5 * ndimage.gaussian_filter(rng.normal(size=(200, 200)), 1.5)).clip(0, 1)
    whole, part = bridged(heights), bridged(heights[31:, 17:])
    assert whole.sum() > 100
    assert_array_equal(part[REACH:, REACH:], whole[31 + REACH :, 17 + REACH :])
