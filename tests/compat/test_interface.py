"""Every name, parameter, column and flag of each release is still offered. More may be added."""

import functools
import json

import pytest
from compat import interface, stored

RELEASED = {
    path.parent.name: json.loads(path.read_text())
    for path in sorted(stored.SAMPLES.glob("*/interface.json"))
}
names, commands = functools.cache(interface.names), functools.cache(interface.commands)


def released(part):
    return pytest.mark.parametrize(
        ("name", "then"),
        [
            pytest.param(name, then, id=f"{version}-{name}")
            for version, offered in RELEASED.items()
            for name, then in offered[part].items()
        ],
    )


@functools.cache
def columns(kind):
    return list((stored.RESULTS | stored.SINCE_2)[kind]().to_frame())


def positional(signature):
    return [name for name, kind, *_ in signature if kind.startswith("POSITIONAL")]


@released("names")
def test_a_released_call_still_works(name, then):
    now = names()[name]
    if then is None:
        return
    optional = [each[:2] for each in now]  # A required parameter may gain a default.
    assert [each for each in then if each not in now + optional] == []
    assert positional(now)[: len(positional(then))] == positional(then)
    added = [each for each in now if each not in then and not each[1].startswith("VAR_")]
    assert [name for name, _, *default in added if not default] == []


@released("columns")
def test_a_result_keeps_its_columns_in_their_order(name, then):
    assert [column for column in columns(name) if column in then] == then


@released("commands")
def test_a_released_command_line_still_works(name, then):
    now = commands()[name]
    assert then["flags"].keys() <= now["flags"].keys()
    defaults = {flag: each for flag, each in then["flags"].items() if each != "required"}
    assert {flag: now["flags"][flag] for flag in defaults} == defaults
    assert "required" not in [now["flags"][flag] for flag in now["flags"].keys() - then["flags"]]
    assert len(now["arguments"]) >= len(then["arguments"])
    assert sum(now["arguments"]) <= sum(then["arguments"])
