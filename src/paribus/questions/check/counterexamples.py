"""From the worst point that a search found to a witness that is close to a real row."""

from dataclasses import dataclass

import numpy as np

from paribus.core.arrays import Array
from paribus.data.columns import plain
from paribus.data.feature import TIMES
from paribus.engines.regions.cells import Coordinate
from paribus.engines.regions.domains import Pairs
from paribus.questions.check.claims import Claim
from paribus.report.page import Response
from paribus.report.text import called, number, position, printable
from paribus.study.witness import Witness, display_value

_TRIED_ROWS, _TRIED_PLACES, _CURVE = 16, 64, 400


@dataclass(frozen=True)
class Breach(Witness):
    """One input beyond a limit. Its `outputs` are the limit and the model's answer."""

    def __str__(self) -> str:
        return breach_sentence(self.output, *self.outputs)


def breach_sentence(output: str, limit: float, found: float) -> str:
    digits = 3 if abs(found - limit) > 0.01 * abs(limit) else 7
    return printable(f"The {output} is {number(found, digits)}, and the limit is {limit:g}.")


def _differs(a: Array, b: Array) -> Array:
    return np.asarray((a != b) & ~(np.isnan(a) & np.isnan(b)))


def _others(claim: Claim) -> list[int]:
    """The places that a witness may share with a row: neither derived nor moved."""
    moved = claim.region.moved if isinstance(claim.region, Pairs) else []
    return [at for at in claim.region.sides[0].tolist() if at not in claim.space.derived + moved]


def near_a_row(claim: Claim, point: Array, like: Array, worst: float) -> tuple[Array, Array]:
    """A point that is as bad, and differs from some row in as few features as were found."""
    region, others = claim.region, _others(claim)
    rows, own = claim.rows
    if claim.parsed is None:  # Any column may matter, so the point stays with the row it came from.
        rows, own = like, claim.space.positions_of(claim.study.table.take(like))[:, region.own]
    points = point.repeat(len(rows), axis=0)
    moved = points.copy()
    for place, each in enumerate(region.coordinates):
        moved[:, place] = each.nearest(each.cells_of(points[:, place]), own[:, place])
    chosen = np.argsort(_differs(moved, own)[:, others].sum(axis=1), kind="stable")[:_TRIED_ROWS]
    rows, own, points, moved = rows[chosen], own[chosen], points[chosen], moved[chosen]
    least = worst - min(claim.study.rounding / 8, 1e-6 * worst)

    def attempt(trial: Array) -> None:
        trial = region.completed(trial)
        which = np.flatnonzero(region.holds(trial) & _differs(trial, points).any(axis=1))
        if len(which):
            kept = which[claim.ask(trial[which], rows[which]) >= least]
            points[kept] = trial[kept]

    attempt(moved)
    for place in others[:_TRIED_PLACES]:
        attempt(np.where(np.arange(points.shape[1]) == place, own, points))
    best = [int(_differs(points, own)[:, others].sum(axis=1).argmin())]
    is_kept = claim.violations(claim.outputs(points[best], rows[best], apart=True))[0] >= least
    return (points[best], rows[best]) if is_kept else (point, like)


def _shown(claim: Claim, own: Coordinate, value: float) -> object:
    table, values = claim.study.table, np.array([value])
    if np.isnan(value):
        return None
    is_time = own.axis.feature.kind in TIMES
    cells = table.labels(own.axis, values) if is_time else table.cells(own.column, values)
    return display_value(cells, own.axis, 0)


def differences(claim: Claim, point: Array, like: Array) -> list[str]:
    """How the witness differs from its row, apart from the rule's own feature."""
    row, own = claim.space.positions_of(claim.study.table.take(like))[0], claim.space.coordinates
    return [
        f"{called(own[at].axis.name)} {position(_shown(claim, own[at], point[0, at]))}"
        for at in _others(claim)
        if _differs(row[at], point[0, at])
    ]


def witness_at(claim: Claim, point: Array, like: Array) -> Witness:
    region, study, row = claim.region, claim.study, int(claim.study.table.positions[like[0]])
    sides = np.array([point[0, side] for side in region.sides])
    outputs = claim.outputs(point, like, apart=True)[:, 0].tolist()
    inputs = claim.space.rows(sides, like.repeat(len(sides))).shown
    in_bulk = not any(
        each.axis.feature.bulk
        and not each.axis.feature.bulk[0] <= value <= each.axis.feature.bulk[1]
        for each, value in zip(region.coordinates, point[0], strict=True)
        if not each.expression and value not in each.low[each.runs :] and not np.isnan(value)
    )
    words = study.output.words()
    if not isinstance(region, Pairs):
        ends = float(claim.rule.limit or 0), outputs[0]
        return Breach(row, "", (None, None), ends, words, in_bulk, inputs)
    a, b = (_shown(claim, region.coordinate, value) for value in sides[:, region.moving])
    name = region.coordinate.axis.name
    return Witness(row, name, (a, b), (outputs[0], outputs[1]), words, in_bulk, inputs)


def curve_through(claim: Claim, point: Array, like: Array, witness: Witness) -> Response | None:
    """The model's own answers along the feature, with all else as in the witness."""
    region = claim.region
    if not isinstance(region, Pairs):
        return None
    own, ends, cells = region.coordinate, point[0, region.places], region.allowed[region.moving]
    x = np.append(ends, own.low[cells & _differs(own.low, ends[0]) & _differs(own.low, ends[1])])
    if own.runs:
        seen = np.append(claim.study.table.values[:, own.column], ends)
        even = own.axis.lattice.nearest(np.linspace(np.nanmin(seen), np.nanmax(seen), 64))
        x = np.unique(np.concatenate([x, own.high[cells], even]))
        x = x[cells[own.cells_of(x)] & (np.nanmin(seen) <= x) & (x <= np.nanmax(seen))]
        x = np.union1d(x[:: 1 + len(x) // _CURVE], ends)
    points = point.repeat(len(x), axis=0)
    points[:, region.places] = x[:, None]
    y = claim.outputs(region.completed(points), like.repeat(len(x)))[0]
    words = f"{claim.rule.name} (near row {witness.row})", str(own.axis.name), witness.output
    if own.runs:
        return Response(*words, x, y, ends[0], witness.outputs[0], (ends[0], ends[1]))
    labels = [position(plain(each)) for each in claim.study.table.cells(own.column, x)]
    return Response(*words, x, y, 0, y[0], labels=labels)
