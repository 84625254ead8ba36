"""Errors and warnings. Each message names the cause and the remedy."""

import difflib
import importlib
import math
import numbers
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any


class Argument(str):
    """In a message, the name of a keyword argument, which is a flag on the command line."""


class _Message(Exception):
    """Its `args` are the parts of one message: text, and the `Argument`s that it names."""

    @property
    def arguments(self) -> tuple[str, ...]:
        """The keyword arguments that the remedy names."""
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


class ParibusError(_Message):
    """The base of every error that Paribus raises on purpose."""


class InputError(ParibusError, ValueError):
    """An argument, a table or a file can't be used as it is."""


class ModelError(ParibusError):
    """The model can't be loaded or asked, or its answers can't be trusted."""


class NotExactError(ParibusError):
    """An exact answer can't be had. With `engine="auto"` its reason becomes a note instead."""


class ParibusWarning(_Message, UserWarning):
    """The result stands, but something about it deserves a look."""


def warn(*parts: str) -> str:
    """Returns the message, for a result's notes."""
    warning = ParibusWarning(*parts)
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


def amount(name: str, value: Any, *, zero: bool = False) -> float:
    """`value` as a float, if it is finite and above zero (or zero itself, where allowed)."""
    number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (number and math.isfinite(value) and (value > 0 or (zero and value == 0))):
        legal = "0 or more" if zero else "above 0"
        raise InputError(f"{name} is {value!r}. Give a finite number, {legal}.")
    return float(value)


def count(name: str, value: Any, least: int = 1) -> int:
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
