import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import paribus

HEAVY = {"torch", "captum", "shap", "matplotlib", "xgboost", "lightgbm", "onnxruntime", "dask"}
HEAVY |= {"keras", "transformers", "statsmodels", "glum", "imblearn", "skrub", "skorch", "pypmml"}
HEAVY |= {"category_encoders", "feature_engine", "formulaic", "patsy"}


def loaded_by(code, **environment):
    code += "\nimport sys; print(*sys.modules)"
    command = [sys.executable, "-c", code]
    return set(subprocess.check_output(command, text=True, env=os.environ | environment).split())


def test_the_public_names_load_no_optional_library():
    assert not loaded_by("from paribus import *") & HEAVY


def test_help_loads_no_numerical_library():
    assert not loaded_by("import paribus.cli.app") & {"numpy", "pandas", "rich", "pydantic"}


@pytest.mark.slow
def test_a_scikit_learn_network_needs_no_torch():
    code = """
import numpy as np, paribus
from sklearn.neural_network import MLPRegressor
X = np.random.default_rng(0).normal(size=(100, 2))
model = MLPRegressor(hidden_layer_sizes=[4], solver="lbfgs").fit(X, X[:, 0])
paribus.probe(model, X, engine="exact")
paribus.attribute(model, X[:2], method="ig_exact")
"""
    assert not loaded_by(code) & HEAVY


@pytest.mark.slow
def test_kernels_compile_where_nothing_can_be_cached(capfd):
    code = """
import numba.core.caching, numpy as np
numba.core.caching.CacheImpl._locator_classes.clear()
from paribus.engines.lines.curves import side_means
assert side_means(2.0, -1.0, 1.0, 0.0, 2.0) == 3
"""
    loaded_by(code)
    assert "compiling its kernels" in capfd.readouterr().err


def test_the_version(cli):
    assert cli("--version").out == f"paribus {paribus.__version__}\n"


def test_each_class_name_has_one_meaning():
    texts = [path.read_text() for path in Path(paribus.__file__).parent.rglob("*.py")]
    names = Counter(name for text in texts for name in re.findall(r"(?m)^class ([A-Z]\w*)", text))
    assert [name for name, count in names.items() if count > 1] == []
