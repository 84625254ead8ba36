"""Reading a torch module from recordings of the operations that it sets off.

One recording becomes the network. Others, on far-away values, on batches of other sizes and with
gradients on, must tell the same story.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from paribus.core import limits
from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.ir import functions, layers, links
from paribus.ir.network import Network, NetworkBuilder, agrees, scattered
from paribus.models.torch import operations
from paribus.models.torch.curved import Curved
from paribus.models.torch.operations import Call
from paribus.models.torch.recording import Event, ForwardError, Recording, record

_UNITS = 2**21
"""Units of the largest batch that is recorded, over all layers."""
_LARGEST_BATCH = 40_000
_TURNS = ("relu", "leaky_relu", "abs", "hardtanh", "clamp", "clamp_min", "clamp_max", "amax", "max")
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


def trace(
    forward: Callable[[torch.Tensor], torch.Tensor],
    example: torch.Tensor,
    epsilon: float,
    fixed_batch: bool,
) -> tuple[Network, links.Link]:
    with torch.inference_mode(False), torch.no_grad():
        first = record(forward, example)
        # Steps are built only now, since they run torch, which can't be done while it is watched.
        reader = _Reader(example)
        for event in first.events:
            reader.add(event)
        if first.fault:
            raise NotExactError(first.fault)
        network, link = reader.finish(first.last)
        check = _Check(forward, example, first, network, link, epsilon)
        check.other_values()
        for size in [] if fixed_batch else _sizes(network):
            check.other_batch(size, f"on a batch of {size:,}")
        with torch.enable_grad():
            check.other_batch(len(example), "with gradients on")
    return network, link


def _sizes(network: Network) -> list[int]:
    """Wide networks are asked about few rows at a time, and take long for each."""
    largest = min(_LARGEST_BATCH, _UNITS // sum(network.widths))
    sizes = [1, *(size for size in (3, 16) if size < largest)]
    return [*sizes, largest] if largest > 2 else sizes


@dataclass(frozen=True)
class _Check:
    forward: Callable[[torch.Tensor], torch.Tensor]
    example: Any
    first: Recording
    network: Network
    link: links.Link
    epsilon: float

    def other_values(self) -> None:
        """A constant that differs this time was made from the input, unseen, or by chance."""
        batch = self._batch(len(self.example))
        again = record(self.forward, batch)
        pairs = zip(self.first.events, again.events, strict=False)
        same = all(a.sources == b.sources and a.call.repeats(b.call) for a, b in pairs)
        self._compare(batch, again, same and again.last == self.first.last, "from call to call")

    def other_batch(self, size: int, when: str) -> None:
        batch = self._batch(size)
        try:
            again = record(self.forward, batch, constants=False)
        except ForwardError:
            return  # It gives no answer there, so none can be misread.
        self._compare(batch, again, _turns(again) == _turns(self.first), when)

    def _batch(self, size: int) -> Any:
        rows = scattered(_flat(self.example)[0], size)
        return torch.from_numpy(rows).reshape(size, *self.example.shape[1:]).to(self.example)

    def _compare(self, batch: torch.Tensor, again: Recording, same: bool, when: str) -> None:
        if again.fault:
            raise NotExactError(f"{again.fault}, {when}")
        if same and again.result.numel() * len(self.example) == self.first.result.numel() * len(
            batch
        ):
            own = _flat(again.result.reshape(len(batch), -1))
            some = slice(None, None, 1 + len(batch) // 256)
            if agrees(self.network, self.link, _flat(batch)[some], own[some], self.epsilon):
                return
        raise NotExactError(f"the module does not do the same work {when}")


def _flat(tensor: torch.Tensor) -> Array:
    return np.asarray(tensor.detach().cpu().double().reshape(len(tensor), -1).numpy())


def _turns(recording: Recording) -> Counter[str]:
    return Counter(event.call.name for event in recording.events if event.call.name in _TURNS)


class _Reader:
    """`values` holds what each event is in the network."""

    def __init__(self, example: torch.Tensor) -> None:
        self.batch, self.builder = len(example), NetworkBuilder(example[0].numel())
        self.values: list[int | _Linked] = [0]

    def add(self, event: Event) -> None:
        sources = [self.values[source] for source in event.sources]
        self.values.append(self._step(event.call, sources, event.output, event.part))
        so_far = Network(tuple(self.builder.steps), tuple(self.builder.widths))
        is_large = sum(so_far.widths) * limits.FEWEST_SEGMENTS > limits.SEGMENTS_TIMES_UNITS
        if is_large and so_far.curve:
            raise NotExactError(f"{so_far.curve}, and it is too large to be bounded")

    def _step(
        self, call: Call, sources: list[Any], output: torch.Tensor, part: int
    ) -> int | _Linked:
        if isinstance(linked := sources[0], _Linked) and len(sources) == 1:
            if (linked.name, call.name, call.argument(1, "eps")) == ("sigmoid", "logit", None):
                return self._columns(linked)
            if call.name in operations.MOVES:
                linear = call.per_row(output, part, self.batch)
                operations.require_rowwise(call, linear, [len(linked.columns)])
                moved = linear.push(linked.columns[None] + 0.0)
                return _Linked(linked.source, linked.name, moved[0].astype(np.int64))
        values = tuple(map(self._applied, sources))
        if call.name in _LINKS:
            width = self.builder.widths[values[0]]
            if "softmax" not in call.name or self._spans_a_row(output, call.args[1], width):
                return _Linked(values[0], call.name, np.arange(width))
        made = operations.add(self.builder, call, values, output, part, self.batch)
        if made is None:
            made = Curved(self.builder, call, values, output, self.batch).added()
        if made is None:
            raise NotExactError(f"the network uses {call.name.strip('_')}, which is not read")
        return made

    def _applied(self, value: int | _Linked) -> int:
        """What looked like the last function has more steps after it, and becomes one itself."""
        if not isinstance(value, _Linked):
            return value
        if "softmax" not in value.name:
            function = functions.Sigmoid() if value.name == "sigmoid" else functions.Exp()
            return self.builder.smooth(self._columns(value), function)
        units = np.arange(self.builder.widths[value.source])
        shares = layers.softmax(self.builder, value.source, units, 0)
        shares = layers.picked(self.builder, shares, value.columns)
        return self.builder.smooth(shares, functions.Log()) if "log" in value.name else shares

    def _spans_a_row(self, output: torch.Tensor, axis: int, width: int) -> bool:
        shape = output.shape
        return bool(shape) and shape[axis] == width and math.prod(shape[:axis]) == self.batch

    def finish(self, event: int) -> tuple[Network, links.Link]:
        value = self.values[event]
        if not isinstance(value, _Linked):
            return self.builder.finish(value), links.identity
        link = _LINKS[value.name]
        if "softmax" not in value.name:
            return self.builder.finish(self._columns(value)), link
        whole = np.array_equal(value.columns, np.arange(self.builder.widths[value.source]))
        picked = link if whole else links.SelectedColumns(link, value.columns)
        return self.builder.finish(value.source), picked

    def _columns(self, linked: _Linked) -> int:
        """The raw scores behind these columns, for a link that takes each on its own."""
        return layers.picked(self.builder, linked.source, linked.columns)
