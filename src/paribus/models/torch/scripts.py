"""Looking into TorchScript, whose interpreter does some things without setting off an operation."""

import functools
from collections.abc import Iterator
from typing import Any

import torch

_ESCAPES = ("prim::tolist", "aten::str")


def nodes(module: torch.nn.Module) -> Iterator[Any]:
    """Those of every scripted part of a module."""
    if isinstance(module, torch.jit.ScriptModule) and hasattr(module, "forward"):
        graph = module.inlined_graph  # Its nodes live no longer than it does.
        yield from _within(graph)
    else:
        for child in module.children():
            yield from nodes(child)


def _within(block: Any) -> Iterator[Any]:
    for node in block.nodes():
        yield node
        for inner in node.blocks():
            yield from _within(inner)


def constants(module: torch.nn.Module) -> Iterator[Any]:
    """A frozen module's weights. Saving reorders them, so they come in the order of their use."""
    for node in nodes(module):
        for source in (each.node() for each in node.inputs()):
            held = source.kind() == "prim::Constant" and source.hasAttribute("value")
            if held and source.kindOf("value") == "t":
                yield source.t("value")


def forget_last_graph() -> None:
    _idle()(0)


@functools.cache
def _idle() -> Any:
    graph = torch._C.parse_ir("graph(%x : int):\n  return (%x)")
    return torch._C._create_function_from_graph("idle", graph)


def last_graph_escapes() -> bool:
    """Whether the scripted code that this thread ran last turns tensors into plain numbers."""
    graph = torch.jit.last_executed_optimized_graph()
    return graph is not None and any(graph.findNode(kind) is not None for kind in _ESCAPES)
