"""NaN means the same in every estimator that takes it."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import with_missing
from sklearn.base import is_classifier
from sklearn.metrics import adjusted_rand_score
from sklearn.utils import get_tags

import fastclust as fc

MODELS = {
    "kmeans": partial(fc.KMeans, 3),
    "kmeans cosine": partial(fc.KMeans, 3, metric="cosine"),
    "mini-batch": partial(fc.MiniBatchKMeans, 3),
    "fuzzy": partial(fc.FuzzyCMeans, 3),
    "mixture": partial(fc.GaussianMixture, 3),
    "mixture diag": partial(fc.GaussianMixture, 3, covariance_type="diag"),
    "batch map": partial(fc.SelfOrganizingMap, (3, 4)),
    "online map": partial(fc.SelfOrganizingMap, (3, 4), algorithm="online"),
    "competitive": partial(fc.CompetitiveLayer, 3),
    "adaptive": partial(fc.AdaptiveKohonen, 3),
    "adaptive cosine": partial(fc.AdaptiveKohonen, 3, metric="cosine"),
    **{rule: partial(fc.LVQ, rule=rule) for rule in ("lvq1", "lvq3", "glvq", "gmlvq")},
}
CENTERS = 10.0 * np.array([[1, 1, 0, 0, -1, -1], [0, -1, 1, -1, 1, 0], [-1, 0, -1, 1, 0, 1]])


@pytest.fixture(params=MODELS.values(), ids=MODELS)
def model(request):
    return request.param(random_state=0)


@pytest.fixture
def table(rng):
    """Every row has two missing values, and row 5 has nothing else."""
    y = rng.integers(3, size=300)
    X = CENTERS[y] + rng.standard_normal((300, 6))
    X[rng.random(X.shape).argsort(axis=1) < 2] = X[5] = np.nan
    return X, y


def centers_of(model):
    return model.prototypes_ if is_classifier(model) else model.cluster_centers_


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_no_complete_row_is_needed(model, table, dtype):
    X, y = table[0].astype(dtype), table[1]
    before = X.copy()
    labels = model.fit(X, y).predict(X)
    assert get_tags(model).input_tags.allow_nan
    assert np.isfinite(centers_of(model)).all()
    assert_array_equal(X, before)
    majority = [np.bincount(y[labels == label]).argmax() for label in labels]
    assert adjusted_rand_score(y, majority) > 0.95


def test_a_row_of_nan_gets_no_cluster(model, table):
    X, y = table
    labels = model.fit(X, y).predict(X)
    if is_classifier(model):
        assert labels[5] in model.classes_
    else:
        assert_array_equal(np.flatnonzero(labels == -1), [5])
        assert_array_equal(model.labels_, labels)
        assert np.isfinite(model.score(X))
    assert_array_equal([model.predict(X[[i]])[0] for i in range(8)], labels[:8])


def test_distances_use_the_observed_features(model, table, rng):
    is_cosine = getattr(model, "metric", None) == "cosine"
    if is_classifier(model) or is_cosine or isinstance(model, fc.GaussianMixture):
        pytest.skip("its transform is not the Euclidean distance")
    X = table[0][6:]
    model.fit(CENTERS[table[1]] + rng.standard_normal((300, 6)))  # NaN may come only later
    expected = np.sqrt(6 * np.nanmean((X[:, None] - model.cluster_centers_) ** 2, axis=2))
    assert_allclose(model.transform(X), expected)
    assert_array_equal(model.predict(X), expected.argmin(axis=1))


def test_infinity_among_missing_values_is_named(model, table):
    X, y = table
    bad = X.copy()
    bad[200, 4] = np.inf
    for call in model.fit(X, y).predict, partial(model.fit, y=y):
        with pytest.raises(ValueError, match="infinity in row 200, column 4"):
            call(bad)


def test_nullable_columns_and_threads_change_nothing(model, table):
    X, y = table
    expected = centers_of(model.set_params(n_threads=1).fit(X, y))
    model.set_params(n_threads=7).fit(pd.DataFrame(X, dtype="Float64"), y)
    assert_array_equal(centers_of(model), expected)


def test_a_cluster_that_never_sees_a_column(model, table, rng):
    y = table[1]
    X = with_missing(rng, CENTERS[y] + rng.standard_normal((300, 6)), 0.05)
    X[y == 0, 0] = np.nan
    assert np.isfinite(centers_of(model.fit(X, y))).all()
    assert not set(model.predict(X[y == 0])) & set(model.predict(X[y > 0]))


def test_a_batch_may_lack_a_column_or_everything(model, table):
    if not hasattr(model, "partial_fit"):
        pytest.skip("it takes no batches")
    X, y = table
    model.fit(X, y)
    X[:, 2] = np.nan
    model.partial_fit(X, y).partial_fit(X[5:6], y[5:6])
    assert np.isfinite(centers_of(model)).all()
