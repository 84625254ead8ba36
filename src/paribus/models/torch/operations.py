"""The torch operations that are piecewise linear, each as steps of a Network.

A linear operation is not written again here: the step runs torch's own, in float64.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map

from paribus.core.arrays import Array
from paribus.core.errors import NotExactError, first_line
from paribus.ir import layers
from paribus.ir.network import Affine, NetworkBuilder
from paribus.ir.pooling import adaptive_windows, pooling_windows

SPLITS = ("split", "split_with_sizes", "unbind", "unsafe_split")
_RESHAPES = ("view", "_unsafe_view", "reshape", "_reshape_alias", "squeeze", "unsqueeze")
_COPIES = ("clone", "detach", "alias", "_to_copy", "lift_fresh")
MOVES = (
    *_RESHAPES,
    *_COPIES,
    *SPLITS,
    *("permute", "t", "transpose", "expand", "slice", "select", "flip", "roll", "repeat"),
    *("index", "index_select", "pixel_shuffle", "pixel_unshuffle"),
)
_SUMS = (
    *("add", "sub", "rsub", "neg", "cat", "stack", "mean", "sum", "copy", "constant_pad_nd"),
    *("avg_pool2d", "avg_pool3d", "_adaptive_avg_pool2d", "_adaptive_avg_pool3d"),
    *(f"{kind}_pad{axes}d" for kind in ("reflection", "replication") for axes in (1, 2, 3)),
    *("upsample_nearest1d", "upsample_nearest2d", "_upsample_nearest_exact2d", "upsample_linear1d"),
    *(
        "upsample_bilinear2d",
        "upsample_bicubic2d",
        "_upsample_bilinear2d_aa",
        "_upsample_bicubic2d_aa",
    ),
)
_PRODUCTS = {"mul": (0, 1), "mm": (0, 1), "bmm": (0, 1), "mv": (0, 1), "addmm": (1, 2)}
"""Linear as long as one of these two arguments is constant."""
_NORMS = ("native_batch_norm", "_native_batch_norm_legit_no_training", "cudnn_batch_norm")
_POOLS = ("max_pool2d_with_indices", "max_pool3d_with_indices", "max_pool2d")
_KEYWORDS = {
    *("alpha", "beta", "rounding_mode", "dtype", "layout", "device", "pin_memory"),
    *("non_blocking", "memory_format", "implicit", "approximate", "attn_mask", "scale"),
}
_CHUNK = 2**21
"""Units that one operation handles at a time: a float64 convolution unfolds all its input."""


@dataclass(frozen=True)
class _Slot:
    number: int


class Call:
    """One operation, with its constants copied and its `moving` tensors as numbered slots."""

    def __init__(
        self,
        op: torch._ops.OpOverload,
        args: Any,
        kwargs: dict[str, Any],
        moving: list[Any],
        constants: bool,
    ) -> None:
        name = op.overloadpacket.__name__
        self.in_place = name.endswith("_") and not name.endswith("__")
        self.name = name[:-1] if self.in_place else name
        writes = op._schema.is_mutable and not self.in_place and name != "rrelu_with_noise"
        if writes or "out" in kwargs or op._overloadname == "dtype":
            raise NotExactError(f"the module uses {op}, which is not read")
        self.op, self.moving = op, moving
        self.shapes = [tuple(tensor.shape) for tensor in moving]
        slots = {id(tensor): _Slot(number) for number, tensor in enumerate(moving)}

        def kept(part: Any) -> Any:
            if not isinstance(part, torch.Tensor):
                return part
            if id(part) in slots or not constants:
                return slots.get(id(part))
            if part.is_quantized or type(part) not in (torch.Tensor, torch.nn.Parameter):
                raise NotExactError(f"the module gives {self.name} a special kind of tensor")
            dtype = torch.float64 if part.is_floating_point() else part.dtype
            return part.detach().to("cpu", dtype, copy=True)

        self.args, self.kwargs = tree_map(kept, (tuple(args), kwargs))

    def repeats(self, other: "Call") -> bool:
        """Whether it is the same operation, with the same constants."""
        mine, theirs = (tree_leaves((each.args, each.kwargs)) for each in (self, other))
        return self.op == other.op and len(mine) == len(theirs) and all(map(_same, mine, theirs))

    def argument(self, position: int, name: str, default: Any = None) -> Any:
        return self.args[position] if position < len(self.args) else self.kwargs.get(name, default)

    def moves(self, position: int) -> bool:
        return isinstance(self.args[position], _Slot)

    def per_row(self, output: torch.Tensor, part: int, batch: int) -> "_Linear":
        if output.numel() % batch or not output.numel():
            raise not_rowwise(self.name)
        function: Any = _reshaped if self.name in _RESHAPES + _COPIES else self.op
        if self.in_place and function is self.op:
            function = getattr(getattr(torch.ops.aten, self.name), self.op._overloadname)
        args, kwargs = self.args, {**self.kwargs}
        kwargs.pop("dtype", None)
        if self.name == "copy" and self.moves(1):  # vmap would warn that it copies row by row.
            function, args, kwargs = torch.ops.aten.expand.default, (args[1], [*output.shape]), {}
        return _Linear(function, args, kwargs, self.shapes, part, batch)


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, torch.Tensor) and isinstance(b, torch.Tensor):
        return bool(torch.equal(a.to_dense(), b.to_dense()))
    return type(a) is type(b) and bool(a == b)


def _reshaped(tensor: torch.Tensor, *_: Any, **__: Any) -> Any:
    return tensor


@dataclass(frozen=True)
class _Linear:
    """An operation that was seen on one batch, mapped over as many batches as the rows fill."""

    function: Any
    args: Any
    kwargs: Any
    shapes: list[tuple[int, ...]]
    part: int
    batch: int

    def __reduce__(self) -> tuple[Any, ...]:
        name = None if self.function is _reshaped else str(self.function)
        return _rebuilt, (name, self.args, self.kwargs, self.shapes, self.part, self.batch)

    def _once(self, *tensors: Any) -> Any:
        args, kwargs = tree_map(
            lambda each: tensors[each.number] if isinstance(each, _Slot) else each,
            (self.args, self.kwargs),
        )
        result = self.function(*args, **kwargs)
        return result[self.part] if isinstance(result, list | tuple) else result

    def _mapped(self, *values: Any) -> Any:
        rows = len(values[0])
        if extra := -rows % self.batch:
            values = tuple(torch.cat([each, each[:1].expand(extra, -1)]) for each in values)
        shaped = [each.reshape(-1, *shape) for each, shape in zip(values, self.shapes, strict=True)]
        chunk = max(1, _CHUNK // shaped[0][0].numel()) if "conv" in str(self.function) else None
        return torch.vmap(self._once, chunk_size=chunk)(*shaped).reshape(rows + extra, -1)[:rows]

    def push(self, *values: Array) -> Array:
        if self.function is _reshaped:
            return values[0]
        with torch.no_grad():
            tensors = (torch.from_numpy(np.require(each, requirements="W")) for each in values)
            return np.ascontiguousarray(self._mapped(*tensors).numpy())

    def pull(self, due: Array) -> list[Array]:
        widths = [math.prod(shape) // self.batch for shape in self.shapes]
        with torch.enable_grad():
            zeros = [torch.zeros(len(due), n, dtype=torch.float64).requires_grad_() for n in widths]
            shares = torch.autograd.grad(
                self._mapped(*zeros), zeros, torch.tensor(due), materialize_grads=True
            )
        return [share.numpy() for share in shares]


def _rebuilt(name: str | None, *fields: Any) -> _Linear:
    """torch's operators can't be pickled, so a worker looks them up by name."""
    _, packet, overload = name.split(".") if name else ("", "", "")
    function = getattr(getattr(torch.ops.aten, packet), overload) if name else _reshaped
    return _Linear(function, *fields)


def add(
    builder: NetworkBuilder,
    call: Call,
    sources: tuple[int, ...],
    output: torch.Tensor,
    part: int,
    batch: int,
) -> int | None:
    """Add the steps of one operation, and return the value of its result, if it is one of these."""
    if unknown := set(call.kwargs) - _KEYWORDS:
        raise NotExactError(f"the network uses {call.name} with {min(unknown)}, which is not read")
    if _is_restride(call, output):
        return sources[0]
    if _is_linear(call):
        linear = call.per_row(output, part, batch)
        if linear.function is _reshaped:
            return sources[0]
        width = output.numel() // batch
        require_rowwise(call, linear, [builder.widths[source] for source in sources])
        return builder.add(Affine(sources, linear.push, linear.pull, _spread(call, linear)), width)
    if len(sources) == 1 and call.moves(0):
        if activation := _activation(call, output, batch):
            return builder.activation(sources[0], *activation)
        if (windows := _windows(call, output, batch)) is not None:
            return builder.maximum(sources[0], windows)
        if call.name == "hardsigmoid":
            return layers.hard_sigmoid(builder, sources[0])
    return None


def _spread(call: Call, linear: _Linear) -> Callable[..., Array] | None:
    """The operation with constants that give all of a unit's terms one sign."""
    if "bicubic" in call.name:
        return None
    if call.name not in (*_PRODUCTS, "convolution", "add", "sub", "rsub"):
        return linear.push
    factors = {
        name: abs(linear.kwargs[name]) for name in ("alpha", "beta") if name in linear.kwargs
    }
    if call.name in ("sub", "rsub") and len(linear.args) == 2:
        factors["alpha"] = -factors.get("alpha", 1)
    return partial(_with_sizes, replace(linear, kwargs=linear.kwargs | factors))


def _with_sizes(linear: _Linear, *values: Array) -> Array:
    sizes = tuple(each.abs() if isinstance(each, torch.Tensor) else each for each in linear.args)
    return replace(linear, args=sizes).push(*values)


def not_rowwise(name: str) -> NotExactError:
    """It need not mix the rows: a recurrent layer only moves them to its second axis."""
    return NotExactError(f"the rows of a batch can't be followed one by one through {name}")


def require_rowwise(call: Call, linear: _Linear, widths: list[int]) -> None:
    """Refuse an operation in which a row's result depends on its place or on its neighbours."""
    rng = np.random.default_rng(0)
    values = [rng.normal(size=(linear.batch + 1, width)) for width in widths]
    along_planes = call.name in (*_NORMS, "convolution") or call.name.startswith("upsample")
    if along_planes and call.shapes[0][0] % linear.batch == 0 and len(call.shapes[0]) > 1:
        return
    try:
        together, shifted = linear.push(*values), linear.push(*(value[1:] for value in values))
    except (RuntimeError, NotImplementedError) as error:
        raise NotExactError(f"{call.name} can't be repeated ({first_line(error)})") from error
    if not np.allclose(together[1:], shifted, equal_nan=True):
        raise not_rowwise(call.name)


def _is_restride(call: Call, output: torch.Tensor) -> bool:
    """Adaptive pooling to one pixel ends by rewriting strides that make no difference."""
    same = call.name == "as_strided" and tuple(output.shape) == call.shapes[0]
    return same and call.in_place and output.is_contiguous() and set(output.shape[2:]) == {1}


def _is_linear(call: Call) -> bool:
    first_only = len(call.moving) == 1 and not any(map(call.moves, range(1, len(call.args))))
    if call.name in _PRODUCTS:
        return not all(map(call.moves, _PRODUCTS[call.name]))
    if call.name in _NORMS:
        return first_only and call.argument(5, "training") is not True
    if call.name in ("div", "convolution"):
        return first_only and not call.kwargs.get("rounding_mode")
    return call.name in MOVES + _SUMS


def _activation(
    call: Call, output: torch.Tensor, batch: int
) -> tuple[float, float, Array | float] | None:
    first, second = call.argument(1, "min"), call.argument(2, "max")
    if any(isinstance(each, _Slot) for each in (first, second)):
        return None
    if call.name == "_prelu_kernel":
        slopes = first.expand(output.shape).reshape(batch, -1).numpy()
        return (0, np.inf, slopes[0].copy()) if (slopes == slopes[0]).all() else None
    if call.name == "rrelu_with_noise" and not call.argument(4, "training"):
        return 0, np.inf, (call.argument(2, "lower", 1 / 8) + call.argument(3, "upper", 1 / 3)) / 2
    if tuple(output.shape) == call.shapes[0]:
        first, second = _as_number(first), _as_number(second)
    if any(isinstance(each, torch.Tensor) for each in (first, second)):
        return None
    if call.name == "hardtanh":
        return call.argument(1, "min_val", -1), call.argument(2, "max_val", 1), 0
    if call.name in ("clamp", "clamp_min"):
        low, high = -np.inf if first is None else first, np.inf if second is None else second
        return (low, high, 0) if low <= high else None
    if call.name == "clamp_max":
        return -np.inf, first, 0
    leaks = {"relu": 0, "abs": -1, "leaky_relu": call.argument(1, "negative_slope", 0.01)}
    return (0, np.inf, leaks[call.name]) if call.name in leaks else None


def _as_number(bound: Any) -> Any:
    """Keras gives a clamp its bounds as tensors."""
    return bound.item() if isinstance(bound, torch.Tensor) and bound.numel() == 1 else bound


def _windows(call: Call, output: torch.Tensor, batch: int) -> Array | None:
    shape = call.shapes[0]
    if not shape or shape[0] % batch:
        return None
    row = (shape[0] // batch, *shape[1:])
    if call.name in _POOLS:
        axes = 3 if "3d" in call.name else 2
        kernel = call.args[1]
        stride = call.argument(2, "stride") or kernel
        settings = kernel, stride, call.argument(3, "padding", 0), call.argument(4, "dilation", 1)
        sizes = [np.broadcast_to(setting, axes).tolist() for setting in settings]
        windows = pooling_windows(row, output.shape[-axes:], *sizes)
        return windows if (windows.max(axis=1) >= 0).all() else None
    if call.name in ("adaptive_max_pool2d", "adaptive_max_pool3d"):
        return adaptive_windows(row, output.shape[-int(call.name[-2]) :])
    if call.name == "amax" or str(call.op) == "aten.max.dim":
        over = (np.atleast_1d(call.argument(1, "dim") or 0) % len(row)).tolist()
        if 0 in over:
            return None
        units = np.moveaxis(np.arange(math.prod(row)).reshape(row), over, range(-len(over), 0))
        return units.reshape(-1, math.prod(row[axis] for axis in over))
    return None
