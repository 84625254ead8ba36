"""scikit-learn's estimators, pipelines and meta-estimators."""

from paribus import _compat

__getattr__ = _compat.names_in(__name__, "Wrapper", "_Linked")
