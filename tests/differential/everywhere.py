"""Comparing the answer to a drawn rule about all inputs with the model's own predictions.

The model is asked about scrambled rows, whose columns are drawn apart from each other. None may
break the rule by more than the `bound`, and a witness must break it by `worst`.
"""

from collections import Counter

import numpy as np
import pandas as pd
from differential import harness
from differential.case import pick
from scipy import sparse

import paribus

_INPUTS = 1_500
_SIGNS = {"never-increases": [1], "never-decreases": [-1], "flat": [1, -1]}


def compare(case, rng, time_limit=0.3):
    """The status and the guarantee of each of two rules. Raises if one is wrong."""
    options = {key: each for key, each in case.options.items() if key != "radius"}
    width = harness.columns(case.predict(case.X.copy())).shape[1]
    if width > 1 and options.get("output") is None:
        options["output"] = width - 1
    column = options["output"] if width > 1 else -1

    def predict(X):
        return harness.columns(case.predict(X))[:, column]

    inputs, tally = _scrambled(case.X, rng), Counter()
    outputs = predict(inputs.copy())
    size = max(1, np.abs(outputs).max())
    allowed = 2 * max(1e-9, min(200 * case.epsilon, 8 * max(case.epsilon, 1e-4))) * size
    for rule, seen in (_limit(outputs, rng), _move(inputs, outputs, predict, rng)):
        report = paribus.check(case.model, case.X, rule, time_limit=time_limit, **options)
        line = report.to_frame().iloc[0]
        told = f"{seen!r} by the model, in {line.to_dict()}"
        assert not seen > line["bound"] + allowed, told
        assert line["status"] != "passed" or seen <= rule.tolerance + allowed, told
        assert not any("self-check" in note for note in report.notes) or not case.exact, told
        if line["status"] == "failed":
            own = predict(report.witness(rule.name).inputs)
            found = abs(own[-1] - (rule.limit if rule.feature is None else own[0]))
            assert abs(found - line["worst"]) <= allowed, told
        tally += Counter([line["status"], line["guarantee"]])
    return tally + Counter(models=1)


def _scrambled(X, rng):
    if isinstance(X, pd.DataFrame):
        drawn = {name: X[name].array[rng.integers(len(X), size=_INPUTS)] for name in X}
        return pd.DataFrame(drawn).astype(X.dtypes)
    values = X.toarray() if sparse.issparse(X) else X
    drawn = np.take_along_axis(values, rng.integers(len(values), size=(_INPUTS, X.shape[1])), 0)
    return type(X)(drawn) if sparse.issparse(X) else drawn


def _may_be_probabilities(outputs):
    return ((outputs > -1e-6) & (outputs < 1 + 1e-6)).all()


def _limit(outputs, rng):
    sign = pick(rng, 1, -1)
    limit = sign * ((sign * outputs).max() + pick(rng, -0.1, 0.001, 1) * np.ptp(outputs))
    limit = np.clip(limit, 0, 1) if _may_be_probabilities(outputs) else limit
    expect = "at-most" if sign > 0 else "at-least"
    rule = paribus.Rule(expect=expect, limit=float(limit), scope="all")
    return rule, (sign * (outputs - limit)).max()


def _move(inputs, outputs, predict, rng):
    is_frame = isinstance(inputs, pd.DataFrame)
    feature = pick(rng, *(inputs.columns if is_frame else range(inputs.shape[1])))
    is_level = is_frame and not pd.api.types.is_numeric_dtype(inputs[feature])
    expect = "flat" if is_level else pick(rng, *_SIGNS)
    before = inputs[feature].array if is_level else harness.column(inputs, feature)
    after = before[rng.permutation(_INPUTS)]
    change = predict(harness.moved(inputs, np.arange(_INPUTS), feature, after)) - outputs
    if not is_level:
        change = np.nan_to_num(change * np.sign(after - before))
    seen = max((sign * change).max() for sign in _SIGNS[expect])
    tolerance = float(max(seen, 0) * pick(rng, 0, 0.9, 1.01, 3))
    tolerance = min(tolerance, 1) if _may_be_probabilities(outputs) else tolerance
    return paribus.Rule(feature, expect, tolerance=tolerance, scope="all"), seen
