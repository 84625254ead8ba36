"""What is read out of a model: its structure, and how the user's columns reach that structure."""

from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from paribus.core.arrays import Array, dense
from paribus.ir.forest import Forest, StepFunction
from paribus.ir.links import Link
from paribus.ir.network import Network


class Dependence(IntEnum):
    """How an input follows one of the user's columns, from the simplest to the unknown."""

    SAME = 0
    AFFINE = 1
    MONOTONE = 2
    STEPS = 3
    UNKNOWN = 4


@dataclass(frozen=True)
class Bins:
    """An input is constant while `measure(rows)`, which is monotone, stays between two `edges`."""

    measure: Callable[[Any], Array]
    edges: Array


@dataclass(frozen=True)
class ModelInput:
    """One input of the structure: the user's columns that it depends on, and how.

    That holds only where each of `domains` gives numbers: the log of a negative is missing, which
    a later step may fill in with anything.
    """

    sources: frozenset[int]
    shape: Dependence = Dependence.SAME
    bins: Bins | None = None
    reason: str = ""
    domains: tuple[Callable[[Any], Array], ...] = ()


@dataclass(frozen=True)
class ParsedModel:
    """`links[scale](structure(encode(rows)))` is what the model answers on that scale.

    `inputs` is None where the structure takes the user's columns as they are.
    """

    structure: Forest | Network | StepFunction
    links: Mapping[str, Link]
    encode: Callable[[Any], Array] = dense
    inputs: list[ModelInput] | None = None

    def inputs_of(self, column: int) -> dict[int, ModelInput]:
        """The inputs that change when this column does, by position."""
        if self.inputs is None:
            return {column: ModelInput(frozenset([column]))}
        return {at: each for at, each in enumerate(self.inputs) if column in each.sources}


def plain_inputs(columns: Iterable[int], categorical: Container[int] = ()) -> list[ModelInput]:
    """Inputs that are these columns as they are, or the codes of their levels."""
    return [
        ModelInput(
            frozenset([column]), Dependence.UNKNOWN, reason="the model takes it as a category"
        )
        if column in categorical
        else ModelInput(frozenset([column]))
        for column in columns
    ]
