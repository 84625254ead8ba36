"""Files as people save them give the clean file's result, or an error that settles the doubt."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import paribus

PROBE = "probe model.txt {} --save out.json --no-progress"


@pytest.fixture
def rows(cli, credit, risk_model):
    risk_model.booster_.save_model("model.txt")
    return credit[0][:120].assign(Price=credit[0]["Price"][:120] + 0.25)


def result(cli, arguments):
    run = cli(PROBE.format(arguments))
    assert run.status == 0, run.err
    return paribus.load("out.json").to_frame()


def text(rows, **options):
    return rows.to_csv(**{"index": False} | options)


def shouted(rows):
    return rows.assign(Home=" " + rows["Home"].str.upper()).rename(
        columns=lambda c: f" {c.upper()} "
    )


VARIANTS = {
    "other forms of letters": lambda rows: text(rows).replace("Home", "\uff28ome"),
    "tabs": lambda rows: text(rows, sep="\t"),
    "semicolons and decimal commas": lambda rows: text(rows, sep=";", decimal=","),
    "quoted decimal commas": lambda rows: text(rows, decimal=","),
    "byte-order mark and CRLF": lambda rows: "\ufeff" + text(rows, lineterminator="\r\n"),
    "title": lambda rows: "Applications, 2024\n\n" + text(rows),
    "empty rows": lambda rows: text(rows).replace("\n", "\n\n" + "," * 12 + "\n", 3) + "\n\n",
    "saved index": lambda rows: text(rows, index=True),
    "extra columns and order": lambda rows: text(rows.assign(Status="x", n=1).iloc[:, ::-1]),
    "case and spaces": lambda rows: text(shouted(rows)),
    "thousands": lambda rows: text(rows.assign(Amount=rows["Amount"].map("{:,}".format))),
    **{f"blank {b}": lambda rows, b=b: text(rows, na_rep=b) for b in ("NA", "?", "null", "#N/A")},
}


@pytest.mark.quick("other forms of letters", "empty rows", "blank ?")
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_gives_the_clean_result(cli, rows, risk_model, variant):
    Path("a.csv").write_bytes(VARIANTS[variant](rows).encode())
    wanted = paribus.probe(risk_model.booster_, rows).to_frame()
    pd.testing.assert_frame_equal(result(cli, "a.csv"), wanted)


@pytest.mark.slow
def test_other_formats_give_the_clean_result(cli, rows, risk_model):
    rows.to_parquet("a.parquet")
    rows.to_excel("a.xlsx", startrow=2, startcol=1, index=False)
    Path("a.csv.gz").write_bytes(gzip.compress(text(rows).encode()))
    Path("wide.csv").write_bytes(text(rows).encode("utf-16"))
    wanted = paribus.probe(risk_model.booster_, rows).to_frame()
    for file in ("a.parquet", "a.xlsx", "a.csv.gz", "wide.csv --encoding utf-16"):
        pd.testing.assert_frame_equal(result(cli, file), wanted)


def test_an_identifier_is_carried_as_written(cli, rows):
    rows.assign(Ref=[f"{n:04}" for n in range(120)]).to_csv("a.csv", index=False)
    assert result(cli, "a.csv --id-column ref")["id"][13] == "0001"


def with_cell(rows, column, cell):
    return text(rows.astype({column: object}).assign(**{column: [*rows[column][:-1], cell]}))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda rows: with_cell(rows, "Age", "forty"), ["line 121", "'Age'", "--missing"]),
        (lambda rows: with_cell(rows, "Age", "inf"), ["line 121", "'Age'"]),
        (
            lambda rows: with_cell(
                rows.assign(Price=1).fillna({"Income": 1, "Assets": 1, "Debt": 1}).convert_dtypes(),
                "Amount",
                "1,200",
            ),
            ["line 121", "'Amount'", "--decimal"],
        ),
        (lambda rows: text(rows) + "1,2,3\n", ["line 122", "3 cells"]),
        (lambda rows: text(rows.drop(columns="Age")), ["no column 'Age'"]),
        (lambda rows: text(rows[[*rows, "Age"]]), ["more than one column named 'Age'"]),
        (lambda rows: text(rows[:0]), ["no rows"]),
        (lambda rows: "", ["is empty"]),
        (lambda rows: text(rows).replace("rent", "r\udce9nt"), ["--encoding"]),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(cli, rows, make, words):
    Path("a.csv").write_bytes(make(rows).encode(errors="surrogateescape"))
    run = cli(PROBE.format("a.csv"))
    assert (run.status, run.out, run.err.count("\n")) == (2, "", 1)
    assert all(word in run.err for word in words), run.err
    assert not Path("out.json").exists()


def test_a_model_that_takes_dates_and_text(cli):
    Path("dated.py").write_text("def f(X): return X.x + X.day.dt.day + X.remark.str.len()")
    days, remarks = pd.date_range("2024", periods=120), [f"note {n}" for n in range(120)]
    pd.DataFrame({"x": np.arange(120), "day": days, "remark": remarks}).to_csv("a.csv", index=False)
    run = cli("probe dated:f a.csv")
    assert run.status == 0
    assert "as free text is: 'remark'" in " ".join(run.out.split())


def test_a_category_that_is_blank_in_every_row_still_takes_its_levels(cli, rows, risk_model):
    blank = rows.assign(Home=rows["Home"].where(np.zeros(len(rows), bool)))
    Path("a.csv").write_text(text(blank))
    expected = paribus.probe(risk_model, blank, features="Home").to_frame()
    found = result(cli, "a.csv --features Home")
    np.testing.assert_allclose(found[["lowest", "highest"]], expected[["lowest", "highest"]])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("cells", "levels"), [([np.nan] * 2, ("a", "b")), ([None] * 2, ("a", "b")), ([1, 1], (1, 2.5))]
)
def test_a_level_that_the_dtype_can_not_hold_reaches_the_model_unchanged(frame, cells, levels):
    def is_second(X):
        return [float(cell == levels[1]) for cell in X["kind"]]

    schema = paribus.Schema([paribus.Feature("kind", "categorical", levels=levels)])
    found = paribus.probe(is_second, frame({"kind": cells}), schema=schema).to_frame()
    assert found["highest"].tolist() == [1, 1]


def test_an_array_takes_levels_that_its_dtype_can_not_hold():
    schema = paribus.Schema([paribus.Feature(0, "categorical", levels=(1, 2.5))])
    found = paribus.probe(lambda X: X[:, 0], np.ones((2, 1), int), schema=schema).to_frame()
    assert found["highest"].tolist() == [2.5, 2.5]
