import numpy as np
import pytest

from fastclust import AdaptiveKohonen, FuzzyCMeans, Perceptron

NOISE = np.random.default_rng(0).standard_normal((300, 30))


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (FuzzyCMeans(m=3, random_state=0), NOISE, "merged"),
        (FuzzyCMeans("auto", random_state=0), np.eye(4).repeat(3, axis=0), "the most"),
        (AdaptiveKohonen(3), np.ones((4, 2)), "distinct"),
        (Perceptron(), np.ones((4, 2)), "separated"),
    ],
)
def test_a_warning_of_fit_names_the_callers_file(model, X, message):
    with pytest.warns(UserWarning, match=message) as caught:
        model.fit(X, np.arange(len(X)) % 2)
    assert caught[0].filename == __file__
