"""torch modules and exported programs."""

from paribus import _compat

__getattr__ = _compat.names_in(__name__, "Torch")
