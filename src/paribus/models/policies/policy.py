"""Asking and reading a policy."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from paribus.core.aliases import Level, TableLike
from paribus.core.arrays import Array, Name
from paribus.core.errors import Argument, InputError, ModelError, NotExactError
from paribus.data.columns import plain
from paribus.data.conditions import Condition
from paribus.data.rows import Rows, as_rows
from paribus.ir import links
from paribus.ir.adapter import Adapter, Standing
from paribus.ir.decisions import (
    DECISION,
    blur_of,
    deciding,
    ends_for_second_class,
    on_scale,
)
from paribus.ir.output import Output, choose_output, choose_scale, predict_scores
from paribus.ir.parsed import ParsedModel
from paribus.ir.wants import Between, CutOff, Want, ends_of, words_of
from paribus.models.policies.columns import TakenColumns
from paribus.models.policies.conditions import holding
from paribus.models.policies.gated import GatedAdapter, on_each_scale

CLASSES = ("declined", "approved")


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
        named_scale: str | None,
        columns: TakenColumns | None = None,
    ) -> None:
        super().__init__(obj, [model], list(decline.values()), columns)
        self.decline, self.approve, self.output = decline, approve, output
        self.scorer, self.named_scale = self.members[0], named_scale
        self.scales = tuple(
            dict.fromkeys([DECISION, choose_scale(model, named_scale), *model.scales])
        )
        self.ends = ends_of(approve) if isinstance(approve, CutOff | Between) else None
        self.scored = approve if output is None and self.ends is None else output

    def remade(self, members: Sequence[Adapter], columns: TakenColumns | None) -> Self:
        settings = self.decline, self.approve, self.output, self.named_scale
        return type(self)(self.obj, members[0], *settings, columns)

    def meeting(self, rows: Rows, scale: str | None, output: Level) -> GatedAdapter:
        model = self.given[0]
        if self.ends is None and not model.is_classifier:  # It may be a function of labels.
            model = model.meeting(rows, DECISION, self.approve)
        return GatedAdapter.meeting(
            self.relabelling(self.remade([model], None)), rows, scale, output
        )

    @property
    def scale(self) -> str:
        """The one on which its model is asked."""
        return DECISION if self.ends is None else self.named_scale or self.scorer.scales[0]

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

    @property
    def knock_out_columns(self) -> dict[str, tuple[Name, ...]]:
        own = {name: each.columns for name, each in self.decline.items()}
        return self.scorer.knock_out_columns | own

    @property
    def role(self) -> object:
        """A knock-out declines whatever the model is, and wherever it stands in the list."""
        return self.approve, self.output, self.named_scale

    def picked(self, rows: Rows) -> Array:
        declined = [np.zeros(len(rows), bool), *(holding(each, rows) for each in self.gates)]
        return np.where(np.any(declined, axis=0), -1, 0)

    def trees_for_shap(self, rows: TableLike) -> tuple[Any, Any, list[int]]:
        return self.scorer.trees_for_shap(rows)

    def answers(self, rows: Rows, scale: str) -> Array:
        if scale != DECISION:
            return predict_scores(self.scorer, rows, scale)
        approved = self.picked(rows) == 0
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
        read = self.read_member(0, rows)
        return on_each_scale(self.scales, partial(self._on, read, self.example(0, rows)))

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
        try:
            width = len(self.scorer.classes or predict_scores(self.scorer, as_rows(rows), scale)[0])
        except ModelError as error:
            raise NotExactError(f"{self.scorer.description} takes none of the rows") from error
        output = self.judged(width)
        column, is_binary = output.column or 0, output.is_classifier and len(output.classes) == 2
        if self.ends is not None:
            ends, blur = self.ends, blur_of(self.scorer, rows)
            if is_binary:
                column, ends = -1, ends_for_second_class(ends, scale, column)
            return deciding(parsed, scale, lambda s: links.Decision(s, (column,), blur, ends))
        inside = self.scorer.whole if isinstance(self.scorer, GatedAdapter) else []
        if column == 1 and any(isinstance(each, PolicyAdapter) for each in inside):
            return parsed  # It approves whom the policies inside approve.
        return deciding(parsed, scale, partial(_of_class, column))

    @property
    def description(self) -> str:
        return f"a policy over {self.given[0].description}"

    @property
    def terms(self) -> list[str]:
        wanted = f"class {plain(self.approve)!r}"
        if isinstance(self.approve, CutOff | Between):
            of_class = "" if self.output is None else f" of class {plain(self.output)!r}"
            if self.output is None and self.scorer.is_classifier:
                of_class = f" of class {plain((self.scorer.classes or (0, 1))[-1])!r}"
            scores = {"raw": f"raw score{of_class}", "points": "score in points"}
            wanted = f"a {scores.get(self.scale, self.scale + of_class)} {words_of(self.approve)}"
        declines = (f'Refuses as "{name}" if {each.text}.' for name, each in self.decline.items())
        return [*declines, f"Approves {wanted}.", *self.scorer.terms]

    def serialised(self) -> bytes:
        settings = list(self.decline), self.approve, plain(self.output), self.named_scale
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
