"""Loading a skops file. Without trust it may hold only data and the parts of a model."""

import importlib
from pathlib import Path
from typing import Any

from paribus.core.errors import listing, need
from paribus.models.trust import untrusted

_PACKAGES = """
    _loss calibration cluster compose covariance cross_decomposition decomposition
    discriminant_analysis dummy ensemble feature_extraction feature_selection frozen
    gaussian_process impute isotonic kernel_approximation kernel_ridge linear_model manifold metrics
    mixture model_selection multiclass multioutput naive_bayes neighbors neural_network pipeline
    preprocessing random_projection semi_supervised svm tree utils._bunch utils._metadata_requests
"""
"""Those of scikit-learn whose classes make up models. Others download, or read and write files.
Trees are among them, which skops does not trust: their indices are checked before they are used."""
_DATA = ("numpy.dtype", "builtins.slice")


def load(path: Path, trusted: bool) -> Any:
    skops = need("skops.io", f"Loading {path}")
    names = skops.get_untrusted_types(file=path)
    if not trusted and (foreign := [name for name in names if not _is_data(name)]):
        raise untrusted(f"{path} holds objects that could run code: {listing(foreign)}")
    return skops.load(path, trusted=names)


def _is_data(name: str) -> bool:
    """A module also has each name that it imports, so the class must be defined in a listed one."""
    module, _, last = name.rpartition(".")
    if name in _DATA:
        return True
    if not _is_listed(module):  # Before the import, which runs the module.
        return False
    try:
        found = getattr(importlib.import_module(module), last, None)
    except ImportError:
        return False
    return isinstance(found, type) and _is_listed(found.__module__)


def _is_listed(module: str) -> bool:
    packages = tuple(f"sklearn.{package}." for package in _PACKAGES.split())
    return module == "numpy.dtypes" or (f"{module}.".startswith(packages) and "tests" not in module)
