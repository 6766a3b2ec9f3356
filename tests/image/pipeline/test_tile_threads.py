import pytest
from numpy.testing import assert_array_equal

from fastclust import ImageSegmenter
from fastclust.image.data.scene import Scene
from fastclust.image.data.tiles import share_threads


def test_memory_limits_the_tiles_at_work(rng):
    model = ImageSegmenter(2, n_threads=16, channel_axis=None).fit(rng.normal(size=(8, 9, 10)))
    extractor = model._labeller(Scene((8, 9, 10))).extractor._replace(n_threads=16)
    assert extractor.workers(extractor.split((900, 900, 900), 100, 2), 2, False) == (1, 16)
    assert extractor.workers(extractor.split((9000, 9000), 40, 2), 2, False) == (5, 3)
    assert extractor.workers(extractor.split((9000, 9000), 40, 2), 2, True) == (1, 16)


@pytest.mark.parametrize(
    ("n_tiles", "n_threads", "expected"),
    [(1, 16, (1, 16)), (0, 2, (1, 2)), (9, 1, (1, 1)), (3, 2, (1, 2)), (4, 2, (2, 1)),
     (100, 16, (4, 4)), (100, 6, (3, 2))],
)  # fmt: skip
def test_tiles_share_the_threads_where_that_leaves_none_idle(n_tiles, n_threads, expected):
    assert share_threads(n_tiles, n_threads, 4) == expected


@pytest.mark.parametrize("method", ["auto", "kmeans"])
def test_tiles_side_by_side_give_the_bits_of_one_thread(rng, method):
    truth = rng.integers(1, 4, (8, 8)).repeat(30, axis=0).repeat(30, axis=1)
    image = 40 * truth[..., None] + rng.normal(0, 20, (*truth.shape, 3))
    labels = truth * (rng.random(truth.shape) < 0.02) if method == "auto" else None
    one, four = (
        ImageSegmenter(3, method=method, tile_size=60, n_threads=count, random_state=0)
        .fit(image, labels)
        .predict_proba(image)
        for count in (1, 4)
    )
    assert_array_equal(one, four)
