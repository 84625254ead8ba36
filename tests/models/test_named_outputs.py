import numpy as np
import pandas as pd
import pytest

import paribus

X = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 2)), columns=["a", "b"])


def decide(rows):
    a = rows["a"].to_numpy()
    return {"band": np.where(a > 0, "high", "low"), "risk": 2 * a, "limit": -a}


@pytest.mark.parametrize("kind", ["dict", "pandas", "polars"])
@pytest.mark.parametrize("output", ["limit", 1])
def test_a_column_by_name_or_position(kind, output):
    table = dict if kind == "dict" else pytest.importorskip(kind).DataFrame
    found = paribus.probe(lambda rows: table(decide(rows)), X, features=["a"], output=output)
    np.testing.assert_array_equal(found.to_frame()["prediction"], -X["a"])
    assert found.output == "prediction 'limit'"


@pytest.mark.parametrize("output", [None, "band", "limt"])
def test_a_column_of_numbers_must_be_chosen(output):
    with pytest.raises(paribus.InputError, match="'limit'"):
        paribus.probe(decide, X, output=output)


def test_probabilities_beside_a_label():
    def model(rows):
        p = 1 / (1 + np.exp(-rows["a"]))
        return pd.DataFrame({"label": "any", "bad": p, "good": 1 - p})

    declared = paribus.Model(model, returns="probabilities")
    found = paribus.probe(declared, X, features=["a"], output="bad").to_frame()
    np.testing.assert_allclose(found["prediction"], model(X)["bad"])


def test_each_rule_names_its_column(cli, tmp_path):
    rule = '[[rule]]\nfeature = "a"\nexpect = "never-{}"\noutput = "{}"\naccept = "sampled"\n'
    rules = rule.format("decreases", "risk") + rule.format("increases", "limit")
    (tmp_path / "rules.toml").write_text("version = 1\n" + rules)
    assert set(paribus.check(decide, X, "rules.toml").to_frame()["status"]) == {"passed"}
    X.to_csv("rows.csv", index=False)
    code = "def decide(rows):\n    return rows.assign(band='A', risk=rows.a, limit=-rows.a)"
    (tmp_path / "by_name.py").write_text(code)
    assert cli("check by_name.py:decide rows.csv --rules rules.toml").status == 0
    assert cli("probe by_name.py:decide rows.csv --output risk").status == 0
