"""Every public name has a complete docstring, and its examples run."""

import doctest
import inspect
import re

import pytest

import paribus
from paribus.ir.adapter import Adapter


def members(owner):
    """The public methods and properties that Paribus defines, inherited ones too."""
    for base in owner.__mro__:
        if base.__module__.startswith("paribus.") and base is not Adapter:
            for name in vars(base):
                member = getattr(owner, name, None)
                internal = name[0] == "_" or (issubclass(owner, Adapter) and hasattr(Adapter, name))
                if not internal and (isinstance(member, property) or inspect.isroutine(member)):
                    yield name, member


def public():
    """Each object once, under the first name that reaches it."""
    found = {}
    for name in paribus.__all__:
        if callable(each := getattr(paribus, name)):
            found[each] = name
            for attribute, member in members(each) if inspect.isclass(each) else ():
                found.setdefault(inspect.unwrap(member), f"{name}.{attribute}")
    return [pytest.param(each, id=name) for each, name in found.items()]


every_public_object = pytest.mark.parametrize("each", public())


def docstring(each):
    return inspect.cleandoc(each.__doc__ or "")


def sections(each):
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring(each), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def entries(section):
    """The names that a section describes. One entry may describe several: `low, high : float`."""
    lines = [line.split(" :")[0] for line in section.splitlines() if line[:1].strip()]
    return [name.lstrip("*") for line in lines for name in line.split(", ")]


def parameters(each):
    """Users make neither results nor errors, so their constructors are not public."""
    if inspect.isclass(each) and (hasattr(each, "to_frame") or issubclass(each, Exception)):
        return []
    if isinstance(each, property):
        return []
    implicit = ("self", "cls") if "." in each.__qualname__ else ()
    return [name for name in inspect.signature(each).parameters if name not in implicit]


def returns_something(each):
    if inspect.isclass(each):
        return False
    function = each.fget if isinstance(each, property) else each
    return inspect.signature(function).return_annotation not in (None, "None")


@every_public_object
def test_the_docstring_is_complete(each):
    found = sections(each)
    # A record that is only ever returned describes its fields as attributes.
    fields = found.get("Attributes", "") if parameters(each) else ""
    assert entries(found.get("Parameters", fields)) == parameters(each)
    assert ("Returns" in found) == returns_something(each)
    assert ">>>" in found.get("Examples", "")


@every_public_object
def test_the_examples_run(each, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest(docstring(each), {}, "Examples", None, 0)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    output = []
    result = doctest.DocTestRunner(verbose=False, optionflags=flags).run(
        examples, out=output.append
    )
    assert not result.failed, "".join(output)
