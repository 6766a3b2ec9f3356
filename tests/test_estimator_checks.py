"""`check_estimator` on every estimator. docs/development/testing.md lists the excuses."""

import pytest
from estimators import ESTIMATORS, make
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastclust as fc

CHECKED = [*map(make, ESTIMATORS), fc.TableEncoder(), fc.QualityIndex({"all": {"features": [0]}})]
TAKE_IMAGES = {"ImageSegmenter", "MultilevelFCM"}
WEIGHTS_AS_REPEATS = [f"check_sample_weight_equivalence_on_{X}_data" for X in ("dense", "sparse")]


def excuses(model):
    name, options, found = type(model).__name__, model.get_params(), {}
    is_online = name in ("AdaptiveKohonen", "CompetitiveLayer", "LVQ")
    if is_online or options.get("algorithm") == "online":
        found |= dict.fromkeys(WEIGHTS_AS_REPEATS, "the order of the rows counts")
    if options.get("batch_size") == 2:  # repeats of dense rows are merged before the fit
        found[WEIGHTS_AS_REPEATS[1]] = "the order of the rows counts"
    if options.get("size_min") == "auto":
        found |= dict.fromkeys(WEIGHTS_AS_REPEATS, "sizes count rows, whatever their weights")
    if options.get("algorithm") == "hartigan":
        found["check_estimators_nan_inf"] = "fit refuses NaN, but predict can take it"
    if name == "SelfOrganizingMap":
        found["check_clustering"] = "labels are unit numbers"
    return found


# The checks fit random rows, which are often too few or not separable.
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(CHECKED, expected_failed_checks=excuses)
def test_scikit_learn_checks(estimator, check):
    if isinstance(estimator, fc.QualityIndex) and "positive_only" in check.func.__name__:
        estimator = fc.QualityIndex({"all": {"features": [1]}})  # the column that it makes negative
    check(estimator)


def test_no_estimator_is_left_out():
    public = {name for name in fc.__all__ if hasattr(getattr(fc, name), "get_params")}
    assert {type(model).__name__ for model in CHECKED} == public - TAKE_IMAGES
