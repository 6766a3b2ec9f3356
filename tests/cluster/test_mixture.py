import dask.array as da
import numpy as np
import pytest
import sklearn.mixture
from numpy.testing import assert_allclose, assert_array_equal
from reference import mixture as reference
from samples import AWKWARD, blobs, with_missing
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

import fastclust as fc

pytestmark = pytest.mark.filterwarnings("ignore:.*did not converge")
each_type = pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
FITTED = ("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_")


def start_at(means, kind):
    k, d = np.shape(means)
    unit = {"full": [np.eye(d)] * k, "tied": np.eye(d), "diag": np.ones((k, d))}
    return {
        "n_components": k, "covariance_type": kind, "weights_init": np.full(k, 1 / k),
        "means_init": means, "precisions_init": np.array(unit.get(kind, np.ones(k))),
    }  # fmt: skip


def correlated(rng, n, d, k, spread=2.0):
    return blobs(rng, n, d, k, spread) @ (np.eye(d) + rng.normal(size=(d, d)) / (3 * d**0.5))


def assert_same(model, expected, tolerance=1e-9):
    for name in FITTED:
        assert_allclose(getattr(model, name), getattr(expected, name), tolerance, tolerance)


@each_type
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("d", "k", "missing"), [(1, 2, 0.1), (3, 1, 0.2), (6, 9, 0.2), (18, 3, 0)])
def test_a_step_and_the_answers_match_the_reference(isa, rng, kind, dtype, d, k, missing):
    whole, weights = correlated(rng, 77, d, k).astype(dtype), rng.random(77)
    X, close = with_missing(rng, whole, missing), 1e-3 if dtype is np.float32 else 1e-8
    model = fc.GaussianMixture(**start_at(whole[:k], kind), max_iter=1, reg_covar=0.1)
    before = reference.as_full(model.set_params(warm_start=True).fit(X, sample_weight=weights))
    after = reference.as_full(model.fit(X, sample_weight=weights))
    for found, expected in zip(after, reference.step(X, weights, *before, kind, 0.1), strict=True):
        assert_allclose(found, expected, close, close)
    logs, posteriors, squares, *_ = reference.describe(X, *after)
    n_seen = (~np.isnan(X)).sum(axis=1)
    assert_allclose(model.score_samples(X), logs, close, close)
    assert_allclose(model.predict_proba(X), posteriors, close, close)
    assert_array_equal(model.labels_, np.where(n_seen, posteriors.argmax(axis=1), -1))
    rescaled = squares * d / np.where(n_seen, n_seen, np.nan)[:, None]
    assert_allclose(model.transform(X) ** 2, rescaled, close, close)
    mean = np.average(logs, weights=weights * (n_seen > 0))
    assert model.score(X, sample_weight=weights) == pytest.approx(mean, close)


@each_type
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("d", "k", "spread"), [(2, 4, 2), (13, 10, 3), (33, 5, 0.5)])
def test_scikit_learns_result_from_its_start(isa, rng, kind, dtype, d, k, spread):
    X, close = correlated(rng, 2500, d, k, spread), 1e-3 if dtype is np.float32 else 1e-8
    options = start_at(X[:k], kind) | {"max_iter": 6}
    theirs = sklearn.mixture.GaussianMixture(**options).fit(X)
    model = fc.GaussianMixture(**options).fit(X.astype(dtype))
    assert_same(model, theirs, close)
    assert (model.n_iter_, model.converged_) == (theirs.n_iter_, theirs.converged_)
    assert_allclose(model.lower_bounds_, theirs.lower_bounds_, close)
    assert_allclose([model.bic(X), model.aic(X)], [theirs.bic(X), theirs.aic(X)], close)


def test_the_parameters_are_scikit_learns():
    theirs = sklearn.mixture.GaussianMixture().get_params()
    assert fc.GaussianMixture().get_params() == theirs | {"max_components": 30, "n_threads": None}


@each_type
def test_a_component_far_from_all_rows_is_drawn_in_as_in_scikit_learn(rng, kind):
    X = rng.normal(size=(3000, 2))
    options = start_at([[0, 0], [9, 0]], kind) | {"max_iter": 1}
    theirs = sklearn.mixture.GaussianMixture(**options).fit(X)
    assert theirs.weights_[1] < 1e-4
    assert_same(fc.GaussianMixture(**options).fit(X.astype(np.float32)), theirs, 1e-3)


@each_type
@pytest.mark.parametrize(("dtype", "offset"), [("f4", 1e4), ("f4", 3e6), ("f8", 1e13)])
def test_far_from_the_origin(rng, kind, dtype, offset):
    X = (correlated(rng, 2000, 3, 3) + offset).astype(dtype)
    near = X.astype(float) - offset
    options = {"max_iter": 5, "tol": 0}
    model = fc.GaussianMixture(**start_at(X[:3], kind), **options).fit(X)
    expected = fc.GaussianMixture(**start_at(near[:3], kind), **options).fit(near)
    assert_allclose(model.means_.astype(float) - offset, expected.means_, atol=0.01)
    assert_allclose(model.covariances_, expected.covariances_, atol=0.01)
    assert model.score(X) == pytest.approx(expected.score(near), abs=1e-3)


def test_float32_gives_way_to_float64_for_a_thin_cluster(rng):
    X = (rng.normal(size=(5000, 2)) @ [[100, 100], [0, 0.01]]).astype(np.float32)
    assert fc.GaussianMixture().fit(X[:, :1]).covariances_.dtype == np.float32
    expected = np.linalg.inv(np.cov(X.T.astype(float), ddof=0) + 1e-6 * np.eye(2))
    assert_allclose(fc.GaussianMixture().fit(X).precisions_[0], expected, 1e-5)


@each_type
@pytest.mark.parametrize("reg_covar", [0, 1e-6])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_singular_covariances(rng, kind, reg_covar, dtype):
    """Copied and constant columns, a cluster of one row, and fewer rows than columns."""
    y = np.append(np.arange(14) % 2, 2)
    X = 1e6 * (rng.normal(size=(15, 9)) + 40 * y[:, None])
    X = np.column_stack([X, X[:, :3], np.ones(15)]).astype(dtype)
    model = fc.GaussianMixture(3, covariance_type=kind, reg_covar=reg_covar, random_state=0).fit(X)
    assert adjusted_rand_score(y, model.labels_) == 1
    assert model.converged_
    assert all(np.isfinite(getattr(model, name)).all() for name in FITTED)
    assert np.isfinite(model.score_samples(X)).all()


@each_type
@pytest.mark.parametrize("values", AWKWARD)
def test_awkward_values_never_lower_the_likelihood(rng, kind, values):
    X = with_missing(rng, AWKWARD[values](rng, (300, 3)).astype(np.float32), 0.05)
    model = fc.GaussianMixture(3, covariance_type=kind, max_iter=8, tol=0, random_state=0).fit(X)
    slack = -0.05 if "ties" in values else -1e-3  # where reg_covar is most of a variance
    assert np.diff([*model.lower_bounds_, model.score(X)]).min() > slack
    shares = model.predict_proba(X)
    assert_allclose(shares.sum(axis=1), 1, 1e-5)
    assert_array_equal([model.predict_proba(row[None])[0] for row in X[:12]], shares[:12])


def test_a_table_of_small_numbers_is_not_blurred(rng):
    X = blobs(rng, 500, 2, 3, 10)
    small, plain = (fc.GaussianMixture(3, random_state=0).fit(X * unit) for unit in (1e-5, 1))
    assert_allclose(small.covariances_ * 1e10, plain.covariances_, atol=1e-3)


def test_a_row_beyond_float32_gets_its_answers(rng):
    model = fc.GaussianMixture(2, random_state=0).fit(blobs(rng, 200, 2, 2, dtype=np.float32))
    rows = np.array([[1e25, 0], [0, 0], [np.nan, -1e25]], np.float32)
    assert_array_equal(model.predict(rows), model.predict(rows.astype(float)))
    assert_allclose(model.predict_proba(rows), model.predict_proba(rows.astype(float)), atol=1e-6)
    assert model.score(rows) == pytest.approx(model.score(rows.astype(float)))


def test_values_missing_at_random_leave_no_bias(rng):
    X = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 20_000)
    X[X[:, 0] > 0.3, 1] = np.nan  # the mean of the observed values is -0.5
    model = fc.GaussianMixture(tol=1e-7).fit(X)
    assert_allclose(model.means_, 0, atol=0.03)
    assert_allclose(model.covariances_[0], [[1, 0.8], [0.8, 1]], atol=0.04)


@each_type
@pytest.mark.parametrize("storage", ["memmap", "dask"])
def test_tables_in_chunks(rng, kind, storage, tmp_path, monkeypatch):
    whole = rng.normal(size=(900, 3)) + 9 * np.eye(3)[np.arange(900) % 3]
    weights = 2 * rng.random(900)
    X = np.vstack([whole[:600], with_missing(rng, whole[600:])])
    expected = fc.GaussianMixture(**start_at(whole[:3], kind), max_iter=3).fit(X, None, weights)
    monkeypatch.setattr("fastclust._core.chunked.opening.WHOLE_ROWS", 1000)
    monkeypatch.setattr("fastclust._core.chunked.blocks.BLOCK_BYTES", 8000)
    np.save(tmp_path / "X.npy", X)
    table = da.from_array(X, (400, 3)) if storage == "dask" else np.load(tmp_path / "X.npy", "r")
    model = fc.GaussianMixture(**start_at(whole[:3], kind), max_iter=3).fit(table, None, weights)
    assert_same(model, expected)
    assert_array_equal(model.labels_, expected.labels_)
    assert_allclose(model.predict_proba(table), expected.predict_proba(X), atol=1e-9)
    assert model.bic(table) == pytest.approx(expected.bic(X))
    if kind == "full":
        assert fc.GaussianMixture("auto", random_state=0).fit(table).n_components_ == 3


@each_type
def test_a_stream_of_one_gaussian_is_exact(rng, kind):
    X, weights = 1e3 + correlated(rng, 9000, 3, 2), rng.random(9000)
    model = fc.GaussianMixture(covariance_type=kind)
    for part in np.split(np.arange(9000), [1, 3, 10, 2000, 5000, 5001, 8000]):
        model.partial_fit(X[part], sample_weight=weights[part])
    assert_same(model, fc.GaussianMixture(covariance_type=kind).fit(X, None, weights))


@pytest.mark.parametrize("first", [1, 200, 5000])
def test_a_stream_ends_as_likely_as_a_fit(rng, first):
    X = with_missing(rng, correlated(rng, 12_000, 4, 5), 0.02)
    X[0], model = 0, fc.GaussianMixture(5, random_state=0)
    for batch in np.split(X, range(first, len(X), 500)):
        model.partial_fit(batch)
    assert_array_equal(model.labels_, model.predict(batch))
    assert model.score(X) > fc.GaussianMixture(5, random_state=0).fit(X).score(X) - 0.01


@pytest.mark.parametrize(("k", "n"), [(1, 40), (1, 500), (4, 500), (3, 50_000)])
def test_bic_finds_the_number_of_components(rng, k, n):
    X = correlated(rng, n, 4, 1) + 8 * np.eye(4)[np.arange(n) % k]
    model = fc.GaussianMixture("auto", random_state=0).fit(X)
    assert model.n_components_ == np.nanargmin(model.bics_) + 1 == k
    assert_same(model, fc.GaussianMixture(k, random_state=0).fit(X))
    assert model.set_params(max_components=2).fit(X[:500]).n_components_ == min(k, 2)
    model.set_params(max_components=k).fit(X)
    assert n > 20_000 or model.bics_[k - 1] == pytest.approx(model.bic(X))


@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
def test_a_second_start_finds_long_clusters_side_by_side(rng, kind):
    y = np.arange(600) % 2
    X = np.column_stack([rng.normal(size=600), rng.normal(size=600) / 100 + y / 8])
    X = X if kind == "diag" else X @ [[1, 1], [1, -1]]
    X[:5, 0] = X[5] = np.nan
    model = fc.GaussianMixture(2, covariance_type=kind, n_init=2, random_state=0).fit(X)
    assert adjusted_rand_score(y[6:], model.labels_[6:]) == 1


def test_a_model_set_by_hand_predicts():
    model = fc.GaussianMixture(2, covariance_type="spherical")
    model.weights_, model.means_, model.precisions_cholesky_ = [0.5, 0.5], [[0], [4]], [1, 1]
    assert_allclose(model.predict_proba([[2], [40]]), [[0.5, 0.5], [0, 1]], atol=1e-12)
    model.precisions_cholesky_ = [1, -1]
    with pytest.raises(ValueError, match="precisions_cholesky_"):
        model.predict([[2]])


def test_a_model_set_by_hand_can_be_saved(tmp_path):
    model = fc.GaussianMixture(2, covariance_type="spherical")
    model.weights_, model.means_ = [0.5, 0.5], [[0], [4]]
    model.covariances_ = model.precisions_cholesky_ = [1, 1]
    fc.save(model, tmp_path / "model")
    assert fc.load(tmp_path / "model").predict([[3]]) == 1


@pytest.mark.parametrize(
    ("name", "value"), [("_means", None), ("_held_weights", None), ("_totals", np.zeros(1))]
)
def test_a_file_with_part_of_a_stream_is_refused(rng, tmp_path, name, value):
    model = fc.GaussianMixture().partial_fit(rng.normal(size=(9, 2)))
    setattr(model, name, value)
    fc.save(model, tmp_path / "model", checkpoint=True)
    with pytest.raises(ValueError, match="damaged"):
        fc.load(tmp_path / "model")


def test_a_whole_start_is_used_as_given_and_an_empty_component_is_reported(rng):
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(1\)"):
        model = fc.GaussianMixture(**start_at([[0], [1e6]], "full")).fit(rng.normal(size=(99, 1)))
    assert model.means_[1] == 1e6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 11}, "fewer components"),
        ({"n_components": "best"}, "n_components must be one of"),
        ({"n_components": "auto", "weights_init": [1]}, "needs a number"),
        ({"covariance_type": "free"}, "covariance_type must be one of"),
        ({"reg_covar": -1}, "reg_covar must be"),
        ({"weights_init": [0.5]}, "sum to 1"),
        ({"means_init": [[0, np.nan]]}, "means_init contains NaN"),
        ({"precisions_init": [[[1, 2], [2, 1]]]}, "positive definite"),
    ],
)
def test_bad_options_are_named(rng, options, message):
    with pytest.raises(ValueError, match=message):
        fc.GaussianMixture(**options).fit(rng.normal(size=(10, 2)))


def test_too_many_covariances_are_refused():
    with pytest.raises(ValueError, match="covariance_type='diag'"):
        fc.GaussianMixture().fit(np.eye(2, 9000))


@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
def test_no_regularisation_spares_a_small_column_beside_a_large_one(rng, kind):
    X = rng.normal(size=(500, 2)) * [1e12, 1e-3]
    model = fc.GaussianMixture(covariance_type=kind, reg_covar=0).fit(X)
    assert_allclose(reference.as_full(model)[2][0].diagonal(), X.var(axis=0))


@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
def test_a_mostly_missing_column_keeps_its_variance(rng, kind):
    X = rng.normal(size=(4000, 2)) + 9 * (np.arange(4000) % 2)[:, None]
    X[200:, 1] = np.nan
    model = fc.GaussianMixture(2, covariance_type=kind, random_state=0).fit(X)
    assert_allclose(reference.as_full(model)[2][:, 1, 1], 1, atol=0.3)


def test_a_cluster_that_lacked_a_column_takes_rows_that_have_it(rng):
    y = np.arange(600) % 2
    whole = rng.normal(size=(600, 2)) + [30, 0] * y[:, None]
    X = np.where(y[:, None] * [0, 1], np.nan, whole)
    assert adjusted_rand_score(y, fc.GaussianMixture(2, random_state=0).fit(X).predict(whole)) == 1


@pytest.mark.parametrize(("kind", "n"), [("full", 600), ("diag", 600), ("full", 45_000)])
def test_a_wild_row_does_not_hide_the_groups_from_bic(rng, kind, n):
    y = np.arange(n) % 3
    X = rng.normal(size=(n, 3)) + 12 * np.eye(3)[y]
    X[3], y[3] = 1e5, 3
    model = fc.GaussianMixture("auto", covariance_type=kind, random_state=0).fit(X)
    assert adjusted_rand_score(y, model.labels_) == 1


def test_blank_rows_are_no_observations_for_bic(rng):
    X = np.vstack([rng.normal(size=(200, 2)), np.full((300, 2), np.nan)])
    model = fc.GaussianMixture("auto", random_state=0).fit(X)
    assert model.bics_[0] == pytest.approx(model.bic(X[:200]))


@pytest.mark.parametrize(
    ("k", "n", "size"), [(3, 300, 10), (3, 30_000, 500), ("auto", 15_000, 5000)]
)
def test_a_sorted_stream_finds_the_groups_that_come_late(rng, tmp_path, k, n, size):
    y = np.arange(n) * 3 // n
    X = rng.normal(size=(n, 3)) + 12 * np.eye(3)[y]
    model, resumed = (fc.GaussianMixture(k, random_state=0) for _ in range(2))
    for i, batch in enumerate(np.split(X, n // size)):
        model.partial_fit(batch)
        resumed.partial_fit(batch)
        if i == n // size // 2:
            fc.save(resumed, tmp_path / "model", checkpoint=True)
            resumed = fc.load(tmp_path / "model")
    assert adjusted_rand_score(y, model.predict(X)) == 1
    assert_allclose(model.weights_, 1 / 3, atol=0.02)
    assert_same(resumed, model, 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_stream_goes_on_from_edited_attributes(rng, dtype):
    X = rng.normal(size=(900, 2)).astype(dtype)
    model = fc.GaussianMixture().fit(X)
    model.means_ += 50
    model.covariances_ = 4 * model.covariances_
    model.partial_fit(X[:3] + 50)
    assert_allclose(model.means_, 50, atol=0.2)
    assert_allclose(model.covariances_[0], 4 * np.eye(2), atol=0.6)


@pytest.mark.parametrize("kind", ["full", "tied"])
def test_a_lower_cholesky_factor_serves_as_in_scikit_learn(rng, kind):
    X = correlated(rng, 300, 4, 2)
    model = fc.GaussianMixture(2, covariance_type=kind, random_state=0).fit(X)
    expected = model.score_samples(X)
    model.precisions_cholesky_ = np.linalg.cholesky(model.precisions_)
    assert_allclose(model.score_samples(X), expected)


def test_samples_follow_the_covariances_as_in_scikit_learn():
    model = fc.GaussianMixture(random_state=0)
    model.weights_, model.means_, model.covariances_ = [1], [[5, 0]], [[[4, 1], [1, 1]]]
    assert_allclose(np.cov(model.sample(20_000)[0].T), model.covariances_[0], atol=0.1)
