"""`scope="near"`, against the enumeration of every whole-number input near each row."""

import copy
import itertools
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import paribus
from paribus import InputError, NotExactError, Rule

AROUND = 0.1
AMOUNTS = ["a", "b", "c", "few"]
FORMULAS = {"ratio": "a / (b + 1)", "thrice": "3 * a / (b + 1)"}


def completed(X):
    return X.assign(**{name: X.eval(text) for name, text in FORMULAS.items()})


@cache
def table():
    rng, count = np.random.default_rng(0), 500
    X = pd.DataFrame({name: rng.integers(0, 21, count) for name in "abc"})
    X = X.assign(few=rng.integers(0, 5, count), kind=rng.integers(0, 3, count))
    X["c"] = np.where(rng.random(count) < 0.1, 99, X["c"])
    X = completed(X)
    score = X["ratio"].clip(0, 3) + np.sin(X["c"] / 2) + X["few"] / 4 - X["kind"] / 2 + X["b"] / 20
    return X, score + rng.normal(0, 0.5, count)


@cache
def schema():
    own = paribus.Schema.infer(table()[0]).edit("kind", kind="categorical", levels=[0, 1, 2])
    for name in "abc":
        own = own.edit(name, low=0, high=20, span=20, independent=True)
    for name, text in FORMULAS.items():
        own = own.edit(name, derived=text)
    return own.edit("c", special=[99]).edit("few", span=4, values=()).require("a <= b + 12")


@cache
def fitted(name):
    X, score = table()
    if name == "policy":
        approve, decline = paribus.Below(0.5), {"too much": "ratio > 2 and c < 8"}
        return paribus.Policy(fitted("booster"), approve=approve, decline=decline)
    model = {
        "booster": LGBMClassifier(n_estimators=15, num_leaves=6, verbose=-1, n_jobs=1),
        "other": LGBMClassifier(n_estimators=10, num_leaves=8, verbose=-1, n_jobs=1),
        "classes": LGBMClassifier(n_estimators=5, num_leaves=5, verbose=-1, n_jobs=1),
        "ties": RandomForestClassifier(2, random_state=0),
        "linear": make_pipeline(StandardScaler(), LogisticRegression()),
        "network": make_pipeline(
            StandardScaler(), MLPClassifier((8, 4), solver="lbfgs", tol=0.02, random_state=0)
        ),
        "curved": make_pipeline(FunctionTransformer(np.log1p), LogisticRegression()),
    }[name]
    return model.fit(X, np.digitize(score, [1, 2]) if name == "classes" else score > 1.5)


def rows():
    return table()[0].head(40)


@cache
def inputs_near(row, around=AROUND, free=()):
    """`free` lists some features with the values that they take instead."""
    own, values = rows().iloc[row], {"kind": [rows()["kind"][row]]}
    for name in AMOUNTS:
        x, reach = int(own[name]), int(around * schema()[name].span + 1e-9)
        values[name] = (
            [x]
            if x == 99
            else range(max(x - reach, 0), min(x + reach, 4 if name == "few" else 20) + 1)
        )
    values |= dict(free)
    near = pd.DataFrame(itertools.product(*values.values()), columns=list(values))
    near = near[near["a"] - near["b"] - 12 <= max(own["a"] - own["b"] - 12, 0)]
    return completed(near)[rows().columns].astype(rows().dtypes)


def answers(model, X, scale):
    if scale != "decision":
        return model.predict_proba(X)[:, 1]
    return 1.0 * (np.asarray(model.predict(X)) == model.predict(X.head(1))[0])


def worst_near(model, rule, row):
    """By asking the model about every input, or NaN if the rule has nothing to compare."""
    features = rule._features
    near = inputs_near(row, free=(("kind", (0, 1, 2)),) if "kind" in features else ())
    if rule.where and not rule._is_stability:
        near = near[rule.selects(near)]
    y = answers(model, near, rule.scale)
    if rule.limit is not None:
        return max(((y - rule.limit) * (1 if rule.expect == "at-most" else -1)).max(), 0)
    if features and all(name == "c" and near["c"].max() == 99 for name in features):
        return np.nan
    pairs = np.ones((len(y), len(y)), bool)
    for name in [*AMOUNTS, "kind"] if features else ():
        step = near[name].to_numpy() - near[name].to_numpy()[:, None]
        if name not in features:
            pairs &= step == 0
        elif rule.expect != "flat" or (name != "kind" and not features[1:]):
            pairs &= step >= 0
        pairs &= abs(step) <= (rule.within or np.inf)
    change = y - y[:, None]
    if isinstance(rule.tolerance, str):
        with np.errstate(all="ignore"):
            change = np.where(change == 0, 0, change / y[:, None])
    signed = {"never-increases": change, "never-decreases": -change, "flat": abs(change)}
    return signed[rule.expect][pairs].max()


RULES = {
    "decision": Rule(expect="flat", scope="near", scale="decision"),
    "range": Rule(expect="flat", scope="near", tolerance=0.2),
    "share": Rule(expect="flat", scope="near", tolerance="50%"),
    "limit": Rule(expect="at-most", limit=0.7, where={"b": {"min": 5}}),
    "floor": Rule(expect="at-least", limit=0.2),
    "monotone": Rule("b", "never-increases", tolerance=0.01),
    "code": Rule("c", "never-decreases", tolerance=0.02, within=2),
    "category": Rule("kind", "flat", tolerance=0.2),
    "list": Rule(["a", "kind"], "flat", tolerance=0.3),
    "together": Rule(["a", "c"], "never-decreases", tolerance="5%"),
    "flips": Rule("a", "flat", scale="decision"),
}
CASES = [
    *itertools.product(["booster", "linear", "network"], RULES),
    *itertools.product(["curved", "ties"], ["decision", "range", "share", "monotone", "flips"]),
    *itertools.product(["policy"], ["decision", "flips"]),
    ("classes", "decision"),
]


def checked(model, rule, X=None, **options):
    options = {"scope": "near", "around": AROUND, "schema": schema(), "time_limit": 2} | options
    return paribus.check(model, rows() if X is None else X, rule, **options)


@pytest.mark.quick("booster-decision", "booster-monotone", "linear-range", "ties-decision")
@pytest.mark.parametrize(("name", "kind"), CASES, ids=map("-".join, CASES))
def test_each_row_is_decided_as_enumeration_decides_it(name, kind):
    model, rule = fitted(name), RULES[kind]
    report = checked(model, rule)
    lines, line = report.near(rule).set_index("row"), report.to_frame().iloc[0]
    truth = pd.Series(
        {at: worst_near(model, rule, at) for at in np.flatnonzero(rule.selects(rows()))}
    ).dropna()
    is_broken = truth > rule._objective.tolerance + 1e-9
    statuses = is_broken.map({True: "broken", False: "proved"})
    if name == "network":  # Its bound does not know how far a row is beyond a requirement.
        statuses[rows().eval("a > b + 12") & ~is_broken & (lines["status"] == "open")] = "open"
    assert lines["status"].to_dict() == statuses.to_dict()
    assert (lines["worst"] <= truth + 1e-9).all() and (truth <= lines["bound"] + 1e-9).all()
    assert line["bound"] <= 1.011 * line["worst"] + 1e-9
    assert report.violations(rule)["row"].tolist() == truth.index[is_broken].tolist()
    for row in truth.index[is_broken][:4]:
        witness = report.witness(rule, row)
        near = inputs_near(row, free=(("kind", (0, 1, 2)),) if "kind" in rule._features else ())
        assert len(witness.inputs.merge(near, on=[*AMOUNTS, "kind"])) == len(witness.inputs)
        y = answers(model, witness.inputs, rule.scale)
        assert abs(y[-1] - (y[0] if len(y) > 1 else rule.limit)) == pytest.approx(
            abs(witness.change)
        )
    assert "near" in str(report)


STABLE = RULES["decision"]


def test_the_safe_share_holds_and_the_next_whole_number_does_not():
    model = fitted("booster")
    lines = checked(model, STABLE, time_limit=100).near(STABLE)
    assert ((lines["safe_around"] >= AROUND) == (lines["status"] == "proved")).all()
    for row, safe in lines["safe_around"].head(12).items():
        assert np.ptp(answers(model, inputs_near(row, safe), "decision")) == 0
        if safe < 0.3:
            assert np.ptp(answers(model, inputs_near(row, safe + 0.05), "decision")) == 1


def test_only_the_moving_features_and_their_formulas_change():
    model, X = fitted("booster"), rows()
    report = checked(model, STABLE, moving=["a", "few"])
    broken = report.violations(STABLE)
    assert f"most often move a ({len(broken)} rows)." in " ".join(str(report).split())
    assert len(broken) and all(set(each) == {"a", *FORMULAS} for each in broken["value_to"])
    for line in broken.itertuples():
        own = X.iloc[[line.row]]
        assert model.predict(own.assign(**line.value_to)) != model.predict(own)


def test_a_model_that_is_only_asked_is_broken_or_open():
    model = fitted("booster")
    exact = checked(model, STABLE).near(STABLE)["status"]
    asked = checked(model, STABLE, engine=paribus.Queries(64))
    status = asked.near(STABLE)["status"]
    assert set(status) == {"broken", "open"} and asked.to_frame()["guarantee"][0] == "sampled"
    assert ((status == "broken") == (exact == "broken")).all()
    with pytest.raises(NotExactError, match="near the rows"):
        checked(lambda X: X["a"] * 1.0, Rule("a", "flat"), engine="exact")


def test_a_row_is_decided_alike_on_any_cores_and_beside_any_rows():
    model, X = fitted("booster"), table()[0].head(150)
    whole = checked(model, STABLE, X, n_jobs=3)
    part = checked(model, STABLE, X.head(100), n_jobs=1)
    pd.testing.assert_frame_equal(whole.near(STABLE).head(100), part.near(STABLE))
    broken = part.violations(STABLE)
    pd.testing.assert_frame_equal(whole.violations(STABLE).head(len(broken)), broken)


def test_two_models_differ_near_each_row_as_enumeration_says():
    old, new = fitted("booster"), fitted("other")
    options = {"scope": "near", "around": AROUND, "schema": schema()}
    found = paribus.compare(old, new, rows(), tolerance=0.15, **options)
    near = map(inputs_near, range(len(rows())))
    truth = np.array([abs(new.predict_proba(e) - old.predict_proba(e)).max() for e in near])
    assert (found.worst, found.bound) == pytest.approx((truth.max(),) * 2)
    status = found.to_frame()["near_status"]
    assert status.tolist() == np.where(truth > 0.15, "broken", "proved").tolist()
    change = new.predict_proba(found.witness()) - old.predict_proba(found.witness())
    assert abs(change).max() == pytest.approx(found.worst)
    same = paribus.compare(old, old.booster_, rows(), **options)
    assert same.equivalent and "equivalent near these rows" in str(same)


def test_an_image_is_searched_within_a_ball():
    X = np.random.default_rng(0).random((6, 1, 8, 8)).astype(np.float32)
    rule = Rule(expect="flat", scope="near", tolerance=0.5, around=0.05)
    report = paribus.check(lambda X: X.sum(axis=(1, 2, 3)), X, rule)
    assert report.near(rule)["status"].eq("broken").all()
    assert 0 < abs(report.witness(rule, 2).inputs - X[2]).max() <= 0.05
    assert "Between two inputs near it" in " ".join(str(report).split())


RULE_FILE = """version = 3
around = 0.1
[[rule]]
expect = "flat"
scope = "near"
scale = "decision"
[[rule]]
feature = "b"
expect = "never-increases"
scope = "near"
moving = ["a", "c"]
[[rule]]
feature = "a"
expect = "flat"
"""


@pytest.fixture(params=["in turn", pytest.param("on Dask", marks=pytest.mark.slow)])
def where(request):
    if request.param == "in turn":
        yield ""
        return
    from distributed import LocalCluster

    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        yield f"--scheduler {cluster.scheduler_address}"


@pytest.mark.slow
def test_the_command_streams_and_saves_every_row(cli, where):
    X = table()[0].head(200)
    for name in ("booster", "other"):
        joblib.dump(fitted(name), f"{name}.joblib")
    X.to_parquet("rows.parquet")
    Path("rules.toml").write_text(RULE_FILE)
    Path("schema.toml").write_text(schema().to_toml())
    shared = f"rows.parquet --trust-model --schema schema.toml --partition-rows 80 {where}"
    done = cli(
        f"check booster.joblib {shared} --rules rules.toml --by kind --save parts/ --report a.html"
    )
    assert done.status == 1 and "rows proved safe" in done.out, done.err
    own = paribus.check(fitted("booster"), X, "rules.toml", schema=schema())
    own.save("saved.parquet", by="kind")
    assert own.summary(by="kind")["violations"].head(3).sum() == len(own.violations(STABLE))
    for loaded in map(paribus.load, ["parts", "saved.parquet"]):
        pd.testing.assert_frame_equal(loaded.near(STABLE), own.near(STABLE))
        pd.testing.assert_frame_equal(loaded.violations(STABLE), own.violations(STABLE))
        pd.testing.assert_frame_equal(
            loaded.summary(by="kind").head(3), own.summary(by="kind").head(3)
        )
        assert loaded.violations("b: never-increases")["others"].map(set).max() <= {"a", "c"}
    done = cli(
        f"compare booster.joblib other.joblib {shared} --scope near "
        "--moving A,b --around 0.1 --save two/"
    )
    assert done.status == 1, done.err
    options = {"scope": "near", "around": 0.1, "moving": ["a", "b"], "schema": schema()}
    whole = paribus.compare(fitted("booster"), fitted("other"), X, **options)
    assert paribus.load("two").bound == pytest.approx(whole.bound)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"around": 5}, "For 5%, give 0.05"),
        ({"around": 0}, "around"),
        ({"moving": []}, "one feature or more"),
        ({"moving": "kind"}, "is a category"),
        ({"moving": ["fwe"]}, "few"),
        ({"scope": "all"}, "the scope 'near'"),
        ({"scope": "all", "around": None}, "has no feature"),
    ],
)
def test_bad_settings_name_their_remedy(options, message):
    with pytest.raises(InputError, match=message):
        checked(fitted("booster"), STABLE, **options)


def test_rules_of_one_name_each_give_their_own_rows(tmp_path):
    rules = [Rule("a", "flat", tolerance=size, between=(0, 20)) for size in (0.9, 0.01)]
    report = checked(fitted("booster"), rules)
    report.save(tmp_path / "report.json")
    counts = report.to_frame()["violations"].tolist()
    assert counts[0] < counts[1] and report.witness(rules[1]).change
    for each in (report, paribus.load(tmp_path / "report.json")):
        assert [each.near(rule)["status"].eq("broken").sum() for rule in rules] == counts
        assert [len(each.violations(rule)) for rule in rules] == counts


def test_no_decision_is_called_stable_where_nothing_moved():
    report = checked(fitted("booster"), STABLE, moving=["few"])
    assert report.to_frame()["status"][0] == "undecided"
    assert "Raise around" in report.to_frame()["remark"][0]


@pytest.mark.parametrize("others", [[3.5], [3.5, 1.5, 7.5]])
def test_nothing_is_proved_about_an_amount_that_a_handful_of_rows_share(others):
    X = pd.DataFrame({"x": np.linspace(-1, 1, 40), "z": np.tile([1.5, 7.5], 20)})
    old, new = (LogisticRegression(C=C).fit(X, X["x"] > 0) for C in (1, 5))
    few = pd.DataFrame({"x": 0.02, "z": others})
    assert paribus.check(old, few, STABLE, schema=X).to_frame()["status"][0] == "failed"
    report = paribus.check(old, few, STABLE)
    assert report.to_frame()["status"][0] == "undecided" and "no span" in " ".join(
        str(report).split()
    )
    assert not paribus.compare(old, new, few, scope="near", tolerance=0.03).equivalent


def test_a_float32_network_is_its_copy_near_the_rows():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.ReLU(), torch.nn.Linear(8, 1))
    network[2].bias.data += 20
    X = np.random.default_rng(0).normal(size=(40, 4)).astype(np.float32)
    found = paribus.compare(network, copy.deepcopy(network), X, scope="near", time_limit=1)
    assert found.equivalent and any("their own rounding can add" in e for e in found.notes)
