"""Shapes large enough for byte screening, on values that strain its bound."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import distances as reference
from samples import AWKWARD, blobs

from fastclust import KMeans, nearest
from fastclust._core.kmeans import bounds, pruning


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
    # A row that is a centre has the largest sums of byte products that there can be.
    "signs": lambda rng, shape: rng.choice([-1.0, 1.0], shape),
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


@pytest.mark.parametrize("algorithm", ["hamerly", "elkan"])
@pytest.mark.parametrize(("n_features", "k"), [(16, 24), (70, 130)])
def test_kmeans_on_threads(isa, rng, n_features, k, algorithm):
    X = blobs(rng, 3001, n_features, 40, 1, np.float32)
    options = {"init": X[:k], "tol": 0, "max_iter": 8}
    one = KMeans(k, algorithm="lloyd", n_threads=1, **options).fit(X)
    three = KMeans(k, algorithm=algorithm, n_threads=3, **options).fit(X)
    assert_array_equal(three.cluster_centers_, one.cluster_centers_)
    assert_array_equal(three.labels_[::10], reference.nearest(X[::10], one.cluster_centers_)[0])


@pytest.fixture
def row_group_steps(monkeypatch):
    """Use row groups from few centres on, at any cost, and list the steps that rely on them."""
    steps, advance = [], bounds.RowGroupBounds.advance
    monkeypatch.setattr(pruning, "_ROW_GROUP_CENTERS", 100)
    monkeypatch.setattr(pruning, "_ROW_GROUP_BYTES", 0)
    monkeypatch.setattr(pruning.Pruner, "_cost", lambda *_: 0)
    monkeypatch.setattr(
        bounds.RowGroupBounds, "advance", lambda *args: steps.append(advance(*args))
    )
    return steps


def flat(rng, shape):
    """Four dimensions, turned into many."""
    return rng.random((shape[0], 4)) @ rng.standard_normal((4, shape[1]))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", [*KINDS, "flat"])
@pytest.mark.filterwarnings("ignore:Number of distinct")
def test_row_groups_keep_lloyd_exact(isa, rng, row_group_steps, kind, dtype, metric):
    X = KINDS.get(kind, flat)(rng, (1501, 67)).astype(dtype)
    options = {"init": X[:203], "tol": 0, "max_iter": 6, "metric": metric}
    pruned, plain = (KMeans(203, algorithm=a, **options).fit(X) for a in ("auto", "lloyd"))
    assert_array_equal(pruned.labels_, plain.labels_)
    assert_array_equal(pruned.cluster_centers_, plain.cluster_centers_)


@pytest.mark.parametrize("rows_per_group", [32, 96, 4096])
def test_row_groups_skip_most_centres(isa, rng, row_group_steps, monkeypatch, rows_per_group):
    if isa not in ("avx2", "avx512"):
        pytest.skip("row-group bounds need screening")
    monkeypatch.setattr(bounds, "rows_per_group", lambda *_: rows_per_group)
    X = flat(rng, (20_000, 64)).astype(np.float32)
    options = {"init": X[:600], "tol": 0, "max_iter": 15}
    plain = KMeans(600, algorithm="lloyd", **options).fit(X)
    fits = [KMeans(600, n_threads=n_threads, **options).fit(X) for n_threads in (1, 3)]
    for fit in fits:
        assert_array_equal(fit.cluster_centers_, plain.cluster_centers_)
    assert fits[0].n_distances_ == fits[1].n_distances_
    if row_group_steps and rows_per_group < 100:  # AVX-512 without VNNI does not screen
        assert fits[0].n_distances_ < 0.4 * plain.n_distances_
