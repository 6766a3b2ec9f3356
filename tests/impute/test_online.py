import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import streams
from samples import with_missing
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastclust import OnlineImputer, load, save

METHODS = ["auto", "least_squares", "adaptive"]
NAN = np.nan


def correlated(rng, n, d, rank=2, noise=0.3):
    signal = rng.standard_normal((n, rank)) @ rng.standard_normal((rank, d))
    return signal + noise * rng.standard_normal((n, d))


def with_lone_nan(rng, X, share=0.4):
    """The first row stays whole."""
    X, rows = X.copy(), np.flatnonzero(rng.random(len(X) - 1) < share) + 1
    X[rows, rng.integers(X.shape[1], size=len(rows))] = NAN
    return X


def error(filled, X, incomplete):
    return np.sqrt(np.mean(((filled - X) / X.std(axis=0))[np.isnan(incomplete)] ** 2))


def weights_of(model):
    d = len(model.coef_)
    return np.c_[model.intercept_, model.coef_[~np.eye(d, dtype=bool)].reshape(d, d - 1)]


@pytest.mark.parametrize("d", [2, 5, 8, 19])
@pytest.mark.parametrize("learn", ["fit", "partial_fit"])
def test_least_squares_is_the_papers(isa, rng, d, learn):
    X = with_lone_nan(rng, 5 + correlated(rng, 300, d))
    model = getattr(OnlineImputer(method="least_squares", forgetting=1), learn)(X)
    weights = streams.least_squares(X)
    assert_allclose(weights_of(model), weights, atol=1e-6)
    assert_allclose(model.transform(X), [streams.fill_lone_nan(x, weights) for x in X], atol=1e-6)


@pytest.mark.parametrize(("d", "a"), [(2, 0), (5, 0.9), (8, 1), (19, 0.99)])
def test_adaptive_rule_is_the_papers_step_for_step(isa, rng, d, a):
    X = with_lone_nan(rng, correlated(rng, 60, d))
    model = OnlineImputer(method="adaptive", forgetting=a)
    for x, (filled, weights) in zip(X, streams.adaptive_filling(X, a), strict=True):
        assert_allclose(model.partial_fit_transform([x])[0], filled, atol=1e-10)
        assert_allclose(weights_of(model), weights, atol=1e-10)


@pytest.mark.parametrize(("n", "d", "share"), [(4000, 3, 0.2), (2000, 6, 0.4), (1500, 18, 0.5)])
def test_default_is_expectation_maximisation(isa, rng, n, d, share):
    missing = (rng.random((40, d)) < share)[rng.integers(40, size=n)]
    X = np.where(missing, NAN, correlated(rng, n, d, noise=1))[~missing.all(axis=1)]
    filled = OnlineImputer(max_iter=5, tol=0).fit_transform(X)
    assert_allclose(filled, streams.expectation_maximisation(X, 5), atol=1e-5 * d**2)


@pytest.mark.parametrize("n", [40, 2000])
def test_default_is_at_least_as_good_as_the_papers_methods(rng, n):
    X = correlated(rng, n, 10)
    incomplete = with_lone_nan(rng, X, 0.6)
    ours, *theirs = (
        error(OnlineImputer(method=m).fit_transform(incomplete), X, incomplete) for m in METHODS
    )
    assert ours <= 1.005 * min(theirs)


@pytest.mark.parametrize("learn", ["fit", "partial_fit"])
class TestDefault:
    def fill(self, learn, X):
        return getattr(OnlineImputer(), learn)(X).transform(X)

    def test_no_complete_row(self, learn, rng):
        X = correlated(rng, 1000, 10, noise=0.1)
        incomplete = np.where(rng.random(X.shape).argsort(axis=1) < 3, NAN, X)
        assert error(self.fill(learn, incomplete), X, incomplete) < 0.3

    def test_scales_and_offsets_do_not_matter(self, learn, rng):
        X = with_missing(rng, correlated(rng, 500, 5))
        scale, offset = np.array([1e-30, 1e30, 1, -1e3, 1]), np.array([0, 1e31, 1e8, 0, -5])
        moved = self.fill(learn, X * scale + offset)
        assert_allclose((moved - offset) / scale, self.fill(learn, X), atol=1e-5)

    def test_constant_and_collinear_columns(self, isa, learn, rng):
        a, b, c = rng.standard_normal((3, 6000))
        X = np.c_[a, b, a + b, 2 * a, np.full_like(a, 0.1), c]
        incomplete = with_lone_nan(rng, X)
        filled = self.fill(learn, incomplete)
        assert_array_equal(filled[:, 4], 0.1)
        assert_allclose(filled[:, :4], X[:, :4], atol=5e-3)
        assert np.abs(filled[np.isnan(incomplete[:, 5]), 5]).max() < 0.5  # nothing predicts it

    def test_more_columns_than_rows(self, learn, rng):
        X = correlated(rng, 40, 100)
        incomplete = with_missing(rng, X, 0.1)
        assert error(self.fill(learn, incomplete), X, incomplete) < 0.6

    def test_a_column_that_is_seldom_observed(self, learn, rng):
        X = correlated(rng, 12000, 6, noise=0.1)
        incomplete = X.copy()
        incomplete[rng.random(len(X)) < 0.97, 0] = NAN
        assert error(self.fill(learn, incomplete), X, incomplete) < 0.4

    def test_a_column_that_starts_late(self, learn, rng):
        X = 100 + correlated(rng, 5300, 6, noise=0.1)
        incomplete = with_missing(rng, X, 0.1)
        incomplete[:5000, 0] = NAN
        assert error(self.fill(learn, incomplete), X, incomplete) < 0.4

    def test_one_column_and_one_row(self, learn):
        assert_allclose(self.fill(learn, [[1], [NAN], [3]]), [[1], [2], [3]], rtol=0.01)
        assert_array_equal(
            getattr(OnlineImputer(), learn)([[1, 2]]).transform([[NAN, 7]]), [[1, 7]]
        )


@pytest.mark.parametrize("method", METHODS)
class TestEveryMethod:
    @pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f8"])
    def test_observed_values_are_untouched(self, method, rng, dtype):
        X = np.asfortranarray(with_missing(rng, correlated(rng, 200, 4)).astype(dtype))
        X[7] = NAN
        X.flags.writeable = False
        model = OnlineImputer(method=method)
        for filled in model.fit_transform(X), model.partial_fit_transform(X):
            assert filled.dtype == (np.float64 if X.itemsize == 8 else np.float32)
            assert np.isfinite(filled).all()
            assert_array_equal(filled[~np.isnan(X)], X[~np.isnan(X)])

    def test_cuts_pickling_and_transforming_change_nothing(self, isa, method, rng):
        X = with_missing(rng, correlated(rng, 700, 9), 0.1)
        X[0] = 1
        whole, model, parts = OnlineImputer(method=method), OnlineImputer(method=method), []
        expected = whole.partial_fit_transform(X)
        for batch in np.split(X, [1, 2, 35, 36, 350, 699]):
            parts.append(model.partial_fit_transform(batch))
            model = pickle.loads(pickle.dumps(model))
            model.state_.flags.writeable = False
            model.transform(X[:5])
        assert_array_equal(np.concatenate(parts), expected)
        assert_array_equal(model.state_, whole.state_)

    def test_threads_and_other_rows_change_no_bit(self, method, rng):
        X = with_missing(rng, correlated(rng, 5000, 7))
        first, *rest = (OnlineImputer(method=method, n_threads=t).fit(X) for t in (1, 2, 7))
        for model in rest:
            assert_array_equal(model.transform(X), first.transform(X))
        assert_array_equal(first.transform(X[100:103]), first.transform(X)[100:103])

    def test_forgetting_follows_a_changed_relation(self, method, rng):
        a = rng.standard_normal(16000)
        X = np.c_[a, a * np.repeat([1, -1], 8000)]
        slopes = [
            OnlineImputer(method=method, forgetting=f).partial_fit(X).coef_[1, 0]
            for f in ("auto", 0.99, 1)
        ]
        assert_allclose(slopes[:2], -1, atol=0.05)
        assert slopes[2] > -0.5

    def test_infinity_is_named_and_teaches_nothing(self, method, rng):
        X = pd.DataFrame(correlated(rng, 50, 3), columns=list("abc"))
        model = OnlineImputer(method=method).fit(X)
        before = model.state_.copy()
        X.loc[40, "b"] = -np.inf
        for call in model.partial_fit, model.transform, OnlineImputer(method=method).fit:
            with pytest.raises(ValueError, match="infinity in row 40, column 'b'"):
                call(X)
        assert_array_equal(model.state_, before)


def test_a_column_of_nan_is_named():
    X = pd.DataFrame({"a": [1.0, 2], "b": [NAN, NAN]})
    with pytest.raises(ValueError, match="only NaN in column 'b'"):
        OnlineImputer().fit(X)
    model = OnlineImputer()
    with pytest.warns(UserWarning, match="only NaN in column 'b'"):
        assert_array_equal(model.partial_fit_transform(X), [[1, NAN], [2, NAN]])
    assert_array_equal(model.partial_fit(X.fillna(1e9)).transform(X)[:, 1], 1e9)


def test_a_row_of_nan_gets_the_means(rng):
    X = 3 + correlated(rng, 100, 4)
    assert_allclose(OnlineImputer().fit_transform(np.r_[X, [[NAN] * 4]])[-1], X.mean(axis=0))


def test_partial_fit_carries_on_from_fit(rng):
    X = correlated(rng, 600, 4)
    model = OnlineImputer(forgetting=1).fit(X[:300]).partial_fit(X[300:])
    assert_allclose(model.coef_, OnlineImputer().fit(X).coef_, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"method": "mean"}, [[1]], "method must be one of"),
        ({"forgetting": 1.5}, [[1]], "forgetting must be from 0 to 1"),
        ({"forgetting": "fast"}, [[1]], "forgetting must be one of"),
        ({"method": "least_squares"}, [[1, NAN], [NAN, 1]], 'no complete row.*method="auto"'),
        ({}, np.ones((2, 4097)), "at most 4096"),
        ({}, [[1e200], [0]], "too large"),
    ],
)
def test_bad_input(options, X, message):
    with pytest.raises(ValueError, match=message):
        OnlineImputer(**options).fit(X)


@pytest.mark.parametrize(("name", "peer"), [("landsat", 0.210), ("pendigits", 0.581)])
def test_fill_error_is_below_that_of_iterative_imputer(data_dir, rng, name, peer):
    X = np.load(data_dir / f"tables/{name}.npz")["X"].astype(float)
    incomplete = with_missing(rng, X)
    assert error(OnlineImputer().fit_transform(incomplete), X, incomplete) < peer
    assert (
        error(OnlineImputer().partial_fit_transform(np.r_[X[:1], incomplete])[1:], X, incomplete)
        < peer
    )


def test_pima_in_a_pipeline(data_dir):
    data = np.load(data_dir / "tables/pima2.npz")
    pipeline = make_pipeline(OnlineImputer(), StandardScaler(), LogisticRegression())
    assert cross_val_score(pipeline, data["X"], data["y"]).mean() > 0.75


def test_airquality_from_pandas_and_polars(data_dir):
    path = data_dir / "tables/airquality.csv"
    frame = pd.read_csv(path)
    filled = OnlineImputer().set_output(transform="pandas").fit_transform(frame)
    pd.testing.assert_frame_equal(filled.where(frame.notna()), frame, check_dtype=False)
    missing = frame["Ozone"].isna()
    assert filled["Ozone"][missing].corr(frame["Temp"][missing]) > 0.6  # 0.70 where it was measured
    for other in frame.convert_dtypes(), pl.read_csv(path, null_values="NA"):
        assert_allclose(OnlineImputer().fit_transform(other), filled)


def test_penguins(data_dir):
    frame = pd.read_csv(data_dir / "tables/penguins.csv")
    with pytest.raises(ValueError, match="Column 'species'"):
        OnlineImputer().fit(frame)
    numbers = frame.select_dtypes("number")
    filled = OnlineImputer().fit_transform(numbers)
    assert ((filled >= numbers.min().to_numpy()) & (filled <= numbers.max().to_numpy())).all()


@pytest.mark.parametrize("learn", ["fit", "partial_fit"])
@pytest.mark.parametrize("n", [40, 400])
def test_fills_of_a_skewed_column_stay_in_its_range(rng, learn, n):
    z = rng.standard_normal(n)
    X = np.c_[rng.normal(10 - 3 * z), np.exp(3.3 + 0.9 * z)]
    fills = getattr(OnlineImputer(), learn)(X).transform([[25, NAN], [10, NAN]])[:, 1]
    assert fills[0] == X[:, 1].min() < fills[1]


def test_a_column_that_is_a_formula_of_the_others_may_leave_its_range(rng):
    X = rng.standard_normal((500, 2))
    assert_allclose(
        OnlineImputer().fit(np.c_[X, X.sum(1)]).transform([[9, 9, NAN]])[0, 2], 18, 1e-3
    )


@pytest.mark.parametrize("learn", ["fit", "partial_fit"])
def test_wild_cells_change_little(rng, learn):
    X = correlated(rng, 2000, 6)
    incomplete = with_missing(rng, X, 0.1)
    wild = incomplete.copy()
    wild[[1500, 1900], [0, 3]] = 9999, -1e9
    clean, spoilt = (
        getattr(OnlineImputer(), learn)(Z).transform(incomplete) for Z in (incomplete, wild)
    )
    assert_allclose(spoilt, clean, atol=0.1)


def test_a_column_that_was_stuck_spoils_no_fills(rng):
    X = correlated(rng, 106_000, 6, noise=0.1)
    X[5000:105_000, 0] = 3
    incomplete = with_missing(rng, X, 0.1)
    incomplete[0] = X[0]
    errors = (OnlineImputer().partial_fit_transform(incomplete) - X)[105_000:, 1:]
    assert errors[np.isnan(incomplete[105_000:, 1:])].std() < 0.3


@pytest.mark.parametrize("row", [0, 3, 25])
@pytest.mark.parametrize("value", [9999, -3.4e38])
def test_a_stream_gets_over_a_wild_cell_in_its_first_rows(rng, row, value):
    X = correlated(rng, 400, 6)
    incomplete = with_missing(rng, X, 0.1)
    wild = incomplete.copy()
    wild[row, 1] = value
    clean, spoilt = (
        OnlineImputer().partial_fit(Z).transform(incomplete) for Z in (incomplete, wild)
    )
    assert error(spoilt, X, incomplete) < 1.2 * error(clean, X, incomplete)


@pytest.mark.parametrize("share", [0.1, 0.3, 0.5, 0.7])
def test_zeros_beside_amounts_are_not_wild(share):
    fills = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        pays = rng.random(100) < share
        X = np.c_[pays, pays * rng.normal(100, 5, 100)]
        fills.append(OnlineImputer().partial_fit(X).transform([[0, NAN], [1, NAN]])[:, 1])
    # The first few of the rarer kind may be taken for wild cells, which costs a little.
    assert np.median(fills, axis=0) == pytest.approx([0, 100], abs=3)


@pytest.mark.parametrize("is_saved", [False, True])
@pytest.mark.parametrize("n_off", [4, 10, 25, 40])
def test_a_constant_start_is_not_wild(rng, tmp_path, n_off, is_saved):
    is_on = np.arange(200) >= n_off
    X = np.c_[is_on, is_on * rng.normal(230, 2, 200)]
    model = OnlineImputer().partial_fit(X[:n_off])
    if is_saved:
        save(model, tmp_path / "m.fcl")
        model = load(tmp_path / "m.fcl")
    fills = model.partial_fit(X[n_off:]).transform([[0, NAN], [1, NAN]])[:, 1]
    assert fills == pytest.approx([0, 230], abs=3)


@pytest.mark.parametrize("call", ["fit", "partial_fit"])
@pytest.mark.parametrize("method", METHODS)
def test_a_saved_imputer_holds_no_values_but_its_ranges(rng, tmp_path, method, call):
    X = correlated(rng, 500, 4)
    save(getattr(OnlineImputer(method=method), call)(X), tmp_path / "m.npz")
    with np.load(tmp_path / "m.npz") as file:
        saved = np.concatenate([file[key].ravel() for key in file if key != "model.json"])
    ranges = [*X.min(axis=0), *X.max(axis=0)] if method == "auto" else []
    assert set(X[np.isin(X, saved)]) == set(ranges)


@pytest.mark.parametrize("checkpoint", [False, True])
@pytest.mark.parametrize("n_saved", [1, 2, 3, 4])
def test_wild_first_values_are_dropped_after_a_save(rng, tmp_path, n_saved, checkpoint):
    X = correlated(rng, 400, 6)
    incomplete = with_missing(rng, X, 0.1)
    wild = incomplete.copy()
    wild[:2, 1] = 9999, -9999
    save(OnlineImputer().partial_fit(wild[:n_saved]), tmp_path / "m.fcl", checkpoint=checkpoint)
    resumed = load(tmp_path / "m.fcl").partial_fit(wild[n_saved:]).transform(incomplete)
    clean = OnlineImputer().partial_fit(incomplete).transform(incomplete)
    assert error(resumed, X, incomplete) < 1.2 * error(clean, X, incomplete)


@pytest.mark.parametrize("missing", [0.1, 0.5, 0.8])
@pytest.mark.parametrize(
    "cells",
    [
        {0: 9999},
        {0: 99},
        {25: 9999},
        {1: 9999, 40: 1e6},
        {0: 9999, 1: -9999},
        {0: 9999, 1: -9999, 2: 999},
        {1: -999, 2: 9999, 3: -999},
        {7: 9999, 12: -9999},
        {4: -999, 5: -999, 30: -999},
    ],
)
def test_wild_cells_among_a_columns_first_values_spoil_no_later_fill(rng, missing, cells):
    X = rng.normal(size=(1500, 2)) @ rng.normal(size=(2, 6)) + rng.normal(0, 0.2, (1500, 6))
    is_missing = rng.random(X.shape) < [missing, *[0.1] * 5]
    clean = np.where(is_missing, np.nan, X)
    wild = clean.copy()
    wild[np.flatnonzero(~is_missing[:, 0])[list(cells)], 0] = list(cells.values())

    def error(table):
        filled = OnlineImputer().partial_fit(table[:700]).transform(clean[700:])
        return np.sqrt(np.mean((filled - X[700:])[is_missing[700:]] ** 2))

    assert error(wild) < 1.1 * error(clean)
