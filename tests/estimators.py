"""Every estimator of rows, in each variant that has code of its own, for the shared suites."""

import numpy as np
import pytest
from sklearn.base import clone, is_classifier

import fastclust as fc

ESTIMATORS = {
    "kmeans": fc.KMeans(3),
    "kmeans elkan": fc.KMeans(3, algorithm="elkan"),
    "kmeans hartigan": fc.KMeans(3, algorithm="hartigan"),
    "kmeans cosine": fc.KMeans(3, metric="cosine"),
    "balanced": fc.BalancedKMeans(3),
    "balanced cosine": fc.BalancedKMeans(3, size_min=1, metric="cosine"),
    "mini-batch": fc.MiniBatchKMeans(3),
    "mini-batch small": fc.MiniBatchKMeans(3, batch_size=2),
    "mini-batch cosine": fc.MiniBatchKMeans(3, batch_size=50, metric="cosine"),
    "fuzzy": fc.FuzzyCMeans(3),
    "fuzzy diagonal": fc.FuzzyCMeans(3, norm="diagonal"),
    "fuzzy mahalanobis": fc.FuzzyCMeans(3, norm="mahalanobis"),
    "fuzzy gustafson-kessel": fc.FuzzyCMeans(3, norm="gustafson-kessel"),
    "mixture": fc.GaussianMixture(3),
    **{f"mixture {c}": fc.GaussianMixture(3, covariance_type=c) for c in ("tied", "diag")},
    "map": fc.SelfOrganizingMap((3, 4)),
    "map online": fc.SelfOrganizingMap((3, 4), algorithm="online", n_epochs=3),
    "competitive": fc.CompetitiveLayer(3, n_epochs=20),
    "adaptive": fc.AdaptiveKohonen(3),
    "adaptive cosine": fc.AdaptiveKohonen(3, metric="cosine"),
    "lvq": fc.LVQ(n_epochs=3),
    **{f"lvq {rule}": fc.LVQ(rule=rule, n_epochs=3) for rule in ("olvq1", "lvq3", "gmlvq")},
    "perceptron": fc.Perceptron(max_epochs=50),
    "bayes": fc.GaussianBayes(),
    "parzen": fc.ParzenClassifier(),
    "prototypes": fc.PrototypeClassifier(),
    "fusion": fc.FusionClassifier(),
    "imputer": fc.OnlineImputer(),
    "imputer least squares": fc.OnlineImputer(method="least_squares"),
    "imputer adaptive": fc.OnlineImputer(method="adaptive"),
}
CLUSTERERS = [name for name, model in ESTIMATORS.items() if hasattr(model, "fit_predict")]
CLASSIFIERS = [name for name, model in ESTIMATORS.items() if is_classifier(model)]
STREAMS = [name for name, model in ESTIMATORS.items() if hasattr(model, "partial_fit")]


def each(names=ESTIMATORS, *, but=()):
    """Give a test the `name` of each estimator, bar those that contain a word in `but`."""
    return pytest.mark.parametrize("name", [n for n in names if not any(w in n for w in but)])


def make(name, k=None, **options):
    """Return a seeded estimator with `k` centres, and those of the options that it has."""
    model = clone(ESTIMATORS[name])
    size = "n_components" if "mixture" in name else "n_clusters"
    options = {"random_state": 0, **options} | ({size: k, "shape": k} if k else {})
    options |= {"means_init": options["init"]} if "init" in options else {}
    return model.set_params(**{key: options[key] for key in options.keys() & model.get_params()})


def learned(model):
    """Return the arrays and numbers that a model, and any models within it, have learnt."""
    found = {}
    for key, value in vars(model).items():
        if key == "estimators_":
            found[key] = [learned(part) for part in value]
        elif key not in model.get_params() and isinstance(value, np.ndarray | float):
            found[key] = value
    found.pop("feature_names_in_", None)
    return found


def answers(model, X):
    """Return the result of each method that describes rows."""
    methods = ("predict", "predict_proba", "decision_function", "transform")
    return {method: getattr(model, method)(X) for method in methods if hasattr(model, method)}
