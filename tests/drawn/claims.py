"""What each verb claims in a world, against the model's own answer for every input.

Each function raises if a claim is wrong. It counts the negative claims that were `proved`, the
`witnessed` ones, and those left `open`, which is `needless` for a model that gets proofs.
"""

import dataclasses
import warnings
import zlib
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from differential.case import pick

import paribus

_SIGNS = {"never-increases": [1], "never-decreases": [-1], "flat": [1, -1]}
_TIME_LIMIT = 2


def _open(provable):
    return Counter(open=1, needless=int(provable))


def _violation(column, outputs, allowed, expect):
    """The most by which two allowed values on a line break a rule. Lines are the last axis."""
    change = outputs[..., None, :] - outputs[..., :, None]
    pairs = allowed[..., None, :] & allowed[..., :, None]
    if column.is_amount or expect != "flat":
        pairs = pairs & (column.numbers[:, None] <= column.numbers)
    return max(np.where(pairs, sign * change, -np.inf).max() for sign in _SIGNS[expect])


def _lines(world):
    """Each row and column along which the row can move."""
    for number, row in enumerate(world.rows):
        for at, column in enumerate(world.space.columns):
            if not (column.is_amount and np.isnan(column.numbers[row[at]])):
                yield number, row, at, column


def probe(world, rng):
    found = paribus.probe(world.asked.model, world.X, radius=10, **world.options).to_frame()
    lines, tally = found.set_index(["row", "feature"]).to_dict("index"), Counter()
    for number, row, at, column in _lines(world):
        line, allowed = lines[number, column.name], world.reach(row, at)
        outputs = world.line(world.outputs, row, at)
        wanted = {"lowest": outputs[allowed].min(), "highest": outputs[allowed].max()}
        if column.is_amount:
            wanted["rise"] = _violation(column, outputs, allowed, "never-increases")
            wanted["fall"] = _violation(column, outputs, allowed, "never-decreases")
        assert line["guarantee"] == "exact", line  # A line has few enough values to ask them all.
        got = {key: line[key] for key in wanted}
        assert got == pytest.approx(wanted, abs=world.noise), (row, column.name)
        tally["proved"] += 1
    return tally


def levels(world, rng):
    """Of each category, and of a change that sets one column to each of its values."""
    columns = world.space.columns
    changed = int(rng.integers(len(columns)))
    own = columns[changed]
    change = paribus.Change(
        "change", lambda _, at: own.values[at], range(len(own.values)), column=own.name
    )
    features = [change, *(column.name for column in columns if not column.is_amount)]
    found = paribus.probe(world.asked.model, world.X, features=features, **world.options).levels()
    places = {column.name: at for at, column in enumerate(columns)} | {"change": changed}
    for line in found.itertuples():
        at, is_change = places[line.feature], line.feature == "change"
        code = line.level if is_change else list(columns[at].values).index(line.level)
        rows = [row for row in world.rows if is_change or world.reach(row, at)[code]]
        outputs = [world.line(world.outputs, row, at)[code] for row in rows]
        assert (line.rows, line.mean) == pytest.approx(
            (len(rows), np.mean(outputs)), abs=world.noise
        )
    return Counter(proved=len(found))


def _drawn_move(world, rng):
    at = rng.integers(len(world.space.columns))
    column = world.space.columns[at]
    has_order = column.is_amount or column.feature.ranks is not None
    return at, column, pick(rng, *_SIGNS) if has_order else "flat"


def _near(world, worst, rng):
    """A tolerance on either side of the worst violation, and clear of any rounding."""
    worst = max(worst, 0)
    tolerance = pick(rng, 0.6 * worst, worst + 20 * world.noise, 1.2 * worst + 20 * world.noise)
    return min(tolerance, 0.999) if world.recipe.scale else tolerance


def _judged(world, line, least, most, tolerance):
    """The worst violation is at least `least`, and at most `most`."""
    told = least, most, tolerance, line.to_dict()
    assert not line["bound"] < least - world.noise, told
    assert not line["worst"] > max(most, 0) + world.noise, told
    if line["guarantee"] == "exact" and line["status"] != "undecided":
        assert line["worst"] >= least - world.noise, told
    if line["status"] == "passed":
        assert least <= tolerance + world.noise, told
        return Counter(proved=1)
    if line["status"] == "failed":
        assert most > tolerance, told
        return Counter(witnessed=1)
    is_close = min(abs(least - tolerance), abs(most - tolerance)) <= world.noise
    return _open(world.asked.provable and not is_close and least > -np.inf)


def _confirm(world, report, rule):
    line = report.to_frame().iloc[0]
    if line["status"] == "failed":
        own = np.asarray(world.asked.output(report.witness(rule.name).inputs), dtype=float)
        seen = abs(own[-1] - (own[0] if rule.limit is None else rule.limit))
        assert seen == pytest.approx(line["worst"], abs=world.noise), line.to_dict()


def _worst_on_rows(world, column, expect):
    return max(
        _violation(column, world.line(world.outputs, row, at), world.reach(row, at), expect)
        for _, row, at, own in _lines(world)
        if own is column
    )


def rules_on_rows(world, rng):
    _, column, expect = _drawn_move(world, rng)
    worst = _worst_on_rows(world, column, expect)
    rule = paribus.Rule(column.name, expect, tolerance=_near(world, worst, rng))
    report = paribus.check(world.asked.model, world.X, rule, **world.options)
    _confirm(world, report, rule)
    return _judged(world, report.to_frame().iloc[0], worst, worst, rule.tolerance)


def _on_all_inputs(world, rule, least, most):
    options = world.options | {"scope": "all", "time_limit": _TIME_LIMIT}
    report = paribus.check(world.asked.model, world.X, rule, **options)
    _confirm(world, report, rule)
    return _judged(world, report.to_frame().iloc[0], least, most, rule.tolerance)


def _drawn_filter(world, rng):
    """A `where`, and the inputs that meet it."""
    space = world.space
    at = rng.integers(3)
    column = space.columns[at]
    least = column.values[1]
    if rng.random() < 0.6 or column.dtype == "float32":
        return None, np.ones(space.shape, bool)
    return {column.name: {"min": least}}, space.numbers(at) >= least


def _with_rows(world, allowed):
    """The given rows count, also where the schema does not allow them."""
    allowed = allowed.copy()
    allowed[tuple(world.rows.T)] = True
    return allowed


def rules_on_all_inputs(world, rng):
    at, column, expect = _drawn_move(world, rng)
    where, meets = _drawn_filter(world, rng)

    def worst(allowed):
        lines = (np.moveaxis(each, at, -1) for each in (world.outputs, allowed))
        return _violation(column, *lines, expect)

    least = worst(world.space.inside & meets)
    if where is None:
        least = max(least, _worst_on_rows(world, column, expect))
    rule = paribus.Rule(column.name, expect, tolerance=_near(world, least, rng), where=where)
    return _on_all_inputs(world, rule, least, worst(meets))


def _worst_pair(world, places, allowed, rule):
    """Among the allowed inputs that differ only in these columns. A code stays as it is."""
    outputs, allowed = (
        np.moveaxis(each, places, range(-len(places), 0)) for each in (world.outputs, allowed)
    )
    pairs = np.ones((1, 1), bool)
    for column in (world.space.columns[at] for at in places):
        step = column.numbers - column.numbers[:, None]
        if not column.is_amount:
            step = np.zeros(step.shape) if rule.expect == "flat" else step
        is_free = rule.expect == "flat" and len(places) > 1
        moves = (is_free | (step >= 0)) & (
            np.abs(step) <= ((column.is_amount and rule.within) or np.inf)
        )
        pairs = np.kron(pairs, moves | np.eye(len(step), dtype=bool))
    outputs, allowed = (each.reshape(-1, len(pairs)) for each in (outputs, allowed))
    change = outputs[:, None, :] - outputs[:, :, None]
    if isinstance(rule.tolerance, str):
        change /= np.abs(outputs[:, :, None])
    pairs = pairs & allowed[:, None, :] & allowed[:, :, None]
    return max(np.where(pairs, sign * change, 0).max() for sign in _SIGNS[rule.expect])


def rules_on_pairs(world, rng):
    """Lists of features, `within` and percentages, for all inputs and so on the rows too."""
    places = rng.permutation(len(world.space.columns))[: pick(rng, 1, 2)].tolist()
    columns = [world.space.columns[at] for at in places]
    has_order = all(each.is_amount or each.feature.ranks is not None for each in columns)
    amounts = [each for each in columns if each.is_amount]
    has_steps = amounts and not any("values" in each.keys for each in amounts)
    is_share = world.outputs.min() > 0.05 and rng.random() < 0.5
    rule = paribus.Rule(
        [each.name for each in columns],
        pick(rng, *_SIGNS) if has_order else "flat",
        within=pick(rng, None, 1, 2) if has_steps else None,
        tolerance="0%" if is_share else 0,
    )
    least = _worst_pair(world, places, world.space.inside, rule)
    most = _worst_pair(world, places, np.ones(world.space.shape, bool), rule)
    tolerance = _near(world, least, rng)
    rule = dataclasses.replace(rule, tolerance=f"{100 * tolerance:.9f}%" if is_share else tolerance)
    options = world.options | {"scope": "all", "time_limit": _TIME_LIMIT}
    line = paribus.check(world.asked.model, world.X, rule, **options).to_frame().iloc[0]
    return _judged(world, line, least, most, tolerance)


def limits_on_all_inputs(world, rng):
    sign, (where, meets) = pick(rng, 1, -1), _drawn_filter(world, rng)
    signed = sign * world.outputs
    highest = signed[_with_rows(world, world.space.inside) & meets].max()
    limit = sign * (highest + pick(rng, -0.1 * np.ptp(signed), 20 * world.noise))
    limit = float(np.clip(limit, 0.001, 0.999) if world.recipe.scale else limit)
    rule = paribus.Rule(expect="at-most" if sign > 0 else "at-least", limit=limit, where=where)
    return _on_all_inputs(world, rule, highest - sign * limit, signed[meets].max() - sign * limit)


def _box(world, row, around, levels=None):
    """The inputs near a row. The column `levels` takes all of its own, if it is a category."""
    space, box = world.space, world.space.excess <= world.space.excess[tuple(row)]
    for at, column in enumerate(space.columns):
        held = np.arange(len(column.values)) == row[at]
        if column.is_amount:
            is_near = abs(column.numbers - column.numbers[row[at]]) <= around * column.feature.span
            held |= is_near & column.reach(row[at])
        elif at == levels:
            held |= column.reach(row[at])
        box = box & space.along(at, held)
    return box


def _judged_near(world, lines, truths, tolerance, provable):
    """`lines` has the status, the worst case and the bound of some rows, by their positions."""
    tally = Counter()
    for number, (status, worst, bound) in lines.iterrows():
        told = number, truths[number], tolerance, status, worst, bound
        assert worst - world.noise <= truths[number] and not bound < truths[number] - world.noise, (
            told
        )
        assert status != "proved" or truths[number] <= tolerance + world.noise, told
        assert status != "broken" or truths[number] > tolerance, told
        if status == "open":
            tally += _open(provable and abs(truths[number] - tolerance) > world.noise)
        else:
            tally["proved" if status == "proved" else "witnessed"] += 1
    return tally


def rules_near_the_rows(world, rng):
    around, (at, column, expect) = pick(rng, 0.13, 0.31, 0.57), _drawn_move(world, rng)
    if has_feature := rng.random() < 0.5:
        outputs = np.moveaxis(world.outputs, at, -1)
        boxes = (np.moveaxis(_box(world, row, around, at), at, -1) for row in world.rows)
        truths = [max(_violation(column, outputs, box, expect), 0) for box in boxes]
    else:
        truths = [np.ptp(world.outputs[_box(world, row, around)]) for row in world.rows]
    tolerance = _near(world, np.median(truths), rng)
    named = (column.name, expect) if has_feature else (None, "flat")
    rule = paribus.Rule(*named, tolerance=tolerance, scope="near", around=around)
    report = paribus.check(world.asked.model, world.X, rule, time_limit=0.5, **world.options)
    _confirm(world, report, rule)
    lines = report.near(rule).set_index("row")
    assert not np.delete(truths, lines.index).any() or report.to_frame()["remark"][0]
    for number, safe in lines["safe_around"].dropna().items():
        outputs = world.outputs[_box(world, world.rows[number], safe * (1 - 1e-6))]
        assert np.ptp(outputs) <= tolerance + world.noise, (number, safe)
    lines = lines[["status", "worst", "bound"]]
    return _judged_near(world, lines, truths, tolerance, world.asked.provable)


def compare_near_the_rows(world, rng):
    other, around = pick(rng, world.other, world.other, world.asked), pick(rng, 0.13, 0.31, 0.57)
    gaps = np.abs(world.everywhere(other.output) - world.outputs)
    truths = [gaps[_box(world, row, around)].max() for row in world.rows]
    tolerance = _near(world, np.median(truths), rng)
    options = world.options | {"scope": "near", "around": around, "tolerance": tolerance}
    found = paribus.compare(world.asked.model, other.model, world.X, time_limit=0.5, **options)
    assert found.worst - world.noise <= max(truths) <= found.bound + world.noise
    lines = found.to_frame()[["near_status", "near_worst", "near_bound"]]
    return _judged_near(world, lines, truths, tolerance, world.asked.provable and other.provable)


def compare(world, rng):
    other = pick(rng, world.other, world.other, world.asked)
    gaps = np.abs(world.everywhere(other.output) - world.outputs)
    worst = gaps[_with_rows(world, world.space.inside)].max()
    tolerance = _near(world, worst, rng)
    options = world.options | {"scope": "all", "time_limit": _TIME_LIMIT, "tolerance": tolerance}
    found = paribus.compare(world.asked.model, other.model, world.X, **options)
    told = worst, tolerance, found.worst, found.bound, found.notes
    assert found.bound >= worst - world.noise, told
    assert found.worst <= worst + world.noise, told
    if world.asked.gives and other.gives and "decision" in (lines := found.to_frame()):
        flips = np.not_equal(world.asked.gives(world.X), other.gives(world.X))
        assert (flips == (lines["decision"] != "")).all(), told
    if found.provenance["difference"]["by_decision"]:
        assert _decide_apart(world, other), told
        return Counter(witnessed=1)
    if found.equivalent:
        assert worst <= tolerance + world.noise, told
        return Counter(proved=1)
    if found.worst > tolerance:
        return Counter(witnessed=1)
    if found.bound <= tolerance and world.asked.gives and _decide_apart(world, other):
        return _open(False)
    return _open(world.asked.provable and other.provable and abs(worst - tolerance) > world.noise)


def _decide_apart(world, other):
    return (world.everywhere(world.asked.gives) != world.everywhere(other.gives)).any()


def _drawn_want(world, rng):
    """What is wanted, the options that go with it, and the inputs that get it."""
    is_decision = world.recipe.scale == "decision" or isinstance(world.asked.model, paribus.Policy)
    if is_decision or (world.asked.gives and rng.random() < 0.5):
        options = {key: world.options[key] for key in ("schema", "n_jobs")}
        return world.asked.label, options, world.everywhere(world.asked.gives) > 0
    distinct = np.unique(world.outputs)
    clear = np.flatnonzero(np.diff(distinct) > 4 * world.noise)
    if not len(clear):
        return None, {}, None
    at = rng.choice(clear)
    cutoff = float(distinct[at : at + 2].mean())
    if rng.random() < 0.5:
        return paribus.Above(cutoff), world.options, world.outputs >= cutoff
    return paribus.Below(cutoff), world.options, world.outputs < cutoff


def _drawn_limits(column, rng):
    if not column.is_amount:
        ways = [{"direction": "up"}] * (column.feature.ranks is not None)
        return pick(rng, {}, {"weight": 0.2}, {"frozen": True}, *ways)
    limits = [{"direction": "up"}, {"direction": "down"}, {"weight": 3.0}, {"fill": True}]
    if "values" not in column.keys:
        limits += [{"step": 2}, {"max_change": 2}]
    return pick(rng, {}, {}, {"frozen": True}, *limits) | pick(rng, {}, {}, *limits)


def _costs(column, feature, own):
    """What it costs to give a row each value of a column; infinite if that is not allowed."""
    shift = column.numbers - column.numbers[own]
    allowed, costs = column.reach(own) & (not feature.frozen), np.ones(len(shift))
    allowed &= ~{"up": shift < 0, "down": shift > 0}.get(feature.direction, np.False_)
    if column.is_amount and np.isnan(column.numbers[own]):
        allowed &= feature.fill and pd.isna(column.values[own])
        allowed &= column.numbers % (feature.step or 1) == 0
    elif column.is_amount:
        allowed &= np.abs(shift) <= (feature.max_change or np.inf)
        allowed &= shift % feature.step == 0 if feature.step else True
        costs = np.abs(shift) / feature.span
    costs = np.where(allowed, costs * feature.weight, np.inf)
    costs[own] = 0
    return costs


def _planned(world, row, changes):
    """The cell that a plan leads to."""
    cell, names = list(row), [each.name for each in world.space.columns]
    for change in changes.itertuples():
        column = world.space.columns[at := names.index(change.feature)]
        cell[at] = column.position(change.new_value if column.is_amount else change.new_level)
    return tuple(cell)


def _window(column, own, new, reach):
    """The values that a row may end at if it is told to go to `new`, and goes so much further."""
    numbers, is_new = column.numbers, np.arange(len(column.values)) == new
    if not column.is_amount or not abs(numbers[new] - numbers[own]) > 0:
        return is_new
    further = np.sign(numbers[new] - numbers[own]) * (numbers - numbers[new])
    return column.reach(own) & (further >= 0) & (further <= reach + 1e-6)


def _holding(space, row, fails, margin):
    """The inputs whose whole margin is free of failures."""
    fails = fails.astype(int)
    for at, column in enumerate(space.columns):
        reach, values = margin * (column.feature.span or 1), range(len(column.values))
        windows = np.array([_window(column, row[at], new, reach) for new in values])
        fails = np.moveaxis(np.tensordot(windows, fails, (1, at)), 0, at)
    return fails == 0


def _confirm_range(world, row, changes, fails, margin):
    """A plan's ranges hold no failure, and hold its margin."""
    cell, names = _planned(world, row, changes), [each.name for each in world.space.columns]
    box = [[each] for each in cell]
    for change in changes[changes["holds_until"].notna()].itertuples():
        column = world.space.columns[at := names.index(change.feature)]
        held = _window(column, row[at], cell[at], abs(change.holds_until - change.new_value))
        assert held[_window(column, row[at], cell[at], margin * column.feature.span)].all(), change
        box[at] = np.flatnonzero(held)
    assert not fails[np.ix_(*box)].any(), changes


def plans(world, rng):
    return _plans(world, rng, *_drawn_want(world, rng))


def lasting_plans(world, rng):
    """With a margin, or under a second model too, or both."""
    (want, options, gets), margin = _drawn_want(world, rng), pick(rng, 0, 0.2, 0.35, 0.5, np.inf)
    if gets is None or (margin and rng.random() < 0.6):
        return _plans(world, rng, want, options | {"margin": margin}, gets)
    if isinstance(want, paribus.Above | paribus.Below):
        is_above = world.everywhere(world.other.output) >= want.threshold
        too = is_above == isinstance(want, paribus.Above)
    else:
        too = world.everywhere(world.other.gives) > 0
    options = options | {"margin": margin, "also": [world.other.model]}
    return _plans(world, rng, want, options, gets, too)


def _plans(world, rng, want, options, gets, too=True):
    if gets is None:
        return Counter()
    space, margin = world.space, options.get("margin", 0)
    provable = world.asked.provable and (too is True or world.other.provable)
    if margin or too is not True:
        provable &= not (world.asked.is_network or (too is not True and world.other.is_network))
    schema, most = space.schema, pick(rng, 1, 2, 2, 3, None)
    for column in space.columns:
        schema = schema.edit(column.name, **_drawn_limits(column, rng))
    options = options | {"schema": schema, "cost": "span", "max_changes": most}
    found = paribus.recourse(world.asked.model, world.X, want=want, **options)
    changes, tally = found.to_frame(), Counter()
    for plan in found.plans().itertuples():
        row = world.rows[plan.row]
        assert (plan.status == "already") == gets[tuple(row)], plan
        costs = sum(
            space.along(at, _costs(column, schema[column.name], row[at]))
            for at, column in enumerate(space.columns)
        )
        count = (space.cells != row).sum(axis=1).reshape(space.shape)
        exists = space.excess <= space.excess[tuple(row)]
        fails = exists & ~(gets & too)
        works = exists & (count <= (most or np.inf)) & _holding(space, row, fails, margin)
        costs = np.where(works, costs, np.inf)
        told = want, most, margin, schema, row, plan, costs.min(), found.notes
        if plan.status == "found":
            own = changes[(changes["row"] == plan.row) & (changes["option"] == plan.option)]
            assert plan.cost == pytest.approx(costs[_planned(world, row, own)], abs=1e-5), told
            assert not plan.lower_bound > costs.min() + 1e-5, told
            assert plan.guarantee != "exact" or plan.cost <= costs.min() + 1e-5, told
            _confirm_range(world, row, own, fails, margin)
        assert plan.status not in ("impossible", "missing") or costs.min() == np.inf, told
        if plan.status != "already":
            is_proved = plan.guarantee == "exact" and plan.status != "not_found"
            tally += Counter(proved=1) if is_proved else _open(provable)
    return tally


def reasons(world, rng):
    want, options, gets = _drawn_want(world, rng)
    if gets is None or gets[tuple(world.rows.T)].all():
        return Counter()
    found = paribus.reasons(world.asked.model, world.X, want=want, **options).to_frame()
    assert set(found["row"]) == set(np.flatnonzero(~gets[tuple(world.rows.T)]))
    names, tally = [each.name for each in world.space.columns], Counter()
    for line in found[found["feature"].isin(names)].itertuples():
        row, at = world.rows[line.row], names.index(line.feature)
        can_flip = (world.line(gets, row, at) & world.reach(row, at)).any()
        if line.flips or line.guarantee == "exact":
            assert line.flips == can_flip, (want, row, line)
            tally["witnessed" if line.flips else "proved"] += 1
        else:
            tally += _open(world.asked.provable)
    return tally


VERBS = {
    each.__name__: each
    for each in (
        *(probe, levels, rules_on_rows, rules_on_all_inputs, rules_on_pairs, limits_on_all_inputs),
        *(rules_near_the_rows, compare_near_the_rows),
        *(compare, plans, lasting_plans, reasons),
    )
}


def put(name, world):
    """One verb's claims, with warnings switched off. A failure repeats with the world's seed."""
    rng = np.random.default_rng([world.seed, zlib.crc32(name.encode())])
    try:
        with warnings.catch_warnings(action="ignore"):
            return VERBS[name](world, rng)
    except Exception as error:
        error.add_note(f"{name}, seed {world.seed}: {world}")
        raise
