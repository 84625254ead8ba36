"""What a release offers, as plain data. To record it for a release, run with that release:

PYTHONPATH=tests python -m compat.interface tests/samples/2/interface.json
"""

import dataclasses
import inspect
import json
import sys
from pathlib import Path

import typer.main
from compat import stored

import paribus
from paribus.cli.app import app


def _signature(function):
    """Each parameter's name, kind and default. A required one has no default."""
    return [
        [each.name, each.kind.name, *([] if each.default is each.empty else [repr(each.default)])]
        for each in inspect.signature(function).parameters.values()
    ]


def _members(kind):
    """Methods with their signatures, and properties and fields with None."""
    own = [base for base in kind.__mro__ if base.__module__.startswith("paribus")]
    names = {name for base in own for name in vars(base) if not name.startswith("_")}
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    members = {name: getattr(kind, name) for name in sorted(names)}
    methods = {name: _signature(each) for name, each in members.items() if inspect.isroutine(each)}
    return dict.fromkeys([*members, *(field.name for field in fields)]) | methods


def names():
    found = {}
    for name in paribus.__all__:
        each = getattr(paribus, name)
        is_class = inspect.isclass(each)
        # Users make neither results nor errors, so their constructors are not public.
        is_returned = is_class and (hasattr(each, "to_frame") or issubclass(each, Exception))
        found[name] = _signature(each) if callable(each) and not is_returned else None
        if is_class:
            found |= {f"{name}.{member}": value for member, value in _members(each).items()}
    return found


def columns():
    kinds = stored.RESULTS | stored.SINCE_2
    return {kind: list(make().to_frame().columns) for kind, make in kinds.items()}


def commands():
    """Each command's arguments in their order, and its flags with their defaults."""
    top = typer.main.get_command(app)
    return {name: _parameters(each) for name, each in {"paribus": top, **top.commands}.items()}


def _parameters(command):
    options = [each for each in command.params if each.param_type_name == "option"]
    return {
        "arguments": [each.required for each in command.params if each not in options],
        "flags": {
            flag: "required" if each.required else str(each.default)
            for each in options
            for flag in (*each.opts, *each.secondary_opts)
        },
    }


if __name__ == "__main__":
    parts = {"names": names(), "columns": columns(), "commands": commands()}
    entries = {
        part: ",\n".join(f"  {json.dumps(key)}: {json.dumps(each)}" for key, each in found.items())
        for part, found in parts.items()
    }
    body = ",\n".join(f' "{part}": {{\n{lines}\n }}' for part, lines in entries.items())
    Path(sys.argv[1]).write_text(f"{{\n{body}\n}}\n")
