"""Matching what two models answer: one scale, and one class by its label."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from paribus.core.aliases import Level
from paribus.core.errors import Argument, InputError, listing, unknown, warn
from paribus.data.columns import plain
from paribus.ir.adapter import Adapter
from paribus.study.study import Study

ROLES = ("old", "new")
Outputs: TypeAlias = "Level | tuple[Level, Level] | None"
_PAIR = " as a pair: the old model's class, and the new one's."


def matched_scales(adapters: Sequence[Adapter], scale: str | None) -> tuple[list[str], list[str]]:
    """A function's plain values are taken to be on the scale that is named."""
    old, new = adapters
    if scale is None and "decision" in (old.scales[0], new.scales[0]):
        scale = "decision"
    if scale is not None:
        known = scale in (*old.scales, *new.scales)
        return ["value" if known and each.scales == ("value",) else scale for each in adapters], []
    if old.is_classifier != new.is_classifier:
        plain_one = ROLES[old.is_classifier]
        raise InputError(
            f"One model is a classifier, and the {plain_one} one returns plain values, which could "
            "be on any scale. Say what they are with paribus.Model(model, returns="
            '"probabilities" or "logits"), or name their ',
            Argument("scale"),
            ".",
        )
    common = [each for each in old.scales if each in new.scales]
    if not common:
        raise InputError(
            f"The old model answers on the scales {listing(old.scales)}, and the new one on "
            f"{listing(new.scales)}. Wrap one in a function that converts its output."
        )
    if old.scales[0] == new.scales[0]:
        return [common[0]] * 2, []
    start = f"The old model gives its {old.scales[0]} score first, and the new one its"
    note = f"{start} {new.scales[0]} score. Both are compared on the {common[0]} scale."
    return [common[0]] * 2, [warn(note)]


def matched_classes(
    adapters: Sequence[Adapter], output: Outputs, scales: Sequence[str]
) -> tuple[list[Level], list[str]]:
    """What to ask each model for. None is its default."""
    if isinstance(output, tuple | list):
        if len(output) != 2:
            raise InputError(f"output is {output!r}. Give one class, or", _PAIR)
        return list(output), []
    if "decision" not in scales:  # A policy's score has the classes of the model inside.
        if output is None or any(e.scorer and output in (e.classes or ()) for e in adapters):
            output = next((each.scored for each in adapters if each.scorer), None)
        adapters = [each.scorer or each for each in adapters]
    if not all(each.is_classifier for each in adapters):
        one_has_classes = any(each.is_classifier for each in adapters)
        return [None if one_has_classes and not e.is_classifier else output for e in adapters], []
    old, new = (tuple(map(plain, each.classes or ())) for each in adapters)
    if old and new:
        return [_in_both(old, new, output)] * 2, []
    labels = old or new
    if not labels:
        return [output, output], []
    at = _position(labels, 1 if output is None and len(labels) == 2 else None, output)
    if at is None:
        return [output, output], []
    note = (
        f"The {ROLES[bool(old)]} model has no labels. Its class at position {at} is taken to be "
        f"{labels[at]!r}."
    )
    return [labels[at] if old else at, labels[at] if new else at], [note]


def _position(labels: Sequence[Level], default: int | None, label: Level) -> int | None:
    found = (at for at, each in enumerate(labels) if each == label or str(each) == str(label))
    return default if label is None else next(found, None)


def _in_both(old: Sequence[Level], new: Sequence[Level], output: Level) -> Level:
    wanted = old[1] if output is None and len(old) == 2 else output
    known = [_position(labels, None, wanted) is not None for labels in (old, new)]
    # With two classes, a label in common means the same only if the other one does too.
    alike = all(_position(new, None, each) is not None for each in old)
    if wanted is None or (all(known) and (alike or output is not None)):
        return wanted
    if alike and not any(known):
        raise unknown("class", wanted, old)
    raise InputError(
        f"The old model's classes are {listing(old)}, and the new one's {listing(new)}. Give ",
        Argument("output"),
        " as a class of both, or",
        _PAIR,
    )


def require_one_class(study: Study) -> None:
    if study.output.column is None:
        raise InputError(
            f"The models have the classes {listing(study.output.classes)}. Choose the one to "
            "compare with ",
            Argument("output"),
            ".",
        )


def opposed(old: Study, new: Study) -> list[str]:
    """A warning where the outputs run against each other, as those of opposite classes do."""
    a, b = old.predictions, new.predictions
    if len(a) < 20 or not (np.ptp(a) and np.ptp(b)) or np.corrcoef(a, b)[0, 1] > -0.5:
        return []
    start = "The new model's output falls where the old one's rises. If they are about opposite "
    return [warn(start, "classes, give ", Argument("output"), _PAIR)]
