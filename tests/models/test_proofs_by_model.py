"""Each line of the manual's table of models, held to what it says about proofs over regions."""

import copy
import itertools
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skorch
import statsmodels.formula.api as smf
import torch
from catboost import CatBoostClassifier, CatBoostRegressor
from glum import GeneralizedLinearRegressor
from interpret.glassbox import ExplainableBoostingClassifier
from lightgbm import LGBMClassifier, LGBMRegressor
from made import imblearn, to_onnx
from optbinning import BinningProcess, Scorecard
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    PowerTransformer,
    QuantileTransformer,
    StandardScaler,
)
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier

import paribus

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

EVERY = np.array(list(itertools.product(range(9), repeat=3)), dtype=float)
X = EVERY[np.random.default_rng(0).permutation(len(EVERY))[:400]]
AMOUNT = 3 + X @ [0.5, 0.2, 0.1] + np.sin(X[:, 1]) + np.random.default_rng(1).random(len(X))
LABEL = (np.median(AMOUNT) + np.random.default_rng(2).normal(size=len(X)) < AMOUNT).astype(int)
GRADE = np.digitize(AMOUNT, np.quantile(AMOUNT, [0.3, 0.7]))
SCHEMA = paribus.Schema(paribus.Feature(at, "integer", low=0, high=8, span=8) for at in range(3))
QUIET = {"iterations": 5, "depth": 2, "verbose": 0, "allow_writing_files": False}


def tree(depth=3):
    return DecisionTreeRegressor(max_depth=depth, random_state=0)


def booster():
    return ensemble.GradientBoostingClassifier(n_estimators=4, max_depth=2, random_state=0)


def regressors():
    return [("a", tree(2)), ("b", ensemble.GradientBoostingRegressor(n_estimators=4))]


def classifiers():
    return [("a", DecisionTreeClassifier(max_depth=3)), ("b", booster())]


def target(transformer=None, **functions):
    inner = ensemble.RandomForestRegressor(3, max_depth=3, random_state=0)
    return TransformedTargetRegressor(inner, transformer=transformer, **functions).fit(X, AMOUNT)


def isotonic(model, folds=False, y=LABEL):
    return CalibratedClassifierCV(model, method="isotonic", cv=2, ensemble=folds).fit(X, y)


def card():
    settings = {"min": 300, "max": 850}
    made = Scorecard(BinningProcess(list("abc")), LogisticRegression(), "min_max", settings)
    return made.fit(pd.DataFrame(X, columns=list("abc")), LABEL)


def exported(model, y):
    options = {"zipmap": False} if hasattr(model, "predict_proba") else None
    return to_onnx(model.fit(X, y), X[:1].astype(np.float32), options=options)


def with_categories():
    return CatBoostClassifier(cat_features=[0], **QUIET).fit(X.astype(int), LABEL)


def module(*layers):
    torch.manual_seed(0)
    return torch.nn.Sequential(*layers).double()


def by_formula(terms):
    data = pd.DataFrame(X, columns=list("abc")).assign(label=LABEL)
    return smf.probit(f"label ~ {terms}", data).fit(disp=0)


def in_skorch():
    return skorch.NeuralNetRegressor(module(torch.nn.Linear(3, 1))).initialize()


def in_pmml(folder):
    pytest.importorskip("pypmml")
    fields = "".join(
        f'<DataField name="{e}" optype="continuous" dataType="double"/>' for e in "abcy"
    )
    (folder / "model.pmml").write_text(
        f"""<PMML xmlns="http://www.dmg.org/PMML-4_4" version="4.4"><Header/>
        <DataDictionary>{fields}</DataDictionary><RegressionModel functionName="regression">
        <MiningSchema><MiningField name="a"/><MiningField name="b"/><MiningField name="c"/>
        <MiningField name="y" usageType="target"/></MiningSchema><RegressionTable intercept="1">
        <NumericPredictor name="a" coefficient="2"/></RegressionTable></RegressionModel></PMML>"""
    )
    return folder / "model.pmml"


def registered():
    class Own:
        def __init__(self, inner):
            self.inner = inner

        def predict(self, rows):
            return self.inner.predict(rows)

    paribus.register(Own, lambda own: own.inner)
    return Own(tree().fit(X, AMOUNT))


def in_mlflow(folder):
    pytest.importorskip("mlflow.lightgbm").save_model(
        LGBMRegressor(n_estimators=3, verbose=-1).fit(X, AMOUNT).booster_,
        folder / "model",
        pip_requirements=[],
    )
    return folder / "model"


PLANS, RULES, NONE = "exact plans and rules", "rules", "no proof"
CASES = {
    "XGBoost": {"xgboost": (PLANS, lambda: XGBClassifier(n_estimators=4).fit(X, LABEL))},
    "LightGBM": {
        "lightgbm": (PLANS, lambda: LGBMClassifier(n_estimators=4, verbose=-1).fit(X, LABEL)),
        "roots": (
            PLANS,
            lambda: LGBMRegressor(n_estimators=4, reg_sqrt=True, verbose=-1).fit(X, AMOUNT),
        ),
        "linear leaves": (
            NONE,
            lambda: LGBMRegressor(n_estimators=4, linear_tree=True, verbose=-1).fit(X, AMOUNT),
        ),
    },
    "CatBoost": {
        "mean": (
            PLANS,
            lambda: CatBoostRegressor(loss_function="RMSEWithUncertainty", **QUIET).fit(X, AMOUNT),
            {"output": 0},
        ),
        "categories": (NONE, with_categories),
    },
    "scikit-learn's trees": {"boosting": (PLANS, lambda: booster().fit(X, LABEL))},
    "Its linear": {"logistic": (PLANS, lambda: LogisticRegression().fit(X, LABEL))},
    "Its MLPs": {
        "mlp": (PLANS, lambda: MLPRegressor(hidden_layer_sizes=(4,), max_iter=5).fit(X, AMOUNT))
    },
    "`CalibratedClassifierCV`": {
        "isotonic trees": (PLANS, lambda: isotonic(booster())),
        "isotonic line": (PLANS, lambda: isotonic(LogisticRegression())),
        "folds of trees": (RULES, lambda: isotonic(booster(), folds=True)),
        "folds of lines": (RULES, lambda: isotonic(LogisticRegression(), folds=True)),
        "three calibrated": (NONE, lambda: isotonic(booster(), y=GRADE), {"output": 1}),
    },
    "Threshold": {"threshold": (PLANS, lambda: FixedThresholdClassifier(booster()).fit(X, LABEL))},
    "Voting": {
        "vote": (PLANS, lambda: ensemble.VotingRegressor(regressors()).fit(X, AMOUNT)),
        "soft": (
            RULES,
            lambda: ensemble.VotingClassifier(classifiers(), voting="soft").fit(X, LABEL),
        ),
        "adaboost": (PLANS, lambda: ensemble.AdaBoostClassifier(n_estimators=6).fit(X, LABEL)),
        "median": (NONE, lambda: ensemble.AdaBoostRegressor(n_estimators=3).fit(X, AMOUNT)),
        "rest": (NONE, lambda: OneVsRestClassifier(booster()).fit(X, GRADE), {"output": 1}),
    },
    "Stacking": {
        "stack": (PLANS, lambda: ensemble.StackingRegressor(regressors(), cv=2).fit(X, AMOUNT)),
        "line and tree": (
            PLANS,
            lambda: ensemble.StackingRegressor(
                [("a", tree()), ("b", LinearRegression())], cv=2
            ).fit(X, AMOUNT),
        ),
        "scaled stack": (
            RULES,
            lambda: ensemble.StackingClassifier(
                classifiers(), make_pipeline(StandardScaler(), LogisticRegression()), cv=2
            ).fit(X, LABEL),
        ),
        "tree on top": (
            NONE,
            lambda: ensemble.StackingRegressor(regressors(), tree(), cv=2).fit(X, AMOUNT),
        ),
    },
    "`TransformedTargetRegressor`": {
        "square": (PLANS, lambda: target(func=np.sqrt, inverse_func=np.square)),
        "logarithm": (PLANS, lambda: target(func=np.exp, inverse_func=np.log)),
        "power": (PLANS, lambda: target(PowerTransformer("box-cox"))),
        "quantiles": (PLANS, lambda: target(QuantileTransformer(n_quantiles=20))),
        "steps": (
            PLANS,
            lambda: target(make_pipeline(FunctionTransformer(np.log, np.exp), StandardScaler())),
        ),
        "own inverse": (NONE, lambda: target(func=np.sqrt, inverse_func=lambda y: y**2)),
    },
    "optbinning": {
        "card": (PLANS, card),
        "card, raw": (PLANS, card, {"scale": "raw"}),
        "card, points": (PLANS, card, {"scale": "points"}),
    },
    "interpret": {
        "machine": (
            PLANS,
            lambda: ExplainableBoostingClassifier(
                interactions=1, outer_bags=1, max_rounds=5, n_jobs=1
            ).fit(X, LABEL),
        )
    },
    "[statsmodels and glum]": {
        "probit": (PLANS, lambda: by_formula("a * b + np.log1p(c)")),
        "glum": (PLANS, lambda: GeneralizedLinearRegressor(family="gamma").fit(X, AMOUNT)),
        "own term": (NONE, lambda: by_formula("a + np.sin(b * c)")),
    },
    "imbalanced-learn": {
        "balanced": (
            PLANS,
            lambda: (
                imblearn().ensemble.BalancedRandomForestClassifier(3, max_depth=3).fit(X, LABEL)
            ),
        )
    },
    "ONNX": {
        "onnx line": (PLANS, lambda: exported(LinearRegression(), AMOUNT)),
        "onnx vote": (PLANS, lambda: exported(ensemble.VotingRegressor(regressors()), AMOUNT)),
        "onnx bag": (
            PLANS,
            lambda: exported(ensemble.BaggingRegressor(n_estimators=3, random_state=0), AMOUNT),
        ),
        "onnx stack": (
            RULES,
            lambda: exported(ensemble.StackingClassifier(classifiers(), cv=2), LABEL),
        ),
        "onnx stack of three": (
            RULES,
            lambda: exported(ensemble.StackingClassifier(classifiers()[:1], cv=2), GRADE),
            {"output": 2},
        ),
        "onnx rest": (PLANS, lambda: exported(OneVsRestClassifier(booster()), LABEL)),
    },
    "torch": {
        "torch line": (PLANS, lambda: module(torch.nn.Linear(3, 1))),
        "torch": (
            PLANS,
            lambda: module(torch.nn.Linear(3, 4), torch.nn.ReLU(), torch.nn.Linear(4, 1)),
        ),
    },
    "skorch": {"skorch line": (PLANS, in_skorch)},
    "PMML": {"pmml": (NONE, in_pmml)},
    "MLflow": {"mlflow": (PLANS, in_mlflow)},
    "[Pipelines]": {
        "scaled": (PLANS, lambda: make_pipeline(StandardScaler(), tree()).fit(X, AMOUNT)),
        "mixed": (NONE, lambda: make_pipeline(PCA(2), tree()).fit(X, AMOUNT)),
    },
    "[`Policy` and `Segments`]": {
        "policy": (
            PLANS,
            lambda: paribus.Policy(
                paribus.Segments({"`1` > 5": LinearRegression().fit(X, AMOUNT)}, target()),
                approve=paribus.Above(6),
                decline={"low": "`0` + `2` < 5"},
            ),
        ),
        "policy of a function": (
            NONE,
            lambda: paribus.Policy(lambda rows: rows[:, 0], approve=paribus.Above(6)),
            {"scale": "value"},
        ),
    },
    "Your own": {
        "function": (NONE, lambda: lambda rows: rows.sum(axis=1)),
        "registered": (PLANS, registered),
    },
}
EACH = {name: case for cases in CASES.values() for name, case in cases.items()}


def test_each_line_of_the_table_has_its_cases():
    manual = (Path(__file__).parents[2] / "docs/models.md").read_text()
    table = re.search(r"^\| Model \|.*?\n\n", manual, re.DOTALL | re.MULTILINE)[0]
    lines = [line.strip("| ").split(" | ") for line in table.strip().splitlines()[2:]]
    for (model, *_, proofs), (start, cases) in zip(lines, CASES.items(), strict=True):
        proved = {case[0] != NONE for case in cases.values()}
        assert model.startswith(start)
        assert proofs not in ("Yes", "No") or proved == {proofs == "Yes"}
        assert not re.search("but|unless|if", proofs) or proved == {True, False}


@pytest.mark.quick("square", "own inverse", "isotonic line", "stack", "onnx vote", "adaboost")
@pytest.mark.parametrize("name", EACH)
def test_a_model_gets_the_proofs_that_the_table_gives_it(name, tmp_path):
    promise, make, *options = EACH[name]
    model = make(tmp_path) if make in (in_mlflow, in_pmml) else make()
    rows = EVERY.astype(int if name == "categories" else float)
    options = {"schema": None if name == "categories" else SCHEMA, **dict(*options)}
    outputs = paribus.probe(model, rows, features=1, **options).to_frame()["prediction"].to_numpy()
    gap = 0.01 * np.ptp(outputs)

    above = paribus.Rule(expect="at-most", limit=float(outputs.max() + gap), name="above")
    below = paribus.Rule(expect="at-least", limit=float(outputs.min() + gap), name="below")
    if outputs.max() + gap > 1 >= outputs.max():
        above = paribus.Rule(expect="at-most", limit=1.0, name="above")
    found = paribus.check(model, rows[:60], [above, below], scope="all", time_limit=1, **options)
    lines = found.to_frame()
    assert lines["status"][0] == ("undecided" if promise == NONE else "passed")
    if promise == NONE:
        return
    assert lines["status"][1] == "failed"
    assert lines["worst"][1] == pytest.approx(gap, rel=1e-3)

    level = float(np.unique(outputs)[-2:].mean() + np.median(outputs)) / 2
    starts = rows[outputs < level][::40]
    want = paribus.Above(level)
    plans = paribus.recourse(model, starts, want=want, max_changes=3, **options).plans()
    cheapest = [np.abs(rows[outputs >= level] - each).sum(axis=1).min() / 8 for each in starts]
    assert promise == RULES or set(plans["guarantee"]) == {"exact"}
    exact = (plans["guarantee"] == "exact").to_numpy()
    np.testing.assert_allclose(plans["cost"][exact], np.array(cheapest)[exact])


def test_a_square_is_followed_on_both_sides_of_zero():
    signed = AMOUNT - np.median(AMOUNT)
    model = TransformedTargetRegressor(
        tree(), func=np.positive, inverse_func=np.square, check_inverse=False
    ).fit(X, signed)
    outputs = model.predict(EVERY).reshape(9, -1)
    rules = [paribus.Rule(0, "never-decreases"), paribus.Rule(expect="at-least", limit=0.0)]
    lines = paribus.check(model, X, rules, scope="all", schema=SCHEMA).to_frame()
    assert lines["status"].tolist() == ["failed", "passed"]
    assert lines["worst"][0] == pytest.approx((np.maximum.accumulate(outputs) - outputs).max())


@pytest.mark.quick("isotonic trees")
@pytest.mark.parametrize("name", ["isotonic trees", "folds of trees", "power", "scaled stack"])
def test_equal_links_let_the_trees_of_two_copies_cancel(name):
    model = EACH[name][1]()
    found = paribus.compare(model, copy.deepcopy(model), X, scope="all", schema=SCHEMA)
    assert found.equivalent
