"""Whatever a formula gives inside a box lies within its range, and moves as its slope says."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paribus.data.expression import OPERATIONS, Expression, parse
from paribus.engines.intervals import CODES, Range, direction_of, range_of, sloped

AWKWARD = np.array(
    [-np.inf, -1e308, -7e4, -2.5, -1, -0.3, -1e-320, 0, 1e-320, 0.3, 1, 3, 1e308, np.inf]
)
SETTINGS = {"**": [-2, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3], "round": [-1, 0, 2], "fill": [4]}
OF_TWO = ["+", "-", "*", "/", "min", "max"]
OF_ONE = [each for each in OPERATIONS if each not in [*SETTINGS, *OF_TWO]]
A, B = map(Expression.column, "ab")


def with_setting(part):
    pairs = [(operation, number) for operation, own in SETTINGS.items() for number in own]
    return st.sampled_from(pairs).map(lambda pair: Expression.of(pair[0], part, pair[1]))


FORMULAS = st.recursive(
    st.sampled_from([A, A, B, *map(Expression.number, [-2, 0, 0.5, 3])]),
    lambda parts: (
        st.builds(Expression.of, st.sampled_from(OF_ONE), parts)
        | st.builds(Expression.of, st.sampled_from(OF_TWO), parts, parts)
        | parts.flatmap(with_setting)
    ),
    max_leaves=6,
).filter(lambda formula: "a" in formula.columns)


def encloses(found, values):
    with np.errstate(invalid="ignore"):
        inside = (found.low <= values) & (values <= found.high)
    return np.where(np.isnan(values), found.missing, inside)


def test_the_kernels_know_every_operation():
    assert CODES.keys() == OPERATIONS.keys()


@pytest.mark.parametrize("operation", OPERATIONS)
def test_each_operation_at_zeros_infinities_and_missing_values(operation):
    """All ranges between awkward numbers, each at all of those that it holds."""
    places = range(len(AWKWARD))
    cases = [
        (*AWKWARD[[i, k]], 0, AWKWARD[j])
        for i, j, k in itertools.combinations_with_replacement(places, 3)
    ]
    cases = np.array([*cases, (np.nan, np.nan, 1, np.nan), (1, 3, 1, np.nan), (1, 3, 1, 3)]).T
    a, b = np.indices([cases.shape[1]] * 2).reshape(2, -1)[:, :: 1 if operation in OF_TWO else 97]
    boxes = {name: cases[:, at] for name, at in zip("ab", (a, b), strict=True)}
    for other in SETTINGS.get(operation, [B]):
        formula = Expression.of(operation, A, *([] if operation in OF_ONE else [other]))
        found = range_of(formula, lambda name: Range(*boxes[name][:2], boxes[name][2] > 0))
        assert encloses(found, formula(lambda name: boxes[name][3])).all()


@settings(max_examples=150)
@given(FORMULAS, st.integers(0, 2**32))
def test_ranges_and_slopes_of_drawn_formulas(formula, seed):
    rng, shares = np.random.default_rng(seed), np.linspace(0, 1, 17)[:, None]
    low = rng.integers(-8, 8, (2, 60)) / 2
    high = low + rng.choice([0, 0.25, 1, 8], low.shape)
    a, b = (
        low[0] + shares * (high - low)[0],
        low[1] + rng.choice(shares[:, 0], 60) * (high - low)[1],
    )
    values = formula({"a": a, "b": b}.__getitem__)
    box = dict(zip("ab", map(Range.between, low, high), strict=True))
    assert encloses(range_of(formula, box.__getitem__), values).all()

    found = sloped(formula, "a", (box | {"b": Range.between(b, b)}).__getitem__)
    sound = ~np.broadcast_to(found.broken, b.shape)
    assert (np.isnan(values) == np.isnan(values[0]))[:, sound].all()
    coarse = any(node.operation.startswith("float") for node in formula)
    with np.errstate(all="ignore"):
        change, noise = np.diff(values, axis=0), (1e-2 if coarse else 1e-9) * (1 + abs(values[1:]))
        assert not (sound & (found.slope.low >= 0) & (change < -noise)).any()
        assert not (sound & (found.slope.high <= 0) & (change > noise)).any()


@pytest.mark.parametrize(
    ("formula", "ends", "direction"),
    [
        ("(a - 3) ** 2", (0, 9), 0),
        ("a ** 2", (0, 36), 1),
        ("(a - 3) ** 3", (-27, 27), 1),
        ("sqrt(a) / b", (0, 6**0.5), 1),
        ("b / (a + 1)", (1 / 7, 4), -1),
        ("b / a", (1 / 6, np.inf), 0),
        ("1 / (a - 3)", (-np.inf, np.inf), 0),
    ],
)
def test_ranges_are_tight(formula, ends, direction):
    box = {"a": Range.between(*np.array([[0.0], [6]])), "b": Range.between(*np.array([[1.0], [4]]))}
    assert np.concatenate(range_of(parse(formula), box.__getitem__)[:2]).tolist() == list(ends)
    assert direction_of(parse(formula), "a", box.__getitem__) == direction
