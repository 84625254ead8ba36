"""The first run, which compiles: saying how far it is, and letting another core do a part."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import joblib
from numba.core import event

_SECONDS_PER_LINE = 5
"""Often enough to show that it goes on, and seldom enough for a log."""


class _FirstRun(event.Listener):  # type: ignore[misc]
    """numba raises this event only when its cache has nothing to offer.

    The module `to_run` compiles kernels that will be needed later. It is started, as the `helper`,
    once there is anything to compile.
    """

    def __init__(self) -> None:
        self.started = self.said = 0.0
        self.count = 0
        self.to_run: str | None = None
        self.helper: subprocess.Popen[bytes] | None = None

    def on_start(self, started: Any) -> None:
        module = started.data["dispatcher"].py_func.__module__
        if not module.startswith("paribus."):
            return
        if not self.count:
            self.started = time.monotonic()
            self.say("Paribus is compiling its kernels, this once. That can take up to a minute.")
        elif time.monotonic() - self.said > _SECONDS_PER_LINE:
            part = module.removeprefix("paribus.").removeprefix("engines.")
            self.say(f"{self.so_far()}, and is at {part}.")
        self.count += 1
        if self.to_run is not None:
            self.helper, self.to_run = _started(self.to_run), None

    def on_end(self, ended: Any) -> None:
        return

    def so_far(self) -> str:
        seconds = time.monotonic() - self.started
        return f"Paribus has compiled {self.count} kernels in {seconds:.0f} s"

    def say(self, message: str) -> None:
        self.said = time.monotonic()
        print(message, file=sys.stderr, flush=True)


_RUN = _FirstRun()
event.register("numba:compile", _RUN)


def _started(module: str) -> "subprocess.Popen[bytes] | None":
    """It only fills the cache, so nothing is lost if it fails."""
    folders = [str(Path(__file__).parents[2]), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, folders))}
    silent: dict[str, Any] = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    with suppress(OSError):
        # -P keeps files of the working folder from passing for modules.
        return subprocess.Popen([sys.executable, "-P", "-m", module], env=environment, **silent)
    return None


@contextmanager
def compiling_ahead(module: str, n_jobs: int | None = None) -> Iterator[None]:
    """If anything has to be compiled in here, another process runs this module meanwhile."""
    is_python = sys.executable and not getattr(sys, "frozen", False)
    if is_python and joblib.effective_n_jobs(n_jobs or -1) > 1 and _RUN.helper is None:
        _RUN.to_run = module
    try:
        yield
    finally:
        helper, _RUN.to_run, _RUN.helper = _RUN.helper, None, None
        if helper is not None:
            helper.terminate()
            helper.wait()


def wait_for_helper() -> None:
    """Call it before the kernels that `compiling_ahead` compiles are first used."""
    _RUN.to_run = None
    while (helper := _RUN.helper) is not None and helper.poll() is None:
        try:
            helper.wait(_SECONDS_PER_LINE)
        except subprocess.TimeoutExpired:
            _RUN.say(f"{_RUN.so_far()}, and waits for those of another core.")
