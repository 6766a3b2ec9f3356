import numpy as np
from numpy.testing import assert_allclose

from fastclust.image.data.components import with_spare
from fastclust.image.pipeline.augmentation import move_to_border
from fastclust.image.pipeline.features import Pyramid


def test_made_up_pixels_are_like_those_at_a_real_border():
    colours, scales = with_spare((64, 256, 2)), (1, 2, 4, 8, 16)
    colours[:, :128], colours[:, 128:] = (0, 0.5), (1, -0.5)
    pyramid = Pyramid(colours, None, scales, np.ones(2), (1, 1), 1)
    columns = np.array([127, 125, 120, 110, 80])
    rows, others = (pyramid.rows(np.full(5, 32 * 256 + x)) for x in (10, 245))
    real = pyramid.rows(32 * 256 + columns)
    before = np.abs(rows - real).mean()
    move_to_border(rows, others, 2, scales, 127.5 - columns[:, None], np.ones((5, 1)))
    assert np.abs(rows - real).mean() < before / 4
    assert_allclose(rows[:, :2], real[:, :2])
