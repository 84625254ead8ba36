"""Asking and reading segments."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from paribus.core.aliases import Level, TableLike
from paribus.core.arrays import Array, Name
from paribus.core.errors import InputError, ModelError, listing
from paribus.data.columns import plain
from paribus.data.conditions import Condition
from paribus.data.rows import Rows, as_rows
from paribus.ir import links
from paribus.ir.adapter import Adapter, Standing
from paribus.ir.decisions import (
    DECISION,
    on_scale,
    total_of,
)
from paribus.ir.output import predict_scores
from paribus.ir.parsed import ParsedModel
from paribus.ir.placed import Placed
from paribus.models.labels import with_the_same_classes
from paribus.models.policies.columns import TakenColumns
from paribus.models.policies.conditions import holding
from paribus.models.policies.gated import GatedAdapter, on_each_scale


class SegmentsAdapter(GatedAdapter):
    """The member at the place of the first condition that holds answers; else the last one."""

    def __init__(
        self,
        obj: object,
        members: Sequence[Adapter],
        conditions: Sequence[Condition],
        columns: TakenColumns | None = None,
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

    def remade(self, members: Sequence[Adapter], columns: TakenColumns | None) -> Self:
        return type(self)(self.obj, members, self.conditions, columns)

    def meeting(self, rows: Rows, scale: str | None, output: Level) -> GatedAdapter:
        """Functions of labels become classifiers, of all the labels that any of them gives."""
        met = super().meeting(rows, scale, output)
        if self.is_classifier or any(isinstance(each, GatedAdapter) for each in self.given):
            return met
        own, members = met.own(rows), []
        for at, each in enumerate(self.given):
            reaching = np.flatnonzero(met.picked(own) == at)
            members.append(
                each.meeting(own.take(reaching) if len(reaching) else own, scale, output)
            )
        if not all(each.is_classifier for each in members):
            return met
        alike = self.remade(with_the_same_classes(members), None)
        return GatedAdapter.meeting(self.relabelling(alike), rows, scale, output)

    @property
    def role(self) -> object:
        """What a condition does depends on those before it, and on every model."""
        return self.serialised()

    def picked(self, rows: Rows) -> Array:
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

    @property
    def knock_out_columns(self) -> dict[str, tuple[Name, ...]]:
        merged: dict[str, tuple[Name, ...]] = {}
        for name, own in (pair for e in self.members for pair in e.knock_out_columns.items()):
            merged[name] = (*merged.get(name, ()), *own)
        return merged

    def standing(self, rows: TableLike) -> Standing:
        table = as_rows(rows)
        picked, whole = self.picked(table), Standing(np.ones(len(table)), np.ones(len(table), bool))
        for at in np.unique(picked):
            own = np.flatnonzero(picked == at)
            whole.way[own], whole.suffices[own] = self.members[at].standing(table.take(own).native)
        return whole

    def read(self, rows: TableLike) -> ParsedModel:
        read = [self.read_member(at, rows) for at in range(len(self.members))]
        return on_each_scale(self.scales, partial(self._on, read, rows))

    def _on(self, read: list[ParsedModel], rows: TableLike, scale: str) -> ParsedModel:
        members = [
            on_scale(member, read[at], self.example(at, rows), scale)
            for at, member in enumerate(self.members)
        ]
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
    def terms(self) -> list[str]:
        places = [*(f"Where {each.text}" for each in self.conditions), "Otherwise"]
        names = [member.description for member in self.given]
        if len(set(names)) < len(names):
            names = [f"{name} (model {at} of {len(names)})" for at, name in enumerate(names, 1)]
        return [
            " ".join([f"{place}, it asks {name}.", *member.terms])
            for place, name, member in zip(places, names, self.given, strict=True)
        ]

    @property
    def description(self) -> str:
        return f"segments of {listing(dict.fromkeys(e.description for e in self.given), 4, str)}"


def _are_alike(policies: Sequence[Adapter]) -> bool:
    """Whether their scores mean the same."""
    scorers = [(each.scorer or each, each.scored, each.scales[1:2]) for each in policies]
    return len({(each.scales[0], each.classes, *rest) for each, *rest in scorers}) == 1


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
