"""Reading a torch module by watching the operations that one batch sets off.

Any `forward` will do, as long as each operation on the input is on the lists below and no value
of the input reaches Python, where it could steer the flow.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from paribus.core import links
from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.core.network import Builder, Network, selection
from paribus.models import torch_steps
from paribus.models.torch_steps import Call

_ESCAPES = ("numpy", "tolist", "item", "data_ptr", "__array__", "__dlpack__", "untyped_storage")
_BLIND = (
    "zeros_like",
    "ones_like",
    "empty_like",
    "full_like",
    "new_zeros",
    "new_ones",
    "new_empty",
)
_HARMLESS = (
    "_assert_tensor_metadata",
    "sym_size",
    "is_same_size",
    "_has_compatible_shallow_copy_type",
)
_LINKS: dict[str, links.Link] = {
    "sigmoid": links.sigmoid,
    "exp": links.exp,
    "_softmax": links.softmax,
    "_log_softmax": links.log_softmax,
}


@dataclass(frozen=True)
class _Linked:
    """A tensor that holds these columns of a link's result. Only their order can still change."""

    source: int
    name: str
    columns: Array


@dataclass(frozen=True)
class _Event:
    """One result of one operation. `sources` number earlier events, and 0 is the input."""

    call: Call
    sources: list[int]
    output: Any
    part: int


def trace(forward: Callable[[Any], Any], example: Any) -> tuple[Network, links.Link]:
    recorder = _Recorder(example)
    with torch.inference_mode(False), torch.no_grad(), _Guard(recorder), recorder:
        result = forward(example)
    # Steps are built only now, since they run torch, which can't be done while it is watched.
    reader = _Reader(example)
    for event in recorder.events:
        reader.add(event)
    if recorder.fault:
        raise NotExactError(recorder.fault)
    if not recorder.depends(result):
        raise NotExactError("the module's result is not computed by torch from its input")
    return reader.finish(recorder.origin(result))


def _storage(tensor: Any) -> int:
    with torch._C.DisableTorchFunction():
        return int(tensor.untyped_storage()._cdata)


class _Recorder(TorchDispatchMode):  # type: ignore[misc]
    """`origins` maps each tensor that depends on the input to the event that made it."""

    def __init__(self, example: Any) -> None:
        super().__init__()
        self.events: list[_Event] = []
        self.origins: dict[int, int] = {}
        self.sharing: dict[int, list[Any]] = {}
        self.fault = ""
        self._bind(example)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise the first use imports the compiler, which takes seconds.

    def depends(self, tensor: Any) -> bool:
        strided = isinstance(tensor, torch.Tensor) and tensor.layout == torch.strided
        return strided and _storage(tensor) in self.sharing

    def _bind(self, tensor: Any) -> None:
        self.origins[id(tensor)] = len(self.events)
        self.sharing.setdefault(_storage(tensor), []).append(tensor)

    def origin(self, tensor: Any) -> int:
        if id(tensor) not in self.origins:
            raise NotExactError("the module changes part of a tensor in place, or uses an argmax")
        return self.origins[id(tensor)]

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        moving = [each for each in tree_leaves((args, kwargs)) if self.depends(each)]
        name = op.overloadpacket.__name__
        if self.fault or not moving or name in _BLIND + _HARMLESS:
            return op(*args, **(kwargs or {}))
        call = Call(op, args, kwargs or {}, list({id(each): each for each in moving}.values()))
        result = op(*args, **(kwargs or {}))
        try:
            self._record(call, result)
        except NotExactError as error:
            self.fault = str(error)  # Raised later, where the module can't catch it.
        return result

    def _record(self, call: Call, result: Any) -> None:
        results = list(result) if isinstance(result, list | tuple) else [result]
        if call.name in ("squeeze", "view") and not call.moving[0].is_floating_point():
            return  # Pooling reshapes its indices. The view shares their storage, and their ban.
        sources = [self.origin(tensor) for tensor in call.moving]
        outputs = results if call.name in torch_steps.SPLITS else results[:1]
        if not all(isinstance(each, torch.Tensor) and each.is_floating_point() for each in outputs):
            raise NotExactError(f"the module compares or rounds its input ({call.name})")
        if call.in_place:
            for alias in self.sharing.get(_storage(outputs[0]), []):
                self.origins.pop(id(alias), None)
        for part, output in enumerate(outputs):
            layout = torch.empty_strided(output.shape, output.stride(), device="meta")
            self.events.append(_Event(call, sources, layout, part))
            self._bind(output)
        for index in results[len(outputs) :]:
            # Where a maximum lies depends on the input too, so nothing may be built on it.
            if not index.is_floating_point():
                self.sharing.setdefault(_storage(index), []).append(index)


class _Reader:
    """`values` holds what each event is in the network."""

    def __init__(self, example: Any) -> None:
        self.batch, self.builder = len(example), Builder(example[0].numel())
        self.values: list[int | _Linked] = [0]

    def add(self, event: _Event) -> None:
        sources = [self.values[source] for source in event.sources]
        self.values.append(self._step(event.call, sources, event.output, event.part))

    def _step(self, call: Call, sources: list[Any], output: Any, part: int) -> int | _Linked:
        for linked in sources:
            if isinstance(linked, _Linked):
                if (linked.name, call.name, call.argument(1, "eps")) == ("sigmoid", "logit", None):
                    return self._columns(linked)
                if len(sources) > 1 or call.name not in torch_steps.MOVES:
                    raise NotExactError(f"the network has a {linked.name.strip('_')} inside it")
                moved = call.per_row(output, part, self.batch).push(linked.columns[None] + 0.0)
                return _Linked(linked.source, linked.name, moved[0].astype(np.int64))
        if call.name in _LINKS:
            width = self.builder.widths[sources[0]]
            if "softmax" in call.name and output.shape[call.args[1]] != width:
                raise NotExactError("the network has a softmax inside it")
            return _Linked(sources[0], call.name, np.arange(width))
        return torch_steps.add(self.builder, call, tuple(sources), output, part, self.batch)

    def finish(self, event: int) -> tuple[Network, links.Link]:
        value = self.values[event]
        if not isinstance(value, _Linked):
            return self.builder.finish(value), links.identity
        link = _LINKS[value.name]
        if "softmax" not in value.name:
            return self.builder.finish(self._columns(value)), link
        whole = np.array_equal(value.columns, np.arange(self.builder.widths[value.source]))
        picked = link if whole else links.Picked(link, value.columns)
        return self.builder.finish(value.source), picked

    def _columns(self, linked: _Linked) -> int:
        """The raw scores behind these columns, for a link that takes each on its own."""
        width = self.builder.widths[linked.source]
        if np.array_equal(linked.columns, np.arange(width)):
            return linked.source
        return self.builder.linear({linked.source: selection(linked.columns, width)})


class _Guard(TorchFunctionMode):  # type: ignore[misc]
    """Catches the ways out of torch that set off no operation."""

    def __init__(self, recorder: _Recorder) -> None:
        super().__init__()
        self.recorder = recorder

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name in _ESCAPES and self.recorder.depends(args[0]):
            self.recorder.fault = f"the module takes values out of torch ({name})"
        if func == torch.Tensor.data.__set__ and any(map(self.recorder.depends, args)):
            self.recorder.fault = "the module assigns to a tensor's data"
        return func(*args, **(kwargs or {}))
