"""Attributions that do not add up are told, and those that need not are left in peace."""

import warnings

import numpy as np
import pandas as pd
import pytest
import shap
import torch
from lightgbm import LGBMClassifier

import paribus
from paribus import attribute, audit
from paribus.data.rows import as_rows

DRAW = np.random.default_rng(0)
X = DRAW.normal(size=(120, 3))
LEVELS = np.c_[np.arange(120) % 5 + 1, X[:, 0]].astype("float32")
MODEL = LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1).fit(X, X[:, 0] + X[:, 1] > 0)
OTHER = LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1).fit(X, X[:, 0] + X[:, 1] / 3 > 0)


def told(call):
    """The warnings of a call, each of which must be among its result's notes too."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        notes = call().notes
    messages = [str(each.message) for each in caught if each.category is paribus.ParibusWarning]
    assert set(messages) <= set(notes)
    return " ".join(messages)


class Through(torch.nn.Module):
    """The first feature passes through `step`, and the second has this `slope`."""

    def __init__(self, step, slope=1.0):
        super().__init__()
        self.step, self.slope = step, slope

    def forward(self, x):
        return self.step(x[:, 0]) + (self.slope * x[:, 1] if self.slope else 0)


STEPS = {
    "embedding": lambda x: torch.arange(9.0)[x.long().clamp(0, 8)],
    "detach": torch.detach,
    "slight": lambda x: x.round() / 100,
}


@pytest.mark.parametrize("method", ["ig", "gradient", "smoothgrad"])
@pytest.mark.parametrize("step", STEPS)
def test_a_feature_that_no_gradient_reaches_is_named(step, method):
    settings = {"method": method, "background": "zero", "schema": LEVELS}
    assert "gives 0 to 0," in told(lambda: attribute(Through(STEPS[step]), LEVELS[:2], **settings))


def test_a_unit_that_is_off_and_an_unused_feature_are_no_cause_for_doubt():
    model = Through(lambda x: torch.relu(x - 3) ** 2, slope=0)
    assert not told(lambda: attribute(model, LEVELS[:2], method="gradient", schema=LEVELS))


def test_a_module_without_any_gradient_is_refused_or_left_out():
    model = Through(STEPS["embedding"], slope=0)
    with pytest.raises(paribus.InputError, match="can't take the gradient"):
        attribute(model, LEVELS[:2], method="ig")
    notes = audit(model, LEVELS, background="zero", sample=3).notes
    assert any(note.startswith("Left out ig, gradient, smoothgrad") for note in notes)


def test_the_gradient_is_taken_at_a_level_and_not_at_its_code():
    schema = paribus.Schema.infer(LEVELS).edit(0, kind="categorical", levels=[1, 2, 3, 4, 5])
    found = attribute(Through(torch.square), LEVELS[:5], method="gradient", schema=schema)
    np.testing.assert_allclose(found.values[:, 0], 2 * LEVELS[:5, 0])


@pytest.mark.slow
def test_too_few_steps_are_told_also_when_the_result_is_brought_to_an_audit():
    model, settings = Through(lambda x: torch.tanh(5 * x)), {"method": "ig", "background": "zero"}
    assert not told(lambda: attribute(model, LEVELS[:9], **settings))
    with pytest.warns(paribus.ParibusWarning, match="more steps"):
        rough = attribute(model, LEVELS, steps=2, **settings)
    assert "more steps" in told(lambda: audit(model, LEVELS, attributions={"rough": rough}))


def explanation(found):
    return shap.Explanation(found.values, base_values=np.zeros(len(X)))


@pytest.mark.slow
@pytest.mark.parametrize("form", [lambda found: found, explanation, lambda found: found.values])
@pytest.mark.parametrize(
    ("model", "settings", "suspicion"),
    [
        (MODEL, {}, ""),
        (OTHER, {}, "another model"),
        (MODEL, {"scale": "raw"}, "adds up to the raw score of class True"),
        (MODEL, {"background": "minimum"}, "another baseline"),
    ],
)
def test_brought_attributions_of_something_else(form, model, settings, suspicion):
    given = form(attribute(model, X, method="tree_shap", **{"background": X[:9]} | settings))
    said = told(lambda: audit(MODEL, X, attributions={"mine": given}, background=X[:9]))
    assert suspicion in said if suspicion else not said


def test_an_array_of_the_other_class():
    given = {"mine": attribute(MODEL, X, method="tree_shap", output=False).values}
    assert "of class False" in told(lambda: audit(MODEL, X, attributions=given))


def test_what_need_not_add_up_is_not_doubted():
    lime, shares = (attribute(MODEL, X, method=method) for method in ("lime", "tree_shap"))
    given = {"lime": lime, "slopes": lime.values, "sizes": np.abs(shares.values), "noise": X[::-1]}
    assert not told(lambda: audit(MODEL, X, attributions=given | {"shares": shares.values}))


def test_a_method_of_ones_own_that_explains_the_raw_score():
    def contributions(predict, rows, background):
        return MODEL.predict(rows, pred_contrib=True)[:, :-1]

    assert "the raw score" in told(lambda: attribute(MODEL, X, method=contributions))


NET = torch.nn.Linear(3, 1)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (shap.KernelExplainer, "KernelExplainer"),
        (lambda rows: rows, "takes other arguments"),
        (lambda *_: 1 / 0, "ZeroDivisionError"),
        (lambda *_: None, "one number per cell"),
        (lambda *_: {"a": 1}, "one number per cell"),
    ],
)
def test_what_is_no_method_is_refused(method, message):
    for methods in (method, [method]):
        with pytest.raises(paribus.InputError, match=message):
            audit(NET, X, methods=methods)


@pytest.mark.slow
@pytest.mark.parametrize("width", [1, 2, 5])
def test_features_that_are_alike_seldom_give_the_constant_a_verdict(width):
    verdicts = []
    for seed in range(20):
        rows = np.random.default_rng(seed).normal(size=(60, width + 1))
        marks = np.random.default_rng(seed + 99).random(60 * width) < 0.25
        task = paribus.Task("coin", lambda _, m=marks: ~m, lambda _, m=marks: m)
        settings = {"methods": [], "tasks": task, "features": range(width), "rng": seed}
        scored = audit(lambda x: x.sum(axis=1), rows, schema=np.tile(rows, (2, 1)), **settings)
        line = scored.to_frame().query("method == 'constant'").iloc[0]
        assert width > 1 or line.auc == 0.5
        verdicts.append(line.verdict)
    assert verdicts.count("inconclusive") >= 18


def test_a_twin_keeps_its_rows_id_and_notes():
    frame = pd.DataFrame(X, [f"K{at}" for at in range(len(X))], list("abc"))
    labelled = as_rows(X[[7]])
    labelled.labels, labelled.notes = pd.Index(["K7"]), ("As read.",)
    for x, table in ((frame.iloc[7], frame), (frame.iloc[[7]], frame), (labelled, X)):
        feature = "a" if table is frame else 0
        twin = paribus.forge(MODEL, x, feature, background=table[:20], attribution=1)
        assert twin.to_frame()["id"][0] == "K7"
    assert "As read." in twin.notes
