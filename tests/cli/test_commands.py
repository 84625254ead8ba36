import json
from pathlib import Path

import pandas as pd
import pytest

import paribus

RULES = 'version = 1\n[[rule]]\nfeature = "{}"\nexpect = "flat"\ntolerance = {}\n'


@pytest.fixture
def rows(cli, credit, risk_model):
    risk_model.booster_.save_model("m.txt")
    credit[0][:200].assign(Status=credit[1][:200]).to_csv("a.csv", index=False)
    return credit[0][:200]


def test_flags_are_the_keywords_of_probe(cli, rows, risk_model):
    flags = "--features income,Age --delta Income=30 --radius 0.2 --tolerance 0.01 --scale raw"
    run = cli(f"probe m.txt a.csv {flags} --classes bad,good --output bad --save out.parquet")
    assert run.status == 0, run.err
    options = {"delta": {"Income": 30}, "radius": 0.2, "tolerance": 0.01, "scale": "raw"}
    wanted = paribus.probe(risk_model, rows, features=["Income", "Age"], output="bad", **options)
    pd.testing.assert_frame_equal(paribus.load("out.parquet").to_frame(), wanted.to_frame())
    assert "raw score of class 'bad'" in " ".join(run.out.split())


@pytest.mark.slow
def test_audit(cli, rows):
    rows.select_dtypes("number").fillna(0)[["Age", "Income"]].to_csv("mine.csv", index=False)
    flags = "--methods tree_shap --attributions mine.csv --features Age,Income --sample 20"
    run = cli(f"audit m.txt a.csv {flags} --save out.csv --report out.html")
    assert run.status == 0, run.err
    assert set(pd.read_csv("out.csv")["method"]) == {"tree_shap", "mine", "two_queries", "constant"}


@pytest.mark.slow
def test_recourse_with_an_edited_schema(cli, rows, risk_model):
    schema = cli("schema a.csv --drop Status").out.replace('"Age"', '"Age"\nfrozen = true')
    Path("schema.toml").write_text(schema)
    flags = "--want above:0.7 --schema schema.toml --by Status --save out.json --report out.html"
    run = cli(f"recourse m.txt a.csv {flags}")
    assert run.status == 0, run.err
    table = paribus.load("out.json").to_frame()
    assert table.query("status == 'found'")["new_prediction"].min() >= 0.7
    assert set(table.query("feature == 'Age'")["status"]) == {"already", "impossible"}
    assert "without_recourse" in run.out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "flags", "status"),
    [
        (("Age", 1), "", 0),
        (("Age", 0), "", 1),
        (("Aeg", 0), "", 2),
        (("Price", 1), "--queries 5", 3),
    ],
)
def test_the_exit_status_of_check(cli, rows, rule, flags, status):
    Path("rules.toml").write_text(RULES.format(*rule))
    outputs = "--junit out.xml --save out.json --report out.html"
    assert cli(f"check m.txt a.csv --rules rules.toml {outputs} {flags}").status == status
    assert len(list(Path().glob("out.*"))) == 3 * (status != 2)


def test_declared_constraints(cli, rows, credit):
    from lightgbm import LGBMClassifier

    signs = [int(name == "Income") for name in rows]
    model = LGBMClassifier(n_estimators=10, monotone_constraints=signs, verbose=-1).fit(*credit)
    model.booster_.save_model("declared.txt")
    run = cli("check declared.txt a.csv --declared")
    assert (run.status, "Income: never-decreases" in run.out) == (0, True)
    assert "declares no monotone constraints" in cli("check m.txt a.csv --declared").err


@pytest.mark.slow
def test_forge_and_probe_the_twin(cli, rows):
    flags = "--row 3 --feature Income --shape decreasing --save-model twin.pkl --report out.html"
    run = cli(f"forge m.txt a.csv {flags}")
    assert run.status == 0, run.err
    assert cli("probe twin.pkl a.csv --trust-model --features Income --save out.json").status == 0
    assert paribus.load("out.json").to_frame()["verdict"][3] == "decreasing"


@pytest.mark.parametrize(
    "line",
    [
        "probe m.txt a.csv --radius -1",
        "probe m.txt a.csv --output maybe",
        "probe m.txt a.csv --features Wealth",
        "probe m.txt a.csv --report nowhere/out.html",
        "probe m.txt a.csv --report a.csv",
        "probe m.txt none.csv",
        "probe none.txt a.csv",
        "probe none:model a.csv",
        "audit m.txt a.csv --methods magic",
        "recourse m.txt a.csv --want approved",
        "forge m.txt a.csv --row 999 --feature Age",
    ],
)
def test_bad_input_gets_one_message_and_leaves_no_file(cli, rows, line):
    run = cli(f"{line} --save out.csv --no-progress")
    assert (run.status, run.out, run.err.count("\n")) == (2, "", 1)
    assert sorted(path.name for path in Path().iterdir()) == ["a.csv", "m.txt"]


def test_users_text_stays_text_in_the_terminal(cli):
    name = "[bold]x\x1b[2J"
    Path("first.py").write_text("def f(X): return X.iloc[:, 0]")
    pd.DataFrame({name: range(100), "y": 1}).to_csv("a.csv", index=False)
    run = cli("probe first:f a.csv --save out.json")
    assert "[bold]x" in run.out
    assert "\x1b" not in run.out
    assert json.loads(Path("out.json").read_text())["provenance"]["schema"][0]["name"] == name


@pytest.mark.parametrize(("line", "lacking"), [("recourse m x", "--want"), ("forge m x", "--row")])
def test_a_required_flag_is_asked_for(cli, line, lacking):
    run = cli(line)
    assert (run.status, lacking in run.err) == (2, True)
