"""Reasons, against the model's own predictions for every value of every feature."""

import made
import numpy as np
import pandas as pd
import pytest
from enumerable import MODELS, VALUES, fitted
from lightgbm import LGBMClassifier
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

import paribus
from paribus import Above, Below, InputError, ParibusWarning, Schema, reasons

pytestmark = pytest.mark.filterwarnings("ignore:.*inferred from only")


def curves(X, grid, name, values):
    """The output of each row at each of these values."""
    rows = X[list(VALUES)].drop(columns=name)
    moved = (rows.assign(**{name: pd.Series(v, rows.index, X[name].dtype)}) for v in values)
    return np.column_stack([each.merge(grid, how="left")["output"] for each in moved])


def gains_and_flips(X, grid, method, cut, way):
    own = X[list(VALUES)].merge(grid, how="left")["output"].to_numpy()
    accepted = way * (own - cut) >= 0
    margins = np.sort(np.abs(own - cut)[accepted])
    near = accepted & (np.abs(own - cut) <= margins[max(20, int(np.ceil(len(margins) / 10))) - 1])
    gains, flips = {}, {}
    for name, values in VALUES.items():
        y = curves(X, grid, name, values)
        real = y[:, [each == each and each != 99 for each in values]]
        gains[name], flips[name] = (way * real).max(axis=1) - way * own, (way * (real - cut) > 0)
        if method != "best-case":
            others = X[name][near] if method == "near-cutoff" else X[name]
            shares = [(others.isna() if v != v else others == v).mean() for v in values]
            gains[name] = way * (y @ shares - own)
    return pd.DataFrame(gains), pd.DataFrame({k: v.any(axis=1) for k, v in flips.items()}), accepted


@pytest.mark.quick(
    "lightgbm-False-best-case",
    "xgboost-True-best-case",
    "linear-False-population",
    "calibrated-True-near-cutoff",
)
@pytest.mark.parametrize("method", ["best-case", "near-cutoff", "population"])
@pytest.mark.parametrize("derived", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_reasons_are_those_of_enumeration(name, derived, method):
    model, X, schema, grid = fitted(name, derived)
    way = 1 if derived else -1
    cut = float(np.quantile(model.predict_proba(X)[:, 1], 0.5 + way * 0.3) - way * 1e-5)
    want, schema = (Above if derived else Below)(cut), schema.edit("debt", frozen=True)
    found = reasons(model, X, want=want, n=3, method=method, output=1, schema=schema)
    lines = found.to_frame()
    gains, flips, accepted = gains_and_flips(X, grid, method, cut, way)
    assert set(lines["row"]) == set(np.flatnonzero(~accepted))
    assert set(lines["guarantee"]) == {"exact"}
    assert found.summary()["no_single"].item() == (~flips.any(axis=1) & ~accepted).sum()
    for row, own in lines.dropna(subset="feature").groupby("row"):
        gain, flip, names = gains.iloc[row].clip(lower=0), flips.iloc[row], own["feature"].tolist()
        assert own["effect"].clip(lower=0).tolist() == pytest.approx(gain[names].tolist(), abs=1e-5)
        assert own["flips"].tolist() == flip[names].tolist()
        assert own["rank"].tolist() == lines.query(f"row == {row}")["rank"].tolist()[-len(own) :]
        assert not (own["sentence"].str.contains("No single feature").any() and flip.any())
        if own["sentence"].str.contains("plan changes").any():
            assert not flip.any() if method == "best-case" else gain.max() < 1e-5
        elif method == "best-case":
            unsound = own["against_sense"] | own["narrow"]
            assert (own["flips"] & ~unsound).is_monotonic_decreasing
            assert len(own) == 3 or own["rank"].min() > 1 or own["flips"].sum() == flip.sum()
        else:
            assert gain[names].tolist() == pytest.approx(gain.nlargest(len(own)).tolist(), abs=1e-5)
            assert len(own) == 3 or gain.drop(names).max() < 1e-5
    assert not lines.query("feature == 'debt'")["actionable"].any()


@pytest.fixture(scope="module")
def loans(credit):
    X, y = credit[0][:600], credit[1][:600].to_numpy()
    X = X.set_axis([f"A{at}" for at in range(len(X))])
    return LGBMClassifier(n_estimators=30, verbose=-1, n_jobs=1).fit(X, y), X


@pytest.mark.slow
def test_features_that_flip_come_first_from_the_cheapest(loans):
    X = loans[1].dropna()[["Seniority", "Income", "Assets", "Amount", "Home"]]
    model = LGBMClassifier(n_estimators=30, monotone_constraints=[1, 1, 1, -1, 0], verbose=-1)
    model.fit(X, loans[0].predict(loans[1].dropna()))
    lines = reasons(model, X, want="good").to_frame().query("flips")
    best = paribus.recourse(model, X, want="good").best(4)
    costs = lines.merge(best, on=["row", "rank"]).merge(
        paribus.recourse(model, X, want="good").to_frame(),
        left_on=["row", "feature_x"],
        right_on=["row", "feature"],
    )
    assert len(lines) == len(best) == len(costs)
    assert costs["cost_x"].tolist() == pytest.approx(costs["cost_y"].tolist())


@pytest.mark.slow
def test_the_other_class_as_output_gives_the_same_reasons(loans):
    own, other = (reasons(*loans, want="good", output=each).to_frame() for each in ("good", "bad"))
    assert own["feature"].tolist() == other["feature"].tolist()
    assert own["effect"].tolist() == pytest.approx(other["effect"].tolist(), nan_ok=True)


@pytest.fixture(scope="module")
def square():
    X = pd.DataFrame(np.random.default_rng(0).integers(0, 10, (400, 3)), columns=list("abc"))
    X.iloc[0] = 0
    return DecisionTreeRegressor().fit(X, (X["a"] > 4) & (X["b"] > 6)), X


def test_a_row_that_no_single_feature_helps_gets_its_cheapest_plan(square):
    schema = Schema.infer(square[1]).edit("a", frozen=True, label="Age", code=12)
    lines = reasons(*square, want=Above(1), schema=schema).to_frame().query("row == 0")
    assert lines[["feature", "flips", "actionable", "code"]].to_numpy().tolist() == [
        ["a", False, False, 12],
        ["b", False, True, None],
    ]
    assert lines["sentence"].iloc[0] == (
        "Age is 0. No single feature can change the decision. The cheapest plan changes Age and b. "
        "The applicant can't change it."
    )
    assert Schema.from_toml(schema.to_toml()) == schema


def test_a_row_that_nothing_helps_is_said_to_be_so(square):
    found = reasons(*square, want=Above(2))
    assert len(lines := found.to_frame().query("row == 0")) == 1
    assert lines["feature"].item() is None
    assert "No single feature can" in found.explain(0)


@pytest.mark.parametrize(
    ("limits", "expected"),
    [({"direction": "down"}, False), ({"direction": "up"}, True), ({"max_change": 0.5}, False)],
)
def test_a_reason_is_actionable_only_within_the_limits(square, limits, expected):
    schema = Schema.infer(square[1]).edit("a", **limits)
    lines = reasons(*square, want=Above(1), schema=schema).to_frame()
    assert set(lines.query("feature == 'a' and flips")["actionable"]) == {expected}


def test_a_missing_value_is_named_as_missing():
    X = pd.DataFrame({"income": [np.nan, *range(99)], "other": 1.0})
    model = DecisionTreeRegressor().fit(X, X["income"] > 70)
    line = reasons(model, X, want=Above(1)).to_frame().iloc[0]
    assert line[["feature", "effect", "flips", "actionable"]].tolist() == ["income", 1, True, False]
    assert line["sentence"] == "income is missing. If it were 71, the decision would change."


def test_the_mean_gain_of_a_linear_model_is_its_slope_times_the_distance_from_the_mean():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(1_100, 2)), columns=["a", "b"])
    model, slopes = LinearRegression().fit(X, X @ [2, -1]), pd.Series({"a": 2, "b": -1})
    for engine, guarantee, error in (("exact", "exact", 1e-9), ("auto", "sampled", 0.01)):
        found = reasons(model, X, want=Above(-5), method="population", engine=engine)
        lines = found.to_frame()
        truth = (X.mean()[lines["feature"]] - lines["value"].array) * slopes[lines["feature"]]
        assert lines["effect"].tolist() == pytest.approx(truth.tolist(), abs=error)
        assert set(lines["guarantee"]) == {guarantee}


def test_a_model_that_is_only_asked_proves_nothing():
    X = made.table(missing=False, levels=False)[0][["size", "rate"]]
    found = reasons(lambda X: X["size"] + np.tanh(X["rate"]) / 9, X, want=Above(1))
    lines = found.to_frame().query("not flips")
    assert set(lines["guarantee"]) == set(found.summary()["guarantee"]) == {"sampled"}
    assert lines["sentence"].str.contains("was not seen to").all()


def test_nobody_refused(square, tmp_path):
    found = reasons(*square, want=Above(0), given="tree_shap_path")
    found.save(tmp_path / "none.parquet")
    found.report(tmp_path / "none.html", by="a")
    assert paribus.load(tmp_path / "none.parquet").to_frame().empty
    assert found.summary()[["refused", "given"]].to_numpy().tolist() == [[0, 0]]


def test_given_reasons_are_counted_against_what_can_flip(square):
    model, X = square
    a, b, refused = X["a"] > 4, X["b"] > 6, model.predict(X) < 1
    found = reasons(model, X, want=Above(1), given=[["a", "c"]] * len(X))
    line = found.summary().iloc[0]
    assert line[["given", "cannot_flip"]].tolist() == [
        2 * refused.sum(),
        2 * refused.sum() - (b & ~a).sum(),
    ]
    assert line["left_out"] == line["all_left_out"] == (a & ~b).sum()
    assert line["cannot_flip_low"] < line["share_cannot_flip"] < line["cannot_flip_high"]
    assert set(found.given().query("not given")["feature"]) == {"b"}
    by_group = found.summary(by=a.map({True: "old", False: "young"})).set_index("group")
    assert by_group["share_left_out"].to_dict() == {"old": 1, "young": 0}


@pytest.mark.slow
def test_every_way_to_write_the_same_reasons_gives_the_same(loans):
    model, X = loans
    schema = Schema.infer(X).edit("Job", label="Kind of job", code=3).edit("Income", code=14)
    names = pd.DataFrame({"first": "Income", "second": "Job"}, X.index)
    names.iloc[::2, 1] = None
    refused = model.predict(X) == "bad"
    ways = [
        names.to_numpy(),
        names[refused][::-1],
        names[refused].reset_index(drop=True),
        names.replace({"Job": " kind of JOB"}),
        names.map({"Income": 14, "Job": 3}.get).astype(float),
        names.stack().dropna().rename("feature").rename_axis(["id", "place"]).reset_index(),
        names.apply(lambda line: line.dropna().tolist(), axis=1),
    ]
    expected = reasons(model, X, want="good", given=names, schema=schema).given()
    assert len(expected.query("given")) == names[refused].count().sum()
    for given in ways:
        found = reasons(model, X, want="good", given=given, schema=schema).given()
        pd.testing.assert_frame_equal(found, expected)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::paribus.ParibusWarning")
def test_attributions_of_either_class_give_what_counts_most_against_a_row(loans):
    import shap

    model, X = loans
    values = model.predict(X, pred_contrib=True)[:, :-1]
    frame = pd.DataFrame(values, X.index, X.columns)
    ways = [
        values,
        -frame[X.columns[::-1]],
        frame[model.predict(X) == "bad"],
        shap.Explanation(values, base_values=np.zeros(len(X)), feature_names=list(X)),
        paribus.attribute(model, X, method="tree_shap_path", output="bad"),
        "tree_shap_path",
    ]
    for given in ways:
        lines = reasons(model, X, want="good", n=2, given=given).given().query("given")
        for label, own in lines.groupby("id"):
            assert own["feature"].tolist() == frame.loc[label].nsmallest(2).index.tolist()


@pytest.mark.slow
def test_attributions_of_another_model_are_noticed(loans, risk_model):
    values = risk_model.predict(loans[1], pred_contrib=True)[:, :-1]
    with pytest.warns(ParibusWarning, match="another model"):
        found = reasons(*loans, want="good", given=values)
    assert "another model" in " ".join(found.notes)


@pytest.mark.parametrize(
    ("keys", "remedy"),
    [
        ({"n": 0}, "n is 0"),
        ({"method": "shap"}, "best-case"),
        ({"given": "shapp"}, "Did you mean 'shap'"),
        ({"given": [["d"]] * 400}, "Choose from 'a'"),
        ({"given": [["a"]] * 7}, "7 lines"),
        ({"given": pd.DataFrame({"reason": "a"}, index=[5, 9])}, "no line for the refused 0"),
        ({"given": np.full((400, 2), 0.5)}, "one attribution for each"),
        ({"method": "near-cutoff", "want": Above(2)}, "just above the cut-off"),
    ],
)
def test_bad_arguments_are_refused(square, keys, remedy):
    with pytest.raises(InputError, match=remedy):
        reasons(*square, **{"want": Above(1)} | keys)


@pytest.mark.slow
def test_the_command_reads_given_reasons_by_id(cli, loans, tmp_path):
    model, X = loans
    model.booster_.save_model("risk.txt")
    X.rename_axis("key").to_csv("rows.csv")
    sent = pd.DataFrame({"first": "Income", "second": "Job"}, X.index)
    sent.iloc[::3] = ["Age", None]
    sent[::-1].rename_axis("key").to_csv("sent.csv", sep=";")
    done = cli(
        "reasons risk.txt rows.csv --want above:0.5 --id-column key --given sent.csv --by Home "
        "--n 3 --save reasons.csv --report reasons.html"
    )
    assert done.status == 0, done.err
    own, loaded = reasons(model, X, want=Above(0.5), n=3, given=sent), paribus.load("reasons.csv")
    pd.testing.assert_frame_equal(loaded.summary(), own.summary())
    columns = ["id", "feature", "flips"]
    assert loaded.to_frame()[columns].to_dict() == own.to_frame()[columns].to_dict()
    assert all(
        f"({label})" in (tmp_path / "reasons.html").read_text() for label in own.given()["id"]
    )
