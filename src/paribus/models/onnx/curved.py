"""The ONNX operators that are smooth, or products of two values, each as steps of a Network."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from paribus.core.aliases import Record
from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.ir import functions, layers, links
from paribus.ir.network import NetworkBuilder
from paribus.models.onnx.steps import MIXES, NetworkSteps, Varying

_FUNCTIONS = {
    "Tanh": functions.Tanh(),
    "Exp": functions.Exp(),
    "Log": functions.Log(),
    "Sqrt": functions.Power(0.5),
    "Reciprocal": functions.Power(-1),
    "Softplus": functions.Softplus(),
}
_LAYERS: dict[str, Callable[[NetworkBuilder, int], int]] = {
    "Erf": layers.erf,
    "HardSwish": layers.hard_swish,
    "Mish": layers.mish,
}


class CurvedSteps(NetworkSteps):
    def apply(self, kind: str, settings: Record, inputs: list[Any]) -> Varying:
        x = inputs[0]
        if kind in _FUNCTIONS:
            return Varying(self.builder.smooth(x.number, _FUNCTIONS[kind]), x.shape)
        if kind in _LAYERS:
            return Varying(_LAYERS[kind](self.builder, x.number), x.shape)
        if kind == "Div" and isinstance(inputs[1], Varying):
            return self.apply("Mul", {}, [x, self.apply("Reciprocal", {}, inputs[1:])])
        if kind == "Mul" and all(isinstance(each, Varying) for each in inputs):
            return self._product(*inputs)
        return super().apply(kind, settings, inputs)

    def unlinked(self, x: Any) -> Any:
        """What looked like the last function has more steps after it, and becomes one itself."""
        if not isinstance(x, Varying) or x.link is None:
            return x
        if x.link is links.sigmoid:
            return Varying(self.builder.smooth(x.number, functions.Sigmoid()), x.shape)
        shares = Varying(layers.softmax(self.builder, x.number, np.arange(x.size), 0), x.shape)
        return shares if x.link is links.softmax else self.apply("Log", {}, [shares])

    def _product(self, a: Varying, b: Varying) -> Varying:
        zeros = np.zeros(np.broadcast_shapes(a.shape, b.shape))
        a, b = (x if x.shape == zeros.shape else self.scaled(x, 1, zeros) for x in (a, b))
        return Varying(self.builder.product(a.number, b.number), a.shape)

    def _pow(self, _: Record, x: Varying, exponent: Array) -> Varying:
        if exponent.size != 1 or exponent.ndim > len(x.shape):
            raise NotExactError("the ONNX graph uses Pow in a way that is not read")
        return Varying(self.builder.smooth(x.number, functions.Power(exponent.item())), x.shape)

    def _gelu(self, settings: Record, x: Varying) -> Varying:
        by_tanh = settings.get("approximate") == b"tanh"
        return Varying(layers.gelu(self.builder, x.number, by_tanh), x.shape)

    def _elu(self, settings: Record, x: Varying) -> Varying:
        return Varying(layers.elu(self.builder, x.number, settings.get("alpha", 1.0)), x.shape)

    def _selu(self, settings: Record, x: Varying) -> Varying:
        alpha, gamma = settings.get("alpha", 1.6732632), settings.get("gamma", 1.050701)
        return Varying(layers.elu(self.builder, x.number, alpha, gamma), x.shape)

    def _hardsigmoid(self, settings: Record, x: Varying) -> Varying:
        slope, middle = settings.get("alpha", float(np.float32(0.2))), settings.get("beta", 0.5)
        return Varying(layers.hard_sigmoid(self.builder, x.number, slope, middle), x.shape)

    def _layernormalization(
        self, settings: Record, x: Varying, scale: Array, bias: Array | None = None
    ) -> Varying:
        if not (axis := settings.get("axis", -1) % len(x.shape)):
            raise NotExactError(MIXES)
        size, epsilon = math.prod(x.shape[axis:]), settings.get("epsilon", float(np.float32(1e-5)))
        standard = Varying(layers.normalised(self.builder, x.number, size, epsilon), x.shape)
        return self.scaled(standard, scale, 0 if bias is None else bias)
