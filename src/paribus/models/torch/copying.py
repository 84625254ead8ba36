"""A private copy of a torch module, so that nothing is ever written into the caller's own.

`copy.deepcopy` won't do. It fails on a lock or on a tensor with a history, leaves closures pointing
at the original, and always copies the weights.
"""

import contextlib
import copy
import functools
import types
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import torch

_SHARED = (type, types.ModuleType, torch.fx.Graph, str, int, float, type(None))
_COMPILED = ("torch._dynamo.eval_frame", "OptimizedModule")


def evaluating_copy(module: torch.nn.Module, shared: list[Any]) -> Any:
    """A copy in evaluation mode. Its counterparts of the `shared` tensors use the same memory."""
    return evaluating_copies(module, (), shared)[0]


def evaluating_copies(
    module: torch.nn.Module, others: tuple[Any, ...], shared: Sequence[Any] = ()
) -> tuple[Any, tuple[Any, ...]]:
    """With copies of other things, which refer to the copy's layers in place of the module's."""
    copier = _Copier(module, list(shared))
    made, others = copier(module), copier(others)
    for each in list(copier.memo.values()):
        for part in each.modules() if isinstance(each, torch.jit.ScriptModule) else [each]:
            if isinstance(part, torch.nn.Module) and getattr(part, "training", False):
                part.training = False
    # A module may do more in `eval` than set the flags, and an exported one refuses the call.
    with contextlib.suppress(NotImplementedError):
        made.eval()
    return made, others


class _Copier:
    def __init__(self, module: torch.nn.Module, shared: list[Any]) -> None:
        self.own = set(map(id, [*module.modules(), *module.parameters(), *module.buffers()]))
        self.shared = set(map(id, shared))
        self.memo: dict[int, Any] = {}

    def __call__(self, part: Any) -> Any:
        if isinstance(part, _SHARED):
            return part
        if id(part) not in self.memo:
            self.memo[id(part)] = self._copied(part)
        return self.memo[id(part)]

    def _copied(self, part: Any) -> Any:
        kind = type(part)
        if kind in (torch.Tensor, torch.nn.Parameter):
            return self._tensor(part)
        if (kind.__module__, kind.__name__) == _COMPILED:
            return self(part._orig_mod)
        if isinstance(part, torch.jit.ScriptModule):
            with torch.no_grad():
                return copy.deepcopy(part)
        if isinstance(part, torch.nn.Module):
            return self._module(part)
        if kind is set:  # Each module has one, and `_other` takes long among many modules.
            return set(map(self, part))
        if kind in (dict, OrderedDict, list, tuple):
            return self._container(part)
        if kind is types.MethodType:
            return kind(self(part.__func__), self(part.__self__))
        if kind is functools.partial:
            return kind(self(part.func), *self(part.args), **self(part.keywords))
        return self._function(part) if kind is types.FunctionType else self._other(part)

    def _tensor(self, tensor: torch.Tensor) -> Any:
        values = tensor.detach() if id(tensor) in self.shared else tensor.detach().clone()
        if type(tensor) is torch.nn.Parameter:
            values = torch.nn.Parameter(values, tensor.requires_grad)
        vars(values).update(vars(tensor))
        return values

    def _module(self, module: torch.nn.Module) -> Any:
        made = self.memo[id(module)] = object.__new__(type(module))
        state = {**vars(module), "_compiled_call_impl": None}
        vars(made).update({name: self(value) for name, value in state.items()})
        return made

    def _container(self, parts: Any) -> Any:
        if isinstance(parts, tuple):
            return tuple(map(self, parts))
        made = self.memo[id(parts)] = type(parts)()
        if isinstance(parts, list):
            made.extend(map(self, parts))
        else:
            made.update({self(key): self(value) for key, value in parts.items()})
        return made

    def _function(self, function: Any) -> Any:
        """A hook, or a `forward` set on the instance, may refer to parts of the module itself."""
        cells, defaults = function.__closure__ or (), function.__defaults__ or ()
        scope = function.__globals__
        names = [name for name in function.__code__.co_names if self._owns(scope.get(name))]
        fresh = tuple(types.CellType() if self._owns(_held(cell)) else cell for cell in cells)
        if not names and not any(map(self._owns, [*map(_held, cells), *defaults])):
            return function
        scope = dict(scope) if names else scope
        made = types.FunctionType(function.__code__, scope, None, None, fresh)
        self.memo[id(function)], made.__kwdefaults__ = made, function.__kwdefaults__
        made.__defaults__ = tuple(self(each) if self._owns(each) else each for each in defaults)
        scope.update({name: self(scope[name]) for name in names})
        for old, new in zip(cells, fresh, strict=True):
            if new is not old:
                new.cell_contents = self(old.cell_contents)
        return made

    def _owns(self, part: Any) -> bool:
        return id(part.__self__ if type(part) is types.MethodType else part) in self.own

    def _other(self, part: Any) -> Any:
        memo = dict(self.memo)  # A failure must leave no half-made copies behind.
        try:
            made = copy.deepcopy(part, memo)
        except Exception:  # A lock, a file or a connection, which both can use.
            return part
        self.memo.update({key: each for key, each in memo.items() if key != id(memo)})
        self.memo.setdefault(id(self.memo), []).append(memo)
        return made


def _held(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None
