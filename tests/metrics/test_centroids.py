import numpy as np
import pytest

from fastclust.metrics import centroid_index

TRUE = [[0, 1], [10, 1], [20, 1], [30, 1]]


@pytest.mark.parametrize(
    ("places", "expected"),
    [([31, 1, 19, 9], 0), ([0, 1, 14, 30], 1), ([0, 1, 2, 3], 3), ([0, 30], 2), ([0, 0, 9, 19], 1)],
)
def test_counts_misplaced_clusters_both_ways(places, expected):
    centers = [[place, 1] for place in places]
    assert centroid_index(centers, TRUE) == centroid_index(TRUE, centers) == expected


def test_cosine_ignores_length():
    assert centroid_index([[99, 1], [0, 0.1]], [[0.1, 0], [1, 99]], metric="cosine") == 0


@pytest.mark.parametrize(("centers", "message"), [([[0]], "same columns"), ([[0, np.nan]], "NaN")])
def test_bad_centers(centers, message):
    with pytest.raises(ValueError, match=message):
        centroid_index(centers, TRUE)
