"""What ``cluster`` and ``predict`` say of a table, and the report."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.metrics import adjusted_rand_score

import fastclust

TRUTH = np.repeat([0, 1, 2], [150, 100, 50])


@pytest.fixture(autouse=True)
def shop(shell, rng):
    frame = pd.DataFrame(
        {
            "who": [f"c{i}" for i in range(300)],
            "plan": np.array(["None", "plus", "max"])[TRUTH],
            "visits": rng.normal(np.array([10, 30, 20])[TRUTH]).round(2),
            "spend": rng.lognormal(np.array([3, 3, 6])[TRUTH], 0.3).round(2),
            "churn": np.where((TRUTH == 0) & (np.arange(300) % 2 == 0), "yes", "no"),
        }
    )
    frame.to_csv("in.csv", index=False)
    return frame


def clusters():
    return pd.read_csv("out.csv")["cluster"]


def test_the_default_answer(shell, shop):
    facts = shell.json("cluster in.csv -o out.csv")
    assert_array_equal(clusters(), TRUTH)  # largest first
    assert (facts["structure"], facts["columns"]) == ("clear", ["visits", "spend"])
    first = facts["clusters"][0]
    assert (first["stability"], first["traits"][0]["column"]) == (1, "visits")
    assert first["traits"][0]["value"] == pytest.approx(shop["visits"][:150].median())
    assert [t["value"] for t in first["other_traits"] if t["column"] == "churn"] == [0.5]
    assert "plan, churn too, pass --categorical" in shell.text("cluster in.csv -k 3 -o out.csv")


def test_an_excluded_outcome_is_shown_however_many_columns_tell_more(shell, shop, rng):
    telling = {f"t{j}": np.where(rng.random(300) < TRUTH / 2, "a", "b") for j in range(10)}
    shop.assign(**telling, left=rng.choice(["yes", "no"], 300)).to_csv("in.csv", index=False)
    assert "left: " in shell.text("cluster in.csv -k 3 -o out.csv --exclude left --report r.html")
    assert Path("r.html").read_text("utf-8").partition("Side by side")[0].count(">left: ") == 3


def test_clusters_of_embeddings_are_named_after_a_typical_row(shell, shop, rng):
    vectors = rng.normal(size=(3, 32))[TRUTH] + rng.normal(0, 0.1, (300, 32))
    texts = [f"on\x1b\n<topic> {topic}, number {row}" for row, topic in enumerate(TRUTH)]
    frame = shop.assign(text=texts, embedding=list(vectors))
    frame.to_parquet("in.parquet")
    command = "cluster in.parquet --metric cosine -k 3 -o out.parquet"
    summary = shell.text(command, "--report", "r.html")
    assert "embedding[" not in summary
    assert re.findall(r'like "on <topic> (.), number', summary) == ["0", "1", "2"]
    assert "plan: plus" in summary
    assert "<topic>" not in Path("r.html").read_text("utf-8")
    frame[["embedding"]].to_parquet("in.parquet")
    first = shell.json(command, "--report", "r.html")["clusters"][0]
    assert first["name"] == f"like data row {first['typical_rows'][0] + 1}"


def test_noise_is_called_so_and_cut_alike_every_time(shell, rng):
    pd.DataFrame(rng.normal(size=(400, 4))).add_prefix("x").to_csv("in.csv", index=False)
    assert "no distinct groups" in shell.text("cluster in.csv -o out.csv")
    first = clusters()
    assert (
        shell.json(f"cluster in.csv -o out.csv --seed 5 -k {first.nunique()}")["structure"]
        == "none"
    )
    assert_array_equal(clusters(), first)


def test_a_few_whales_do_not_take_a_cluster(shell, rng):
    money = rng.lognormal(5, 1.2, (600, 2))
    money[:3] *= 1000
    pd.DataFrame(money).add_prefix("x").to_csv("in.csv", index=False)
    assert shell.json("cluster in.csv -k 3 -o out.csv --outliers")["compressed"] == ["x0", "x1"]
    assert clusters().value_counts().min() > 100
    assert set(pd.read_csv("out.csv")["outlier_score"].nlargest(3).index) == {0, 1, 2}
    shell.text("cluster in.csv -k 3 -o out.csv --scale standard")
    assert clusters().value_counts().min() <= 3


def test_a_typo_is_set_aside(shell, shop):
    shop.loc[7, "visits"] = 1e9
    shop.to_csv("in.csv", index=False)
    assert shell.json("cluster in.csv -o out.csv")["outliers"] == [7]
    assert adjusted_rand_score(np.delete(TRUTH, 7), clusters().drop(7)) == 1


def test_a_code_in_many_columns_is_a_missing_value(shell, rng):
    values = rng.normal(50, 3, (200, 5)).round(1)
    values[:20] = -200
    pd.DataFrame(values).add_prefix("x").to_csv("in.csv", index=False)
    assert shell.json("cluster in.csv -k 2 -o out.csv --save m.fcl")["unassigned"] == 20
    assert shell.json("predict m.fcl in.csv -o out.csv")["unassigned"] == 20


@pytest.mark.parametrize(
    ("options", "used"),
    [
        ("--categorical --exclude churn", ["plan", "visits", "spend"]),
        ("--columns spend,plan", ["spend", "plan"]),
        ("--exclude visits,spend,churn", ["plan"]),
    ],
)
def test_categories_take_part_and_predict(shell, shop, options, used):
    assert shell.json(f"cluster in.csv -k 3 -o out.csv --save m.fcl {options}")["columns"] == used
    assert_array_equal(clusters(), TRUTH)
    assert_array_equal(fastclust.load("m.fcl").predict(shop[used]), TRUTH)
    shop.assign(plan=shop["plan"].str.upper()).iloc[::-1, ::-1].to_csv("new.csv", index=False)
    assert shell.json("predict m.fcl new.csv -o out.csv")["drifted"] == []
    assert_array_equal(clusters(), TRUTH[::-1])


@pytest.mark.parametrize("scale", ["auto", "none"])
@pytest.mark.parametrize(
    ("change", "fact", "column"),
    [
        (lambda f: f.assign(spend=f["spend"] * 1000), "drifted", "spend"),
        (lambda f: f.assign(visits=f["visits"] / 1000), "drifted", "visits"),
        (lambda f: f.assign(plan="gold"), "drifted", "plan"),
        (lambda f: f.assign(visits=np.nan), "empty", "visits"),
    ],
)
def test_predict_names_what_has_changed(shell, shop, scale, change, fact, column):
    shell.text(f"cluster in.csv -k 3 -o out.csv --categorical --save m.fcl --scale {scale}")
    change(shop).to_csv("new.csv", index=False)
    facts = shell.json("predict m.fcl new.csv -o out.csv")
    assert {key: facts[key] for key in ("drifted", "empty") if facts[key]} == {fact: [column]}


def test_a_saved_map_is_drawn_in_the_tables_units(shell):
    from matplotlib.figure import Figure

    shell.text("cluster in.csv -k 3 --method som --shape 4x4 --hexagonal -o out.csv --save m.fcl")
    model, (left, right) = fastclust.load("m.fcl"), Figure().subplots(1, 2)
    plane = fastclust.plot.component_plane(model, "visits", ax=left).collections[0].get_array()
    assert_allclose(plane, model[0].inverse_transform(model[1].cluster_centers_)["visits"])
    groups = fastclust.plot.map_groups(model, ax=right).collections[0].get_array()
    assert_array_equal(groups[pd.read_csv("out.csv")["unit"]], TRUTH)


def test_the_report_in_a_browser(shell, shop, tmp_path):
    attack = "<script>document.title='run'</script>"
    shop.rename(columns={"visits": attack}).to_csv("in.csv", index=False)
    shell.text("cluster in.csv -o out.csv --report out.html")
    html = Path("out.html").read_text("utf-8")
    assert re.findall(r'(?:src|href)="(.{10})', html) == ["data:image"] * 2
    assert "<script" not in html
    if not (browser := shutil.which("chromium")):
        pytest.skip("needs chromium")
    offline = "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"
    page = subprocess.run(
        [browser, "--headless", "--no-sandbox", *offline, f"--user-data-dir={tmp_path / 'browser'}",
         "--dump-dom", (tmp_path / "out.html").as_uri()],
        capture_output=True, text=True, timeout=120, check=True,
    ).stdout  # fmt: skip
    assert "<title>Clusters in in.csv</title>" in page
    assert (page.count('class="card"'), page.count("<script")) == (3, 0)
    assert "&lt;script&gt;document.title='run'" in page


def test_the_report_of_an_image(shell):
    truth = np.repeat([1, 2], [300, 100]).reshape(20, 20).astype(np.uint8)
    Image.fromarray(truth * 100).save("in.png")
    Image.fromarray(truth).save("truth.png")
    shell.text(
        "segment in.png -k 2 --method kmeans -o out.png --reference truth.png --report r.html"
    )
    html = Path("r.html").read_text("utf-8")
    assert all(part in html for part in ("<td>75.0%</td>", "reference: 100.0%", "data:image/jpeg"))


@pytest.mark.parametrize("kind", ["counts", "money", "gaps"])
def test_noise_of_other_shapes_gets_few_clusters_and_one_verdict(shell, kind):
    rng = np.random.default_rng(1)
    X = {
        "counts": rng.poisson(1.5, (600, 3)),
        "money": rng.lognormal(0, 1.2, (600, 3)),
        "gaps": np.where(rng.random((600, 3)) < 0.3, np.nan, rng.normal(size=(600, 3))),
    }[kind]
    pd.DataFrame(X).add_prefix("x").to_csv("in.csv", index=False)
    chosen = shell.json("cluster in.csv -o out.csv")
    k = len(chosen["clusters"])
    assert k <= 4
    again = shell.json(f"cluster in.csv -o out.csv -k {k}")
    assert chosen["structure"] == again["structure"] == "none"
    if kind == "gaps":  # a round cloud is cut anywhere, whatever fills its gaps
        assert max(cluster["stability"] for cluster in again["clusters"]) < 0.9


def test_a_centred_column_in_larger_units_is_named(shell, shop):
    shop["visits"] -= shop["visits"].mean()
    shop.to_csv("in.csv", index=False)
    shell.text("cluster in.csv -k 3 -o out.csv --save model.fcl")
    shop.assign(visits=shop["visits"] / 100).to_csv("new.csv", index=False)
    assert shell.json("predict model.fcl new.csv -o out.csv")["drifted"] == ["visits"]
    assert shell.json("predict model.fcl in.csv -o out.csv")["drifted"] == []
