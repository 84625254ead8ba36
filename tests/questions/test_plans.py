"""Plans of several changes, against the model's own predictions for every input there is."""

import itertools

import joblib
import made
import numpy as np
import pandas as pd
import pytest
from enumerable import MODELS, VALUES, fitted
from lightgbm import LGBMRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier

import paribus
from paribus import Above, Below, Between, InputError, NotExactError, Schema, recourse

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*inferred from only", "ignore::sklearn.exceptions.ConvergenceWarning"
)
CONSTRAINTS = {
    "debt <= price + 1": lambda X: X["debt"] - X["price"] - 1,
    "debt + age >= 4": lambda X: 4 - X["debt"] - X["age"],
}


def drawn(rng, schema, outputs):
    def pick(*options):
        return options[rng.integers(len(options))]

    amounts = [{"frozen": True}, {"direction": "up"}, {"direction": "down"}, {"step": 2}]
    amounts += [{"max_change": 2}, {"max_change": "50%"}, {"weight": 3.0}, {"fill": True}]
    for name in ("debt", "age", "price"):
        schema = schema.edit(name, **pick({}, *amounts) | pick({}, {}, {}, *amounts[1:]))
    moves = {"moves": {"rent": ["own", "kin"], "kin": "rent"}}
    schema = schema.edit("home", **pick({}, moves, moves | {"fill": True}, {"weight": 0.1}))
    schema = schema.edit(
        "grade", **pick({}, {"direction": "up"}, {"frozen": True}, {"weight": 0.2})
    )
    low, high = np.quantile(outputs, pick([0.05, 0.15], [0.45, 0.5], [0.7, 0.95])) + 1e-4
    return {
        "want": pick(Above(high), Below(low), Between(low, high)),
        "max_changes": pick(1, 2, 3, None),
        "options": pick(1, 1, 3),
        "cost": pick("span", "percentile"),
        "constraints": pick([], [], *([text] for text in CONSTRAINTS)),
        "schema": schema,
    }


def moves_of(feature, old, new, seen, cost):
    """For each input: whether the feature changes, and what that costs; infinite if it may not."""
    changed = ~((new == old) | (new.isna() & pd.isna(old))).to_numpy()
    allowed, price = new.notna() & (not feature.frozen), 1.0
    if feature.numeric:
        distance, most = (new - old).abs(), feature.max_change or np.inf
        allowed &= ~new.isin(feature.special) & (old not in feature.special)
        allowed &= (new - np.nan_to_num(old)) % (feature.step or 1) == 0
        allowed &= ~(distance > (old / 2 if isinstance(most, str) else most))
        allowed &= ~{"up": new < old, "down": new > old}.get(feature.direction, new != new + 0)
        seen = seen[seen.notna() & ~seen.isin(feature.special)].to_numpy()
        marks = {x: ((seen < x).mean() + (seen <= x).mean()) / 2 for x in VALUES[feature.name]}
        if pd.isna(old):
            allowed &= feature.fill
        elif cost == "span":
            price = distance / feature.span
        else:
            price = (new.map(marks) - marks[old]).abs()
    elif feature.moves:
        targets = [to for level, to in feature.moves if level == old]
        allowed &= feature.fill if pd.isna(old) else new.isin(targets)
    elif feature.direction:
        allowed &= new > old
    return changed, np.where(changed, np.where(allowed, price * feature.weight, np.inf), 0)


def enumerated(row, X, grid, question):
    """Every input's cost as a plan for this row, and which features it changes."""
    want, schema, y = question["want"], question["schema"], grid["output"]
    changed, costs = zip(
        *(moves_of(schema[n], row[n], grid[n], X[n], question["cost"]) for n in VALUES), strict=True
    )
    changed, costs = np.transpose(changed), np.sum(costs, axis=0)
    if isinstance(want, Between):
        works = y.between(want.low, want.high)
    else:
        works = y >= want.threshold if isinstance(want, Above) else y < want.threshold
    works &= changed.sum(axis=1) <= (question["max_changes"] or np.inf)
    for text in question["constraints"]:
        own, excess = CONSTRAINTS[text](row), CONSTRAINTS[text](grid)
        works &= (excess <= np.fmax(own, 0)) | (excess.isna() & np.isnan(own))
    return np.where(works, costs, np.inf), changed


def assert_as_enumerated(name, derived, seeds, rows=12):
    model, X, schema, grid = fitted(name, derived)
    proved = 0
    for seed in seeds:
        question = drawn(np.random.default_rng([seed, derived, len(name)]), schema, grid["output"])
        result = recourse(model, X, output=1, **question)
        plans, changed_rows = result.plans(), result.apply(X)
        assert changed_rows.dtypes.equals(X.dtypes)
        places = changed_rows.merge(grid.reset_index(names="place"), how="left")["place"]
        plans.loc[plans["status"] == "found", "place"] = places.to_numpy()
        needing = plans[plans["status"] != "already"]
        for row, own in itertools.islice(needing.groupby("row"), rows):
            costs, changed = enumerated(X.iloc[row], X, grid, question)
            told = seed, question, own.to_dict("records")
            for plan in own.itertuples():
                assert not plan.lower_bound > costs.min() + 1e-6, told
                if plan.status != "found":
                    assert plan.status == "not_found" or costs.min() == np.inf, told
                    continue
                place = int(plan.place)
                assert plan.cost == pytest.approx(costs[place]), told
                assert plan.new_prediction == pytest.approx(grid["output"][place], abs=1e-6)
                assert plan.changes == changed[place].sum()
                if plan.guarantee == "exact":
                    assert plan.cost == pytest.approx(costs.min()), told
                    proved += 1
                costs = np.where(changed[:, changed[place]].all(axis=1), np.inf, costs)
            if len(own) < question["options"] and (own["guarantee"] == "exact").all():
                assert costs.min() == np.inf, told
        ends = np.array(list(vars(question["want"]).values()))
        is_within_rounding = np.abs(grid[["output"]].to_numpy() - ends).min() < 1e-6
        # The nearest change of one feature need not be the cheapest in percentiles.
        is_nearest = question["max_changes"] == question["options"] == 1
        is_nearest &= question["cost"] == "percentile"
        is_sure = needing["guarantee"].isin(["exact", "bounded"] if is_nearest else ["exact"])
        assert is_within_rounding or is_sure.all(), (seed, question)
    assert proved


@pytest.mark.quick("lightgbm-False", "xgboost-True", "isotonic-False")
@pytest.mark.parametrize("derived", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_drawn_limits_give_the_plans_that_enumeration_gives(name, derived):
    assert_as_enumerated(name, derived, range(4))


@pytest.mark.slow
@pytest.mark.parametrize("derived", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_many_more_drawn_limits(name, derived):
    assert_as_enumerated(name, derived, range(4, 16), rows=20)


@pytest.fixture(scope="module")
def both_needed():
    """Only a high `a` together with a high `b` will do."""
    X = pd.DataFrame(itertools.product(range(0, 1000, 50), repeat=2), columns=["a", "b"])
    X.index = [f"A-{at}" for at in range(len(X))]
    return DecisionTreeRegressor().fit(X, (X["a"] > 400) & (X["b"] > 600)), X


def test_two_changes_do_what_neither_can(both_needed):
    model, X = both_needed
    assert recourse(model, X, want=Above(1)).plans()["status"][0] == "impossible"
    schema = Schema.infer(X).edit("b", step=100)
    result = recourse(model, X, want=Above(1), max_changes=2, cost="span", schema=schema)
    assert result.apply(X).loc["A-0"].tolist() == [426, 700]
    assert result.plans().loc[0, ["changes", "guarantee"]].tolist() == [2, "exact"]
    advice = "Raise a to between 426 and 950 (now 0), and raise b to between 700 and 950 (now 0)."
    assert advice in result.explain(id="A-0")
    assert result.best().query("row == 0")["cost"].sum() == pytest.approx(1126 / 950)
    assert result.summary()["found"].item() == (model.predict(X) < 1).sum()


def test_a_schema_without_limits_is_pointed_out(both_needed):
    model, X = both_needed
    assert "No feature is frozen" in str(recourse(model, X, want=Above(1)))
    limited = Schema.infer(X).edit("a", direction="up")
    assert "No feature is frozen" not in str(recourse(model, X, want=Above(1), schema=limited))


def test_a_linear_model_is_moved_by_its_best_features_in_turn():
    X = pd.DataFrame(np.random.default_rng(0).uniform(size=(200, 3)), columns=list("abc"))
    X.iloc[0] = 0.5
    schema = Schema([paribus.Feature(name, "continuous", 0, 1, 1) for name in X])
    model = LinearRegression().fit(X, X @ [3, -2, 1])
    result = recourse(model, X, want=Above(3), max_changes=None, cost="span", schema=schema)
    assert result.apply(X).iloc[0].tolist() == pytest.approx([1, 0.25, 0.5], abs=1e-5)
    assert (result.plans()["guarantee"] == "exact").all()
    assert (model.predict(result.apply(X)) >= 3).all()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["network", "function"])
def test_only_a_model_that_is_bounded_can_be_impossible(kind):
    X, y = made.table(rows=150)
    network = made.prepared(MLPClassifier([8], max_iter=60, random_state=0)).fit(X, y > y.mean())
    model = network if kind == "network" else lambda rows: network.predict_proba(rows)[:, 1]
    high = np.quantile(network.predict_proba(X)[:, 1], 0.9)
    result = recourse(model, X, want=Above(high), max_changes=2)
    plans = result.plans().query("status != 'already'")
    assert ((plans["guarantee"] == "sampled") == (kind != "network")).all()
    assert (plans["status"] == "found").mean() > 0.9
    assert (network.predict_proba(result.apply(X))[:, 1] >= high).all()
    beyond = set(recourse(model, X, want=Above(1), max_changes=2).plans()["status"])
    assert ("impossible" in beyond) if kind == "network" else beyond == {"not_found"}
    with pytest.raises(NotExactError, match="No exact plans"):
        recourse(model, X, want=Above(high), max_changes=2, engine="exact")


@pytest.mark.slow
def test_a_search_that_is_stopped_gives_its_best_plan_and_a_lower_bound():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(2_000, 12))).add_prefix("x")
    model = LGBMRegressor(n_estimators=200, min_child_samples=3, verbose=-1, n_jobs=1)
    high = model.fit(X, rng.normal(size=len(X))).predict(X).max()
    result = recourse(model, X[:3], want=Above(high), max_changes=None, schema=X, time_limit=0.01)
    plans = result.plans()
    assert (plans["guarantee"] == "bounded").all()
    assert set(plans["status"]) <= {"found", "not_found"}
    assert not (plans["lower_bound"] >= plans["cost"]).any()
    assert "time limit" in " ".join(result.notes)


def test_a_group_of_indicators_is_one_change():
    X, y = made.table(missing=False)
    X = pd.get_dummies(X, dtype=float)
    columns = [name for name in X if name.startswith("home")]
    schema = Schema.infer(X).group("home", columns).edit("home", weight=0.01)
    model = XGBClassifier(n_estimators=20, max_depth=3).fit(X, y > y.mean())
    result = recourse(model, X, want=1, max_changes=2, schema=schema)
    changed = result.apply(X)
    assert "home" in set(result.to_frame()["feature"])
    assert (changed[columns].sum(axis=1) == 1).all()
    assert model.predict(changed).all()


@pytest.mark.parametrize(
    ("keys", "remedy"),
    [
        ({"max_changes": 0}, "max_changes"),
        ({"options": 1.5}, "options"),
        ({"cost": "money"}, "percentile"),
        ({"time_limit": 0}, "time_limit"),
        ({"constraints": ["a <= c"]}, "no column"),
        ({"constraints": ["a + b"]}, "<="),
        ({"constraints": ["__import__('os') < 1"]}, "__import__"),
    ],
)
def test_bad_arguments_are_refused(both_needed, keys, remedy):
    with pytest.raises(InputError, match=remedy):
        recourse(*both_needed, want=Above(1), **keys)


def test_apply_refuses_other_rows(both_needed):
    model, X = both_needed
    result = recourse(model, X, want=Above(1), max_changes=2)
    for other in (X[:5], X + 1):
        with pytest.raises(InputError, match="Pass the X"):
            result.apply(other)


@pytest.mark.slow
@pytest.mark.parametrize(
    "save", ["plans.json", "plans.csv", "plans.parquet", "plans --partition-rows 150"]
)
def test_the_command_saves_what_the_function_gives(cli, tmp_path, save):
    model, X, schema, _ = fitted("forest", False)
    schema = schema.edit("age", frozen=True).edit("home", moves={"rent": "own"})
    joblib.dump(model, "model.joblib")
    X.to_parquet("rows.parquet")
    (tmp_path / "schema.toml").write_text(schema.to_toml())
    done = cli(
        "recourse model.joblib rows.parquet --trust-model --schema schema.toml --max-changes any "
        "--want between:0.6:0.8 --options 2 --cost span --constraints 'debt <= price + 1' "
        f"--report page.html --save {save}"
    )
    assert done.status == 0, done.err
    keys = {"max_changes": None, "options": 2, "constraints": ["debt <= price + 1"]}
    own = recourse(model, X, want=Between(0.6, 0.8), cost="span", schema=schema, **keys)
    loaded = paribus.load(save.split()[0])
    pd.testing.assert_frame_equal(loaded.plans(), own.plans())
    pd.testing.assert_frame_equal(loaded.apply(X), own.apply(X))
    assert loaded.explain(399) == own.explain(399)
