"""Plans that hold: margins, other models, ranges, round amounts, and the gate behind them."""

import dataclasses
import itertools
import re

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster
from enumerable import fitted
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

import paribus
from paribus import Above, Below, Between, Feature, InputError, Schema, recourse
from paribus.data.lattice import Lattice
from paribus.data.moves import Moves
from paribus.engines.regions.plans import arrays, proving
from paribus.engines.regions.plans.boxes import first_move
from paribus.models.registry import adapt
from paribus.study import nearest
from paribus.study.study import Study

GRID = pd.DataFrame(itertools.product(range(41), repeat=2), columns=["a", "b"])
SCHEMA = Schema(Feature(name, "integer", 0, 40, 40, independent=True) for name in GRID)
ORIGIN = GRID[:1]


def tree(wanted, X=GRID):
    return DecisionTreeRegressor(random_state=0).fit(X, wanted)


def advice(model, row=ORIGIN, **options):
    options = {"want": Above(0.5), "max_changes": 2, "cost": "span", "schema": SCHEMA} | options
    return recourse(model, row, **options)


def ranges(result):
    lines = result.to_frame().query("status == 'found'")
    return {line.feature: (line.new_value, line.holds_until) for line in lines.itertuples()}


@pytest.fixture(scope="module")
def pocket():
    """From 10 on, `a` will do, but not at 13 or 30."""
    return tree((GRID["a"] >= 10) & ~GRID["a"].isin([13, 30]))


@pytest.mark.parametrize("max_changes", [1, 2])
@pytest.mark.parametrize(
    ("margin", "wanted"), [(0, (10, 12)), (0.05, (10, 12)), (0.075, (14, 29)), (np.inf, (31, 40))]
)
def test_a_margin_passes_the_pockets_within_it(pocket, max_changes, margin, wanted):
    result = advice(pocket, margin=margin, max_changes=max_changes)
    assert ranges(result) == {"a": wanted}
    assert result.plans()["guarantee"].item() == "exact"
    assert f"Raise a to between {wanted[0]} and {wanted[1]} (now 0)." in result.explain(0)


@pytest.mark.parametrize("max_changes", [1, 2])
@pytest.mark.parametrize(
    ("keys", "wanted"),
    [
        ({"high": 12}, (10, 12)),
        ({"special": [13]}, (10, 12)),
        ({"values": [0, 10, 12, 20, 30]}, (10, 20)),
        ({"max_change": 10}, None),
        ({"step": 5}, (15, 29)),
    ],
)
def test_a_margin_stops_at_a_bound_and_not_at_a_limit_of_advice(pocket, max_changes, keys, wanted):
    result = advice(pocket, margin=0.2, max_changes=max_changes, schema=SCHEMA.edit("a", **keys))
    assert ranges(result).get("a") == wanted


def test_a_margin_holds_in_every_combination():
    both = (GRID["a"] >= 10) & (GRID["b"] >= 10)
    model = tree(both & ~((GRID["a"] == 12) & (GRID["b"] == 13)))
    assert advice(model, margin=0.1).apply(ORIGIN).iloc[0].tolist() == [13, 10]
    (a, a_end), (b, b_end) = ranges(advice(model)).values()
    assert (a, b) == (10, 10)
    assert model.predict(GRID.query(f"{a} <= a <= {a_end} and {b} <= b <= {b_end}")).all()


def test_an_input_that_does_not_exist_breaks_no_margin(pocket):
    row = pd.DataFrame({"a": [0], "b": [12]})
    frozen = SCHEMA.edit("b", frozen=True)
    assert ranges(advice(pocket, row, margin=0.2, schema=frozen.require("a <= b")))["a"][0] == 10
    assert not ranges(advice(pocket, row, margin=0.2, schema=frozen, constraints=["a <= b"]))


def test_a_margin_on_a_slope_must_fit_between_the_cut_offs():
    model = LinearRegression().fit(GRID, GRID["a"])
    schema = Schema(Feature(name, "continuous", 0, 40, 40, independent=True) for name in GRID)
    asked = {"want": Between(10, 15), "schema": schema, "row": ORIGIN.astype(float)}
    assert ranges(advice(model, margin=0.1, **asked))["a"] == pytest.approx((10, 15), abs=1e-3)
    assert advice(model, margin=0.2, **asked).plans()["status"].item() == "impossible"


def test_a_range_without_a_bound_goes_on_for_ever(pocket):
    result = advice(pocket, margin=np.inf, schema=SCHEMA.edit("a", high=np.inf))
    assert ranges(result) == {"a": (31, np.inf)}
    assert "Raise a to 31 or more (now 0)." in result.explain(0)


def test_the_margin_of_a_black_box_is_tried_and_says_so(pocket):
    result = advice(lambda X: pocket.predict(X), margin=0.1)
    assert ranges(result) == {"a": (14, 18)}
    assert result.plans()["guarantee"].item() == "sampled"
    assert "as far as the queries saw" in result.explain(0)


@pytest.mark.parametrize("max_changes", [1, 2])
def test_a_plan_works_under_other_models_with_other_columns(max_changes):
    only_a = tree(GRID["a"] >= 10, GRID[["a"]])
    other = tree((GRID["a"] >= 20) | (GRID["b"] >= 3), GRID[["b", "a"]])
    result = advice(only_a, also=[other], max_changes=max_changes)
    assert result.apply(ORIGIN).iloc[0].tolist() == [[20, 0], [10, 3]][max_changes - 1]
    assert result.plans()["guarantee"].item() == "exact"
    assert "under 1 other model too" in result.explain(0)
    assert advice(only_a, GRID[410:411], also=other).plans()["status"].item() == "already"


@pytest.mark.parametrize(
    ("keys", "remedy"),
    [({"margin": -1}, "margin"), ({"margin": np.nan}, "margin"), ({"margin": "10%"}, "margin")],
)
def test_a_bad_margin_is_refused(pocket, keys, remedy):
    with pytest.raises(InputError, match=remedy):
        advice(pocket, **keys)


@pytest.fixture(scope="module")
def lending():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"income": rng.lognormal(10.5, 0.4, 600), "loan": rng.lognormal(9, 0.5, 600)})
    X = X.round(2).assign(share=lambda X: X["loan"] / X["income"])
    good = np.log(X["share"]) + rng.normal(size=len(X)) / 2 < -1.5
    model = LGBMClassifier(n_estimators=30, num_leaves=6, verbose=-1, n_jobs=1).fit(X, good)
    schema = Schema.infer(X).edit("share", derived="loan / income")
    return model, X, schema.edit("income", direction="up").edit("loan", direction="down")


@pytest.mark.parametrize("margin", [0, 0.1])
def test_the_ranges_of_a_sentence_hold_when_they_are_typed_back(lending, margin):
    model, X, schema = lending
    schema = schema.edit("income", label="yearly income")
    result = recourse(model, X[:60], want=True, max_changes=2, margin=margin, schema=schema)
    plans, rng = result.plans().query("status == 'found'"), np.random.default_rng(0)
    assert len(plans) > 20
    assert (plans["guarantee"] == "exact").all()
    for row in plans["row"]:
        tried, text = X.iloc[[row] * 50].copy(), result.explain(row)
        told = re.findall(r"(yearly income|loan) to between (\S+) and (\S+) \(", text)
        assert told or margin == 0
        for name, *ends in told:
            assert not re.search(r"\.\d{8}", " ".join(ends))
            low, high = (float(end.replace(",", "")) for end in ends)
            tried[name.split()[-1]] = np.clip(
                rng.uniform(1.2 * low - 0.2 * high, 1.2 * high - 0.2 * low, 50), low, high
            )
        if len(told) == plans.set_index("row")["changes"][row]:
            assert model.predict(tried.assign(share=tried["loan"] / tried["income"])).all()


def test_round_steps_give_amounts_that_a_person_would_name(lending):
    model, X, schema = lending
    schema = schema.edit("income", step="round").edit("loan", step="round")
    result = recourse(model, X[:60], want=True, max_changes=2, margin=0.1, schema=schema)
    lines = result.to_frame().query("status == 'found'")
    assert (lines["new_value"] % 10 == 0).all()
    assert (lines["holds_until"] % 10 == 0).mean() > 0.5
    assert (lines["guarantee"] == "exact").all()
    assert model.predict(result.apply(X[:60])).all()


def test_a_plan_that_leads_away_from_all_accepted_rows_says_so():
    X = GRID[(GRID["a"] - GRID["b"]).abs() <= 3]
    model = tree(GRID["a"] >= 20)
    result = advice(model, X, max_changes=1, features="a")
    like = result.plans().set_index(X.set_index(["a", "b"]).index)["like_accepted"]
    assert like[19, 19]
    assert not like[0, 0]
    assert "unlike any accepted one" in result.explain(0)


def test_a_plan_is_judged_by_the_segment_that_it_leads_to():
    small, large = (
        LGBMClassifier(n_estimators=20, min_child_samples=1, verbose=-1).fit(
            GRID, GRID["b"] >= least
        )
        for least in (30, 5)
    )
    segments = paribus.Segments({"a >= 4": large}, otherwise=small)
    policy = paribus.Policy(segments, approve=True, decline={"odd": "a == 4 or b == 7"})
    result = advice(policy, want="approved")
    assert ranges(result) == {"a": (5, 40), "b": (5, 6)}
    assert result.plans()["guarantee"].item() == "exact"
    assert advice(policy, want="approved", margin=0.1).apply(ORIGIN).iloc[0].tolist() == [5, 8]


def test_nothing_is_proved_along_a_relation_that_the_schema_is_silent_on(lending):
    model, X, _ = lending
    silent = Schema(Feature(name, "continuous", X[name].min(), X[name].max(), 1) for name in X)
    for max_changes in (1, 2):
        with pytest.warns(paribus.ParibusWarning, match="share"):
            result = recourse(model, X, want=True, max_changes=max_changes, schema=silent)
        assert set(result.plans()["status"]) == {"already", "not_found"}


@pytest.mark.parametrize("max_changes", [1, 2])
def test_a_guessed_bound_supports_no_impossible(pocket, max_changes):
    guessed = Schema(
        dataclasses.replace(each, high=9, guessed=("high",)) for each in SCHEMA.values()
    )
    result = advice(pocket, schema=guessed, max_changes=max_changes)
    assert result.plans()["status"].item() == "not_found"
    assert "guessed" in " ".join(result.notes)
    stated = guessed.edit("a", high=9).edit("b", high=9)
    assert (
        advice(pocket, schema=stated, max_changes=max_changes).plans()["status"][0] == "impossible"
    )


def test_no_probability_is_below_zero(lending):
    with pytest.raises(InputError, match="No probability is below 0"):
        recourse(*lending[:2], want=Below(0))


class TestTheGate:
    """The reader is broken on purpose, where no row and no self-check can see it."""

    @pytest.fixture(autouse=True)
    def misreading(self, monkeypatch):
        def misread(read):
            monkeypatch.setattr(Study, "refutation", "")
            wrong = adapt(read)
            reading = wrong.read
            monkeypatch.setattr(type(wrong), "read", lambda _, rows: reading(rows))

        self.misread = misread

    def refuted(self, real, read, **options):
        self.misread(tree(read))
        with pytest.warns(paribus.ParibusWarning, match="the model itself contradicts"):
            result = advice(tree(real), **options)
        assert result.plans()["guarantee"].item() != "exact"
        return result

    def test_a_wrong_impossible(self):
        corner = (GRID["a"] > 35) & (GRID["b"] > 35)
        result = self.refuted(corner, corner * 0.1, schema=SCHEMA.edit("a", direction="up"))
        assert result.plans()["status"].item() != "impossible"

    def test_a_plan_that_is_too_dear(self):
        far = GRID["b"] >= 10
        result = self.refuted(far & (GRID["a"] >= 10), far & (GRID["a"] >= 11))
        assert result.apply(ORIGIN).iloc[0].tolist() == [10, 10]

    def test_a_range_that_is_too_long(self):
        both = (GRID["a"] >= 10) & (GRID["b"] >= 10)
        self.refuted(both & (GRID["a"] < 39), both)

    def test_exactness_that_is_demanded(self):
        far = GRID["b"] >= 10
        self.misread(tree(far & (GRID["a"] >= 11)))
        with pytest.raises(paribus.NotExactError, match="the model itself contradicts"):
            advice(tree(far & (GRID["a"] >= 10)), engine="exact")


def test_a_search_that_misses_a_single_change_is_caught_by_the_line_engine(monkeypatch):
    def nothing(self, replay, *_):
        plans = proving.Plans.none(*replay.limits.own.shape)
        plans.proved[:] = True
        return plans, plans.new.copy()

    monkeypatch.setattr(proving.Prover, "plans", nothing)
    with pytest.warns(paribus.ParibusWarning, match="the model itself contradicts"):
        advice(tree(GRID["a"] == 17))


def test_a_line_engine_that_misses_a_change_is_caught(monkeypatch):
    honest = nearest.Search.nearest

    def blind(self, axes, rows):
        new, until, bound = honest(self, axes, rows)
        return (new * np.nan, until, bound) if self.engine == "auto" else (new, until, bound)

    monkeypatch.setattr(nearest.Search, "nearest", blind)
    with pytest.warns(paribus.ParibusWarning, match="the model itself contradicts"):
        assert ranges(advice(tree(GRID["a"] > 30), max_changes=1)) == {"a": (31, 40)}


@pytest.mark.slow
@given(
    st.sampled_from([None, 0.1, 2, 1e-10, "round"]),
    st.sampled_from([np.float32, np.float64]),
    st.sampled_from([{}, {"integer": True}, {"holes": (3.0, 4.0)}, {"listed": (-2.0, 0.5, 7.0)}]),
    st.integers(-90, 90),
    st.floats(-12, 12) | st.integers(-12, 12),
)
def test_the_kernel_names_the_amounts_that_the_domain_does(step, precision, keys, tenths, x):
    lattice = Lattice(precision=precision, **keys)
    feature = Feature("a", "continuous", -10, 10, 20, step=step)
    own, x = lattice.plain.nearest(np.array([tenths / 10])), np.array([x], dtype=float)
    moves = Moves.of(feature, lattice, own, own - 20, own + 20)
    listed, start = moves.lattice.listed, np.zeros(1, arrays.START)
    for name in ("own", "origin", "stride", "scale"):
        start[name] = getattr(moves, name)
    numbers = np.array([*listed, *lattice.holes])
    start[["listed_end", "holes", "holes_end"]] = len(listed), len(listed), len(numbers)
    start[["is_whole", "is_single"]] = lattice.integer, precision is np.float32
    found = [first_move(numbers, start[0], x[0], sign) for sign in (1.0, -1.0)]
    assert found == [moves.up(x)[0], moves.down(x)[0]]


@pytest.mark.slow
@pytest.mark.parametrize(
    "save", ["plans.json", "plans.csv", "plans --partition-rows 150", "plans --scheduler"]
)
def test_the_command_takes_a_margin_and_other_models(cli, tmp_path, save, request):
    if save.endswith("--scheduler"):
        settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
        cluster = LocalCluster(n_workers=1, **settings)
        request.addfinalizer(cluster.close)
        save += f" {cluster.scheduler_address} --partition-rows 200"
    (model, X, schema, _), other = fitted("forest", False), fitted("linear", False)[0]
    joblib.dump(model, "model.joblib")
    joblib.dump(other, "other.joblib")
    X.to_parquet("rows.parquet")
    (tmp_path / "schema.toml").write_text(schema.to_toml())
    done = cli(
        "recourse model.joblib rows.parquet --trust-model --schema schema.toml --max-changes 2 "
        f"--want 1 --cost span --margin inf --also other.joblib --report page.html --save {save}"
    )
    assert done.status == 0, done.err
    keys = {"max_changes": 2, "cost": "span", "margin": np.inf, "also": [other]}
    own, loaded = recourse(model, X, want=1, schema=schema, **keys), paribus.load(save.split()[0])
    pd.testing.assert_frame_equal(loaded.plans(), own.plans())
    assert loaded.to_frame()["holds_until"].equals(own.to_frame()["holds_until"])
    assert other.predict(loaded.apply(X)).all()
    assert "under 1 other model too, even if" in (tmp_path / "page.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    "names",
    [
        ("forest", "lightgbm"),
        pytest.param(("lightgbm", "linear"), marks=pytest.mark.slow),
        pytest.param(("calibrated",), marks=pytest.mark.slow),
    ],
)
def test_an_ordered_category_reaches_lightgbm_from_a_text_file(cli, names):
    """To a pipeline it has levels, and to LightGBM it is a number."""
    models, X = [fitted(name, False)[0] for name in names], fitted(names[0], False)[1]
    for name, model in zip(names, models, strict=True):
        joblib.dump(model, f"{name}.joblib")
    X.to_csv("rows.csv", index=False)
    others = "".join(f" --also {name}.joblib" for name in names[1:])
    done = cli(
        f"recourse {names[0]}.joblib rows.csv{others} --trust-model --want 1 --max-changes 2 "
        "--save plans.json"
    )
    assert done.status == 0, done.err
    loaded = paribus.load("plans.json")
    plans = loaded.plans().query("status == 'found'")
    assert set(plans["guarantee"]) == {"exact"}
    changed = loaded.apply(X).astype(X.dtypes)
    assert len(changed) == len(plans)
    assert all(model.predict(changed).all() for model in models)


@pytest.mark.slow
@pytest.mark.parametrize("derived", [False, True])
def test_the_order_of_the_search_for_many_features_finds_plans_as_cheap(derived, monkeypatch):
    model, X, schema, _ = fitted("lightgbm", derived)

    def plans():
        return recourse(model, X[:100], want=1, schema=schema, max_changes=3).plans()

    usual = plans()
    monkeypatch.setattr(proving, "_MANY_FEATURES", 1)
    assert (usual["status"] == "found").sum() > 10
    columns = ["status", "cost", "guarantee"]
    pd.testing.assert_frame_equal(plans()[columns], usual[columns], atol=1e-6)


def test_two_linear_models_that_pull_against_each_other_are_met_over_a_margin():
    """With a of 10 to 12, the second model needs b of 2 + 12 / 2."""
    X, schema = GRID.astype(float), Schema(Feature(name, "continuous", 0, 40, 40) for name in GRID)
    first, second = (LinearRegression().fit(X, y) for y in (X["a"], 8 + X["b"] - X["a"] / 2))
    result = advice(first, X[:1], want=Above(10), also=second, margin=0.05, schema=schema)
    assert result.apply(X[:1]).iloc[0].tolist() == pytest.approx([10, 8], abs=1e-3)
    assert result.plans()["guarantee"].item() == "exact"


def test_the_nearer_way_is_not_called_the_cheapest_where_the_farther_one_is():
    """Going down 3 passes many rows, and going up 5 passes few."""
    X = pd.DataFrame({"a": [20, *[18, 19] * 60, 0, 40]})
    asked = {"want": Above(0.5), "schema": Schema([SCHEMA["a"]])}
    model = tree((GRID["a"] <= 17) | (GRID["a"] >= 25), GRID[["a"]])
    nearest, cheapest = recourse(model, X, **asked), recourse(model, X, options=2, **asked)
    assert [each.to_frame()["new_value"][0] for each in (nearest, cheapest)] == [17, 25]
    assert [each.plans()["guarantee"][0] for each in (nearest, cheapest)] == ["bounded", "exact"]
    assert nearest.plans()["lower_bound"][0] == cheapest.plans()["cost"][0]
