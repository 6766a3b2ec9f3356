"""Inputs that have broken other libraries, on every estimator that they can reach."""

import multiprocessing
import os
import pickle
import signal
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from estimators import CLUSTERERS, ESTIMATORS, STREAMS, answers, each, learned, make
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from samples import blobs, with_missing
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning

import fastclust as fc

pytestmark = pytest.mark.filterwarnings("ignore:The best start did not converge")

NORMS = ("diagonal", "mahalanobis", "gustafson-kessel")
REFUSE_NAN = ("hartigan", "perceptron")
CORNERS = np.array([[1, 1, 0, 0], [0, -1, 1, -1], [-1, 0, -1, 1]], float)


@pytest.fixture
def table(rng):
    """Three clear groups, with values between -1.2 and 1.2."""
    y = np.arange(300) % 3
    return CORNERS[y] + rng.uniform(-0.2, 0.2, (300, 4)), y


def assert_right(model, X, y):
    """The model must part the groups of `table`, or else fill its missing values."""
    if isinstance(model, fc.OnlineImputer):
        incomplete, unit = X.copy(), abs(X[:, 0].astype(float)).max()
        incomplete[:30, 0] = np.nan
        assert_allclose(model.transform(incomplete)[:30, 0] / unit, X[:30, 0] / unit, atol=0.4)
    elif is_classifier(model):
        assert_array_equal(model.predict(X), y)
    else:
        assert_array_equal(model.labels_, model.predict(X))
        assert len(set(zip(model.labels_, y, strict=True))) == len(set(model.labels_))


@each(but=("cosine", "imputer", "perceptron", "bayes", "fusion", "parzen", *NORMS))
@pytest.mark.parametrize("padding", [0, 198])
def test_close_centres_far_from_the_origin(isa, name, padding):
    centers = 1e5 + np.array([[0, 0], [1, 2], [4, 6]], np.float32)
    centers, y = np.pad(np.vstack([centers, -centers]), ((0, 0), (0, padding))), np.arange(6)
    model = make(name, 6).fit(centers.repeat(4, axis=0), y.repeat(4))
    if name in CLUSTERERS:
        model.cluster_centers_ = centers
        assert_array_equal(model.transform(centers).diagonal(), 0)
    assert_array_equal(model.predict(centers), y)


# The perceptron's bias and the adaptive imputer's intercept take steps of 1, as published.
@each(but=("perceptron", "imputer adaptive"))
@pytest.mark.parametrize(
    ("dtype", "scale"), [("f2", 3e4), ("f4", 1e30), ("f4", 1e-30), ("f8", 1e130), ("f8", 1e-139)]
)
def test_extreme_scales(isa, name, table, dtype, scale):
    X, y = (table[0] * scale).astype(dtype), table[1]
    model = make(name).fit(X, y)
    assert_right(model, X, y)
    if name.startswith(("kmeans", "mini-batch")) and "cosine" not in name:
        means = [X[model.labels_ == c].astype(float).mean(axis=0) for c in range(3)]
        assert_allclose(model.cluster_centers_, means, rtol=1e-6)


@each(but=("cosine",))
@pytest.mark.parametrize(
    ("scale", "message"), [(1e-170, "too small"), (1e-310, "too small"), (1e200, "too large")]
)
@pytest.mark.parametrize("has_ordinary_constant", [False, True])
def test_squares_outside_float64_are_refused(name, table, scale, message, has_ordinary_constant):
    X, y = table[0] * scale, table[1]
    X[:, 0] = 1 if has_ordinary_constant else X[:, 0]
    with pytest.raises(ValueError, match=message):
        make(name).fit(X, y)
    if name in STREAMS:
        with pytest.raises(ValueError, match=message):
            feed(
                make(name),
                X,
                y,
                np.split(np.arange(300), 100 if name.startswith(("mini", "imp")) else 300),
            )


@each([name for name in CLUSTERERS if "cosine" in name])
def test_tiny_rows_keep_their_direction(name, table):
    X, y = table[0] * 1e-170, table[1]
    assert_right(make(name).fit(X, y), X, y)


@each(["bayes", "parzen", "prototypes", "fusion", "imputer", *(f"fuzzy {n}" for n in NORMS)])
def test_a_tiny_column_is_named_where_columns_get_their_own_scale(name, table):
    frame = pd.DataFrame(table[0] * [1, 1, 1e-170, 1], columns=list("abcd"))
    with pytest.raises(ValueError, match="column 'c' are too small"):
        make(name).fit(frame, table[1])


@each()
def test_tiny_rows_among_ordinary_ones_count_as_zero(name, table):
    X, y = table
    model = make(name).fit(X, y)
    expected = answers(model, X[:5] * (1e-100 if "cosine" in name else 0))
    for method, found in answers(model, X[:5] * 1e-170).items():
        assert_allclose(found, expected[method], atol=1e-12)


@pytest.mark.parametrize(
    "call",
    [
        lambda X, y: fc.nearest(X, X[:3]),
        lambda X, y: fc.choose_k(X),
        lambda X, y: fc.KMeans("auto").fit(X),
        lambda X, y: fc.KMeans(2).fit(np.vstack([np.zeros((9999, 4)), X[:1], np.zeros((99, 4))])),
        lambda X, y: fc.metrics.silhouette_score(X, y),
        lambda X, y: fc.metrics.simplified_silhouette_score(X, y),
        lambda X, y: fc.metrics.calinski_harabasz_score(X, y),
        lambda X, y: fc.metrics.davies_bouldin_score(X, y),
        lambda X, y: fc.metrics.xie_beni_index(X, np.eye(3)[y], X[:3]),
        lambda X, y: fc.metrics.centroid_index(X[:3], X[3:6]),
    ],
)
def test_functions_refuse_tiny_values(table, call):
    with pytest.raises(ValueError, match="too small"):
        call(table[0] * 1e-170, table[1])


@each([*CLUSTERERS, "lvq"])
@pytest.mark.parametrize("weight", [1e-320, 1e-260, 1e-200, 1e140])
def test_extreme_weights_are_right_or_refused(name, table, weight):
    X, y = table[0] * 1e-30, table[1]
    try:
        model = make(name).fit(X, y, sample_weight=np.full(300, weight))
    except ValueError as error:
        assert weight < 1e-200 and "Divide all weights" in str(error)  # noqa: PT017, PT018
    else:
        assert_right(model, X, y)


@each(["kmeans", "mini-batch", "fuzzy", "map"])
def test_more_rows_in_a_cluster_than_float32_can_count(name, monkeypatch):
    monkeypatch.setattr("fastclust._core.kmeans.training_set._MAX_FEATURES", 0)  # keeps repeats
    X = np.full((2**24 + 2**20, 1), 3, np.uint8)
    X[::2] = 4
    model = make(name, 1, init=[[0]], m=2, n_epochs=1, max_iter=1).fit(X)
    assert_allclose(model.cluster_centers_, 3.5, rtol=3e-6)


@each()
@pytest.mark.filterwarnings("ignore:The classes")
def test_threads_change_no_bit(name, rng):
    X = blobs(rng, 2000 if name in ("fusion", "parzen") else 12_000, 12, 5, dtype=np.float32)
    X = X if any(word in name for word in REFUSE_NAN) else with_missing(rng, X, 0.01)
    y = np.arange(len(X)) % 3
    one, *others = (
        make(name, 7, n_threads=count, max_iter=3, n_epochs=2).fit(X, y) for count in (1, 2, 7)
    )
    for model in others:
        assert_equal(learned(model), learned(one))
        assert_equal(answers(model, X), answers(one, X))


@each(CLUSTERERS, but=("map", "balanced"))  # a map may have spare units, and limits part rows
@pytest.mark.parametrize("copies", [2, 5000])
def test_fewer_distinct_rows_than_clusters(name, rng, copies):
    X = np.repeat(rng.random((5, 2)), [copies, 1, 1, 1, 1], axis=0)
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(5\)"):
        model = make(name, 6).fit(X)
    cost = model.transform(X).min(axis=1).sum() if "mixture" in name else model.score(X)
    assert cost == pytest.approx(0, abs=1e-14 if "cosine" in name else 1e-20)
    assert model.n_iter_ <= 3 or name in ("competitive", "mini-batch small")  # these draw rows
    assert_array_equal(model.labels_, model.predict(X))


@each(CLUSTERERS, but=("map",))  # a map's units between the groups are meant to be empty
@pytest.mark.parametrize("max_iter", [1, 300])
@pytest.mark.parametrize(
    "start", [np.ones((5, 2)), np.arange(10.0).reshape(5, 2) + 1e6], ids=["copies", "far"]
)
def test_bad_starts_leave_no_empty_cluster(name, rng, start, max_iter):
    X = blobs(rng, 200, 2, 5, 10)
    model = make(name, 5, init=start, max_iter=max_iter).fit(X)
    assert set(model.labels_) == set(range(5))
    assert_array_equal(model.labels_, model.assign(X) if "balanced" in name else model.predict(X))


@each(CLUSTERERS, but=("online", "competitive", "adaptive", "mini-batch ", "balanced"))
def test_weights_act_as_repeats_in_batch_methods(name, rng):
    X, weights = blobs(rng, 300, 3, 5), rng.integers(4, size=300).astype(float)
    X[weights == 0] *= 100
    weights.flags.writeable = False
    options = {"init": X[weights > 0][:5], "tol": 1e-2}
    weighted = make(name, 5, **options).fit(X, sample_weight=weights)
    repeated = make(name, 5, **options).fit(X.repeat(weights.astype(int), axis=0))
    assert weighted.n_iter_ == repeated.n_iter_
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_)


@each([*CLUSTERERS, "lvq", "lvq gmlvq"])
def test_rows_of_no_weight_teach_nothing(name, table):
    (X, y), weights = table, (np.arange(300) % 7 > 0).astype(float)
    model = make(name).fit(np.where(weights[:, None], X, 1e3), y, sample_weight=weights)
    assert abs(model.prototypes_ if is_classifier(model) else model.cluster_centers_).max() < 2
    assert_array_equal(weights, np.arange(300) % 7 > 0)


@each()
def test_storage_changes_nothing(name, table):
    X, y = (100 + 50 * table[0]).round().astype(np.float32), table[1]
    frozen = np.asfortranarray(X)
    frozen.flags.writeable = False
    forms = frozen, X.astype(">f4"), X.astype(np.uint8), pd.DataFrame(X).astype("Int16")
    expected = make(name, max_epochs=1000).fit(X, y)
    for form in forms:
        model = make(name, max_epochs=1000).fit(form, y)
        assert_equal(learned(model), learned(expected))
        assert_equal(answers(model, form), answers(expected, X))


@each()
def test_read_only_fitted_arrays(name, table):
    X, y = table
    model, frozen = (make(name).fit(X, y) for _ in range(2))
    buffers = []
    content = pickle.dumps(frozen, 5, buffer_callback=buffers.append)
    frozen = pickle.loads(content, buffers=[bytes(buffer.raw()) for buffer in buffers])
    assert_equal(answers(frozen, X), answers(model, X))
    if name in STREAMS:
        assert_equal(learned(frozen.partial_fit(X, y)), learned(model.partial_fit(X, y)))


@each(but=REFUSE_NAN)
def test_missing_values_and_a_row_of_nan(name, table, rng):
    X, y = with_missing(rng, table[0], 0.05), table[1]
    X[5] = np.nan
    model = make(name).fit(X, y)
    found = answers(model, X)
    assert all(np.isfinite(np.delete(values, 5, axis=0)).all() for values in found.values())
    if name in CLUSTERERS:
        assert np.isfinite(model.cluster_centers_).all()
        assert_array_equal(np.flatnonzero(model.labels_ < 0), [5])
        assert_array_equal(model.labels_, found["predict"])
    else:
        assert all(np.isfinite(values[5]).all() for values in found.values())


@each(but=("perceptron", "least squares"))
def test_a_column_of_nan_is_named(name, table):
    frame = pd.DataFrame(table[0], columns=list("abcd")).assign(c=np.nan)
    with pytest.raises(ValueError, match="only NaN in column 'c'"):
        make(name).fit(frame, table[1])


@each()
def test_infinity_is_named_and_changes_nothing(name, table):
    X, y = table
    model = make(name).fit(X, y)
    before = pickle.dumps(learned(model))
    X[200, 3] = np.inf
    for method in ("predict", "predict_proba", "transform", "score", "fit", "partial_fit"):
        if hasattr(model, method):
            with pytest.raises(ValueError, match="infinity in row 200, column 3"):
                getattr(model, method)(
                    *((X, y) if method in ("score", "fit", "partial_fit") else (X,))
                )
    assert_equal(learned(model), pickle.loads(before))


def feed(model, X, y, parts):
    for part in parts:
        model.partial_fit(
            X[part], y[part], **{"classes": [0, 1, 2]} if is_classifier(model) else {}
        )
    return model


@each(STREAMS)
@pytest.mark.parametrize("by_file", [False, True], ids=["pickled", "saved"])
def test_a_stream_in_two_halves(name, table, rng, by_file, tmp_path):
    X, y = with_missing(rng, table[0], 0.05), table[1]
    halves = np.split(np.arange(300), 2)
    model = feed(make(name), X, y, halves[:1])
    if by_file:
        fc.save(model, tmp_path / "model", checkpoint=True)
    model = fc.load(tmp_path / "model") if by_file else pickle.loads(pickle.dumps(model))
    # A mini-batch step is a whole batch, so only there the cuts count.
    whole = feed(make(name), X, y, halves if "mini-batch" in name else [slice(None)])
    assert_equal(answers(feed(model, X, y, halves[1:]), X), answers(whole, X))


@each(["map", "map online", "lvq", "lvq gmlvq", "bayes", "parzen", "prototypes", "imputer"])
def test_constant_rows(name):
    X = np.full((30, 2), 3.0)
    model = make(name).fit(X, np.arange(30) % 3)
    assert all(np.isfinite(values).all() for values in answers(model, X).values())
    assert_allclose(getattr(model, "cluster_centers_", getattr(model, "prototypes_", 3)), 3)


def fit_all(n_threads):
    rng, y = np.random.default_rng(0), np.arange(3000) % 3
    X = (CORNERS[y] + rng.uniform(-0.2, 0.2, (3000, 4))).repeat(3, axis=1)
    return [
        learned(make(name, n_threads=n_threads, max_iter=3, n_epochs=1).fit(X, y))
        for name in ESTIMATORS
    ]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_fits_in_a_forked_child_and_in_several_threads():
    expected = fit_all(2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_equal(pool.apply_async(fit_all, [2]).get(timeout=300), expected)
    with ThreadPoolExecutor(3) as threads:
        assert_equal(list(threads.map(fit_all, [2, 2, 2])), [expected] * 3)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX timers")
@each(but=("cosine", "small", "olvq1", "lvq3"))
def test_ctrl_c_in_a_long_fit(name, rng):
    values = rng.standard_normal(4_000_000, np.float32)
    X = np.lib.stride_tricks.sliding_window_view(values, 64)  # a gigabyte, in 16 MB
    y = np.arange(len(X), dtype=np.int32) % 7
    model = make(name, 1000, n_threads=1, tol=0, n_epochs=1000, max_epochs=1000)
    previous = signal.signal(signal.SIGPROF, signal.default_int_handler)
    try:
        began = time.process_time()  # unlike the clock, this ignores a busy machine
        signal.setitimer(signal.ITIMER_PROF, 0.2)
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)
    assert time.process_time() - began < 0.2 + 0.5 or "LD_PRELOAD" in os.environ  # sanitizers
    assert not learned(model)


@pytest.mark.slow
@each(["kmeans", "mini-batch", "fuzzy", "map"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_more_than_2_to_the_31_elements(name, tmp_path):
    """Also more than 2^31 pairs of a row and a centre. Only the last rows are not zero."""
    X = np.memmap(tmp_path / "X", np.uint8, "w+", shape=(2**31 // 100 + 1000, 100))
    X[-101:] = start = np.arange(101)[:, None].repeat(100, axis=1)
    model = make(name, 101, init=start, max_iter=1, n_epochs=1, m=2, radius=0.01)
    tracemalloc.start()
    model.fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
    assert_allclose(model.cluster_centers_, start, atol=1e-3)
    assert_array_equal(model.labels_[-101:], np.arange(101))
