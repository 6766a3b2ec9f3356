import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from PIL import Image
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastclust

TRUTH = np.arange(60) % 3
NOISE = np.random.default_rng(0).normal(size=(60, 3))
# The groups show only in the columns with small numbers.
FRAME = pd.DataFrame(
    {
        "id": [f"{number:04}" for number in np.arange(60) * 37],
        "note": ['a, "b"', "=1+1", "né"] * 20,
        "length_m": [f"{x:.4f}" for x in TRUTH * 0.01 + NOISE[:, 0] * 0.0005],
        "width_m": [f"{x:.4f}" for x in (TRUTH == 1) * 0.02 + NOISE[:, 1] * 0.0005],
        "mass_g": (5000 + TRUTH * 400 + NOISE[:, 2] * 300).astype(int),
    }
)
USED = ["length_m", "width_m", "mass_g"]


@pytest.fixture(autouse=True)
def table(shell):
    FRAME.to_csv("in.csv", index=False)


def clusters(path="out.csv"):
    return pd.read_csv(path)["cluster"]


def test_rows_come_back_intact_with_their_cluster(shell):
    facts = shell.json("cluster in.csv -k 3 -o out.csv")
    lines = Path("out.csv").read_text().splitlines()
    assert [line.rpartition(",")[0] for line in lines] == Path("in.csv").read_text().splitlines()
    assert adjusted_rand_score(TRUTH, clusters()) == 1
    assert facts["columns"] == USED
    assert facts["passed_through"] == {"id": "identifier", "note": "text"}
    means = pd.read_csv("out.csv").groupby("cluster")[USED].mean()
    for found in facts["clusters"]:
        assert found["size"] == 20
        assert found["center"] == pytest.approx(means.loc[found["cluster"]].to_dict())


def test_without_scaling_the_largest_unit_decides(shell):
    shell.text("cluster in.csv -k 3 -o out.csv --no-scale")
    assert np.count_nonzero(np.diff(clusters()[FRAME["mass_g"].argsort()])) == 2


def test_missing_values(shell):
    frame = FRAME.copy()
    frame.loc[0, USED[:2]], frame.loc[1, "length_m"] = "NA", ""
    frame.drop(columns="mass_g").to_csv("in.csv", index=False)
    assert "No cluster for 1 row" in shell.text("cluster in.csv -k 3 -o out.csv")
    assert np.isnan(clusters()[0])
    assert adjusted_rand_score(TRUTH[1:], clusters()[1:]) == 1


def test_an_earlier_result_is_neither_used_nor_overwritten(shell):
    shell.text("cluster in.csv -k 3 -o out.csv")
    facts = shell.json("cluster out.csv -k 2 -o again.csv")
    assert (facts["columns"], facts["added"]) == (USED, ["cluster_2"])


def test_parquet_and_npy(shell):
    shell.text("cluster in.csv -k 3 -o out.parquet")
    typed = pl.read_parquet("out.parquet")
    assert typed.dtypes == [pl.String, pl.String, pl.Float64, pl.Float64, pl.Int64, pl.Int32]
    np.save("in.npy", typed[USED].to_numpy())
    shell.text("cluster in.npy -k 3 -o out.npy")
    assert np.array_equal(np.load("out.npy"), typed[[*USED, "cluster"]].to_numpy())


def test_a_pipe_gives_the_same_rows_and_keeps_the_summary_apart(shell):
    shell.text("cluster in.csv -k 3 -o out.csv")
    command = [sys.executable, "-X", "importtime", "-m", "fastclust", "cluster", "-", "-k3", "-o-"]
    done = subprocess.run(command, input=Path("in.csv").read_bytes(), capture_output=True)
    assert done.stdout == Path("out.csv").read_bytes()
    assert b"Read 60 rows" in done.stderr
    assert b"sklearn" not in done.stderr


@pytest.mark.parametrize("scale", ["", "--no-scale"])
def test_a_saved_model_takes_the_users_units_in_any_column_order(shell, scale):
    fitted = shell.json(f"cluster in.csv -k 3 -o out.csv --save model.fcl {scale}")
    FRAME.iloc[:, ::-1].rename(columns=str.upper).to_csv("new.tsv", sep="\t", index=False)
    facts = shell.json("predict model.fcl new.tsv -o new.csv")
    assert clusters("new.csv").equals(clusters())
    assert list(facts["clusters"][0]["center"].values()) == pytest.approx(
        list(fitted["clusters"][0]["center"].values())
    )
    assert list(fastclust.load("model.fcl").predict(FRAME[USED].astype(float))) == list(clusters())
    shell.text(f"cluster in.csv -k 3 -o unsaved.csv {scale}")
    assert clusters("unsaved.csv").equals(clusters())


def test_a_model_from_python_needs_as_many_columns(shell):
    model = fastclust.KMeans(2, random_state=0).fit(FRAME[USED[:2]].to_numpy(float))
    fastclust.save(model, "model.fcl")
    assert "takes 2 columns, but got 3" in shell.error("predict model.fcl in.csv -o out.csv")
    shell.text("predict model.fcl in.csv -o out.csv --exclude mass_g")
    assert list(clusters()) == list(model.labels_)


def test_plot(shell):
    shell.text("cluster in.csv -k 3 -o out.csv --plot plot.png")
    with Image.open("plot.png") as image:
        assert (0x59, 0xA1, 0x4F) in {colour for _, colour in image.convert("RGB").getcolors(10**6)}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cluster in.csv -k 61 -o out.csv", "smaller -k"),
        ("cluster in.csv -k 3 -o in.csv", "it is an input"),
        ("cluster in.csv -k 3 -o out.csv --save in.csv", "it is an input"),
        ("cluster in.csv -k 3 -o out.doc", "ends in .csv"),
        ("cluster in.csv -k 3 -o out.npy", "cannot hold the column 'id'"),
        ("cluster in.csv -k 3 -o out.csv --exclude height", "no column 'height'"),
        ("cluster in.csv -k 3 -o out.csv --encoding elvish", "such as cp1252"),
        ("predict in.csv in.csv -o out.csv", "not a model"),
    ],
)
def test_errors_take_one_line(shell, line, message):
    assert message in shell.error(line)


@pytest.mark.parametrize(("module", "extra"), [("polars", "tables"), ("matplotlib", "plot")])
def test_a_missing_extra_is_named_before_any_work(shell, monkeypatch, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    assert f'pip install ".[{extra}]"' in shell.error("cluster in.csv -k 3 -o out.csv --plot p.png")


def test_penguins(shell, public_data):
    facts = shell.json("cluster -k 3 -o out.csv", public_data / "tables/penguins.csv")
    assert (facts["passed_through"]["year"], facts["unassigned"]) == ("date", 2)
    result = pd.read_csv("out.csv").dropna(subset="cluster")
    assert adjusted_rand_score(result["species"], result["cluster"]) > 0.78


@pytest.mark.parametrize("method", ["fcm", "gmm", "som", "som --hexagonal --shape 4x5", "adaptive"])
def test_each_method_finds_the_groups_and_predicts_them_again(shell, method):
    facts = shell.json(f"cluster in.csv -k 3 -o out.csv --save model.fcl --method {method}")
    assert adjusted_rand_score(TRUTH, clusters()) > 0.9
    masses = sorted(found["center"]["mass_g"] for found in facts["clusters"])
    assert masses == pytest.approx(FRAME["mass_g"].groupby(TRUTH).mean().tolist(), rel=0.02)
    shell.text("predict model.fcl in.csv -o again.csv")
    assert Path("again.csv").read_bytes() == Path("out.csv").read_bytes()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("scaler", [StandardScaler(), StandardScaler(with_mean=False), None])
def test_predict_agrees_with_the_estimator(shell, metric, scaler):
    X, model = FRAME[USED].astype(float), fastclust.KMeans(7, metric=metric, random_state=0)
    model = (make_pipeline(scaler, model) if scaler else model).fit(X)
    fastclust.save(model, "model.fcl")
    shell.text("predict model.fcl in.csv -o out.csv")
    assert list(clusters()) == list(model.predict(X))


def test_a_map_without_k_gives_units(shell):
    facts = shell.json("cluster in.csv -o out.csv --method som --shape 2x3 --plot map.svg")
    assert [found["size"] for found in facts["clusters"]] == np.bincount(
        clusters(), minlength=6
    ).tolist()
    assert (len(facts["clusters"]), facts["added"]) == (6, ["cluster"])
    assert "U-matrix" in Path("map.svg").read_text()


def test_a_mixture_parts_long_clusters_and_counts_them(shell, rng):
    truth = rng.random(600) < 0.7
    along, across = rng.normal(size=600), rng.normal(size=600) / 10 + truth
    pd.DataFrame({"a": along + across, "b": along - across}).to_csv("long.csv", index=False)
    facts = shell.json("cluster long.csv -o out.csv --method gmm")
    assert list(clusters()) == list(~truth)
    assert (min(facts["bics"], key=facts["bics"].get), facts["certain"]) == ("2", 1)


@pytest.mark.parametrize("method", ["fcm", "gmm"])
def test_memberships(shell, method):
    shell.text(f"cluster in.csv -k 3 -o out.csv --method {method} --memberships --save model.fcl")
    shares = pd.read_csv("out.csv").filter(like="membership_").to_numpy()
    assert shares.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert list(shares.argmax(axis=1)) == list(clusters())
    shell.text("predict model.fcl in.csv -o again.csv --memberships")
    assert Path("again.csv").read_bytes() == Path("out.csv").read_bytes()
    assert "needs --method fcm" in shell.error("cluster in.csv -k 3 -o b.csv --memberships")


def test_a_classifier_predicts_its_classes(shell):
    names = np.array(["low", "mid", "high"])[TRUTH]
    fastclust.save(fastclust.LVQ(random_state=0).fit(FRAME[USED[:2]].astype(float), names), "m.fcl")
    shell.text("predict m.fcl in.csv -o out.csv")
    assert list(pd.read_csv("out.csv")["class"]) == list(names)


@pytest.mark.parametrize("method", ["kmeans", "fcm"])
def test_k_is_chosen_when_not_given(shell, method):
    facts = shell.json(f"cluster in.csv -o out.csv --method {method} --exclude mass_g --plot k.svg")
    assert max(facts["scores"], key=facts["scores"].get) == "3"
    assert adjusted_rand_score(TRUTH, clusters()) == 1
    assert "Best: k = 3" in Path("k.svg").read_text()


def test_a_row_with_no_values_gets_no_class(shell):
    fastclust.save(fastclust.GaussianBayes().fit(FRAME[USED[:2]].astype(float), TRUTH), "m.fcl")
    Path("new.csv").write_text("name,length_m,width_m\na,0.02,0\nb,NA,\nc,0.01,0.02\n")
    assert shell.json("predict m.fcl new.csv -o out.csv --memberships")["unassigned"] == 1
    result = pl.read_csv("out.csv")
    assert result["class"].to_list() == [2, None, 1]
    assert result["membership_2"].to_list() == [1, None, 0]


def test_predict_refuses_totals_and_unfitted_models(shell):
    shell.text("cluster in.csv -k 3 -o out.csv --save model.fcl")
    Path("in.csv").write_bytes(Path("in.csv").read_bytes() + b",Total,7,9,324000\n")
    assert "--skip-last 1" in shell.error("predict model.fcl in.csv -o again.csv")
    shell.text("predict model.fcl in.csv -o again.csv --skip-last 1")
    assert Path("again.csv").read_bytes() == Path("out.csv").read_bytes()
    fastclust.save(fastclust.KMeans(), "model.fcl")
    assert "KMeans is not fitted" in shell.error("predict model.fcl in.csv -o again.csv")


def test_adaptive_is_not_misled_by_a_file_sorted_by_class(shell, public_data):
    shell.text("cluster -k 3 -o out.csv --method adaptive", public_data / "tables/penguins.csv")
    result = pd.read_csv("out.csv").dropna(subset="cluster")
    assert adjusted_rand_score(result["species"], result["cluster"]) > 0.75
