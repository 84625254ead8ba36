"""Seeds for code that draws from a global generator, which is left as it was."""

import contextlib
import random
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

_POLL_SECONDS, _POLLS = 0.05, 40


def _torch_generators() -> list[Any]:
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
        reseed(seed)
        yield


def reseed(seed: int) -> None:
    """Only within `seeded`, which puts the generators back."""
    np.random.seed(seed)  # noqa: NPY002
    random.seed(seed)
    for generator in _torch_generators():
        generator.manual_seed(seed)
