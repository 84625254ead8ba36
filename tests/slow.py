"""The slow, obvious answers, which use nothing but the model's own predictions."""

import itertools
import math

import numpy as np
import pandas as pd

import paribus

FIGURES = ["lowest", "highest", "rise", "fall", "trend"]


def moved(X, rows, feature, values):
    if isinstance(X, np.ndarray):
        changed = X[rows]
        changed[:, feature] = values
        return changed
    changed = X.iloc[rows].reset_index(drop=True)
    changed[feature] = pd.Series(list(values)).astype(X[feature].dtype)
    return changed


def figures(x, y, value, integer):
    """From the output at ascending points, of which `value` is one."""
    own = y[x == value][0]

    def mean(side):
        if side.sum() < 2:
            return own
        if integer:
            return y[side & (x != value)].mean()
        return np.trapezoid(y[side], x[side]) / np.ptp(x[side])

    rise, fall = (y - np.minimum.accumulate(y)).max(), (np.maximum.accumulate(y) - y).max()
    return np.array([y.min(), y.max(), rise, fall, mean(x >= value) - mean(x <= value)])


def _points(line, column, integer, grid):
    if integer:
        return np.arange(line.left, line.right + 1)
    seen = np.unique(column)
    seen = np.concatenate([seen, seen[1:] / 2 + seen[:-1] / 2])
    x = np.concatenate([np.linspace(line.left, line.right, grid), [line.value], seen])
    x = x.astype(np.float32 if column.dtype == np.float32 else np.float64).astype(np.float64)
    return np.unique(x[(line.left <= x) & (x <= line.right)])


def _hunt_steps(ask, row, x, y, dtype):
    """Halve every gap over which the output changes, until each step is pinned down."""
    for _ in range(26):
        gaps = np.flatnonzero((row[1:] == row[:-1]) & (np.abs(np.diff(y)) > 1e-13))
        middle = (x[gaps] / 2 + x[gaps + 1] / 2).astype(dtype)
        if not len(gaps):
            break
        y = np.insert(y, gaps + 1, ask(row[gaps], middle))
        row, x = np.insert(row, gaps + 1, row[gaps]), np.insert(x, gaps + 1, middle)
    return row, x, y


def assert_exact(model, predict, X, *, rows=6, steps=True, rounding=1e-9, near=2e-3, **options):
    """`predict` gives one column per output. For a model of `steps` the figures must be equal.
    For any other they must contain those of a dense grid, and come `near` them."""
    some = X[:rows]
    found = paribus.probe(model, some, schema=X, engine="exact", **{"radius": 0.2} | options)
    table, own = found.to_frame(), _columns(predict(some))
    follows = own.argmax(axis=1) if "predicted class" in found.output else np.full(len(some), -1)
    rounding *= max(1, np.abs(own).max())
    assert set(table["guarantee"]) == {"exact"}
    for feature, lines in table[table["verdict"] != "missing"].groupby("feature", sort=False):

        def ask(row, x, feature=feature):
            return _columns(predict(moved(X, row, feature, x)))[np.arange(len(x)), follows[row]]

        if found.schema[feature].kind == "categorical":
            _assert_levels(lines, found.schema[feature].levels, ask, rounding)
            continue
        column = X[:, feature] if isinstance(X, np.ndarray) else X[feature].dropna().to_numpy()
        integer = found.schema[feature].kind == "integer"
        parts = [
            _points(line, column, integer, 200 if steps else 1_500) for line in lines.itertuples()
        ]
        row, x = lines["row"].to_numpy().repeat(list(map(len, parts))), np.concatenate(parts)
        y = ask(row, x)
        if steps and not integer:
            row, x, y = _hunt_steps(ask, row, x, y, column.dtype)
        for line in lines.itertuples():
            slow = figures(x[row == line.row], y[row == line.row], line.value, integer)
            fast = np.array([getattr(line, name) for name in FIGURES])
            excess, size = (fast - slow)[:4] * [-1, 1, 1, 1], slow[1] - slow[0]
            slack = 2 * rounding + (0 if steps or integer else near * size)
            assert excess.min() >= -2 * rounding, (line, slow)
            assert excess.max() <= slack, (line, slow)
            assert abs(fast[4] - slow[4]) <= slack + 1e-5 * size, (line, slow)
        if steps:  # The curve has both ends of each step: a threshold, and the float before it.
            first = int(lines["row"].iloc[0])
            curve = found.curve(first, feature)
            replayed = ask(np.full(len(curve), first), curve["value"].to_numpy())
            np.testing.assert_allclose(curve["prediction"], replayed, rtol=0, atol=2 * rounding)
    return found


def _assert_levels(lines, levels, ask, rounding):
    y = ask(lines["row"].to_numpy().repeat(len(levels)), list(levels) * len(lines))
    y = np.column_stack([y.reshape(len(lines), -1), lines["prediction"]])
    np.testing.assert_allclose(lines["lowest"], y.min(axis=1), rtol=0, atol=2 * rounding)
    np.testing.assert_allclose(lines["highest"], y.max(axis=1), rtol=0, atol=2 * rounding)


def _columns(scores):
    return np.asarray(scores, dtype=np.float64).reshape(len(scores), -1)


def shapley(predict, x, background):
    """The interventional Shapley values of one row, by their definition. Frames in."""
    names, values = list(background), np.zeros(background.shape[1])
    worth = {}
    for present in itertools.product([False, True], repeat=len(names)):
        mixed = background.reset_index(drop=True)
        for name in itertools.compress(names, present):
            mixed[name] = x[name].repeat(len(mixed)).reset_index(drop=True)
        worth[present] = np.mean(predict(mixed))
    for present, without in worth.items():
        for at in np.flatnonzero(~np.array(present)):
            weight = 1 / (len(names) * math.comb(len(names) - 1, sum(present)))
            values[at] += weight * (worth[(*present[:at], True, *present[at + 1 :])] - without)
    return values
