"""No row is taken for a header or a title, and no level for a number."""

from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from made import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBRegressor

import paribus

RNG = np.random.default_rng(1)
X = pd.DataFrame(RNG.normal(0, 9, (120, 3)).round(2), columns=["age", "debt", "pay"])
CODES = np.arange(120) % 3


def predictions(cli, line):
    run = cli(f"probe {line} --queries 2 --save out.json --no-progress")
    assert run.status == 0, run.err
    return paribus.load("out.json").to_frame().groupby("row")["prediction"].first().to_numpy()


@pytest.fixture(params=["named", "unnamed"])
def predict(cli, request):
    def given(rows):
        return rows if request.param == "named" else rows.to_numpy()

    model = XGBRegressor(n_estimators=3, n_jobs=1).fit(given(X), X.sum(axis=1))
    model.save_model("m.json")
    return lambda rows: model.predict(given(rows))


@pytest.mark.quick("named--a.csv-1", "unnamed-?-a.xlsx-2")
@pytest.mark.parametrize(("file", "gaps"), [("a.csv", 1), ("a.csv", 2), ("a.xlsx", 2)])
@pytest.mark.parametrize("mark", ["", "?", "unknown"])
def test_a_first_row_with_missing_cells_is_never_lost(cli, predict, file, mark, gaps):
    rows = X.copy()
    rows.iloc[0, :gaps] = np.nan
    write = rows.to_csv if file == "a.csv" else rows.to_excel
    write(file, index=False, header=False, na_rep=mark)
    run = cli(f"probe m.json {file} --queries 2 --save out.json")
    assert "--no-header" in run.err or paribus.load("out.json").provenance["rows"] == len(X)
    found = predictions(cli, f"m.json {file} --no-header --missing unknown")
    np.testing.assert_allclose(found, predict(rows), rtol=1e-6)


def test_an_unclear_first_line_is_settled_by_either_flag(cli):
    Path("first.py").write_text("def f(X): return X.iloc[:, 1]")
    Path("a.csv").write_text("Ann,2020\nBob,7\nCy,9\n")
    run = cli("probe first:f a.csv")
    assert run.status == 2
    assert all(word in run.err for word in ("line 1", "--no-header", "--header-line"))
    assert predictions(cli, "first:f a.csv --no-header").tolist() == [2020, 7, 9]
    assert predictions(cli, "first:f a.csv --header-line 1").tolist() == [7, 9]


def test_rows_above_a_header_are_no_title(cli, predict):
    Path("a.csv").write_text("1.5,2.5,3.5\n" + X.to_csv(index=False))
    assert cli("probe m.json a.csv").status == 2


def test_columns_without_names_are_dropped_by_number(cli, predict):
    X.assign(name="Ann").to_csv("a.csv", header=False)
    found = predictions(cli, "m.json a.csv --no-header --id-column 0 --drop 4")
    np.testing.assert_allclose(found, predict(X), rtol=1e-6)


GAPPY = X.mask(X > 12)
SPACED = {
    "pandas": (X, lambda file: X.to_csv(file, sep=" ", index=False)),
    "empty cells": (GAPPY, lambda file: GAPPY.to_csv(file, sep=" ")),
    "decimal commas": (X, lambda file: X.to_csv(file, sep=" ", index=False, decimal=",")),
    "aligned": (GAPPY, lambda file: GAPPY.to_string(file)),
    "savetxt": (X, lambda file: np.savetxt(file, X, header="age debt pay")),
    "savetxt, padded": (X, lambda file: np.savetxt(file, X, "%9.2f", header="age debt pay")),
    "savetxt, commas": (X, lambda file: np.savetxt(file, X, delimiter=",", header="age,debt,pay")),
    "R": (X, lambda file: X.rename("row {}".format).to_csv(file, sep=" ", index_label=False)),
}


@pytest.mark.quick(
    "named-pandas",
    "named-aligned",
    "named-savetxt, commas",
    "unnamed-empty cells",
    "unnamed-savetxt",
    "unnamed-R",
)
@pytest.mark.parametrize("way", SPACED)
def test_cells_between_spaces(cli, predict, way):
    rows, write = SPACED[way]
    write("a.txt")
    np.testing.assert_allclose(predictions(cli, "m.json a.txt"), predict(rows), rtol=1e-6)


def test_spaces_between_thousands_part_no_cells(cli, predict):
    Path("a.csv").write_text("age;debt;pay\n3;4;8,25\n5;1 000;1 658,25\n")
    rows = pd.DataFrame([[3, 4, 8.25], [5, 1000, 1658.25]], columns=X.columns)
    np.testing.assert_allclose(predictions(cli, "m.json a.csv"), predict(rows), rtol=1e-6)


def test_spaces_without_a_header(cli, predict):
    np.savetxt("a.txt", X, "%9.2f")
    found = predictions(cli, "m.json a.txt --separator space --no-header")
    np.testing.assert_allclose(found, predict(X), rtol=1e-6)


def test_words_in_a_single_column_are_not_cells(cli):
    Path("a.csv").write_text("remark\n" + "note 1\nnote 2\n" * 3)
    assert 'levels = [\n    "note 1"' in cli("schema a.csv").out


def trained(kind, rows):
    """The model as the command names it, and its answers."""
    y = CODES + rows["pay"] / 50
    if kind == "catboost":
        model = CatBoostRegressor(8, verbose=0, thread_count=1, allow_writing_files=False)
        model.fit(rows, y, cat_features=["job"]).save_model("m.cbm")
        return "m.cbm", model.predict(rows)
    if kind == "function":
        name, codes = f"f{Path.cwd().name}", dict(zip(rows["job"], CODES.tolist(), strict=True))
        Path(f"{name}.py").write_text(
            f"def f(X): return X.job.map({codes}).fillna(-1) + X.pay / 50"
        )
        return f"{name}:f", y
    encoder = make_column_transformer((OneHotEncoder(), ["job"]), remainder="passthrough")
    model = make_pipeline(encoder, LinearRegression()).fit(rows, y)
    joblib.dump(model, "m.joblib")
    if kind == "onnx":
        Path("m.onnx").write_bytes(to_onnx(model, rows[:1]).SerializeToString())
    return "m.onnx" if kind == "onnx" else "m.joblib --trust-model", model.predict(rows)


@pytest.mark.quick(
    "1 2 ?-catboost",
    "1 2 3-function",
    "01 1 --pipeline",
    "true false NA-onnx",
    "1e3 2024 --catboost",
)
@pytest.mark.parametrize("kind", ["catboost", "function", "pipeline", "onnx"])
@pytest.mark.parametrize(
    "levels", ["1 2 ?", "1 2 3", "01 1 -", "true false NA", "1.0 1.5 None", "1e3 2024 -"]
)
def test_a_level_is_not_parsed_against_its_training_form(cli, kind, levels):
    rows = pd.DataFrame({"job": np.array(levels.split(), object)[CODES], "pay": X["pay"]})
    rows.to_csv("a.csv", index=False)
    model, wanted = trained(kind, rows.astype({"pay": "float32"}))
    np.testing.assert_allclose(predictions(cli, f"{model} a.csv"), wanted, atol=1e-4)


@pytest.mark.parametrize("kind", ["catboost", "function"])
@pytest.mark.parametrize("levels", [(1, 2, 3), (True, False, True)])
def test_a_level_that_was_no_text_in_training_stays_none(cli, kind, levels):
    rows = pd.DataFrame({"job": np.array(levels)[CODES], "pay": X["pay"]})
    rows.to_csv("a.csv", index=False)
    model, wanted = trained(kind, rows)
    if kind == "function":
        wanted = rows["job"].map(dict(zip(rows["job"], CODES, strict=True))) + rows["pay"] / 50
    np.testing.assert_allclose(predictions(cli, f"{model} a.csv"), wanted, atol=1e-4)


def test_codes_for_lightgbm_stay_numbers(cli):
    rows = X.assign(job=CODES)
    model = LGBMRegressor(n_estimators=3, min_data_per_group=5, verbose=-1, n_jobs=1)
    model.fit(rows, CODES, categorical_feature=["job"]).booster_.save_model("m.txt")
    rows.to_csv("a.csv", index=False)
    np.testing.assert_allclose(predictions(cli, "m.txt a.csv"), model.predict(rows))


def test_what_the_reader_warns_of_is_in_the_notes(cli):
    Path("twice.py").write_text("def f(X): return X.pay")
    X.assign(job=np.array(["cook", "Cook", "clerk"])[CODES]).to_csv("a.csv", index=False)
    for saved in ("out.json", "folder"):
        assert "different levels" in cli(f"probe twice:f a.csv --save {saved}").err
        assert "different levels" in " ".join(paribus.load(saved).notes)
