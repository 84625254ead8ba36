"""`by=`: the same groups in every verb, in Python and the command, saved and streamed."""

import html
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from sklearn.tree import DecisionTreeRegressor

import paribus
from paribus import Above, InputError

_rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "a": _rng.integers(0, 30, 240),
        "b": _rng.integers(0, 10, 240),
        "sex": _rng.choice(["f", "m", None], 240, p=[0.35, 0.6, 0.05]),
        "young": _rng.random(240) < 0.3,
    },
    index=np.arange(240)[::-1] * 3,
)
MODEL = DecisionTreeRegressor().fit(X[["a", "b"]], (X["a"] > 12) & (X["b"] > 2))
APPROVED = pd.Series(MODEL.predict(X[["a", "b"]]) >= 1, X.index)
VERBS = {
    "probe": lambda X: paribus.probe(MODEL, X),
    "recourse": lambda X: paribus.recourse(MODEL, X, want=Above(1)),
    "plans": lambda X: paribus.recourse(MODEL, X, want=Above(1), max_changes=2, options=2),
    "reasons": lambda X: paribus.reasons(MODEL, X, want=Above(1), given=[["a"]] * len(X)),
    "audit": lambda X: paribus.audit(MODEL, X, methods="tree_shap_path"),
    "attribute": lambda X: paribus.attribute(MODEL, X, method="tree_shap_path"),
}
SUMMARIES = ["probe", "recourse", "plans", "reasons"]


@pytest.fixture(scope="module")
def advice():
    return VERBS["recourse"](X)


def tables_of(path):
    return html.unescape("".join(re.findall("<table.*?</table>", path.read_text(), re.DOTALL)))


@pytest.mark.parametrize("verb", SUMMARIES)
def test_a_groups_line_is_the_summary_of_its_rows_alone(verb):
    result = VERBS[verb](X)
    lines, shown = result.summary(by=["sex", "young"]), result.to_frame()
    assert lines["group"].unique().tolist() == [
        f"{sex}, {young}" for sex in ("f", "m", "(missing)") for young in (False, True)
    ]
    rows = np.flatnonzero((X["sex"] == "f") & X["young"])
    line = lines[(lines["by_sex"] == "f") & lines["by_young"]].iloc[0]
    own = shown[shown["row"].isin(rows)]
    assert line["rows"] == len(rows)
    if verb == "probe":
        own = own[own["feature"] == "a"]
        assert line["moved"] == (own["verdict"] != "flat").sum()
        assert line["mean_range"] == pytest.approx((own["highest"] - own["lowest"]).mean())
        return
    assert line["approval_rate"] == APPROVED.iloc[rows].mean()
    assert line["ratio"] == line["approval_rate"] / APPROVED[(X["sex"] == "m") & ~X["young"]].mean()
    stuck = ((X["a"] <= 12) & (X["b"] <= 2)).iloc[rows].sum()
    if verb == "reasons":
        assert line["no_single"] == stuck
    else:
        costs = result.best().query("row in @rows").groupby("row")["cost"].sum()
        assert line["without"] == (stuck if verb == "recourse" else 0)
        assert line["cost_low"] < line["mean_cost"] == pytest.approx(costs.mean())


@pytest.mark.parametrize(
    "by",
    [
        ("sex", "young"),
        X[["sex", "young"]],
        pl.DataFrame({name: X[name].replace({np.nan: None}).tolist() for name in ("sex", "young")}),
        [X["sex"], "young"],
        {"sex": X["sex"].tolist(), "young": X["young"].to_numpy()},
    ],
    ids=["tuple", "frame", "polars", "mixed", "dict"],
)
def test_every_way_to_give_several_columns_gives_the_same(advice, by):
    pd.testing.assert_frame_equal(advice.summary(by), advice.summary(["sex", "young"]))


def test_the_reference_is_the_largest_group_unless_it_is_named(advice):
    assert advice.summary("sex").query("reference")["group"].item() == "m"
    lines = advice.summary(["sex", "young"], reference=("f", True)).set_index("group")
    assert lines.loc["f, True", ["ratio", "ratio_low", "ratio_high"]].tolist() == [1, 1, 1]
    assert advice.summary("young", reference=True)["reference"].tolist() == [False, True]


@pytest.mark.parametrize(
    ("keys", "remedy"),
    [
        ({"by": ["sex", "yong"]}, "Did you mean 'young'"),
        ({"by": ["sex", "sex"]}, "2 labels"),
        ({"by": np.zeros(3)}, "3 labels"),
        ({"by": []}, "by is empty"),
        ({"by": X["sex"].sort_values()}, "another order"),
        ({"by": "sex", "reference": "x"}, "Choose from 'f', 'm'"),
        ({"reference": "m"}, "Give by= too"),
    ],
)
def test_bad_groups_are_refused(advice, keys, remedy):
    with pytest.raises(InputError, match=remedy):
        advice.summary(**keys)


@pytest.mark.slow
@pytest.mark.parametrize("verb", VERBS)
def test_a_saved_result_keeps_the_counts_and_nobodys_label(verb, tmp_path):
    result, by = VERBS[verb](X), ["sex", "a"]
    result.report(page := tmp_path / "a.html", by=by)
    shown = tables_of(page)
    assert "f, 0 to " in shown
    result.save(tmp_path / "a.parquet", by=by)
    loaded = paribus.load(tmp_path / "a.parquet")
    assert "sex" not in loaded.to_frame()
    for stored in (loaded, pickle.loads(pickle.dumps(loaded))):
        stored.report(page, by=by)
        assert shown.startswith(tables_of(page))
    assert "By sex and a" in str(loaded)
    if verb in SUMMARIES:
        pd.testing.assert_frame_equal(loaded.summary(by), result.summary(by))
        pd.testing.assert_frame_equal(loaded.summary(X["young"]), result.summary("young"))
        with pytest.raises(InputError, match="the labels themselves"):
            loaded.summary("young")


def test_the_count_stands_beside_every_share(advice, tmp_path):
    advice.report(page := tmp_path / "a.html", by=np.arange(len(X)) < 3)
    cells = re.findall(r">([^<>]*%[^<>]*)</td>", tables_of(page))
    assert any(" of 3: " in cell for cell in cells)
    assert all(re.match(r"\d+ of \d+: .*\(.* to .*%\)$", cell) for cell in cells)


def test_a_result_without_rows_has_no_groups(tmp_path):
    with pytest.raises(InputError, match="no rows to make groups of"):
        paribus.axioms("gradient", background=[[0.0, 1.0]]).report(tmp_path / "a.html", by="a")


@pytest.mark.slow
@pytest.mark.parametrize("verb", ["probe", "recourse"])
def test_the_command_groups_by_columns_that_the_model_must_not_get(cli, verb):
    unnamed = DecisionTreeRegressor().fit(X[["a", "b"]].to_numpy(), APPROVED)
    Path("m.pkl").write_bytes(pickle.dumps(unnamed))
    X.assign(age=np.arange(len(X)) ** 2).to_csv("a.csv", index=False)
    line = f"{verb} m.pkl a.csv --trust-model --drop sex --drop young --drop age --by sex,AGE"
    line += " --want above:1 --reference 'f, 0 to 2209'" if verb == "recourse" else ""
    once, parts = cli(f"{line} --save a.json"), cli(f"{line} --save out --partition-rows 70")
    assert (once.status, parts.status) == (0, 0), once.err + parts.err
    assert "By sex and age" in once.out
    assert parts.out.startswith(once.out.partition("Note")[0])
    summaries = [paribus.load(name).summary(["sex", "age"]) for name in ("a.json", "out")]
    pd.testing.assert_frame_equal(*summaries)
    assert summaries[0]["rows"].sum() == len(X) * (2 if verb == "probe" else 1)


def test_approval_rates_are_fairlearns(data_dir):
    from fairlearn.metrics import MetricFrame, count, demographic_parity_ratio, selection_rate

    loans = pd.read_csv(data_dir / "credit/hmda.csv")
    used = ["pirat", "hirat", "lvrat", "chist", "mhist", "unemp"]
    model = LGBMClassifier(n_estimators=30, num_leaves=8, verbose=-1, n_jobs=1)
    approved = model.fit(loans[used], loans["deny"]).predict(loans[used]) == "no"
    metrics = {"rows": count, "approval_rate": selection_rate}
    for verb in (paribus.recourse, paribus.reasons):
        result = verb(model, loans, want="no")
        for by in (["afam"], ["afam", "single"]):
            keys = {"y_true": approved, "y_pred": approved, "sensitive_features": loans[by]}
            theirs = MetricFrame(metrics=metrics, **keys).by_group
            ours = result.summary(by)
            np.testing.assert_allclose(ours[list(metrics)], theirs)
            lowest = ours["ratio"].min() / ours["ratio"].max()
            assert lowest == pytest.approx(demographic_parity_ratio(**keys))
