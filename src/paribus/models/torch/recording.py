"""Recording the operations that one batch sets off in a torch module.

Whatever touches a tensor that depends on the input must be known to keep its values inside torch,
where the recorder sees them. Anything else could steer the module's flow unseen.
"""

import bisect
import threading
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from paribus.core.errors import NotExactError, first_line
from paribus.ir.adapter import FLOAT32_EPSILON
from paribus.models.torch import scripts
from paribus.models.torch.operations import SPLITS, Call
from paribus.models.torch.standin import Mode, storage, tensors_in

_BLIND = (
    *("zeros_like", "ones_like", "empty_like", "full_like", "new_zeros", "new_ones", "new_empty"),
    *("new_full", "_assert_tensor_metadata", "sym_size", "sym_numel", "sym_stride"),
    *("is_same_size", "_has_compatible_shallow_copy_type"),
)
"""Operations that use a tensor's shape and type, but not its values."""
METADATA = (
    *("shape", "size", "dim", "ndim", "ndimension", "numel", "nelement", "__len__", "stride"),
    *("dtype", "device", "layout", "is_cuda", "is_cpu", "is_meta", "is_sparse", "is_nested"),
    *("is_quantized", "is_mkldnn", "is_contiguous", "is_floating_point", "is_complex"),
    *("requires_grad", "is_leaf", "grad_fn", "element_size", "itemsize", "get_device", "__hash__"),
    *("result_type", "storage_offset", "new_tensor", "type", "_version"),
)
_LIKE_THE_SECOND = ("to", "type_as", "expand_as", "view_as", "reshape_as")
_PASSING = (
    *("contiguous", "to", "type", "type_as", "float", "double", "half", "bfloat16", "cpu", "cuda"),
    *("flatten", "as_tensor", "asarray", "atleast_1d", "atleast_2d", "atleast_3d", "positive"),
    *("requires_grad", "detach", "broadcast_tensors", "real", "conj", "resolve_conj", "data"),
    *("dropout", "dropout1d", "dropout2d", "dropout3d", "feature_dropout"),
    *("alpha_dropout", "feature_alpha_dropout"),
)
"""Functions that may hand back their argument without setting off an operation."""


@dataclass(frozen=True)
class Event:
    """One result of one operation. `sources` number earlier events, and 0 is the input."""

    call: Call
    sources: list[int]
    output: Any
    part: int


@dataclass(frozen=True)
class Recording:
    """`last` numbers the event that made `result`. After a `fault` nothing more was recorded."""

    events: list[Event]
    result: Any
    last: int
    fault: str


class ForwardError(NotExactError):
    """The module itself failed on the batch."""


def record(
    forward: Callable[[torch.Tensor], torch.Tensor], batch: torch.Tensor, constants: bool = True
) -> Recording:
    given = batch.clone()
    recorder = _Recorder(given, constants)
    guard = _Guard(recorder)
    guard.mark(given)
    scripts.forget_last_graph()
    try:
        # TorchScript would otherwise fuse operations into kernels that set off none.
        with torch.jit.optimized_execution(False), guard, recorder:
            result = forward(given)
    except MemoryError:
        raise
    except Exception as error:
        raise ForwardError(f"the module failed while traced ({first_line(error)})") from error
    finally:
        guard.unmark()
    recorder.check_script()
    try:
        last = 0 if recorder.fault else recorder.origin(result)
    except NotExactError as error:
        last, recorder.fault = 0, str(error)
    return Recording(recorder.events, result.detach(), last, recorder.fault)


class _Recorder(Mode):
    """`origins` maps each tensor that depends on the input to the event that made it, and to
    what it then held. `spans` lists the memory of those tensors, in order."""

    def __init__(self, example: torch.Tensor, constants: bool) -> None:
        super().__init__()
        self.events: list[Event] = []
        self.origins: dict[int, tuple[int, Any]] = {}
        self.sharing: dict[int, list[Any]] = {}
        self.spans: list[tuple[int, int]] = []
        self.constants, self.fault, self.seen = constants, "", 0
        self._bind(example)

    def refuse(self, reason: str) -> None:
        """The error is raised later, where the module can't catch it."""
        self.fault = self.fault or reason

    def check_script(self) -> None:
        if scripts.last_graph_escapes():
            self.refuse("the module's scripted code turns tensors into Python numbers")

    def depends(self, tensor: torch.Tensor) -> bool:
        """By address, since DLPack can give the same memory to another storage."""
        with torch._C.DisableTorchFunction():
            if not isinstance(tensor, torch.Tensor) or tensor.layout != torch.strided:
                return False
            if storage(tensor) in self.sharing:
                return True
            address = tensor.data_ptr() if type(tensor) is torch.Tensor else 0
        at = bisect.bisect_right(self.spans, address, key=lambda span: span[0])
        return bool(at) and address < self.spans[at - 1][1]

    def _share(self, tensor: torch.Tensor) -> None:
        if storage(tensor) not in self.sharing:
            memory = tensor.untyped_storage()
            bisect.insort(self.spans, (memory.data_ptr(), memory.data_ptr() + memory.nbytes()))
        self.sharing.setdefault(storage(tensor), []).append(tensor)

    def _bind(self, tensor: torch.Tensor) -> None:
        self.origins[id(tensor)] = len(self.events), tensor.detach().clone()
        self._share(tensor)

    def origin(self, tensor: torch.Tensor) -> int:
        if not self.depends(tensor):
            raise NotExactError("the module's result is not computed by torch from its input")
        if id(tensor) not in self.origins:
            raise NotExactError("the module changes part of a tensor in place, or uses an argmax")
        event, held = self.origins[id(tensor)]
        if not torch.equal(tensor, held) and not torch.equal(
            *map(torch.nan_to_num, (tensor, held))
        ):
            raise NotExactError("the module changes a tensor in a way that torch does not show")
        return event

    def __torch_dispatch__(
        self, op: torch._ops.OpOverload, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        self.check_script()
        with torch._C.DisableTorchFunction():
            return self._dispatch(op, args, kwargs or {})

    def _dispatch(self, op: torch._ops.OpOverload, args: Any, kwargs: dict[str, Any]) -> Any:
        moving = {id(each): each for each in tree_leaves((args, kwargs)) if self.depends(each)}
        name = op.overloadpacket.__name__
        self.seen += bool(moving)
        if moving and op.namespace != "aten":
            self.refuse(f"the module uses {op.namespace}::{name}, which is not read")
        if self.fault or not moving or name in _BLIND:
            result = op(*args, **kwargs)
            # Memory that is left as it was found would differ from one recording to the next.
            return result.zero_() if op.namespace == "aten" and "empty" in name else result
        if name in ("squeeze", "view") and not args[0].is_floating_point():
            return op(*args, **kwargs)  # Pooling reshapes its indices, which keep their ban.
        try:
            sources = [self.origin(tensor) for tensor in moving.values()]
            call = Call(op, args, kwargs, list(moving.values()), self.constants)
        except NotExactError as error:
            self.refuse(str(error))
        result = op(*args, **kwargs)
        if not self.fault:
            self._record(call, sources, result)
        return result

    def _record(self, call: Call, sources: list[int], result: torch.Tensor) -> None:
        results = list(result) if isinstance(result, list | tuple) else [result]
        outputs = results if call.name in SPLITS else results[:1]
        if not all(isinstance(each, torch.Tensor) and each.is_floating_point() for each in outputs):
            return self.refuse(f"the module compares or rounds its input ({call.name})")
        if any(each.layout != torch.strided for each in outputs):
            return self.refuse(f"the module uses {call.name}, which is not read")
        coarsest = max(FLOAT32_EPSILON, *(torch.finfo(each.dtype).eps for each in call.moving))
        if torch.finfo(outputs[0].dtype).eps > coarsest:
            return self.refuse(f"the module rounds its values to {outputs[0].dtype} on the way")
        if call.in_place:
            for alias in self.sharing.get(storage(outputs[0]), []):
                self.origins.pop(id(alias), None)
        for part, output in enumerate(outputs):
            layout = torch.empty_strided(output.shape, output.stride(), device="meta")
            self.events.append(Event(call, sources, layout, part))
            self._bind(output)
        for extra in tensors_in(results[len(outputs) :]):
            self._share(extra)  # Where a maximum lies depends on the input too.
        return None


class _Marked(torch.Tensor):  # type: ignore[misc]
    """Modes watch one thread only, but a tensor's class is asked in every thread."""

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        for tensor in tree_leaves((args, kwargs)):
            guard = vars(tensor).get("guard") if type(tensor) is cls else None
            if guard and guard.thread != threading.get_ident():
                guard.recorder.refuse("the module works on its input in another thread")
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **(kwargs or {}))


class _Guard(TorchFunctionMode):  # type: ignore[misc]
    """Sees the functions that Python calls, since not all of them set off an operation."""

    def __init__(self, recorder: _Recorder) -> None:
        super().__init__()
        self.recorder, self.thread = recorder, threading.get_ident()
        self.marked: list[Any] = []

    def mark(self, tensor: torch.Tensor) -> None:
        if type(tensor) is torch.Tensor:
            tensor.__class__, vars(tensor)["guard"] = _Marked, self
            self.marked.append(tensor)

    def unmark(self) -> None:
        while self.marked:
            tensor = self.marked.pop()
            tensor.__class__ = torch.Tensor
            del vars(tensor)["guard"]

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        moving = list(filter(self.recorder.depends, tree_leaves((args, kwargs))))
        before = self.recorder.seen
        result = func(*args, **(kwargs or {}))
        if not moving:
            return result
        if set(types) - {torch.Tensor, torch.nn.Parameter, _Marked} or not _is_torch(func):
            self.recorder.refuse(f"the module gives {name_of(func)} a meaning of its own")
        elif not self._stays(name_of(func), args, moving, result, self.recorder.seen > before):
            self.recorder.refuse(f"the module takes values out of torch ({name_of(func)})")
        for tensor in filter(self.recorder.depends, tree_leaves(result)):
            self.mark(tensor)
        return result

    def _stays(
        self, name: str, args: Any, moving: list[Any], result: torch.Tensor, seen: bool
    ) -> bool:
        """Whether the input's values went nowhere but into tensors that the recorder follows."""
        only = moving[0] if len(moving) == 1 else None
        if name in METADATA + _BLIND and (name != "new_tensor" or only is args[0]):
            return True
        if name in _LIKE_THE_SECOND and len(args) > 1 and only is args[1]:
            return True
        if name == "__setitem__":
            return seen
        made = [each for each in tree_leaves(result) if each is not None]
        followed = bool(made) and all(map(self.recorder.depends, made))
        return followed and (seen or name.removesuffix("_") in _PASSING)


def name_of(func: Any) -> str:
    name = str(getattr(func, "__name__", func))
    if name == "__get__":
        owner = func.__self__
        return str(getattr(getattr(owner, "fget", owner), "__name__", owner))
    return name.partition(".")[0]


def _is_torch(func: Any) -> bool:
    """While a function runs, the guard is off, so it must be one of torch's own."""
    if isinstance(func, torch._ops.OperatorBase | torch._ops.OpOverloadPacket):
        return str(func).startswith("aten.")
    return not isinstance(func, types.FunctionType) or func.__module__.split(".")[0] == "torch"
