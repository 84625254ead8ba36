"""category_encoders' steps. The library is optional, and is never imported here."""

from collections.abc import Iterable
from typing import Any

from paribus.core.aliases import Level
from paribus.core.arrays import Name
from paribus.models.estimator import is_own
from paribus.models.sklearn.by_name import ENCODED, by_name, origins, unknown
from paribus.models.sklearn.traced import Notes, Traced, TracedColumn

_ENCODERS = """
    BackwardDifference BaseN Binary CatBoost Count CountTarget GLMM Gray Hashing Helmert JamesStein
    LeaveOneOut MEstimate MultiHot OneHot Ordinal Polynomial Quantile RankHot Sum Summary Target WOE
"""
_KINDS = frozenset(f"{name}Encoder" for name in _ENCODERS.split())


def is_encoder(step: Any) -> bool:
    return is_own(step, "category_encoders", _KINDS)


def encoder(notes: Notes, step: Any, columns: list[TracedColumn], *_: object) -> Traced:
    """Without a target, each encodes a row by that row's levels alone."""
    inputs, outputs = list(step.feature_names_in_), list(step.feature_names_out_)
    given = dict(zip(inputs, columns, strict=False))
    members = [name for name in getattr(step, "composite_members_", ()) if name in given]
    changed = list(dict.fromkeys([*(name for name in step.cols if name in given), *members]))
    is_mixed = type(step).__name__ == "HashingEncoder" or not set(step.cols) <= given.keys()
    for name in changed if len(inputs) == len(columns) else ():
        notes.note_levels(given[name], _levels(step, name))

    def made(output: Name) -> TracedColumn:
        own = changed if is_mixed else origins(output, changed, set(outputs) <= set(inputs))
        return unknown([given[name] for name in own], ENCODED)

    return by_name(columns, inputs, outputs, changed, made)


def _levels(step: Any, name: Name) -> Iterable[Level]:
    """None where it keeps no full list, as when it has pooled the rare ones."""
    if getattr(step, "min_group_size", None) or type(step).__name__ == "MultiHotEncoder":
        return ()
    is_ordinal = type(step).__name__ == "OrdinalEncoder"
    ordinal = step if is_ordinal else getattr(step, "ordinal_encoder", None)
    if ordinal is not None:
        tables = {each["col"]: each["mapping"] for each in ordinal.mapping}
    else:
        tables = getattr(step, "mapping", None) or {}
    table = tables.get(name, ())
    return list(getattr(table, "index", table)) if len(table) else ()
