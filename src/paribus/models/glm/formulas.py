"""The terms that patsy or formulaic have made of a formula."""

import ast
import builtins
import re
from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np

from paribus.core.arrays import Name
from paribus.models.estimator import is_own
from paribus.models.glm.design import DesignTerm, Factor, Spline
from paribus.models.glm.factors import Scope, factor_of, options_of

Fitted = tuple[float, float] | Spline | None


def terms_of(spec: Any, columns: Collection[Name] | None) -> tuple[DesignTerm, ...]:
    """`columns` are those of the training data, which hide any other thing of their name."""
    if hasattr(spec, "factor_infos"):
        columns = _patsy_columns(spec) if columns is None else columns
        return tuple(
            DesignTerm(
                tuple(_patsy_factor(spec.factor_infos[each], columns) for each in term.factors),
                range(span.start, span.stop),
            )
            for term, span in spec.term_slices.items()
        )
    columns = _formulaic_columns(spec) if columns is None else columns
    terms, start = [], 0
    for term, _, names in spec.structure:
        factors = (_formulaic_factor(spec, each.expr, columns) for each in term.factors)
        terms.append(DesignTerm(tuple(factors), range(start, start + len(names))))
        start += len(names)
    return tuple(terms)


def _knots(values: Any) -> tuple[float, ...]:
    return tuple(np.unique(np.asarray(values, np.float64)).tolist())


def _patsy_columns(spec: Any) -> list[Name]:
    """For a model that has dropped its data: the names that its environment lacks."""
    found: list[Name] = []
    for info in spec.factor_infos.values():
        for node in ast.walk(ast.parse(info.factor.code)):
            match node:
                case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
                    found.append(name)
                case ast.Name(id=name) if name not in info.state["eval_env"].namespace:
                    found += [] if hasattr(builtins, name) else [name]
    return list(dict.fromkeys(found))


def _formulaic_columns(spec: Any) -> list[Name]:
    """It records where it found each name, but not one that is in backticks."""
    factors = [factor for term, *_ in spec.structure for factor in term.factors]
    plain = [each.expr for each in factors if each.eval_method.value == "lookup"]
    quoted = [name for each in factors for name in re.findall("`([^`]*)`", each.expr)]
    found = (str(name).partition(".")[0] for name in spec.variables_by_source.get("data", ()))
    return list(dict.fromkeys([*plain, *quoted, *sorted(found)]))


def _patsy_factor(info: Any, columns: Collection[Name]) -> Factor:
    """Its `eval_code` calls an object in `transforms` in place of each stateful transform."""
    state = info.state
    namespace = state["eval_env"].namespace
    scope = Scope(columns, namespace.get, partial(_patsy_fitted, state["transforms"]))
    levels = tuple(info.categories) if info.type == "categorical" else None
    return factor_of(state["eval_code"], levels, scope, info.factor.code)


def _patsy_fitted(transforms: dict[str, Any], call: ast.Call, _: str) -> Fitted:
    match call.func:
        case ast.Attribute(value=ast.Name(id=name), attr="transform") if name in transforms:
            fitted, options = transforms[name], options_of(call)
        case _:
            return None
    if is_own(fitted, "patsy", ("BS",)):
        return Spline("", _knots(fitted._all_knots), fitted._degree, "flat")
    if is_own(fitted, "patsy", ("CR",)):
        return Spline("", _knots(fitted._all_knots), 3, "straight")
    if is_own(fitted, "patsy", ("Center",)) and np.size(fitted._sum) == 1:
        return float(np.ravel(fitted._sum)[0] / fitted._count), 1.0
    if is_own(fitted, "patsy", ("Standardize",)) and len(call.args) == 1 and not options:
        spread = np.sqrt(fitted.current_M2 / fitted.current_n)
        return float(np.ravel(fitted.current_mean)[0]), float(np.ravel(spread)[0])
    return None


def _formulaic_factor(spec: Any, code: str, columns: Collection[Name]) -> Factor:
    """At prediction, neither library hands formulaic the user's own names."""
    from formulaic.transforms import TRANSFORMS

    _, state = spec.encoder_state.get(code, (None, {}))
    levels = tuple(state["categories"]) if "categories" in state else None
    scope = Scope(columns, TRANSFORMS.get, partial(_formulaic_fitted, spec.transform_state))
    return factor_of(code, levels, scope, code)


def _formulaic_fitted(states: dict[str, Any], call: ast.Call, code: str) -> Fitted:
    name, state = getattr(call.func, "id", ""), states.get(code)
    if not state:
        return None
    if name in ("center", "scale", "standardize"):
        shift, scale = state["center"], state["scale"]
        if np.size(shift) == np.size(scale) == 1:
            return float(0 if shift is None else shift), float(1 if scale is None else scale)
    if name == "poly" and len(state.get("alpha") or ()):
        middle, spread = state["alpha"][0], np.sqrt(state["norms2"][1] / state["norms2"][0])
        ends = _knots([middle - spread, middle + spread])
        return Spline("", ends, len(state["alpha"]), "continued")
    beyond = options_of(call).get("extrapolation", "raise" if name == "bs" else "extend")
    if name not in ("bs", "cr", "cs") or beyond not in ("raise", "clip", "extend"):
        return None
    knots = state["knots"]
    if name != "bs":
        return Spline("", _knots(knots), 3, "straight" if beyond == "extend" else "flat")
    degree = options_of(call).get("degree", 3)
    if len(call.args) > 2 or not isinstance(degree, int):
        return None
    return Spline("", _knots(knots), degree, "continued" if beyond == "extend" else "flat")
