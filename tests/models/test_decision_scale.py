"""The scale "decision", against each model's own `predict`."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from made import to_onnx
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier, OutputCodeClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import paribus

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
X = RNG.uniform(0, 8, (300, 3))
AMOUNT = X @ [0.5, -0.3, 0.1] + np.sin(X[:, 1]) + RNG.normal(size=len(X)) / 2
LABEL = (np.median(AMOUNT) < AMOUNT).astype(int)
GRADE = np.digitize(AMOUNT, np.quantile(AMOUNT, [0.3, 0.7]))
SCHEMA = paribus.Schema(paribus.Feature(at, "continuous", low=0, high=8, span=8) for at in range(3))
WHOLE = paribus.Schema(paribus.Feature(at, "integer", low=0, high=8, span=8) for at in range(3))
EVERY = np.array(list(itertools.product(range(9), repeat=3)), dtype=float)


def lightgbm(**settings):
    return LGBMClassifier(n_estimators=8, num_leaves=5, learning_rate=0.4, verbose=-1, **settings)


def mlp(activation):
    return MLPClassifier([6], activation, solver="lbfgs", max_iter=60, random_state=0)


def isotonic(model):
    return CalibratedClassifierCV(model, method="isotonic", cv=2, ensemble=False)


def behind(model, threshold, **settings):
    return FixedThresholdClassifier(model, threshold=threshold, **settings)


TREES = {
    "lightgbm": (lightgbm, LABEL),
    "three classes": (lightgbm, GRADE),
    "words": (lightgbm, np.array(["low", "mid", "top"])[GRADE]),
    "xgboost": (lambda: XGBClassifier(n_estimators=6, max_depth=2), LABEL),
    "catboost": (
        lambda: CatBoostClassifier(6, depth=2, verbose=0, allow_writing_files=False),
        LABEL,
    ),
    "tied votes": (lambda: ensemble.RandomForestClassifier(2, random_state=0), LABEL),
    "tied classes": (lambda: ensemble.RandomForestClassifier(3, random_state=0), GRADE),
    "threshold": (lambda: behind(isotonic(lightgbm()), 0.3), LABEL),
    "threshold on the first": (lambda: behind(lightgbm(), 0.8, pos_label=0), LABEL),
}
SMOOTH = {
    "logistic": (lambda: make_pipeline(StandardScaler(), LogisticRegression()), LABEL),
    "softmax": (LogisticRegression, GRADE),
    "ridge": (RidgeClassifier, LABEL),
    "ridge of three": (RidgeClassifier, GRADE),
    "cut-off": (lambda: behind(LogisticRegression(), 0.8), LABEL),
    "isotonic line": (lambda: isotonic(LogisticRegression()), LABEL),
    "relu": (lambda: mlp("relu"), LABEL),
    "relu of three": (lambda: mlp("relu"), GRADE),
    "tanh": (lambda: mlp("tanh"), LABEL),
    "linear leaves": (lambda: lightgbm(linear_tree=True), LABEL),
}


def along(rows, at, values):
    moved = np.repeat(rows, len(values), axis=0)
    moved[:, at] = np.tile(values, len(rows))
    return moved


@pytest.mark.quick("tied votes", "relu of three")
@pytest.mark.parametrize("name", [*TREES, *SMOOTH])
def test_a_decision_is_exact_along_a_line_and_is_that_of_predict(name):
    make, y = (TREES | SMOOTH)[name]
    model, rows, grid = make().fit(X, y), X[:25], np.linspace(0, 8, 2001)
    for output in (None, model.classes_[0]):
        options = {"scale": "decision", "output": output, "schema": SCHEMA, "delta": 8}
        found = paribus.probe(model, rows, **options)
        lines = found.to_frame()
        assert set(lines["guarantee"]) == {"exact"}, found.notes
        own = np.full(len(rows), model.classes_[1] if output is None else output)
        own = model.predict(rows) if output is None and len(model.classes_) > 2 else own
        for at in range(3):
            gives = model.predict(along(rows, at, grid)).reshape(len(rows), -1) == own[:, None]
            line, is_above = lines[lines["feature"] == at], grid > rows[:, [at]]
            np.testing.assert_array_equal(line["prediction"], model.predict(rows) == own)
            assert (line["lowest"] <= gives.min(axis=1)).all()
            assert (line["highest"] >= gives.max(axis=1)).all()
            above, below = (np.mean(gives, axis=1, where=side) for side in (is_above, ~is_above))
            roomy = np.abs(rows[:, at] - 4) < 3.5
            np.testing.assert_allclose(line["trend"][roomy], (above - below)[roomy], atol=0.02)
        for line in lines[lines["highest"] > lines["lowest"]].head(5).itertuples():
            given = model.predict(found.witness(line.row, line.feature).inputs) == own[line.row]
            assert given[0] != given[1]


@pytest.mark.quick("threshold")
@pytest.mark.parametrize(
    "name",
    [
        "lightgbm",
        "three classes",
        "threshold",
        "logistic",
        "softmax",
        "tied votes",
        "isotonic line",
    ],
)
def test_rules_about_decisions_agree_with_every_input(name):
    make, y = (TREES | SMOOTH)[name]
    model = make().fit(X, y)
    gives = (model.predict(EVERY) == 1).reshape(9, 9, 9).astype(int)
    ways = {"never-decreases": 1, "never-increases": -1}
    for at, (expect, sign) in itertools.product(range(3), ways.items()):
        rule = paribus.Rule(at, expect, scale="decision", output=1, scope="all")
        status = paribus.check(model, EVERY[::97], rule, schema=WHOLE).to_frame()["status"].item()
        assert status == ("failed" if (sign * np.diff(gives, axis=at) < 0).any() else "passed")


def test_a_feature_can_move_the_score_and_no_decision():
    rows = np.column_stack([np.tile([0.0, 8.0], 100), np.repeat([0.0, 1.0], 100), np.zeros(200)])
    y = (rows[:, 0] > 4) ^ ((np.arange(200) % 10 < 2) & (rows[:, 1] == 1))
    model = DecisionTreeClassifier().fit(rows, y)
    rules = [
        paribus.Rule(1, "flat", name="score", scope="all"),
        paribus.Rule(1, "flat", name="decision", scope="all", scale="decision"),
    ]
    lines = paribus.check(model, rows, rules, schema=WHOLE).to_frame()
    assert lines["status"].tolist() == ["failed", "passed"]
    assert lines["output"][1] == "decision for class True"


def test_each_of_several_labels_is_decided_by_itself():
    model = OneVsRestClassifier(LogisticRegression()).fit(X, np.column_stack([LABEL, GRADE == 2]))
    for label in (0, 1):
        lines = paribus.probe(model, X, features=0, scale="decision", output=label).to_frame()
        np.testing.assert_array_equal(lines["prediction"], model.predict(X)[:, label])


def test_a_model_without_predict_decides_by_its_highest_score():
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.ReLU(), torch.nn.Linear(4, 3))
    rows = (X - 4).astype(np.float32)
    found = paribus.probe(paribus.Model(module, "logits"), rows, scale="decision", output=2)
    lines = found.to_frame()
    assert set(lines["guarantee"]) == {"exact"}
    own = module(torch.tensor(rows)).argmax(dim=1).numpy() == 2
    np.testing.assert_array_equal(lines["prediction"][lines["feature"] == 0], own)


def test_an_onnx_classifier_is_decided_as_its_source_is():
    model = ensemble.GradientBoostingClassifier(n_estimators=5).fit(X, GRADE)
    rows = X.astype(np.float32)
    options = {"scale": "decision", "output": 1, "radius": 0.3}
    found = paribus.probe(to_onnx(model, rows[:1]), rows, **options).to_frame()
    own = paribus.probe(model, rows, **options).to_frame()
    columns = ["prediction", "lowest", "highest", "guarantee"]
    pd.testing.assert_frame_equal(found[columns], own[columns])


class Strict:
    """Its `predict` has a cut-off that nothing declares."""

    def predict_proba(self, rows):
        return np.column_stack([1 - rows[:, 0] / 8, rows[:, 0] / 8])

    def predict(self, rows):
        return (rows[:, 0] >= 6).astype(int)


def test_a_models_own_predict_has_the_last_word():
    rows = EVERY[EVERY[:, 0] == 5]
    found = paribus.recourse(Strict(), rows, want=1, scale="decision", schema=WHOLE)
    assert set(found.best()["new_value"]) == {6}


def decide(rows):
    return np.where(rows[:, 0] >= 6, "yes", np.where(rows[:, 1] > 7, "maybe", "no"))


def test_a_function_of_labels_is_a_classifier_of_decisions():
    found = paribus.probe(decide, EVERY, output="yes", schema=WHOLE, delta=1)
    assert found.output == "decision for class 'yes'"
    lines = found.to_frame()
    moves = lines["highest"] > lines["lowest"]
    assert set(zip(lines["feature"][moves], lines["value"][moves], strict=True)) == {(0, 5), (0, 6)}
    refused = EVERY[:8]  # All get one label, so the other is known only as what is wanted.
    assert set(paribus.recourse(decide, refused, want="yes", schema=WHOLE).best()["new_value"]) == {
        6
    }
    with pytest.raises(paribus.InputError, match="has no probability scale"):
        paribus.probe(decide, EVERY, scale="probability")
    with pytest.raises(paribus.InputError, match="'yes'"):
        paribus.probe(decide, EVERY, output="yse")


def test_truth_values_are_labels_and_whole_numbers_are_on_request():
    assert paribus.probe(lambda rows: rows[:, 0] > 4, X).output == "decision for class True"

    def grade(rows):
        return (rows[:, 0] // 3).astype(int)

    assert paribus.probe(grade, X).output == "prediction"
    lines = paribus.probe(grade, X, features=0, scale="decision", output=1).to_frame()
    np.testing.assert_array_equal(lines["prediction"], grade(X) == 1)
    assert paribus.check(grade, EVERY, paribus.Rule(1, "flat", scale="decision", output=1)).passed
    with pytest.raises(paribus.InputError, match=r"paribus\.Policy"):
        paribus.probe(lambda rows: rows[:, 0], X, scale="decision")


def test_a_function_of_texts_may_return_labels():
    def judge(texts):
        return ["hire" if "he " in f"{text} "[:3] else "reject" for text in texts]

    swap = paribus.Swap("gender", ["he", "she"])
    found = paribus.probe(judge, ["he codes", "she codes"], features=swap, output="hire")
    assert found.to_frame()[["lowest", "highest"]].to_numpy().tolist() == [[0, 1], [0, 1]]


def test_an_estimator_without_scores_has_the_decision_alone():
    model = OutputCodeClassifier(LogisticRegression(), random_state=0).fit(X, GRADE)
    lines = paribus.probe(model, X, features=0, output=2).to_frame()
    np.testing.assert_array_equal(lines["prediction"], model.predict(X) == 2)


def test_labels_that_are_drawn_at_random_are_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(paribus.ModelError, match="answers differently"):
        paribus.probe(lambda rows: rng.choice(["no", "yes"], len(rows)), X)
