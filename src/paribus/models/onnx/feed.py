"""From the user's rows to the tensors that an ONNX graph takes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array, dense
from paribus.ir.network import scattered
from paribus.models.categories import as_pandas

Tensors = dict[str, Array]
_DTYPES = {"float": np.float32, "double": np.float64, "string": object, "bool": np.bool_}
_FLOATS = ("float", "double", "float16")


class Input(NamedTuple):
    """`kind` is ONNX's name for its type, such as "float"."""

    name: str
    kind: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class Feed:
    """One input takes the whole table, or each column has an input of its own.

    `batch` is the number of rows that the graph insists on, if it does.
    """

    inputs: list[Input]
    batch: int | None

    def __call__(self, rows: TableLike) -> Tensors:
        rows = as_pandas(rows)
        if len(self.inputs) == 1:
            name, kind, shape = self.inputs[0]
            tensor = cast(rows, kind)
            if (
                tensor.ndim == 2
                and len(shape) > 2
                and shape[1:] == [*[1] * len(shape[2:]), shape[-1]]
            ):
                tensor = np.expand_dims(tensor, tuple(range(1, len(shape) - 1)))  # As (n, 1, 1, 5).
            return {name: tensor}
        frame = pd.DataFrame(rows)
        return {
            name: cast(frame.iloc[:, at], kind).reshape(-1, *[1] * (len(shape) - 1))
            for at, (name, kind, shape) in enumerate(self.inputs)
        }

    def made_up(self) -> Tensors:
        """Rows near to 0 and far from it, for a model whose data is not at hand."""
        count, tensors = self.batch or 40, {}
        for at, (name, kind, shape) in enumerate(self.inputs):
            sizes = [size if isinstance(size, int) and size > 0 else 1 for size in shape[1:]]
            values = np.roll(scattered(np.zeros(math.prod(sizes)), count), at, axis=0)
            tensors[name] = cast(values * (kind in _FLOATS), kind).reshape(count, *sizes)
        return tensors


def count_of(tensors: Tensors) -> int:
    return len(next(iter(tensors.values())))


def batches(tensors: Tensors, size: int | None) -> Iterator[Tensors]:
    """Batches of this size. The last row is repeated to fill the last one."""
    count = count_of(tensors)
    if size is None:
        yield tensors
        return
    for start in range(0, count, size):
        chosen = np.minimum(np.arange(start, start + size), count - 1)
        yield {name: values[chosen] for name, values in tensors.items()}


def cast(values: TableLike, kind: str) -> Array:
    if kind == "string":
        cells = np.asarray(values, dtype=object)
        return np.where(pd.isna(cells), "", cells.astype(str)).astype(object)
    numbers = dense(values)
    if "int" in kind:
        if not (numbers == np.floor(numbers)).all():
            raise ValueError(f"an input of type {kind} can't take missing values or fractions")
        limits = np.iinfo(np.dtype(kind))  # The ends of a range without bounds must not wrap.
        numbers = np.clip(numbers, limits.min, np.nextafter(limits.max + 1.0, 0))
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(numbers, dtype=_DTYPES.get(kind, kind))
