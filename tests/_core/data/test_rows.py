import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_array_equal
from reference import distances as reference

from fastclust import KMeans, nearest
from fastclust._core.data.rows import as_rows

SINGLE = ["f2", "f4", "i1", "u1", "i2", "u2", "?", ">f4", ">u2", ">f2"]
DOUBLE = ["f8", "i4", "u4", "i8", "u8", ">f8", ">i4", "g", "O"]
MASKED = np.ma.masked_equal([[1, 1], [9, 0], [3, 9]], 9)


def unaligned(X):
    if X.dtype == object:
        return X
    out = np.empty(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    out[:] = X
    return out


LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, 0), 3, 1)[::2, ::3],
    "some columns": lambda X: np.hstack([X, X]).astype(X.dtype)[:, : X.shape[1]],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "reversed rows": lambda X: X[::-1].copy()[::-1],
    "unaligned": unaligned,
}


@pytest.mark.parametrize("dtype", SINGLE + DOUBLE)
def test_every_type_and_layout(isa, rng, dtype):
    for d in [1, 3, 6, 21]:
        X = (100 * rng.random((300, d)) * (rng.random((300, d)) < 0.8)).astype(dtype)
        centers = 100 * rng.random((20, d))
        expected = reference.nearest(X, centers)[0]
        for layout in LAYOUTS.values():
            view = layout(X).view()
            view.flags.writeable = False
            labels, distances = nearest(view, centers)
            assert_array_equal(labels, expected)
            assert distances.dtype == (np.float32 if dtype in SINGLE else np.float64)
            ids = rng.permutation(300)[:299]
            assert_array_equal(as_rows(view).take(ids), X[ids].astype(float))


def test_a_large_copy_has_every_row_in_order(rng):
    X, ids = rng.random((100, 500), np.float32), rng.integers(100, size=5000)
    assert_array_equal(as_rows(X).take(ids), X[ids])


def test_every_float16_value(isa):
    X = np.arange(1 << 16, dtype=np.uint16).view(np.float16).reshape(-1, 16)
    with np.errstate(invalid="ignore"):  # on Arm, NumPy's cast reports the signalling NaNs
        expected = X.astype(np.float32)
    assert_array_equal(as_rows(X).take(range(len(X))), expected)


def test_memmap(tmp_path, rng):
    X = rng.random((500, 5), np.float32)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_array_equal(nearest(mapped, mapped[:4]), nearest(X, X[:4]))


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame(
            {"a": pd.array([1, None, 3], "Int64"), "b": pd.array([1, 0, None], "boolean")}
        ),
        pd.DataFrame({"a": [1, None, 3], "b": np.array([1, 0, pd.NA], object)}),
        pl.DataFrame({"a": [1, None, 3], "b": [True, False, None]}),
        MASKED,
        [[1, 1], [None, 0], [3, None]],
        np.array([[1, 1], [pd.NA, 0], [3, None]]),
        list(MASKED),
        da.from_array(MASKED, chunks=2, asarray=False),
        xr.DataArray(MASKED.data, attrs={"_FillValue": 9}),
        xr.DataArray(
            np.float32(MASKED.astype(float).filled(0.1)), attrs={"missing_value": 0.1}
        ).chunk(2),
        pa.table({"a": [1, None, 3], "b": [True, False, None]}),
    ],
)
def test_nulls_are_missing(X):
    assert_array_equal(as_rows(X).take([0, 1, 2]), [[1, 1], [np.nan, 0], [3, np.nan]])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_errors_name_the_column(frame):
    with pytest.raises(ValueError, match="Column 'name' of X"):
        nearest(frame({"size": [1, 2], "name": ["a", "b"]}), [[0, 0]])
    with pytest.raises(ValueError, match="Column 'day' of X"):
        nearest(frame({"size": [1], "day": np.array(["2020-01-01"], "datetime64[ms]")}), [[0, 0]])
    with pytest.raises(ValueError, match="infinity in row 1, column 'b'"):
        nearest(frame({"a": [1.0, 2.0], "b": [0.0, np.inf]}), [[0, 0]])


@pytest.mark.parametrize(
    "form",
    [
        lambda X: X.astype(np.uint8),
        lambda X: X.astype(np.float16),
        np.asfortranarray,
        lambda X: pd.DataFrame(dict(enumerate(X.T))).astype({0: np.int16}),
        pl.DataFrame,
    ],
)
def test_input_is_not_copied_whole(rng, form):
    values = 255 * rng.random((40_000, 100), np.float32)
    X, model = form(values), KMeans(4, max_iter=2, random_state=0)
    model.fit(X).predict(X)  # what the interpreter allocates on first use is not ours
    tracemalloc.start()
    model.fit(X).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 3


@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize(("dtype", "order"), [("f4", "C"), ("f8", "F"), ("u1", "F")])
def test_threads_take_many_rows_as_numpy_does(isa, rng, dtype, order, n_threads):
    X = rng.integers(200, size=(3000, 21)).astype(dtype, order=order)
    ids = rng.integers(len(X), size=5001)
    assert_array_equal(as_rows(X).take(ids, n_threads), X[ids])
