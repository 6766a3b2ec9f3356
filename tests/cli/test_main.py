import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from fastclust import _kernels


def modules_after(line):
    command = [sys.executable, "-X", "importtime", "-m", "fastclust", *line.split()]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return {row.rpartition("|")[2].strip() for row in log.splitlines()}


def test_help_imports_nothing_heavy():
    assert "numpy" not in modules_after("--help")


def test_kmeans_on_an_image_skips_scikit_learn(shell):
    Image.fromarray(np.eye(4, dtype=np.uint8)).save("in.png")
    assert "sklearn" not in modules_after("segment in.png -k 2 -o out.png --method kmeans")


@pytest.mark.parametrize(
    "command", ["", "segment", "cluster", "predict", "impute", "appraise", "demo", "info"]
)
def test_help_has_examples(shell, command):
    assert f"examples:\n  fastclust {command}" in shell.text(f"{command} --help")


def test_no_command_is_an_error(shell):
    assert "--help" in shell.error("")


def test_demo(shell):
    assert "640 x 427 pixels into 6 classes in" in shell.text("demo")
    with Image.open("fastclust-demo.png") as image:
        assert np.unique(image).tolist() == [1, 2, 3, 4, 5, 6]


def test_a_closed_pipe_ends_a_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        command = [sys.executable, "-m", "fastclust", "info"]
        result = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE)
    assert (result.returncode, result.stderr) == (141, b"")


@pytest.mark.skipif(os.name != "nt", reason="other shells expand wildcards themselves")
def test_wildcards_name_images(shell):
    for name in ("[1] a.png", "[1] b.png", "c.png"):
        Image.fromarray(np.eye(4, dtype=np.uint8)).convert("RGB").save(name)
    shell.text("segment -k 2 -o out --method kmeans", "[1] *.png")
    assert sorted(os.listdir("out")) == ["[1] a.png", "[1] b.png"]


def test_info(shell):
    assert _kernels.current_isa() in shell.text("info")
    assert _kernels.current_isa() in shell.json("info").values()
