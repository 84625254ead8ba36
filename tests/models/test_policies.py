"""Policies and segments, against the same decisions written out in pandas."""

import copy
import html
import itertools
import pickle
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier

import paribus
from paribus import Above, Below, Between, Policy, Rule, Segments

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.uniform(0, 8, (300, 2)), columns=["loan size", "income"]).assign(
    age=RNG.integers(18, 30, 300), home=pd.Categorical(RNG.choice(["own", "rent", "other"], 300))
)
RISK = X["loan size"] / 2 - X["income"] / 3 + np.sin(X["income"]) + RNG.normal(size=len(X)) / 2
BAD = (RISK.median() < RISK).astype(int)
AMOUNTS, NUMBERS = ["loan size", "income"], ["age", "income", "loan size"]
SCHEMA = paribus.Schema.infer(X).edit("loan size", low=0, high=8).edit("income", low=0, high=8)
DECLINE = {
    "too young": "age < 20",
    "large loan on rent": "home == 'rent' and `loan size` > 1.5 * income + 1",
}
_TREES = {"n_estimators": 8, "max_depth": 3, "learning_rate": 0.4}
_NETWORK = {"solver": "lbfgs", "max_iter": 50, "random_state": 0}
MODELS = {
    "lightgbm": (lambda: LGBMClassifier(verbose=-1, **_TREES), AMOUNTS),
    "xgboost": (lambda: XGBClassifier(enable_categorical=True, **_TREES), ["home", *AMOUNTS]),
    "catboost": (
        lambda: CatBoostClassifier(
            cat_features=["home"], verbose=0, allow_writing_files=False, **_TREES
        ),
        ["home", *AMOUNTS],
    ),
    "logistic": (LogisticRegression, NUMBERS),
    "relu": (lambda: MLPClassifier([5], **_NETWORK), AMOUNTS),
    "tanh": (lambda: MLPClassifier([5], "tanh", **_NETWORK), AMOUNTS),
}


@cache
def fitted(name):
    make, columns = MODELS[name]
    return make().fit(X[columns], BAD)


def risk(name, rows):
    return fitted(name).predict_proba(rows[MODELS[name][1]])[:, 1]


def segments(first, second):
    return Segments({"income < 3 or age >= 27": fitted(first)}, otherwise=fitted(second))


def segment_risk(first, second, rows):
    is_first = (rows["income"] < 3) | (rows["age"] >= 27)
    return np.where(is_first, risk(first, rows), risk(second, rows))


def is_knocked_out(rows):
    too_large = (rows["home"] == "rent") & (rows["loan size"] > 1.5 * rows["income"] + 1)
    return ((rows["age"] < 20) | too_large).to_numpy()


def assert_lines_agree(found, function, rows, close):
    lines = found.to_frame()
    grids = {name: np.linspace(0, 8, 2001) for name in AMOUNTS} | {"age": np.arange(18, 30)}
    for name, grid in grids.items():
        moved = rows.iloc[np.repeat(np.arange(len(rows)), len(grid))]
        own = function(moved.assign(**{name: np.tile(grid, len(rows))})).reshape(len(rows), -1)
        line, value = lines[lines["feature"] == name], rows[[name]].to_numpy()
        np.testing.assert_allclose(line["prediction"], function(rows), atol=1e-6)
        assert (line["lowest"] <= own.min(axis=1) + close).all()
        assert (line["highest"] >= own.max(axis=1) - close).all()
        assert np.mean(np.abs(line["highest"] - own.max(axis=1)) < 0.01) > 0.9
        sides = grid > value, grid < value
        roomy = np.minimum(*(side.mean(axis=1) for side in sides)) > 0.05
        above, below = (np.mean(own[roomy], axis=1, where=side[roomy]) for side in sides)
        np.testing.assert_allclose(line["trend"][roomy], above - below, atol=0.02 + 10 * close)


PAIRS = [
    *(("lightgbm", "xgboost"), ("logistic", "lightgbm"), ("relu", "logistic")),
    *(("catboost", "lightgbm"), ("tanh", "xgboost")),
]


@pytest.mark.slow
@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_a_policy_keeps_its_models_guarantee_along_every_line(first, second):
    policy = Policy(segments(first, second), approve=Below(0.4), decline=DECLINE)
    rows, options = X.head(30), {"schema": SCHEMA, "radius": 10}

    def approves(rows):
        return (segment_risk(first, second, rows) < 0.4) & ~is_knocked_out(rows)

    np.testing.assert_array_equal(policy.predict(X) == "approved", approves(X))
    decided = paribus.probe(policy, rows, **options)
    assert decided.output == "decision for class 'approved'"
    assert set(decided.to_frame()["guarantee"]) == {"exact"}, decided.notes
    assert_lines_agree(decided, approves, rows, 0)

    scored = paribus.probe(policy, rows, scale="probability", **options)
    assert scored.output == "probability of class 1"
    allowed = {"exact", "bounded"} if first == "tanh" else {"exact"}
    assert set(scored.to_frame()["guarantee"]) <= allowed, scored.notes
    close = 2e-3 if first == "tanh" else 1e-6
    assert_lines_agree(scored, lambda rows: segment_risk(first, second, rows), rows, close)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["lightgbm", "logistic"])
@pytest.mark.parametrize(
    ("settings", "passes"),
    [
        pytest.param({"approve": Above(0.7), "output": 0}, lambda p: p <= 0.3, id="first class"),
        pytest.param({"approve": Between(0.2, 0.6)}, lambda p: abs(p - 0.4) <= 0.2, id="between"),
        pytest.param({"approve": 0}, lambda p: p <= 0.5, id="label"),
        pytest.param({"approve": 1}, lambda p: p > 0.5, id="second label"),
    ],
)
def test_approve_is_what_want_takes(name, settings, passes):
    policy, rows = Policy(fitted(name), decline=DECLINE, **settings), X.head(20)
    found = paribus.probe(policy, rows, schema=SCHEMA, radius=10)
    assert set(found.to_frame()["guarantee"]) == {"exact"}, found.notes
    assert_lines_agree(
        found, lambda rows: passes(risk(name, rows)) & ~is_knocked_out(rows), rows, 0
    )


@pytest.mark.slow
def test_each_segment_may_have_a_policy_of_its_own():
    strict = Policy(fitted("lightgbm"), approve=Below(0.2), decline={"young": "age < 22"})
    whole = Segments({"income < 3": strict}, Policy(fitted("logistic"), approve=Below(0.6)))

    def approves(rows):
        first = (risk("lightgbm", rows) < 0.2) & (rows["age"] >= 22)
        return np.where(rows["income"] < 3, first, risk("logistic", rows) < 0.6)

    np.testing.assert_array_equal(whole.predict(X) == "approved", approves(X))
    found = paribus.probe(whole, X.head(20), schema=SCHEMA, radius=10)
    assert set(found.to_frame()["guarantee"]) == {"exact"}, found.notes
    assert_lines_agree(found, approves, X.head(20), 0)
    assert paribus.probe(whole, X, scale="probability").output == "probability of class 1"


def statuses(model, rules, **options):
    found = paribus.check(model, X, rules, scope="all", schema=SCHEMA, **options)
    return found.to_frame()["status"].tolist()


def rising(shift, make):
    return make.fit(X[AMOUNTS], X["income"] + shift)


@pytest.mark.quick("tree")
@pytest.mark.parametrize(
    "make", [LinearRegression, lambda: DecisionTreeRegressor(max_depth=3)], ids=["line", "tree"]
)
def test_two_monotone_segments_can_break_a_rule_at_their_boundary(make):
    low, high = rising(-5, make()), rising(0, make())
    rule = Rule("income", "never-decreases", tolerance=1e-6)
    assert statuses(Segments({"income < 4": low}, high), rule) == ["passed"]
    assert statuses(Segments({"age < 25": high}, low), rule) == ["passed"]
    report = paribus.check(Segments({"income < 4": high}, low), X, rule, scope="all", schema=SCHEMA)
    before, after = report.witness(rule.name).values
    assert before < 4 <= after


@pytest.mark.slow
def test_rules_about_a_policy_are_proved_on_each_scale():
    model = LGBMClassifier(monotone_constraints=[1, -1], verbose=-1, **_TREES).fit(X[AMOUNTS], BAD)
    policy = Policy(model, approve=Below(0.4), decline=DECLINE)
    rules = [
        Rule("income", "never-decreases"),
        Rule("loan size", "never-increases"),
        Rule("age", "never-decreases"),
        Rule("age", "flat", name="age counts"),
        Rule("age", "flat", name="not in the score", scale="probability"),
        Rule("income", "never-increases", name="risk", scale="raw"),
        Rule("home", "flat"),
        Rule(expect="at-most", limit=0.0, where={"age": {"max": 19}}),
    ]
    wanted = ["passed"] * 3 + ["failed", "passed", "passed", "failed", "passed"]
    assert statuses(policy, rules) == wanted


@pytest.mark.slow
def test_two_policies_are_compared_by_their_decisions():
    old = Policy(fitted("lightgbm"), approve=Below(0.4), decline=DECLINE)
    assert paribus.compare(old, copy.deepcopy(old), X, scope="all", schema=SCHEMA).equivalent
    new = Policy(fitted("lightgbm"), approve=Below(0.4), decline={"too young": "age < 20"})
    found = paribus.compare(old, new, X, scope="all", schema=SCHEMA)
    assert (found.equivalent, found.worst) == (False, 1)


@pytest.mark.quick("logistic-lightgbm")
@pytest.mark.parametrize(("first", "second"), PAIRS[:2])
def test_a_plan_clears_the_knock_outs_and_the_cut_off_of_its_new_segment(first, second):
    policy = Policy(segments(first, second), approve=Below(0.2), decline=DECLINE)
    rows = X[policy.predict(X) == "declined"].head(12)
    schema = SCHEMA.edit("home", frozen=True).edit("age", direction="up")
    found = paribus.recourse(
        policy, rows, want="approved", max_changes=3, schema=schema, cost="span"
    )
    plans = found.plans()
    assert set(plans["status"]) == {"found"}
    assert set(plans["guarantee"]) == {"exact"}, found.notes
    assert set(policy.predict(found.apply(rows))) == {"approved"}
    steps = np.linspace(0, 8, 81)
    grid = pd.DataFrame(itertools.product(range(18, 30), steps, steps), columns=NUMBERS)
    spans = [schema[name].span for name in NUMBERS]
    for (_, row), cost in zip(rows.iterrows(), plans["cost"], strict=True):
        near = grid[grid["age"] >= row["age"]].assign(home=row["home"]).astype(X.dtypes)
        costs = ((near[NUMBERS] - row[NUMBERS].astype(float)).abs() / spans).sum(axis=1)
        assert cost <= costs[policy.predict(near) == "approved"].min() + 1e-6


def test_a_condition_on_a_missing_value_is_false_and_shields_the_model():
    rows = X.head(40).astype({"age": float})
    rows.loc[:9, "age"] = np.nan
    young = Policy(fitted("lightgbm"), approve=Below(1), decline={"young": "age < 21"})
    assert set(young.predict(rows)[:10]) == {"approved"}
    policy = Policy(fitted("logistic"), approve=Below(1), decline={"no age": "missing(age)"})
    assert policy.predict(rows).tolist() == ["declined"] * 10 + ["approved"] * 30
    lines = paribus.probe(policy, rows, schema=X.astype({"age": float})).to_frame()
    assert set(lines["guarantee"][lines["feature"] == "income"]) == {"exact"}


@pytest.mark.quick("missing")
@pytest.mark.parametrize("first_row", ["missing", "known"])
def test_a_linear_model_behind_a_gate_for_missing_values_keeps_its_proofs(first_row):
    rows = X.assign(income=X["income"].where(np.arange(len(X)) % 7 != (first_row == "known")))
    model = LinearRegression().fit(X[AMOUNTS], X["income"] - X["loan size"])
    policy = Policy(model, approve=Above(0), decline={"no income": "missing(income)"})
    assert set(paribus.probe(policy, rows).to_frame()["guarantee"]) == {"exact"}
    rules = [Rule("income", "never-decreases"), Rule("loan size", "never-increases")]
    assert set(paribus.check(policy, rows, rules, scope="all").to_frame()["status"]) == {"passed"}


@pytest.mark.slow
def test_a_segments_model_never_meets_a_level_of_another_segment():
    def own(rows):
        encoder = make_column_transformer((OneHotEncoder(), ["home"]), remainder="passthrough")
        return make_pipeline(encoder, DecisionTreeRegressor(max_depth=4)).fit(
            rows, RISK[rows.index]
        )

    rents = X["home"] == "rent"
    first, second = own(X[rents]), own(X[~rents])
    whole = Segments({"home == 'rent'": first}, second)
    wanted = pd.concat(
        [pd.Series(m.predict(X[r]), X.index[r]) for m, r in ((first, rents), (second, ~rents))]
    )
    np.testing.assert_array_equal(whole.predict(X), wanted.sort_index())
    found = paribus.probe(whole, X)
    assert set(found.to_frame()["guarantee"]) == {"exact"}, found.notes


@pytest.mark.slow
def test_attributions_explain_the_decision_or_on_request_the_score():
    policy, rows = Policy(fitted("lightgbm"), approve=Below(0.4), decline=DECLINE), X.head(5)
    shares = paribus.attribute(policy, rows, background=X.tail(20)).to_frame()
    approved = policy.predict(X) == "approved"
    sums = shares.groupby("row")["attribution"].sum()
    np.testing.assert_allclose(sums, approved[:5] - approved[-20:].mean(), atol=1e-6)
    for method in ("tree_shap", "tree_shap_path"):
        options = {"method": method, "scale": "raw", "background": X.tail(20)}
        found = paribus.attribute(policy, rows, **options).to_frame().query("feature in @AMOUNTS")
        own = paribus.attribute(fitted("lightgbm"), rows, **options).to_frame()
        np.testing.assert_allclose(found["attribution"], own["attribution"], atol=1e-9)
    with pytest.raises(paribus.InputError, match="has no gradient"):
        paribus.attribute(fitted("relu"), rows, method="gradient", scale="decision")
    with pytest.raises(paribus.InputError, match="a decision is none"):
        paribus.forge(policy, rows[:1], "income", background=X, shape="flat")


@pytest.mark.quick("income > 2.5")
@pytest.mark.parametrize("text", ["income >= 2.5", "income > 2.5", "age in [19, 25]", "age != 22"])
def test_a_boundary_lies_where_the_condition_puts_it(text):
    policy = Policy(fitted("lightgbm"), approve=Below(1), decline={"it": text})
    rows = X.head(20).assign(income=np.repeat([2.5, 4.0], 10))
    np.testing.assert_array_equal(policy.predict(rows) == "declined", rows.eval(text))
    found = paribus.recourse(policy, rows, want="approved", schema=SCHEMA)
    best = found.best().query("status == 'found'")
    assert len(best) == rows.eval(text).sum()
    assert set(best["guarantee"]) == {"exact"}
    assert not found.apply(rows).eval(text).any()
    assert text[0] == "a" or np.allclose(best["new_value"], 2.5, atol=1e-4)


@pytest.mark.slow
def test_a_condition_on_a_date_keeps_the_proofs():
    rows = X.assign(opened=pd.Timestamp("2020-01-01") + pd.to_timedelta(X.index * 5, "D"))
    policy = Policy(
        fitted("lightgbm"), approve=Below(0.4), decline={"new": "opened > '2022-03-01'"}
    )
    rules = [Rule("opened", "never-increases"), Rule("opened", "flat")]
    report = paribus.check(policy, rows, rules, scope="all")
    assert report.to_frame()["status"].tolist() == ["passed", "failed"]
    found = paribus.recourse(policy, rows.tail(20), want="approved", features="opened", schema=rows)
    assert set(found.to_frame()["guarantee"]) == {"exact"}
    assert set(found.apply(rows.tail(20))["opened"]) == {pd.Timestamp("2022-03-01")}


@pytest.mark.slow
def test_segments_may_be_functions_of_labels():
    def young(rows):
        return np.where(rows["income"] > 4, "yes", "refer")

    whole = Segments({"age < 22": young}, lambda rows: np.where(rows["income"] > 2, "yes", "no"))
    wanted = np.where(X["age"] < 22, young(X), np.where(X["income"] > 2, "yes", "no"))
    np.testing.assert_array_equal(whole.predict(X), wanted)
    approved = Policy(whole, approve="yes").predict(X) == "approved"
    np.testing.assert_array_equal(approved, wanted == "yes")


def test_a_policys_score_is_compared_with_a_bare_models():
    policy = Policy(fitted("lightgbm"), approve=Above(0.6), output=0, decline=DECLINE)
    found = paribus.compare(policy, fitted("lightgbm"), X, scale="probability", schema=SCHEMA)
    assert (found.output, found.worst) == ("probability of class 0", 0)


@pytest.mark.slow
def test_an_array_or_a_polars_frame_will_do():
    values = X[[*AMOUNTS, "age"]].to_numpy()
    model = LGBMRegressor(verbose=-1, **_TREES).fit(values[:, :2], RISK)
    wanted = (model.predict(values[:, :2]) < 0.5) & (values[:, 2] >= 20)
    frame = X[[*AMOUNTS, "age"]]
    for rows, text in ((values, "`2` < 20"), (pl.from_pandas(frame), "age < 20")):
        policy = Policy(model, approve=Below(0.5), decline={"young": text})
        np.testing.assert_array_equal(policy.predict(rows) == "approved", wanted)
        assert set(paribus.probe(policy, rows).to_frame()["guarantee"]) == {"exact"}


@pytest.mark.slow
def test_a_policy_survives_pickling_and_its_hash_follows_every_part():
    def digest(policy):
        return paribus.probe(policy, X, features="income").provenance["model_hash"]

    settings = {"approve": Below(0.4), "decline": DECLINE}
    policy = Policy(segments("lightgbm", "logistic"), **settings)
    stored = pickle.dumps(policy)
    assert b"paribus.models" not in stored
    assert digest(pickle.loads(stored)) == digest(policy)
    others = [
        Policy(segments("logistic", "lightgbm"), **settings),
        Policy(policy.model, **settings | {"approve": Above(0.4)}),
        Policy(policy.model, **settings | {"decline": DECLINE | {"too young": "age < 21"}}),
        Policy(policy.model, **settings, output=0),
    ]
    assert len(set(map(digest, [policy, *others]))) == 5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"approve": Below(30)}, "For 30%, give 0.3"),
        ({"approve": "good"}, "Unknown class 'good'"),
        ({"approve": None}, "Give a class, Above"),
        ({"decline": ["age < 20"]}, "Give each condition a name"),
        ({"decline": {"it": "__import__('os')"}}, "is no comparison"),
        ({"decline": {"it": "agee < 20"}}, "no column 'agee', which a condition names.*'age'"),
        ({"decline": {"it": "home == 'Rent'"}}, "holds 'rent'"),
        ({"decline": {"it": "home > 2"}}, "'home', which holds no numbers"),
        ({"decline": {"it": "home == 2"}}, "needs 2 in a column of texts"),
        ({"decline": {"it": "home"}}, "needs True in a column of texts"),
        ({"decline": {"it": "age"}}, "takes amounts for truth values"),
        ({"approve": 0.3}, r"Give Above\(0.3\) or Below"),
    ],
)
def test_a_faulty_policy_is_refused_with_its_cause(settings, message):
    with pytest.raises(paribus.InputError, match=message):
        Policy(fitted("lightgbm"), **{"approve": Below(0.4)} | settings).predict(X)


def test_segments_must_answer_alike():
    with pytest.raises(paribus.InputError, match="answer on the scales"):
        Segments({"age < 20": fitted("lightgbm")}, lambda rows: rows["age"])
    words = LogisticRegression().fit(X[AMOUNTS], np.where(BAD, "bad", "good"))
    with pytest.raises(paribus.InputError, match="different classes"):
        Segments({"age < 20": fitted("lightgbm")}, words)


def test_a_level_that_no_row_has_is_noted():
    policy = Policy(
        fitted("lightgbm"), approve=Below(0.4), decline={"it": "home in ['own', 'rnt']"}
    )
    (note,) = (each for each in paribus.probe(policy, X).notes if "no row has" in each)
    assert "'rnt'" in note
    assert "Did you mean 'rent'?" in note


@pytest.mark.parametrize("want", [Below(0.4), Between(0.2, 0.4), Between(0, 1), Below(40)], ids=str)
def test_a_policys_own_cut_off_is_not_taken_for_a_wish_to_be_declined(want):
    policy = Policy(fitted("lightgbm"), approve=Below(0.4), decline=DECLINE)
    for verb, models in [(paribus.recourse, 1), (paribus.reasons, 1), (paribus.compare, 2)]:
        with pytest.raises(paribus.InputError, match="Want a class, such as 'approved'"):
            verb(*[policy] * models, X, want=want)


def test_a_class_of_the_model_inside_is_told_from_the_policys():
    policy = Policy(fitted("lightgbm"), approve=Below(0.4))
    with pytest.raises(paribus.InputError, match="for the score, the scale 'probability'"):
        paribus.check(policy, X, Rule("income", "flat", output=1))
    with pytest.raises(paribus.InputError, match="Unknown class 'good'"):
        paribus.compare(policy, policy, X, want="good")


def test_knock_outs_in_front_of_unlike_policies_keep_the_proofs():
    by_class = Policy(fitted("lightgbm"), approve=0, decline={"young": "age < 22"})
    inner = Segments({"income < 3": by_class}, Policy(fitted("xgboost"), approve=Below(0.6)))
    policy = Policy(inner, approve="approved", decline={"rent": "home == 'rent'"})
    rules = [Rule("age", "never-decreases"), Rule("age", "flat")]
    assert statuses(policy, rules) == ["passed", "failed"]


@pytest.mark.parametrize("make", [LGBMClassifier, LGBMRegressor])
def test_a_policy_declares_what_its_model_does(make):
    model = make(monotone_constraints=[1, -1], verbose=-1, **_TREES).fit(X[AMOUNTS], BAD)
    policy = Policy(model, approve=Below(0.4), decline={"rich": "income > 7"})
    assert statuses(policy, Rule.declared(policy)) == ["passed", "passed"]


def test_a_page_states_the_policy(tmp_path):
    policy = Policy(segments("lightgbm", "logistic"), approve=Below(0.4), decline=DECLINE)
    paribus.probe(policy, X, features="age").save(tmp_path / "found.parquet")
    paribus.load(tmp_path / "found.parquet").report(tmp_path / "page.html")
    page = html.unescape((tmp_path / "page.html").read_text())
    assert 'Refuses as "too young" if age < 20.' in page
    assert "Approves a probability of class 1 below 0.4." in page
    assert "Where income < 3 or age >= 27, it asks LGBMClassifier." in page


@pytest.mark.slow
def test_a_scorecards_cut_off_may_be_in_points():
    optbinning = pytest.importorskip("optbinning")
    scaling = {"pdo": 20, "odds": 1, "scorecard_points": 600}
    card = optbinning.Scorecard(
        optbinning.BinningProcess(AMOUNTS),
        LogisticRegression(),
        scaling_method="pdo_odds",
        scaling_method_params=scaling,
    ).fit(X[AMOUNTS], BAD)
    with pytest.raises(paribus.InputError, match="the scale 'points'"):
        Policy(card, approve=Above(620))
    policy = Policy(card, approve=Above(620), scale="points", decline=DECLINE)

    def approves(rows):
        return (card.score(rows[AMOUNTS]) >= 620) & ~is_knocked_out(rows)

    np.testing.assert_array_equal(policy.predict(X) == "approved", approves(X))
    found = paribus.probe(policy, X.head(10), schema=SCHEMA, radius=10)
    assert set(found.to_frame()["guarantee"]) == {"exact"}, found.notes
    assert_lines_agree(found, approves, X.head(10), 0)
    plans = paribus.recourse(policy, X.head(20), want="approved", max_changes=2, schema=SCHEMA)
    assert set(plans.plans()["guarantee"]) == {"exact"}
    assert approves(plans.apply(X.head(20))).all()

    # Twenty points over 600 are odds of two to one.
    same = Policy(card, approve=Below(1 / 3), decline=DECLINE)
    compared = paribus.compare(same, policy, X, y=BAD)
    assert (compared.performance()["change"] == 0).all()
    ours, theirs = (paribus.reasons(e, X, want="approved").to_frame() for e in (policy, same))
    firsts = [each.query("rank == 1 and flips")["feature"].tolist() for each in (ours, theirs)]
    assert firsts[0] == firsts[1]


def test_a_cut_off_may_be_on_the_raw_scale():
    policy = Policy(fitted("logistic"), approve=Above(1.5), output=0, scale="raw")
    approves = fitted("logistic").decision_function(X[NUMBERS]) <= -1.5
    np.testing.assert_array_equal(policy.predict(X) == "approved", approves)
    assert statuses(policy, Rule("income", "never-decreases")) == ["passed"]
    with pytest.raises(paribus.InputError, match="has no points scale"):
        Policy(fitted("logistic"), approve=Above(600), scale="points")


def test_segments_have_the_classes_of_their_models():
    risk = paribus.Model(lambda X: X["Age"] / 100, "probabilities", classes=["good", "bad"])
    policy = paribus.Policy(risk, approve="good")
    for model, classes in [(risk, ["good", "bad"]), (policy, ["declined", "approved"])]:
        assert paribus.Segments({"Age > 50": model}, model).classes_.tolist() == classes
    assert not hasattr(paribus.Segments({"Age > 50": len}, len), "classes_")


def test_the_model_of_also_that_lacks_the_wanted_class_is_named():
    risk = paribus.Model(lambda X: X["Age"] / 100, "probabilities", classes=["good", "bad"])
    policy, rows = paribus.Policy(risk, approve="good"), paribus.credit_data()[0][["Age"]][:200]
    with pytest.raises(paribus.InputError, match=r"model 1 of also.*Unknown class 'approved'"):
        paribus.recourse(policy, rows, want="approved", also=[risk])
