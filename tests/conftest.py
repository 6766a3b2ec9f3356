import os
from pathlib import Path

import numpy as np
import pytest

from fastclust import _kernels

os.environ.setdefault("MPLBACKEND", "Agg")  # on a desktop, plots would open windows


@pytest.fixture(params=_kernels.available_isas())
def isa(request):
    """Run a test once for each instruction set that is built and that this machine has."""
    default = _kernels.current_isa()
    _kernels.use_isa(request.param)
    yield request.param
    _kernels.use_isa(default)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def data_dir():
    """The folder of public data sets. Tests that need it are skipped without FASTCLUST_DATA."""
    if not os.environ.get("FASTCLUST_DATA"):
        pytest.skip("FASTCLUST_DATA is not set")
    return Path(os.environ["FASTCLUST_DATA"])


@pytest.fixture
def small_blocks(monkeypatch):
    """Treat small images as too large for memory."""
    monkeypatch.setattr("fastclust.image.data.source.LARGE_PIXELS", 5000)
    monkeypatch.setattr("fastclust.image.data.source.BLOCK_BYTES", 1 << 18)
    monkeypatch.setattr("fastclust.image.data.source.BLOCK_UNIT", 64)
    monkeypatch.setattr("fastclust._core.data.scratch.HEAP_BYTES", 1000)


@pytest.fixture
def small_batches(monkeypatch):
    """Give a function after which tables are read some cells at a time, and kept on disk."""

    def shrink(n_cells):
        monkeypatch.setattr("fastclust.io.tables.table.BATCH_CELLS", n_cells)
        monkeypatch.setattr("fastclust.io.tables.table._WIDEST_BATCH", 1)
        monkeypatch.setattr("fastclust.io.tables.read.KEPT_BYTES", 0)
        monkeypatch.setattr("fastclust._core.data.scratch.HEAP_BYTES", 8 * n_cells)

    return shrink
