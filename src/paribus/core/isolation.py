"""Leaving the process's warning filters as they were, also when calls overlap in threads.

`warnings.catch_warnings` swaps one list for the whole process, and pandas and scikit-learn use it
all the time. Where two threads do, the one that leaves last puts back the other's temporary filters
for good. So the first call to enter keeps the filters, and the last one to leave restores them.
"""

import contextlib
import functools
import threading
import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

_muted: ContextVar[bool] = ContextVar("muted", default=False)
_said: ContextVar[set[str] | None] = ContextVar("said", default=None)
"""The warnings of the public call that is under way."""


class _WhileMuted(type):
    def __subclasscheck__(cls, subclass: type) -> bool:
        return subclass is cls or _muted.get()


class _MutedWarning(Warning, metaclass=_WhileMuted):
    """As a filter's category, it matches every warning of a muted thread, and no other thread's."""


class _Filters:
    def __init__(self) -> None:
        self.lock, self.users, self.kept = threading.Lock(), 0, contextlib.ExitStack()

    def __enter__(self) -> None:
        with self.lock:
            if not self.users:
                self.kept.enter_context(warnings.catch_warnings())
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self.kept.close()


_FILTERS = _Filters()


def isolated(function: Callable[P, R]) -> Callable[P, R]:
    """For every public call that runs a model, pandas or matplotlib."""

    @functools.wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> R:
        said = _said.get()
        token = _said.set(set() if said is None else said)
        try:
            with _FILTERS:
                return function(*args, **kwargs)
        finally:
            _said.reset(token)

    return guarded


def is_news(message: str) -> bool:
    """Whether this call has yet to warn of it, though it may ask several questions."""
    if (said := _said.get()) is None or _muted.get():
        return True
    is_new = message not in said
    said.add(message)
    return is_new


@contextlib.contextmanager
def muted() -> Iterator[None]:
    """Ignore the warnings of this thread alone."""
    with _FILTERS:
        warnings.filterwarnings("ignore", category=_MutedWarning)
        token = _muted.set(True)
        try:
            yield
        finally:
            _muted.reset(token)
