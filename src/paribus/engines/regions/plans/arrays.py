"""The flat arrays that the search for plans works on.

A slot is a coordinate of the space, or another column that a constraint names. A sum is a constant,
plus one leaf of each tree, plus a slope for each slot. A goal asks that some sums, each through a
rising table or as it is, add up to at least a number.
"""

from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array

AMOUNT, LEVEL, DERIVED = range(3)
LOW, HIGH, STAY = range(3)
"""A box gives each slot a range, which is NaN if empty. A slot whose own value is outside any
range, as a level or a missing value is, may also STAY. For a derived slot that means missing."""
POINT, MARK, RATE, TOLL, FRESH = range(5)
"""A box's cheapest point has a value and a mark for each slot. Moving on costs RATE times the
change in its mark, plus TOLL. A FRESH slot is one that would be a further change."""
CELL, FIRST, LAST = range(3)
BUDGET, LOWER, BEST, TOP, ROW, SPENT, BEFORE, ROOTS, DEAREST = range(9)


class Slots(NamedTuple):
    """Each `_starts` says where a slot's part of the arrays that follow it begins.

    A mark is a position on the scale of cost: `marks` at the `knots`, or else `rate` times the
    value. `edges` holds each cell's lowest value, and the marks of both its ends.
    """

    kind: Array
    weight: Array
    rate: Array
    span: Array
    step: Array
    middle: Array
    is_whole: Array
    is_single: Array
    holes: Array
    runs: Array
    cell_starts: Array
    edges: Array
    knot_starts: Array
    knots: Array
    marks: Array


class Sums(NamedTuple):
    """The leaves are as in `Leaves`, with a row of `value` for each sum.

    Sum s belongs to `goal[s]`. If `grid[s]` has a spacing beside its start, `table[s]` holds what
    the sum adds to its goal at each point of that grid.
    """

    tree: Array
    starts: Array
    coordinate: Array
    first: Array
    last: Array
    mask: Array
    value: Array
    base: Array
    slopes: Array
    goal: Array
    grid: Array
    table: Array


class Formulas(NamedTuple):
    """Programs in postfix order: first the constraints, then one for each derived slot.

    A line of `code` is an operation, a slot, and where the numbers of that slot's levels begin in
    `numbers` (or -1). `slot` is what each formula computes, or -1 for a constraint.
    """

    starts: Array
    code: Array
    constants: Array
    numbers: Array
    slot: Array
    inputs: Array


class Cases(NamedTuple):
    """A line for each row. `levels` flags the cells that it may move to, and `earlier` the slots
    of each plan that it may not repeat. `needed` is what each goal asks for."""

    own: Array
    cell: Array
    low: Array
    high: Array
    levels: Array
    ceilings: Array
    undefined: Array
    earlier: Array
    needed: Array

    def take(self, rows: Array) -> "Cases":
        return Cases(*(each[rows] for each in self))


class Answers(NamedTuple):
    """For each row: the best point (NaN if none), a cost that no point is below, and whether the
    search was finished. The goals' values there are `reached`, and at the row itself `start`."""

    point: Array
    lower: Array
    finished: Array
    reached: Array
    start: Array

    @classmethod
    def blank(cls, cases: Cases) -> "Answers":
        count = len(cases.own)
        goals = np.full((2, *cases.needed.shape), np.nan)
        return cls(cases.own * np.nan, np.zeros(count), np.zeros(count, bool), *goals)


class Work(NamedTuple):
    """All that one thread keeps between calls. Its size does not depend on the search.

    `boxes` is the stack, and `lists` says which stretch of `pool` holds each box's leaves. The box
    in hand has the cheapest point `at`, the `cells` and the `bits` of singles that it can reach,
    and the leaves that are `alive`, with what each costs to reach and the fresh slots it `needs`.
    """

    state: Array
    boxes: Array
    lists: Array
    pool: Array
    root_costs: Array
    box: Array
    at: Array
    cells: Array
    bits: Array
    alive: Array
    costs: Array
    needs: Array
    totals: Array
    shares: Array
    pulls: Array
    stack: Array
    moves: Array

    @classmethod
    def of(cls, slots: Slots, sums: Sums, formulas: Formulas) -> "Work":
        width, leaves = len(slots.kind), len(sums.tree)
        depth = int(np.clip(2**21 // width, 256, 8_192))
        return cls(
            state=np.array([0, 0, 0, -1, 0, 0, 0, 0, 0], dtype=np.float64),
            boxes=np.empty((depth, 3, width)),
            lists=np.empty((depth, 2), np.int64),
            pool=np.empty(9 * leaves + 1, np.int32),
            root_costs=np.empty(leaves),
            box=np.empty((3, width)),
            at=np.empty((5, width)),
            cells=np.empty((3, width), np.int32),
            bits=np.empty((width, sums.mask.shape[1]), np.uint64),
            alive=np.empty(leaves, np.int32),
            costs=np.empty(leaves),
            needs=np.empty(leaves, np.uint64),
            totals=np.empty((2, len(sums.base))),
            shares=np.zeros((2, 64)),
            pulls=np.empty((width, 3, 2)),
            stack=np.empty((len(formulas.code) + 1, 3)),
            moves=np.empty((6, width)),
        )
