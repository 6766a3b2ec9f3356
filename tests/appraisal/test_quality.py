import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from fastclust import QualityIndex, load, save

GROUPS = {
    "numbers": {"weight": 3, "features": {"range": 2, "mass": {"kind": "cost"}}},
    "rest": {
        "features": {"card": {"kind": "presence"}, "case": {"grades": {"tin": 1, "wax": 0.2}}}
    },
}
CSV = """name,range,mass,card,case,price
a,80,4,Yes,tin,200
b,40,2,no, wax,100
c,20,,,tin,400
"""
TABLE = {
    "range": [80, 40, 20],
    "mass": [4, 2, None],
    "card": [True, False, None],
    "case": ["tin", "wax", "tin"],
    "price": [200, 100, 400],
}
EXPECTED = [[0.875, 0.5], [0.525, 1], [(0.5 / 4 + 0.125) / 0.625, 0.25]]


def index(**options):
    return QualityIndex(GROUPS, price="price", **options)


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        pd.read_csv(io.StringIO(CSV)),
        pd.read_csv(io.StringIO(CSV), dtype=str, keep_default_na=False),
        pd.DataFrame(TABLE).convert_dtypes(),
        pd.DataFrame(TABLE | {"card": [1, 0, np.nan]}).astype({"case": "category"}),
        pl.read_csv(io.StringIO(CSV)),
        pl.DataFrame(TABLE),
        pd.DataFrame(TABLE).to_dict("records"),
    ],
)
def test_every_kind_of_feature_in_every_kind_of_table(table):
    assert_allclose(index().fit_transform(table), EXPECTED)


def test_rows_with_numbered_columns():
    groups = {"all": {"features": {0: 1, 1: {"grades": {"a": 1, "b": 0}}}}}
    assert_allclose(QualityIndex(groups).fit_transform([[2, "a"], [4, "b"]]), [[0.75], [0.5]])


def test_newcomers_on_old_and_on_extended_bases():
    newcomer = [{"range": 160, "mass": 2, "card": 1, "case": "tin", "price": 50}]
    fitted = index().fit(TABLE)
    assert_allclose(fitted.transform(newcomer), [[1.5, 2]])
    assert_allclose(index(bases=fitted.bases_).fit_transform(newcomer), [[1.5, 2]])
    assert fitted.partial_fit(newcomer).bases_ == {"range": 160, "mass": 2, "price": 50}
    assert_allclose(fitted.transform(newcomer), [[1, 1]])
    assert_allclose(fitted.transform(TABLE)[0], [0.625, 0.25])
    assert_allclose(fitted.feature_scores(TABLE)["range"], [0.5, 0.25, 0.125])


def test_zeros():
    groups = {"all": {"features": {"none": 1, "noise": {"kind": "cost"}}}}
    table = {"none": [0, 0], "noise": [0, 3]}
    assert_allclose(QualityIndex(groups).fit_transform(table), [[0.5], [0]])
    with pytest.raises(ValueError, match="Extend the bases"):
        QualityIndex(groups, bases={"noise": 1}).fit_transform(table)


def test_frames_out_and_files(tmp_path):
    save(index().fit(TABLE), tmp_path / "index")
    frame = load(tmp_path / "index").set_output(transform="pandas").transform(pd.DataFrame(TABLE))
    assert list(frame) == ["quality", "inverse_price"]
    assert_allclose(frame, EXPECTED)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"range": [1, -2, 3]}, "'range' has -2.0 in row 1"),
        ({"range": [1, 2, np.inf]}, "'range' has inf in row 2"),
        ({"range": [1, 2, "15 m"]}, "holds '15 m'"),
        ({"range": [None] * 3}, "'range' is empty"),
        ({"range": [1, 2]}, "equally long"),
        ({"card": [0, 1, 2]}, "'card' holds 2"),
        ({"case": ["tin", "oak", "tin"]}, "'oak'.*Add it to the grades"),
        ({"price": [1, 0, 1]}, "price in row 1 is 0"),
    ],
)
def test_bad_cells(change, message):
    with pytest.raises(ValueError, match=message):
        index().fit(TABLE | change)


@pytest.mark.parametrize(
    ("group", "message"),
    [
        ({"features": {"size": 1}}, r"lacks the columns \['size'\]"),
        ({"wieght": 1, "features": ["range"]}, "unknown keys"),
        ({"features": {"range": 0}}, "positive, finite sum"),
        ({"features": {}}, "at least one entry"),
        ({"kind": "graded", "features": ["case"]}, "grades of feature 'case'"),
        ({"features": {"case": {"grades": {"tin": 5}}}}, "from 0 to 1"),
        ({"features": ["price"]}, "two kinds"),
    ],
)
def test_bad_groups(group, message):
    with pytest.raises(ValueError, match=message):
        QualityIndex({"all": group}, price="price").fit(TABLE)
