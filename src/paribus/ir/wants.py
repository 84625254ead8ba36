"""What is wanted of an output: a class, or a score beyond a cut-off or between two."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from paribus.core.aliases import Level
from paribus.core.errors import InputError
from paribus.core.pickling import public


@dataclass(frozen=True)
class CutOff:
    threshold: float

    def __post_init__(self) -> None:
        if not isinstance(self.threshold, int | float | np.number) or not math.isfinite(
            self.threshold
        ):
            raise InputError(f"The cut-off is {self.threshold!r}. Give a finite number.")


@public
class Above(CutOff):
    """For `recourse` or a `Policy`: an output at or above a threshold.

    Parameters
    ----------
    threshold : float
        A finite cut-off, on the scale of the output.

    Examples
    --------
    >>> import paribus
    >>> X = paribus.credit_data()[0].head(100)
    >>> result = paribus.recourse(lambda X: X["Age"], X, want=paribus.Above(40), features="Age")
    >>> result.best()[["value", "new_value"]].iloc[0].tolist()
    [30.0, 40.0]
    """


@public
class Below(CutOff):
    """For `recourse` or a `Policy`: an output strictly below a threshold.

    Parameters
    ----------
    threshold : float
        A finite cut-off, on the scale of the output.

    Examples
    --------
    >>> import paribus
    >>> X = paribus.credit_data()[0].head(100)
    >>> result = paribus.recourse(lambda X: X["Age"], X, want=paribus.Below(25), features="Age")
    >>> result.best()[["value", "new_value"]].iloc[0].tolist()
    [30.0, 24.0]
    """


@public
@dataclass(frozen=True)
class Between:
    """For `recourse` or a `Policy`: an output from `low` to `high`, both included.

    Parameters
    ----------
    low, high : float
        Finite cut-offs, on the scale of the output.

    Examples
    --------
    >>> import paribus
    >>> X = paribus.credit_data()[0].head(100)
    >>> want = paribus.Between(40, 45)
    >>> result = paribus.recourse(lambda X: X["Age"], X, want=want, features="Age")
    >>> result.best()["new_value"].head(2).tolist()
    [40.0, 45.0]
    """

    low: float
    high: float

    def __post_init__(self) -> None:
        if CutOff(self.low).threshold > CutOff(self.high).threshold:
            raise InputError(f"The cut-offs are {self.low} and {self.high}. Put the lower first.")


Want: TypeAlias = Above | Below | Between | Level


def ends_of(want: CutOff | Between) -> tuple[float, float]:
    """The least and the greatest output that will do."""
    if isinstance(want, Between):
        return float(want.low), float(want.high)
    if isinstance(want, Above):
        return float(want.threshold), math.inf
    return -math.inf, math.nextafter(want.threshold, -math.inf)


def words_of(want: CutOff | Between) -> str:
    """What follows the name of the output in a sentence."""
    if isinstance(want, Between):
        return f"from {want.low:.15g} to {want.high:.15g}"
    return f"{'of at least' if isinstance(want, Above) else 'below'} {want.threshold:.15g}"


def output_for(want: Want | None, output: Level | None) -> Level | None:
    """The wanted class is the one under study, unless another is named."""
    return want if output is None and not isinstance(want, CutOff | Between) else output
