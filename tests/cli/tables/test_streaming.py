import io
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import fastclust
from fastclust.cli.tables import streaming

RNG = np.random.default_rng(0)
TRUTH = RNG.integers(3, size=400)
FRAME = pd.DataFrame(
    {
        "n": np.arange(400),
        "note": [None, 'two\n"lines"', "é", "a,b"] * 100,
        "small": (TRUTH + RNG.normal(0, 0.05, 400)) * 0.001,
        "large": ((TRUTH == 1) + RNG.normal(0, 0.05, 400)) * 1000,
    }
).round(6)
FRAME.loc[0, "large"] = np.nan
CODED = FRAME.assign(large=FRAME["large"].mask(FRAME["n"] % 9 == 5, -999))
TEXT = FRAME.to_csv(index=False)
COMMAND = "cluster - -k 3 --method adaptive"


class Trickle(io.BytesIO):
    def __init__(self, content, step):
        super().__init__(content)
        self.step = step

    def seekable(self):
        return False

    def peek(self):
        return self.getvalue()

    def read1(self, size):
        return super().read1(self.step)


@pytest.fixture
def feed(shell, monkeypatch):
    monkeypatch.setattr(streaming, "WARM_UP_ROWS", 64)

    def feed(content, step=10**6):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(Trickle(content, step)))

    return feed


def test_how_the_stream_is_cut_makes_no_difference(shell, feed):
    feed(TEXT.encode())
    facts = shell.json(COMMAND, "-o", "whole.csv", "--save", "model.fcl", "--plot", "plot.svg")
    feed(TEXT.encode(), step=77)
    shell.text(COMMAND, "-o", "cut.csv")
    assert Path("cut.csv").read_bytes() == Path("whole.csv").read_bytes()
    result = pd.read_csv("whole.csv")
    assert result.drop(columns="cluster").equals(FRAME)
    assert (facts["rows"], facts["columns"]) == (400, ["small", "large"])
    assert adjusted_rand_score(TRUTH[100:], result["cluster"][100:]) == 1
    labels = fastclust.load("model.fcl").predict(FRAME[["small", "large"]])
    assert list(labels[100:]) == list(result["cluster"][100:])


@pytest.mark.parametrize("command", [COMMAND, "impute -"])
def test_json_lines_are_answered_as_csv_is(shell, feed, command):
    feed(TEXT.encode())
    shell.text(command, "-o", "expected.csv")
    lines = FRAME.to_json(orient="records", lines=True)
    feed((lines + '\n{"n": 4\n{"new": 1}\n').encode(), step=5000)
    status, _, errors = shell.run(command, "-o", "out.csv")
    assert status == 1
    assert "line 402 is not a JSON object" in errors
    assert "line 403 has a key 'new'" in errors
    result = pd.read_csv("out.csv")
    assert result[:400].astype({"n": int}).equals(pd.read_csv("expected.csv").astype(
        {name: float for name in result if name == "cluster"}
    ))  # fmt: skip
    assert list(result["n"][400:]) == ['{"n": 4', '{"new": 1}']


def test_utf_16_gets_one_byte_order_mark(shell, feed):
    feed(TEXT.encode("utf-16"), step=4001)
    shell.text(COMMAND, "-o", "out.csv", "--encoding", "utf-16")
    assert pd.read_csv("out.csv", encoding="utf-16").drop(columns="cluster").equals(FRAME)


BAD_LINES = {
    "7,a,0.001,lost": "has 'lost' in column 'large'",
    "7,a,inf,1": "has inf in column 'small'",
    "7,a,2": "has 3 cells where the table has 4",
    "7,a,2,3,4": "has 5 cells",
    '7,"a,2,3': "has a quote that is never closed",
    "n,note,small,large": "repeats the header",
}
PLAIN = FRAME.assign(note="é").to_csv(index=False).splitlines()[:121]


@pytest.mark.parametrize("command", [COMMAND, "predict m.fcl -", "impute -"])
def test_bad_lines_are_named_and_passed_through_and_change_nothing(shell, feed, command):
    feed("\n".join(PLAIN).encode())
    shell.text(COMMAND, "-o", "first.csv", "--save", "m.fcl")
    feed("\n".join(PLAIN).encode())
    shell.text(command, "-o", "clean.csv")
    lines = PLAIN.copy()
    for place, line in zip(range(70, 120, 9), BAD_LINES, strict=True):
        lines.insert(place, line)
    for step in 10**6, 150:
        feed("\n".join([*lines, "7,a"]).encode(), step)
        status, _, err = shell.run(command, "-o", "out.csv")
        written = Path("out.csv").read_text().splitlines()
        for line, why in reversed(BAD_LINES.items()):
            assert f"line {lines.index(line, 1) + 1} {why}" in err
            assert written.pop(lines.index(line, 1)).rstrip(",") == line
        assert written[:-1] == Path("clean.csv").read_text().splitlines()
        assert (status, "7 lines could not be read" in err) == (1, True)


def test_a_bad_line_among_the_first_and_a_stray_byte(shell, feed):
    content = "\n".join([*PLAIN[:4], "3,a,ERR,1", *PLAIN[4:]]).encode() + b"\n7,\xe9,0,0\n"
    feed(content, 500)
    assert shell.run(COMMAND, "-o", "out.csv", "--save", "m.fcl")[0] == 1
    written = Path("out.csv").read_bytes().splitlines()
    assert (written[4], written[-1][:-1]) == (b"3,a,ERR,1,", b"7,\xe9,0,0,")


@pytest.mark.parametrize(
    ("text", "message"), [("x,y\n", "no rows"), ("", "no rows"), ("x,y\na,b\n", "No column holds")]
)
def test_a_stream_with_nothing_to_learn_is_an_error(shell, feed, text, message):
    feed(text.encode())
    assert message in shell.run(COMMAND, "-o", "out.csv")[2]


def test_a_column_that_starts_late_is_named(shell, feed):
    feed(("x,y\n" + "1.5,\n" * 99 + "1.5,2\n").encode())
    status, _, err = shell.run(COMMAND, "-o", "out.csv")
    assert (status, "'y' has its first number after row 64" in err) == (0, True)


def test_an_error_keeps_the_rows_and_the_model(shell, feed, monkeypatch):
    monkeypatch.setattr("fastclust.io.tables.pipes.LONGEST_ROW", 900)
    feed("\n".join([*PLAIN, "x" * 2000]).encode(), 500)
    assert "a line is over" in shell.run(COMMAND, "-o", "out.csv", "--save", "m.fcl")[2]
    assert len(pd.read_csv("out.csv")) == 120
    assert fastclust.load("m.fcl")[-1].n_clusters == 3


def resume(shell, feed, command, *options):
    """Stop after 300 rows of CODED, and return the last column for the other 100."""
    feed(CODED[:300].to_csv(index=False).encode())
    shell.text(command, *options, "--na=-999", "-o", "out.csv", "--save", "m.fcl")
    feed(CODED[300:].to_csv(index=False).encode())
    shell.text(command, "-o", "out.csv", "--resume", "m.fcl", "--save", "m.fcl")
    return list(pd.read_csv("out.csv").iloc[-100:, -1])


def test_clustering_resumes_from_its_model(shell, feed):
    feed(CODED.to_csv(index=False).encode())
    shell.text(COMMAND, "--na=-999", "-o", "whole.csv")
    whole = pd.read_csv("whole.csv").iloc[300:, -1]
    assert resume(shell, feed, "cluster - --method adaptive", "-k3") == list(whole)


def test_filling_resumes_from_its_model(shell, feed):
    # A saved model holds no rows, so it takes in its last ones sooner than an unbroken stream does.
    X = CODED[["small", "large"]].replace(-999, np.nan).to_numpy()
    fastclust.save(fastclust.OnlineImputer().partial_fit(X[:300]), "expected.fcl")
    expected = fastclust.load("expected.fcl").partial_fit_transform(X[300:])[:, 1]
    assert resume(shell, feed, "impute -") == pytest.approx(list(expected), abs=1e-3, rel=1e-3)


def test_a_checkpoint_is_saved_while_the_pipe_is_idle(shell, feed, monkeypatch):
    monkeypatch.setattr(streaming, "CHECKPOINT_SECONDS", 0.01)
    feed(b"")
    chunks = [TEXT.encode()]

    def read1(_):
        while not chunks and not Path("m.fcl").exists():
            time.sleep(0.01)
        return chunks.pop() if chunks else b""

    sys.stdin.buffer.read1 = read1
    assert shell.json(COMMAND, "-o", "out.csv", "--save", "m.fcl")["rows"] == 400


@pytest.mark.parametrize(
    "ending", [None] if sys.platform == "win32" else [signal.SIGINT, signal.SIGTERM]
)
def test_each_row_is_answered_before_the_next_and_an_interrupt_saves(shell, ending):
    command = [sys.executable, "-m", "fastclust", *COMMAND.split(), "-o-", "--save", "model.fcl"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    unblock = ending and (lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    with subprocess.Popen(command, bufsize=0, preexec_fn=unblock, **pipes) as process:
        process.stdin.write(b"x,y\n0,0\n")
        assert process.stdout.readline() == b"x,y,cluster\n"
        assert process.stdout.readline() == b"0,0,0\n"
        for row in (b"9,9", b"5,", b"2,7"):
            process.stdin.write(row + b"\n")
            assert process.stdout.readline().startswith(row + b",")
        if ending:
            process.send_signal(ending)
        else:  # Windows cannot send Ctrl-C to a single process.
            process.stdin.close()
        assert process.wait(30) == 0
    assert list(fastclust.load("model.fcl").feature_names_in_) == ["x", "y"]
