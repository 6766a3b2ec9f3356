import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import distances
from reference.kmeans import lloyd
from samples import AWKWARD, blobs, with_missing
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastclust import KMeans

EXACT = ["auto", "lloyd", "hamerly", "elkan"]


def assert_same_bits(a, b):
    assert_array_equal(a.cluster_centers_, b.cluster_centers_)
    assert_array_equal(a.labels_, b.labels_)
    assert (a.inertia_, a.n_iter_) == (b.inertia_, b.n_iter_)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("share_missing", [0, 0.1])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("d", "k"), [(6, 5), (37, 14)])
def test_equals_the_reference(isa, rng, d, k, dtype, share_missing, metric):
    X = blobs(rng, 1500, d, 9, 1, dtype)
    start, weights = X[:k].copy(), rng.random(len(X))
    X = with_missing(rng, X, share_missing)
    if metric == "cosine":
        start /= np.linalg.norm(start, axis=1, keepdims=True)
    centers, labels, inertia = lloyd(X, start, 6, weights, metric)
    for algorithm in EXACT:
        model = KMeans(k, init=start, max_iter=6, tol=0, metric=metric, algorithm=algorithm)
        model.fit(X, sample_weight=weights)
        assert model.cluster_centers_.dtype == dtype
        assert_allclose(model.cluster_centers_, centers, atol=10 * np.finfo(dtype).eps)
        assert_array_equal(model.labels_, labels)
        assert model.inertia_ == pytest.approx(inertia, rel=1e-7)


@pytest.mark.parametrize("tol", [0, 1e-4, 1e-2])
@pytest.mark.parametrize("has_far_centre", [False, True])
def test_equals_scikit_learn(rng, tol, has_far_centre):
    X = blobs(rng, 3000, 4, 10, 2)
    start = X[:7].copy()
    start[3] += 1000 * has_far_centre
    ours = KMeans(7, init=start, tol=tol).fit(X)
    theirs = cluster.KMeans(7, init=start, tol=tol, n_init=1).fit(X)
    assert ours.n_iter_ == theirs.n_iter_
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_)
    assert_allclose(ours.transform(X), theirs.transform(X))
    assert ours.score(X[:99]) == pytest.approx(theirs.score(X[:99]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", AWKWARD)
def test_every_exact_path_gives_the_same_bits(isa, rng, kind, dtype):
    for d in [5, 70]:
        X = AWKWARD[kind](rng, (900, d)).astype(dtype)
        fits = [KMeans(20, init=X[:20], tol=0, max_iter=25, algorithm=a).fit(X) for a in EXACT]
        for model in fits[1:]:
            assert_same_bits(model, fits[0])
        assert_array_equal(fits[0].labels_, distances.nearest(X, fits[0].cluster_centers_)[0])


@pytest.mark.parametrize("algorithm", EXACT)
@pytest.mark.parametrize(
    ("n", "d", "k", "levels"), [(60_000, 3, 9, 20), (30_000, 5, 12, 0), (4000, 150, 70, 0)]
)
def test_threads_change_no_bit(rng, n, d, k, levels, algorithm):
    X = rng.integers(levels, size=(n, d), dtype=np.uint8) if levels else blobs(rng, n, d, 30, 1)
    weights = rng.random(n)
    options = {"random_state": 1, "max_iter": 15, "algorithm": algorithm}
    one, *others = (KMeans(k, n_threads=t, **options).fit(X, None, weights) for t in (1, 2, 7))
    for model in others:
        assert_same_bits(model, one)


@pytest.mark.parametrize("n_features", [1, 3, 4])
def test_repeated_rows_are_measured_once(isa, rng, n_features):
    X = rng.choice(rng.integers(256, size=(200, n_features), dtype=np.uint8), 40_000)
    start = np.unique(X[:20], axis=0)[:6].astype(np.float32) + 0.25
    model = KMeans(6, init=start, max_iter=5, tol=0, n_threads=2).fit(X)
    centers, labels, inertia = lloyd(X, start, 5)
    assert model.n_distances_ <= 200 * 6 * 6
    assert_array_equal(model.cluster_centers_, centers)
    assert_array_equal(model.labels_, labels)
    assert model.inertia_ == pytest.approx(inertia)


def test_bounds_skip_most_distances(rng):
    X = blobs(rng, 5000, 8, 30)
    count = {a: KMeans(40, init=X[:40], tol=0, algorithm=a).fit(X).n_distances_ for a in EXACT}
    assert max(count["auto"], count["hamerly"], count["elkan"]) < count["lloyd"] / 2


@pytest.mark.parametrize("init", ["k-means++", "random", np.zeros((6, 2))])
@pytest.mark.parametrize("copies", [2, 3, 10_000])
def test_fewer_distinct_rows_than_clusters(rng, init, copies):
    X = np.repeat(rng.random((5, 2)), [copies, 1, 1, 1, 1], axis=0)
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(5\)"):
        model = KMeans(6, init=init, random_state=0).fit(X)
    assert model.inertia_ == 0
    assert model.n_iter_ <= 3
    assert_array_equal(model.labels_, model.predict(X))


@pytest.mark.parametrize("algorithm", EXACT)
@pytest.mark.parametrize("start", ["rows", "copies", "k-means++"])
def test_weights_act_as_repeats(rng, start, algorithm):
    X, weights = blobs(rng, 300, 3, 8, 1), rng.integers(4, size=300).astype(float)
    X[weights == 0] *= 100
    weights.flags.writeable = False
    init = {"rows": X[weights > 0][:5], "copies": np.zeros((5, 3))}.get(start, start)
    options = {"init": init, "tol": 1e-2, "random_state": 0, "algorithm": algorithm}
    weighted = KMeans(5, **options).fit(X, sample_weight=weights)
    repeated = KMeans(5, **options).fit(X.repeat(weights.astype(int), axis=0))
    assert weighted.n_iter_ == repeated.n_iter_
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_)
    assert weighted.inertia_ == pytest.approx(repeated.inertia_)


def test_an_outlier_that_passes_through_leaves_no_trace(isa, rng):
    X = np.vstack([rng.random((50, 1)), [[1e20], [1.3e20]]])
    model = KMeans(2, init=[[0], [2.1e20]], tol=0).fit(X)
    assert_allclose(model.cluster_centers_[:, 0], [X[:50].mean(), 1.15e20], rtol=1e-12)


def test_cosine_with_missing_finds_the_direction_that_fits_the_observed_values(rng):
    direction = np.array([10.0, 1, 1])
    X = rng.random((10, 1)) * direction
    X[:5, 0] = np.nan
    model = KMeans(1, metric="cosine", init=[[1, 1, 1]], tol=1e-20).fit(X)
    assert_allclose(model.cluster_centers_[0], direction / np.linalg.norm(direction), rtol=1e-6)
    X = with_missing(rng, blobs(rng, 1000, 6, 8), 0.3)
    assert KMeans(8, metric="cosine", random_state=0).fit(X).n_iter_ < 50


def test_a_failed_fit_leaves_the_earlier_model(rng):
    frame = pd.DataFrame(blobs(rng, 50, 2, 3), columns=["a", "b"])
    model = KMeans(np.uint8(3), max_iter=np.int8(100), n_init=np.int8(2)).fit(frame)
    with pytest.raises(ValueError, match="infinity"):
        model.fit(np.full((9, 4), np.inf))
    with pytest.raises(ValueError, match="Divide all weights"):
        model.fit(np.eye(4), sample_weight=[1e306] * 4)
    assert_array_equal(model.predict(frame), model.labels_)


def test_more_starts_never_do_worse(rng):
    X = blobs(rng, 600, 2, 20, 10)
    options = {"init": "random", "refine": False, "random_state": 0}
    one, few, auto = (KMeans(20, n_init=n, **options).fit(X).inertia_ for n in (1, 3, "auto"))
    assert auto <= few <= one
    assert auto < one


def test_callable_start(rng):
    X = blobs(rng, 100, 2, 3)
    model = KMeans(3, init=lambda X, k, random_state: X[:k]).fit(X)
    assert_same_bits(model, KMeans(3, init=X[:3]).fit(X))


def test_works_with_scikit_learn_tools(rng, capsys):
    frame = pd.DataFrame(blobs(rng, 200, 2, 3), columns=["a", "b"])
    pipeline = make_pipeline(StandardScaler(), KMeans(random_state=0, verbose=1))
    pipeline.set_output(transform="pandas")
    search = GridSearchCV(pipeline, {"kmeans__n_clusters": [2, 3]}, cv=2).fit(frame)
    best = pickle.loads(pickle.dumps(search.best_estimator_))
    assert list(best.transform(frame)) == ["kmeans0", "kmeans1", "kmeans2"]
    assert "k-means" in capsys.readouterr().err
    with pytest.raises(ValueError, match="feature names should match"):
        KMeans(2).fit(frame).predict(frame[["b", "a"]])


def test_predict_takes_another_dtype_and_read_only_centres(rng):
    X = rng.integers(256, size=(300, 3))
    model = KMeans(4, random_state=0).fit(X)
    model.cluster_centers_.flags.writeable = False
    for dtype in ["u1", "f2", "f4", ">f8"]:
        assert_array_equal(model.predict(X.astype(dtype)), model.labels_)


@pytest.mark.parametrize(
    ("options", "weights", "message"),
    [
        ({"n_clusters": 5}, None, "Ask for fewer clusters"),
        ({"n_clusters": 0}, None, "n_clusters must be at least 1"),
        ({"n_clusters": 2.0}, None, "whole number"),
        ({"init": "best"}, None, "init must be one of"),
        ({"init": np.zeros((3, 4))}, None, "init has 3 centres"),
        ({"init": np.zeros((2, 3))}, None, "init has 3"),
        ({"tol": -1}, None, "tol must be"),
        ({"max_iter": 0}, None, "max_iter must be"),
        ({"n_init": 0}, None, "n_init must be"),
        ({"algorithm": "full"}, None, "algorithm must be one of"),
        ({"refine": "yes"}, None, "refine must be one of"),
        ({"random_state": "a"}, None, "random_state must be"),
        ({}, [1, 1], "one number per row"),
        ({}, [1, 1, -1, 1], "row 2 has -1"),
        ({}, [1, np.nan, 1, 1], "row 1 has nan"),
        ({}, [0, 0, 0, 0], "Every sample weight is zero"),
    ],
)
def test_errors_say_what_to_change(options, weights, message):
    with pytest.raises((ValueError, TypeError), match=message):
        KMeans(**{"n_clusters": 2, **options}).fit(np.eye(4), sample_weight=weights)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("n_rows", [50, 50_000])
def test_infinity_is_named_even_without_weight(rng, n_rows, metric):
    X, weights = rng.integers(3, size=(n_rows, 2)).astype(float), np.ones(n_rows)
    X[40, 1], weights[40] = np.inf, 0
    model = KMeans(2, metric=metric)
    with pytest.raises(ValueError, match="infinity in row 40, column 1"):
        model.fit(X, sample_weight=weights)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize("algorithm", ["auto", "hamerly", "elkan"])
@pytest.mark.parametrize("d", [2, 4, 5])
def test_bounds_hold_on_rows_that_lie_close_to_their_neighbours(isa, rng, d, algorithm):
    X = rng.standard_normal((3000, d), np.float32).cumsum(axis=0)
    start = rng.permutation(X)[:60]
    pruned, plain = (KMeans(60, init=start, tol=0, algorithm=a) for a in (algorithm, "lloyd"))
    assert_same_bits(pruned.fit(X), plain.fit(X))


@pytest.mark.parametrize(
    ("dtype", "scale"), [("f4", 1e4), ("f4", 1e16), ("f8", 1e60), ("f8", 1e-60)]
)
def test_elkan_is_exact_on_rows_unlike_those_that_set_its_unit(isa, rng, dtype, scale):
    X = rng.standard_normal((2000, 6)) @ rng.standard_normal((6, 40))
    X[1::2] *= scale  # the sample takes every eighth row
    X = X.astype(dtype)
    fits = (KMeans(20, init=X[:20], tol=0, algorithm=a).fit(X) for a in ("elkan", "lloyd"))
    assert_same_bits(*fits)


@pytest.mark.parametrize("room", [10**6, 60_000, 1])
def test_elkan_skips_centres_on_wide_rows_in_any_memory(isa, rng, monkeypatch, room):
    monkeypatch.setattr("fastclust._core.data.rows._MIN_BOUND_BYTES", room)
    X = (rng.standard_normal((2000, 6)) @ rng.standard_normal((6, 40))).astype(np.float16)
    fits = {a: KMeans(45, init=X[:45], tol=0, algorithm=a).fit(X) for a in EXACT}
    assert_same_bits(fits["elkan"], fits["lloyd"])
    assert_same_bits(fits["auto"], fits["lloyd"])
    assert fits["elkan"].n_distances_ < fits["hamerly"].n_distances_ * (0.3 if room > 1e5 else 1)


@pytest.mark.parametrize("algorithm", ["auto", "hartigan"])
@pytest.mark.parametrize("offset", [1700000000123456789.0, -3.3e100])
def test_a_constant_column_changes_nothing(rng, offset, algorithm):
    X, weights = blobs(rng, 3000, 9, 8, 1), rng.random(3000)
    Z = np.c_[X, np.full(len(X), offset)]
    plain, wide = (KMeans(8, init=A[:8], tol=0, algorithm=algorithm) for A in (X, Z))
    assert_array_equal(wide.fit(Z, None, weights).cluster_centers_[:, -1], offset)
    assert wide.inertia_ == pytest.approx(plain.fit(X, None, weights).inertia_, rel=1e-2)
    assert KMeans(8, random_state=0).fit(Z).inertia_ < 1.01 * KMeans(8).fit(X).inertia_


def test_means_of_an_offset_column_are_rounded_once(rng):
    X = with_missing(rng, blobs(rng, 20_000, 3, 4).round(), 0.1)
    model = KMeans(4, tol=0, random_state=0).fit(X + 2.0**50)
    means = [np.nanmean(X[model.labels_ == c], axis=0) for c in range(4)]
    assert_allclose(model.cluster_centers_ - 2.0**50, means, atol=0.126)


@pytest.mark.parametrize("form", [pd.DataFrame, lambda X: X.astype(np.int64).tolist()])
def test_a_callable_start_gets_an_array(rng, form):
    X = blobs(rng, 100, 2, 3).round()
    model = KMeans(3, init=lambda X, k, random_state: X[np.arange(k)]).fit(form(X))
    assert_same_bits(model, KMeans(3, init=X[:3]).fit(X))
