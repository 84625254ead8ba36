"""How one element of an ONNX tensor follows the user's columns, and what operators do to that."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from paribus.ir.parsed import Dependence

Place = tuple[str, int]
"""A tensor, and a position in each of its rows."""
COMPARISONS = ("Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal")
_AFFINE = ("Add", "Sub", "Mul", "Div", "Sum", "Neg", "Scaler")
_MONOTONE = ("Clip", "Min", "Max", "Relu", "Exp", "Floor", "Ceil", "Round")


@dataclass(frozen=True)
class Cell:
    """An element that depends on the input. A constant one is just its value.

    `place` is where its value can be had. One of STEPS is constant while the value at `measure`
    stays between two `edges`. `domains` holds places, each with the size that its value must not
    exceed. A `verbatim` cell holds its column's own levels, and a `rounded` one has been a float32.
    """

    sources: frozenset[int]
    shape: Dependence
    place: Place | None = None
    measure: Place | None = None
    edges: frozenset[float] = frozenset()
    domains: frozenset[tuple[Place, float]] = frozenset()
    reason: str = ""
    verbatim: bool = False
    rounded: bool = False

    @property
    def is_monotone(self) -> bool:
        return self.shape <= Dependence.MONOTONE and self.place is not None

    def through(self, shape: Dependence) -> "Cell":
        return replace(self, shape=max(self.shape, shape), verbatim=False)

    def within(self, place: Place, size: float) -> "Cell":
        return replace(self, domains=self.domains | {(place, size)})


def combined(kind: str, operands: Iterable[object]) -> object:
    """Any function of these. Steps of one measure give steps again."""
    cells = list(dict.fromkeys(each for each in operands if isinstance(each, Cell)))
    if not cells:
        return None
    sources = frozenset().union(*(each.sources for each in cells))
    if all(each.shape == Dependence.STEPS and each.measure == cells[0].measure for each in cells):
        edges = frozenset().union(*(each.edges for each in cells))
        return replace(cells[0], edges=edges)
    reasons = (each.reason for each in cells if each.reason)
    reason = next(reasons, f"it goes through the ONNX graph's {kind}")
    return Cell(sources, Dependence.UNKNOWN, reason=reason)


def stepped(kind: str, cell: Cell, values: Iterable[float]) -> object:
    """A function that changes only at these values of the cell, or just after them."""
    if not cell.is_monotone:
        return combined(kind, [cell])
    known = [value for value in values if not math.isnan(value)]
    edges = frozenset([*known, *(math.nextafter(value, math.inf) for value in known)])
    return replace(cell.through(Dependence.STEPS), measure=cell.place, edges=edges)


def calculated(kind: str, operands: Sequence[object], place: Place, dtype: np.dtype) -> object:
    """An elementwise operator's result, which has this type and lies at this place."""
    cells = [each for each in operands if isinstance(each, Cell)]
    numbers = [float(each) for each in operands if isinstance(each, int | float)]
    if len(cells) != 1 or not cells[0].is_monotone or len(numbers) != len(operands) - 1:
        return combined(kind, cells)
    (cell,) = cells
    if kind in (*COMPARISONS, "Binarizer", "IsNaN"):
        return stepped(kind, cell, numbers)
    if dtype.kind != "f" or np.isnan(numbers).any():  # Integers wrap around.
        return combined(kind, cells)
    if kind in ("Log", "Sqrt"):
        return cell.through(Dependence.MONOTONE).within(place, math.inf)
    if kind in _MONOTONE and (kind != "Clip" or operands[0] is cell):
        return cell.through(Dependence.MONOTONE)
    if kind not in _AFFINE or not np.isfinite(numbers).all():
        return combined(kind, cells)
    if kind == "Div" and (operands[0] is not cell or not numbers[0]):
        return combined(kind, cells)
    if kind in ("Mul", "Scaler") and not numbers[-1]:  # Zero, until the cell overflows.
        return stepped(kind, cell, [-math.inf, math.inf])
    return cell.through(Dependence.AFFINE)


def converted(cell: Cell, old: np.dtype, new: np.dtype) -> object:
    """The result of a Cast."""
    if old == new:
        return cell
    if not cell.is_monotone or new.kind not in "fi":
        return stepped("Cast", cell, [0]) if new.kind == "b" else combined("Cast", [cell])
    if new.kind == "f":
        return replace(cell, rounded=cell.rounded or new == np.float32)
    if old.kind == "i" and old.itemsize < new.itemsize:
        return cell
    assert cell.place is not None
    truncated = cell.through(Dependence.MONOTONE).within(cell.place, np.iinfo(new).max / 2)
    return replace(truncated, verbatim=cell.verbatim)


def imputed(cell: Cell, replaced: float) -> object:
    """Filling in a number, such as -999, makes a jump there. Filling in NaN makes none."""
    if cell.is_monotone and math.isnan(replaced):
        return replace(cell.through(Dependence.AFFINE), verbatim=cell.verbatim)
    return combined("Imputer", [cell])
