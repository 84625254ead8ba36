"""A policy's reasons: its knock-outs first, and then what the score says."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LinearRegression

import paribus
from paribus import Above, Below, Policy, Segments, reasons

_rng = np.random.default_rng(0)
X = pd.DataFrame(_rng.integers(0, 20, (300, 4)), columns=["income", "debt", "loan", "age"])
USED = ["income", "debt", "loan"]
BAD = 2 * X["debt"] + X["loan"] / 2 - X["income"] + _rng.normal(0, 3, len(X)) > 14
MODEL = GradientBoostingClassifier(n_estimators=15, max_depth=2).fit(X[USED], BAD)
DECLINE = {"too young": "age < 3", "loan too large": "loan > 16"}
POLICIES = {
    "cut-off": Policy(MODEL, approve=Below(0.5), decline=DECLINE),
    "other class": Policy(MODEL, approve=Above(0.5), output=False, decline=DECLINE),
    "class": Policy(MODEL, approve=False, decline=DECLINE),
    "nested": Policy(Policy(MODEL, approve=Below(0.5)), approve="approved", decline=DECLINE),
}
POLICIES["segments"] = Segments({"debt < 9": POLICIES["cut-off"]}, otherwise=POLICIES["cut-off"])


@pytest.mark.quick("cut-off")
@pytest.mark.parametrize("kind", POLICIES)
def test_knock_outs_come_first_and_the_rest_is_as_for_the_model(kind):
    policy = POLICIES[kind]
    found = reasons(policy, X, want="approved")
    lines = found.to_frame()
    fires = pd.DataFrame({name: X.eval(text) for name, text in DECLINE.items()})
    assert set(lines["row"]) == set(np.flatnonzero(policy.predict(X) == "declined"))
    for row, own in lines.groupby("row"):
        names = fires.columns[fires.iloc[row]].tolist()
        assert own["feature"][: len(names)].tolist() == own["feature"][own["knock_out"]].tolist()
        assert own["feature"][: len(names)].tolist() == names
        assert own["rank"].tolist() == list(range(1, len(own) + 1))
    for name, own in lines.query("flips").groupby("feature"):
        changed = X.iloc[own["row"]].assign(**{name: own["new_value"].to_numpy(np.int64)})
        assert set(policy.predict(changed)) == {"approved"}
    row = np.flatnonzero(fires["too young"] & ~fires["loan too large"] & ~MODEL.predict(X[USED]))[0]
    assert found.explain(row).splitlines()[1:] == [
        '1. Refused by the rule "too young", whatever the score.',
        f"2. age is {X['age'][row]}. At 3, the decision would change.",
    ]
    plain = ~fires.any(axis=1).to_numpy()
    bare = reasons(MODEL, X[plain], want=False, schema=paribus.Schema.infer(X)).to_frame()
    own = lines[plain[lines["row"]]]
    assert own["feature"].tolist() == bare["feature"].tolist()
    assert found.summary()["refused"].item() == lines["row"].nunique()


@pytest.mark.parametrize("keys", [{"scale": "probability"}, {"method": "near-cutoff"}])
def test_so_it_is_by_the_score_and_by_other_methods(keys, tmp_path):
    found = reasons(POLICIES["cut-off"], X, want="approved", n=1, **keys)
    first = found.to_frame().set_index("row")["feature"]
    assert (first[X.index[X["age"] < 3]] == "too young").all()
    assert first[~first.isin(DECLINE)].mode().item() == "debt"
    found.save(tmp_path / "a.csv")
    assert "too young" in str(paribus.load(tmp_path / "a.csv"))


def test_a_knock_out_may_keep_missing_values_from_the_model():
    model = LinearRegression().fit(X[USED], X["income"] - X["debt"])
    policy = Policy(model, approve=Above(0.5), decline={"no income": "missing(income)"})
    rows = X[USED].assign(income=X["income"].mask(X.index >= 295))
    lines = reasons(policy, rows, want="approved").to_frame().query("rank == 1")
    assert lines["feature"][-5:].tolist() == ["no income"] * 5
    assert lines["flips"][:-5].all()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["cut-off", "segments"])
def test_a_knock_out_may_be_a_given_reason(kind):
    rows = X[(X["age"] < 3) & (X["loan"] <= 16) & ~MODEL.predict(X[USED])]
    by_rule, by_column = (
        reasons(POLICIES[kind], rows, want="approved", schema=X, given=[[name]] * len(rows))
        for name in ("Too young", "age")
    )
    assert set(by_rule.given()["feature"]) == {"too young"}
    pd.testing.assert_frame_equal(by_rule.summary(), by_column.summary())
    assert by_rule.summary()["share_left_out"].item() == 0
