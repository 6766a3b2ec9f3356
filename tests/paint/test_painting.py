import os
import shutil
import subprocess
import sys
import threading
from importlib.resources import files
from pathlib import Path

import nibabel
import numpy as np
import pytest
import rasterio
import tifffile
from image_files import PLACE, read_image, write_raster
from PIL import Image

import fastclust
from fastclust.cli import main
from fastclust.io.images.read import open_file
from fastclust.io.images.scene import as_image

# napari's own libraries warn of each other as they load.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

TRUTH = np.ones((48, 64), np.uint8)
TRUTH[12:36, 30:56] = 2
NOISE = np.random.default_rng(0).normal(0, 6, (5, 48, 64, 3))
PHOTO = (np.array([[0, 0, 0], [60, 120, 40], [200, 60, 90]])[TRUTH] + NOISE[0]).astype(np.uint8)
STACK = (1000.0 * TRUTH + 10 * NOISE[..., 0]).astype(np.uint16)
AFFINE = np.array([[-1, 0, 0, 30], [0, 1, 0, -20], [0, 0, 2.5, 5], [0, 0, 0, 1]])


def write(name):
    if name.endswith(".png"):
        Image.fromarray(PHOTO).save(name)
    elif name == "map.tif":
        bands = np.moveaxis(PHOTO, -1, 0)[[0, 1, 2, 0, 1]].astype(np.int16) * 20
        bands[:, :, :2] = -1
        write_raster(name, bands, names=["blue", "green", "red", "nir", "swir"], nodata=-1, **PLACE)
    elif name.endswith(".tif"):
        notes = {"axes": "ZYX", "spacing": 2, "unit": "um"}
        tifffile.imwrite(name, STACK, imagej=True, resolution=(2, 2), metadata=notes)
    else:
        nibabel.Nifti1Image(STACK.T, AFFINE).to_filename(name)
    return Path(name)


def numbers_in(path):
    return as_image(open_file(Path(path))).crop().values[..., 0]


def paint_both(user):
    depth = (2,) * (user.painter.layer.ndim - 2)
    user.paint(1, *((*depth, row, 10) for row in range(4, 44)))
    user.paint(2, *((*depth, 24, column) for column in range(34, 52)))
    return user.wait()


@pytest.fixture
def user(new_user):
    user = new_user(write("photo.png"))
    paint_both(user)
    return user


def test_the_result_follows_strokes_and_undo(new_user):
    user = new_user(write("photo.png"))
    user.paint(1, (5, 5))
    assert "once there are two" in user.wait()
    paint_both(user)
    painter, before = user.painter, user.painter.result.data
    assert (before == TRUTH).mean() > 0.99
    assert np.array_equal(before, fastclust.segment(PHOTO, labels=painter.layer.data))
    assert 0.5 <= painter.confidence.data.min() < painter.confidence.data.max() <= 1
    user.panel.doubt.value = True
    assert painter.confidence.visible

    user.press("Add a class")
    user.paint(painter.layer.selected_label, (42, 60))
    user.wait()
    assert painter.result.data[42, 60] == 3
    painter.layer.undo()
    user.wait()
    assert np.array_equal(painter.result.data, before)


def test_strokes_made_during_a_fit_are_followed_and_do_not_wait(user, monkeypatch):
    from fastclust.paint import work

    gate, segment, calls = threading.Event(), work.segment, []
    monkeypatch.setattr(work, "segment", lambda *a: (calls.append(gate.wait(60)), segment(*a))[1])
    for column in range(20, 60, 8):
        user.paint(3, (44, column))
        user.application.processEvents()
    gate.set()
    user.wait()
    assert calls in ([True], [True, True])
    assert (user.painter.result.data[44, 20:60:8] == 3).all()


@pytest.mark.parametrize("name", ["photo.png", "map.tif", "stack.tif", "brain.nii.gz"])
def test_what_is_saved_opens_again_and_predicts_the_same(new_user, name):
    user, (stem, suffix) = new_user(write(name)), name.split(".", 1)
    paint_both(user)
    user.panel.class_name.value = "the thing"
    assert user.press("Save").endswith(f"{stem}-painted")
    labels, strokes = (Path(f"{stem}-painted/{kind}.{suffix}") for kind in ("labels", "strokes"))
    assert np.array_equal(numbers_in(labels), user.painter.result.data)
    assert (user.painter.result.data == TRUTH)[..., 2:].mean() > 0.98
    assert read_image(f"{stem}-painted/confidence.{suffix}").values.max() > 0.9

    model = fastclust.load(f"{stem}-painted/model.fcl")
    summary = fastclust.predict_file(model, name, f"again.{suffix}")
    assert [own.name for own in summary.images[0].classes] == [None, "the thing"]
    assert np.array_equal(numbers_in(f"again.{suffix}"), numbers_in(labels))
    for path in labels, strokes:
        if name == "map.tif":
            with rasterio.open(path) as file:
                assert (file.crs, file.transform) == (PLACE["crs"], PLACE["transform"])
        elif name == "brain.nii.gz":
            assert np.array_equal(nibabel.load(path).affine, AFFINE)
        elif name == "stack.tif":
            assert "spacing=2" in tifffile.tiffcomment(path)

    other = new_user(name)
    other.press("Clear the strokes")
    assert not other.painter.layer.data.any()
    other.panel.open_strokes(strokes)
    assert np.array_equal(other.painter.layer.data, user.painter.layer.data)
    assert other.painter.strokes.classes == user.painter.strokes.classes


def test_a_deep_stack_shows_the_slice_in_view_first(new_user, small_blocks):
    user, seen = new_user(), []
    user.viewer.add_image(np.tile(STACK, (14, 1, 1)), scale=(2, 1, 1))
    user.press("Use the selected layers")
    result = user.painter.result
    result.events.data.connect(lambda _: seen.append(result.data.any(axis=(1, 2))))
    user.viewer.dims.set_current_step(0, 40)
    paint_both(user)
    assert np.flatnonzero(seen[0]).tolist() == [40]
    assert (result.data == TRUTH).mean() > 0.98


def test_a_cutout_is_saved_with_transparency(user):
    user.panel.goal.value = "Cut-out"
    user.wait()
    assert np.array_equal(
        user.painter.result.data, fastclust.cutout(PHOTO, user.painter.layer.data)
    )
    assert "cutout.png, labels.png, strokes.png" in user.press("Save")
    assert ((np.array(Image.open("photo-painted/cutout.png"))[..., 3] > 127) == TRUTH - 1).all()
    user.panel.class_name.value = "Background"
    user.press("Save")
    assert Image.open("photo-painted-2/cutout.png").getpixel((40, 24))[3] == 0


def test_saving_replaces_nothing(user):
    user.press("Save")
    first = {path: path.read_bytes() for path in Path("photo-painted").iterdir()}
    user.press("Clear the strokes")
    assert user.press("Save").startswith("Saved strokes.png in")
    assert first == {path: path.read_bytes() for path in Path("photo-painted").iterdir()}


def test_strokes_outlive_the_window_a_second_window_and_clearing(user, new_user):
    user.panel.class_name.value = "berry"
    user.paint(3, (44, 60))
    user.painter.finish()  # as the window closes, before the stroke was even noticed
    strokes = user.painter.layer.data.copy()
    second = new_user("photo.png")
    assert np.array_equal(second.painter.layer.data, strokes)
    assert second.painter.strokes.classes[2].name == "berry"
    assert second.painter.result.data[44, 60] == 3

    second.press("Clear the strokes")
    user.paint(1, (2, 40))
    user.wait()
    second.panel.open_strokes(Path(second.panel.note.value.replace("\u200b", "").split(" in ")[1]))
    assert np.array_equal(second.painter.layer.data, strokes)


@pytest.mark.parametrize("name", ["photo.png", "map.tif", "brain.nii.gz"])
def test_a_backup_comes_back_exactly(new_user, name):
    user = new_user(write(name))
    user.paint(1, (2,) * user.painter.layer.ndim)
    user.painter.layer.fill((0, 40, 40)[-user.painter.layer.ndim :], 255)  # like a white page
    user.painter.pick(255)
    user.press("Add a class")
    assert user.painter.layer.selected_label == 3
    user.painter.pick(2)
    user.panel.class_name.value = "not painted yet"
    user.wait()
    second = new_user(name)
    assert np.array_equal(second.painter.layer.data, user.painter.layer.data)
    assert second.painter.strokes.classes.items() <= user.painter.strokes.classes.items()
    assert list(second.painter.strokes.classes) == [1, 2, 255]


def test_erasing_in_another_window_and_clearing_twice_lose_nothing(user, new_user):
    strokes, second = user.painter.layer.data.copy(), new_user("photo.png")
    second.painter.layer.fill((20, 10), 0)
    second.wait()
    user.press("Clear the strokes")
    user.press("Clear the strokes")
    user.panel.open_strokes(Path(user.panel.note.value.replace("\u200b", "").split(" in ")[1]))
    assert np.array_equal(user.painter.layer.data, strokes)


def test_a_class_that_lies_on_no_data_does_not_count(new_user):
    user = new_user(write("map.tif"))
    user.painter.layer.brush_size = 1
    user.paint(1, (5, 0))
    user.paint(2, (24, 40))
    assert "where the image has data" in user.wait()
    assert user.press("Save").startswith("Saved strokes.tif in")


def test_a_tilde_is_the_home_folder(user, monkeypatch, tmp_path):
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path / "home"))
    user.panel.folder.line_edit.value = "~/results"
    user.press("Save")
    assert Path("home/results/photo-painted/model.fcl").exists()


def test_a_save_that_fails_as_the_window_closes_is_told(user, monkeypatch, capsys):
    def paint(*_):
        user.panel.folder.value = "photo.png"
        user.panel.save()
        user.painter.finish()
        return user.painter

    monkeypatch.setattr("fastclust.paint.window.paint", paint)
    assert main(["paint", "photo.png"]) == 1
    assert "The last save failed. Cannot save in" in capsys.readouterr().err


def test_a_deleted_layer_comes_back(user):
    strokes = user.painter.layer.data.copy()
    user.viewer.layers.remove("strokes")
    user.painter.pick(1)
    assert np.array_equal(user.viewer.layers["strokes"].data, strokes)


def test_errors_are_messages_and_keep_the_strokes(user, monkeypatch):
    strokes = user.painter.layer.data.copy()
    user.panel.folder.value = "photo.png"
    assert "Choose another folder" in user.press("Save")
    Image.new("L", (5, 5)).save("small.png")
    monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getOpenFileName", lambda *_: ["small.png"])
    assert "it is 5 x 5 pixels" in user.press("Open strokes…")
    assert np.array_equal(user.painter.layer.data, strokes)

    def fail(*_):
        raise MemoryError("No room.")

    monkeypatch.setattr(fastclust.ImageSegmenter, "fit", fail)
    user.paint(1, (2, 40))
    assert user.wait() == "No room."
    user.panel.folder.value = "."
    assert "The strokes are saved" in user.press("Save")
    assert np.array_equal(Image.open("photo-painted/strokes.png"), user.painter.layer.data)


def test_a_backup_that_fails_is_told(new_user, monkeypatch):
    monkeypatch.setenv("FASTCLUST_STROKES", str(write("photo.png")))
    user = new_user("photo.png")
    paint_both(user)
    assert "no backup" in user.panel.note.value
    assert user.painter.result.data.all()


def test_layers_are_channels_and_keep_their_place(new_user):
    user = new_user()
    assert "Select an image" in user.press("Use the selected layers")
    place = {"scale": (2, 0.5, 0.5), "translate": (0, 7, 9)}
    layers = [user.viewer.add_image(STACK + i, name=f"a/{i}", **place) for i in range(2)]
    user.viewer.layers.selection = layers
    user.press("Use the selected layers")
    paint_both(user)
    assert (user.painter.result.data == TRUTH).mean() > 0.98
    assert np.array_equal(user.painter.result.extent.world, layers[0].extent.world)
    user.press("Save")
    assert fastclust.load("a-0-painted/model.fcl").n_channels_ == 2


def test_a_file_that_napari_opened_keeps_its_geometry(new_user):
    import npe2

    npe2.PluginManager.instance().discover()
    user = new_user()
    user.viewer.open(str(write("map.tif")), plugin="napari")
    user.press("Use the selected layers")
    assert user.painter.scene.grid.transform == PLACE["transform"]
    assert [layer.colormap.name for layer in user.viewer.layers[1:4]] == ["blue", "green", "red"]


def test_an_image_past_the_limit_is_refused(new_user):
    user = new_user()
    user.viewer.add_image(np.broadcast_to(np.uint8(0), (900, 500, 500)))
    assert "Paint on a part" in user.press("Use the selected layers")


DRIVER = """
import sys, napari
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication
from fastclust.cli import main

def run(run=napari.run):
    panel = napari.current_viewer().window.dock_widgets["fastclust"]
    panel.painter.layer.paint((44, 60), 300)
    panel.painter.updated.connect(lambda: (panel.save(), QTimer.singleShot(0, QApplication.exit)))
    run()

napari.run = run
sys.exit(main(sys.argv[1:]))
"""


@pytest.mark.skipif(not shutil.which("Xvfb"), reason="napari's canvas needs a screen, from Xvfb")
def test_the_command_opens_a_window_and_finishes_saving_as_it_closes():
    strokes = np.zeros(TRUTH.shape, np.uint16)
    strokes[4:44, 10], strokes[24, 34:52] = 7, 300
    Image.fromarray(strokes).save("marks.png")
    command = ["paint", write("photo.png"), "--labels", "marks.png", "--cutout"]
    server = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp"]
    with subprocess.Popen(server, stdout=subprocess.PIPE, text=True) as screen:
        try:
            names = {"DISPLAY": f":{int(screen.stdout.readline())}", "QT_QPA_PLATFORM": "xcb"}
            names["PYTHONPATH"] = str(Path(fastclust.__file__).parents[1])
            done = subprocess.run(
                [sys.executable, "-c", DRIVER, *command],
                env=os.environ | names, capture_output=True, text=True, timeout=300,
            )  # fmt: skip
        finally:
            screen.terminate()
    assert done.returncode == 0, done.stderr
    assert "photo-painted" in done.stdout
    labels = numbers_in("photo-painted/labels.ome.tif")
    assert labels[[5, 14, 44], [2, 40, 60]].tolist() == [7, 300, 300]
    assert read_image("photo-painted/cutout.png").mask[24, 40]


def test_the_command_says_what_is_wrong_before_a_window_opens(monkeypatch, capsys):
    assert main(["paint", "absent.png"]) == 1
    assert "Cannot read absent.png" in capsys.readouterr().err
    for name in "DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(sys, "platform", "linux")
    assert main(["paint", str(write("photo.png"))]) == 1
    assert "needs a screen" in capsys.readouterr().err


def test_the_manifest_leads_to_the_panel():
    import npe2

    manifest = npe2.PluginManifest.from_file(files("fastclust.paint") / "napari.yaml")
    manifest.validate_imports()
    assert manifest.contributions.widgets[0].command == manifest.contributions.commands[0].id
