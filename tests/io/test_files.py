import os

import pytest

from fastclust.io import files
from fastclust.io.files import atomic_output, check_outputs

needs_links = pytest.mark.skipif(os.name == "nt", reason="needs symbolic links")
needs_windows = pytest.mark.skipif(os.name != "nt", reason="only Windows refuses this")


def write_and_fail(path):
    with atomic_output(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt


def test_a_write_that_breaks_off_leaves_the_old_file(tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_and_fail(tmp_path / "out")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(os.name == "nt", reason="needs a FIFO")
def test_a_pipe_is_left_alone(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="not a regular file"), atomic_output(tmp_path / "pipe"):
        pass
    assert (tmp_path / "pipe").is_fifo()


@needs_links
def test_a_replaced_file_keeps_its_permissions_and_links(tmp_path):
    (tmp_path / "real").touch(mode=0o600)
    (tmp_path / "link").symlink_to("real")
    with atomic_output(tmp_path / "link") as draft:
        draft.write_text("new")
    assert (tmp_path / "real").read_text() == "new"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("names", "reason"),
    [
        (["input"], "it is an input"),
        (["twin"], "it is an input"),
        pytest.param(["link"], "it is an input", marks=needs_links),
        pytest.param(["at 12:30.csv"], "Windows allows none", marks=needs_windows),
        pytest.param(["nul"], "not a regular file", marks=needs_windows),
        (["."], "not a regular file"),
        (["missing/out"], "folder does not exist"),
        (["out", "./out"], "two outputs"),
    ],
)
def test_bad_outputs_are_refused(tmp_path, names, reason):
    (tmp_path / "input").touch()
    (tmp_path / "twin").hardlink_to(tmp_path / "input")
    if names == ["link"]:
        (tmp_path / "link").symlink_to("input")
    with pytest.raises(ValueError, match=reason):
        check_outputs([tmp_path / name for name in names], [tmp_path / "input"])


def test_outputs_that_differ_only_in_case_would_be_one_file(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_IGNORES_CASE", True)
    with pytest.raises(ValueError, match="two outputs"):
        check_outputs([tmp_path / "cell.png", tmp_path / "Cell.png"])


def test_files_are_told_apart_on_a_drive_that_does_not_number_them(tmp_path, monkeypatch):
    source, output = tmp_path / "input", tmp_path / "output"
    source.touch()
    output.touch()
    unnumbered = os.stat_result([source.stat().st_mode, *[0] * 9])
    monkeypatch.setattr(files.Path, "stat", lambda *_, **__: unnumbered)
    check_outputs([output], [source])
    with pytest.raises(ValueError, match="it is an input"):
        check_outputs([source], [source])


@needs_windows
def test_an_output_that_is_open_elsewhere_is_refused_before_the_work(tmp_path):
    (tmp_path / "out").write_text("old")
    check_outputs([tmp_path / "out"])
    with open(tmp_path / "out"), pytest.raises(ValueError, match="a program has it open"):
        check_outputs([tmp_path / "out"])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
