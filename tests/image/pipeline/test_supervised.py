"""What an analyst needs of a fit on strokes."""

import dask.array as da
import numpy as np
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage

import fastclust
from fastclust import ImageSegmenter, segment

COLOURS = np.array([[0, 0, 0], [40, 50, 90], [90, 150, 70], [220, 190, 170]])


def scene(rng, shape=(120, 150), noise=12):
    """Three upright stripes, with three strokes on each."""
    truth = np.arange(shape[1]) * 3 // shape[1] + np.ones(shape, int)
    marks = np.zeros(shape, "u1")
    marks[5 :: shape[0] // 3] = truth[0] * (
        np.abs(np.arange(shape[1]) * 3 % shape[1] / shape[1] - 0.5) < 0.3
    )
    return rng.normal(COLOURS[truth], noise).clip(0, 255).astype("u1"), marks, truth


def iou(found, truth):
    return (found & truth).sum() / (found | truth).sum()


def test_noisy_curves_two_pixels_wide_are_found(rng):
    y, x = np.mgrid[:300, :300]
    curves = np.abs((y + 25 * np.sin(x / 30) + x / 3) % 50 - 25) < 1.2
    image = rng.normal(1000 + 250 * curves, 80).astype("u2")
    marks = ((y % 40 == 0) & ~ndimage.binary_dilation(curves, iterations=3)) + 2 * (
        curves & (x < 60)
    )
    model = ImageSegmenter().fit(image, marks)
    assert (model.narrow_classes_, model.stride_) == ((2,), 1)
    other = rng.normal(1000 + 250 * curves.T, 80).astype("u2")
    labels = model.predict(other)
    assert iou(labels == 2, curves.T) > 0.85
    assert_array_equal(model.set_params(tile_size=70).predict(other), labels)


@pytest.mark.parametrize("options", [{}, {"min_size": 200}, {"method": "probabilistic"}], ids=str)
def test_marks_keep_their_class_on_their_own_image_alone(rng, tmp_path, options):
    image, marks, _ = scene(rng)
    marks[60:62, 20:25] = 3
    model = ImageSegmenter(**options)
    labels = model.fit_predict(image, marks)
    assert_array_equal(labels[marks > 0], marks[marks > 0])
    fastclust.save(model, tmp_path / "model.fcl")
    model = fastclust.load(tmp_path / "model.fcl")
    assert_array_equal(model.predict(image.astype(float)), labels)
    assert_array_equal(model.predict(da.from_array(image)), labels)
    assert_array_equal(model.predict_proba(image)[60, 20], [0, 0, 1])
    other = scene(rng)[0]
    assert_array_equal(model.predict(other)[60:62, 20:25], 1)
    assert_array_equal(model.predict(other, labels=marks)[60:62, 20:25], 3)
    with pytest.raises(ValueError, match="class 4, which the segmenter does not know"):
        model.predict(other, labels=marks + 1)


def test_marks_too_many_to_keep_still_hold_in_fit_predict(rng, monkeypatch):
    monkeypatch.setattr("fastclust.image.data.strokes.MAX_RUNS", 5)
    image, marks, _ = scene(rng)
    marks[60, 20] = 3
    assert segment(image, labels=marks)[60, 20] == 3


def test_a_correction_spreads_over_its_object_and_not_to_its_twin(rng):
    image, marks, _ = scene(rng, (240, 300))
    for top in 0, 110, 200:
        image[top : top + 25, 35:65] = image[top : top + 25, 235:265]
    marks[5, 30:70], marks[112:123:2, 235:265], marks[122, 42:58] = 0, 3, 1
    labels = segment(image, labels=marks, features="colour")
    assert np.mean(labels[110:135, 35:65] == 1) > 0.95
    assert np.mean(labels[200:225, 35:65] == 3) > 0.95


def test_a_list_of_images_of_any_sizes_trains_one_model(rng):
    (a, la, ta), (b, lb, tb), (c, _, tc) = (scene(rng, s) for s in [(60, 90), (75, 51), (30, 300)])
    images, labels = [a, Image.fromarray(b), c], [la * (la < 3), lb * (lb > 1), None]
    for marks in labels, None:
        for found, truth in zip(segment(images, 3, labels=marks), (ta, tb, tc), strict=True):
            assert np.mean(found == truth) > 0.99
    with pytest.raises(ValueError, match="labels must be a list of 3"):
        ImageSegmenter().fit(images, la)
    with pytest.raises(ValueError, match=r"image 2 has .* of floats"):
        ImageSegmenter().fit([a, b / 255], [la, lb])
    with pytest.raises(ValueError, match="takes one image"):
        ImageSegmenter().fit([a], [la]).predict([a, a])


def test_accuracy_comes_from_whole_strokes_that_were_held_out(rng):
    image, marks, _ = scene(rng)
    assert_allclose(ImageSegmenter().fit(image, marks).recall_, 1, atol=0.02)
    # Each stroke has a colour of its own, so it is only ever right with its own pixels' help.
    patches = np.kron(rng.integers(256, size=(8, 8, 3)), np.ones((16, 16, 1))).astype("u1")
    strokes = np.kron(rng.integers(1, 3, (8, 8)), np.pad(np.ones((2, 6), int), [(7, 7), (5, 5)]))
    strokes[0, :20] = 3
    model = ImageSegmenter().fit(patches, strokes)
    assert_array_equal(model.confusion_matrix_.sum(axis=1), [*np.bincount(strokes.ravel())[1:3], 0])
    assert model.recall_[:2].mean() < 0.7
    assert np.isnan(model.recall_[2])
    assert ImageSegmenter(3).fit(image).recall_ is None


def test_unfamiliar_pixels_lose_confidence_and_are_counted(rng):
    image, marks, _ = scene(rng)
    model, other = ImageSegmenter().fit(image, marks), scene(rng)[0]
    assert model.predict(other, return_unfamiliar=True)[1] == 0
    other[:30] = 255, 0, 255
    with pytest.warns(UserWarning, match="25% of the pixels are unlike"):
        _, confidence, share = model.predict(other, return_confidence=True, return_unfamiliar=True)
    assert share == pytest.approx(0.25)
    assert confidence[:30].max() < 0.4 < 0.9 < np.median(confidence[30:])
    assert float(model.predict(da.from_array(other), return_unfamiliar=True)[1]) == share
    (block,) = model.predict_blocks(other[25:], return_confidence=True, return_proba=True)
    assert block.n_unfamiliar == 5 * 150
    assert_allclose(block.probabilities.max(axis=-1), block.confidence, atol=1e-6)


def test_features_of_ones_own_on_a_coarser_grid(rng):
    coarse = np.kron(rng.permutation(16).reshape(4, 4) % 2, np.ones((4, 4), int))
    truth, extra = (
        np.kron(coarse, np.ones((8, 8), int)) + 1,
        rng.normal(coarse[..., None], 0.5, (16, 16, 40)),
    )
    marks = truth * (rng.random(truth.shape) < 0.03)
    model = ImageSegmenter().fit(rng.random(truth.shape), marks, extra_features=extra)
    other = rng.random(truth.shape)
    labels = model.predict(other, extra_features=extra[::-1])
    assert np.mean(labels == truth[::-1]) > 0.95
    assert_array_equal(
        model.set_params(tile_size=50).predict(other, extra_features=extra[::-1]), labels
    )
    with pytest.raises(ValueError, match="fitted with 40 extra_features, but got 0"):
        model.predict(other)
    with pytest.raises(ValueError, match="extra_features need labels"):
        segment(other, extra_features=extra)


@pytest.mark.parametrize(("length", "widest", "n_passes"), [(30, 16, 4), (18, 4, 3)])
def test_long_strokes_on_several_images_get_wider_features(rng, length, widest, n_passes):
    images, marks = rng.normal(size=(2, 160, 160)), np.zeros((2, 160, 160), "u1")
    for start in 10, 60, 110:  # on noise no scale is better, so the strokes' length decides
        marks[:, 10:150:24, start : start + length] = 1
        marks[:, 22:150:24, start : start + length] = 2
    alone = ImageSegmenter().fit(images[0], marks[0])
    assert max(alone.scales_) <= min(widest, 8)
    model = ImageSegmenter().fit(list(images), list(marks))
    assert (max(model.scales_), model._n_passes) == (widest, n_passes)
    labels = model.predict(images[1])
    assert_array_equal(model.set_params(tile_size=90).predict(images[1]), labels)


def test_slices_far_apart_do_not_blur_into_each_other(rng):
    truth = np.digitize(ndimage.gaussian_filter(rng.normal(size=(8, 64, 64)), (0, 7, 7)), [0]) + 1
    volume, marks = rng.normal(truth, 1), np.zeros_like(truth)
    marks[3] = truth[3]
    model = ImageSegmenter(spacing=(8, 0.5, 0.5))
    labels = model.fit_predict(volume, marks)
    assert np.mean(labels == truth) > max(0.87, np.mean(segment(volume, labels=marks) == truth))
    assert_array_equal(model.set_params(tile_size=33).predict(volume), labels)
    with pytest.raises(ValueError, match="each of the 3 axes"):
        segment(volume, labels=marks, spacing=(1, 1))


@pytest.mark.filterwarnings("ignore:.*unlike any")
def test_the_landsat_river_is_followed_and_cloud_is_doubted(data_dir):
    def read(name):
        with rasterio.open(data_dir / "landsat" / name) as dataset:
            return dataset.read()

    model = ImageSegmenter().fit(
        read("1999.gtif").transpose(1, 2, 0), read("training_data.gtif")[0]
    )
    pieces = ndimage.label(model.predict(read("1999.gtif")) == 2, np.ones((3, 3)))[0]
    rows, columns = ndimage.find_objects(pieces)[np.bincount(pieces[pieces > 0]).argmax() - 1]
    assert rows.start == columns.start == 0  # from the top edge to the left one
    cloudy = read("2002.gtif")
    assert np.median(model.predict(cloudy, return_confidence=True)[1][cloudy[7] == 4]) < 0.3


def dots(rng, shape=(160, 160)):
    return ndimage.binary_dilation(rng.random(shape) < 0.003, iterations=4)


@pytest.mark.parametrize("is_marked", [False, True])
def test_parts_of_a_shaded_image_keep_their_classes(rng, is_marked):
    truth, (y, x) = dots(rng), np.mgrid[-80:80, -80:80]
    light = 0.3 + 0.7 * np.exp(-(y**2 + x**2) / 5000)
    image = rng.normal(100 * (1 + truth) * light, 2)
    model = ImageSegmenter(2).fit(image, (1 + truth) * (y % 20 == 0) if is_marked else None)
    assert model.shading_
    for box in np.s_[50:110, 50:110], np.s_[:50, :50], np.s_[70:90, 70:90]:
        assert np.mean(model.predict(image[box]) == 1 + truth[box]) > 0.98
    assert np.mean(model.predict(rng.normal(100 * (1 + truth), 2)) == 1 + truth) > 0.98
    with pytest.warns(UserWarning, match="shading of the first image"):
        model.tiles((500, 400))


def by_tiles(model, image):
    labels = np.empty(image.shape, "u1")
    for tile in model.set_params(tile_size=80).tiles(image.shape):
        labels[tile.core] = model.predict(image[tile.window], region=tile.inner)
    return labels


@pytest.mark.parametrize("way", ["whole", "blocks", "lazy", "tiles"])
def test_marks_on_a_flat_area_stay_off_other_images(rng, monkeypatch, way):
    truths = dots(rng, (160, 300)), dots(rng, (160, 300))
    first, second = (truth * rng.normal(200, 10, truth.shape) for truth in truths)
    marks = (1 + truths[0]) * (np.arange(160)[:, None] % 20 == 0)
    marks[5:8][~truths[0][5:8]] = 2  # as if for holes in an object
    model = ImageSegmenter().fit(first, marks)
    expected = model.predict(first, labels=marks), model.predict(second, labels=0 * marks)
    assert_array_equal(segment([first, second], labels=[marks, None])[1][5:8], 1 + truths[1][5:8])
    if way == "blocks":
        monkeypatch.setattr("fastclust.image.data.source.LARGE_PIXELS", 100)
        monkeypatch.setattr("fastclust.image.data.source.BLOCK_BYTES", 100)
    for image, labels in zip((first, second), expected, strict=True):
        image = da.from_array(image, 100) if way == "lazy" else image
        assert_array_equal(
            by_tiles(model, image) if way == "tiles" else model.predict(image), labels
        )


def test_a_mark_holds_only_on_the_pixels_that_it_was_drawn_on(rng):
    image = 200.0 * dots(rng)
    marks = 1 + (image > 0)
    model, changed = ImageSegmenter(features="colour", relaxation=None).fit(image, marks), image + 0
    changed[rng.random(image.shape) < 0.01] = 200
    assert_array_equal(model.predict(changed), 1 + (changed > 0))


@pytest.mark.parametrize("level", [30, 250])
def test_a_gradient_in_one_class_is_not_shading(rng, level):
    image = rng.normal(np.where(dots(rng), level, np.linspace(80, 180, 160)), 4)
    assert not ImageSegmenter(3).fit(image).shading_


def test_a_faint_component_counts_only_if_nothing_else_tells_the_classes_apart(rng):
    tints = np.array([0, 1, -1]) * np.array([3, 3, -9, -3, -3, 9]).repeat(30)[:, None]
    marks, truth = np.zeros((60, 180), int), np.ones((60, 1), int) + (np.arange(180) >= 90)
    marks[10::20, :55], marks[10::20, 95:145] = 1, 2
    image = rng.normal(200.0 * truth, 60)[..., None] + rng.normal(tints, 0.3, (60, 180, 3))
    assert np.mean(segment(image, labels=marks) == truth) > 0.98
    light = 100 + 600 * np.random.default_rng(1).random((6, 18)).repeat(10, 0).repeat(10, 1)
    image = light[..., None] + rng.normal(truth[..., None] * [0, 5, -5], 1)
    assert np.mean(segment(image, labels=marks) == truth) > 0.98


def test_marks_that_dates_share_do_not_vouch_for_themselves():
    """Each square has a colour of its own and a random class, so the true recall is a half."""
    recalls = []
    for rng in map(np.random.default_rng, range(3)):
        colours, classes = rng.uniform(0, 255, (8, 8, 3)), rng.integers(1, 3, (8, 8))
        image = colours.repeat(16, 0).repeat(16, 1)
        marks = np.kron(classes, np.pad(np.ones((6, 6), int), 5))
        dates = [image + rng.normal(0, 2, image.shape) for _ in range(3)]
        recalls.append(ImageSegmenter().fit(dates, [marks] * 3).recall_)
    assert np.mean(recalls) < 0.58
