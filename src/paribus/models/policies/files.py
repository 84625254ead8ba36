"""A policy, or segments, as a TOML file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from paribus.core.aliases import ModelLike, Scale
from paribus.core.documents import StrictDocument, parse_toml, read_text, validate
from paribus.core.errors import InputError, ParibusError
from paribus.core.formats import Format
from paribus.ir.wants import Above, Below, Between, Want
from paribus.models.policies.public import Policy, Segments

FORMAT = Format("policy file")
_Label = bool | int | float | str


class _Segment(StrictDocument):
    when: str
    model: str


class _CutOffs(StrictDocument):
    above: float | None = None
    below: float | None = None
    between: list[float] | None = None


class _File(StrictDocument):
    version: int
    model: str
    approve: _Label | dict[str, Any] | None = None
    output: _Label | None = None
    scale: Scale | None = None
    decline: dict[str, str] | None = None
    segment: list[dict[str, Any]] | None = None


def read_policy(path: Path, load: Callable[[str], ModelLike]) -> ModelLike:
    """A `Policy`, or `Segments`. `load` gives the model that the file names by a text."""
    place = str(path)
    document = parse_toml(read_text(path), place, FORMAT)
    decline = document.get("decline")
    if "approve" not in document and isinstance(decline, dict) and "approve" in decline:
        raise InputError(f"{place}: 'approve' stands under [decline]. Move it above that line.")
    file = validate(_File, document, place)
    segments = [
        validate(_Segment, each, f"{place}, segment {number}")
        for number, each in enumerate(file.segment or (), 1)
    ]
    if len({each.when for each in segments}) < len(segments):
        raise InputError(f"{place} has two segments with the same condition. Keep one.")
    if file.approve is None and (
        not segments or file.decline or file.scale or file.output is not None
    ):
        raise InputError(
            f"{place}: the key 'approve' is missing. Add a class, or a cut-off such as "
            "`approve = { below = 0.3 }`, above the first [table]."
        )
    model, models = load(file.model), {each.when: load(each.model) for each in segments}
    try:
        if models:
            model = Segments(models, otherwise=model)
        if file.approve is None:
            return model
        want = _want(file.approve)
        return Policy(
            model, approve=want, decline=file.decline, output=file.output, scale=file.scale
        )
    except ParibusError as error:
        raise type(error)(f"{place}: {error}") from error


def _want(approve: _Label | dict[str, Any]) -> Want:
    if not isinstance(approve, dict):
        return approve
    match validate(_CutOffs, approve, "approve"):
        case _CutOffs(above=float(end), below=None, between=None):
            return Above(end)
        case _CutOffs(above=None, below=float(end), between=None):
            return Below(end)
        case _CutOffs(above=None, below=None, between=[low, high]):
            return Between(low, high)
    raise InputError(
        f"approve is {approve!r}. Give one of above = 0.7, below = 0.3 or between = [0.2, 0.4]."
    )
