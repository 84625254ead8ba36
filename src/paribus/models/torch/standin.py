"""The stand-in that is asked in a torch module's place, and what its first call reveals."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from paribus.core.errors import ModelError
from paribus.ir.adapter import FLOAT64_EPSILON
from paribus.models.torch.copying import evaluating_copy

_MOST_COPIED = 2**26
"""Bytes of weights. Larger modules share theirs with the stand-in, unless it would write there."""
_REDUCED = {"tf32": 2.0**-10, "bf16": 2.0**-7}
_PRODUCTS = ("mm", "addmm", "bmm", "baddbmm", "addbmm", "_addmm_activation")
_SWITCHES = ("training", "train", "dropout_p")
_PLAIN = ("torch.nn.modules.", "transformers.", "paribus.")
_GENERATOR = threading.RLock()


class Mode(TorchDispatchMode):  # type: ignore[misc]
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise the first use imports the compiler, which takes seconds.


def tensors_in(parts: Any) -> list[Any]:
    leaves = (each for each in tree_leaves(parts) if isinstance(each, torch.Tensor))
    return [each for each in leaves if each.layout == torch.strided]


def storage(tensor: torch.Tensor) -> int:
    with torch._C.DisableTorchFunction():
        return int(tensor.untyped_storage()._cdata)


class StandIn:
    """`epsilon` is the coarsest precision in which it was seen to work on its input. One that
    `embeds_rows` was seen to look up all the columns of its input in one table."""

    embeds_rows = False
    is_plain = False

    def __init__(self, original: Any) -> None:
        weights = list(original.parameters())
        if any(map(torch.nn.parameter.is_lazy, [*weights, *original.buffers()])):
            raise ModelError(
                f"{type(original).__name__} has lazy layers that hold no weights yet. Train it, "
                "or load its weights, first."
            )
        plain = [w for w in tensors_in(weights) if type(w) is torch.nn.Parameter]
        self.original, self.epsilon = original, FLOAT64_EPSILON
        self.watched, self.draws = False, 0
        self.is_plain = all(map(_is_plain, original.modules()))
        try:
            self._copy(plain if sum(each.nbytes for each in plain) > _MOST_COPIED else [])
        except _SharedWriteError:
            self._copy([])

    def _copy(self, shared: list[Any]) -> None:
        self.shared = set(map(storage, shared))
        watch = _Watch(self, None) if shared else contextlib.nullcontext()
        with torch.inference_mode(False), watch:
            self.module = evaluating_copy(self.original, shared)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "original": self.module, "shared": set()}

    def __call__(self, rows: Any) -> Any:
        return self._guarded(rows, lambda: self.module(rows.clone() if self.shared else rows))

    def with_keywords(self, **arguments: Any) -> Any:
        return self._guarded(tensors_in(arguments), lambda: self.module(**arguments))

    def _guarded(self, given: Any, call: Callable[[], Any]) -> Any:
        # Watching costs time, so it goes on only for a module that could reach outside itself.
        if self.watched and not self.draws and (self.is_plain or not self.shared):
            return call()
        try:
            with _Watch(self, given):
                result = call()
        except _SharedWriteError:
            self._copy([])
            return self._guarded(given, call)
        self.watched = True
        return result

    def watching(self) -> "_Watch":
        """For a call that does not go through the stand-in."""
        return _Watch(self, None)

    def counters(self) -> list[Any]:
        """What a module could count its calls in: its plain numbers and its buffers."""
        held = [value for part in self.module.modules() for value in vars(part).values()]
        numbers = [repr(value) for value in held if isinstance(value, int | float)]
        single = [each for each in self.module.buffers() if each.numel() == 1]
        return numbers + [repr(each.item()) for each in single]


def _is_plain(layer: Any) -> bool:
    """The libraries' own layers write into their weights on the first call, if they ever do."""
    is_altered = layer._forward_hooks or layer._forward_pre_hooks or "forward" in vars(layer)
    return type(layer).__module__.startswith(_PLAIN) and not is_altered


class _SharedWriteError(BaseException):
    """Not an Exception, which the module itself might catch."""


class _Watch(Mode):
    """Keeps a module off the caller's weights and torch's generator, and notes its precision."""

    def __init__(self, stand_in: StandIn, rows: Any) -> None:
        super().__init__()
        self.stand_in, self.moving = stand_in, set(map(storage, tensors_in(rows)))
        self.rows = rows

    def __torch_dispatch__(
        self, op: torch._ops.OpOverload, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        given = tensors_in((args, kwargs))
        named = dict(zip((each.name for each in op._schema.arguments), args, strict=False)) | kwargs
        if self.stand_in.shared & set(map(storage, _written(op, named))):
            raise _SharedWriteError
        with self._own_generator() if _draws(op, named) else contextlib.nullcontext():
            result = op(*args, **kwargs)
        made = tensors_in(result)
        if "embedding" in op.__name__ and _are_all_columns(args[1], self.rows):
            self.stand_in.embeds_rows = True
        if self.moving & set(map(storage, given)):
            self.moving.update(map(storage, made))
            seen = [_epsilon(op, each) for each in made if each.is_floating_point()]
            self.stand_in.epsilon = max([self.stand_in.epsilon, *seen])
        else:  # A constant may take the place of a tensor that has been freed.
            self.moving.difference_update(map(storage, made))
        return result

    @contextlib.contextmanager
    def _own_generator(self) -> Iterator[None]:
        generators = [torch.default_generator, *torch.cuda.default_generators]
        with _GENERATOR:
            states = [each.get_state() for each in generators]
            self.stand_in.draws += 1
            for each in generators:
                each.manual_seed(self.stand_in.draws)
            try:
                yield
            finally:
                for each, state in zip(generators, states, strict=True):
                    each.set_state(state)


def _are_all_columns(indices: Any, rows: Any) -> bool:
    if not (torch.is_tensor(rows) and torch.is_tensor(indices)) or rows.dim() != 2:
        return False
    is_whole = indices.numel() == rows.numel() > len(rows) and bool(rows.any())
    return is_whole and bool((indices.flatten() == rows.flatten()).all())


def _draws(op: torch._ops.OpOverload, given: dict[str, Any]) -> bool:
    """Attention and RReLU bear the tag also where their randomness is switched off."""
    switches = [each for each in op._schema.arguments if each.name in _SWITCHES]
    on = all(given.get(each.name, each.default_value) != 0 for each in switches)
    return on and torch.Tag.nondeterministic_seeded in op.tags


def _written(op: torch._ops.OpOverload, given: dict[str, Any]) -> list[Any]:
    declared = op._schema.arguments
    names = [each.name for each in declared if each.alias_info and each.alias_info.is_write]
    return tensors_in([given.get(name) for name in names])


def _epsilon(op: torch._ops.OpOverload, result: torch.Tensor) -> float:
    name, own = op.overloadpacket.__name__, float(torch.finfo(result.dtype).eps)
    kind = "conv" if "convolution" in name else "rnn" if "_rnn" in name else "matmul"
    if result.dtype != torch.float32 or (kind == "matmul" and name not in _PRODUCTS):
        return own
    return _REDUCED.get(_float32_precision(kind, result.is_cuda), own)


def _float32_precision(kind: str, cuda: bool) -> str:
    """torch may multiply float32 in fewer digits, and by default does in CUDA's convolutions."""
    backends = torch.backends
    library = backends.mkldnn if not cuda else backends.cuda if kind == "matmul" else backends.cudnn
    if hasattr(backends, "fp32_precision"):
        return str(getattr(library, kind).fp32_precision)
    if cuda:
        return "tf32" if getattr(library, kind, library).allow_tf32 else "ieee"
    medium = kind == "matmul" and torch.get_float32_matmul_precision() == "medium"
    return "bf16" if medium else "ieee"
