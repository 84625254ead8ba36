"""Asking and reading policies and segments.

Every part of one takes the same `Columns`: each model inside is `Placed` on them, and each
condition names them by position. A model is asked only about the rows that reach it.
"""

import hashlib
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from paribus.core.aliases import Level, TableLike
from paribus.core.arrays import Array
from paribus.core.errors import Argument, InputError, ModelError, NotExactError, listing
from paribus.data.columns import plain
from paribus.data.conditions import Among, Condition
from paribus.data.rows import Rows, as_rows
from paribus.ir import links
from paribus.ir.adapter import Adapter, Standing, Threshold
from paribus.ir.decisions import (
    DECISION,
    blur_of,
    deciding,
    ends_for_second_class,
    on_scale,
    total_of,
)
from paribus.ir.output import Output, choose_output, predict_scores
from paribus.ir.parsed import Composite, Member, ParsedModel
from paribus.ir.placed import Placed
from paribus.ir.wants import Between, CutOff, Want, ends_of
from paribus.models.policies.columns import Columns, require_spelt_alike
from paribus.models.policies.gates import holding, read_conditions

CLASSES = ("declined", "approved")


class GatedAdapter(Adapter):
    """Some `members` behind some `conditions`. Until it has `columns`, it can't be asked."""

    def __init__(
        self,
        obj: object,
        members: Sequence[Adapter],
        conditions: Sequence[Condition],
        columns: Columns | None,
    ) -> None:
        super().__init__(obj)
        self.given, self.conditions, self.columns = list(members), list(conditions), columns
        self.members, self.gates = self.given, list[Condition]()
        if columns is not None:
            self.members = [
                each.on(columns) if isinstance(each, GatedAdapter) else columns.placed(each)
                for each in members
            ]
            self.gates = list(map(columns.by_position, conditions))
            self.names, self.width = columns.names if columns.named else None, len(columns.names)
        self.epsilon = max(each.epsilon for each in members)
        self.is_steady = all(each.is_steady for each in members)
        self.cautions = tuple(dict.fromkeys(note for each in members for note in each.cautions))
        self.notes = tuple(dict.fromkeys(note for each in members for note in each.notes))

    @abstractmethod
    def remade(self, members: Sequence[Adapter], columns: Columns | None) -> Self: ...

    def on(self, columns: Columns | None) -> Self:
        return self.remade(self.given, columns)

    @property
    def whole(self) -> list["GatedAdapter"]:
        """Itself, and those inside it."""
        inside = (each for each in self.members if isinstance(each, GatedAdapter))
        return [self, *(part for each in inside for part in each.whole)]

    def _parts(self) -> tuple[list[Adapter], list[Condition]]:
        """The user's own models and conditions, however deep they lie."""
        given = (each for part in self.whole for each in part.given)
        models = [each for each in given if not isinstance(each, GatedAdapter)]
        return models, [each for part in self.whole for each in part.conditions]

    def on_own_columns(self) -> Self:
        return self.on(Columns.listed(*self._parts()))

    def meeting(self, rows: Rows, scale: str | None, output: Level) -> "GatedAdapter":
        columns = Columns.among(rows, *self._parts())
        met, own = self.on(columns), columns.of(rows)
        for each in (each for part in met.whole for each in part.gates):
            require_spelt_alike(each, own)
        return met

    def gated(
        self, rows: TableLike, members: Sequence[ParsedModel], scale: str, link: links.Gated
    ) -> ParsedModel:
        gate = Member(read_conditions(self.gates, as_rows(rows)), "raw")
        behind = (Member(each, scale) for each in members)
        return ParsedModel(Composite((gate, *behind)), {scale: link})

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        return self.answers(as_rows(rows), scale)

    @abstractmethod
    def answers(self, rows: Rows, scale: str) -> Array:
        """Of two classes, it has a column for each."""

    def predicts(self, rows: TableLike, column: int | slice) -> Array | None:
        return self.scores(rows, DECISION)[:, column] == 1 if self.is_classifier else None

    def threshold(self, column: int) -> Threshold | None:
        return Threshold(DECISION, column, 0.5)

    @property
    def _models(self) -> list[Placed]:
        return [each for part in self.whole for each in part.members if isinstance(each, Placed)]

    def levels(self, named: bool) -> Mapping[int, tuple[Level, ...]]:
        """Those that a model knows or a condition names; any, if one model does not say."""
        told = [(each.places, each.levels(named)) for each in self._models]
        tests = [test for part in self.whole for each in part.gates for test in each.tests]
        merged = {}
        for at in {at for _, known in told for at in known}:
            lists = [known.get(at, ()) for places, known in told if at in places]
            lists += [
                each.levels for each in tests if isinstance(each, Among) and each.column == at
            ]
            joined = tuple(dict.fromkeys(level for levels in lists for level in levels))
            merged[at] = joined if all(lists) else ()
        return merged

    @property
    def special(self) -> Mapping[int, tuple[float, ...]]:
        merged: dict[int, tuple[float, ...]] = {}
        for at, codes in (pair for each in self._models for pair in each.special.items()):
            merged[at] = tuple(dict.fromkeys([*merged.get(at, ()), *codes]))
        return merged

    @property
    def numeric(self) -> frozenset[int]:
        numbers = frozenset[int]().union(*(each.numeric for each in self._models))
        return numbers - set(self.levels(self.names is not None))

    def verify(self) -> None:
        for each in self.given:
            each.verify()

    def serialised(self) -> bytes:
        texts = repr([each.text for each in self.conditions]).encode()
        return texts + b"".join(hashlib.sha256(each.serialised()).digest() for each in self.given)


class SegmentsAdapter(GatedAdapter):
    """The member at the place of the first condition that holds answers; else the last one."""

    def __init__(
        self,
        obj: object,
        members: Sequence[Adapter],
        conditions: Sequence[Condition],
        columns: Columns | None = None,
    ) -> None:
        super().__init__(obj, members, conditions, columns)
        _require_alike(members)
        self.is_classifier = members[0].is_classifier
        self.classes = next((each.classes for each in members if each.classes), None)
        scales = [s for s in members[0].scales if all(s in each.scales for each in members)]
        scorers = [each.scorer for each in self.members if each.scorer is not None]
        if len(scorers) == len(members) and _are_alike(self.members):
            inner = [each.inner if isinstance(each, Placed) else each for each in scorers]
            self.scorer = SegmentsAdapter(obj, inner, conditions, columns)
            self.scored = members[0].scored
        elif scorers:
            scales = []
        self.scales = tuple(dict.fromkeys([*scales, DECISION] if self.is_classifier else scales))

    def remade(self, members: Sequence[Adapter], columns: Columns | None) -> Self:
        return type(self)(self.obj, members, self.conditions, columns)

    def picked(self, rows: Rows) -> Array:
        """Each row's member."""
        holds = [*(holding(each, rows) for each in self.gates), np.ones(len(rows), bool)]
        return np.asarray(np.argmax(holds, axis=0))

    def _has_two_classes(self, scale: str) -> bool:
        is_classifier = (self.scorer or self).is_classifier or scale == DECISION
        return is_classifier and scale != "points"

    def answers(self, rows: Rows, scale: str) -> Array:
        picked, parts = self.picked(rows), []
        for at in np.unique(picked):
            own = predict_scores(self.members[at], rows.take(np.flatnonzero(picked == at)), scale)
            if own.shape[1] == 1 and self._has_two_classes(scale):
                own = np.hstack([total_of(scale) - own, own])
            parts.append(own)
        if len({each.shape[1] for each in parts}) > 1:
            raise ModelError(
                "The segments' models return different numbers of columns. Give each the same "
                "classes."
            )
        scores = np.empty((len(rows), parts[0].shape[1]), np.result_type(*parts))
        scores[np.argsort(picked, kind="stable")] = np.vstack(parts)
        return scores

    def knock_outs(self, rows: TableLike) -> dict[str, Array]:
        picked, fired = self.picked(as_rows(rows)), dict[str, Array]()
        for at, member in enumerate(self.members):
            for name, own in member.knock_outs(rows).items():
                fired[name] = fired.get(name, False) | (own & (picked == at))
        return fired

    def standing(self, rows: TableLike) -> Standing:
        table = as_rows(rows)
        picked, whole = self.picked(table), Standing(np.ones(len(table)), np.ones(len(table), bool))
        for at in np.unique(picked):
            own = np.flatnonzero(picked == at)
            whole.way[own], whole.suffices[own] = self.members[at].standing(table.take(own).native)
        return whole

    def read(self, rows: TableLike) -> ParsedModel:
        read = [(each, each.read(rows)) for each in self.members]
        return _on_each_scale(self.scales, partial(self._on, read, rows))

    def _on(
        self, read: list[tuple[Adapter, ParsedModel]], rows: TableLike, scale: str
    ) -> ParsedModel:
        members = [on_scale(*each, rows, scale) for each in read]
        if scale != DECISION and self._has_two_classes(scale):
            total = total_of(scale)
            members = [
                replace(each, links={scale: links.Widened(each.links[scale], total)})
                if not isinstance(each.links[scale], links.Gated)
                else each
                for each in members
            ]
        return self.gated(rows, members, scale, links.Gated(tuple(range(len(members)))))

    @property
    def description(self) -> str:
        return f"segments of {listing(dict.fromkeys(e.description for e in self.given), 4, str)}"


def _are_alike(policies: Sequence[Adapter]) -> bool:
    """Whether their scores mean the same."""
    scorers = [(each.scorer or each, each.scored) for each in policies]
    return len({(each.scales[0], each.classes, scored) for each, scored in scorers}) == 1


def _require_alike(members: Sequence[Adapter]) -> None:
    remedy = "Give each its own Policy, or say what a function returns with paribus.Model."
    if len(kinds := dict.fromkeys(each.scales[0] for each in members)) > 1:
        raise InputError(f"The segments' models answer on the scales {listing(kinds)}. {remedy}")
    lists = dict.fromkeys(tuple(map(plain, each.classes)) for each in members if each.classes)
    if len(lists) > 1:
        raise InputError(
            f"The segments' models have different classes: {listing(lists)}. Give each its own "
            "Policy, or the same labels with paribus.Model(model, classes=[...])."
        )


def _on_each_scale(scales: Sequence[str], read: Callable[[str], ParsedModel]) -> ParsedModel:
    """A scale that can't be read is left out, unless it is the first."""
    first, others = read(scales[0]), {}
    for scale in scales[1:]:
        try:
            others[scale] = read(scale)
        except NotExactError:
            continue
    if isinstance(first.structure, Composite):
        return replace(first, by_scale=others)
    # Without a gate, the scales share one structure.
    own = {scale: each.links[scale] for scale, each in others.items()}
    return replace(first, links={**own, **first.links})


class PolicyAdapter(GatedAdapter):
    """Its one member scores the rows that no condition declines."""

    is_classifier, classes = True, CLASSES
    scorer: Adapter

    def __init__(
        self,
        obj: object,
        model: Adapter,
        decline: Mapping[str, Condition],
        approve: Want,
        output: Level,
        columns: Columns | None = None,
    ) -> None:
        super().__init__(obj, [model], list(decline.values()), columns)
        self.decline, self.approve, self.output = decline, approve, output
        self.scorer = self.members[0]
        self.scales = tuple(dict.fromkeys([DECISION, *model.scales]))
        self.ends = ends_of(approve) if isinstance(approve, CutOff | Between) else None
        self.scored = approve if output is None and self.ends is None else output

    def remade(self, members: Sequence[Adapter], columns: Columns | None) -> Self:
        return type(self)(self.obj, members[0], self.decline, self.approve, self.output, columns)

    def meeting(self, rows: Rows, scale: str | None, output: Level) -> GatedAdapter:
        model = self.given[0]
        if self.ends is None and not model.is_classifier:  # It may be a function of labels.
            model = model.meeting(rows, DECISION, self.approve)
        return GatedAdapter.meeting(self.remade([model], None), rows, scale, output)

    @property
    def scale(self) -> str:
        """The one on which its model is asked."""
        return DECISION if self.ends is None else self.scorer.scales[0]

    def judged(self, width: int) -> Output:
        """What is approved by, where the model answers with `width` columns."""
        if self.ends is None and not self.scorer.is_classifier:
            raise InputError(
                f"{self.scorer.description} has no class {self.approve!r}. Approve by Above(t), "
                "Below(t) or Between(low, high)."
            )
        label = self.approve if self.ends is None else self.output
        output = choose_output(self.scorer, label, self.scale, width)
        if output.column is None:
            raise InputError(
                "A cut-off needs one class to apply to. Name it with the policy's ",
                Argument("output"),
                ".",
            )
        return output

    def knock_outs(self, rows: TableLike) -> dict[str, Array]:
        table = as_rows(rows)
        own = {
            name: holding(each, table) for name, each in zip(self.decline, self.gates, strict=True)
        }
        inner = self.scorer.knock_outs(rows)
        return own | {name: own.get(name, False) | fires for name, fires in inner.items()}

    def answers(self, rows: Rows, scale: str) -> Array:
        if scale != DECISION:
            return predict_scores(self.scorer, rows, scale)
        approved = np.ones(len(rows), dtype=bool)
        for each in self.gates:
            approved &= ~holding(each, rows)
        if len(scored := np.flatnonzero(approved)):
            approved[scored] = self._standing(
                rows if approved.all() else rows.take(scored)
            ).suffices
        return np.column_stack([~approved, approved]).astype(np.float64)

    def standing(self, rows: TableLike) -> Standing:
        if self.ends is None and self.scorer.scorer is not None:
            return self.scorer.standing(rows)
        return self._standing(as_rows(rows))

    def _standing(self, rows: Rows) -> Standing:
        scores = predict_scores(self.scorer, rows, self.scale).astype(np.float64)
        score = self.judged(scores.shape[1]).pick(scores, np.empty(0, np.int64))
        low, high = self.ends or (1.0, np.inf)
        way = np.where((score < low) | (high == np.inf), 1.0, -1.0)
        return Standing(way, (low <= score) & (score <= high))

    def read(self, rows: TableLike) -> ParsedModel:
        return _on_each_scale(self.scales, partial(self._on, self.scorer.read(rows), rows))

    def _on(self, read: ParsedModel, rows: TableLike, scale: str) -> ParsedModel:
        if scale != DECISION:
            return on_scale(self.scorer, read, rows, scale)
        approving = self._approving(on_scale(self.scorer, read, rows, self.scale), rows)
        if not self.gates:
            return approving
        return self.gated(rows, [approving], DECISION, links.Gated((*[None] * len(self.gates), 0)))

    def _approving(self, parsed: ParsedModel, rows: TableLike) -> ParsedModel:
        """The model with the cut-off, and without the knock-outs."""
        scale = self.scale
        width = len(self.scorer.classes or predict_scores(self.scorer, as_rows(rows), scale)[0])
        output = self.judged(width)
        column, is_binary = output.column or 0, output.is_classifier and len(output.classes) == 2
        if self.ends is not None:
            ends, blur = self.ends, blur_of(self.scorer, rows)
            if is_binary:
                column, ends = -1, ends_for_second_class(ends, scale, column)
            return deciding(parsed, scale, lambda s: links.Decision(s, (column,), blur, ends))
        if column == 1 and self.scorer.scorer is not None:
            return parsed
        return deciding(parsed, scale, partial(_of_class, column))

    @property
    def description(self) -> str:
        return f"a policy over {self.given[0].description}"

    def serialised(self) -> bytes:
        settings = list(self.decline), self.approve, plain(self.output)
        return repr(settings).encode() + super().serialised()


def _of_class(column: int, link: links.Link) -> links.Decision:
    """From a decision for each class, or for the second of two, to that for one class."""
    if not isinstance(link, links.Decision):
        raise NotExactError("how the model reaches its decision is not read")
    if len(link.columns) > 1:
        return replace(link, columns=(link.columns[column],))
    if column == 1:
        return link
    match link.within:
        case (low, np.inf):
            return replace(link, within=(-np.inf, low))
        case (low, high) if low == -np.inf:
            return replace(link, within=(high, np.inf))
    raise NotExactError("a policy that decides by another policy's refusals is not read")
