"""One mechanism brings every stored format up to date, and refuses what it can't read."""

import json
import shutil

import pytest
from compat import stored

import paribus
from paribus import InputError
from paribus.core.documents import parse_toml
from paribus.core.formats import Format
from paribus.files.migrations import FOLDER, RESULT


def step(name):
    return lambda document: document | {"steps": [*document["steps"], name]}


@pytest.mark.parametrize(("version", "steps"), [(1, ["a", "b"]), (2, ["b"]), (3, [])])
def test_a_document_takes_the_steps_from_its_own_version_on(version, steps):
    kind = Format("note", migrations=(step("a"), step("b")))
    text = f"version = {version}\nsteps = []"
    assert parse_toml(text, "here", kind) == {"version": 3, "steps": steps}


def test_the_version_of_folders_keeps_up_with_that_of_their_parts():
    assert FOLDER.version >= RESULT.version
    assert str(RESULT.version) in stored.VERSIONS


def load_with_version(kind, version, place):
    if kind in ("schema.toml", "rules.toml"):
        text = (stored.SAMPLES / "1" / kind).read_text()
        (place / kind).write_text(text.replace("= 1", f"= {json.dumps(version)}", 1))
        if kind == "schema.toml":
            return paribus.Schema.from_toml(place / kind)
        return paribus.check(stored.model, stored.X, place / kind)
    (shutil.copytree if kind == "folder" else shutil.copy)(
        stored.SAMPLES / "1" / kind, place / kind
    )
    path = place / kind / "_paribus.json" if kind == "folder" else place / kind
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": version}))
    return paribus.load(place / kind)


@pytest.mark.parametrize("kind", ["check.json", "folder", "schema.toml", "rules.toml"])
@pytest.mark.parametrize("version", [99, 0, -1, 1.0, True, "1", [1]], ids=repr)
def test_a_newer_or_a_nonsense_version_is_refused(kind, version, tmp_path):
    remedy = "Upgrade Paribus" if version == 99 else "Restore the whole number"
    with pytest.raises(InputError, match=f"{kind} has .*version.*{remedy}"):
        load_with_version(kind, version, tmp_path)
