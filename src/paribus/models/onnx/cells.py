"""How one element of an ONNX tensor follows the user's columns, and what operators do to that."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from paribus.core.arrays import Array
from paribus.ir.parsed import Bins, Dependence, ModelInput

COMPARISONS = ("Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal")
_AFFINE = ("Add", "Sub", "Mul", "Div", "Sum", "Neg", "Scaler")
_MONOTONE = ("Clip", "Min", "Max", "Relu", "Exp", "Floor", "Ceil", "Round")


@dataclass(frozen=True)
class TensorColumn:
    """A column of the tensor `name`. From that tensor it gives NaN where a value exceeds `size`."""

    name: str
    column: int
    size: float = math.inf

    def __call__(self, tensor: Array) -> Array:
        values = tensor[:, self.column]
        return np.where(np.abs(values) > self.size, np.nan, values)


@dataclass(frozen=True)
class Cell:
    """An element that depends on the input. A constant one is just its value.

    `place` is where its value can be had, and the measures of `input` are such places too. A
    `verbatim` cell holds its column's own levels, and a `rounded` one has been a float32.
    """

    input: ModelInput
    place: TensorColumn | None = None
    verbatim: bool = False
    rounded: bool = False

    @property
    def is_monotone(self) -> bool:
        return self.input.shape <= Dependence.MONOTONE and self.place is not None

    def through(
        self, shape: Dependence, *domains: TensorColumn, bins: Bins | None = None
    ) -> "Cell":
        after = self.input.through(shape, bins).defined_on(*domains)
        return replace(self, input=after, verbatim=False)


def combined(kind: str, operands: Iterable[object]) -> object:
    """Any function of these. Steps of one measure give steps again."""
    cells = list(dict.fromkeys(each for each in operands if isinstance(each, Cell)))
    if not cells:
        return None
    inputs = [each.input for each in cells]
    bins = [each.bins for each in inputs if each.bins]
    if len(bins) == len(cells) and len({each.measure for each in bins}) == 1:
        joined = Bins(bins[0].measure, frozenset().union(*(each.edges for each in bins)))
        return replace(cells[0], input=replace(inputs[0], bins=joined))
    reasons = (each.reason for each in inputs if each.reason)
    return Cell(
        ModelInput.mixing(inputs, next(reasons, f"it goes through the ONNX graph's {kind}"))
    )


def stepped(kind: str, cell: Cell, values: Iterable[float]) -> object:
    """A function that changes only at these values of the cell, or just after them."""
    if not cell.is_monotone or cell.place is None:
        return combined(kind, [cell])
    known = [value for value in values if not math.isnan(value)]
    edges = frozenset([*known, *(math.nextafter(value, math.inf) for value in known)])
    return cell.through(Dependence.STEPS, bins=Bins(cell.place, edges))


def calculated(
    kind: str, operands: Sequence[object], place: TensorColumn, dtype: np.dtype
) -> object:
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
        return cell.through(Dependence.MONOTONE, place)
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
    truncated = cell.through(Dependence.MONOTONE, replace(cell.place, size=np.iinfo(new).max / 2))
    return replace(truncated, verbatim=cell.verbatim)


def imputed(cell: Cell, replaced: float) -> object:
    """Filling in a number, such as -999, makes a jump there. Filling in NaN makes none."""
    if cell.is_monotone and math.isnan(replaced):
        return replace(cell.through(Dependence.AFFINE), verbatim=cell.verbatim)
    return combined("Imputer", [cell])
