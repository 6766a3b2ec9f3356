"""Images too large for memory, with the limits lowered so that small ones count."""

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from fastclust import ImageSegmenter, segment
from fastclust.image.data import sampling, source
from fastclust.image.data.scene import Scene
from fastclust.image.pipeline.examples import Examples

SHAPE = (300, 410)
RNG = np.random.default_rng(0)
TRUTH = np.digitize(ndimage.gaussian_filter(RNG.normal(size=SHAPE), 12), [-0.01, 0.01]) + 1
IMAGE = (60 * TRUTH[..., None] + RNG.normal(0, 25, (*SHAPE, 3))).clip(0, 255).astype("u1")
MASK = (np.indices(SHAPE).sum(axis=0) > 270) & (RNG.random(SHAPE) < 0.99)
MARKS = TRUTH * (RNG.random(SHAPE) < 0.01)

OPTIONS = [
    {},
    {"features": "texture", "stride": 3},
    {"method": "kmeans"},
    {"method": "multilevel"},
    {"method": "probabilistic"},
    {"relaxation": "none", "features": "colour", "min_size": 40},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_blocks_and_dask_chunks_leave_no_seams(request, options):
    model = ImageSegmenter(3, **options).fit(IMAGE)
    labels, confidence = model.predict(IMAGE, mask=MASK, return_confidence=True)
    proba = model.predict_proba(IMAGE, mask=MASK)
    request.getfixturevalue("small_blocks")
    assert len(list(model.predict_blocks(IMAGE))) > 3
    uneven = da.from_array(np.moveaxis(IMAGE, -1, 0), chunks=(1, (5, 0, 200, 95), 90))
    for image in IMAGE, uneven:
        found = dask.compute(*model.predict(image, mask=MASK, return_confidence=True))
        assert_array_equal(found[0], labels)
        assert_allclose(found[1], confidence, atol=1e-6)
        assert_array_equal(model.predict(image, mask=MASK), labels)
    if len(options) != 1:
        assert_allclose(model.predict_proba(IMAGE, mask=MASK), proba, atol=1e-6)
        assert_allclose(model.predict_proba(uneven, mask=MASK), proba, atol=1e-6)


@pytest.mark.parametrize(
    ("labels", "method"), [(None, "auto"), (None, "kmeans"), (MARKS, "auto"), (TRUTH, "bayes")]
)
def test_the_fit_does_not_depend_on_storage_or_blocks(small_blocks, monkeypatch, labels, method):
    def run(store, out=None):
        marks = None if labels is None else store(labels)
        return segment(store(IMAGE), 3, labels=marks, mask=store(MASK), method=method, out=out)

    found = [
        run(lambda a: zarr.array(a, chunks=(70, 500, 3)[: a.ndim]), zarr.zeros(SHAPE, dtype="u1")),
        run(lambda a: da.from_array(a, chunks=170)),
    ]
    assert isinstance(found[0], zarr.Array)
    assert isinstance(found[1], da.Array)
    monkeypatch.setattr(source, "BLOCK_BYTES", 1 << 30)
    expected = run(np.asarray)
    assert np.mean(expected == TRUTH * MASK) > 0.95
    for result in found:
        assert_array_equal(result[...], expected)


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("kind", ["hdf5", "chunked hdf5", "xarray", "xarray of dask"])
def test_hdf5_and_xarray_give_the_arrays_labels(request, tmp_path, kind, is_large):
    if is_large:
        request.getfixturevalue("small_blocks")
    image = np.moveaxis(IMAGE, -1, 0).astype(">u2")
    with pytest.importorskip("h5py").File(tmp_path / "image.h5", "w") as file:
        store = {
            "hdf5": lambda a: file.create_dataset(str(len(file)), data=a),
            "chunked hdf5": lambda a: file.create_dataset(str(len(file)), data=a, compression=1),
            "xarray": xr.DataArray,
            "xarray of dask": lambda a: xr.DataArray(da.from_array(a, chunks=170)),
        }[kind]
        stored, mask = store(image), store(MASK)
        for marks in None, MARKS:
            expected = ImageSegmenter(3).fit_predict(image.astype("u2"), marks, mask=MASK)
            model = ImageSegmenter(3).fit(
                stored, marks if marks is None else store(marks), mask=mask
            )
            found = model.predict(stored, mask=mask)
            assert isinstance(found, da.Array if "dask" in kind else np.ndarray)
            assert_array_equal(found, expected)
        assert_array_equal(model.predict(stored, mask=mask, out=store(0 * expected)), expected)


def test_an_xarray_on_disk_is_read_in_blocks(small_blocks, monkeypatch):
    store = zarr.storage.MemoryStore()
    xr.DataArray(IMAGE, name="scene").to_zarr(store, consolidated=False)
    image = xr.open_dataarray(store, engine="zarr", consolidated=False)
    sizes, read = [], zarr.Array.__getitem__
    monkeypatch.setattr(
        zarr.Array, "__getitem__", lambda *args: sizes.append((part := read(*args)).size) or part
    )
    assert_array_equal(segment(image, 3), segment(IMAGE, 3))
    assert 0 < max(sizes) < IMAGE.size


def test_a_dask_result_reads_nothing_until_it_is_computed(small_blocks):
    reads = []
    chunks = da.from_array(IMAGE, chunks=100)
    image = chunks.map_blocks(lambda block: reads.append(1) or block, meta=chunks._meta)
    model = ImageSegmenter(3).fit(IMAGE)
    labels = model.predict(image)
    assert (reads, labels.shape, labels.dtype) == ([], SHAPE, np.uint8)
    assert_array_equal(labels, model.predict(IMAGE))
    unknown = chunks[da.from_array(np.arange(300) < 250, chunks=100)]
    assert_array_equal(segment(unknown, 3), segment(IMAGE[:250], 3))


def test_a_volume_leaves_no_seams(request, rng):
    volume = ndimage.gaussian_filter(rng.normal(size=(40, 70, 50)), 3).astype("f4")
    model = ImageSegmenter(2, features=[2], channel_axis=None).fit(volume)
    expected = model.predict(volume)
    request.getfixturevalue("small_blocks")
    assert_array_equal(model.predict(volume), expected)
    assert_array_equal(model.predict(da.from_array(volume, chunks=20)), expected)
    assert np.mean(segment(volume, 2, features=[2], channel_axis=None) == expected) > 0.95


def test_the_sample_is_even_over_the_pixels_with_data(small_blocks, rng):
    sample = sampling.sample_pixels(source.as_source(IMAGE, MASK), 20_000, rng)
    y, x = np.unravel_index(sample.positions, SHAPE)
    assert len(set(sample.positions)) == 20_000
    assert_array_equal(sample.values, IMAGE[y, x])
    assert MASK[y, x].all()
    cells = (np.arange(0, 301, 100), np.arange(0, 411, 82))
    expected = np.histogram2d(*np.nonzero(MASK), cells)[0] * 20_000 / MASK.sum()
    assert (np.abs(np.histogram2d(y, x, cells)[0] - expected) <= 4 * np.sqrt(expected)).all()


@pytest.mark.parametrize("scales", [(1, 2), (2, 8)])
def test_scattered_pixels_get_the_features_of_the_whole_image(scales):
    extractor = ImageSegmenter(3, features=scales, stride=1).fit(IMAGE)._labeller(None).extractor
    drawn = Examples([source.as_source(IMAGE, MASK)], [Scene(SHAPE)], None, None)
    positions = np.flatnonzero(MASK)[::20]
    few = np.array([0, 45, 1500, 2222, 3000, len(positions) - 20, len(positions) - 1])
    among_many = extractor.measure(drawn, positions, few, 3)
    alone = extractor.measure(drawn, positions[few], np.arange(len(few)), 3)
    assert_array_equal(alone.table, among_many.table[few])
    assert_array_equal(alone.smoothed, among_many.smoothed[few])
    assert_array_equal(alone.ring, among_many.ring)


def test_rare_colours_rare_classes_and_scant_data_are_found(small_blocks, rng):
    image = np.zeros((900, 900), np.uint8)
    image[700:702, 500:502] = 200
    assert_array_equal(segment(image), (image > 0) + 1)
    assert ImageSegmenter().fit(image, (image > 0) + 1).colours_.tolist() == [[0], [200]]
    island = np.full(SHAPE, np.nan)
    island[290:, 400:] = np.arange(10) // 5
    assert_array_equal(segment(island, 2), np.nan_to_num(island + 1))


def test_errors_speak_of_the_whole_image(small_blocks):
    image = IMAGE.astype("f4")
    model = ImageSegmenter(3).fit(IMAGE)
    with pytest.raises(ValueError, match="from 0 to 1"):
        model.predict(image / 255)
    with pytest.raises(ValueError, match="No pixel holds data"):
        segment(image * np.nan)
    with pytest.raises(ValueError, match="at least two"):
        segment(image, labels=MARKS * 0)
    with pytest.raises(ValueError, match="whole numbers from 1"):
        segment(image, labels=MARKS / 2)
    with pytest.raises(ValueError, match="out needs one value per pixel"):
        model.predict(image, out=np.zeros((5, 5), "u1"))
    with pytest.raises(ValueError, match="holds the class 3"):
        model.predict(image, out=np.zeros(SHAPE, bool))
    image[:200] /= 255  # a dark part does not show the units
    assert model.predict(image).all()
    image[280, 333, 1] = np.inf
    with pytest.raises(ValueError, match=r"\(280, 333\) is infinite"):
        segment(image)
    with pytest.raises(ValueError, match=r"\(280, 333\) is infinite"):
        model.predict(da.from_array(image, chunks=100)).compute()


def test_labels_and_a_mask_may_be_frames():
    frames = {"labels": pd.DataFrame(MARKS), "mask": pd.DataFrame(MASK)}
    assert_array_equal(segment(IMAGE, **frames), segment(IMAGE, labels=MARKS, mask=MASK))
