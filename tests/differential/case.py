"""What a draw gives to the differential suite."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Case:
    """A model with drawn settings, and its library's own way to predict.

    `predict` maps rows like `X` to one score, or a column of scores, for each output. `options`
    go to `probe`, and `settings` says what was drawn. `epsilon` is the precision in which the
    library computes. If `exact`, Paribus claims to read such a model, and `sampled` is a failure.
    """

    model: Any
    predict: Callable[[Any], Any]
    X: Any
    settings: dict[str, Any]
    options: dict[str, Any] = field(default_factory=dict)
    epsilon: float = 2.0**-52
    exact: bool = True


class RefusedError(Exception):
    """The library itself refuses the settings that were drawn."""


def pick(rng, *options):
    return options[rng.integers(len(options))]
