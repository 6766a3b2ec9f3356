"""Tables too large for memory, with the limits lowered so that small ones count."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import adjusted_rand_score

import fastclust

RNG = np.random.default_rng(0)
TRUTH = RNG.integers(3, size=300)
X = (TRUTH[:, None] * [10, 500, -3] + RNG.normal(size=(300, 3)) * [1, 40, 0.2]).round(2)
X[:, 1] = X[:, 1].round()
X[100:140], X[250, 1] = np.nan, np.nan
FRAME = pl.DataFrame(X, ["a", "b", "c"]).fill_nan(None).cast({"b": pl.Int64})
FRAME = FRAME.with_columns(
    serial_no=RNG.permutation(900)[:300],
    note=pl.Series(['a, "b"', "two\nlines", "né"] * 100),
    zip=pl.Series(["12345"] * 299 + ["01234"]),
)


@pytest.fixture(autouse=True)
def files(shell):
    FRAME.write_csv("in.csv")
    FRAME.write_parquet("in.parquet", row_group_size=70)
    Path("utf16.csv").write_bytes(FRAME.write_csv().encode("utf-16"))
    np.save("in.npy", X.astype("f4"))
    pl.DataFrame({"b": FRAME["b"]}).write_parquet("whole.parquet")
    seen, names = ~np.isnan(X).any(axis=1), np.array(["low", "mid", "high"])
    fastclust.save(fastclust.GaussianBayes().fit(X[seen], names[TRUTH[seen]]), "bayes.fcl")


@pytest.mark.parametrize(
    ("line", "suffix"),
    [
        ("cluster in.csv -k 3", ".csv"),
        ("cluster in.csv -k 3", ".parquet"),
        ("cluster utf16.csv --encoding utf-16", ".tsv"),
        ("cluster in.parquet -k 3 --method fcm --memberships", ".parquet"),
        ("cluster in.parquet -k 3 --method som --shape 3x3", ".csv"),
        ("cluster in.npy -k 3 --method adaptive", ".npy"),
        ("cluster whole.parquet -k 3", ".npy"),
        ("impute in.csv", ".csv"),
        ("impute in.csv", ".parquet"),
        ("impute in.parquet", ".parquet"),
        ("predict bayes.fcl in.csv --memberships", ".csv"),
        ("predict bayes.fcl in.parquet --memberships", ".parquet"),
    ],
)
def test_batches_give_the_result_of_the_whole_table(shell, small_batches, line, suffix):
    whole = shell.text(f"{line} -o out{suffix}")
    expected = Path(f"out{suffix}").rename(f"expected{suffix}")
    small_batches(60)
    assert shell.text(f"{line} -o out{suffix}") == whole
    if suffix == ".parquet":
        assert_frame_equal(pl.read_parquet("out.parquet"), pl.read_parquet(expected))
    else:
        assert Path(f"out{suffix}").read_bytes() == expected.read_bytes()


@pytest.mark.parametrize("method", ["kmeans", "fcm", "som"])
def test_values_on_disk_are_fitted_in_blocks(shell, small_batches, monkeypatch, method):
    small_batches(200)
    monkeypatch.setattr("fastclust._core.chunked.opening.WHOLE_ROWS", 10)
    monkeypatch.setattr("fastclust._core.chunked.blocks.BLOCK_ROWS", 70)
    shell.text(f"cluster in.csv -k 3 --method {method} -o quick.csv")
    shell.text(f"cluster in.csv -k 3 --method {method} -o out.csv --save m.fcl --plot p.png")
    shell.text("predict m.fcl in.csv -o again.csv")
    assert Path("again.csv").read_bytes() == Path("out.csv").read_bytes()
    assert Path("quick.csv").read_bytes() == Path("out.csv").read_bytes()
    found = pl.read_csv("out.csv").with_columns(truth=TRUTH).drop_nulls("cluster")
    assert (len(found), adjusted_rand_score(found["truth"], found["cluster"])) == (260, 1)


@pytest.mark.skipif(os.name == "nt", reason="Windows ends a process without telling it")
def test_a_terminated_command_leaves_no_copy_of_its_input(tmp_path):
    command = [sys.executable, "-m", "fastclust", "cluster", "-", "-o", tmp_path / "out.csv"]
    (folder := tmp_path / "temporary").mkdir()
    environment = os.environ | {"TMPDIR": str(folder)}
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment) as process:
        process.stdin.write(b"1,2\n" * 500_000)  # more than a pipe holds, so the copy has begun
        process.stdin.flush()
        assert list(folder.iterdir())
        process.terminate()
        process.stdin.close()
        assert process.wait(30) == 130
    assert not list(folder.iterdir())
