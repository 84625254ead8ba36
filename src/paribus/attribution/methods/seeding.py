"""A generator of its own for one of shap's explainers."""

import types
from typing import Any

import numpy as np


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
