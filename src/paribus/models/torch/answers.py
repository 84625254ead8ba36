"""From whatever a module returns to one tensor of scores."""

from collections.abc import Mapping
from typing import Any

import torch

from paribus.core.arrays import Name
from paribus.core.errors import Argument, ModelError, unknown


class Scores(torch.nn.Module):  # type: ignore[misc]
    """A module with the layers of another, that gives one line of scores for each row."""

    def __init__(self, module: torch.nn.Module, key: Name | None) -> None:
        super().__init__()
        self.module, self.key, self.training = module, key, False

    def call(self, rows: torch.Tensor) -> Any:
        return self.module(rows)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return tensor_of(self.call(rows), self.key).reshape(rows.shape[0], -1)


def tensor_of(result: Any, key: Name | None) -> Any:
    """The entries of a dict without a key or logits stand side by side: see `names_of`."""
    if key is not None:
        result = _entry(result, key)
    elif names_of(result, key):
        return torch.cat([each.reshape(len(each), -1) for each in _lines(result).values()], 1)
    elif isinstance(result, Mapping) and "logits" in result:
        result = result["logits"]
    result = getattr(result, "logits", result)
    if not isinstance(result, torch.Tensor):
        raise ModelError(
            f"The module returns a {type(result).__name__}. Choose one tensor of it with ",
            Argument("key"),
            " (in Python, as paribus.Model(module, key=0)), or wrap it in a module that does.",
        )
    return result


def names_of(result: Any, key: Name | None) -> dict[Name, int]:
    """The width of each entry that `tensor_of` puts side by side."""
    if key is not None or not isinstance(result, Mapping) or "logits" in result:
        return {}
    return {name: each.numel() // len(each) for name, each in _lines(result).items()}


def _lines(result: Mapping[Name, Any]) -> dict[Name, Any]:
    tensors = {name: each for name, each in result.items() if isinstance(each, torch.Tensor)}
    return {name: t for name, t in tensors.items() if t.dim() in (1, 2) and t.is_floating_point()}


def _entry(result: Any, key: Name) -> Any:
    entries = result._asdict() if hasattr(result, "_asdict") else result
    if isinstance(result, list | tuple) and str(key).isdecimal():
        entries = dict(enumerate(result))
    if not isinstance(entries, Mapping):
        raise ModelError(f"The module returns a {type(result).__name__}, with no {key!r} in it.")
    by_text = {str(name): each for name, each in entries.items()}
    if str(key) not in by_text:
        raise unknown("key of the module's answer:", key, list(entries))
    return by_text[str(key)]
