"""Saved results round-trip, and the files of every released format still open."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from compat import stored
from compat.stored import RESULTS, SAMPLES, SINCE_2, SINCE_3, VERSIONS, X, model, with_answers

import paribus
from paribus import InputError
from paribus.files import saved


@pytest.mark.quick("findings", "check", "plans", "reasons", "words", "near", "decisions")
@pytest.mark.parametrize("kind", RESULTS | SINCE_2 | SINCE_3)
def test_every_result_round_trips_in_every_format(kind, tmp_path):
    result = (RESULTS | SINCE_2 | SINCE_3)[kind]()
    for suffix in ("json", "parquet", "csv"):
        result.save(tmp_path / f"a.{suffix}")
        loaded = paribus.load(tmp_path / f"a.{suffix}")
        pd.testing.assert_frame_equal(loaded.to_frame(), result.to_frame(), check_exact=True)
        np.testing.assert_equal(loaded.provenance, result.provenance)
        assert (type(loaded), repr(loaded)) == (type(result), repr(result))
    assert loaded.provenance["versions"]["paribus"] == paribus.__version__
    loaded.report(tmp_path / "a.html")
    assert "<h1" in loaded._repr_html_()


@pytest.mark.parametrize("version", VERSIONS[1:])
@pytest.mark.parametrize("kind", SINCE_2)
def test_later_kinds_of_result_open_whole(kind, version):
    loaded, fresh = paribus.load(SAMPLES / version / f"{kind}.json"), SINCE_2[kind]()
    assert type(loaded) is type(fresh)
    frames = [each.to_frame() for each in (loaded, fresh)]
    if (kind, version) == ("reasons", "2"):  # They are ranked and worded anew since then.
        assert list(frames[0]) == list(frames[1])
        facts = ["row", "id", "feature", "value", "level", "effect", "flips", "prediction"]
        frames = [each[facts].sort_values(["row", "feature"], ignore_index=True) for each in frames]
    if (kind, version) == ("plans", "2"):  # Plans have had ranges and a likeness since then.
        frames = [each[frames[0].columns.drop("holds_until")] for each in frames]
        assert " from " in loaded.explain(frames[0].query("status == 'found'")["row"].iloc[0])
    if (kind, version) == ("all_inputs", "2"):  # Several witnesses are equally bad.
        frames = [each.filter(regex="^(?!witness_)") for each in frames]
    if (kind, version) == ("review", "2"):  # Its findings are others since then, from the same.
        assert list(frames[0]) == list(frames[1])
        assert set(loaded.results) < set(fresh.results)
        assert "do not sign" in loaded._repr_html_()
        frames = [each.results["probe"].to_frame() for each in (loaded, fresh)]
    pd.testing.assert_frame_equal(*frames, check_dtype=False)
    assert repr(loaded)


@pytest.mark.parametrize("kind", SINCE_3)
def test_the_newest_kinds_of_result_open_whole(kind):
    fresh = SINCE_3[kind]()
    for version in VERSIONS[2:]:
        loaded = paribus.load(SAMPLES / version / f"{kind}.json")
        assert type(loaded) is type(fresh) and list(loaded.to_frame()) == list(fresh.to_frame())
        assert repr(loaded)


def stored_results():
    paths = [*SAMPLES.glob("*/*.json"), *SAMPLES.glob("*/*folder")]
    names = (f"{path.parent.name}/{path.name}" for path in paths if path.stem != "interface")
    return sorted(names)


@pytest.mark.quick("2/review.json", "2/recourse_folder", "2/comparison.json", "2/all_inputs.json")
@pytest.mark.parametrize("name", stored_results())
def test_a_stored_result_is_shown_and_saved_again(name, tmp_path):
    loaded = paribus.load(SAMPLES / name)
    loaded.report(tmp_path / "a.html")
    assert "<h1" in (tmp_path / "a.html").read_text()
    loaded.save(tmp_path / "b.json")
    again = paribus.load(tmp_path / "b.json")
    assert repr(again) == repr(loaded)
    has_no_rows = isinstance(loaded, paribus.CheckReport) and name.startswith(("1/", "2/"))
    if hasattr(loaded, "summary") and not has_no_rows:
        assert repr(again.summary()) == repr(loaded.summary())


@pytest.mark.parametrize("version", VERSIONS[2:])
def test_requirements_later_rules_and_groups_open_whole(version):
    folder = SAMPLES / version
    assert paribus.Schema.from_toml(folder / "requiring_schema.toml") == stored.schema_since_3()
    statuses = paribus.check(model, X[:4], folder / "rules.toml", schema=X).to_frame()["status"]
    assert statuses.tolist()[1:] == ["failed", "failed"]
    groups = paribus.load(folder / "groups.json").summary(by="home")
    pd.testing.assert_frame_equal(groups, RESULTS["recourse"]().summary(by="home"))


def test_kept_answers_of_each_version_are_not_asked_again(tmp_path):
    wanted = with_answers(lambda texts: list(map(len, texts)), tmp_path / "now.jsonl").to_frame()
    for path in [tmp_path / "now.jsonl", *SAMPLES.glob("*/answers.jsonl")]:
        (copied := tmp_path / "copy.jsonl").write_bytes(path.read_bytes())
        pd.testing.assert_frame_equal(with_answers(pytest.fail, copied).to_frame(), wanted)


def test_the_hashes_follow_the_model_and_the_data():
    def hashes(model, rows):
        provenance = paribus.probe(model, rows).provenance
        return provenance["model_hash"], provenance["data_hash"]

    first, other = hashes(model, X), hashes(lambda X: X["age"], X.assign(age=X["age"] + 1))
    assert hashes(model, X.copy()) == first
    assert not set(first) & set(other)


def test_a_csv_holds_no_formula(tmp_path):
    RESULTS["findings"]().save(tmp_path / "a.csv")
    with (tmp_path / "a.csv").open() as file:
        assert next(csv.DictReader(file))["id"] == "'=id 0"


def test_a_newer_or_a_damaged_file_is_refused(tmp_path):
    RESULTS["findings"]().save(path := tmp_path / "a.json")
    whole = path.read_text()
    path.write_text(json.dumps(json.loads(whole) | {"version": 99}))
    with pytest.raises(InputError, match="Upgrade Paribus"):
        paribus.load(path)
    path.write_text(whole[:500])
    with pytest.raises(InputError, match="not a whole result"):
        paribus.load(path)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(
    "name", [*(f"{kind}.json" for kind in RESULTS), "findings.parquet", "findings.csv"]
)
def test_results_of_every_version_open_whole(name, version):
    loaded, fresh = paribus.load(SAMPLES / version / name), RESULTS[Path(name).stem]().to_frame()
    table = loaded.to_frame().drop(columns="seconds", errors="ignore")
    if name == "axioms.json":  # Where an axiom holds, rounding picks its worst case.
        assert table["holds"].tolist() == fresh["holds"].tolist() == [False, True]
        table, fresh = table[:1], fresh[:1]
    if name == "audit.json":  # The sample scores one answer for all below chance; no audit does.
        table, fresh = (each.query("method != 'constant'") for each in (table, fresh))
    pd.testing.assert_frame_equal(table, fresh[table.columns], check_dtype=False, atol=1e-6)
    assert loaded.output in repr(loaded).replace("\n", " ") or name == "axioms.json"


@pytest.mark.parametrize("version", VERSIONS)
def test_a_schema_rules_and_a_folder_of_every_version_open_whole(version):
    schema = paribus.Schema.from_toml(SAMPLES / version / "schema.toml")
    assert schema == stored.schema()
    report = paribus.check(model, X, SAMPLES / "1/rules.toml")
    assert report.to_frame()["status"].tolist() == ["passed", "failed"]
    folder = paribus.load(SAMPLES / version / "folder").to_frame()
    wanted = paribus.probe(model, X[:4], schema=schema).to_frame()
    pd.testing.assert_frame_equal(folder, wanted, check_dtype=False)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("name", ["check.json", "check_folder"])
def test_a_check_of_every_version_counts_the_rows_within_rounding(name, version):
    column = paribus.load(SAMPLES / version / name).to_frame()["within_rounding"]
    assert (column.tolist(), column.dtype) == ([0, 0], np.int64)


def test_the_parts_of_a_folder_are_migrated_one_by_one():
    part = saved.read(SAMPLES / "1/check_folder/part-000000.parquet")
    assert all("within_rounding" in table for table in part.tables.values())
