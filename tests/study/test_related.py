"""Derived columns, groups, special codes, times and offsets, against the model's own answers."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostRegressor
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import PoissonRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import paribus
from paribus import InputError, Rule, Schema, check, probe, recourse

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
FORMULAS = {
    "a / b": lambda d: d.a / d.b,
    "a * b - c": lambda d: d.a * d.b - d.c,
    "a / (a + b)": lambda d: d.a / (d.a + d.b),
    "b / c": lambda d: d.b / d.c,
    "log(a) - sqrt(abs(c))": lambda d: np.log(d.a) - np.sqrt(abs(d.c)),
    "log1p(c) + exp(-a)": lambda d: np.log1p(d.c) + np.exp(-d.a),
    "(c - 0.3) ** 2 * a": lambda d: (d.c - 0.3) ** 2 * d.a,
    "min(a, b / 9, 2) + max(c, 0)": lambda d: np.minimum(d.a, d.b / 9).clip(upper=2) + d.c.clip(0),
    "c * (1 - c)": lambda d: d.c * (1 - d.c),
    "round(a / b, 1)": lambda d: (d.a / d.b).round(1),
    "(a > 2.5) + 2 * (b <= 20) + missing(a)": lambda d: (d.a > 2.5) + 2 * (d.b <= 20) + d.a.isna(),
    "(a / b >= 0.2) * c": lambda d: (d.a / d.b >= 0.2) * d.c,
}


def drawn(seed=0, rows=300):
    rng = np.random.default_rng(seed)
    columns = {"a": rng.gamma(3, size=rows), "b": rng.integers(1, 40, rows)}
    return pd.DataFrame(columns).assign(c=rng.normal(size=rows))


def assert_swept(found, X, predict, near=0.0):
    """Nothing on a dense sweep lies beyond an answer, and each extreme is the model's own."""
    table = found.to_frame().query("verdict != 'missing'")
    assert set(table["guarantee"]) == {"exact"}, found.notes
    for line in table.itertuples():
        x = np.append(
            np.linspace(line.left, line.right, 300), found.curve(line.row, line.feature).value
        )
        x = np.unique(np.rint(x) if found.schema[line.feature].kind == "integer" else x)
        with np.errstate(all="ignore"):
            y = predict(X.iloc[[line.row] * len(x)].assign(**{line.feature: x}))
        slow = (
            y.min(),
            y.max(),
            (y - np.minimum.accumulate(y)).max(),
            (np.maximum.accumulate(y) - y).max(),
        )
        np.testing.assert_allclose(
            [line.lowest, line.highest, line.rise, line.fall], slow, atol=near or 1e-9
        )


def with_formula(model, text, X, **fit):
    def whole(rows):
        with np.errstate(all="ignore"):
            return rows.assign(r=FORMULAS[text](rows))

    rows = whole(X)
    model.fit(rows, np.sin(3 * rows["r"].fillna(0)) + X["a"] * (X["c"] > 0) + X["b"] / 40, **fit)
    return (
        rows,
        Schema.infer(rows).edit("r", derived=text),
        lambda moved: model.predict(whole(moved)),
    )


def test_a_flag_is_not_derived_from_a_column_that_the_model_does_not_take():
    X = drawn().assign(flag=lambda d: (d.b > 20) * 1)
    model = DecisionTreeRegressor(max_depth=2).fit(X[["a", "flag"]], X.flag)
    assert probe(model, X).schema["flag"].derived is None


def test_plans_recompute_flags_and_bins_that_no_schema_states():
    def whole(rows):
        return rows.assign(large=rows.b > 30, band=rows.b // 10, r=np.log(rows.a / rows.b))

    X = whole(drawn(rows=600))
    y = X.large + X.band / 2 - X.r / 4 + X.c > 2
    model = LGBMClassifier(n_estimators=15, num_leaves=6, colsample_bytree=0.5, verbose=-1)
    advice = recourse(model.fit(X, y), X, want=True, features="b").to_frame()
    assert set(advice["guarantee"]) == {"exact"}
    refused = X[~model.predict(X)]
    accepted = np.array([model.predict(whole(refused.assign(b=b))) for b in range(1, 40)])
    gaps = np.where(accepted, np.abs(np.arange(1, 40)[:, None] - refused.b.to_numpy()), np.inf)
    moves = (advice["new_value"] - advice["value"]).abs().fillna(np.inf)[refused.index]
    assert np.isfinite(moves).any()
    np.testing.assert_array_equal(moves, gaps.min(axis=0))


@pytest.mark.slow
@given(
    text=st.sampled_from(list(FORMULAS)), seed=st.integers(0, 99), radius=st.sampled_from([0.1, 2])
)
def test_trees_follow_any_formula(text, seed, radius):
    model = LGBMRegressor(n_estimators=6, min_child_samples=4, verbose=-1)
    X = drawn(seed)
    X.loc[1, "a"] = np.nan
    rows, schema, predict = with_formula(model, text, X)
    found = probe(model, rows[:3], schema=schema, radius=radius)
    assert "r" not in set(found.to_frame()["feature"])
    assert_swept(found, rows, predict)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "text", "near"),
    [
        (XGBRegressor(n_estimators=8), "a / b", 1e-5),
        (
            make_pipeline(SimpleImputer(), StandardScaler(), DecisionTreeRegressor(max_depth=6)),
            "a / (a + b)",
            0,
        ),
        (
            make_pipeline(StandardScaler(), MLPRegressor(hidden_layer_sizes=[8], max_iter=20)),
            "a * b - c",
            1e-8,
        ),
        (make_pipeline(StandardScaler(), PoissonRegressor()), "a / b", 1e-8),
    ],
    ids=["xgboost", "pipeline", "network", "linear"],
)
def test_other_models_follow_a_formula(model, text, near):
    if "Poisson" in repr(model):
        X = drawn()
        rows = X.assign(r=X.a / X.b)
        model.fit(rows, np.exp(X.b / 40 + rows.r / 3))
        schema, predict = (
            Schema.infer(rows).edit("r", derived=text),
            lambda d: model.predict(d.assign(r=d.a / d.b)),
        )
    else:
        rows, schema, predict = with_formula(model, text, drawn())
    assert_swept(probe(model, rows[:4], schema=schema, radius=2), rows, predict, near)


def test_catboost_with_categories_follows_a_formula():
    X = drawn().assign(k=list("xyz") * 100)
    model = CatBoostRegressor(10, depth=3, cat_features=["k"], verbose=0, allow_writing_files=False)
    rows, schema, predict = with_formula(model, "a / b", X)
    assert_swept(
        probe(model, rows[:3], schema=schema, features=["a", "b"], radius=1), rows, predict
    )


@pytest.fixture(scope="module")
def loans(credit):
    X = credit[0].assign(ratio=lambda d: d.Amount / d.Price)
    signs = [int(name == "ratio") for name in X]
    model = LGBMClassifier(n_estimators=30, monotone_constraints=signs, verbose=-1)
    return (
        model.fit(X, credit[1] == "bad"),
        X,
        Schema.infer(X).edit("ratio", derived="Amount / Price"),
    )


def test_rules_and_recourse_move_the_ratio_too(loans):
    model, X, schema = loans
    rows, amounts = X[:25], np.arange(X.Amount.min(), X.Amount.max() + 1)
    swept = rows.loc[rows.index.repeat(len(amounts))].assign(Amount=np.tile(amounts, len(rows)))
    risk = model.predict_proba(swept.assign(ratio=swept.Amount / swept.Price))[:, 1].reshape(
        len(rows), -1
    )
    report = check(model, rows, Rule("Amount", "never-decreases"), schema=schema)
    assert report.to_frame()["violations"][0] == (np.diff(risk) < -1e-12).any(axis=1).sum() > 0
    pair = report.witness("Amount: never-decreases").inputs
    np.testing.assert_array_equal(pair.ratio, pair.Amount / pair.Price)
    found = recourse(model, rows, want=paribus.Below(0.15), features="Amount", schema=schema)
    np.testing.assert_array_equal(
        found.to_frame()["status"] == "impossible", risk.min(axis=1) >= 0.15
    )
    with pytest.raises(InputError, match="derived as Amount / Price"):
        probe(model, rows, features="ratio", schema=schema)


def test_an_undeclared_formula_is_learnt_or_suspected(loans):
    model, X, schema = loans
    stated = probe(model, X, features="Price", schema=schema)
    pd.testing.assert_frame_equal(probe(model, X, features="Price").to_frame(), stated.to_frame())
    assert "stand still" not in str(stated.notes)
    silent = schema.edit("ratio", derived=None)
    assert "derived='Amount / Price'" in str(probe(model, X, features="Price", schema=silent).notes)


def test_inputs_that_the_model_does_not_take_and_formulas_of_formulas():
    X = drawn().rename(columns={"a": "net pay"})

    def whole(d):
        return d.assign(r=d["net pay"] / d.b, s=np.log(d["net pay"] / d.b) + d.c)

    model = DecisionTreeRegressor(max_depth=5).fit(whole(X)[["s", "c"]], X["net pay"])
    schema = (
        Schema.infer(whole(X)).edit("s", derived="log(r) + c").edit("r", derived="`net pay` / b")
    )
    found = probe(model, whole(X)[:3], schema=Schema.from_toml(schema.to_toml()))
    assert set(found.to_frame()["feature"]) == {"c", "net pay", "b"}
    assert_swept(found, X, lambda d: model.predict(whole(d)[["s", "c"]]))


def test_a_function_is_sampled_with_its_columns_recomputed():
    X = drawn().eval("r = a / b")
    found = probe(
        lambda d: d["r"] - d["a"] / d["b"],
        pl.from_pandas(X),
        schema=Schema.infer(X).edit("r", derived="a / b"),
    )
    assert set(found.to_frame()["verdict"]) == {"flat"}


def test_a_pole_is_routed_as_the_model_routes_it():
    X = drawn()
    rows, schema, predict = with_formula(
        model := LGBMRegressor(n_estimators=6, verbose=-1), "a / b", X
    )
    schema = schema.edit("b", low=-3)
    assert_swept(probe(model, rows[:4], schema=schema, features="b", radius=2), rows, predict)
    with_formula(model := DecisionTreeRegressor(max_depth=3), "a / b", X)
    with pytest.raises(paribus.ModelError, match="infinity"):
        probe(model, rows[:4], schema=schema, features="b", radius=2)


def test_a_rounded_column_is_accepted_and_said():
    rows, schema, predict = with_formula(
        model := DecisionTreeRegressor(max_depth=5), "round(a / b, 1)", drawn()
    )
    found = probe(model, rows[:30], schema=schema.edit("r", derived="a / b"), features="b")
    assert "rounding to 1 decimals" in str(found.notes)
    assert_swept(found, rows, predict)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("b / a", r"Row 0 has .* where b = \d+ and a = "),
        ("__import__('os').system('x')", "not arithmetic"),
        ("a ^ b", "not arithmetic"),
        ("a.real", "not arithmetic"),
        ("lg(a)", "Did you mean 'log'"),
        ("a / bb", "names 'bb'"),
        ("a /", "can't be read"),
        ("a ** b", "must be a number"),
        ("r + 1", "cycle: 'r' from 'r'"),
        pytest.param("a" + "+a" * 3_000, "5,000 characters", id="long"),
    ],
)
def test_a_wrong_formula_is_refused(formula, words):
    X = drawn().eval("r = a / b")
    with pytest.raises(InputError, match=words):
        probe(lambda d: d.a, X, schema=Schema.infer(X).edit("r", derived=formula))


@pytest.mark.slow
@pytest.mark.parametrize("drop_first", [False, True])
@pytest.mark.parametrize("dtype", [bool, float, "uint8"])
def test_indicator_columns_move_as_one_feature(credit, drop_first, dtype):
    raw = credit[0][["Income", "Home"]].dropna()[:600]
    X = pd.get_dummies(raw, drop_first=drop_first, dtype=dtype)
    model = LGBMClassifier(n_estimators=8, verbose=-1).fit(X, credit[1][raw.index])
    schema = Schema.infer(X).group("Home", columns=list(X)[1:])
    schema = Schema.from_toml(schema.to_toml())
    every = [
        model.predict_proba(
            pd.get_dummies(
                raw.assign(Home=pd.Categorical([level] * len(raw), raw.Home.cat.categories)),
                drop_first=drop_first,
                dtype=dtype,
            )
        )[:5, 1]
        for level in raw.Home.unique()
    ]
    found = probe(model, X[:5], schema=schema)
    lines = found.to_frame().query("feature == 'Home'")
    np.testing.assert_allclose(lines[["lowest", "highest"]].T, [np.min(every, 0), np.max(every, 0)])
    pair = found.witness(0, "Home").inputs
    assert pair.dtypes.equals(X.dtypes)
    assert pair.iloc[:, 1:].sum(axis=1).max() == 1
    rule = Rule("Income", "flat", where={"Home": "rent"})
    assert check(model, X, rule, schema=schema).to_frame()["rows"][0] == (raw.Home == "rent").sum()
    assert "rent" in set(recourse(model, X, want="good", schema=schema).summary("Home")["group"])
    assert paribus.audit(model, X, schema=schema, methods="tree_shap_path").to_frame()[
        "n"
    ].max() == 2 * len(X)


def test_a_row_with_two_levels_is_refused():
    X = pd.DataFrame({"x": [1, 0, 1], "y": [0, 1, 1]})
    with pytest.raises(InputError, match="Row 2 has no one level of 'g'"):
        probe(lambda d: d.x, X, schema=Schema.infer(X).group("g", columns=["x", "y"]))


@pytest.mark.parametrize(
    "model", [DecisionTreeRegressor(), LGBMRegressor(min_child_samples=2, verbose=-1), None]
)
def test_special_codes_are_no_amounts(model):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"days": rng.choice([-9, 999, *range(30)], 600), "b": rng.random(600)})

    def truth(d):
        return 10.0 * d.days.isin([-9, 15, 999]) + (d.days > 20)

    model = model.fit(X, truth(X)) if model else truth
    schema = Schema.infer(X).edit("days", special=[-9, 15, 999])
    assert (schema["days"].low, schema["days"].high, schema["days"].span) == (0, 29, 29)
    plain = Schema.infer(X).edit("days", special=[]).to_toml()
    stale = Schema.from_toml(plain.replace('"days"', '"days"\nspecial = [-9, 15, 999]'))
    for each in (schema, stale):
        table = probe(model, X, schema=each, features="days", radius=5).to_frame()
        coded = X.days.isin([-9, 15, 999])
        assert table["highest"].max() < 2
        assert (table["verdict"] == "missing").equals(coded)
        assert table["level"][coded].tolist() == X.days[coded].tolist()
        statuses = recourse(
            model, X, want=paribus.Above(5), schema=each, features="days"
        ).to_frame()["status"]
        assert set(statuses[~coded]) == {"impossible"}
    line = (
        check(model, X, Rule("days", "never-decreases", tolerance=0.1), schema=schema)
        .to_frame()
        .iloc[0]
    )
    assert (line.status, line.skipped) == ("passed", coded.sum())


@pytest.mark.parametrize("form", [lambda X: X, pl.from_pandas])
@pytest.mark.parametrize("zone", [None, "Europe/Oslo"])
def test_dates_and_durations_are_features(form, zone, tmp_path):
    days = pd.to_timedelta(np.arange(200), unit="D")
    X = pd.DataFrame(
        {"opened": (pd.Timestamp("2020-01-01") + days).tz_localize(zone), "term": days}
    )

    def model(d):
        d = d if isinstance(d, pd.DataFrame) else d.to_pandas()
        return (d.opened >= pd.Timestamp("2020-05-01", tz=zone)) + d.term.dt.days / 1_000

    found = probe(model, form(X), delta=pd.Timedelta(days=7), tolerance=0.5)
    table = found.to_frame()
    assert set(table["guarantee"]) == {"exact"}
    assert (table["verdict"] == "increasing").sum() == 14
    assert found.witness(120, "opened").values[1] > pd.Timestamp("2020-04-30")
    found.save(tmp_path / "found.parquet")
    assert paribus.load(tmp_path / "found.parquet").to_frame().equals(table)
    schema = Schema.from_toml(Schema.infer(X).edit("opened", high="2020-06-01").to_toml())
    assert "between 2020-05-01 and 2020-06-01 (now 2020-01-01)" in recourse(
        model, form(X), want=paribus.Above(1), schema=schema
    ).explain(0)
    rule = Rule("opened", "never-decreases", where={"opened": {"max": "2020-01-10"}})
    assert "10 rows, for opened from 2020-01-01 to 2020-06-01" in " ".join(
        str(check(model, form(X), rule, schema=schema)).split()
    )


@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "linear"])
def test_an_offset_is_added_to_the_raw_score(library):
    X = drawn()
    y, offset = np.random.default_rng(0).poisson(X.a * np.exp(X.c / 2)), np.log(X.a)
    inputs = X[["b", "c"]]
    if library == "xgboost":
        model = XGBRegressor(n_estimators=6, objective="count:poisson").fit(
            inputs, y, base_margin=offset
        )
    elif library == "lightgbm":
        model = LGBMRegressor(n_estimators=6, objective="poisson", verbose=-1).fit(
            inputs, y, init_score=offset
        )
    else:
        model = PoissonRegressor().fit(inputs, y / X.a)

    def predict(d):
        if library == "xgboost":
            return model.predict(d[["b", "c"]], base_margin=d.start)
        return model.predict(d[["b", "c"]]) * np.exp(d.start)

    rows = inputs.assign(start=offset)[["start", "c", "b"]]
    found = probe(model, rows[:4], schema=Schema.infer(rows).edit("start", kind="offset"))
    assert_swept(found, rows, predict, 1e-4)


@pytest.mark.slow
def test_it_all_works_on_the_command_line(loans, cli):
    model, X, schema = loans
    model.booster_.save_model("m.txt")
    X[:300].to_csv("x.csv", index=False)
    Path("s.toml").write_text(schema.to_toml())
    for save in ("one.parquet", "many --partition-rows 100"):
        assert cli(f"probe m.txt x.csv --schema s.toml --features Amount --save {save}").status == 0
        table = paribus.load(save.split()[0]).to_frame()
        wanted = probe(model, X[:300], schema=schema, features="Amount").to_frame()
        np.testing.assert_allclose(table["highest"], wanted["highest"])


@pytest.mark.slow
def test_a_ratio_that_is_infinite_in_one_row_is_audited_with_the_rest():
    X = pd.DataFrame(np.random.default_rng(0).integers(1, 50, (60, 2)), columns=["debt", "pay"])
    X.loc[7, "pay"] = 0
    X["ratio"] = X["debt"] / X["pay"]
    schema = paribus.Schema.infer(X.drop(index=7)).edit("ratio", derived="debt / pay")

    def score(rows):
        return np.minimum(rows["ratio"].fillna(0), 3) + rows["debt"] / 50

    found = paribus.attribute(score, X, method="shap", schema=schema)
    capped = np.minimum(X["ratio"], 3)
    assert found.values[:, 2] == pytest.approx(capped - capped.mean())
    audited = paribus.audit(score, X, schema=schema)
    assert "shap" in set(audited.to_frame()["method"])
