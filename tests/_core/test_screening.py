"""Shapes large enough for byte screening, on values that strain its bound."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import distances as reference
from samples import AWKWARD, blobs

from fastclust import KMeans, nearest


def half_levels(rng, shape):
    """Every value rounds as badly as it can, and all in one direction."""
    values = rng.integers(-126, 126, shape) + rng.choice([0.499, 0.501], (shape[0], 1))
    values[:, 0] = 127
    return values


def with_outliers(rng, shape):
    scales = rng.choice([1, 0, 1e-20, 1e6, 1e18], (shape[0], 1), p=[0.96] + [0.01] * 4)
    return rng.standard_normal(shape) * np.where(np.arange(shape[0])[:, None] < 300, 1, scales)


KINDS = {
    **AWKWARD,
    "clustered": lambda rng, shape: blobs(rng, *shape, 40),
    "half levels": half_levels,
    "outliers": with_outliers,
    "duplicates": lambda rng, shape: rng.choice(rng.standard_normal((100, shape[1])), shape[0]),
    "two kinds of rows": lambda rng, shape: (
        rng.standard_normal(shape) * np.where(np.arange(shape[0]) // 64 % 5, 1, 1e-4)[:, None]
    ),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", KINDS)
def test_equals_direct_differences(isa, rng, kind, dtype):
    for n, d, k in [(333, 150, 131), (270, 61, 259)]:
        values = KINDS[kind](rng, (k + n, d))
        X, centers = values[k - 20 :].astype(dtype), values[:k].astype(dtype if d > 99 else float)
        labels, distances = nearest(X, centers)
        expected = reference.nearest(X, centers)
        assert_array_equal(labels, expected[0])
        assert_allclose(distances, expected[1], rtol=1e-6, atol=1e-44)
        cosines = reference.cosine_distances(X, centers)
        found = cosines[np.arange(len(X)), nearest(X, centers, metric="cosine")[0]]
        assert_allclose(found, cosines.min(axis=1), rtol=0, atol=1e-14)


@pytest.mark.parametrize("algorithm", ["auto", "hamerly", "elkan"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_bounds_from_screening_keep_lloyd_exact(isa, rng, dtype, metric, algorithm):
    X = blobs(rng, 2500, 96, 60, 1, dtype)
    options = {"init": X[:140], "tol": 0, "metric": metric}
    pruned, plain = (KMeans(140, algorithm=a, **options).fit(X) for a in (algorithm, "lloyd"))
    assert_array_equal(pruned.cluster_centers_, plain.cluster_centers_)
    assert_array_equal(
        pruned.labels_, nearest(X, pruned.cluster_centers_, k=2, metric=metric)[0][:, 0]
    )
