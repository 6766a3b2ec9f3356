"""The default fit for many clusters, where its rough scores or its early stop could mislead it."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastclust import KMeans, nearest
from fastclust._core.data.rows import as_rows
from fastclust._core.kmeans.assignment import Assignment
from fastclust._core.kmeans.lloyd import iterate


@pytest.fixture(autouse=True)
def no_table_is_small(monkeypatch):
    monkeypatch.setattr("fastclust._core.kmeans.small_tables._MAX_ROWS", 0)


def tight_clusters(rng, k, d):
    labels = np.arange(20 * k) % k
    return 5 * rng.standard_normal((k, d))[labels] + rng.normal(0, 0.01, (20 * k, d)), labels


def assert_all_found(X, labels):
    k = labels.max() + 1
    found = KMeans(k, random_state=0).fit(X).labels_
    assert len(set(zip(labels, found, strict=True))) == len(set(found)) == k


@pytest.mark.parametrize("scale", [1e-25, 1e25])
@pytest.mark.parametrize("d", [3, 40])
def test_squares_beyond_the_range_of_float32(isa, rng, d, scale):
    X, labels = tight_clusters(rng, 80, d)
    assert_all_found(X * scale, labels)


def test_float32_clusters_far_from_the_mean(isa, rng):
    X, labels = tight_clusters(rng, 160, 12)
    X[:, 0] += 3e5 * (labels % 2)
    assert_all_found(X.astype(np.float32), labels)


def test_a_small_gain_does_not_stop_a_filled_cluster_from_moving(rng):
    X, start = rng.random((100, 2)), np.array([[0.5, 0.5], [9, 9]])
    assignment = Assignment(as_rows(X), None, True, 1)
    centers = iterate(assignment, start, range(5), 0, min_gain=1e9)[0]
    assert_array_equal(assignment.labels, nearest(X, centers)[0])


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("seed", range(12))
def test_a_cluster_stays_empty_only_at_zero_inertia(seed, missing):
    rng = np.random.default_rng(seed)
    distinct = rng.standard_normal((30, 3)) * 10.0 ** rng.choice([-20, 0, 20], (30, 1))
    X, weights = distinct[rng.integers(30, size=90)], 10 ** rng.uniform(-20, 20, 90)
    X[:, 1:][rng.random((90, 2)) < missing] = np.nan
    n_distinct = len(np.unique(X[:, 0]))
    for k in n_distinct, 60:
        model = KMeans(k, max_iter=1 + seed % 2 * 99, random_state=0).fit(X, None, weights)
        assert len(set(model.labels_)) >= n_distinct
        assert len(set(model.labels_)) == k or model.inertia_ == 0
        assert_array_equal(model.labels_, model.predict(X))
