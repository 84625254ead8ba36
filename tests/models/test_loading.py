import json
import re
import sys
from pathlib import Path

import joblib
import made
import numpy as np
import pytest
import skops.io
import slow
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from xgboost import XGBClassifier

import paribus
from paribus.models import skops as skops_reader

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, Y = made.table(rows=120, missing=False, levels=False)
X = X.astype({"rate": float})


def onnx(model, name):
    graph = made.to_onnx(model, X.to_numpy(np.float32), options={"zipmap": False})
    Path(name).write_bytes(graph.SerializeToString())


FOREST = RandomForestClassifier(3, max_depth=3, random_state=0)
FILES = {
    "m.json": (XGBClassifier(n_estimators=3), XGBClassifier.save_model),
    "m.ubj": (XGBClassifier(n_estimators=3), XGBClassifier.save_model),
    "m.txt": (LGBMClassifier(n_estimators=3, verbose=-1), lambda m, f: m.booster_.save_model(f)),
    "m.cbm": (
        CatBoostClassifier(3, verbose=0, allow_writing_files=False),
        CatBoostClassifier.save_model,
    ),
    "m.skops": (made.prepared(FOREST), skops.io.dump),
    "m.onnx": (MLPClassifier([4], max_iter=5, random_state=0), onnx),
    "m.joblib": (FOREST, joblib.dump),
}


def saved(name):
    model, save = FILES[name]
    save(model.fit(X, (Y > 0.5).astype(int)), name)
    X.to_csv("a.csv", index=False)
    return model


def refusal(cli, arguments):
    run = cli(f"probe {arguments} a.csv")
    assert (run.status, run.out) == (2, ""), run.err
    assert "Traceback" not in run.err
    return run.err


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_a_file_answers_as_its_model_does(cli, name):
    wanted = paribus.probe(saved(name), X).to_frame()
    trust = "--trust-model" * name.endswith("joblib")
    run = cli(f"probe {name} a.csv --save a.json {trust}")
    assert run.status == 0, run.err
    found = paribus.load("a.json").to_frame()
    np.testing.assert_allclose(found[slow.FIGURES], wanted[slow.FIGURES], atol=1e-5)
    assert set(found["guarantee"]) == {"exact"}


@pytest.mark.parametrize("name", FILES)
def test_a_truncated_or_foreign_file_gets_a_clear_error(cli, name):
    saved(name)
    whole = Path(name).read_bytes()
    for damaged in (whole[: len(whole) // 4], whole[:9], b"", b"a,b\n1,2\n"):
        Path(name).write_bytes(damaged)
        assert name in refusal(cli, f"{name} --trust-model")


@pytest.mark.parametrize("child", [10**6, 0, -7])
def test_a_node_that_points_astray_is_refused_before_any_library_runs_it(cli, child):
    saved("m.json"), saved("m.txt")
    model = json.loads(Path("m.json").read_text())
    model["learner"]["gradient_booster"]["model"]["trees"][0]["left_children"][0] = child
    Path("m.json").write_text(json.dumps(model))
    text = re.sub(r"left_child=-?\d+", f"left_child={child * 99}", Path("m.txt").read_text())
    Path("m.txt").write_text(text)
    forest = saved("m.joblib")
    forest.estimators_[0].tree_.children_left[0] = child
    skops.io.dump(forest, "m.skops")
    for name in ("m.json", "m.txt", "m.skops"):
        assert "damaged" in refusal(cli, name)


def test_a_file_that_can_run_code_needs_trust(cli):
    saved("m.joblib")
    assert "--trust-model" in refusal(cli, "m.joblib")
    assert "--trust-model" in refusal(cli, Path("m.joblib").rename("m.json"))


def test_a_missing_library_is_named(cli, monkeypatch):
    saved("m.txt")
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    assert "pip install lightgbm" in refusal(cli, "m.txt")


@pytest.mark.parametrize(
    "name", ["sklearn.datasets._base.Path", "sklearn.utils.fixes.Pipeline", "sklearn.base.copy"]
)
def test_a_skops_file_names_only_the_parts_of_models_without_trust(name):
    assert not skops_reader._is_data(name)
    assert not skops_reader._is_data("sklearn.pipeline.Counter")  # Only imported there.
    assert skops_reader._is_data("sklearn.tree._tree.Tree")
