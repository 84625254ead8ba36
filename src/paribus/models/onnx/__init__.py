"""ONNX models and sessions."""

from paribus import _compat

__getattr__ = _compat.names_in(__name__, "Onnx")
