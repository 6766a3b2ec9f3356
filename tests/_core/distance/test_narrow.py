"""Lloyd's iterations on float64 rows that are searched through a float32 copy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from samples import AWKWARD, blobs

from fastclust import KMeans
from fastclust._core.data.rows import as_rows
from fastclust._core.kmeans import bounds, pruning


def with_huge_rows(rng, shape):
    return rng.standard_normal(shape) * rng.choice(
        [1, 3e16, 1e60], (shape[0], 1), p=[0.8, 0.1, 0.1]
    )


KINDS = {
    **AWKWARD,
    "clustered": lambda rng, shape: blobs(rng, *shape, 40, 1),
    "by columns": lambda rng, shape: np.asfortranarray(blobs(rng, *shape, 40, 1)),
    "offset": lambda rng, shape: rng.standard_normal(shape) + 1e6,
    "beyond float32's digits": lambda rng, shape: rng.standard_normal(shape) + 1e9,
    "below float32": lambda rng, shape: rng.standard_normal(shape) * 1e-44,
    "huge rows": with_huge_rows,
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.filterwarnings("ignore:Number of distinct")
def test_a_copy_changes_no_result(isa, rng, monkeypatch, kind):
    def always(pruner, *_):
        if pruner.hamerly.copy is None:
            pruner.hamerly.use_copy(pruner.rows, True)
            pruner.forget()

    monkeypatch.setattr(pruning.Pruner, "choose", always)
    X = np.asarray(KINDS[kind](rng, (8001, 13)), np.float64)
    options = {"init": X[:21], "tol": 0, "max_iter": 12}
    copied, plain = (KMeans(21, algorithm=a, **options).fit(X) for a in ("auto", "lloyd"))
    assert_array_equal(copied.labels_, plain.labels_)
    assert_array_equal(copied.cluster_centers_, plain.cluster_centers_)


@pytest.mark.parametrize(
    ("scale", "offset", "expected"), [(1, 0, [True]), (1, 1e4, []), (1e30, 0, [True, False])]
)
def test_a_copy_is_kept_only_while_it_helps(rng, monkeypatch, scale, offset, expected):
    calls, use_copy = [], bounds.HamerlyBounds.use_copy
    monkeypatch.setattr(
        bounds.HamerlyBounds, "use_copy", lambda *args: (calls.append(args[2]), use_copy(*args))
    )
    X = rng.standard_normal((8001, 13)) * scale + offset
    options = {"init": X[:21], "tol": 0, "max_iter": 12}
    one, three = (KMeans(21, n_threads=n, **options).fit(X) for n in (1, 3))
    assert calls == 2 * expected
    assert_array_equal(one.cluster_centers_, three.cluster_centers_)
    assert one.n_distances_ == three.n_distances_


def test_a_copy_makes_way_for_finer_bounds(rng):
    X = rng.standard_normal((2000, 64))
    pruner = pruning.Pruner(as_rows(X), "auto", 1)
    pruner.hamerly.use_copy(pruner.rows, True)
    for k, has_copy in (20, True), (100, False):
        assert (pruner.prepare(X[:k], None, None).copy is not None) == has_copy
