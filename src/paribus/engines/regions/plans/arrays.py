"""The records that the search for plans works on. `search.py` explains the search itself.

A slot is a feature that may change, a formula of such features, or a limit on one. A sum is a
constant, plus one leaf of each tree, plus a slope for each slot. A goal asks that some sums reach a
number together. A plan must meet at least one goal of each clause.

A pair of fields `x` and `x_end` says where a stretch of another array begins and ends.
"""

from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array


def _record(**fields: object) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


_REAL, _INT, _FLAG = np.float64, np.int32, np.bool_
AMOUNT, LEVEL, FORMULA, CONSTRAINT, REQUIREMENT = range(5)
"""The kinds of slot. The last two limit a plan, and no input at all breaks a REQUIREMENT."""
INPUT, CONSTANT = -1, -2
"""In place of an operation of `intervals`, for the leaves of a formula."""
PRUNED, MET = -1, -2
"""In place of a slot to split a box on: it holds no plan, or its cheapest point is one."""
_REMEMBERED = 64
"""The breaches of one row's margins. Few rows have more."""

SLOT = _record(
    kind=_INT,
    cells=_INT,  # Its first in `Layout.cells`.
    runs=_INT,  # How many of those are runs of amounts, and not singles.
    knots=_INT,  # In `Layout.numbers`, with as many marks behind them. None for a cost in spans.
    knots_end=_INT,
    values=_INT,  # The only amounts that it takes, if they are listed.
    values_end=_INT,
    steps=_INT,  # Its formula, in `Layout.steps`.
    steps_end=_INT,
    twin=_INT,  # An earlier formula of which it is a multiple, or -1.
    blur=_REAL,  # The relative rounding by which it may differ from that multiple.
    span=_REAL,
    middle=_REAL,  # Where a missing amount is filled in.
    margin=_REAL,  # How much further than advised an amount may go.
)
CELL = _record(low=_REAL, low_mark=_REAL, high_mark=_REAL)
"""A mark is a place on the scale of cost: a percentile, or a number of spans."""
STEP = _record(
    operation=_INT,
    source=_INT,  # The slot of an INPUT, or the place of a CONSTANT in `Case.constants`.
    by_code=_INT,  # For a level: where the number for code 0 is in `Layout.numbers`. Else -1.
)
LEAF = _record(
    value=_REAL,
    floor=_REAL,  # No point of the box that reaches it costs less.
    needs=np.uint64,  # A bit for each further change that it takes to reach it.
    tree=_INT,
    sum=_INT,
    frozen=_INT,  # Its `Layout.conditions` on what can't change begin here,
    live=_INT,  # and those on slots here.
    live_end=_INT,
    is_here=_FLAG,  # It holds the box's cheapest point.
)
CONDITION = _record(slot=_INT, first=_INT, last=_INT)
"""As in `Leaves`. A frozen one has its coordinate in place of a slot."""
SUM = _record(
    leaves=_INT,
    leaves_end=_INT,
    table=_INT,  # The line of `Layout.tables` with what it adds to its goal, or -1 for itself.
    origin=_REAL,  # The total at which that table begins,
    spacing=_REAL,  # and the distance between its entries.
)
GOAL = _record(
    clause=_INT,  # The goals of a clause follow each other.
    sums=_INT,
    sums_end=_INT,
    hair=_REAL,  # Two values that are this close differ only by the order of adding up.
)
START = _record(
    own=_REAL,  # This and the next five are as in `Moves`. A level's range is of codes.
    low=_REAL,
    high=_REAL,
    origin=_REAL,
    stride=_REAL,
    scale=_REAL,
    lowest=_REAL,  # The bounds, at which a margin stops.
    highest=_REAL,
    weight=_REAL,
    factor=_REAL,  # The multiple of its `twin` that a formula is, or NaN.
    cell=_INT,  # That of `own`.
    listed=_INT,  # This and the next five are the `Lattice`, with its lists in `Layout.numbers`.
    listed_end=_INT,
    holes=_INT,
    holes_end=_INT,
    is_whole=_FLAG,
    is_single=_FLAG,
    stays=_FLAG,  # As in RANGE.
)
"""Where one row stands in one slot, and where it may go."""
RANGE = _record(
    low=_REAL,  # NaN if it is empty.
    high=_REAL,
    pin=_REAL,  # An amount within the margin of all the range, which the model sees instead.
    stays=_FLAG,  # It may keep a level, code or missing value, which lies in no range.
)
"""One side of a box."""
PLACE = _record(
    x=_REAL,
    mark=_REAL,
    rate=_REAL,  # Moving on costs this times the change in the mark,
    toll=_REAL,  # plus this.
    pull=(_REAL, 3),  # What leaves would add if it went up, down, or to or from a single,
    pulled_to=(_REAL, 3),  # and the sum of the cells that they ask for, weighted by that.
    tried=_REAL,  # These five are for `slopes.py`.
    tried_cost=_REAL,
    worth=_REAL,
    short=_REAL,
    enough=_REAL,
    cell=_INT,  # That of the point.
    first=_INT,  # The runs that the box holds.
    last=_INT,
    slides=_FLAG,  # It is an amount that may move on from the row's own.
    is_fresh=_FLAG,  # Moving it would be one more change.
)
"""One slot of the cheapest point of the box in hand."""
NODE = _record(
    leaves=np.int64,  # Those in `Work.pool` that are alive in the box, of trees that have several.
    leaves_end=np.int64,
    free=np.int64,  # The pool is unused from here on.
    is_bisected=_FLAG,  # Along the inputs of a formula, since it was last pinned.
)
TOTAL = _record(
    leaves=np.int64,  # Its part of the list of the box in hand.
    leaves_end=np.int64,
    settled=_REAL,  # What is the same all over the box.
    here=_REAL,  # At the cheapest point.
    best=_REAL,  # No point of the box does better.
)
SEARCH = _record(
    row=np.int64,
    top=np.int64,  # Of the stack of boxes. It is -1 until the row is begun.
    breaches=np.int64,  # How many are remembered.
    incumbent=_REAL,  # The cost of the best plan so far.
    budget=_REAL,  # Boxes that cost this much are pruned.
    cost=_REAL,  # Of the box in hand.
    shortfall=_REAL,  # By how much its point misses a goal; infinite if that is no real point.
    is_met=_FLAG,  # It misses none, though it may break a formula.
    least_shortfall=_REAL,
    spent=_REAL,  # The units of work for this row,
    spent_before=_REAL,  # those before this round,
    last_round=_REAL,  # and those of the round before.
)


class Layout(NamedTuple):
    """What is the same for all rows. `runs` has an entry for each coordinate, `masks` a line for
    each condition, and `slopes` and `inputs` a line for each sum and slot, by slot."""

    slots: Array
    cells: Array
    numbers: Array
    steps: Array
    inputs: Array
    leaves: Array
    conditions: Array
    masks: Array
    runs: Array
    sums: Array
    slopes: Array
    tables: Array
    goals: Array


class Case(NamedTuple):
    """One row; or with a line in each array for each, several."""

    starts: Array  # START, for each slot.
    cells: Array  # Its own, for each coordinate.
    constants: Array  # The parts of formulas that can't change.
    levels: Array  # For each cell of a LEVEL: whether it may move there.
    earlier: Array  # For each plan that it may not repeat, and each slot: whether that changed it.
    base: Array  # The constant of each sum, with the slopes of what can't change.
    needed: Array  # What each goal asks for.
    dearest: Array  # One number: a cost beyond which budgets are of no use.

    def take(self, rows: Array) -> "Case":
        return Case(*(each[rows] for each in self))


class Settings(NamedTuple):
    """With a `sign` of -1, the search is for a breach: a point at which all the goals of some
    clause are at most what is `needed`."""

    sign: float
    max_changes: int
    first_budget: float
    same_cost: float
    work_limit: float
    has_margin: bool
    has_slopes: bool
    follows_pull: bool  # The half of a box that the leaves pull to is searched first.


class Answers(NamedTuple):
    """A line for each row. Points are NaN in each slot that does not change."""

    point: Array  # The incumbent.
    reached: Array  # The value of each goal there; NaN if there is none.
    closest: Array  # The point that missed by least.
    lower: Array  # No point costs less.
    finished: Array

    @classmethod
    def blank(cls, cases: Case) -> "Answers":
        point, closest = np.full((2, *cases.starts.shape), np.nan)
        reached, count = np.full(cases.needed.shape, np.nan), len(point)
        return cls(point, reached, closest, np.zeros(count), np.zeros(count, bool))


class Work(NamedTuple):
    """All that one thread keeps between calls. Its size does not depend on the search."""

    search: Array  # One SEARCH.
    boxes: Array  # The stack: a RANGE for each slot,
    nodes: Array  # a NODE,
    settled: Array  # and for each sum, what the trees that are not in the node's list add.
    pool: Array  # LEAF.
    at: Array  # PLACE, for each slot.
    singles: Array  # For each slot, a bit for each single that the box in hand holds.
    totals: Array  # TOTAL, for each sum.
    shares: Array  # For `most_gained`.
    operands: Array  # The stack on which a formula is worked out: low, high, and missing.
    window: Array  # START, for the search within a plan's margin,
    window_needed: Array  # what that search asks for,
    breaches: Array  # and the pins of those that it found, the last of use first.

    @classmethod
    def of(cls, layout: Layout) -> "Work":
        width, sums = len(layout.slots), len(layout.sums)
        depth = int(np.clip(2**21 // width, 256, 8_192))  # About 64 MB of boxes at most.
        search = np.zeros(1, SEARCH)
        search["top"] = -1
        return cls(
            search=search,
            boxes=np.empty((depth, width), RANGE),
            nodes=np.empty(depth, NODE),
            settled=np.empty((depth, sums)),
            pool=np.empty(8 * len(layout.leaves) + 1, LEAF),
            at=np.zeros(width, PLACE),
            singles=np.empty((width, layout.masks.shape[1]), np.uint64),
            totals=np.zeros(sums, TOTAL),
            shares=np.zeros((2, 64)),
            operands=np.empty((len(layout.steps) + 1, 3)),
            window=np.empty(width, START),
            window_needed=np.empty(len(layout.goals)),
            breaches=np.empty((_REMEMBERED + 1, width)),
        )
