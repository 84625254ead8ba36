"""What Paribus needs from a model, and how a user describes a module or a function."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cloudpickle

from paribus.core.arrays import Array, Name, dense
from paribus.core.errors import InputError, NotExactError, one_of
from paribus.core.reading import Reading

FLOAT32_EPSILON = 2.0**-23
FLOAT64_EPSILON = 2.0**-52
MADE_UP_LEVEL = "a level that no model knows"


@dataclass(frozen=True)
class Model:
    """Says what a module or a function returns: "logits", "probabilities" or a "value".

    It is needed for several columns or a change of scale. `classes` labels the columns; one
    column of logits or probabilities belongs to the second of two classes.
    """

    obj: Any
    returns: str = "value"
    classes: Sequence[Any] | None = None

    def __post_init__(self) -> None:
        one_of("returns:", self.returns, ("logits", "probabilities", "value"))
        if self.classes is not None:
            object.__setattr__(self, "classes", tuple(self.classes))
            if len(set(self.classes)) < len(self.classes):
                raise InputError("classes holds a label twice. Give each column its own label.")


class Adapter(ABC):
    """One model, as the rest of Paribus sees it.

    `scales` lists those that it answers on, the default first: "probability" and "raw" for a
    classifier, "value" and "raw" otherwise. `names` and `width` describe its columns where it
    knows them, and `epsilon` is the precision of its arithmetic. Columns are told by position.
    """

    scales: tuple[str, ...] = ("value", "raw")
    is_classifier = False
    classes: tuple[Any, ...] | None = None
    names: tuple[Name, ...] | None = None
    width: int | None = None
    epsilon = FLOAT64_EPSILON
    blank: float | None = None
    """A number, such as -999, that the model takes for a blank just as it takes NaN."""
    has_cutoff = False
    """Whether it is known to decide by a threshold of its own, and not by the highest score."""

    def __init__(self, obj: Any) -> None:
        self.obj = obj

    @abstractmethod
    def scores(self, rows: Any, scale: str) -> Any:
        """The model's own answer. A binary classifier may give its second class's column alone."""

    def read(self, rows: Any) -> Reading:
        """The model's structure, for rows of the same type as these."""
        raise NotExactError(f"{self.description} is not a kind of model that Paribus can read")

    def labels(self, rows: Any) -> Array | None:
        """The classes that the model itself decides on, if it has a rule of its own for that."""
        return None

    def differentiable(self, scale: str) -> Callable[[Any], Any] | None:
        """The scores as a function from tensor to tensor, if the model is made of those."""
        return None

    def trees_for_shap(self, rows: Any) -> tuple[Any, Any, list[int]]:
        """What shap's TreeExplainer takes, and for each of its columns the user's column."""
        return self.obj, dense(rows), list(range(rows.shape[1]))

    def verify(self) -> None:
        """Refuse a damaged model before its own library runs it, which could end the process."""
        return

    def levels(self, named: bool) -> Mapping[int, tuple[Any, ...]]:
        """The levels that each categorical column had in training; () where it does not say.

        `named` tells whether the rows come as a frame: some libraries take an array of codes.
        """
        return {}

    @property
    def hashed(self) -> Mapping[int, float]:
        """The categories that it uses, and takes any text for, with their shares of importance."""
        return {}

    @property
    def numeric(self) -> frozenset[int]:
        """The columns that the model is known to take as numbers."""
        return frozenset()

    @property
    def monotone(self) -> Mapping[int, int]:
        """The constraints that the model declares on its raw score: 1 or -1. Never trusted."""
        return {}

    @property
    def description(self) -> str:
        return str(getattr(self.obj, "__name__", type(self.obj).__name__))

    def digest(self) -> str | None:
        """A hash of the model, or None for an object that can't be serialised."""
        try:
            return hashlib.sha256(self.serialised()).hexdigest()
        except Exception:
            return None

    def serialised(self) -> bytes:
        return bytes(cloudpickle.dumps(self.obj))
