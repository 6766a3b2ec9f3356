import json
import os
from pathlib import Path

import pytest

from fastclust.cli import main


class Shell:
    """Runs command lines, split at spaces, in an empty folder."""

    def __init__(self, capture):
        self.capture = capture

    def run(self, line, *more):
        try:
            status = main([*line.split(), *map(str, more)])
        except SystemExit as stop:
            status = stop.code
        return status, *self.capture.readouterr()

    def text(self, line, *more):
        status, out, err = self.run(line, *more)
        assert (status, err) == (0, "")
        return out

    def json(self, line, *more):
        return json.loads(self.text(line, *more, "--json"))

    def error(self, line, *more):
        before = set(os.listdir())
        status, out, err = self.run(line, *more)
        assert status != 0
        assert (out, err.count("\n"), set(os.listdir())) == ("", 1, before)
        assert err.startswith("fastclust: error: ")
        return err


@pytest.fixture
def shell(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    return Shell(capfd)


@pytest.fixture
def public_data():
    if "FASTCLUST_DATA" not in os.environ:
        pytest.skip("FASTCLUST_DATA is not set")
    return Path(os.environ["FASTCLUST_DATA"])
