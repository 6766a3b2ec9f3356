"""The default fit's short way through a smooth cloud, and the check that guards it."""

import numpy as np
import pytest
from samples import blobs

from fastclust import KMeans
from fastclust._core.data.rows import Rows
from fastclust._core.kmeans.smooth_tables import descend
from fastclust._core.kmeans.training_set import deduplicate


def is_taken(X):
    return descend(deduplicate(Rows(X), None, 1), 64, np.random.default_rng(0), 1) is not None


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 0), (np.float64, 1e12)])
def test_a_sorted_cloud_ends_lower_than_by_plain_lloyd(rng, dtype, offset):
    X = (rng.standard_normal((30_000, 6)) + offset).astype(dtype)
    X = X[X[:, 0].argsort()]
    assert is_taken(X)
    one, many = (KMeans(64, random_state=0, n_threads=t).fit(X) for t in (1, 3))
    assert (one.cluster_centers_ == many.cluster_centers_).all()
    assert one.inertia_ < KMeans(64, init=X[200::470], max_iter=25).fit(X).inertia_


def test_separate_clusters_are_left_to_the_other_searches(rng):
    assert not is_taken(blobs(rng, 30_000, 6, 64, 5, np.float32))


def test_remote_rows_beside_a_cloud_get_their_own_centres(rng):
    X = rng.standard_normal((30_000, 6))
    X[:12] = 40 * np.vstack([np.eye(6), -np.eye(6)])
    assert not is_taken(X)
    labels = KMeans(64, random_state=0).fit(X).labels_
    assert (np.bincount(labels)[labels[:12]] == 1).all()


def test_long_steps_stay_within_float32(rng):
    assert is_taken(rng.uniform(-3.4e38, 3.4e38, (9000, 4)).astype(np.float32))
