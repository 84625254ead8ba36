"""Errors and warnings. Each message names the cause and the remedy."""

import difflib
import importlib
import math
import numbers
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from paribus.core.isolation import is_news
from paribus.core.pickling import public


class Argument(str):
    """In a message, the name of a keyword argument, which is a flag on the command line."""


class _Message(Exception):
    """Its `args` are the parts of one message: text, and the `Argument`s that it names."""

    @property
    def arguments(self) -> tuple[str, ...]:
        """The keyword arguments that the remedy names.

        Returns
        -------
        tuple of str
            Their names, which the command shows as flags.

        Examples
        --------
        >>> import numpy as np
        >>> import paribus
        >>> model = paribus.Model(lambda X: X, "logits", classes=["a", "b", "c"])
        >>> try:
        ...     paribus.recourse(model, np.eye(3).repeat(40, axis=0), want=paribus.Above(0.5))
        ... except paribus.InputError as error:
        ...     print(error.arguments)
        ('output',)
        """
        return tuple(str(part) for part in self.args if isinstance(part, Argument))

    def _spelt(self, argument: Callable[[str], str]) -> str:
        return "".join(
            argument(part) if isinstance(part, Argument) else str(part) for part in self.args
        )

    def __str__(self) -> str:
        return self._spelt("{}=".format)


def with_flags(message: object) -> str:
    """A message as the command shows it."""
    if not isinstance(message, _Message):
        return str(message)
    return message._spelt(lambda name: "--" + name.replace("_", "-"))


@public
class ParibusError(_Message):
    """The base of every error that Paribus raises on purpose. Each names its cause and remedy.

    Examples
    --------
    >>> import paribus
    >>> try:
    ...     paribus.Queries(0)
    ... except paribus.ParibusError as error:
    ...     print(error)
    n is 0. Give a whole number, 2 or more.
    """


@public
class InputError(ParibusError, ValueError):
    """An argument, a table or a file can't be used as it is. It is also a `ValueError`.

    Examples
    --------
    >>> import paribus
    >>> X = paribus.credit_data()[0].head(100)
    >>> try:
    ...     paribus.probe(lambda X: X["Age"], X, features="Agee")
    ... except paribus.InputError as error:
    ...     print(error)
    Unknown feature 'Agee'. Did you mean 'Age'? ...
    """


@public
class ModelError(ParibusError):
    """The model can't be loaded or asked, or its answers can't be trusted.

    Examples
    --------
    >>> import paribus
    >>> X = paribus.credit_data()[0].head(100)
    >>> try:
    ...     paribus.probe(lambda X: X["Age"] * float("nan"), X)
    ... except paribus.ModelError as error:
    ...     print('NaN' in str(error))
    True
    """


@public
class NotExactError(ParibusError):
    """An exact answer can't be had. With `engine="auto"` its reason becomes a note instead.

    Examples
    --------
    >>> import numpy as np
    >>> import paribus
    >>> X = np.linspace(0, 1, 100)[:, None]
    >>> try:
    ...     paribus.probe(lambda X: np.sin(X[:, 0]), X, engine="exact")
    ... except paribus.NotExactError:
    ...     print("A function can only be queried.")
    A function can only be queried.
    """


class RefutedError(NotExactError):
    """The user's own model contradicts what was read from it, or a claim that rests on that."""

    counterexample: tuple[Any, ...] = ()
    """The inputs that refute a claim, one row for each side of it, in the type of X."""


@public
class ParibusWarning(_Message, UserWarning):
    """The result stands, but something about it deserves a look. It is in the `notes` too.

    Examples
    --------
    >>> import warnings
    >>> import paribus
    >>> X = paribus.credit_data()[0].head(5)
    >>> with warnings.catch_warnings(action="ignore", category=paribus.ParibusWarning):
    ...     findings = paribus.probe(lambda X: X["Age"], X, features="Age")
    >>> any("only 5 rows" in note for note in findings.notes)
    True
    """


def warn(*parts: str) -> str:
    """Returns the message, for a result's notes."""
    warning = ParibusWarning(*parts)
    if is_news(str(warning)):
        warnings.warn(warning, stacklevel=3)
    return str(warning)


def listing(names: Iterable[object], most: int = 12, shown: Callable[[object], str] = repr) -> str:
    texts = list(map(shown, names))
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def suggestion(name: object, known: Sequence[object]) -> str:
    """The nearest valid name if there is one, and the valid names."""
    by_text = {str(option).casefold(): option for option in known}
    close = difflib.get_close_matches(str(name).strip().casefold(), by_text, n=1)
    guess = f"Did you mean {by_text[close[0]]!r}? " if close else ""
    return f"{guess}Choose from {listing(known)}."


def unknown(what: str, name: object, known: Sequence[object]) -> InputError:
    return InputError(f"Unknown {what} {name!r}. {suggestion(name, known)}")


def one_of(what: str, value: object, known: Sequence[object]) -> None:
    if not any(type(value) is type(option) and value == option for option in known):
        raise unknown(what, value, known)


def share_of_span(name: str, value: Any) -> float:
    """As a float. It may be 0, or infinite."""
    if not (isinstance(value, numbers.Real) and not isinstance(value, bool) and float(value) >= 0):
        raise InputError(f"{name} is {value!r}. Give a share of the span, such as 0.1, or inf.")
    return float(value)


def amount(name: str, value: Any, *, zero: bool = False) -> float:
    """`value` as a float, if it is finite and above zero (or zero itself, where allowed)."""
    number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (number and math.isfinite(value) and (value > 0 or (zero and value == 0))):
        legal = "0 or more" if zero else "above 0"
        raise InputError(f"{name} is {value!r}. Give a finite number, {legal}.")
    return float(value)


def count(name: str, value: object, least: int = 1) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} is {value!r}. Give a whole number, {least} or more.")
    return int(value)


def first_line(error: BaseException) -> str:
    """A library's error in one line, without its stack trace."""
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0][:300]}" if lines else type(error).__name__


def need(module: str, purpose: str) -> Any:
    """Import an optional library, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        top = module.partition(".")[0]
        package = {"distributed": "'dask[distributed]'", "captum": "torch captum"}.get(top, top)
        raise InputError(
            f"{purpose} needs {top}, which can't be imported ({error}). "
            f"Install it with: pip install {package}"
        ) from error
