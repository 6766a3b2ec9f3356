import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

from fastclust import plot

LABELS = np.arange(30) % 3
POINTS = np.random.default_rng(0).normal(size=(30, 2)) + 5 * LABELS[:, None]


@pytest.fixture
def ax():
    return Figure().subplots()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_two_features_are_the_axes(ax):
    frame = pd.DataFrame(POINTS, columns=["cost $_$", "mass"])
    assert plot.clusters(frame, np.where(LABELS == 2, -1, LABELS), [[0, 0], [5, 5]], ax=ax) is ax
    dots, centers = (collection.get_offsets() for collection in ax.collections)
    assert sorted(map(tuple, dots)) == sorted(map(tuple, POINTS[LABELS < 2]))
    assert_array_equal(centers, [[0, 0], [5, 5]])
    assert (ax.get_ylabel(), legend(ax)) == ("mass", ["0", "1"])
    ax.figure.draw_without_rendering()


def test_a_plane_among_more_features_keeps_its_distances(ax):
    X = POINTS @ np.linalg.qr(np.random.default_rng(1).normal(size=(5, 2)))[0].T
    plot.clusters(X, LABELS, X[:3], ax=ax)
    assert_allclose(pdist(ax.collections[1].get_offsets()), pdist(POINTS[:3]))


def test_a_gap_is_drawn_at_its_clusters_mean(ax):
    plot.clusters([[0, 1], [0, 3], [9, np.nan], [5, 50]], [0, 0, 0, 1], ax=ax)
    assert [9, 2] in ax.collections[0].get_offsets().tolist()


def test_overlay_tints_all_but_label_0(ax):
    image = np.full((1, 3), 100, np.uint8)
    plot.overlay(image, [[0, 1, 3]], colors=[[200, 0, 100], [0, 0, 0], [0, 0, 0]], ax=ax)
    assert_allclose(ax.images[0].get_array()[0], [[100] * 3, [150, 50, 100], [50] * 3], atol=1)
    assert legend(ax) == ["1", "3"]


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.clusters(POINTS, LABELS[1:]), "one label for each"),
        (lambda: plot.clusters(POINTS, LABELS, [[1]]), "2 features"),
        (lambda: plot.overlay(np.ones((2, 3)), np.ones((3, 2), int)), "one label for each pixel"),
        (lambda: plot.overlay(np.ones((2, 2)), np.full((2, 2), 300)), "0 to 255"),
    ],
)
def test_bad_input_says_what_to_change(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()
