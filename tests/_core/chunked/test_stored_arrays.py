"""Memmaps, Zarr and HDF5."""

import tracemalloc

import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs

import fastclust
from fastclust import FuzzyCMeans, KMeans, MiniBatchKMeans, SelfOrganizingMap
from fastclust._core.chunked import blocks, opening
from fastclust._core.data import scratch
from fastclust._core.data.rows import as_rows


@pytest.fixture(params=["zarr", "hdf5", "contiguous hdf5"])
def store(request, tmp_path):
    with pytest.importorskip("h5py").File(tmp_path / "data.h5", "w") as file:

        def write(X, name="X"):
            chunks = (300, *[2] * (X.ndim - 1))
            if request.param == "zarr":
                return zarr.create_array(tmp_path / name, data=X, chunks=chunks)
            return file.create_dataset(
                name, data=X, chunks=chunks if " " not in request.param else None
            )

        yield write


@pytest.mark.parametrize("dtype", ["float64", ">f4", "uint8"])
def test_chunked_arrays_are_fitted_in_blocks(rng, small_blocks, store, dtype):
    X = (100 + 5 * blobs(rng, 2000, 3, 4)).astype(dtype)
    weights, stored = rng.random(2000), store(X)
    expected = KMeans(4, init=X[:4]).fit(X, sample_weight=weights)
    model = KMeans(4, init=X[:4]).fit(stored, sample_weight=store(weights, "weights"))
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, rtol=1e-6)
    assert_array_equal(model.labels_, expected.labels_)
    assert_array_equal(model.predict(stored), expected.labels_)


def test_small_chunked_arrays_go_into_any_estimator(rng, store):
    X = blobs(rng, 600, 3, 4)
    stored = store(X)
    for model in (KMeans(4, algorithm="hartigan"), fastclust.CompetitiveLayer(4, n_epochs=2)):
        model.set_params(random_state=0)
        assert_array_equal(model.fit(stored).labels_, model.fit(X).labels_)


def test_methods_that_need_all_rows_refuse_a_huge_array():
    huge = zarr.create_array({}, shape=(10**10, 8), dtype="float32", chunks=(10**6, 8))
    for fit in (KMeans(algorithm="hartigan").fit, SelfOrganizingMap(algorithm="online").fit,
                fastclust.OnlineImputer().fit):  # fmt: skip
        with pytest.raises(ValueError, match=r"320 GB.*X\[:\]"):
            fit(huge)


def test_an_infinite_row_is_named_in_predict(rng, as_memmap):
    X = rng.random((2000, 2))
    model = KMeans(2).fit(X)
    X[1500, 1] = np.inf
    with pytest.raises(ValueError, match="row 1500, column 1"):
        model.predict(as_memmap(X))


def test_views_of_a_map_are_read_in_blocks_and_copies_are_not(monkeypatch):
    monkeypatch.setattr(scratch, "HEAP_BYTES", 0)
    X = scratch.scratch_array((opening.WHOLE_ROWS + 2, 1), np.uint8)  # its file has no name
    model = KMeans(1).fit([[0]])
    assert isinstance(model.predict(np.asarray(X)[1:]), np.memmap)
    assert not isinstance(model.predict(X.copy()), np.memmap)


def test_bounds_of_a_mapped_file_are_capped(tmp_path):
    X = np.memmap(tmp_path / "sparse file", np.float32, "w+", shape=(2**24, 64))
    assert as_rows(X).bound_bytes < 256 << 20


@pytest.mark.parametrize(
    "model",
    [KMeans(8, max_iter=5), MiniBatchKMeans(8, batch_size=64), FuzzyCMeans(8, max_iter=3),
     SelfOrganizingMap((3, 3), n_epochs=2)],
    ids=lambda model: type(model).__name__,
)  # fmt: skip
def test_the_heap_holds_nothing_for_each_row(rng, tmp_path, monkeypatch, model):
    np.save(tmp_path / "X.npy", blobs(rng, 2_000_000, 2, 8, dtype=np.float32))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    model.set_params(random_state=0).fit(X[:1000])  # loads the code
    monkeypatch.setattr(opening, "WHOLE_ROWS", 0)
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 30_000)
    monkeypatch.setattr(scratch, "HEAP_BYTES", 0)
    tracemalloc.start()
    try:
        model.fit(X).transform(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2 * len(X)
    fastclust.save(model, tmp_path / "model")
    assert_array_equal(fastclust.load(tmp_path / "model").labels_, model.predict(X))
