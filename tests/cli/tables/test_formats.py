"""Each format gives the result of the clean CSV, and what passes through comes out unchanged."""

import bz2
import datetime
import decimal
import gzip
import json
import lzma
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlwt
from sklearn.metrics import adjusted_rand_score

RNG = np.random.default_rng(0)
TRUTH = np.arange(30) % 3
FRAME = pd.DataFrame(
    {
        "city": ["Málaga", "=1+1", "007"] * 10,
        "orders": np.array([3, 20, 55])[TRUTH] + RNG.integers(5, size=30),
        "spend": (np.array([240, 1800, 12500])[TRUTH] + RNG.random(30) * 200).round(2),
    }
)
FRAME.loc[4, "spend"] = np.nan
CSV = FRAME.to_csv(index=False).encode()


def zipped(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", CSV)
        archive.writestr("__MACOSX/._a.csv", "")


def arrow_stream(path):
    with pa.ipc.new_stream(str(path), (table := pa.table(FRAME)).schema) as file:
        file.write(table)


WRITERS = {
    "gzip": lambda path: path.write_bytes(gzip.compress(CSV)),
    "bzip2": lambda path: path.write_bytes(bz2.compress(CSV)),
    "xz": lambda path: path.write_bytes(lzma.compress(CSV)),
    "zstd": lambda path: path.write_bytes(pa.compress(CSV, "zstd", asbytes=True)),
    "zip": zipped,
    "feather": FRAME.to_feather,
    "arrow stream": arrow_stream,
    "json lines": lambda path: path.write_text(
        "\n".join(map(json.dumps, FRAME.to_dict("records")))
    ),
    "json records": lambda path: FRAME.to_json(path, orient="records", indent=1),
    "json columns": FRAME.to_json,
    "json split": lambda path: FRAME.to_json(path, orient="split"),
    "json lists": lambda path: path.write_text(json.dumps(FRAME.to_dict("list"))),
    "json answer": lambda path: path.write_text(
        json.dumps({"n": 30, "rows": FRAME.to_dict("records")})
    ),
}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_each_format_gives_the_clean_result_or_is_named_as_damaged(shell, write):
    Path("clean.csv").write_bytes(CSV)
    shell.text("cluster clean.csv -k 3 -o expected.csv")
    write(path := Path("in"))
    shell.text("cluster in -k 3 -o out.csv")
    assert Path("out.csv").read_text() == Path("expected.csv").read_text()
    path.write_bytes(path.read_bytes()[:-30])
    assert "damaged or cut short" in shell.error("cluster in -k 3 -o out.csv")


def test_a_file_that_unpacks_too_far_is_refused(shell, monkeypatch):
    monkeypatch.setattr("fastclust.io.tables.read.MAX_UNPACKED_BYTES", 10_000)
    Path("in.gz").write_bytes(gzip.compress(b"1,2\n" * 10**6))
    with zipfile.ZipFile("in.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("[Content_Types].xml", " " * 10**6)
    for name in "in.gz", "in.xlsx":
        assert "which is the limit" in shell.error(f"cluster {name} -k 3 -o out.csv")


def test_a_workbook_keeps_its_text_dates_and_digits(shell):
    book = openpyxl.Workbook()
    for row in ["Author", "Ann"], ["Year", 2024], ["Source", "Till"]:
        book.active.append(row)
    sheet = book.create_sheet("Sales")
    day, header = datetime.datetime(2024, 1, 31), [*FRAME, "day", "tiny", "note"]
    rows = [
        [*row, day, "n/a" if i == 2 else (1 + i % 3) * 1.25e-12, "<r>x</r>"]
        for i, row in enumerate(FRAME.astype(object).where(FRAME.notna(), None).values.tolist())
    ]
    for row in [["Shop report"], [], header, *rows[:9], [], *rows[9:]]:
        sheet.append(row)
    sheet.append(["Total", int(FRAME["orders"].sum()), FRAME["spend"].sum()])
    for cell in sheet["A"]:
        cell.data_type = "s" if cell.value else "n"
    book.save("in.xlsx")
    facts = shell.json("cluster in.xlsx -k 3 -o out.xlsx")
    assert (facts["columns"], facts["read_as"]["sheet"]) == (["orders", "spend", "tiny"], "Sales")
    assert facts["passed_through"]["day"] == "date"
    top, *written = openpyxl.load_workbook("out.xlsx").active.iter_rows()
    rows[2][4] = None
    assert [cell.value for cell in top] == [*header, "cluster"]
    assert [[cell.value for cell in row[:-1]] for row in written] == rows
    assert {row[0].data_type for row in written} == {"s"}
    assert adjusted_rand_score(TRUTH, [row[-1].value for row in written]) == 1
    assert "It has Sheet, Sales" in shell.error("cluster in.xlsx -k 3 -o b.csv --sheet costs")


@pytest.mark.parametrize("name", ["in.xls", "in.ods"])
def test_other_workbooks_give_the_clean_result(shell, name):
    frame = FRAME.assign(city=["Málaga", "Oslo", "007"] * 10, day=datetime.date(2024, 1, 31))
    frame.to_csv("clean.csv", index=False)
    shell.text("cluster clean.csv -k 3 -o expected.csv")
    cells = frame.astype(object).where(frame.notna(), None).values.tolist()
    rows = [["Shop report"], [], list(frame), *cells, [], ["Made by Ann"]]
    if name == "in.ods":
        rows = [dict(enumerate(row)) for row in rows]
        pd.DataFrame(rows).to_excel(name, header=False, index=False)
    else:
        sheet = (book := xlwt.Workbook()).add_sheet("Sales")
        styles = [xlwt.easyxf()] * 3 + [xlwt.easyxf(num_format_str="yyyy-mm-dd")]
        for i, row in enumerate(rows):
            for j, cell in enumerate(row):
                sheet.write(i, j, cell, styles[j])
        book.save(name)
    assert shell.json(f"cluster {name} -k 3 -o out.csv")["passed_through"]["day"] == "date"
    assert Path("out.csv").read_bytes() == Path("expected.csv").read_bytes()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_a_small_workbook_with_a_far_cell_is_refused(shell):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = 1, 2
    book.save("in.xlsx")
    assert "Delete stray cells" in shell.error("cluster in.xlsx -k 3 -o out.csv")


def test_parquet_keeps_its_types_index_and_metadata(shell):
    frame = FRAME.set_index(pd.Index(RNG.permutation(900)[:30], name="station")).assign(
        size=pd.Categorical(["S", "L", "M"] * 10, ["S", "M", "L", "XL"], ordered=True),
        id=pd.array([2**60 + 1, None] * 15, "Int64"),
    )
    table = pa.Table.from_pandas(frame)
    for name, cells in {
        "zoned": pa.array(range(30), pa.timestamp("ms", "+05:30")),
        "uuid": pa.array([b"a" * 16] * 30, pa.uuid()),
        "pairs": pa.array([[("a", 1)]] * 30, pa.map_(pa.string(), pa.int32())),
        "key": pa.array([decimal.Decimal("1" * 45)] * 30, pa.decimal256(50, 0)),
    }.items():
        table = table.append_column(name, cells)
    pq.write_table(
        table.replace_schema_metadata(table.schema.metadata | {"geo": "{}"}), "in.parquet"
    )
    assert shell.json("cluster in.parquet -k 3 -o out.parquet")["columns"] == ["orders", "spend"]
    written = pq.read_table("out.parquet").drop_columns("cluster")
    assert written.equals(pq.read_table("in.parquet"), check_metadata=True)


@pytest.mark.parametrize(
    "times",
    [pa.array([datetime.datetime(9999, 12, 31)] * 30), pa.array(range(30), pa.timestamp("ns"))],
)
def test_int96_times_are_unchanged(shell, times):
    table = pa.table({"x": FRAME["spend"], "t": times})
    pq.write_table(table, "in.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    shell.text("cluster in.parquet -k 3 -o out.parquet")
    assert pq.read_table("out.parquet")["t"].combine_chunks().equals(times)


def test_long_integers_are_not_rounded(shell):
    FRAME.assign(city=10**18 + np.arange(30)).to_csv("in.csv", index=False)
    assert "would round 'city'" in shell.error("cluster in.csv -k 3 -o out.npy")
    shell.text("cluster in.csv -k 3 -o out.xlsx")
    assert openpyxl.load_workbook("out.xlsx").active["A3"].value == str(10**18 + 1)


def test_quotes_come_out_as_they_went_in(shell):
    lines = ['"name"\tx\ty', '"Best" shop\t$1.50\t', '5" disk\t\t"7%"', '"a\tb"\t$3.00\t9%']
    Path("in.tsv").write_text("\n".join(lines))
    shell.text("cluster in.tsv -k 2 -o out.tsv")
    assert [line[:-2] for line in Path("out.tsv").read_text().splitlines()[1:]] == lines[1:]
    shell.text("cluster in.tsv -k 2 -o out.csv")
    assert list(pd.read_csv("out.csv")["name"]) == ['"Best" shop', '5" disk', "a\tb"]
    shell.text("impute in.tsv -o out.tsv")
    top, first, second, third = Path("out.tsv").read_text().splitlines()
    assert (top, third, first[: len(lines[1])], first[-1]) == (lines[0], lines[3], lines[1], "%")
    assert (second[:9], second[-5:]) == ('5" disk\t$', '\t"7%"')


def test_embeddings_are_clustered_by_direction(shell):
    vectors = (np.eye(8)[TRUTH] + RNG.normal(0, 0.05, (30, 8))) * RNG.lognormal(0, 2, (30, 1))
    cells = [*vectors.astype("f4").tolist()[:-1], None]
    table = pa.table({"stars": RNG.random(30), "v": pa.array(cells, pa.list_(pa.float32()))})
    pq.write_table(table, "in.parquet")
    facts = shell.json("cluster in.parquet -k 3 -o out.parquet --metric cosine --save m.fcl")
    assert (facts["columns"], facts["scaled"], facts["unassigned"]) == (["v"], False, 1)
    labels = pd.read_parquet("out.parquet")["cluster"]
    assert adjusted_rand_score(TRUTH[:-1], labels[:-1]) == 1
    shell.text("predict m.fcl in.parquet -o out.csv")
    assert pd.read_csv("out.csv")["cluster"].equals(labels)
    assert json.loads(pd.read_csv("out.csv")["v"][0]) == pytest.approx(cells[0])
    assert len(shell.json("cluster in.parquet -k 3 -o b.csv")["clusters"][0]["center"]) == 9


def test_a_model_remembers_the_code_that_the_summary_named(shell):
    FRAME.assign(spend=FRAME["spend"].mask(FRAME.index % 4 == 0, -9999)).to_csv("in.csv")
    assert "pass --na=-9999" in shell.text("cluster in.csv -k 3 -o out.csv")
    assert "pass --na" not in shell.text("cluster in.csv -k 3 -o out.csv --na=-9999 --save m.fcl")
    shell.text("predict m.fcl in.csv -o again.csv")
    assert Path("again.csv").read_bytes() == Path("out.csv").read_bytes()


@pytest.mark.skipif(sys.platform != "linux", reason="needs a device that is always full")
@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx", ".npy"])
def test_a_full_disk_is_named_in_one_line(shell, monkeypatch, suffix):
    FRAME.drop(columns="city").to_csv("in.csv", index=False)
    real = Path.open
    monkeypatch.setattr(
        Path, "open", lambda p, *a: real(Path("/dev/full") if p.suffix == ".tmp" else p, *a)
    )
    assert "No space left" in shell.error(f"cluster in.csv -k 3 -o out{suffix}")


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("AirQualityUCI.csv", (9357, 13)),
        ("airlines.xlsx", (3999, 11)),
        ("cc.csv", (8949, 17)),
        ("country.csv", (167, 9)),
        ("mall.csv", (200, 3)),
        ("rfm.csv", (5878, 3)),
        ("telco.csv", (7043, 4)),
    ],
)
def test_tables_from_the_wild(shell, public_data, name, shape):
    facts = shell.json("cluster -k 3 -o out.csv", public_data / "customers" / name)
    assert (facts["rows"], len(facts["columns"])) == shape
    assert facts.get("suspect_codes") == (["-200"] if name.startswith("Air") else None)


def test_what_polars_and_big_ids_write_can_go_to_parquet(shell):
    pl.from_pandas(FRAME).cast({"city": pl.Categorical}).write_ipc("in.arrow")
    shell.text("impute in.arrow -o out.parquet")
    assert list(pd.read_parquet("out.parquet")["city"]) == list(FRAME["city"])
    Path("in.jsonl").write_text("".join(f'{{"id": {10**22 + x}, "x": {x}}}\n' for x in (1, 5)))
    shell.text("cluster in.jsonl -k 2 -o out.parquet")
    assert list(pd.read_parquet("out.parquet")["id"]) == [str(10**22 + 1), str(10**22 + 5)]


@pytest.mark.parametrize(
    ("content", "message"),
    [("a" * 2**24, "line 1 is over"), ("," * 10**6, "limit is")],
    ids=["long", "wide"],
)
def test_a_row_past_the_limits_is_refused(shell, content, message):
    Path("in.csv").write_text(content + "\n1,2\n")
    assert message in shell.error("cluster in.csv -k 1 -o out.csv")
