"""What `Schema.infer` learns from rows, what it leaves alone, and how that gives way."""

import io
import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from benchmarks import learning
from paribus import InputError, Schema
from paribus.data.expression import parse


def amounts(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "a": rng.lognormal(8, 0.6, rows).round(),
            "b": rng.lognormal(10, 0.5, rows).round(2),
            "c": rng.integers(6, 73, rows),
            "d": rng.poisson(3, rows),
            "e": rng.normal(size=rows),
        }
    )


def computed(text, X):
    return parse(text)(lambda name: X[name].to_numpy(float))


def jobs(rows=300, **options):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"pay": rng.normal(size=rows), "job": rng.choice(list("abcd"), rows)})
    return pd.get_dummies(X, **options)


def learnt(X):
    """Whatever is acted on or doubted."""
    found = Schema.infer(X)._learnt
    return [*found.adopted, *found.doubted]


FORMULAS = [
    *("a / b", "a * c", "a + b", "a - 100 * c", "a + c + d", "a / c / (b / 12)", "a / (d + 1)"),
    *("100 * a / b", "a / c ** 2", "(a + c) / b", "a / (a + b)", "a * c + b", "log(b)"),
    *("log1p(d)", "sqrt(a)", "e ** 2", "b / 12", "2 * a - 0.5 * b + 100", "a / d", "a * c * e / b"),
    *("fill(finite(a / d), 0)", "a / max(d, 1)", "a / (b + 1e-6)", "1.8 * e + 32", "a"),
    *("(c + a / b) / e", "log(a / b)", "a / c / (b - d)"),
    *("(e - 0.0123456) / 0.987654", "(c - 6) / 66", "d > 0", "(c >= 20) + (c >= 40) + (c > 60)"),
    *("a * 0.01 / (1 - exp(-c * log(1.01)))", "log((a + 1) / (d + 1))", "b - a / c"),
    *("1.0725 * a / c", "a / c / 4.345", "min(a, 0.15 * b)"),
]


@pytest.mark.parametrize("text", FORMULAS)
def test_a_formula_is_learnt_and_gives_the_same_on_other_rows(text):
    X, others = amounts(), amounts(seed=1)
    schema = Schema.infer(X.assign(r=computed(text, X)))
    assert [name for name in schema if schema[name].derived] == ["r"]
    np.testing.assert_allclose(
        computed(schema["r"].derived, others), computed(text, others), rtol=1e-9
    )


@pytest.mark.slow
@given(st.integers(0, 10_000), st.integers(2, 30), st.sampled_from([150, 1_000]))
def test_a_sum_of_any_number_of_columns(seed, count, rows):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.poisson(rng.uniform(1, 50, 40), (rows, 40))).add_prefix("n")
    parts = list(rng.choice(X.columns, count, replace=False))
    X.insert(int(rng.integers(41)), "total", X[parts].sum(axis=1))
    (formula,) = learnt(X)
    assert (formula.column, set(formula.inputs), formula.holds) == ("total", set(parts), True)


@pytest.mark.parametrize("rows", [4, 8, 12, 20])
@pytest.mark.parametrize("text", ["a / b", "a / c / (b / 12)", "b / (c + 1)"])
def test_a_few_rows_show_a_formula_by_its_digits(text, rows):
    X, others = amounts(rows), amounts(seed=1)
    (formula,) = learnt(X.assign(r=computed(text, X)))
    assert (formula.column, formula.holds) == ("r", True)
    np.testing.assert_allclose(computed(formula.text, others), computed(text, others))


def test_extremes_and_formulas_of_formulas():
    X = amounts().assign(f=amounts(seed=1).a).eval("r = a / c").eval("s = (r + f) / b")
    schema = Schema.infer(X.assign(top=np.maximum(X.a, X.f)))
    formulas = [schema[name].derived for name in ("r", "s", "top")]
    assert formulas == ["a / c", "(f + r) / b", "max(a, f)"]


def test_formulas_in_a_wide_table():
    X = pd.DataFrame(np.random.default_rng(0).lognormal(size=(500, 300))).add_prefix("x")
    X = X.eval("r = x7 / x90 / x200").eval("s = x1 + x2 + x299").eval("t = (x3 + x4) / x5")
    assert sorted((each.column, each.holds) for each in learnt(X)) == [(n, True) for n in "rst"]


ENGINEERED = {
    "missing": lambda X: X.gaps.isna(),
    "flag beside missing values": lambda X: X.gaps > 0,
    "bins": lambda X: X.c // 10,
    "bins that stay missing": lambda X: pd.cut(X.gaps, [-1, 0, 9, 19, 99], labels=False),
    "weights of evidence": lambda X: np.array([0.31, -0.12, 0.07])[np.digitize(X.c, [20, 50])],
    "distance": lambda X: abs(X.c - X.gaps),
    "annuity": lambda X: X.a * (X.rate / 1200) / (1 - (1 + X.rate / 1200) ** -X.c),
}


def loans(seed=0):
    rng, X = np.random.default_rng(seed + 9), amounts(600, seed)
    gaps = np.where(rng.random(600) < 0.2, np.nan, rng.integers(-20, 30, 600).clip(0))
    return X.assign(gaps=gaps, rate=rng.uniform(5, 25, 600).round(2))


@pytest.mark.parametrize("kind", ENGINEERED)
def test_an_engineered_column_is_learnt_as_its_own_code_gives_it(kind):
    X, others = loans(), loans(seed=1)
    (formula,) = learnt(X.assign(r=ENGINEERED[kind](X)))
    assert (formula.column, formula.holds) == ("r", True)
    wanted = np.asarray(ENGINEERED[kind](others), float)
    np.testing.assert_allclose(computed(formula.text, others), wanted, rtol=1e-9)


@pytest.mark.parametrize(
    ("code", "remedy"),
    [
        (lambda X: X.e > 0.5, "derived='e > 0.5'"),
        (lambda X: X.a / X.b > 0.2, "derived='a / b > 0.2'"),
        (lambda X: X.b.rank(pct=True), "function of 'b'"),
        (lambda X: np.sin(X.c / 25), "function of 'c'"),
        (lambda X: (X.a / X.b).round(1), "function of 'a', 'b'"),
        (lambda X: X.b // X.a, "function of 'a', 'b'"),
        (lambda X: np.ceil(20 * X.a / X.b) * 5, "function of 'a', 'b'"),
        (lambda X: (1_200 * X.a / X.c / X.b).astype(int), "function of 'a', 'b', 'c'"),
        (lambda X: (X.a / X.b).mask(X.e > 1.3, 999), "a / b"),
    ],
)
def test_a_function_that_the_rows_leave_open_is_a_doubt(code, remedy):
    schema = Schema.infer(loans().assign(r=code))
    (doubt,) = schema._doubts
    assert remedy in doubt
    assert not any(each.derived for each in schema.values())
    assert not schema.edit("r", independent=True)._doubts


def test_sorted_and_repeated_rows_show_no_steps():
    rng, X = np.random.default_rng(0), amounts(60).drop(columns="d")
    assert not learnt(amounts().assign(id=np.arange(400), label=np.arange(400) >= 150))
    X["rare"] = np.isin(np.arange(60), [3, 40])
    repeated = pd.concat([X] * 30, ignore_index=True)
    assert not learnt(repeated)
    assert not learnt(repeated.assign(payment=rng.normal(size=len(repeated))))


@given(st.floats(), st.floats(allow_infinity=False), st.sampled_from(["<", "<=", ">", ">="]))
def test_a_comparison_is_exact_for_any_floats(a, b, order):
    X = pd.DataFrame({"a": [a, b, math.nextafter(b, 1e300), 5e-324], "b": [b, b, b, 0]})
    assert computed(f"a {order} b", X).tolist() == X.eval(f"a {order} b").tolist()


FORMS = {
    "float32": lambda X: X.astype("float32"),
    "computed in float32": lambda X: X.astype("float32").eval("r = a / b"),
    "nullable": lambda X: X.convert_dtypes(),
    "polars": pl.from_pandas,
    "six digits": lambda X: pd.read_csv(io.StringIO(X.to_csv(index=False, float_format="%.7g"))),
    "missing": lambda X: X.assign(a=X.a.mask(X.d == 0), r=X.r.mask(X.d == 0)),
    "first": lambda X: X[["r", *"abcde"]],
}


@pytest.mark.parametrize("form", FORMS)
def test_a_formula_in_any_form_of_table(form):
    assert Schema.infer(FORMS[form](amounts().eval("r = a / b")))["r"].derived == "a / b"


def test_arrays_name_columns_by_position():
    X = amounts().eval("r = a / b").to_numpy()
    for each in (X, sparse.csr_array(X)):
        assert Schema.infer(each)[5].derived == "`0` / `1`"


@pytest.mark.parametrize(
    ("text", "wrong"),
    [("a / b", 4), ("round(a / b, 2)", 0), ("min(a / b, 0.3)", 0), ("max(a - 50 * c, 0)", 0)],
)
def test_a_formula_that_nearly_holds_is_a_doubt(text, wrong):
    X = amounts()
    X["r"] = computed(text, X) * np.where(np.arange(len(X)) < wrong, 1.5, 1)
    (doubt,) = learnt(X)
    assert (doubt.column, doubt.text, doubt.holds, len(doubt.broken)) == ("r", text, False, wrong)
    assert Schema.infer(X)["r"].derived is None


@pytest.mark.parametrize("dtype", [bool, float, "uint8"])
@pytest.mark.parametrize("drop_first", [False, True])
def test_indicator_columns(dtype, drop_first):
    X = jobs(dtype=dtype, drop_first=drop_first)
    assert Schema.infer(X)["job"].levels == (
        ("b", "c", "d", "(other)") if drop_first else (*"abcd",)
    )
    for rows in (X.iloc[:, ::-1], X[[X.columns[1], "pay", *X.columns[2:]]], X.to_numpy(float)):
        (group,) = learnt(rows)
        assert (len(group.columns), group.holds) == (X.shape[1] - 1, True)


def test_a_group_does_not_take_the_name_of_a_column():
    assert list(Schema.infer(jobs().assign(job="x"))) == ["pay", "job_*", "job"]


@pytest.mark.parametrize("codes", [[999], [9998, 9999], [-9, -8, -7], [-1], [-999.9]])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_codes_among_amounts(codes, dtype):
    rng = np.random.default_rng(0)
    days = np.where(rng.random(400) < 0.2, rng.choice(codes, 400), rng.integers(0, 60, 400))
    feature = Schema.infer(pd.DataFrame({"days": days.astype(dtype)}))["days"]
    assert (feature.special, feature.low, feature.high) == (tuple(codes), 0, 59)


def test_values_need_strong_evidence():
    rng = np.random.default_rng(0)

    def values(choices, rows):
        return Schema.infer(pd.DataFrame({"x": rng.choice(choices, rows)}))["x"].values

    assert values([36, 60], 300) == values([36, 60], 60) == (36, 60)
    assert values([36, 60] * 50 + [84], 400) == (36, 60, 84)
    assert values([19, 29, 99], 600) == (19, 29, 99)
    assert values([0.25, 0.5, 1], 1_000) == (0.25, 0.5, 1)
    assert values([1, 2, 3, 5], 40) == values([25, 30, 35], 60) == values([1, 2, 3], 5_000) == ()


@pytest.mark.quick("60")
@pytest.mark.parametrize("rows", [5, 15, 60, 300, 3_000])
def test_ordinary_columns_show_nothing(rows):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.random((rows, 12)) < rng.uniform(0.01, 0.5, 12)).add_prefix("flag")
        X["has_boat"], X["has_plane"] = (np.arange(rows) % 100 == each for each in (3, 7))
        X["skewed"], X["count"] = rng.lognormal(0, 2, rows).round(), rng.poisson(3, rows)
        X["change"], X["age"] = rng.integers(-1, 30, rows), rng.integers(18, 100, rows)
        X["fee"] = rng.uniform(1_000, 1_100, rows) * (rng.random(rows) < 0.5)
        X["near"] = X["age"] * 2 + rng.normal(size=rows)
        assert not learnt(X)


@pytest.fixture(scope="module")
def table():
    X = pd.concat([amounts(300).eval("r = a / b"), jobs(dtype=int)], axis=1)
    return X.assign(term=np.where(X.e > 0, 36, 60), c=X.c.mask(X.d == 1, 999))


def test_all_of_it_survives_a_file_and_a_pickle(table):
    schema = Schema.infer(table)
    assert (schema["r"].derived, schema["c"].special) == ("a / b", (999,))
    assert (schema["term"].values, len(schema["job"].columns)) == ((36, 60), 4)
    assert Schema.from_toml(schema.to_toml()) == schema == pickle.loads(pickle.dumps(schema))


def test_a_value_can_be_added_to_the_file_by_hand(table):
    text = Schema.infer(table).to_toml().replace("    60,\n]", "    60,\n    72,\n]")
    assert Schema.from_toml(text)["term"].high == 72


def test_saying_what_was_learnt_changes_nothing(table):
    for schema in (Schema.infer(table), Schema.from_toml(Schema.infer(table).to_toml())):
        said = schema.edit("r", derived="a / b").edit("c", special=[999])
        said = said.edit("term", values=[36, 60]).group("job", list(table.filter(like="job")))
        assert said == schema


def test_the_users_word_wins(table):
    schema = Schema.infer(table)
    assert schema.edit("r", independent=True)["r"].derived is None
    assert schema.edit("r", kind="fixed")["r"].derived is None
    solved = schema.edit("a", derived="r * b")
    assert (solved["a"].derived, solved["r"].derived) == ("r * b", None)
    with pytest.raises(InputError, match="cycle"):
        schema.edit("r", derived="a / b").edit("a", derived="r * b")
    for changes in ({"independent": True}, {"special": []}, {"special": [6]}):
        c = schema.edit("c", **changes)["c"]
        assert (c.high, c.special) == (999, tuple(changes.get("special", ())))
    for changes in ({"high": 72}, {"step": 5}, {"kind": "continuous"}, {"special": [60]}):
        assert schema.edit("term", **changes)["term"].values == ()
    assert schema.edit("term", step=12, direction="down")["term"].values == (36, 60)
    assert schema.edit("term", kind="categorical", levels=(36, 60))["term"].levels == (36, 60)
    work = schema.group("Work", ["job_a", "job_b"], dropped="rest")
    assert (work["Work"].levels, work["job_c"].high) == (("a", "b", "rest"), 1)
    assert schema.edit("job_b", frozen=True)["job_b"].frozen
    assert all(
        each.independent for n, each in schema.edit("job", independent=True).items() if "job" in n
    )


def test_a_notebook_shows_it_as_a_table_in_which_text_stays_text(table):
    X = table.assign(r=table.r.round(2)).rename(columns={"a": "<b>a</b>"})
    schema = Schema.infer(X).edit("e", label="<script>x</script>").require("c < b")
    page = schema._repr_html_()
    assert "<script" not in page
    assert "<b>" not in page
    for words in ("36, 60", "special=[999]", "Required: c &lt; b", "would stand still"):
        assert words in page
    assert "stand still" not in schema.edit("r", independent=True)._repr_html_()


@pytest.mark.quick("bundled-1")
@pytest.mark.parametrize("draws", [1, 5])
@pytest.mark.parametrize("source", ["bundled", "published"])
def test_real_tables_get_no_false_finding(source, draws, request):
    if source == "published":
        request.getfixturevalue("data_dir")
    for name, X in getattr(learning, f"{source}_tables")().items():
        for rows in learning.samples(X, draws):
            assert not learning.false_findings(name, rows), (name, len(rows))
