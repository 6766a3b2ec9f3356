"""The searches of the default fit: swaps on small tables, and local moves for many clusters."""

import tracemalloc
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import AWKWARD, blobs
from scipy import sparse
from sklearn import cluster

from fastclust import KMeans, _kernels, nearest
from fastclust._core.data.rows import Sample, as_rows
from fastclust._core.kmeans.local_search import Partition
from fastclust._core.kmeans.training_set import deduplicate, fold_private_columns


def inertia_of(X, labels, weights):
    return sum(
        weights[own] @ ((X[own] - np.average(X[own], 0, weights[own])) ** 2).sum(axis=1)
        for own in (labels == c for c in np.unique(labels))
    )


def test_a_tiny_table_gets_its_optimum(isa, rng):
    X, weights = rng.standard_normal((7, 3)), rng.random(7)
    best = min(inertia_of(X, np.array([0, *rest]), weights) for rest in product(range(3), repeat=6))
    assert KMeans(3, random_state=0).fit(X, None, weights).inertia_ == pytest.approx(best)


@pytest.mark.parametrize(("n", "k"), [(200, 6), (3000, 8), (500, 60)])
def test_skewed_tables_end_no_higher_than_ten_starts(isa, rng, n, k):
    X = np.exp(0.35 * rng.standard_normal((n, 5)) @ rng.standard_normal((5, 9)))
    theirs = cluster.KMeans(k, n_init=10, random_state=0).fit(X).inertia_
    assert KMeans(k, random_state=0).fit(X).inertia_ <= theirs * (1 + 1e-9)


def test_far_rows_of_little_weight_hide_no_split(rng):
    n, k = 30_000, 300
    centers, truth = 15 * rng.normal(size=(k, 20)), rng.choice(k, n, p=rng.dirichlet(np.ones(k)))
    X, weights = centers[truth] + rng.normal(size=(n, 20)), np.ones(n)
    X[:600], weights[:600] = 1e5 * rng.normal(size=(600, 20)), 1e-14
    inertia = KMeans(k, random_state=0).fit(X, sample_weight=weights).inertia_
    assert inertia < 1.02 * inertia_of(X, truth, weights)


def test_clusters_finer_than_float32_are_found(rng):
    X = (
        rng.integers(4, size=(400, 1))
        + rng.choice([-1e9, 1e9], (400, 1))
        + rng.random((400, 1)) / 9
    )
    assert KMeans(8, random_state=0).fit(X).inertia_ < 400 / 81 / 10


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("n", "d"), [(21_000, 3), (40_000, 48)])
def test_many_clusters_and_remote_groups_are_all_found(isa, rng, n, d, metric):
    truth = rng.standard_normal((104, d))
    truth /= np.linalg.norm(truth, axis=1, keepdims=True)
    labels = np.r_[rng.integers(100, size=n), np.arange(100, 104).repeat(5)]
    X = (truth[labels] + 1e-4 * rng.standard_normal((len(labels), d))).astype(np.float32)
    if metric == "euclidean":
        X[n:] += 99 * truth[labels[n:]]
    model = KMeans(104, metric=metric, random_state=0).fit(X)
    assert len(set(zip(labels, model.labels_, strict=True))) == len(set(model.labels_)) == 104


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("d", [2, 11, 70])
def test_local_moves_gain_what_they_report(isa, rng, d, dtype):
    X, weights = blobs(rng, 1500, d, 70, 2, dtype), rng.random(1500) + 0.1
    partition = Partition(Sample(as_rows(X), weights), X[:70].copy(), 2)
    first = partition.inertia
    for step in partition.transfer, lambda: partition.split_and_merge(1), partition.transfer:
        step()
        expected = inertia_of(X.astype(float), partition.labels(), weights)
        assert partition.inertia == pytest.approx(expected, rel=1e-4)
    assert partition.inertia < 0.9 * first
    assert_allclose(partition.masses, np.bincount(partition.labels(), weights, 70))


@pytest.mark.parametrize("d", [5, 130])
def test_shortlists_hold_the_nearest_centres(isa, rng, d):
    X = blobs(rng, 700, d, 20, 1, np.float32)
    listed = Partition(Sample(as_rows(X), None), X[:300].copy(), 2).shortlists
    for wanted in nearest(X, X[:300], k=2)[0].T:
        assert (listed == wanted[:, None]).any(axis=1).mean() > 0.9


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_shortlists_among_neighbours_are_the_nearest_of_them(isa, rng, dtype):
    X, centers = (rng.standard_normal((n, 9)).astype(dtype) for n in (203, 90))
    near = nearest(centers, centers, k=_kernels.shortlist.N_NEIGHBOURS)[0]
    own = rng.integers(90, size=len(X), dtype=np.int32)
    listed = np.tile(own[:, None], _kernels.shortlist.SHORTLIST_LENGTH)
    _kernels.shortlist.fill(as_rows(X), centers, listed, True, 2, near)
    others = near[own, 1:]
    order = ((X[:, None] - centers[others]) ** 2).sum(axis=2).argsort()
    assert_array_equal(listed, np.c_[own, np.take_along_axis(others, order[:, :7], 1)])


@pytest.mark.parametrize("is_small", [True, False])
@pytest.mark.parametrize("kind", AWKWARD)
def test_threads_change_no_bit_on_awkward_values(rng, monkeypatch, kind, is_small):
    if not is_small:
        monkeypatch.setattr("fastclust._core.kmeans.small_tables._MAX_ROWS", 0)
    n = 300 if is_small else 1500
    X, weights = AWKWARD[kind](rng, (n, 6)).astype(np.float32), rng.integers(3, size=n)
    one, many = (KMeans(64, random_state=0, n_threads=t).fit(X, None, weights) for t in (1, 3))
    assert_array_equal(one.cluster_centers_, many.cluster_centers_)
    assert_array_equal(one.labels_, one.predict(X))
    plain = KMeans(64, refine=False, random_state=0).fit(X, None, weights)
    assert one.inertia_ <= 1.02 * plain.inertia_


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_empty_sparse_columns_cost_no_memory(rng, metric):
    X = sparse.csr_array((rng.random(3000), (np.arange(3000) // 10, rng.choice(200_000, 3000))))
    tracemalloc.start()
    model = KMeans(10, metric=metric, random_state=0).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * model.cluster_centers_.nbytes
    assert_array_equal(model.predict(X), model.labels_)
    assert -model.score(X) == pytest.approx(model.inertia_)


@pytest.mark.parametrize(("n", "k"), [(72_000, 256), (150_000, 70), (540_000, 70)])
def test_small_groups_that_the_first_sample_misses_are_found(rng, n, k):
    labels = np.r_[rng.integers(k - 6, size=n), np.arange(k - 6, k).repeat(3)]
    X = rng.standard_normal((k, 6))[labels] + 1e-3 * rng.standard_normal((len(labels), 6))
    found = KMeans(k, random_state=0).fit(X).labels_
    assert len(np.unique(labels * k + found)) == len(np.unique(found)) == k


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("init", ["auto", "random"])
def test_wide_rows_are_searched_as_their_span_is(rng, dtype, init):
    narrow, weights = rng.standard_normal((30, 3))[np.arange(40) % 30], rng.integers(3, size=40)
    X = (narrow @ np.linalg.qr(rng.standard_normal((900, 3)))[0].T + 5).astype(dtype)
    wide, plain = (
        KMeans(5, init=init, random_state=0).fit(table, None, weights) for table in (X, narrow)
    )
    assert wide.inertia_ == pytest.approx(plain.inertia_, rel=1e-4)


@pytest.mark.parametrize("n_features", [3, 600])
@pytest.mark.parametrize("far", [1e2, 1e6, 1e15])
def test_remote_rows_leave_the_others_searched_as_well(rng, monkeypatch, n_features, far):
    monkeypatch.setattr("fastclust._core.kmeans.fit.breathe", None)
    axes = np.linalg.qr(rng.standard_normal((n_features, 3)))[0].T
    X = (rng.standard_normal((60, 3)) @ axes).astype(np.float32)
    remote = np.float32([[far], [far], [-30 * far]]) * axes[0].astype(np.float32)
    alone, together = KMeans(6, random_state=0), KMeans(8, random_state=0)
    assert together.fit(np.r_[X, remote]).inertia_ < 1.02 * alone.fit(X).inertia_


def test_a_remote_group_may_need_several_centres(rng):
    X = np.r_[rng.random((50, 2)), 1e9 + 100 * np.arange(6).reshape(3, 2)]
    assert len(set(KMeans(6, random_state=0).fit(X).labels_[50:])) == 3


def test_clusters_well_apart_need_no_search_but_a_remote_group_does(rng, monkeypatch):
    labels = np.arange(9000) % 4
    X = 20 * np.eye(4)[labels] + rng.standard_normal((9000, 4))
    with monkeypatch.context() as patch:
        patch.setattr(_kernels.swap_search, "run", None)
        found = KMeans(4, random_state=0).fit(X).labels_
    assert len(np.unique(4 * labels + found)) == 4
    X[:2] += 5000
    assert np.bincount(KMeans(4, random_state=0).fit(X).labels_).min() == 2


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_folding_private_columns_keeps_distances_and_clusters(rng, metric):
    topics = np.arange(1100) % 3
    columns = np.c_[topics, 3 + rng.choice(9000, (1100, 6))].ravel()
    values = np.c_[np.full(1100, 9.0), rng.standard_normal((1100, 6))].ravel()
    X = sparse.csr_array((values, (np.arange(1100).repeat(7), columns)))
    rows = as_rows(X, metric, allow_sparse=True)
    folded = fold_private_columns(deduplicate(rows, None, 1), 3).rows.take(np.arange(200))
    assert folded.shape[1] < X.shape[1] / 2
    assert_allclose(folded @ folded.T, (X[:200] @ X[:200].T).toarray(), atol=1e-12)
    found = KMeans(3, metric=metric, random_state=0).fit(X).labels_
    assert len(np.unique(3 * topics + found)) == 3
