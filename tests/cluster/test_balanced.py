import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference.balanced import costs, has_cheaper_cycle, least_cost
from samples import blobs, with_missing
from scipy import sparse
from sklearn.datasets import load_digits, load_wine
from sklearn.metrics import adjusted_rand_score

from fastclust import BalancedKMeans, KMeans

TABLES = {
    "normal": lambda X, rng: X,
    "far from the origin": lambda X, rng: X / 1000 + 1000,
    "repeats": lambda X, rng: X.round().clip(-1, 1),
    "one wild row": lambda X, rng: X + 1e7 * (np.arange(len(X)) == 0)[:, None],
    "two far groups": lambda X, rng: X + 100 * (np.arange(len(X)) % 3 == 0)[:, None],
    "missing": lambda X, rng: np.column_stack([X[:, 0], np.where(X > 0.8, np.nan, X)]),
    "huge": lambda X, rng: X * 1e25,
    "tiny": lambda X, rng: X * 1e-25,
}


def with_centers(centers, **options):
    model = BalancedKMeans(len(centers), **options)
    model.cluster_centers_, model.n_features_in_ = centers, centers.shape[1]
    return model


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_assignment_is_the_minimum_cost_flow(isa, kind, dtype):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        n, d = rng.integers(2, 160), rng.choice([1, 2, 9, 40])
        k = rng.integers(1, min(n, [5, 30, 80][seed % 3]) + 1)
        X = TABLES[kind](rng.normal(size=(n, d)), rng).astype(dtype)
        centers = np.nan_to_num(X[rng.integers(n, size=k)])  # some of them twice
        low, high = n // k, -(-n // k)
        if seed % 2:
            low, high = rng.integers(low + 1), high + rng.integers(4)
        weights = rng.random(n) + 0.01 if seed % 4 == 1 else None
        labels = with_centers(centers).assign(X, size_min=low, size_max=high, sample_weight=weights)
        sizes, table = np.bincount(labels, minlength=k), costs(X, centers, weights)
        assert low <= sizes.min() <= sizes.max() <= high
        assert_allclose(table[np.arange(n), labels].sum(), least_cost(table, low, high), rtol=1e-10)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_fit_has_the_cheapest_labels_and_their_means(isa, rng, metric, form):
    X, weights = blobs(rng, 150, 12, 4) * (rng.random((150, 12)) < 0.7), rng.random(150) + 0.5
    model = BalancedKMeans(6, size_min=20, size_max=28, metric=metric, random_state=0)
    labels = model.fit_predict(form(X), sample_weight=weights)
    table = costs(X, model.cluster_centers_, weights, metric)
    assert model.inertia_ == pytest.approx(table[np.arange(150), labels].sum())
    assert model.inertia_ == pytest.approx(least_cost(table, 20, 28))
    if metric == "euclidean":
        means = [np.average(X[labels == c], 0, weights[labels == c]) for c in range(6)]
        assert_allclose(model.cluster_centers_, means, atol=1e-6)


@pytest.mark.parametrize("kind", ["normal", "repeats", "one wild row", "two far groups"])
@pytest.mark.parametrize(("n", "k"), [(20_011, 7), (9000, 40), (1500, 300)])
def test_large_fits_have_equal_sizes_and_no_better_trade(isa, rng, kind, n, k):
    X = TABLES[kind](rng.normal(size=(n, 3)), rng).astype(np.float32)
    model = BalancedKMeans(k, n_init=1, max_iter=2, random_state=0).fit(X)
    assert set(np.bincount(model.labels_)) <= {n // k, -(-n // k)}
    assert not has_cheaper_cycle(costs(X, model.cluster_centers_), model.labels_)


def test_equal_rows_part():
    model = BalancedKMeans(4).fit(np.ones((10, 2)))
    assert sorted(np.bincount(model.labels_)) == [2, 2, 3, 3]
    assert model.inertia_ == 0


def test_equal_rows_that_trade_places_end_the_fit():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(12, 3))[rng.integers(12, size=100)]
        assert BalancedKMeans(37, n_init=1, random_state=0).fit(X).n_iter_ < 30


def test_equal_rows_stay_together_where_no_limit_binds():
    assert not with_centers(np.array([[-1.0], [1.0]]), size_min=0).assign(np.zeros((50, 1))).any()


@pytest.mark.parametrize("limits", [(300, 300), (250, 340), (0, 320), (280, 6000)])
def test_prices_from_samples_leave_the_labels_exact(rng, limits):
    X = with_missing(rng, blobs(rng, 6000, 5, 7, 10) * (rng.random((6000, 1)) < 0.6), 0.01)
    weights, options = rng.random(6000) + 0.5, {"size_min": limits[0], "size_max": limits[1]}
    model = BalancedKMeans(20, init=np.nan_to_num(X[:20]), max_iter=3, **options)
    labels = model.fit_predict(X, sample_weight=weights)
    table, sizes = costs(X, model.cluster_centers_, weights), np.bincount(labels)
    assert limits[0] <= sizes.min() <= sizes.max() <= limits[1]
    assert not has_cheaper_cycle(table, labels)
    afresh = model.assign(X, sample_weight=weights, size_min=max(1, limits[0]), size_max=limits[1])
    assert table[np.arange(6000), afresh].sum() == pytest.approx(model.inertia_, rel=1e-10)


def test_limits_that_do_not_bind_give_plain_k_means(rng):
    X = np.vstack([blobs(rng, 30_000, 4, 5, 10), 1000 + rng.normal(size=(3, 4))])
    plain = KMeans(6, random_state=0).fit(X)
    for limits in ({"size_min": 3}, {"size_max": 20_000}, {"size_min": None, "size_max": None}):
        model = BalancedKMeans(6, random_state=0, **limits).fit(X)
        assert adjusted_rand_score(model.labels_, plain.labels_) == 1


def test_a_small_remote_group_survives_an_upper_limit(rng):
    X = np.vstack([rng.normal(size=(70_000, 2)), 10 + rng.normal(size=(9000, 2)), [[1e4, 0]] * 2])
    labels = BalancedKMeans(7, size_max=15_000, random_state=0).fit(X).labels_
    assert np.bincount(labels).max() <= 15_000
    assert np.count_nonzero(labels == labels[-1]) == 2


@pytest.mark.parametrize(("size_max", "inertia"), [(55, 5500), (60, 4500)])
@pytest.mark.parametrize("seed", [0, 1])
def test_a_dense_town_and_wide_villages_share_no_cluster(size_max, inertia, seed):
    """Plain k-means gives the villages most of the centres, and the town too few."""
    places = np.arange(6).repeat([6000, 600, 600, 600, 600, 600])
    noise = np.random.default_rng(0).normal(size=(9000, 2)) * np.where(places, 3, 0.3)[:, None]
    model = BalancedKMeans(200, size_max=size_max, random_state=seed)
    labels = model.fit_predict(100 * places[:, None] + noise)
    assert len(set(zip(labels, places, strict=True))) == 200
    assert model.inertia_ < inertia


@pytest.mark.parametrize(("n", "k"), [(800, 100), (2200, 2200)])
def test_filling_the_clusters_of_a_long_tail_is_the_minimum_cost_flow(rng, n, k):
    """With 2200 clusters, the bounds on unlisted moves no longer fit for all of them."""
    X = rng.lognormal(size=(n, 2)) if k < 1000 else rng.random((n, 2))
    centers = X[np.argsort(X.sum(axis=1) * rng.random(n))[-k:]] * 1.1
    labels, table = with_centers(centers).assign(X, size_min=n // k), costs(X, centers)
    assert set(np.bincount(labels)) == {n // k}
    assert_allclose(table[np.arange(n), labels].sum(), least_cost(table, n // k, n // k))


def test_digits_match_the_exact_solver():
    """Ten starts of k-means-constrained end at 1,178,605."""
    assert BalancedKMeans(10, random_state=0).fit(load_digits().data).inertia_ < 1_178_605 * 1.0005


def test_an_upper_limit_finds_the_best_start_on_a_small_table():
    X = load_wine().data
    best = BalancedKMeans(9, size_max=25, init="k-means++", n_init=50, random_state=0).fit(X)
    assert BalancedKMeans(9, size_max=25, random_state=0).fit(X).inertia_ < 1.03 * best.inertia_


def test_rows_of_nan_count_toward_no_size(rng):
    X = with_missing(rng, blobs(rng, 9000, 6, 3), 0.1)
    X[::3] = np.nan
    model = BalancedKMeans(4, random_state=0).fit(X)
    assert_array_equal(np.bincount(model.labels_ + 1), [3000, 1500, 1500, 1500, 1500])
    assert_array_equal(model.assign(X), model.labels_)
    assert_array_equal(model.assign(X[:1]), [-1])


def test_rows_of_no_weight_count_toward_the_sizes():
    X, weights = [[0], [1], [10], [11], [-50], [50]], [1, 1, 1, 1, 0, 0]
    model = BalancedKMeans(2, init=[[0], [10]]).fit(X, sample_weight=weights)
    assert_array_equal(model.labels_, [0, 0, 1, 1, 0, 1])
    assert_array_equal(model.cluster_centers_, [[0.5], [10.5]])


def test_predict_ignores_the_limits_and_assign_keeps_them():
    model = BalancedKMeans(2, init=[[0], [10]]).fit([[0], [1], [10], [11]])
    batch = [[0], [1], [2], [3]]
    assert_array_equal(model.predict(batch), [0, 0, 0, 0])
    assert_array_equal(model.assign(batch), [0, 0, 1, 1])
    assert_array_equal(model.assign(batch, size_max=3), [0, 0, 0, 1])
    assert_array_equal(model.set_params(size_min=1).assign(batch), [0, 0, 0, 1])
    with pytest.raises(ValueError, match="infinity in row 1"):
        model.assign([[0], [np.inf]])


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"size_min": 30}, "need 120 rows, but there are 100. Lower size_min to 25 .* at most 3 "),
        ({"size_max": 20}, "hold 80 rows, but there are 100. Raise size_max to 25 .* at least 5 "),
        ({"size_min": 26, "size_max": 24}, r"size_min \(26\) exceeds size_max \(24\)"),
        ({"size_min": 35, "size_max": 45}, r"to 25 or less\.$"),  # no other count would do
        ({"size_min": 21, "size_max": 22}, r"to 25 or more\.$"),
        ({"size_min": -1}, "at least 0"),
        ({"size_max": 0.3}, "whole number"),
        ({"size_max": "equal"}, "whole number"),
    ],
)
def test_impossible_limits_do_the_arithmetic(rng, limits, message):
    with pytest.raises((ValueError, TypeError), match=message):
        BalancedKMeans(4, **limits).fit(rng.random((100, 2)))


def test_no_matrix_of_rows_by_clusters(rng):
    X = rng.random((40_000, 2), np.float32)
    model = with_centers(X[:200].copy())
    tracemalloc.start()
    model.assign(X, size_max=400)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * len(X)
