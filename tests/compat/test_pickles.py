"""Pickles of public classes open in later releases, wherever their modules have moved."""

import copy
import copyreg
import doctest
import inspect
import json
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from compat import stored
from compat.pickles import internal_names
from compat.stored import SAMPLES, VERSIONS

import paribus


def assert_same(found, wanted):
    assert (type(found), repr(found), str(found)) == (type(wanted), repr(wanted), str(wanted))
    kept = wanted.__getstate__() if isinstance(wanted, paribus.Schema) else vars(wanted)
    np.testing.assert_equal({name: getattr(found, name) for name in kept}, kept)


@pytest.mark.parametrize("version", VERSIONS)
def test_pickled_arguments_witnesses_and_errors_open(version):
    folder = SAMPLES / version / "pickles"
    numpy = json.loads((folder / "versions.json").read_text())["numpy"]
    stored.skip_on_other_versions({"numpy": numpy})
    found = {type(each): each for each in pickle.loads((folder / "arguments.pkl").read_bytes())}
    for wanted in stored.arguments():
        assert_same(found[type(wanted)], wanted)


@pytest.mark.slow
@pytest.mark.parametrize("version", VERSIONS)
def test_pickled_results_open_as_saved_ones_do(version):
    folder = SAMPLES / version / "pickles"
    stored.skip_on_other_versions(json.loads((folder / "versions.json").read_text()))
    pickled = [pickle.loads(path.read_bytes()) for path in folder.glob("*results.pkl")]
    for kind, result in (each for results in pickled for each in results.items()):
        saved = paribus.load(SAMPLES / version / f"{kind}.json")
        assert type(result) is type(saved)
        pd.testing.assert_index_equal(result.to_frame().columns, saved.to_frame().columns)
        assert repr(result) and result.schema == saved.schema


def test_stored_policies_decide_as_they_did(tmp_path):
    (today := tmp_path / "policy.toml").write_text(stored.POLICY)
    files = [today, *SAMPLES.glob("*/policy.toml")]
    found = [paribus.Policy.from_toml(each, trust_model=True) for each in files]
    found += [pickle.loads(each.read_bytes()) for each in SAMPLES.glob("*/pickles/policy.pkl")]
    a, b, c = stored.NUMBERS.T
    score = np.where(c > 1, a, -a)
    for each in [stored.policy(), *found]:
        approved = each.predict(stored.NUMBERS) == "approved"
        np.testing.assert_array_equal(approved, (score >= -1) & (score <= 0.5) & (b >= -1))


@pytest.mark.parametrize("protocol", [0, 2, pickle.HIGHEST_PROTOCOL])
def test_public_classes_are_pickled_under_their_public_names(protocol):
    for each in stored.arguments():
        data = pickle.dumps(each, protocol)
        # Once Dask is imported, its tblib pickles every exception in a way of its own.
        assert b"tblib" in data or not internal_names(data)
        for made in (pickle.loads(data), copy.copy(each), copy.deepcopy(each)):
            assert_same(made, each)


@pytest.mark.parametrize("kind", stored.RESULTS)
def test_results_are_pickled_under_their_public_names(kind):
    data = pickle.dumps(result := stored.RESULTS[kind]())
    assert not internal_names(data)
    pd.testing.assert_frame_equal(pickle.loads(data).to_frame(), result.to_frame())


def test_edits_that_were_used_are_pickled_under_their_public_names():
    edits = stored.edits()
    witness = paribus.probe(stored._lengths, ["He is not."], features=edits).witness(0, "gender")
    assert not internal_names(data := pickle.dumps([*edits, witness]))
    assert pickle.loads(data) == [*edits, witness]


def test_built_in_changes_and_places_are_pickled_as_plain_data():
    places = [stored.SINCE_3[kind]().to_frame()["place"][0] for kind in ("shortcuts", "words")]
    changes = [paribus.Change.blur(between=(0, 2)), paribus.Change.drop_sentence(column="note")]
    data = pickle.dumps(features := [*places, *changes])
    assert not internal_names(data)
    for made in (pickle.loads(data), copy.deepcopy(features)):
        assert [each._recorded() for each in made] == [each._recorded() for each in features]
        assert np.array_equal(made[0].mask, places[0].mask) and made[1].label == places[1].label


def test_tools_still_find_a_public_class_in_its_module():
    assert "class TwinModel" in inspect.getsource(paribus.TwinModel)
    found = doctest.DocTestFinder().find(sys.modules[paribus.TwinModel.__module__])
    assert any(each.name.endswith(".TwinModel") and each.examples for each in found)


def test_a_name_that_never_existed_is_still_an_error():
    with pytest.raises(ImportError):
        import paribus.core.nothing  # noqa: F401
    with pytest.raises(ImportError):
        from paribus.models.xgboost import Nothing  # noqa: F401


def test_every_public_class_is_marked_as_one():
    classes = [each for name in paribus.__all__ if inspect.isclass(each := getattr(paribus, name))]
    others = [each for each in classes if not hasattr(each, "to_frame")]
    assert [each for each in others if each not in copyreg.dispatch_table] == []


def test_no_import_is_hooked():
    assert not [each for each in sys.meta_path if type(each).__module__.startswith("paribus")]
