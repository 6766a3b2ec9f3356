"""The values that Tolstykh, Chernikov and Melnik publish."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastclust import LVQ, CompetitiveLayer, Perceptron, QualityIndex, nearest, three_stage

paper = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "examples/cameras.py")))
LAYER = np.array([[0.4768, 0.8148], [0.7728, 0.4080], [0.6381, 0.8151]])
PROTOTYPES = np.array([[0.7635, 0.7742], [0.7831, 0.2679], [0.5298, 0.7846], [0.4138, 0.5798]])
MISCLASSIFIED = [1, 3, 8, 12, 16]


def cameras(is_chosen):
    return (np.flatnonzero(is_chosen) + 1).tolist()


def test_scores():
    index = QualityIndex(paper.GROUPS, price="price", bases=paper.BASES).fit(paper.NEWCOMERS)
    scores, groups = index.transform(paper.NEWCOMERS), index.group_scores(paper.NEWCOMERS)
    assert_allclose(scores[:, 0], [0.602, 0.758, 0.768, 0.851, 0.775], atol=0.001)
    assert_allclose(scores[:, 1], [0.770, 0.559, 0.479, 0.465, 0.248], atol=0.001)
    assert_allclose(groups["quantities"], [0.387, 0.662, 0.648, 0.922, 0.688], atol=0.0015)
    assert_allclose(groups["presence"], [1, 1, 1, 0.7, 1])
    assert_allclose(groups["qualities"], [0.928, 0.749, 0.928, 0.792, 0.749], atol=0.001)


def test_perceptron(isa):
    model = Perceptron().fit(paper.SCORES, paper.PROMISING)
    assert_allclose(model.coef_, [[2.793, 1.633]], rtol=1e-12)
    assert model.intercept_ == -3
    assert model.n_iter_ == 12
    assert_array_equal(model.predict(paper.SCORES), paper.PROMISING)


@pytest.mark.parametrize("scale", [1, "auto"])
def test_competitive_layer(scale):
    published, errors, n_alike = nearest(paper.SCORES, LAYER)[0], [], 0
    for seed in range(200):
        layer = CompetitiveLayer(3, learning_rate=0.1, scale=scale, random_state=seed)
        twins = nearest(layer.fit(paper.SCORES).cluster_centers_, LAYER)[0]
        errors.append(abs(layer.cluster_centers_ - LAYER[twins]).max())
        n_alike += np.array_equal(twins[layer.labels_], published)
        if scale == 1:
            assert_allclose(np.e / layer.conscience_, 8.15, atol=0.2)
    assert np.quantile(errors, 0.9 if scale == 1 else 0.5) < 0.07
    assert n_alike >= (126 if scale == 1 else 80)


def test_lvq():
    published = np.array([1, 2, 2, 3])[nearest(paper.SCORES, PROTOTYPES)[0]]
    assert cameras(published != paper.GRADES) == MISCLASSIFIED
    for seed in range(200):
        lvq = LVQ(
            (0.3, 0.5, 0.2), n_prototypes=4, rule="lvq1", init="midpoint", learning_rate=0.01,
            schedule="constant", n_epochs=200, random_state=seed,
        ).fit(paper.SCORES, paper.GRADES)  # fmt: skip
        assert lvq.prototype_labels_.tolist() == [1, 2, 2, 3]
        assert cameras(lvq.predict(paper.SCORES) != paper.GRADES) == MISCLASSIFIED


def test_three_stages():
    result = three_stage(paper.SCORES, promising=paper.PROMISING, grades=paper.GRADES)
    assert cameras(result.perceptron) == [2, 3, 4, 11, 14, 16]
    assert cameras(result.off_target) == MISCLASSIFIED
    assert_array_equal(result.competitive, np.array([2, 3, 1])[nearest(paper.SCORES, LAYER)[0]])
    assert cameras(~result.disagreement) == [1, 4, 5, 6, 10, 11, 12]


def test_the_example_runs(capsys):
    paper.main()
    assert "weights [2.793 1.633], bias -3" in capsys.readouterr().out
