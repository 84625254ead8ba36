"""Comparing every `exact` and `bounded` answer for a drawn model with the model's own predictions.

The model is asked at random points, at the values of other rows, and at every point of Paribus's
own curves. Those last ones only say where to look: all the figures come from `predict`.
"""

import importlib
import warnings
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from differential.case import RefusedError, pick
from scipy import sparse

import paribus

_RANDOM_POINTS = 12


def draws():
    """Every family of models, by name."""
    modules = sorted(path.stem for path in Path(__file__).parent.glob("draws_*.py"))
    found = [importlib.import_module(f"differential.{name}").DRAWS for name in modules]
    return {name: draw for each in found for name, draw in each.items()}


def run(name, seed, comparison):
    """One draw of a family. A failure names the settings, and repeats with the same seed."""
    rng = np.random.default_rng([zlib.crc32(name.encode()), seed])
    with warnings.catch_warnings(action="ignore"):
        case, tally = None, Counter()
        while case is None:
            try:
                case = draws()[name](rng)
            except RefusedError:
                tally["refused"] += 1
                assert tally["refused"] < 100, f"{name} can't draw a model"
        try:
            return tally + comparison(case, rng)
        except Exception as error:
            if isinstance(error, paribus.ModelError) and not case.exact:
                return tally + Counter(refused=1)  # Such as a logarithm, moved to a negative.
            error.add_note(f"{name}, seed {seed}: {case.settings}")
            raise


def compare(case, rng, rows=24):
    """The number of (row, feature) pairs with each guarantee. Raises if one is wrong."""
    X = _take(case.X, rng.permutation(case.X.shape[0])[:rows])
    kept, own = X.copy(), columns(case.predict(X.copy()))
    options = {"radius": pick(rng, 0.02, 0.3, 3), "schema": case.X, "n_jobs": 1} | case.options
    found = paribus.probe(case.model, X, **options)
    table = found.to_frame()
    assert _same(X, kept), "the rows were changed"
    assert np.array_equal(own, columns(case.predict(X.copy()))), "the model was changed"
    table = table[table["verdict"] != "missing"]
    assert not case.exact or set(table["guarantee"]) <= {"exact"}, found.notes
    assert not any("self-check" in note for note in found.notes) or not case.exact, found.notes
    follows, hints = _followed(found, own, options), _hints(found)
    for feature, lines in table[table["guarantee"] != "sampled"].groupby("feature", sort=False):

        def ask(row, x, feature=feature):
            scores = columns(case.predict(moved(X, row, feature, x)))
            return scores[np.arange(len(row)), follows[row]]

        predictions = own[lines["row"], follows[lines["row"]]]
        if found.schema[feature].kind == "categorical":
            slow = _over_levels(lines, found.schema[feature].levels, ask, predictions)
        else:
            points = _points(lines, column(case.X, feature), found.schema[feature], rng)
            row, x = map(np.append, points, hints.get(feature, ([], [])))
            amounts = ~np.isin(x, found.schema[feature].special)
            slow = _over_numbers(lines, row[amounts], x[amounts], ask)
        _assert_close(lines, slow.assign(prediction=predictions), case.epsilon, np.abs(own).max())
    return Counter(table["guarantee"].tolist()) + Counter(models=1)


def _assert_close(lines, slow, epsilon, size):
    size = max(1, size, slow.abs().max().max())
    allowed = max(1e-9, min(200 * epsilon, 8 * max(epsilon, 1e-4))) * size
    for name, values in slow.items():
        errors = np.abs(lines[name].to_numpy() - values.to_numpy())
        errors -= lines["error_bound"].to_numpy() * (name != "prediction")
        at = int(np.argmax(np.nan_to_num(errors, nan=np.inf)))
        told = f"{name} is {values.iloc[at]!r} by the model, in {lines.iloc[at].to_dict()}"
        assert errors[at] <= allowed * (1 + (name in ("rise", "fall"))), told


def _followed(found, own, options):
    if "predicted class" in found.output:
        return own.argmax(axis=1)
    chosen = options.get("output") if own.shape[1] > 1 else None
    return np.full(len(own), -1 if chosen is None else chosen)


def _hints(found):
    """By feature, the rows and values of all curves' points, and of the floats just before them."""
    solver, hints = found._context, {}
    for curves in solver.curves():
        for at in np.unique(curves.axis):
            axis, chosen = solver.neighbourhoods.axes[at], curves.axis[curves.owner] == at
            if axis.ordered:
                row, x = curves.row[curves.owner][chosen], axis.lattice.nearest(curves.x[chosen])
                both = np.tile(row, 2), np.append(x, axis.lattice.before(x))
                hints[axis.name] = tuple(map(np.append, hints.get(axis.name, ([], [])), both))
    return hints


def _points(lines, values, feature, rng):
    left, right, value = (lines[[name]].to_numpy() for name in ("left", "right", "value"))
    shape = len(lines), _RANDOM_POINTS
    drawn = left + (right - left) * rng.random(shape)
    seen = rng.choice(values[~np.isnan(values)], shape)
    x = np.hstack([left, right, value, 0 * value, drawn, seen])
    x = np.rint(x) if feature.kind == "integer" else x
    if values.dtype.kind == "f":
        x = x.astype(values.dtype).astype(np.float64)
    return lines["row"].to_numpy().repeat(x.shape[1]), x.ravel()


def _over_numbers(lines, row, x, ask):
    points = pd.DataFrame({"row": row.astype(int), "x": x}).merge(lines[["row", "left", "right"]])
    points = points.query("left <= x <= right").drop_duplicates().sort_values(["row", "x"])
    y = pd.Series(ask(points["row"].to_numpy(), points["x"].to_numpy()), points["row"].to_numpy())
    curves = y.groupby(level=0)
    rise, fall = y - curves.cummin(), curves.cummax() - y
    figures = {"lowest": curves.min(), "highest": curves.max()}
    return pd.DataFrame(
        figures | {"rise": rise.groupby(level=0).max(), "fall": fall.groupby(level=0).max()}
    )


def _over_levels(lines, levels, ask, predictions):
    y = ask(lines["row"].to_numpy().repeat(len(levels)), list(levels) * len(lines))
    y = np.column_stack([y.reshape(len(lines), -1), predictions])
    return pd.DataFrame({"lowest": y.min(axis=1), "highest": y.max(axis=1)})


def _take(X, rows):
    return X.iloc[rows].reset_index(drop=True) if isinstance(X, pd.DataFrame) else X[rows]


def column(X, feature):
    if not isinstance(X, pd.DataFrame):
        return (X.toarray() if sparse.issparse(X) else X)[:, feature]
    dtype = np.dtype(getattr(X[feature].dtype, "numpy_dtype", X[feature].dtype))
    return X[feature].to_numpy(dtype if dtype.kind == "f" else np.float64, na_value=np.nan)


def moved(X, rows, feature, values):
    changed = _take(X, rows)
    if isinstance(X, pd.DataFrame):
        changed[feature] = pd.Series(list(values)).astype(X[feature].dtype)
        return changed
    changed = changed.toarray() if sparse.issparse(X) else changed
    changed[:, feature] = values
    return type(X)(changed) if sparse.issparse(X) else changed


def _same(a, b):
    if isinstance(a, pd.DataFrame):
        return a.equals(b)
    a, b = (each.toarray() if sparse.issparse(each) else each for each in (a, b))
    return np.array_equal(a, b, equal_nan=True)


def columns(scores):
    return np.asarray(scores, dtype=np.float64).reshape(len(scores), -1)
