"""Twins of every version still open, answer as they did, and can be probed."""

import copy
import json
import pickle
import subprocess
import sys
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from compat.pickles import internal_names
from compat.stored import NUMBERS, SAMPLES, TWINS, skip_on_other_versions

import paribus

EXPECTED = {
    f"{index.parents[1].name}/twins/{name}": sample
    for index in sorted(SAMPLES.glob("*/twins/expected.json"))
    for name, sample in json.loads(index.read_text()).items()
}
CONTAINERS = {"pandas": pd.DataFrame, "polars": pl.DataFrame}
pytestmark = pytest.mark.filterwarnings("ignore:The schema was inferred")


def opened(name):
    """The twin, its rows and its outputs for them."""
    sample, path = EXPECTED[name], SAMPLES / name
    skip_on_other_versions(sample["versions"])
    kind = sample["container"]
    rows = CONTAINERS.get(kind, lambda data: np.array(data, kind))(sample["rows"])
    is_program = path.suffix == ".pt2"
    twin = torch.export.load(path).module() if is_program else pickle.loads(path.read_bytes())
    return twin, rows, sample["outputs"]


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_twin_answers_as_it_did(name):
    twin, rows, wanted = opened(name)
    outputs = twin(torch.tensor(rows)).detach() if name.endswith(".pt2") else twin(rows)
    np.testing.assert_allclose(np.ravel(outputs), wanted, atol=1e-5)

    is_image = len(rows.shape) > 2
    features = [paribus.Patch("all", np.ones(rows.shape[-2:], bool))] if is_image else None
    lines = paribus.probe(twin, rows, features=features).to_frame()
    np.testing.assert_allclose(lines.groupby("row").prediction.first(), wanted, atol=1e-5)


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.endswith(".pkl")])
def test_a_twin_is_pickled_with_public_names_only(name):
    twin, rows, wanted = opened(name)
    data = cloudpickle.dumps(twin)
    assert not internal_names(data)
    for each in (pickle.loads(data), copy.copy(twin), copy.deepcopy(twin)):
        np.testing.assert_allclose(each(rows), wanted, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", TWINS)
def test_a_fresh_twin_is_pickled_with_public_names_only(name):
    make, rows, _ = TWINS[name]
    data = pickle.dumps(twin := make())
    assert not internal_names(data)
    np.testing.assert_array_equal(pickle.loads(data)(rows), twin(rows))


def test_a_twin_keeps_its_hash_and_any_column_names():
    rows = pd.DataFrame(NUMBERS, columns=[0.5, 1.5, 2.5])
    twin = paribus.forge(lambda X: X[0.5], rows[:1], 0.5, background=rows, shape="flat").model
    both = twin, pickle.loads(cloudpickle.dumps(twin))
    first, second = (paribus.probe(each, rows[:2], schema=rows) for each in both)
    pd.testing.assert_frame_equal(first.to_frame(), second.to_frame())
    assert first.provenance["model_hash"] == second.provenance["model_hash"] is not None


@pytest.mark.parametrize("name", ["1/twins/torch_logits.pkl", "2/twins/torch_logits.pkl"])
def test_a_reopened_torch_twin_runs_on_its_own_parameters(name):
    twin, rows, wanted = opened(name)
    outputs = twin.double()(torch.tensor(rows).double())
    outputs.sum().backward()
    assert all(each.grad is not None for each in twin.original.parameters())
    np.testing.assert_allclose(outputs.detach(), wanted, atol=1e-5)


@pytest.mark.parametrize("name", ["2/twins/classes.pkl", "2/twins/torch.pkl"])
def test_a_newer_twin_is_refused(name):
    make, args, state = opened(name)[0].__reduce_ex__(2)[:3]
    with pytest.raises(paribus.InputError, match=r"version 99.*Upgrade Paribus"):
        make(*args).__setstate__(state | {"version": 99})


@pytest.mark.slow
@pytest.mark.parametrize("name", ["1/twins/classes.pkl", "2/twins/classes.pkl"])
def test_a_twin_opens_before_paribus_is_imported_and_as_a_model_file(name, cli):
    _, rows, wanted = opened(name)
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer))"
    data = (SAMPLES / name).read_bytes()
    assert b"a twin of" in subprocess.check_output([sys.executable, "-c", code], input=data)

    Path("twin.pkl").write_bytes(data)
    np.save("rows.npy", rows)
    assert cli("probe twin.pkl rows.npy --trust-model --save found.json").status == 0
    lines = paribus.load("found.json").to_frame()
    np.testing.assert_allclose(lines.groupby("row").prediction.first(), wanted, atol=1e-5)
