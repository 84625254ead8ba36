"""What one feature is, and which values it may take."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args

import numpy as np

from paribus.core import limits
from paribus.core.aliases import Level
from paribus.core.arrays import Array, Name
from paribus.core.errors import InputError, amount, one_of, unknown
from paribus.core.pickling import public
from paribus.data.columns import as_days, plain
from paribus.data.expression import Expression, parse

Kind = Literal["continuous", "integer", "categorical", "fixed", "date", "duration", "offset"]
TIMES = ("date", "duration")
AMOUNTS = ("continuous", "integer")
OTHER = "(other)"
"""The level of a group that has no column, unless the user names it."""


@public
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
    weight : float, default=1.0
        A factor on what it costs recourse to change it.
    step : float or "round", optional
        Recourse changes it by multiples of this, counted from the present value. With "round" it
        advises amounts that a person would name, such as 31,000 and not 30,947.
    max_change : float or str, optional
        Recourse changes it by at most this amount, or this share of the present value, such as
        "20%".
    moves : dict or tuple of pairs, optional
        The only changes of level that recourse may advise, as `{"rent": ["owner"]}` or
        `[("rent", "owner")]`.
    fill : bool, default=False
        Recourse may fill it in where it is missing, at the cost of a change of level.
    label : str, optional
        What sentences, charts and the tables on pages call it.
    code : str or int, optional
        Its reason code.
    values : tuple of float, default=()
        The only amounts that it takes, such as `[36, 60]`. A neighbourhood holds at least the next
        one on each side. The bounds and the span are theirs, unless they are given.
    independent : bool, default=False
        The column can move alone, whatever the rows suggest: it is no formula of others, no
        indicator of a group, and holds no codes but those in `special`.
    helps : {"up", "down"}, optional
        The way in which it ought to help an applicant. A change the other way is no first reason
        for a refusal.
    guessed : tuple of {"low", "high", "levels"}, default=()
        Which of those were inferred from a handful of rows. Nothing is proved from a guess, such
        as that no plan exists. `Schema.edit` takes a field off this list when it sets it.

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
    weight: float = 1.0
    step: float | Literal["round"] | None = None
    max_change: float | str | None = None
    moves: tuple[tuple[Level, Level], ...] | None = None
    fill: bool = False
    label: str | None = None
    code: str | int | None = None
    values: tuple[float, ...] = ()
    independent: bool = False
    helps: Literal["up", "down"] | None = None
    guessed: tuple[str, ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        of = f"of {self.name!r}"
        one_of(f"kind {of}:", self.kind, get_args(Kind))
        one_of(f"direction {of}:", self.direction, ("up", "down", None))
        one_of(f"helps {of}:", self.helps, ("up", "down", None))
        one_of(f"independent {of}:", self.independent, (True, False))
        limits.within(f"Levels {of}", len(self.levels), limits.LEVELS, _FEWER_LEVELS)
        self._normalise()
        amount(f"The span {of}", self.span, zero=True)
        _require_sound_limits(self)
        if not isinstance(self.label, str | None) or not isinstance(self.code, str | int | None):
            raise InputError(f"The label {of} must be text, and its code text or a whole number.")
        if not self.low <= self.high:
            raise InputError(f"The bounds {of} are {self.low} to {self.high}. Put the lower first.")
        if self.kind == "integer" and np.ceil(self.low) > self.high:
            raise InputError(f"No integer lies within the bounds {of}. Widen them.")
        for key in ("direction", "helps"):
            if self.kind == "categorical" and getattr(self, key) and self.ranks is None:
                raise InputError(
                    f"The levels {of} have no order. List them from low to high with "
                    f"ordered=True, or remove its {key}."
                )
        for key in self.guessed:
            one_of(f"field in guessed {of}:", key, ("low", "high", "levels"))
        if self.independent and (self.derived is not None or self.columns):
            other = "columns" if self.columns else "derived"
            raise InputError(f"{self.name!r} has both independent and {other}. Keep just one.")
        if self.values:
            _require_sound_values(self)
        if self.special and self.kind not in AMOUNTS:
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
        values = _numbers(f"A value of {self.name!r}", self.values)
        fields: dict[str, object] = {
            "levels": tuple(dict.fromkeys(map(plain, self.levels))),
            "bulk": self.bulk and tuple(self.bulk),
            "code": plain(self.code),
            "special": _numbers(f"A special code of {self.name!r}", self.special),
            "values": values,
            "guessed": tuple(self.guessed),
            "columns": tuple(map(plain, self.columns)),
            "moves": None if self.moves is None else _pairs(self.name, self.moves),
        }
        if values and self.kind in AMOUNTS:
            fields["low"] = float(values[0]) if self.low == -math.inf else self.low
            fields["high"] = float(values[-1]) if self.high == math.inf else self.high
            fields["span"] = self.span or float(values[-1] - values[0])
        if self.kind in TIMES:
            is_date = self.kind == "date"
            fields |= {end: as_days(getattr(self, end), is_date) for end in ("low", "high")}
            fields["bulk"] = self.bulk and tuple(as_days(end, is_date) for end in self.bulk)
            fields["span"] = as_days(self.span, False)
            for key in ("step", "max_change"):
                if not isinstance(size := getattr(self, key), str | None):
                    fields[key] = as_days(size, False)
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


def _numbers(what: str, given: object) -> tuple[float, ...]:
    """One number or several, in order and each once."""
    several = isinstance(given, Iterable) and not isinstance(given, str)
    numbers = [plain(each) for each in (given if several else [given])]  # type: ignore[attr-defined]
    for each in numbers:
        if not isinstance(each, int | float) or isinstance(each, bool) or not math.isfinite(each):
            raise InputError(f"{what} is {each!r}. Give finite numbers.")
    return tuple(sorted(set(numbers)))


def _require_sound_values(feature: Feature) -> None:
    name, values = repr(feature.name), feature.values
    if feature.kind not in AMOUNTS:
        raise InputError(
            f"{name} is {feature.kind}, and only a continuous or an integer feature has values. "
            "Remove them. A category has levels."
        )
    limits.within(f"Values of {name}", len(values), limits.LEVELS, "Give it bounds instead.")
    if feature.derived is not None:
        raise InputError(f"{name} is derived, so its formula gives its values. Remove the list.")
    if feature.kind == "integer" and (broken := [each for each in values if each % 1]):
        raise InputError(
            f"{name} is an integer, but its values hold {broken[0]}. Give it the kind 'continuous'."
        )
    if both := sorted(set(values) & set(feature.special)):
        raise InputError(f"{name} has {both[0]} as a value and as a special code. Keep just one.")
    if not any(feature.low <= each <= feature.high for each in values):
        raise InputError(f"None of the values of {name} lies within its bounds. Widen them.")


def _pairs(name: Name, moves: object) -> tuple[tuple[Level, Level], ...]:
    if isinstance(moves, Mapping):
        moves = [
            (old, new)
            for old, ends in moves.items()
            for new in (ends if isinstance(ends, list | tuple) else [ends])
        ]
    if not isinstance(moves, list | tuple) or not all(
        isinstance(pair, list | tuple) and len(pair) == 2 for pair in moves
    ):
        raise InputError(
            f"The moves of {name!r} are {moves!r}. Give pairs of levels, each from and to."
        )
    return tuple(dict.fromkeys((plain(old), plain(new)) for old, new in moves))


def _require_sound_limits(feature: Feature) -> None:
    of = f"of {feature.name!r}"
    amount(f"The weight {of}", feature.weight, zero=True)
    one_of(f"fill {of}:", feature.fill, (True, False))
    if not feature.numeric and (feature.step, feature.max_change) != (None, None):
        raise InputError(
            f"{feature.name!r} is no amount, so it has no step or max_change. List its moves."
        )
    if isinstance(feature.step, str) and feature.step != "round":
        raise InputError(f"The step {of} is {feature.step!r}. Give a number above 0, or 'round'.")
    if feature.step == "round" and feature.kind == "date":
        raise InputError(f"The step {of} is 'round', which no date is. Give it in days.")
    step = 1 if feature.step in (None, "round") else amount(f"The step {of}", feature.step)
    if feature.kind == "integer" and step % 1:
        raise InputError(f"The step {of} is {step:g}, but it is an integer. Give a whole number.")
    largest_change(feature, np.zeros(1))
    if feature.moves is not None and feature.kind != "categorical":
        raise InputError(f"{feature.name!r} has no levels to move between. Give it a max_change.")
    for level in (level for pair in feature.moves or () for level in pair):
        if level not in feature.levels:
            raise unknown(f"level in the moves {of}:", level, feature.levels)


def largest_change(feature: Feature, value: Array) -> Array:
    """How far `max_change` lets recourse move from each of these values."""
    most, what = feature.max_change, f"The max_change of {feature.name!r}"
    if not isinstance(most, str):
        return np.full(len(value), math.inf if most is None else amount(what, most, zero=True))
    if not re.fullmatch(r"\d+(\.\d+)? ?%", most):
        raise InputError(f"{what} is {most!r}. Give an amount, or a share such as '20%'.")
    if feature.kind == "date":
        raise InputError(f"{what} is a share, which a date does not have. Give it in days.")
    return np.asarray(np.abs(value) * float(most[:-1]) / 100)


def is_movable(feature: Feature) -> bool:
    return feature.kind not in ("fixed", "offset") and feature.derived is None
