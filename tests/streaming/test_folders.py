"""A saved folder is checked part by part, and its command mends it."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import paribus

PROBE = "probe m.txt x.csv --features Age --partition-rows 50 --no-progress --save"
ONE, TWO, MANIFEST = (
    Path("a", name) for name in ("part-000001.parquet", "part-000002.parquet", "_paribus.json")
)


@pytest.fixture
def whole(cli, credit, risk_model):
    risk_model.booster_.save_model("m.txt")
    credit[0][:200].to_csv("x.csv", index=False)
    assert cli(f"{PROBE} a").status == 0
    return paribus.load("a").to_frame()


def flipped(cli):
    content = bytearray(ONE.read_bytes())
    content[len(content) // 5] ^= 1
    ONE.write_bytes(content)


def swapped(cli):
    first, second = ONE.read_bytes(), TWO.read_bytes()
    ONE.write_bytes(second), TWO.write_bytes(first)


def foreign(cli):
    cli(f"{PROBE} b --radius 0.3")
    shutil.copy(Path("b", ONE.name), ONE)


DAMAGE = {
    "cut short": (lambda cli: ONE.write_bytes(ONE.read_bytes()[:-9]), ONE.name),
    "swapped": (swapped, ONE.name),
    "foreign": (foreign, ONE.name),
    "missing": (lambda cli: ONE.unlink(), ONE.name),
    "surplus": (lambda cli: shutil.copy(ONE, "a/part-000009.parquet"), "part-000009"),
    "one bit": (flipped, ONE.name),
    "manifest cut short": (lambda cli: MANIFEST.write_text('{"vers'), MANIFEST.name),
    "manifest emptied": (lambda cli: MANIFEST.write_text('{"version": 1}'), MANIFEST.name),
    "manifest missing": (lambda cli: MANIFEST.unlink(), MANIFEST.name),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("damage", "hashes"), [*((d, True) for d in DAMAGE), *((d, False) for d in list(DAMAGE)[:5])]
)
def test_damage_is_named_and_mended(cli, whole, damage, hashes):
    if not hashes:
        manifest = json.loads(MANIFEST.read_text())
        del manifest["hashes"]
        MANIFEST.write_text(json.dumps(manifest))
        pd.testing.assert_frame_equal(paribus.load("a").to_frame(), whole)
    do, name = DAMAGE[damage]
    do(cli)
    with pytest.raises(paribus.InputError, match=f"{name}.*Repeat the command"):
        paribus.load("a")
    assert cli(f"{PROBE} a").status == 0
    pd.testing.assert_frame_equal(paribus.load("a").to_frame(), whole)


def test_a_lost_manifest_does_not_let_another_run_take_the_folder(cli, whole):
    MANIFEST.unlink()
    before = ONE.read_bytes()
    assert cli(f"{PROBE} a --radius 0.3").status == 2
    assert ONE.read_bytes() == before


@pytest.mark.slow
@pytest.mark.parametrize(("flags", "wanted"), [("--id-column ref", "R5"), ("--drop ref", 5)])
def test_a_twin_has_the_id_of_its_row(cli, credit, risk_model, flags, wanted):
    risk_model.booster_.save_model("m.txt")
    credit[0][:120].assign(ref=[f"R{n}" for n in range(120)]).to_csv("x.csv", index=False)
    run = cli(f"forge m.txt x.csv {flags} --row 5 --feature Age --save twin.json")
    assert run.status == 0, run.err
    assert paribus.load("twin.json").to_frame()["id"][0] == wanted
