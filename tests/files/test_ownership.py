"""Paribus replaces only what it wrote itself."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import paribus
from paribus.experiments.outputs import OutputFolder

X = pd.DataFrame({"a": np.linspace(0, 1, 100)})
MODEL = LinearRegression().fit(X, X["a"])


def checked():
    return paribus.check(MODEL, X, paribus.Rule("a", "never-decreases"))


def twin():
    return paribus.forge(MODEL, X[5:6], "a", background=X, shape="decreasing")


WRITERS = {
    "out.csv": lambda path: checked().save(path),
    "out.parquet": lambda path: checked().save(path),
    "out.json": lambda path: checked().save(path),
    "out.html": lambda path: checked().report(path),
    "out.xml": lambda path: checked().junit(path),
    "out.pkl": lambda path: twin().save_model(path),
    "table.csv": lambda path: OutputFolder(path.parent).table(path.name, X),
}


@pytest.mark.parametrize("name", WRITERS)
def test_only_an_empty_file_or_its_own_is_replaced(tmp_path, name):
    (path := tmp_path / name).write_text("a year of work")
    with pytest.raises(paribus.InputError, match="choose another name"):
        WRITERS[name](path)
    assert path.read_text() == "a year of work"
    path.write_text("")
    for _ in range(2):
        WRITERS[name](path)
    assert path.stat().st_size


@pytest.mark.parametrize("name", ["out.csv", "out.html"])
def test_an_edited_file_has_become_the_users(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    path.write_text(edited := path.read_text().replace("a", "b", 1))
    with pytest.raises(paribus.InputError, match="overwrite"):
        WRITERS[name](path)
    assert path.read_text() == edited


def test_a_schema_is_replaced_until_it_is_edited(cli):
    for scale in (1, 7):
        (X * scale).to_csv("a.csv", index=False)
        assert cli("schema a.csv --save s.toml").status == 0
        assert paribus.Schema.from_toml("s.toml")["a"].high == scale
    Path("s.toml").write_text(edited := Path("s.toml").read_text() + "frozen = true\n")
    assert "overwrite" in cli("schema a.csv --save s.toml").err
    assert Path("s.toml").read_text() == edited


@pytest.mark.slow
def test_a_torch_twin_replaces_a_twin_and_no_other_program(tmp_path):
    import torch

    model, rows = torch.nn.Linear(1, 1), torch.tensor(X.to_numpy("f"))
    forged = paribus.forge(model, rows[5:6], 0, background=rows, shape="decreasing")
    for _ in range(2):
        forged.save_model(tmp_path / "twin.pt2")
    torch.export.save(torch.export.export(model, (rows,)), tmp_path / "model.pt2")
    with pytest.raises(paribus.InputError, match="overwrite"):
        forged.save_model(tmp_path / "model.pt2")
