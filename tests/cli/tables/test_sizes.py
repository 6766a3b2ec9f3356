import numpy as np
import pandas as pd
import pytest

import fastclust


@pytest.fixture(autouse=True)
def stops(shell, rng):
    places = np.array([[0, 0], [9, 0], [0, 9]]).repeat([150, 60, 30], axis=0)
    frame = pd.DataFrame(places + rng.normal(size=(240, 2)), columns=["x", "y"]).round(3)
    frame = frame.reindex(range(241)).assign(name="stop")  # the last has no place
    frame.to_csv("in.csv", index=False)
    return frame


def sizes():
    return pd.read_csv("out.csv")["cluster"].value_counts().sort_index().tolist()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-k 4 --equal-sizes", [60] * 4),
        ("-k 4 --equal-sizes --metric cosine", [60] * 4),
        ("-k 3 --min-size 80", [80] * 3),
        ("--min-size 10", [150, 60, 30]),
        ("--min-size 120", [120, 120]),
        ("--max-size 12", [12] * 20),
    ],
)
def test_the_file_and_the_summary_have_sizes_within_the_limits(shell, options, expected):
    facts = shell.json(f"cluster in.csv -o out.csv {options}")
    assert sizes() == expected == [cluster["size"] for cluster in facts["clusters"]]


def test_a_chosen_number_keeps_the_limits_and_the_model_is_saved(shell, stops):
    text = shell.text("cluster in.csv -o out.csv --max-size 70 --save m.fcl --report out.html")
    assert "chosen from 4 to 15" in text
    assert max(sizes()) <= 70
    encoder, model = fastclust.load("m.fcl")
    labels = model.assign(encoder.transform(stops[["x", "y"]]))
    assert labels.tolist() == pd.read_csv("out.csv")["cluster"].fillna(-1).tolist()


def test_limits_hold_on_more_rows_than_stability_resamples(shell, rng):
    pd.DataFrame(rng.normal(size=(5000, 2)), columns=["x", "y"]).to_csv("in.csv", index=False)
    shell.text("cluster in.csv -o out.csv -k 3 --min-size 1600")
    assert min(sizes()) >= 1600


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-k 5 --min-size 50", "need 250 rows, but there are 240. Lower --min-size to 48"),
        ("-k 3 --max-size 50", "hold 150 rows, but there are 240. Raise --max-size to 80"),
        ("--min-size 200", "2 clusters of at least 200 rows need 400"),
        ("--min-size 70 --max-size 75", "4 clusters of at least 70 rows need 280"),
        ("--min-size 9 --method fcm", "--min-size needs --method kmeans"),
        ("--min-size 9 --equal-sizes", "Leave out --min-size"),
    ],
)
def test_impossible_limits(shell, options, message):
    assert message in shell.error(f"cluster in.csv -o out.csv {options}")


def test_the_order_of_the_columns_does_not_renumber_equal_clusters(shell, rng):
    places = np.array([[0, 30], [9, 0], [20, 20]]).repeat(20, axis=0)
    frame, found = pd.DataFrame(places + rng.normal(size=(60, 2)), columns=["x", "y"]), []
    for columns in ["x", "y"], ["y", "x"]:
        frame[columns].to_csv("in.csv", index=False)
        shell.text("cluster in.csv -o out.csv -k 3 --equal-sizes")
        found.append(pd.read_csv("out.csv")["cluster"].tolist())
    assert found[0] == found[1] == [1] * 20 + [0] * 20 + [2] * 20
