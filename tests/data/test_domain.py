"""Which values a row can take, against counting them out in decimals."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from paribus import Feature, Schema
from paribus.data.lattice import Lattice
from paribus.data.rows import as_rows
from paribus.data.table import Table

GRID = np.arange(-20.0, 21.0)
WHOLE = st.integers(-12, 12).map(float)


def table_of(values, dtype="float64", kind="continuous", **fields):
    X = pd.DataFrame({"a": np.array(values, dtype=dtype)})
    return Table(as_rows(X), Schema([Feature("a", kind, **{"span": 1} | fields)]))


def moves_of(*arguments, **fields):
    table = table_of(*arguments, **fields)
    return table.domain.moves(table.axes[0])


@given(st.sets(WHOLE, min_size=1), st.booleans(), st.floats(-13, 13), st.floats(-13, 13))
def test_a_lattice_holds_what_is_listed_or_no_hole(some, are_listed, a, b):
    some = tuple(sorted(some))
    lattice = Lattice(listed=some) if are_listed else Lattice(integer=True, holes=some)
    held = GRID[np.isin(GRID, some) == are_listed]
    x, low, high = np.array([a]), np.array([min(a, b)]), np.array([max(a, b)])
    assert lattice.up(x) == held[held >= a].min(initial=np.inf)
    assert lattice.after(x) == held[held > a].min(initial=np.inf)
    assert lattice.down(x) == held[held <= a].max(initial=-np.inf)
    assert lattice.before(x) == held[held < a].max(initial=-np.inf)
    inside = held[(low <= held) & (held <= high)]
    if a != b:
        assert lattice.within(low, high)[1].tolist() == inside.tolist()
    if len(inside):
        assert lattice.shortest(low, high, x) in inside
        assert lattice.touch(inside[:1], inside[-1:]) == (len(inside) < 3)


@pytest.mark.parametrize(
    ("low", "high", "near", "shortest"),
    [
        (172351.00000000006, 172360.5, 0, 172360),
        (172351.00000000006, 172351.9, 0, 172351.1),
        (1e-35, 0.5, 0, 0.1),
        (1.1e-35, 2.5e-35, 0, 2e-35),
        (-np.inf, -2.5, 0, -3),
        (0.30000000000000004, 0.30000000000000004, 0, 0.30000000000000004),
        (0, 10, 5.3, 5),
        (1.23e40, np.inf, 0, 2e40),
    ],
)
def test_the_shortest_decimal(low, high, near, shortest):
    assert Lattice().shortest(*np.array([[low], [high], [near]], float)) == shortest


@given(st.floats(-1e6, 1e6, width=32), st.floats(-1e6, 1e6, width=32))
def test_the_shortest_float32_lies_in_its_range(a, b):
    lattice, ends = Lattice(precision=np.float32), np.sort([[a], [b]], axis=0)
    found = lattice.shortest(*ends, np.array([a]))
    assert ends[0] <= found <= ends[1]
    assert lattice.stored(found) == found


@given(
    st.sampled_from(["float32", "float64"]),
    st.integers(-30, 12),
    st.integers(-400, 400),
    st.integers(1, 50),
    st.integers(-40, 40),
)
def test_steps_are_counted_in_decimals(dtype, power, start, stride, k):
    own, step = Decimal(start).scaleb(power), Decimal(stride).scaleb(power + 1)
    moves = moves_of([float(own)], dtype, step=float(step))
    amounts = np.array([float(own + (k + more) * step) for more in (-1, 0, 1)], dtype).astype(float)
    x, close = amounts[1:2], pytest.approx(amounts, rel=0 if -20 < power < 9 else 1e-14, abs=0)
    assert np.concatenate([moves.amount(np.array([k + more])) for more in (-1, 0, 1)]) == close
    x = moves.amount(np.array([k]))
    around = moves.down(np.nextafter(x, -np.inf)), moves.up(x), moves.up(np.nextafter(x, np.inf))
    assert np.concatenate(around) == close


def test_steps_pass_over_a_code_and_stop_at_the_limits():
    moves = moves_of([0.1] * 3, "float32", step=0.1, special=[0.2], max_change=0.3, low=0)
    found = moves.nearest(np.array([0.21, 9, -9]))
    assert found.tolist() == np.float32([0.3, 0.4, 0]).tolist()


def test_round_amounts():
    moves = moves_of([30_947.0] * 4, step="round", low=0, span=150_000, bulk=(3e4, 1.7e5))
    assert moves.up(np.array([30_948, 8_412, 1_234_567, 30_900.0])).tolist() == [
        *(31_000, 8_500, 1_300_000, 30_947)
    ]
    years = moves_of([2001], "int64", "integer", step="round", span=30, bulk=(1992, 2018))
    assert years.up(np.array([2001.5])) == 2002


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64", "uint64", "float32", "float64"])
def test_a_column_without_bounds_ends_with_its_dtype(dtype):
    low, high = table_of([1], dtype).axes[0].ends
    known = (np.finfo if "float" in dtype else np.iinfo)(dtype)
    assert low == known.min
    assert np.array([high]).astype(dtype)[0] == high == pytest.approx(known.max, rel=1e-15)


CONTAINERS = {
    "array": lambda x: x,
    "sparse": scipy.sparse.csr_matrix,
    "pandas": pd.DataFrame,
    "nullable": lambda x: pd.DataFrame(x).convert_dtypes(),
    "arrow": lambda x: pd.DataFrame(x).convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.DataFrame,
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("dtype", ["bool", "int16", "uint8", "uint64"])
def test_a_value_that_the_dtype_does_not_hold_widens_it(container, dtype):
    rows = as_rows(CONTAINERS[container](np.ones((3, 2), dtype)))
    assert rows.replace({0: np.array([0.0, 1, 0])}).column(0).dtype == rows.column(0).dtype
    for value in (62_500, -3, 0.5, 1e20, 2.0**64, np.inf):
        changed = rows.replace({0: np.array([value, 1.0, 0])})
        assert changed.column(0).astype(float).tolist() == [value, 1, 0]
