"""Seeds for code that draws from a global generator, which is left as it was."""

import contextlib
import random
import sys
import threading
import types
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from torch import Generator

_POLL_SECONDS, _POLLS = 0.05, 40


class _NumPy:
    """numpy, but with a generator of its own as `random`."""

    def __init__(self, seed: int) -> None:
        self.random = np.random.RandomState(seed)

    def __getattr__(self, name: str) -> Any:
        return getattr(np, name)


def with_own_generator(explainer: Any, method: str, seed: int) -> None:
    """shap takes no generator, and calls `np.random`, which all threads share. So this explainer
    gets a copy of its method in which `np` means something else."""
    shared = getattr(type(explainer), method)
    names = shared.__globals__ | {"np": _NumPy(seed)}
    copied = types.FunctionType(
        shared.__code__, names, None, shared.__defaults__, shared.__closure__
    )
    copied.__kwdefaults__ = shared.__kwdefaults__
    setattr(explainer, method, types.MethodType(copied, explainer))


def _torch_generators() -> list["Generator"]:
    if (torch := sys.modules.get("torch")) is None:
        return []
    return [torch.default_generator, *torch.cuda.default_generators]


def _restorer() -> Callable[[], None]:
    numpy, python = np.random.get_state(legacy=False), random.getstate()  # noqa: NPY002
    torch = [(generator, generator.get_state()) for generator in _torch_generators()]

    def restore() -> None:
        np.random.set_state(numpy)  # noqa: NPY002
        random.setstate(python)
        for generator, state in torch:
            generator.set_state(state)

    return restore


class _Turns:
    """Threads take turns at the global generators."""

    def __init__(self) -> None:
        self.turn, self.holder = threading.RLock(), 0
        self.lock, self.users, self.restore = threading.Lock(), 0, lambda: None

    def _wait(self) -> bool:
        """Gives up on a holder that keeps waiting for other threads, since this may be one."""
        idle = 0
        while not self.turn.acquire(timeout=_POLL_SECONDS):
            frame = sys._current_frames().get(self.holder)
            module = frame and frame.f_globals.get("__name__")
            idle = idle + 1 if module in ("threading", "joblib.parallel") else 0
            if idle == _POLLS:
                return False
        self.holder = threading.get_ident()
        return True

    @contextlib.contextmanager
    def taken(self) -> Iterator[None]:
        alone = self._wait()
        with self.lock:
            restore = _restorer()
            self.restore = self.restore if self.users else restore
            self.users += 1
        try:
            yield
        finally:
            with self.lock:
                self.users -= 1
                (restore if self.users else self.restore)()
            if alone:
                self.turn.release()


_TURNS = _Turns()


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators of numpy, Python and torch, for a user's own function."""
    with _TURNS.taken():
        np.random.seed(seed)  # noqa: NPY002
        random.seed(seed)
        for generator in _torch_generators():
            generator.manual_seed(seed)
        yield
