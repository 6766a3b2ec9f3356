import numpy as np
import pytest
from scipy import sparse

from fastclust.metrics import silhouette_score


@pytest.mark.parametrize("n_columns", [1, 5000])
@pytest.mark.parametrize(("offset", "scale", "dtype"), [(1.7e9, 1, "f8"), (0, 1e28, "f4")])
def test_offsets_and_scales_change_nothing(n_columns, offset, scale, dtype):
    X = np.zeros((4, n_columns), dtype)
    X[:, 0] = offset + scale * np.array([0, 1, 9, 10])
    expected = (8.5 / 9.5 + 7.5 / 8.5) / 2
    assert silhouette_score(sparse.csr_array(X), [0, 0, 1, 1]) == pytest.approx(expected)
