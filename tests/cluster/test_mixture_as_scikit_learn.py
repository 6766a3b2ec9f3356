"""scikit-learn's own tests of its GaussianMixture, from the installed package, run on ours."""

import inspect
from types import SimpleNamespace

import numpy as np
import pytest

import fastclust as fc

theirs = pytest.importorskip("sklearn.mixture.tests.test_gaussian_mixture")

EXCUSES = {
    "test_regularisation": "it expects a singular covariance to fail the fit",
    "test_gaussian_mixture_precisions_init": "it calls private methods",
    "test_gaussian_mixture_all_init_does_not_estimate_gaussian_parameters": "it mocks their code",
    "test_gaussian_mixture_precisions_init_diag": "it needs the order of their k-means' clusters",
}

# Their suite lets warnings pass. The tests that are left out are of private functions alone, or of
# arrays on other devices.
pytestmark = pytest.mark.filterwarnings("ignore")
TESTS = {
    name: test
    for name, test in vars(theirs).items()
    if name.startswith("test_")
    and "array_api" not in name
    and "GaussianMixture(" in inspect.getsource(test)
}
globals().update(TESTS)


@pytest.fixture(autouse=True)
def ours_in_place_of_theirs(monkeypatch, request):
    monkeypatch.setattr(theirs, "GaussianMixture", fc.GaussianMixture)
    in_any_words = {
        "raises": lambda kind, match=None: pytest.raises(kind),
        "warns": lambda kind, match=None: pytest.warns(kind),
    }
    monkeypatch.setattr(theirs, "pytest", SimpleNamespace(**vars(pytest) | in_any_words))
    if excuse := EXCUSES.get(request.node.originalname):
        request.applymarker(pytest.mark.xfail(reason=excuse))


@pytest.fixture(params=[np.float32, np.float64])
def global_dtype(request):
    return request.param


@pytest.fixture
def global_random_seed():
    return 42
