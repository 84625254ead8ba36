"""A change that the user defines by a function. It stands wherever a feature can."""

import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from paribus.core import limits
from paribus.core.aliases import Level, Record
from paribus.core.arrays import Name
from paribus.core.errors import InputError
from paribus.core.pickling import PublicName, public
from paribus.data import imaging
from paribus.data.columns import plain
from paribus.data.words import without_sentence

UNCHANGED = "(unchanged)"
"""The level of a change that leaves an input as it is."""
Range = tuple[float, float]


@public
@dataclass(frozen=True, eq=False)
class Change:
    """A feature of any kind of input, which your own function changes.

    Each listed value is tried, so the answer is "exact" for those, whatever the model. It is
    "sampled" for a range, and where the function draws random numbers.

    Parameters
    ----------
    name : str
        Its name in the `feature` column.
    function : callable
        `function(one_input, value)` returns the changed input. It gets a copy of one image,
        sequence or text, or one row: a Series for a frame, and a vector for an array. The global
        generators of Python, NumPy and torch are seeded for each call. If it has a parameter
        `rng`, it gets a seeded NumPy generator there.
    values : sequence, optional
        The values to try, of any type. They are the change's levels.
    between : (float, float), optional
        In place of `values`, a range of numbers.
    column : str or int, optional
        The function gets this cell of a row, and returns its new value.

    Examples
    --------
    >>> import paribus
    >>> def shouting(texts):
    ...     return [sum(map(str.isupper, text)) for text in texts]
    >>> case = paribus.Change("case", lambda text, how: getattr(text, how)(), ["lower", "upper"])
    >>> paribus.probe(shouting, ["Hello"], features=case).levels()[["level", "mean"]]
       level  mean
    0  lower   0.0
    1  upper   5.0
    """

    name: str
    function: Callable[..., Any]
    values: Sequence[Any] | None = None
    _: KW_ONLY
    between: Range | None = None
    column: Name | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name or not callable(self.function):
            raise InputError(
                f"A change is given as {self.name!r} and {self.function!r}. Give its name first, "
                "and then a function of one input and a value."
            )
        if self.function is without_sentence and self.values is None and self.between is None:
            return  # The texts say how many sentences there are.
        if (self.values is None) == (self.between is None):
            raise InputError(
                f"{self.name!r} needs either values=[...], which are all tried, or "
                "between=(low, high). Give one of them."
            )
        if self.between is None:
            object.__setattr__(self, "values", _listed(self.name, self.values))
        else:
            object.__setattr__(self, "between", _range(self.name, self.between))
        if isinstance(self.function, imaging.Effect):
            self.function.require(self.values or self.between or ())

    @classmethod
    def blur(
        cls, values: Sequence[float] | None = None, *, between: Range | None = None
    ) -> "Change":
        """Blur images, with a Gaussian.

        Parameters
        ----------
        values : sequence of float, optional
            Its standard deviations, in pixels. By default 0.5, 1 and 2.
        between : (float, float), optional
            In place of `values`, a range of them.

        Returns
        -------
        Change

        Examples
        --------
        >>> import paribus
        >>> paribus.Change.blur().values
        (0.5, 1, 2)
        """
        return _of_effect("blur", values, between)

    @classmethod
    def brightness(
        cls, values: Sequence[float] | None = None, *, between: Range | None = None
    ) -> "Change":
        """Darken or brighten images.

        Parameters
        ----------
        values : sequence of float, optional
            Factors, of which 0 gives black and 1 changes nothing. By default 0.6, 0.8, 1.2 and 1.4.
        between : (float, float), optional
            In place of `values`, a range of them.

        Returns
        -------
        Change

        Examples
        --------
        >>> import paribus
        >>> paribus.Change.brightness(between=(0.5, 1.5)).name
        'brightness'
        """
        return _of_effect("brightness", values, between)

    @classmethod
    def contrast(
        cls, values: Sequence[float] | None = None, *, between: Range | None = None
    ) -> "Change":
        """Lower or raise the contrast of images.

        Parameters
        ----------
        values : sequence of float, optional
            Factors, of which 0 gives the image's mean grey and 1 changes nothing. By default 0.6,
            0.8, 1.2 and 1.4.
        between : (float, float), optional
            In place of `values`, a range of them.

        Returns
        -------
        Change

        Examples
        --------
        >>> import paribus
        >>> paribus.Change.contrast([0.5]).name
        'contrast'
        """
        return _of_effect("contrast", values, between)

    @classmethod
    def jpeg(
        cls, values: Sequence[float] | None = None, *, between: Range | None = None
    ) -> "Change":
        """Save images as JPEG, and load them again.

        Parameters
        ----------
        values : sequence of int, optional
            Qualities, from 1 to 100. By default 10, 30 and 75.
        between : (float, float), optional
            In place of `values`, a range of them.

        Returns
        -------
        Change

        Examples
        --------
        >>> import paribus
        >>> paribus.Change.jpeg().values
        (10, 30, 75)
        """
        return _of_effect("jpeg", values, between)

    @classmethod
    def rotation(
        cls, values: Sequence[float] | None = None, *, between: Range | None = None
    ) -> "Change":
        """Turn images about their centre. The corners that come into view are black.

        Parameters
        ----------
        values : sequence of float, optional
            Degrees, counterclockwise. By default -15, -5, 5 and 15.
        between : (float, float), optional
            In place of `values`, a range of them.

        Returns
        -------
        Change

        Examples
        --------
        >>> import paribus
        >>> paribus.Change.rotation(between=(-10, 10)).between
        (-10.0, 10.0)
        """
        return _of_effect("rotation", values, between)

    @classmethod
    def drop_sentence(cls, *, column: Name | None = None) -> "Change":
        """Leave out each sentence of a text in turn. The levels count them from 1.

        Parameters
        ----------
        column : str or int, optional
            The column that holds the text, if there are several.

        Returns
        -------
        Change

        Examples
        --------
        >>> import paribus
        >>> def praise(texts):
        ...     return [text.count("good") for text in texts]
        >>> dropped = paribus.Change.drop_sentence()
        >>> findings = paribus.probe(praise, ["It came. It is good."], features=dropped)
        >>> findings.witness(0, dropped).inputs
        ['It came. It is good.', 'It came.']
        """
        return Change("dropped sentence", without_sentence, column=column)

    def __reduce__(self) -> tuple[object, ...]:
        """A built-in function is stored by its name, so that its module is free to move."""
        function = self._recorded().get("change", self.function)
        fields = self.name, function, self.values, self.between, self.column
        return PublicName("Change._restored"), fields

    @staticmethod
    def _restored(
        name: str, function: Any, values: Any, between: Range | None, column: Name | None
    ) -> "Change":
        function = BUILT_IN[function] if isinstance(function, str) else function
        return Change(name, function, values, between=between, column=column)

    @property
    def _is_for_texts(self) -> bool:
        return self.function is without_sentence

    def _recorded(self) -> Record:
        """As a rules file writes it. Of the user's own function, it has only the name."""
        own = getattr(self.function, "__name__", type(self.function).__name__)
        record: dict[str, Any] = {"feature": self.name, "function": own}
        if isinstance(self.function, imaging.Effect):
            record = {"feature": self.name, "change": self.function.name}
        elif self.function is without_sentence:
            record = {"feature": self.name, "change": "drop_sentence"}
        given = {
            "values": self.values and list(map(level_of, self.values)),
            "between": self.between and list(self.between),
            "column": self.column,
        }
        return record | {key: each for key, each in given.items() if each is not None}


BUILT_IN: dict[str, Callable[..., Any]] = {**imaging.EFFECTS, "drop_sentence": without_sentence}


def _of_effect(name: str, values: Sequence[float] | None, between: Range | None) -> Change:
    effect = imaging.EFFECTS[name]
    values = effect.usual if values is None and between is None else values
    return Change(name, effect, values, between=between)


def level_of(value: object) -> Level:
    """What results call a value: itself if it is a plain one, and else its name or its text."""
    value = plain(value)
    if isinstance(value, str | int) or (isinstance(value, float) and not math.isnan(value)):
        return value
    return str(getattr(value, "__name__", value))


def _listed(name: str, given: object) -> tuple[Any, ...]:
    if isinstance(given, str | bytes | Mapping | set) or not isinstance(given, Iterable):
        raise InputError(f"{name!r} has {given!r} for its values. Give them as a list.")
    if isinstance(given, range):
        limits.within(f"Values of {name!r}", len(given), limits.LEVELS, "List fewer.")
    values = tuple(given)
    limits.within(f"Values of {name!r}", len(values), limits.LEVELS, "List fewer.")
    if not values:
        raise InputError(f"{name!r} has no values. List one or more.")
    return values


def _range(name: str, given: Any) -> Range:
    ends = list(given) if isinstance(given, Iterable) else []
    are_finite = all(isinstance(end, numbers.Real) and math.isfinite(end) for end in ends)
    if len(ends) != 2 or not are_finite or not ends[0] < ends[1]:
        raise InputError(f"{name!r} is between {given!r}. Give two numbers, the lower first.")
    return float(ends[0]), float(ends[1])


def changes_among(features: object) -> list[Change]:
    listed = features if isinstance(features, list | tuple) else [features]
    return [each for each in listed if isinstance(each, Change)]


def refuse_changes(features: object) -> None:
    for change in changes_among(features):
        raise InputError(
            f"{change.name!r} is a Change, which only probe and check take. Give a column, a path "
            "or an edit here."
        )
