"""statsmodels and glum: each exact answer equals brute force on the library's own `predict`."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from glum import GeneralizedLinearRegressor
from made import table, target
from slow import assert_exact

import paribus

pytestmark = pytest.mark.filterwarnings("ignore")
X, Y = table(missing=False)
X = X.assign(rate=X["rate"].astype(float), owner=X["age"] % 3 == 0)
DATA = X.assign(**{kind: target(Y, kind) for kind in ("value", "positive", "binary", "classes")})
DATA["count"] = np.random.default_rng(0).poisson(DATA["positive"] * (1 + X["age"] % 2))
LINKS = sm.families.links
FORMULAS = {
    "plain": "size + age + rate",
    "categories": "size + home + owner",
    "contrasts": "size + C(home, Sum) + C(owner) - 1",
    "curves": "np.log(rate) + rate + size + I(size ** 2) + np.sqrt(age)",
    "products": "size * rate + age",
    "slopes": "home * size + owner:np.log(rate) + age",
    "cells": "home * owner + size",
    "centred": "center(size) * standardize(rate) + np.minimum(age, 50)",
    "jumps": "size + I(size > 0.25) + I(age <= 40)",
    "switched slopes": "I(home == 'own'):size + C(age > 40) * rate",
    "joined conditions": "I((size > 0.25) & ~(age <= 40) | (home != 'own')) + size",
    "chosen constants": "np.where(size > 0.25, 2, -1) + np.where(age >= 30, 1, 0):rate",
    "jump in a curve": "np.log(rate) + I(rate > 1) + size * I(size < 0.25)",
    "b-spline": "bs(size, df=5) + bs(age, df=3, degree=1) + home",
    "natural spline": "cr(rate, df=4) - 1 + size",
    "spline by level": "owner:bs(size, df=4) + rate",
}


def conforms(model, predict, rows=X, **options):
    assert_exact(model, predict, rows, steps=False, rounding=1e-8, rows=4, **options)


@pytest.mark.quick("slopes")
@pytest.mark.parametrize("name", FORMULAS)
def test_statsmodels_formulas(name):
    model = smf.logit(f"binary ~ {FORMULAS[name]}", DATA).fit(disp=0)
    conforms(model, model.predict)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*FORMULAS, "poly"])
def test_glum_formulas(name):
    formula = FORMULAS.get(name, "poly(size, 3) + scale(age)").replace(" - 1", "")
    formula = formula.replace("C(home, Sum)", "C(home)").replace(
        "owner", "C(owner)", name != "contrasts"
    )
    model = GeneralizedLinearRegressor(family="poisson", alpha=0.01, formula=f"count ~ {formula}")
    conforms(model.fit(DATA), model.predict)


def family(kind, link):
    return lambda formula, data: smf.glm(formula, data, family=kind(link))


MODELS = {
    "ols": (smf.ols, "value"),
    "robust": (smf.rlm, "value"),
    "quantile": (smf.quantreg, "value"),
    "probit": (smf.probit, "binary"),
    "multinomial": (smf.mnlogit, "classes"),
    "multinomial of two": (smf.mnlogit, "binary"),
    "poisson": (smf.poisson, "count"),
    "negative binomial": (smf.negativebinomial, "count"),
    "generalised poisson": (sm.GeneralizedPoisson.from_formula, "count"),
    "cloglog": (family(sm.families.Binomial, LINKS.CLogLog()), "binary"),
    "loglog": (family(sm.families.Binomial, LINKS.LogLog()), "binary"),
    "cauchit": (family(sm.families.Binomial, LINKS.Cauchy()), "binary"),
    "gamma": (family(sm.families.Gamma, LINKS.InversePower()), "I(positive + 5)"),
    "root": (family(sm.families.Poisson, LINKS.Sqrt()), "I(count + 3)"),
    "tweedie": (family(sm.families.Tweedie, LINKS.Log()), "positive"),
}


@pytest.mark.quick("probit", "gamma")
@pytest.mark.parametrize("name", MODELS)
def test_statsmodels_links(name):
    make, response = MODELS[name]
    model = make(f"{response} ~ size + age + home", DATA).fit()
    conforms(model, model.predict)


@pytest.mark.quick("poisson-auto")
@pytest.mark.parametrize(
    ("family", "link"),
    [("poisson", "auto"), ("normal", "auto"), ("binomial", "auto"), ("binomial", "cloglog")],
)
def test_glum_without_a_formula(family, link):
    rows = table()[0].fillna({"size": 0})
    model = GeneralizedLinearRegressor(
        family=family, link=link, alpha=0.01, drop_first=True, cat_missing_method="convert"
    ).fit(rows, DATA["binary"])
    assert_exact(model, model.predict, rows, steps=False, rounding=2e-6)
    assert_exact(model, model.linear_predictor, rows, steps=False, rounding=2e-6, scale="raw")


def test_columns_are_matched_by_name_and_the_constant_may_be_left_out():
    numbers = sm.add_constant(X[["size", "age", "rate"]])
    model = sm.Logit(DATA["binary"], numbers).fit(disp=0)
    own = model.predict(numbers)
    for rows in (numbers.iloc[:, ::-1], X, numbers.to_numpy(), numbers.to_numpy()[:, 1:]):
        found = paribus.probe(model, rows).to_frame().drop_duplicates("row")
        np.testing.assert_allclose(found["prediction"], own)
    with pytest.raises(paribus.InputError, match="no column 'age'"):
        paribus.probe(model, X[["size", "rate"]])
    with pytest.raises(paribus.ModelError, match="results that its fit returns"):
        paribus.probe(model.model, X)


def test_a_function_of_ones_own_costs_only_its_column_the_guarantee():
    def log(x):  # Not numpy's.
        return np.sin(5 * x)

    model = smf.ols("value ~ log(rate) + size + home", DATA).fit()
    found = paribus.probe(model, X)
    guarantees = found.summary().set_index("feature")["guarantee"].to_dict()
    assert guarantees == {"size": "exact", "rate": "sampled", "home": "exact"}
    assert "log(rate)" in " ".join(found.notes)


@pytest.mark.slow
@pytest.mark.parametrize(
    "term", ["np.where(size > 0, size, 0)", "I(size > rate):age", "I(grade > 1):size"]
)
def test_a_condition_that_is_not_read_is_sampled(term):
    grade = pd.Categorical(X["age"] % 3, [2, 1, 0], ordered=True)
    model = smf.ols(f"value ~ {term}", DATA.assign(grade=grade)).fit()
    found = paribus.probe(model, X.assign(grade=grade), features="size")
    assert found.summary()["guarantee"].tolist() == ["sampled"]


@pytest.mark.parametrize("library", ["statsmodels", "glum"])
def test_an_exposure_is_passed_on_as_the_schemas_offset(library):
    years = 1.0 + X["age"] % 2
    rows = X[["size", "home"]].assign(offset=np.log(years))
    if library == "glum":
        model = GeneralizedLinearRegressor(family="poisson", alpha=0.01)
        model.fit(rows[["size", "home"]], DATA["count"], offset=rows["offset"])
        rate = model.predict(rows[["size", "home"]])
    else:
        model = smf.poisson("count ~ size + home", DATA, exposure=years).fit(disp=0)
        rate = model.predict(rows)
    schema = paribus.Schema.infer(rows).edit("offset", kind="offset")
    for options, own in [({}, rate), ({"schema": schema}, rate * years)]:
        found = paribus.probe(model, rows, features="size", **options).to_frame()
        np.testing.assert_allclose(found["prediction"], own)
        assert set(found["guarantee"]) == {"exact"}


@pytest.mark.parametrize("formula", ["value ~ size * C(grade)", None])
def test_glums_levels_may_be_numbers(formula):
    rows = X[["size"]].assign(grade=X["age"] % 3 * 5)
    rows = rows if formula else rows.astype({"grade": "category"})
    model = GeneralizedLinearRegressor(alpha=0.01, formula=formula)
    model.fit(*([rows.assign(value=Y)] if formula else [rows, Y]))
    conforms(model, model.predict, rows)


def test_glums_constraints_are_declared_rules():
    rows = X[["size", "age", "rate"]]
    bounds = {"lower_bounds": [0, -np.inf, -np.inf], "upper_bounds": [np.inf, np.inf, 0]}
    model = GeneralizedLinearRegressor(alpha=0.01, **bounds).fit(rows, Y)
    rules = paribus.Rule.declared(model)
    assert [each.feature for each in rules] == ["size", "rate"]
    assert paribus.check(model, rows, rules, scope="all").passed


@pytest.mark.slow
def test_results_without_their_data_keep_their_names_and_their_hash():
    model = smf.logit("binary ~ home * size + np.log(rate)", DATA).fit(disp=0)
    before = paribus.probe(model, X)
    model.summary()
    assert paribus.probe(model, X).provenance["model_hash"] == before.provenance["model_hash"]
    plain = sm.OLS(Y, sm.add_constant(X[["size", "age"]])).fit()
    own = plain.predict(sm.add_constant(X[plain.params.index[1:]]))
    plain.remove_data()
    found = paribus.probe(pickle.loads(pickle.dumps(plain)), X[["age", "size"]], features="age")
    np.testing.assert_allclose(found.to_frame()["prediction"], own)


EVERY = pd.DataFrame(
    itertools.product(range(1, 9), range(1, 7), ["own", "rent", "kin"], ["a", "b"]),
    columns=["x", "z", "home", "plan"],
)


@pytest.mark.slow
def test_slopes_of_one_sign_prove_a_rule_and_one_of_the_other_breaks_it():
    rule = paribus.Rule("size", "never-decreases", tolerance=0)
    for least, status in [(0.1, "passed"), (-0.1, "failed")]:
        slopes = X["home"].map({"kin": 1, "other": least, "own": 0.2, "rent": 0.3}).astype(float)
        model = smf.ols("y ~ home * size", X.assign(y=slopes * X["size"])).fit()
        rows = X[X["home"] != "other"]
        found = paribus.check(model, rows, rule, scope="all", schema=X, time_limit=1)
        assert found.to_frame()["status"].tolist() == [status]


@pytest.mark.slow
@pytest.mark.parametrize(
    "formula",
    [
        *("x + z + home", "home * x + z", "home * plan + x + z", "x * z + I(x ** 2) + home + plan"),
        *("bs(x, df=4) + np.log(z) + plan", "x + I(x > 4) + plan:np.log(z)"),
        *("I(home == 'own'):x + z + plan", "C(x > 4) * z + home", "I((x > 4).astype(int)) + z"),
        "I((x > 4) & (z == 3)) + x + z",
    ],
)
def test_proofs_over_regions_equal_enumeration(formula):
    rng = np.random.default_rng(0)
    risk = np.sin(EVERY["x"] / 2) * (EVERY["home"] != "own") + EVERY["z"] / 4 - 1
    data = EVERY.assign(bad=(risk + rng.normal(size=len(EVERY)) > 0).astype(int))
    model = (smf.logit if "*" in formula else smf.probit)(f"bad ~ {formula}", data).fit(disp=0)
    outputs, rows = model.predict(EVERY).to_numpy(), EVERY[::7]
    lines = outputs.reshape(8, -1)
    fall = (np.maximum.accumulate(lines) - lines).max()
    rules = [
        paribus.Rule(expect="at-most", limit=float(outputs.max() + 0.02), name="above"),
        paribus.Rule(expect="at-most", limit=float(outputs.max() - 1e-3), name="below"),
        paribus.Rule("x", "never-decreases", tolerance=float(fall + 0.05), name="loose"),
    ]
    found = paribus.check(model, rows, rules, scope="all", schema=EVERY, time_limit=5).to_frame()
    assert found["status"].tolist() == ["passed", "failed", "passed"]

    level = float(np.quantile(outputs, 0.1)) + 1e-6
    starts = EVERY[outputs > level][::40]
    want = paribus.Below(level)
    advice = paribus.recourse(model, starts, want=want, max_changes=4, cost="span", schema=EVERY)
    spans = {name: advice.schema[name].span for name in ("x", "z")}
    good = EVERY[outputs <= level]
    cheapest = [
        (
            sum(abs(good[name] - row[name]) / span for name, span in spans.items())
            + sum(good[name] != row[name] for name in ("home", "plan"))
        ).min()
        for _, row in starts.iterrows()
    ]
    assert set(advice.plans()["guarantee"]) == {"exact"}
    np.testing.assert_allclose(advice.plans()["cost"], cheapest)
