"""What one feature is, and which values it may take."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from paribus.core import limits
from paribus.core.aliases import Level
from paribus.core.arrays import Array, Name
from paribus.core.errors import InputError, amount, one_of
from paribus.data.columns import as_days, plain
from paribus.data.expression import Expression, parse

Kind = Literal["continuous", "integer", "categorical", "fixed", "date", "duration", "offset"]
TIMES = ("date", "duration")


@dataclass(frozen=True)
class Feature:
    """One feature of a `Schema`.

    Parameters
    ----------
    name : str or int
        The column's name, or its position in an array.
    kind : {"continuous", "integer", "categorical", "fixed", "date", "duration", "offset"}
        A "fixed" column, such as free text, reaches the model but is never moved. Dates and
        durations are measured in days. An "offset" is no input of the model: it is added to the
        raw score, as XGBoost's `base_margin` or LightGBM's `init_score`.
    low, high : float, default=-inf and inf
        The bounds. A date or a duration may be given as one.
    span : float, default=0.0
        What a radius is a share of.
    bulk : (float, float), optional
        The 5th and 95th percentiles. A witness outside them is marked as such.
    levels : tuple, default=()
        The values of a category.
    frozen : bool, default=False
        Recourse may not change it.
    direction : {"up", "down"}, optional
        Recourse may change it only this way.
    ordered : bool, default=False
        The levels are listed from low to high, so monotone rules and `direction` apply.
    derived : str, optional
        A formula, such as "Amount / Price". The column is recomputed whenever one of its inputs
        moves, and is never moved itself.
    special : tuple of float, default=()
        Codes that stand among the amounts, such as 999 for "never". No row is moved to, from or
        through one.
    columns : tuple, default=()
        The indicator columns that stand for the levels, in their order: see `Schema.group`.

    Examples
    --------
    >>> from paribus import Feature
    >>> Feature("Age", "integer", low=18, high=99, span=50, frozen=True).numeric
    True
    """

    name: Name
    kind: Kind
    low: float = -math.inf
    high: float = math.inf
    span: float = 0.0
    bulk: tuple[float, float] | None = None
    levels: tuple[Level, ...] = ()
    frozen: bool = False
    direction: Literal["up", "down"] | None = None
    ordered: bool = False
    derived: str | None = None
    special: tuple[float, ...] = ()
    columns: tuple[Name, ...] = ()

    def __post_init__(self) -> None:
        of = f"of {self.name!r}"
        one_of(f"kind {of}:", self.kind, get_args(Kind))
        one_of(f"direction {of}:", self.direction, ("up", "down", None))
        limits.within(f"Levels {of}", len(self.levels), limits.LEVELS, _FEWER_LEVELS)
        self._normalise()
        amount(f"The span {of}", self.span, zero=True)
        if not self.low <= self.high:
            raise InputError(f"The bounds {of} are {self.low} to {self.high}. Put the lower first.")
        if self.kind == "integer" and np.ceil(self.low) > self.high:
            raise InputError(f"No integer lies within the bounds {of}. Widen them.")
        if self.kind == "categorical" and self.direction and self.ranks is None:
            raise InputError(
                f"The levels {of} have no order. List them from low to high with ordered=True, "
                "or remove its direction."
            )
        if self.special and self.kind not in ("continuous", "integer"):
            raise InputError(
                f"{self.name!r} is no amount, so it has no special codes. Remove them."
            )
        if self._formula and not self._formula.columns:
            raise InputError(
                f"The formula {of} names no column. Give the feature the kind 'fixed'."
            )
        if self.columns and (
            self.kind != "categorical" or len(self.levels) - len(self.columns) not in (0, 1)
        ):
            raise InputError(
                f"{self.name!r} has {len(self.columns)} indicator columns. Make it categorical, "
                "with a level for each in their order, and last the level that has no column, if "
                "any."
            )

    def _normalise(self) -> None:
        codes = (
            [self.special] if isinstance(self.special, int | float) else map(plain, self.special)
        )
        fields: dict[str, object] = {
            "levels": tuple(dict.fromkeys(map(plain, self.levels))),
            "bulk": self.bulk and tuple(self.bulk),
            "special": tuple(sorted({_code(self.name, code) for code in codes})),
            "columns": tuple(map(plain, self.columns)),
        }
        if self.kind in TIMES:
            is_date = self.kind == "date"
            fields |= {end: as_days(getattr(self, end), is_date) for end in ("low", "high")}
            fields["bulk"] = self.bulk and tuple(as_days(end, is_date) for end in self.bulk)
            fields["span"] = as_days(self.span, False)
        vars(self).update(fields)

    @property
    def _formula(self) -> Expression | None:
        return None if self.derived is None else parse(self.derived)

    @property
    def ranks(self) -> Array | None:
        """Each level's place in their order, if they have one. False comes before True.

        Returns
        -------
        ndarray or None

        Examples
        --------
        >>> from paribus import Feature
        >>> Feature("Owner", "categorical", levels=(True, False)).ranks.tolist()
        [1, 0]
        """
        if self.kind == "categorical" and self.ordered:
            return np.arange(len(self.levels))
        truths = self.levels and all(isinstance(level, bool) for level in self.levels)
        return np.array(self.levels, dtype=np.int64) if truths else None

    @property
    def numeric(self) -> bool:
        """Whether its values are amounts, and not levels.

        Returns
        -------
        bool

        Examples
        --------
        >>> from paribus import Feature
        >>> Feature("Home", "categorical", levels=("own", "rent")).numeric
        False
        """
        return self.kind not in ("categorical", "fixed")


_FEWER_LEVELS = "Group the rare levels, or give the feature the kind 'fixed'."


def _code(name: Name, code: object) -> float:
    if not isinstance(code, int | float) or isinstance(code, bool) or not math.isfinite(code):
        raise InputError(f"A special code of {name!r} is {code!r}. Give finite numbers.")
    return code


def is_movable(feature: Feature) -> bool:
    return feature.kind not in ("fixed", "offset") and feature.derived is None
