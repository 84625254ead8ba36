"""Twins that release 1 saved still open, answer as they did, and can be probed."""

import importlib
import json
import pickle
import platform
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch

import paribus

FOLDER = Path(__file__).parents[1] / "samples/1/twins"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
CONTAINERS = {"pandas": pd.DataFrame, "polars": pl.DataFrame}


def skip_on_other_versions(versions):
    """No library promises to open the pickles of another minor release, but numpy. Functions
    are pickled as bytecode, so their samples record the version of Python too."""
    for library, recorded in versions.items():
        if library == "python":
            installed = platform.python_version()
        else:
            installed = importlib.import_module(library.replace("scikit-", "sk")).__version__
        parts = 1 if library == "numpy" else 2
        if installed.split(".")[:parts] != recorded.split(".")[:parts]:
            pytest.skip(f"saved with {library} {recorded}")


def opened(name):
    if name.endswith(".pt2"):
        return torch.export.load(FOLDER / name).module()
    return pickle.loads((FOLDER / name).read_bytes())


@pytest.mark.filterwarnings("ignore:The schema was inferred")
@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_twin_answers_as_it_did(name):
    sample = EXPECTED[name]
    skip_on_other_versions(sample["versions"])
    kind, twin = sample["container"], opened(name)
    rows = CONTAINERS.get(kind, lambda data: np.array(data, kind))(sample["rows"])
    outputs = twin(torch.tensor(rows)).detach() if name.endswith(".pt2") else twin(rows)
    np.testing.assert_allclose(np.ravel(outputs), sample["outputs"], atol=1e-5)

    is_image = len(rows.shape) > 2
    features = [paribus.Patch("all", np.ones(rows.shape[-2:], bool))] if is_image else None
    lines = paribus.probe(twin, rows, features=features).to_frame()
    np.testing.assert_allclose(
        lines.groupby("row").prediction.first(), sample["outputs"], atol=1e-5
    )
