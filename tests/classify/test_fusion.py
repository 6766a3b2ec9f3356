import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import classifiers as reference
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_wine
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from fastclust import FusionClassifier, GaussianBayes, PrototypeClassifier
from fastclust.classify.rules import RULES, fuse, sugeno_lambda

X, y = load_wine(return_X_y=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    ("n_voters", "n_benefits", "most"), [(6, 3, 0.9), (2, 2, 0.4), (5, 1, 0.2)]
)
def test_rules_match_their_formulas(isa, rng, dtype, rule, n_voters, n_benefits, most):
    supports = rng.dirichlet(np.ones(4), (n_voters, 1061)).astype(dtype)
    supports[:n_benefits, :100] = supports[:n_benefits, :100].round(1)  # ties and zeros
    g = rng.uniform(0.05, most, n_voters)
    fused = fuse(rule, supports.transpose(0, 2, 1).copy(), g, n_benefits, 2)
    expected = reference.fuse(rule, supports.astype(float), g, n_benefits)
    assert_allclose(fused.T, expected, atol=1e-5 if dtype is np.float32 else 1e-11)


@pytest.mark.parametrize(
    ("g", "expected"),
    [([0.25, 0.75], 0), ([0.2, 0.3], 25 / 3), ([0.8, 0.5], -0.75), ([1, 0.5], -1)],
)
def test_sugeno_lambda(g, expected):
    assert sugeno_lambda(np.array(g)) == pytest.approx(expected)


@pytest.mark.parametrize("rule", ["auto", *RULES])
def test_the_six_are_fused(rule):
    model = FusionClassifier(rule=rule).fit(X[::2], y[::2])
    assert len(model.estimators_) == 6
    assert model.score(X[1::2], y[1::2]) > 0.92
    supports = [voter.predict_proba(X) for voter in model.estimators_]
    if model.rule_ == "topsis":
        supports[3:] = [voter.class_distances(X) for voter in model.estimators_[3:]]
    expected = reference.fuse(model.rule_, np.array(supports), model.importances_, 3)
    assert_allclose(model.predict_proba(X), expected, atol=1e-6)


def test_any_classifier_is_weighed_by_its_accuracy():
    frame = pd.DataFrame(X).add_prefix("x")
    by_name = make_column_transformer((StandardScaler(), ["x0", "x6", "x9"]))
    voters = [DummyClassifier(), ("linear", make_pipeline(by_name, LogisticRegression()))]
    names = np.array(["c", "b", "a"])[y]
    model = FusionClassifier(voters).fit(frame, names)
    assert model.importances_[0] < model.importances_[1] / 20
    assert model.score(frame, names) > 0.92


@pytest.mark.parametrize("rule", RULES)
def test_one_classifier_keeps_its_decisions(rule):
    model = FusionClassifier([GaussianBayes()], rule=rule).fit(X[:, :2], y)
    assert (model.predict(X[:, :2]) == GaussianBayes().fit(X[:, :2], y).predict(X[:, :2])).all()


@pytest.mark.parametrize("method", ["fuzzy", "som", "lloyd", "lvq"])
def test_supports_are_memberships_of_class_distances(isa, method):
    model = PrototypeClassifier(method).fit(X, y)
    squares = reference.squared_distances(X + 0.01, model.prototypes_, model.scale_)
    starts = np.cumsum(model.prototype_counts_) - model.prototype_counts_
    squares = np.minimum.reduceat(squares, starts, axis=1)
    assert_allclose(model.class_distances(X + 0.01), np.sqrt(squares), atol=1e-6)
    weights = squares**-4.0
    assert_allclose(model.predict_proba(X + 0.01), weights / weights.sum(1)[:, None], atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": "median"}, "must be one of"),
        ({"estimators": []}, "list of classifiers"),
        ({"estimators": [LinearSVC()]}, "no predict_proba"),
        ({"importances": [0.5]}, "6 numbers"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        FusionClassifier(**options).fit(X, y)
