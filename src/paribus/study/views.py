"""Several models on one table: matching their columns by name, and their levels by label."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from paribus.core.aliases import Level
from paribus.core.arrays import Name
from paribus.core.errors import InputError, ModelError, listing, warn
from paribus.core.isolation import muted
from paribus.data.columns import plain
from paribus.data.rows import Rows
from paribus.data.schema import Schema
from paribus.data.spelling import key
from paribus.ir.adapter import Adapter
from paribus.ir.output import predict_scores
from paribus.study import matching
from paribus.study.codes import beside_exports, recodings
from paribus.study.view import Shared, View

Levels = tuple[Level, ...]


@dataclass(frozen=True)
class Views:
    """`refused` tells that one model fails on a level that another takes."""

    adapters: Sequence[Adapter]
    notes: Sequence[str] = ()
    refused: bool = False


def views_of(
    adapters: Sequence[Adapter], given: Rows, schema: Schema | Rows | None, roles: Sequence[str]
) -> Views:
    """`roles` has what each is called in a sentence, such as "the old model"."""
    if not given.kind.is_table or not given.kind.has_columns:
        return Views(adapters)
    offsets = [name for name, each in _features(schema).items() if each.kind == "offset"]
    if offsets:
        given = given.select([at for at, name in enumerate(given.names) if name not in offsets])
    taken, notes = _taken(adapters, given, roles)
    names = tuple(name for name in given.names if any(name in each for each in taken))
    rows = given.select([given.names.index(name) for name in names])
    places = [[names.index(name) for name in each] for each in taken]
    placed = list(beside_exports(adapters, places, rows))
    known = [
        {
            own[at]: matching.real_levels(levels, _levels_seen(rows, own[at], schema))
            for at, levels in adapter.levels(given.named).items()
        }
        for adapter, own in zip(placed, places, strict=True)
    ]
    seen = {at: _levels_seen(rows, at, schema) for each in known for at in each}
    recoded = list(recodings(adapters, places, known, seen))
    for each in recoded:
        if each.column in known[each.model]:  # The rows hold the codes of its levels.
            known[each.model][each.column] = tuple(each.words)
    shared = _shared(adapters, rows, places, known, schema)
    spellings = [_spellings(shared, *pair) for pair in zip(known, places, strict=True)]
    for each in recoded:
        spellings[each.model][places[each.model].index(each.column)] = dict(each.words)
    views = [
        View(adapter, role, shared, own, words)
        for adapter, role, own, words in zip(placed, roles, places, spellings, strict=True)
    ]
    notes += _about_columns(taken, roles) + _about_spellings(views)
    return _without_refused(views, rows, known, notes)


def _features(schema: Schema | Rows | None) -> Schema:
    return schema if isinstance(schema, Schema) else Schema([])


def _taken(
    adapters: Sequence[Adapter], given: Rows, roles: Sequence[str]
) -> tuple[list[tuple[Name, ...]], list[str]]:
    """The columns of X that each model takes, in its own order."""
    if not given.named:
        _require_one_order(adapters)
    by_name = {
        at: matching.aligned(given, each.names, each.width, f"X, for {roles[at]},").names
        for at, each in enumerate(adapters)
        if each.names is not None and given.named
    }
    taken, notes = [], []
    for at, adapter in enumerate(adapters):
        alike = [each for each, names in by_name.items() if len(names) == adapter.width]
        if at in by_name:
            taken.append(by_name[at])
        elif alike:
            _require_same_order(by_name[alike[0]], given, roles[at], roles[alike[0]])
            taken.append(by_name[alike[0]])
            notes.append(
                f"{_opening(roles[at])} names no columns. It gets those of {roles[alike[0]]}, in "
                "their order."
            )
        else:
            matching.aligned(given, None, adapter.width, f"X, for {roles[at]},")
            taken.append(given.names)
    return taken, notes


def _opening(role: str) -> str:
    return role[0].upper() + role[1:]


def _require_one_order(adapters: Sequence[Adapter]) -> None:
    orders = [[key(name) for name in each.names] for each in adapters if each.names]
    if any(a != b and set(a) & set(b) for a, b in itertools.combinations(orders, 2)):
        raise InputError(
            "The models name their columns in different orders, and X has no names to match "
            "them by. Give X as a frame."
        )


def _require_same_order(columns: Sequence[Name], given: Rows, unnamed: str, named: str) -> None:
    if list(columns) != [name for name in given.names if name in columns]:
        raise InputError(
            f"{_opening(unnamed)} names no columns, and X has them in another order than "
            f"{named}, so either could be meant. If both models take "
            f"{listing(columns)}, give X in that order. If not, wrap {unnamed} in "
            "a function that picks its columns."
        )


def _shared(
    adapters: Sequence[Adapter],
    rows: Rows,
    places: Sequence[Sequence[int]],
    known: Sequence[Mapping[int, Levels]],
    schema: Schema | Rows | None,
) -> Shared:
    levels = {}
    for at in sorted({at for each in known for at in each}):
        lists = [each.get(at, ()) for each, own in zip(known, places, strict=True) if at in own]
        levels[at] = _united(lists, _levels_seen(rows, at, schema))
    special: dict[int, tuple[float, ...]] = {}
    for adapter, own in zip(adapters, places, strict=True):
        for at, codes in adapter.special.items():
            special[own[at]] = (*special.get(own[at], ()), *codes)
    # A number that only one model takes for a missing value is an amount to the others.
    missing, *others = {each.missing_value for each in adapters}
    return Shared(rows.names, rows.named, levels, special, None if others else missing)


def _levels_seen(rows: Rows, at: int, schema: Schema | Rows | None) -> Levels:
    name, seen = rows.names[at], rows.column(at).dropna().unique().tolist()
    if isinstance(schema, Rows) and name in schema.names:
        seen += schema.column(schema.names.index(name)).dropna().unique().tolist()
    elif isinstance(schema, Schema) and name in schema:
        seen += schema[name].levels
    return tuple(dict.fromkeys(map(plain, seen)))


def _united(lists: Sequence[Levels], seen: Levels) -> Levels:
    """Every level of any model, spelt as the rows spell it. A model with no list takes any."""
    if not any(lists):
        return ()
    if not all(lists):
        lists = [seen, *lists]
    first, *others = sorted(lists, key=lambda levels: -len(set(levels) & set(seen)))
    united = list(first)
    for levels in others:
        matched = _matches(united, levels).values()
        united += [level for level in levels if level not in united and level not in matched]
    return tuple(united)


def _matches(shared: Sequence[Level], own: Levels) -> dict[Level, Level]:
    """For each shared level that a model lacks, the one level of its own with the same label."""
    spare: dict[str, list[Level]] = {}
    for level in own:
        spare.setdefault(_label(level), []).append(level)
    lacking = (level for level in shared if level not in own)
    return {
        each: spare[_label(each)][0] for each in lacking if len(spare.get(_label(each), ())) == 1
    }


def _label(level: Level) -> str:
    return key(int(level) if isinstance(level, float) and level.is_integer() else level)


def _spellings(
    shared: Shared, known: Mapping[int, Levels], places: Sequence[int]
) -> dict[int, dict[Level, Level]]:
    found = {places.index(at): _matches(shared.levels[at], own) for at, own in known.items()}
    return {at: words for at, words in found.items() if words}


def _about_columns(taken: Sequence[Sequence[Name]], roles: Sequence[str]) -> list[str]:
    takers = Counter(name for own in taken for name in own)
    alone = [[name for name in own if takers[name] == 1] for own in taken]
    return [
        f"Only {role} takes {listing(names)}."
        for role, names in zip(roles, alone, strict=True)
        if names
    ]


def _about_spellings(views: Sequence[View]) -> list[str]:
    return [
        f"In {view.shared.names[view.places[at]]!r}, {view.role} gets "
        f"{listing(words)} as {listing(words.values())}."
        for view in views
        for at, words in view.spellings.items()
    ]


def _without_refused(
    views: Sequence[View], rows: Rows, known: Sequence[Mapping[int, Levels]], notes: list[str]
) -> Views:
    """A level that one model never saw is still compared, unless that model fails on it."""
    shared, refused = views[0].shared, False
    levels = dict(shared.levels)
    for view, own in zip(views, known, strict=True):
        for at in (at for at in own if own[at]):
            spelt = view.spellings.get(view.places.index(at), {})
            new = [each for each in levels[at] if each not in own[at] and each not in spelt]
            start = f"{_opening(view.role)} never saw {listing(new)} in {shared.names[at]!r}"
            if new and _answers(view, rows, at, new):
                notes.append(f"{start}, and treats such rows as it does any unknown level.")
            elif new:
                levels[at], refused = tuple(each for each in levels[at] if each not in new), True
                notes.append(warn(f"{start}, and fails there. Those inputs are not compared."))
    for view in views:
        view.shared = replace(shared, levels=levels)
    return Views(views, notes, refused)


def _answers(view: View, rows: Rows, at: int, levels: Sequence[Level]) -> bool:
    tried = rows.take(np.zeros(len(levels), np.int64)).replace({at: np.array(levels, object)})
    try:
        with muted():
            predict_scores(view, tried, view.scales[0])
    except ModelError:
        return False
    return True
