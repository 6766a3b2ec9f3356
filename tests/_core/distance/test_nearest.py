import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import distances as reference
from samples import AWKWARD, with_missing
from scipy import sparse

from fastclust import nearest
from fastclust._core.data.rows import as_rows
from fastclust._core.distance.nearest import all_distances, find_labels

FLOATS = [np.float32, np.float64]
# Rows, features, centres: both forms of the score, and every kind of ragged edge.
SHAPES = [(1, 1, 1), (3, 2, 5), (301, 1, 7), (257, 3, 9), (130, 9, 40), (99, 33, 13), (70, 200, 21)]


def tolerance(dtype):
    return 3e-5 if dtype == np.float32 else 1e-12


def awkward_cases(rng, kind, dtype, share_missing=0):
    for n, d, k in SHAPES:
        values = AWKWARD[kind](rng, (n + k, d)).astype(dtype)
        yield with_missing(rng, values[k // 2 : k // 2 + n], share_missing), values[:k]


@pytest.mark.parametrize("share_missing", [0, 0.3])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", AWKWARD)
def test_equals_direct_differences(isa, rng, kind, dtype, share_missing):
    for X, centers in awkward_cases(rng, kind, dtype, share_missing):
        for k in {1, min(3, len(centers)), len(centers)}:
            labels, distances = nearest(X, centers, k=k)
            expected = reference.nearest(X, centers, k)
            assert (labels.dtype, distances.dtype) == (np.int32, dtype)
            assert_array_equal(labels, expected[0])
            assert_allclose(distances, expected[1], rtol=tolerance(dtype))


@pytest.mark.parametrize("share_missing", [0, 0.3])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", AWKWARD)
def test_cosine(isa, rng, kind, dtype, share_missing):
    for X, centers in awkward_cases(rng, kind, dtype, share_missing):
        expected = reference.cosine_distances(X, centers)
        for k in {1, min(3, len(centers))}:
            labels, distances = (
                a.reshape(-1, k) for a in nearest(X, centers, k=k, metric="cosine")
            )
            best = np.sort(expected, axis=1)[:, :k]
            assert_array_equal(labels < 0, np.isnan(best))
            assert_allclose(np.take_along_axis(expected, labels, 1), best, rtol=0, atol=1e-14)
            assert_allclose(distances, best, rtol=tolerance(dtype), atol=1e-14)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("share_missing", [0, 0.3])
@pytest.mark.parametrize("dtype", FLOATS)
def test_all_distances(isa, rng, dtype, share_missing, metric):
    for kind in AWKWARD:
        for X, centers in awkward_cases(rng, kind, dtype, share_missing):
            by_row = all_distances(as_rows(X, metric), centers, 2)
            floor = 1e-14 if metric == "cosine" else 0
            assert_allclose(
                by_row, reference.distances(X, centers, metric), tolerance(dtype), floor
            )
            assert_array_equal(all_distances(as_rows(X, metric), centers, 2, True), by_row.T)


@pytest.mark.parametrize("n_features", [2, 200])
def test_close_centres_far_from_the_origin(isa, n_features):
    centers = np.zeros((6, n_features), np.float32)
    centers[:3, :2] = 1e5 + np.array([[0, 0], [1, 2], [4, 6]])
    centers[3:] = -centers[:3]
    labels, distances = nearest(centers, centers)
    assert_array_equal(labels, range(6))
    assert_array_equal(distances, 0)


@pytest.mark.parametrize("n_features", [3, 40])
def test_float64_centres_are_not_rounded_for_float32_rows(isa, rng, n_features):
    X = (1000 + rng.integers(2, size=(200, n_features))).astype(np.float32)
    centers = 1000.5 + 1e-9 * rng.standard_normal((30, n_features))
    assert_array_equal(nearest(X, centers)[0], reference.nearest(X, centers)[0])


def test_zero_rows_and_centres_under_cosine(isa):
    X = np.array([[0, 0], [-1, 0], [2, 0], [0, 0], [-3, -3]], np.float32)
    labels, distances = nearest(X, [[1, 0], [0, 0]], metric="cosine")
    assert_array_equal(labels, [0, 1, 0, 0, 1])
    assert_array_equal(distances, [1, 1, 0, 1, 1])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("d", "k"), [(3, 8), (20, 9), (50, 40)])
def test_a_row_does_not_depend_on_the_others(isa, rng, d, k, metric):
    X, centers = rng.standard_normal((2, 300, d), np.float32)
    labels, distances = nearest(X, centers[:k], metric=metric)
    others = np.vstack([X[::-1], np.full((1, d), np.nan, np.float32), 1e6 * X])
    for rows, ids in [(X[7:8], [7]), (X[:5], range(5)), (others, range(299, -1, -1))]:
        found = nearest(rows, centers[:k], metric=metric)
        assert_array_equal(found[0][: len(ids)], labels[ids])
        assert_array_equal(found[1][: len(ids)], distances[ids])


@pytest.mark.parametrize(
    ("X", "centers", "options", "message"),
    [
        ([1, 2], [[1, 2]], {}, "Reshape your data"),
        (np.zeros((2, 2, 2)), [[1, 2]], {}, "pixels of an image"),
        ([[1, 2]], [1, 2], {}, "2D array for centers"),
        (np.zeros((0, 2)), [[1, 2]], {}, "0 sample"),
        ([[1, 2]], np.zeros((0, 2)), {}, "centers is empty"),
        ([[1, 2], [3]], [[1, 2]], {}, "equal length"),
        ([[1, 2]], [[1, 2, 3]], {}, "X has 2 features, but centers has 3"),
        ([[1, 2], [3, -np.inf]], [[1, 2]], {}, "infinity in row 1, column 1"),
        ([[np.nan, 2], [np.inf, 0]], [[1, 2]], {"metric": "cosine"}, "infinity in row 1, column 0"),
        ([[1, 2], [3, np.inf]], np.eye(2), {"k": 2}, "infinity in row 1, column 1"),
        ([[1, 2]], [[1, np.nan]], {}, "NaN in row 0, column 1"),
        ([[1e200, 2]], [[1, 2]], {}, "too large"),
        ([["a", "b"]], [[1, 2]], {}, "must hold numbers"),
        ([[1j, 2]], [[1, 2]], {}, "Complex"),
        ([[1, 2]], [[1, 2]], {"k": 2}, "Lower k"),
        ([[1, 2]], [[1, 2]], {"k": 0}, "at least 1"),
        ([[1, 2]], [[1, 2]], {"metric": "l1"}, "metric must be one of"),
        ([[1, 2]], [[1, 2]], {"n_threads": 0}, "n_threads"),
    ],
)
def test_errors_say_what_to_change(X, centers, options, message):
    with pytest.raises(ValueError, match=message):
        nearest(X, centers, **options)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("bad", [np.inf, -np.inf])
@pytest.mark.parametrize("d", [2, 60])
def test_infinity_is_found_anywhere(isa, rng, d, bad, metric):
    X = rng.standard_normal((5000, d), np.float32)
    X[4321, 1] = bad
    with pytest.raises(ValueError, match="infinity in row 4321, column 1"):
        nearest(X, X[:30], metric=metric)
    with pytest.raises(ValueError, match="infinity in row 4321, column 1"):
        all_distances(as_rows(X, metric), X[:30], 2)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("d", [1, 2, 3, 4])
def test_rows_that_lie_close_to_their_neighbours(isa, rng, d, dtype):
    X = rng.integers(-1, 2, (3000, d)).cumsum(axis=0).astype(dtype)
    for centers in [X[::40], X[::40] + 0.5, X[::60] + 1e-9 * rng.random((50, d))]:
        labels, distances = nearest(X, centers)
        assert_array_equal(labels, reference.nearest(X, centers)[0])
        assert_allclose(distances, reference.nearest(X, centers)[1], rtol=1e-6)
    X[::3] += 2.0**-12
    assert_array_equal(nearest(X, X[1::39])[0], reference.nearest(X, X[1::39])[0])
    X[1234, 0] = np.nan
    assert_array_equal(nearest(X, centers)[0], reference.nearest(X, centers)[0])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_cosine_ties_go_to_the_lowest_index(isa, rng, form):
    X = rng.permuted(np.tile(np.arange(100) < 6, (500, 1)), axis=1).astype(float)
    expected = (X @ X[:9].T).argmax(axis=1)  # all have one length, so only the overlap counts
    assert_array_equal(nearest(form(X), X[:9], metric="cosine")[0], expected)
    parallel = np.arange(1, 8)[:, None] * rng.integers(1, 9, 100)
    assert_array_equal(nearest(form(X + parallel[0]), parallel, metric="cosine")[0], 0)
    assert_array_equal(nearest(form(X[:9]), X[:9], metric="cosine")[1], 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("d", [3, 12, 30])
def test_cosine_ties_of_counts_go_to_the_lowest_index(isa, rng, d, dtype):
    X, centers = rng.poisson(1, (3000, d)), rng.poisson(1, (100, d))
    X[:, 0] += 1
    centers[:, 0] += 1
    expected = ((X @ centers.T) ** 2 / (centers**2).sum(axis=1)).argmax(axis=1)  # one rounding
    assert_array_equal(nearest(X.astype(dtype), centers, metric="cosine")[0], expected)


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_few_very_wide_rows_take_less_memory_than_themselves(isa, rng, order):
    X = np.asarray(rng.standard_normal((10, 20_001)), order=order)
    centers = rng.standard_normal((9, 20_001))
    rows, expected = as_rows(X), reference.nearest(X, centers, 1)
    assert_allclose(nearest(X, centers)[1], expected[1], rtol=1e-12)
    tracemalloc.start()
    labels = find_labels(rows, centers, 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(labels, expected[0])
    assert peak < X.nbytes / 2
