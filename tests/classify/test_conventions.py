import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import fastclust

Y = np.arange(600) % 3
X = np.random.default_rng(0).normal(size=(600, 4)) + 5 * np.eye(3, 4)[Y]


@pytest.fixture(
    params=["GaussianBayes", "ParzenClassifier", "PrototypeClassifier", "FusionClassifier"]
)
def model(request):
    return getattr(fastclust, request.param)()


@pytest.mark.parametrize(("scale", "offset"), [(1e30, 0), (1e-30, 0), (1, 1e5)])
def test_extreme_float32(model, scale, offset):
    moved = (X * scale + offset).astype(np.float32)
    assert model.fit(moved, Y).score(moved, Y) > 0.99


def test_gaps_outliers_and_infinity(model, rng):
    gappy = np.where(rng.random(X.shape) < 0.1, np.nan, X)
    assert model.fit(gappy[:-1], Y[:-1]).score(gappy, Y) > 0.95
    odd = np.array([[np.nan] * 4, [3e38, 0, 0, 0]], np.float32)
    assert_allclose(model.predict_proba(odd).sum(axis=1), 1, rtol=1e-6)
    assert_allclose(
        model.predict_proba(odd)[0],
        model.class_prior_,
        atol=0.7 if hasattr(model, "rule") else 1e-6,
    )
    with pytest.raises(ValueError, match="infinity in row 1, column 2"):
        model.predict([[0, 0, 0, np.nan], [0, 0, np.inf, 0]])
    with pytest.raises(ValueError, match="infinity in row 0, column 0"):
        model.fit(np.vstack([[np.inf] * 4, X[1:]]), Y)


def test_constant_columns_and_a_class_of_one_row(model):
    table = np.column_stack([np.vstack([X, [[-20] * 4]]), np.full(601, 0.1)])
    labels = np.append(Y, 9)
    assert model.fit(table, labels).score(table, labels) > 0.99


def test_bits_depend_on_neither_threads_nor_other_rows_nor_saving(model, tmp_path):
    many = np.tile(X, (9, 1)).astype(np.float32)
    expected = model.set_params(n_threads=1).fit(X, Y).predict_proba(many)
    assert_array_equal(clone(model).set_params(n_threads=7).fit(X, Y).predict_proba(many), expected)
    assert_array_equal(model.predict_proba(many[41:42]), expected[41:42])
    fastclust.save(model, tmp_path / "model.zip")
    assert_array_equal(fastclust.load(tmp_path / "model.zip").predict_proba(many), expected)
