"""A policy as a TOML file, which every command takes as its MODEL."""

from pathlib import Path

import joblib
import pandas as pd
import pytest
from distributed import LocalCluster
from sklearn.linear_model import LogisticRegression

import paribus

DECLINE = {"too young": "Age < 24", "arrears": "Records == 'yes' and Amount > 1000"}
POLICY = """version = 1
model = "models/risk.txt"
approve = { above = 0.7 }

[decline]
"too young" = "Age < 24"
arrears = "Records == 'yes' and Amount > 1000"
"""
SEGMENT = '\n[[segment]]\nwhen = "Seniority < 1"\nmodel = "models/new.joblib"\n'
RULES = 'version = 1\n[[rule]]\nfeature = "Marital"\nexpect = "flat"\nscale = "decision"\n'


@pytest.fixture
def rows(cli, credit, risk_model):
    X, y = credit
    Path("lender/models").mkdir(parents=True)
    risk_model.booster_.save_model("lender/models/risk.txt")
    simple = LogisticRegression().fit(X[["Time", "Age"]], y == "good")
    joblib.dump(simple, "lender/models/new.joblib")
    Path("lender/policy.toml").write_text(POLICY)
    Path("lender/segments.toml").write_text(POLICY + SEGMENT)
    Path("rules.toml").write_text(RULES)
    X[:200].to_csv("a.csv", index=False)
    X[:12].to_csv("few.csv", index=False)
    return X[:200]


def test_a_file_decides_as_the_policy_that_it_describes(cli, rows, risk_model):
    own = paribus.Policy(risk_model, approve=paribus.Above(0.7), decline=DECLINE).predict(rows)
    assert paribus.Policy.from_toml("lender/policy.toml").predict(rows).tolist() == own.tolist()
    assert cli("probe lender/policy.toml a.csv --features Age --save out.json").status == 0
    lines = paribus.load("out.json").to_frame()
    assert lines["prediction"].tolist() == (own == "approved").tolist()
    assert set(lines["guarantee"]) == {"exact"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("probe {} a.csv --scale probability", 0, "probability of class True"),
        ("recourse {} a.csv --want approved --max-changes 2", 0, "class 'approved'"),
        ("reasons {} a.csv --want approved", 0, "class 'approved'"),
        ("check {} a.csv --rules rules.toml", 1, "Marital"),
        ("compare {} lender/policy.toml a.csv", 1, "the decision changes for 12 of 200"),
        ("audit {} few.csv --methods shap --features Age,Amount", 0, "shap"),
        ("review {} few.csv --want approved --report r.html", 0, "r.html"),
    ],
)
def test_every_command_takes_a_policy(cli, rows, line, status, words):
    result = cli(line.format("lender/segments.toml") + " --trust-model")
    assert result.status == status, result.err
    assert words in " ".join((result.out + result.err).split())


@pytest.mark.slow
@pytest.mark.parametrize(
    "question", ["probe", "recourse --want approved", "check --rules rules.toml"]
)
def test_partitions_and_workers_do_not_change_a_policys_result(cli, rows, question):
    line = f"{question} lender/segments.toml a.csv --trust-model"
    cli(f"{line} --save once.json")
    once = paribus.load("once.json").to_frame()
    cli(f"{line} --partition-rows 70 --save parts")
    pd.testing.assert_frame_equal(paribus.load("parts").to_frame(), once)
    if question == "probe":
        with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
            cli(f"{line} --partition-rows 70 --save far --scheduler {cluster.scheduler_address}")
        pd.testing.assert_frame_equal(paribus.load("far").to_frame(), once)


def test_a_condition_may_be_pasted_with_line_breaks_and_odd_spaces(rows):
    text = POLICY.replace('"Age < 24"', '"""\nAge\u00a0<\n  24"""')
    Path("lender/pasted.toml").write_text(text, encoding="utf-8")
    pasted, plain = (paribus.Policy.from_toml(f"lender/{n}.toml") for n in ("pasted", "policy"))
    assert pasted.predict(rows).tolist() == plain.predict(rows).tolist()


def test_a_model_inside_needs_the_same_trust_as_outside(cli, rows):
    result = cli("probe lender/segments.toml a.csv")
    assert (result.status, "--trust-model" in result.err) == (2, True)
    with pytest.raises(paribus.InputError, match="trust_model=True"):
        paribus.Policy.from_toml("lender/segments.toml")
    Path("lender/own.py").write_text("open('ran', 'w').close()\nf = lambda X: X['Age'] / 50\n")
    Path("lender/code.toml").write_text(POLICY.replace("models/risk.txt", "own:f"))
    assert "--trust-model" in cli("probe lender/code.toml a.csv").err
    assert not Path("ran").exists()
    assert cli("probe lender/code.toml a.csv --features Age --trust-model").status == 0


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "version = 2", "Upgrade Paribus"),
        ("version = 1", "", "has no version"),
        ("approve =", "aprove =", "unknown key 'aprove'.*'approve'"),
        ("approve = { above = 0.7 }", "", "'approve' is missing"),
        ("above = 0.7", "above = 0.7, below = 0.9", "Give one of above"),
        ("above = 0.7", "above = 70", "bad.toml.*For 30%, give 0.3"),
        ("Age < 24", "Age <", "bad.toml.*can't be read"),
        ("models/risk.txt", "risk.txt", "no model file"),
        ("models/risk.txt", "bad.toml", "a model of itself"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(rows, old, new, message):
    Path("lender/bad.toml").write_text(POLICY.replace(old, new))
    with pytest.raises(paribus.InputError, match=message):
        paribus.Policy.from_toml("lender/bad.toml")


def test_a_cut_off_that_slipped_under_the_knock_outs_is_named(rows):
    line = "approve = { above = 0.7 }"
    text = POLICY.replace(line, "").replace("[decline]", f"[decline]\n{line}")
    Path("lender/bad.toml").write_text(text)
    with pytest.raises(paribus.InputError, match="Move it above that line"):
        paribus.Policy.from_toml("lender/bad.toml")
