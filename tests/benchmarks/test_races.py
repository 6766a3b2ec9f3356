"""The verdicts of the peer run, and the judges and data behind them."""

import importlib.util
import sys
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def load(monkeypatch):
    """Import from the checkout's `benchmarks`, a name that this folder of tests also has."""
    root = Path(__file__).parents[2]
    spec = importlib.util.spec_from_file_location("bench", root / "benchmarks" / "__init__.py")
    monkeypatch.setitem(sys.modules, "bench", importlib.util.module_from_spec(spec))
    return lambda name: importlib.import_module(f"bench.{name}")


@pytest.mark.parametrize(
    ("figures", "ratio", "verdict"),
    [
        ({"fastclust": (1, 5), "slow": (9, 5), "quick": (3, 6)}, "3.00x", "met"),
        ({"fastclust": (2, 5), "slow": (9, 5), "quick": (3, 5)}, "1.50x", "missed: speed"),
        ({"fastclust": (1, 5), "slow": (9, 4), "quick": (3, 5)}, "3.00x", "missed: worse (slow)"),
        ({"fastclust": (1, 5), "slow": (9, 5), "quick": None}, "9.00x", "met without quick"),
        ({"fastclust": None, "slow": (9, 5)}, "", "failed: crashed"),
        (
            {"fastclust": (2, 5), "fastclust lloyd": (1, 5), "slow": (8, 5)},
            "4.00x",
            "missed: fastclust lloyd is 2.00x faster",
        ),
    ],
)
def test_verdict(load, monkeypatch, figures, ratio, verdict):
    cases = load("peers.cases")

    def measure(self, name, inputs, budget):
        if figures[name] is None:
            raise cases.Failed("crashed")
        return cases.Timing(*figures[name], "")

    def check(ours, theirs):
        return "worse" if ours > theirs else None

    monkeypatch.setattr(cases, "in_child", lambda job: job())
    monkeypatch.setattr(cases.Race, "measure", measure)
    line = cases.Race("X1", "case", 2, tuple, figures, None, check).run(lambda name: True, 0)
    assert (line.ratio, line.verdict) == (ratio, verdict)


def test_label_check_allows_only_a_peers_near_ties(load):
    check = load("peers.rows.nearest").check
    X, centers = np.array([[10.0], [10.5000001]]), np.array([[10.0], [11.0]])
    right, near_tie, wrong = np.array([[0, 1], [0, 0], [1, 1]])
    assert check(right, near_tie, X, centers) is None
    assert "farther" in check(near_tie, right, X, centers)
    assert "more than a near-tie" in check(right, wrong, X, centers)


def test_judges(load):
    quality = load("workloads.quality")
    truth = np.array([[0.0], [10.0], [20.0]])
    labels, inertia = quality.assign(np.array([[1.0], [18.0]]), truth)
    assert (labels.tolist(), inertia) == ([0, 2], 5)
    assert quality.finds_every_cluster(truth[::-1] + 1, truth)
    assert not quality.finds_every_cluster(np.array([[-1.0], [1.0], [16.0]]), truth)


def test_sweep_slices_cover_every_value_of_the_grid(load):
    sweep = load("peers.sweep")
    points = sweep.covering_points(seed=0)
    assert sorted(p for i in "123" for p in points[sweep.parse_slice(f"{i}/3")]) == points
    axes = [sweep.ROWS, sweep.FEATURES, sweep.CLUSTERS, sweep.SPREADS, sweep.DTYPES]
    assert [set(values) for values in zip(*points, strict=True)] == [set(axis) for axis in axes]


def test_requirements_are_read_without_importing_the_rows(load):
    assert "superkmeans" in load("peers.environment").requirements()


def test_the_peers_environment_can_run_our_commands(load):
    ours = load("peers.environment").requirements()[0]
    assert "pyarrow" in ours
    assert "rasterio" in ours
