import os
import re
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from hypothesis import settings

import paribus
from paribus.cli.app import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_pycollect_makeitem():
    """Of a test marked `quick`, the cases that it does not name are slow."""
    made = yield
    cases = (
        [each for each in made or () if each.get_closest_marker("quick")]
        if isinstance(made, list)
        else []
    )
    if cases:
        names = set(cases[0].get_closest_marker("quick").args)
        if unknown := names - {case.callspec.id for case in cases}:
            pytest.fail(f"{cases[0].originalname} has no case {unknown}", pytrace=False)
        for case in cases:
            if case.callspec.id not in names:
                case.add_marker("slow")
    return made


@pytest.fixture(scope="session")
def data_dir():
    if not os.environ.get("PARIBUS_DATA"):
        pytest.skip("PARIBUS_DATA does not name a folder of data sets")
    return Path(os.environ["PARIBUS_DATA"])


@pytest.fixture(scope="session")
def credit():
    return paribus.credit_data()


@pytest.fixture(scope="session")
def real_tables(data_dir):
    """Each as (X, y), with its text columns as categories."""
    adult = pd.read_csv(
        data_dir / "uci/adult.data", header=None, skipinitialspace=True, na_values="?", nrows=3_000
    )
    german = pd.read_csv(data_dir / "uci/german.data", header=None, sep=" ")
    frames = {
        "credit": (pd.read_csv(data_dir / "credit/credit_data.csv"), "Status"),
        "hmeq": (pd.read_csv(data_dir / "credit/hmeq.csv"), "BAD"),
        "adult": (adult.add_prefix("a"), "a14"),
        "german": (german.add_prefix("g"), "g20"),
    }
    tables = {}
    for name, (frame, target) in frames.items():
        X = frame.drop(columns=target)
        texts = X.select_dtypes(exclude="number").columns
        tables[name] = X.astype(dict.fromkeys(texts, "category")), pd.factorize(frame[target])[0]
    return tables


@pytest.fixture(scope="session")
def risk_model(credit):
    from lightgbm import LGBMClassifier

    return LGBMClassifier(n_estimators=30, num_leaves=12, verbose=-1, n_jobs=1).fit(*credit)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command line in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(line):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main(shlex.split(line))
        out, err = capsys.readouterr()
        err = re.sub(r"(?m)^Paribus (is compiling|has compiled) .*\n", "", err)  # On a first run.
        return SimpleNamespace(status=stopped.value.code, out=out, err=err)

    yield run
    for name, module in list(sys.modules.items()):  # Another test may use the same name.
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]
