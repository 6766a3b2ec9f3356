"""`batch_kmeans`."""

import numpy as np
import pytest
from reference.univariate import least_inertia

from fastclust import KMeans, batch_kmeans, nearest


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int32])
@pytest.mark.parametrize(("n", "k"), [(40, 1), (40, 2), (64, 16), (600, 5)])
def test_one_feature_gets_the_optimum_and_the_nearest_centres(n, k, dtype, rng):
    X = (100 * rng.standard_t(3, (6, n))).astype(dtype)
    centers, labels = batch_kmeans(X, k)
    assert centers.shape == (6, k)
    assert centers.dtype == (np.float64 if dtype in (np.float64, np.int32) else np.float32)
    for values, own, found in zip(X.astype(float), centers, labels, strict=True):
        assert ((values - own[found]) ** 2).sum() == pytest.approx(least_inertia(values, k), 1e-9)
        assert (found == nearest(values[:, None], own[:, None])[0]).all()


@pytest.mark.parametrize("shape", [(5, 200), (5, 200, 1), (5, 200, 3)])
@pytest.mark.parametrize("weights_shape", [None, (200,), (5, 200)])
def test_each_table_gets_what_kmeans_gives_it(shape, weights_shape, rng):
    X = rng.normal(size=shape)
    X[2, 150:] = np.nan
    weights = weights_shape and rng.integers(3, size=weights_shape)
    centers, labels = batch_kmeans(X, 6, sample_weight=weights, random_state=3)
    assert centers.shape == (5, 6, *shape[2:])
    for table in range(5):
        own = None if weights is None else np.broadcast_to(weights, (5, 200))[table]
        model = KMeans(6, random_state=3).fit(X[table].reshape(200, -1), sample_weight=own)
        assert (centers[table].ravel() == model.cluster_centers_.ravel()).all()
        assert (labels[table] == model.labels_).all()


@pytest.mark.parametrize("shape", [(300, 500), (4, 300, 2)])
def test_threads_and_layout_change_no_bit(shape, rng):
    X, weights = rng.random(shape, np.float32), rng.random(shape[:2])
    X.flags.writeable = weights.flags.writeable = False
    runs = [
        batch_kmeans(
            given, 7, sample_weight=own, random_state=np.random.default_rng(1), n_threads=n_threads
        )
        for given, own, n_threads in [
            (X, weights, 1),
            (np.asfortranarray(X), np.asfortranarray(weights), 2),
            (X.astype(">f4"), weights, 7),
        ]
    ]
    for centers, labels in runs[1:]:
        assert (centers == runs[0][0]).all()
        assert (labels == runs[0][1]).all()


def test_a_row_of_no_weight_halfway_takes_the_lower_centre():
    _, labels = batch_kmeans([[0, 1, 2, 3, 4]], 3, sample_weight=[1, 0, 1, 0, 1])
    assert labels.tolist() == [[0, 0, 1, 1, 2]]


def test_too_few_distinct_values_are_kept_as_they_are():
    X = np.array([[1, 2, 3, 4], [0.1, 0.1, 0.7, 0.1], [0, 0, 0, 0]])
    with pytest.warns(UserWarning, match="2 of 3 tables, first table 1,"):
        centers, labels = batch_kmeans(X, 3)
    assert centers[1:].tolist() == [[0.1, 0.7, 0.7], [0, 0, 0]]
    assert labels[1:].tolist() == [[0, 0, 1, 0], [0, 0, 0, 0]]


@pytest.mark.parametrize("features", [(), (2,)])
@pytest.mark.parametrize(
    ("rows", "value", "message"),
    [(3, np.inf, "infinity in row 3"), (3, -1e300, "too large"), (..., np.nan, "only NaN")],
)
def test_a_bad_table_is_named(features, rows, value, message, rng):
    X = rng.random((3, 20, *features))
    X[1, rows] = value
    with pytest.raises(ValueError, match=f"In table 1: .*{message}"):
        batch_kmeans(X, 1)


@pytest.mark.parametrize(
    ("shape", "k", "weights", "message"),
    [
        ((5,), 2, None, "shape"),
        ((0, 5), 2, None, "at least one"),
        ((2, 3), 4, None, "n_clusters=4"),
        ((2, 3), 1, [1, 1], r"\(2, 3\) or \(3,\)"),
        ((2, 3), 1, [[1, 1, 1], [1, 1, -1]], "In table 1: .*row 2"),
        ((2, 3), 1, [[1, 1, 1], [0, 0, 0]], "In table 1: Every sample weight is zero"),
    ],
)
def test_bad_arguments_are_explained(shape, k, weights, message):
    with pytest.raises(ValueError, match=message):
        batch_kmeans(np.ones(shape), k, sample_weight=weights)
