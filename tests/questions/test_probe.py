"""What probe means, on models that can be solved by hand, and what it refuses."""

import made
import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeRegressor

import paribus
from paribus import Feature, InputError, ModelError, Schema, probe

LINE = Schema([Feature(0, "continuous", -100, 100, 20)])
X, Y = made.table()


def first(X):
    return np.asarray(X, dtype=float)[:, 0]


def only(model, value, **options):
    return probe(model, np.array([[value]]), schema=LINE, **options).to_frame().iloc[0]


def test_a_peak_is_mixed():
    line = only(lambda X: -((X[:, 0] - 33) ** 2), 33.0)
    assert (line.verdict, line.lowest, line.highest) == ("mixed", -4, 0)
    assert (line.rise, line.fall, line.trend) == pytest.approx((4, 4, 0))


def test_a_rising_line_is_increasing_where_its_attribution_is_negative():
    assert only(first, -1.0).verdict == "increasing"
    assert only(first, -1.0).trend == pytest.approx(2)
    assert paribus.attribute(first, np.array([[-1.0]]), background="zero").values == [[-1]]


def test_a_weight_of_zero_is_flat():
    rows = np.random.default_rng(0).normal(size=(100, 2))
    found = probe(LinearRegression().fit(rows, rows[:, 0]), rows, tolerance=0).summary()
    assert found[["increasing", "flat"]].to_numpy().tolist() == [[100, 0], [0, 100]]


def test_a_blank_is_missing_and_leaves_the_others_finite():
    with pytest.warns(paribus.ParibusWarning, match="only 4 rows"):
        found = probe(lambda X: np.nan_to_num(X[:, 0]), np.array([[1], [2], [np.nan], [3]]))
    table = found.to_frame()
    assert table["verdict"].tolist() == ["increasing", "increasing", "missing", "increasing"]
    np.testing.assert_array_equal(table[["left", "right"]], [[1, 2], [1, 3], [np.nan] * 2, [2, 3]])


def test_integers_are_asked_once_each_with_their_dtype():
    seen = []

    def model(rows):
        seen.append(rows["age"])
        return rows["age"] ** 2

    small = X.astype({"age": "int16"})
    found = probe(model, small[:1], features="age", delta=3.9, schema=small).to_frame().iloc[0]
    assert {column.dtype.name for column in seen} == {"int16"}
    assert list(range(X["age"][0] - 3, X["age"][0] + 4)) in [each.tolist() for each in seen]
    assert found.guarantee == "exact"


def test_a_neighbourhood_stays_within_the_bounds(risk_model, credit):
    assert probe(risk_model, credit[0], features="Assets").to_frame()["left"].min() == 0


def test_bounds_widen_to_hold_the_value():
    assert only(first, 101.0)[["left", "right"]].tolist() == [99, 101]


def test_a_single_point_is_untested():
    table = probe(lambda X: X["age"], X.assign(age=30), features="age").to_frame()
    assert set(table["verdict"]) == {"untested"}


def test_one_row_needs_a_schema_or_a_delta():
    row = np.array([[1.5]])
    with pytest.warns(paribus.ParibusWarning), pytest.raises(InputError, match=r"schema=.*delta="):
        probe(first, row)
    with pytest.warns(paribus.ParibusWarning):
        assert probe(first, row, delta=1).to_frame()["highest"][0] == 2.5


def test_columns_are_matched_by_name(risk_model, credit):
    rows = credit[0][:200]
    shuffled = rows[rows.columns[::-1]].assign(label=1)
    assert probe(risk_model, shuffled).to_frame().equals(probe(risk_model, rows).to_frame())


def test_categories_in_another_order_give_the_same_answer(risk_model, credit):
    rows = credit[0][:200]
    other = rows.assign(Home=rows["Home"].cat.reorder_categories(rows["Home"].cat.categories[::-1]))
    assert probe(risk_model, other).to_frame().equals(probe(risk_model, rows).to_frame())


def test_an_unseen_level_is_never_scored_silently(risk_model, credit):
    def renamed(level):
        return credit[0].assign(Marital=credit[0].Marital.cat.rename_categories({"married": level}))

    with pytest.raises(InputError, match="Write it as 'married'"):
        probe(risk_model, renamed("Married"))
    with pytest.warns(paribus.ParibusWarning, match="'wed', which the model never saw"):
        probe(risk_model, renamed("wed"), features="Age")


def test_the_output_is_said_in_words(risk_model, credit):
    rows = credit[0][:150]
    good, bad = (probe(risk_model, rows, output=each) for each in (None, "bad"))
    assert (good.output, bad.output) == tuple(
        f"probability of class '{c}'" for c in ("good", "bad")
    )
    np.testing.assert_allclose(good.to_frame()["rise"], bad.to_frame()["fall"], atol=1e-12)


@pytest.mark.slow
def test_witnesses_are_the_models_own_answers(risk_model, credit):
    found = probe(risk_model, credit[0])
    for line in found.to_frame().query("verdict not in ['flat', 'missing']")[:40].itertuples():
        witness = found.witness(line.row, line.feature)
        assert risk_model.predict_proba(witness.inputs)[:, 1].tolist() == list(witness.outputs)
        assert abs(witness.change) == pytest.approx(line.highest - line.lowest)
        assert witness.inputs.columns[witness.inputs.nunique() > 1].tolist() == [line.feature]


def test_a_witness_far_from_the_data_is_marked(risk_model, credit):
    found = probe(risk_model, credit[0].assign(Income=12.0)[:1], radius=1, schema=credit[0])
    assert not found.witness(0, "Income").in_bulk
    assert "Few real cases" in str(found.witness(0, "Income"))


def test_float32_noise_between_batches_is_rounding():
    def model(rows):
        return (np.full(len(rows), 0.5) + 1e-6 * (len(rows) % 2)).astype(np.float32)

    assert set(probe(model, X, tolerance=0).to_frame()["verdict"]) == {"flat", "missing"}


def test_sampling_never_claims_flatness():
    text = repr(probe(lambda X: X["age"], X[["rate", "age"]]))
    assert "no change seen in 32 queries" in " ".join(text.split())


@pytest.mark.slow
@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.astype({"size": "Float64", "age": "Int64"}),
        lambda X: X.astype({"size": "double[pyarrow]", "age": "int64[pyarrow]"}),
        lambda X: X.astype({"home": object}),
        lambda X: X.astype({"home": "string"}),
        lambda X: X.set_axis(["same"] * len(X)),
        lambda X: X.set_axis(pd.MultiIndex.from_arrays([X["age"], X.index])),
        pl.from_pandas,
    ],
)
def test_every_kind_of_frame_gives_the_same_answer_and_reaches_the_model_as_it_came(convert):
    plain, types = X.fillna({"home": "own"}), set()
    fitted = HistGradientBoostingRegressor(max_iter=10).fit(plain, Y)

    def model(rows):
        types.add((type(rows), tuple(map(str, rows.dtypes))))
        frame = rows.to_pandas() if isinstance(rows, pl.DataFrame) else rows
        return fitted.predict(frame.astype(plain.dtypes))

    columns = ["feature", "level", "lowest", "highest", "trend", "verdict"]
    wanted, given = probe(model, plain).to_frame()[columns], convert(plain)
    types.clear()
    pd.testing.assert_frame_equal(probe(model, given).to_frame()[columns], wanted)
    assert types == {(type(given), tuple(map(str, given.dtypes)))}


def test_dates_move_and_free_text_is_held_fixed():
    rows = X.assign(day=pd.date_range("2020", periods=300), remark=[f"r{n}" for n in range(300)])
    found = probe(lambda X: X["age"] + X["day"].dt.day + X["remark"].str.len(), rows)
    assert found.summary()["feature"].tolist() == [*X, "day"]
    assert "as free text is: 'remark'" in " ".join(found.notes)


def test_a_model_that_changes_its_input_does_not_change_the_users_data():
    def model(rows):
        rows *= 2
        return np.asarray(rows)[:, 0]

    for rows in (X[["age", "rate"]], X[["age", "rate"]].to_numpy()):
        before = rows.copy()
        probe(model, rows)
        np.testing.assert_array_equal(rows, before)


def test_any_number_of_threads_gives_the_same_answer(risk_model, credit):
    one, three = (probe(risk_model, credit[0], n_jobs=n).to_frame() for n in (1, 3))
    pd.testing.assert_frame_equal(one, three, check_exact=True)


@pytest.mark.slow
def test_a_long_table_has_the_lines_of_its_parts(risk_model, credit):
    X = credit[0]
    parts = [probe(risk_model, X[at : at + 1_500], schema=X).to_frame() for at in (0, 1_500, 3_000)]
    whole, joined = probe(risk_model, X).to_frame(), pd.concat(parts, ignore_index=True)
    pd.testing.assert_frame_equal(whole.drop(columns="row"), joined.drop(columns="row"))


def test_the_self_check_refutes_a_model_that_is_not_what_it_seems():
    rows = X[["rate"]]
    model = DecisionTreeRegressor(max_depth=3).fit(rows, Y)
    model.predict = lambda X: DecisionTreeRegressor.predict(model, X * 2)
    with pytest.raises(paribus.NotExactError):
        probe(model, rows, engine="exact")


def test_results_are_frozen(risk_model, credit):
    found = probe(risk_model, credit[0][:100])
    with pytest.raises(AttributeError, match="frozen"):
        found.tolerance = 1
    table = found.to_frame()
    table.loc[0, "lowest"] = 7
    assert found.to_frame()["lowest"][0] < 1


def age(rows):
    return rows["age"]


@pytest.mark.parametrize(
    ("model", "rows", "options", "message"),
    [
        (LogisticRegression(), X, {}, "fit"),
        (LGBMClassifier(), X, {}, "fit"),
        ("model.json", X, {}, "model"),
        (age, X[:0], {}, "empty"),
        (age, X["age"], {}, "not a table"),
        (age, X[["age", "age"]], {}, "more than one column named 'age'"),
        (age, X.assign(size=np.inf), {}, "'size' holds an infinity"),
        (age, X, {"radius": -1}, "radius is -1"),
        (age, X, {"tolerance": np.nan}, "tolerance is nan"),
        (age, X, {"features": "aeg"}, "Did you mean 'age'"),
        (age, X, {"delta": {"home": 1}}, "takes no delta"),
        (age, X, {"engine": "fast"}, "engine is 'fast'"),
        (age, X, {"scale": "raw"}, "paribus.Model"),
        (lambda X: X["size"], X, {}, "NaN.* missing values in 'size'"),
        (lambda X: X[["age", "age"]], X, {}, "Model"),
        (lambda X: np.random.default_rng().random(len(X)), X, {}, "asked twice"),
        (lambda X: X["other"], X, {}, "KeyError"),
    ],
)
def test_bad_input_gets_a_clear_error(model, rows, options, message):
    with pytest.raises((InputError, ModelError), match=message):
        probe(model, rows, **options)


def test_a_missing_column_and_an_unknown_class_are_named(risk_model, credit):
    with pytest.raises(InputError, match="no column 'Income'"):
        probe(risk_model, credit[0].drop(columns="Income"))
    with pytest.raises(InputError, match="Did you mean 'bad'"):
        probe(risk_model, credit[0], output="Bad")


def test_input_past_the_limits_is_refused():
    with pytest.raises(InputError, match="past the limit"):
        probe(first, np.broadcast_to(1.0, (10**8, 3)))
    with pytest.raises(InputError, match="past the limit"):
        probe(age, X.assign(home=pd.Categorical([0] * 300, categories=range(10_001))))


def test_a_schema_survives_toml_and_editing(credit):
    schema = Schema.infer(credit[0]).edit("Age", frozen=True).edit("Income", direction="up")
    assert Schema.from_toml(schema.to_toml()) == schema
    assert (schema["Income"].kind, schema["Home"].kind) == ("integer", "categorical")
    with pytest.raises(InputError, match="Did you mean 'frozen'"):
        Schema.from_toml(schema.to_toml().replace("frozen", "frozn"))
