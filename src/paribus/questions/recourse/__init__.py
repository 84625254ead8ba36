"""`recourse`: the smallest change that gets what is wanted."""

from paribus import _compat

__getattr__ = _compat.names_in(__name__, "Above", "Below")
