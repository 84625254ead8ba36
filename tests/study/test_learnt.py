"""Every verb acts on what the rows show, says so once, and proves nothing past a doubt."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

import paribus
from paribus import Rule, Schema

pytestmark = pytest.mark.filterwarnings("ignore::paribus.ParibusWarning")
RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "amount": RNG.integers(1_000, 9_000, 400),
        "price": RNG.integers(5_000, 20_000, 400),
        "term": RNG.choice([36, 60], 400),
        "days": np.where(RNG.random(400) < 0.2, 999, RNG.integers(0, 60, 400)),
        "job": RNG.choice(list("abc"), 400),
    }
)
X = pd.get_dummies(X.eval("ratio = amount / price"), dtype=int)


def fitted(rows):
    """The amount decides through the ratio alone."""
    cells = np.asarray(rows, dtype=float)
    return DecisionTreeRegressor(max_depth=2).fit(rows, (cells[:, 4] > 0.5) + 0.1 * cells[:, 5])


MODEL = fitted(X)


def flat(rows, feature="amount", model=MODEL, **options):
    report = paribus.check(model, rows, Rule(feature, "flat"), **options)
    return report.to_frame()["status"].item(), " ".join(report.notes)


@pytest.mark.parametrize("schema", [None, X, Schema.infer(X)], ids=["none", "table", "schema"])
def test_it_is_listed_once(schema):
    notes = " ".join(paribus.probe(MODEL, X, schema=schema).notes)
    for words in ("'ratio'", "999 in 'days'", "'term' is 36 or 60", "'job_c' are 'job'"):
        assert notes.count(words) == 1
    assert notes.count("'days'") == 1


@pytest.mark.parametrize("form", [pl.from_pandas, pd.DataFrame.to_numpy, lambda X: X.astype("f4")])
def test_every_form_of_table_is_learnt(form):
    rows = form(X)
    feature = 0 if isinstance(rows, np.ndarray) else "amount"
    for schema in (None, rows):
        assert flat(rows, feature, fitted(rows), schema=schema)[0] == "failed"


def test_an_input_that_the_model_does_not_take():
    model = DecisionTreeRegressor(max_depth=1).fit(X[["amount", "ratio"]], X.ratio > 0.5)
    for schema in (None, X):
        assert flat(X, model=model, schema=schema)[0] == "failed"
        assert flat(X, "price", model, schema=schema)[0] == "failed"
    notes = flat(X[["amount", "ratio"]], model=model, schema=Schema.infer(X))[1]
    assert "'ratio' equals amount / price" in notes


def test_a_copy_beside_the_models_column_leaves_that_free():
    rows = X.assign(copy=X.amount)[["copy", *X]]
    assert paribus.probe(MODEL, rows[:50]).schema["amount"].derived is None


def test_a_group_with_a_column_that_the_model_does_not_take():
    model = DecisionTreeRegressor().fit(X[["job_a", "job_b"]], X.job_a + 2 * X.job_b)
    found = paribus.probe(model, X[:50], schema=X).to_frame()
    assert (set(found["feature"]), set(found["lowest"]), set(found["highest"])) == (
        {"job"},
        {0},
        {2},
    )


def test_a_plan_changes_the_indicators_and_not_the_text_that_they_came_from():
    jobs = X.filter(like="job")
    rows, model = jobs.assign(job="any"), DecisionTreeRegressor().fit(jobs, X.job_a)
    for schema in (None, Schema.infer(jobs)):
        after = paribus.recourse(model, rows, want=paribus.Above(0.5), schema=schema).apply(rows)
        assert after.drop_duplicates().to_numpy().tolist() == [[1, 0, 0, "any"]]


def test_rows_that_break_what_other_rows_taught_raise_a_doubt_and_no_error():
    rows = X[:20].copy()
    rows.loc[3, "ratio"], rows.loc[5, ["job_a", "job_b"]], rows.loc[7, "term"] = 0.9, 1, 48
    for schema in (X, Schema.infer(X)):
        found = paribus.probe(MODEL, rows, schema=schema)
        assert "amount / price in all but row 3" in str(found.notes)
        assert "one variable in all but row 5" in str(found.notes)
        assert found.schema["term"].values == (36, 48, 60)


def test_a_schema_that_is_silent_leaves_a_doubt_until_it_denies():
    silent = Schema.from_toml(Schema.infer(X).edit("ratio", derived=None).to_toml())
    assert "edit('ratio', derived='amount / price')" in flat(X, schema=silent)[1]
    assert "stand still" not in flat(X, "term", schema=silent)[1]
    status, notes = flat(X, schema=silent.edit("ratio", independent=True))
    assert (status, "stand still" in notes) == ("passed", False)
    assert (
        "stand still"
        not in flat(X, "price", schema=silent.edit("amount", derived="ratio * price"))[1]
    )


def test_an_odd_code_is_a_doubt():
    rows = X.assign(days=X.days.replace(999, 365_243))
    assert "edit('days', special=[365243])" in flat(rows, "days")[1]


def test_attributions_audits_and_twins_change_the_models_own_columns():
    rows = X.assign(ratio=X.ratio.round(12))
    own = paribus.attribute(MODEL, rows[:30], method="tree_shap", background=rows[:30])
    schema = Schema.infer(rows)
    by_schema = paribus.attribute(
        MODEL, rows[:30], method="tree_shap", background=rows[:30], schema=schema
    )
    assert own.values.shape == (30, X.shape[1])
    np.testing.assert_array_equal(own.values, by_schema.values)
    audit = paribus.audit(
        MODEL,
        rows[:30],
        methods=["tree_shap"],
        attributions={"own": own},
        background=rows[:30],
        schema=rows,
    )
    assert "other data" not in str(audit.notes)
    assert set(audit.findings.summary()["feature"]) == {"amount", "price", "term", "days", "job"}
    for each in (None, schema, schema.edit("ratio", derived="amount / price")):
        twin = paribus.forge(
            MODEL, rows[:1], "amount", background=rows, shape="increasing", schema=each
        )
        line = twin.to_frame().iloc[0]
        assert line["twin_attribution"] == pytest.approx(line["attribution"], abs=1e-9)


@pytest.mark.slow
def test_each_warning_is_said_once_and_is_in_the_notes():
    rows = X[["amount", "price"]].assign(home=np.where(X.job_a, "own", "rent"))
    levels = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["home"]), remainder="passthrough"
    )
    model = make_pipeline(levels, DecisionTreeRegressor(max_depth=2)).fit(rows, X.ratio)
    schema, strange = (
        Schema.infer(rows).edit("home", levels=["own", "rent", "boat"]),
        rows[:9].assign(home="kin"),
    )
    for words, ask in {
        "never saw 'boat'": lambda: paribus.probe(model, rows[:9], schema=schema),
        "holds 'kin'": lambda: paribus.attribute(
            model, rows[:9], method="shap", background=strange
        ),
        "only 20 rows": lambda: paribus.review(model, rows[:20], want=paribus.Below(0.4)),
    }.items():
        with pytest.warns(paribus.ParibusWarning, match=words) as caught:
            notes = ask().notes
        said = [str(each.message) for each in caught if each.category is paribus.ParibusWarning]
        assert len(said) == len(set(said))
        assert set(said) <= set(notes)
