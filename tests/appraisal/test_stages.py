import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from fastclust import QualityIndex, three_stage


def test_clear_groups_get_the_same_grade_at_every_stage(rng):
    grades = rng.permutation(np.repeat([1, 2, 3], [9, 15, 6]))
    result = three_stage(1.2 - 0.35 * grades[:, None] + 0.02 * rng.standard_normal((30, 2)))
    assert_array_equal([result.grade_target, result.competitive, result.lvq], [grades] * 3)
    assert_array_equal(result.perceptron, grades == 1)
    assert not (result.disagreement | result.off_target).any()
    table = pd.DataFrame(result.to_dict())
    assert table.shape == (30, 11)
    assert_array_equal(table["grade"], grades)


def test_many_objects_mostly_meet_their_derived_targets(rng):
    result = three_stage(rng.random((2000, 2)))
    assert np.bincount(result.grade_target).tolist() == [0, 600, 1000, 400]
    assert np.mean(result.perceptron == result.promising_target) > 0.99
    assert np.mean(result.lvq == result.grade_target) > 0.8
    merits = [result.merit[result.competitive == grade].mean() for grade in (1, 2, 3)]
    assert merits == sorted(merits, reverse=True)


def test_targets_that_are_not_given_follow_those_that_are():
    X = [[0.9, 0.1], [0.7, 0.7], [0.5, 0.5], [0.5, 0.5], [0.1, 0.2]]
    assert three_stage(X, quality_weight=1).grade_target.tolist() == [1, 1, 2, 2, 3]
    assert three_stage(X, promising=[1, 0, 0, 0, 0]).grade_target.tolist() == [1, 2, 2, 2, 3]
    assert three_stage(X, grades=[2, 1, 2, 2, 2]).promising_target.tolist() == [0, 1, 0, 0, 0]
    with pytest.warns(ConvergenceWarning):
        assert three_stage(X, promising=[0, 0, 1, 0, 0]).off_target.any()


def test_equal_merits_get_one_grade():
    X = [[0.9, 0.9], [0.1, 0.7], [0.7, 0.1], [0.4, 0.4], [0.3, 0.5], [0.6, 0.2]]
    assert three_stage(X).grade_target.tolist() == [1, 2, 2, 2, 2, 2]


def test_a_fitted_index_keeps_its_bases():
    table = {"range": [10, 20, 40, 30], "price": [4, 4, 1, 2]}
    index = QualityIndex({"all": {"features": ["range"]}}, price="price")
    assert_allclose(three_stage(table, index).quality, [0.25, 0.5, 1, 0.75])
    assert not hasattr(index, "bases_")
    index.fit({"range": [20], "price": [2]})
    assert_allclose(three_stage(table, index).inverse_price, [0.5, 0.5, 2, 1])


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (np.eye(3), {}, "3 columns"),
        (np.eye(2), {}, "at least 3"),
        ([[1, 1], [0, np.nan], [0, 0]], {}, "row 1 has no finite price"),
        (np.ones((4, 2)), {}, "but not all"),
        (np.eye(3, 2), {"grades": [0, 1, 2]}, "grades must"),
        (np.eye(3, 2), {"promising": [0, 1]}, "promising must"),
        (np.eye(3, 2), {"shares": (1, 2)}, "shares must"),
    ],
)
def test_bad_input(X, options, message):
    with pytest.raises(ValueError, match=message):
        three_stage(X, **options)
