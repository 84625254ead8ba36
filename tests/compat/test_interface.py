"""Every name, parameter, column and flag of the release is still offered. More may be added."""

import functools
import json

import pytest
from compat import interface, stored

RELEASED = json.loads((stored.SAMPLES / "1/interface.json").read_text())
names, commands = functools.cache(interface.names), functools.cache(interface.commands)


def positional(signature):
    return [name for name, kind, *_ in signature if kind.startswith("POSITIONAL")]


@pytest.mark.parametrize("name", RELEASED["names"])
def test_a_released_call_still_works(name):
    then, now = RELEASED["names"][name], names()[name]
    if then is None:
        return
    optional = [each[:2] for each in now]  # A required parameter may gain a default.
    assert [each for each in then if each not in now + optional] == []
    assert positional(now)[: len(positional(then))] == positional(then)
    added = [each for each in now if each not in then and not each[1].startswith("VAR_")]
    assert [name for name, _, *default in added if not default] == []


@pytest.mark.parametrize("kind", RELEASED["columns"])
def test_a_result_keeps_its_columns_in_their_order(kind):
    then = RELEASED["columns"][kind]
    assert [name for name in stored.RESULTS[kind]().to_frame() if name in then] == then


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_a_released_command_line_still_works(command):
    then, now = RELEASED["commands"][command], commands()[command]
    assert {flag: now["flags"].get(flag) for flag in then["flags"]} == then["flags"]
    assert "required" not in [now["flags"][flag] for flag in now["flags"].keys() - then["flags"]]
    assert len(now["arguments"]) >= len(then["arguments"])
    assert sum(now["arguments"]) <= sum(then["arguments"])
