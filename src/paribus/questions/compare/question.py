"""The work of `compare`: once on the rows that stand for the table, and then for each row."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, get_args

import numpy as np
import pandas as pd

from paribus.core.aliases import Level, Provenance
from paribus.core.arrays import Array, Name
from paribus.core.errors import Argument, InputError, amount, one_of
from paribus.data.schema import to_entries
from paribus.ir.decisions import DECISION
from paribus.ir.wants import Want
from paribus.questions.compare import affected, tallies
from paribus.questions.compare.deciding import ByClass, deciding_of
from paribus.questions.compare.effects import effects_of
from paribus.questions.compare.everywhere import Difference, Extent, everywhere, on_rows
from paribus.questions.compare.facts import Facts
from paribus.questions.compare.near import near
from paribus.questions.compare.outputs import ROLES
from paribus.questions.compare.pair import Pair
from paribus.questions.compare.result import Comparison
from paribus.report.labels import labelled
from paribus.study.solver import NEAR_QUERIES, EngineLike, plan_of, settings_of
from paribus.study.study import Study
from paribus.study.vicinity import AROUND, Reach, checked_around, checked_moving, moving_axes

Scope = Literal["rows", "near", "all"]
_MOVED = 0.1
"""A price's changes are described from the largest edge of a band that so many rows pass."""
_MOST_ROUNDING = 50
"""The default tolerance grows at most so many times, to half a point of probability."""
_UNSETTLED = (
    "The models turn their scores into decisions by different rules, and it is not proved that "
    "those agree on all inputs."
)


@dataclass(frozen=True)
class CompareQuestion:
    """The question, apart from the models that it is put to."""

    want: Want | None = None
    facts: Facts = field(default_factory=Facts)
    cutoff: float | None = None
    scope: str = "rows"
    tolerance: float | None = None
    time_limit: float = 60.0
    engine: EngineLike = "auto"
    around: float | None = None
    moving: Sequence[Name] | None = None

    def __post_init__(self) -> None:
        one_of("scope", self.scope, get_args(Scope))
        for key, checked in (("around", checked_around), ("moving", checked_moving)):
            if getattr(self, key) is not None and self.scope != "near":
                raise InputError(Argument(key), " needs the scope 'near'. Give that, or remove it.")
            if getattr(self, key) is not None:
                object.__setattr__(self, key, checked(getattr(self, key)))
        amount("time_limit", self.time_limit)
        plan_of(self.engine, NEAR_QUERIES)
        cutoff = 0.0 if self.cutoff is None else self.cutoff
        is_number = isinstance(cutoff, numbers.Real) and not isinstance(cutoff, bool)
        if not (is_number and math.isfinite(cutoff)):
            raise InputError(f"cutoff is {cutoff!r}. Give a finite number on the output's scale.")
        object.__setattr__(self, "cutoff", None if self.cutoff is None else float(self.cutoff))

    def __call__(self, pair: Pair) -> Comparison:
        return Prepared(self, pair)(pair.old)


class _Searched(NamedTuple):
    """`flip` is a made-up input that the models decide differently although their outputs agree.
    `is_settled` tells that equal outputs are known to make equal decisions."""

    extent: Extent
    flip: Difference | None = None
    is_settled: bool = True


class Prepared:
    """All that is found once, on the rows of `pair`. It is then put to any study of the old one."""

    result = Comparison

    def __init__(self, question: CompareQuestion, pair: Pair) -> None:
        self.question, self.pair, given = question, pair, question.tolerance
        pair.old.require_reachable("The cut-off", question.cutoff or 0)
        self.tolerance = pair.negligible if given is None else pair.old.tolerance(given)
        self.deciding = deciding_of(question.want, pair, self.tolerance)
        self.is_price = not pair.old.output.is_classifier and pair.old.output.scale != "raw"
        self.is_price &= bool((pair.old.predictions > 0).mean() > 0.5 and pair.outputs.min() >= 0)
        self.lines = self._lines(pair)
        self.effects, self.notes = effects_of(pair, question.engine, self.tolerance)
        self.searched = _Searched(on_rows(pair))
        if question.scope == "near":
            moving_axes(pair.table, question.moving)
        if question.scope == "all":
            with labelled(to_entries(pair.old.schema)):
                self.searched = self._search(pair, self.lines)
        self.least_percent = _least_percent(self.lines) if self.is_price else None
        self.described = affected.describe(pair.old, self._ways(self.lines))

    def _extent(self, pair: Pair, cutoff: float | None, tolerance: float, seconds: float) -> Extent:
        question = self.question
        if question.scope == "all":
            return everywhere(pair, cutoff, tolerance, question.engine, seconds)
        reach = Reach(question.around or AROUND, moving_axes(pair.table, question.moving))
        return near(pair, reach, tolerance, question.engine, seconds)

    def _search(self, pair: Pair, lines: pd.DataFrame) -> _Searched:
        rule, seconds = self.deciding, self.question.time_limit
        extent = self._extent(pair, self.question.cutoff, self.tolerance, seconds)
        if self.question.tolerance is None:
            extent = self._beyond_rounding(pair, extent)
        if not isinstance(rule, ByClass) or rule.is_one_rule:
            return _Searched(extent)
        if extent.but_for_rounding is not None and self._other_classes_agree(pair, True):
            return _Searched(extent, is_settled=False)
        extent = replace(extent, but_for_rounding=None)
        if extent.found.gap > self.tolerance or self._first_flip(pair, lines) is not None:
            return _Searched(extent)
        if self._other_classes_agree(pair, False):
            return _Searched(extent)
        return self._by_decisions(rule.deciding(pair), rule.other_classes, extent)

    def _by_decisions(self, pair: Pair, others: Sequence[Level], extent: Extent) -> _Searched:
        """The outputs agree, and it is left to show that the decisions do."""
        pairs = [pair, *(pair.about(label) for label in others)]
        for each in pairs:
            decided = self._extent(each, None, 0.5, self.question.time_limit / len(pairs))
            if decided.found.gap and not self._is_tie(decided.found):
                return _Searched(extent, decided.found, is_settled=False)
            if decided.bound >= 1:
                return _Searched(replace(extent, notes=[_UNSETTLED, *extent.notes]), None, False)
        return _Searched(extent)

    def _beyond_rounding(self, pair: Pair, extent: Extent) -> Extent:
        """The default tolerance is meant to cover rounding. So it grows, where two networks agree
        within it but for the most that their own arithmetic could do."""
        agree = max(extent.found.gap, extent.bound - extent.rounding) <= self.tolerance
        if not (agree and self.tolerance < extent.bound <= _MOST_ROUNDING * self.tolerance):
            return extent
        usual = self.tolerance
        self.tolerance *= math.ceil(extent.bound / usual) + 1
        note = (
            f"The tolerance is {self.tolerance:.2g}. As functions of real numbers the networks "
            f"agree within {usual:.2g}, and their own rounding can add {extent.rounding:.2g}."
        )
        extent = self._extent(pair, None, self.tolerance, self.question.time_limit)
        return replace(extent, notes=[note, *extent.notes])

    def _other_classes_agree(self, pair: Pair, but_for_rounding: bool) -> bool:
        """Where the highest of several scores decides, equal scores make equal decisions."""
        rule = self.deciding
        assert isinstance(rule, ByClass)
        if not (rule.other_classes and rule.old.picks_the_highest and rule.new.picks_the_highest):
            return False
        seconds = self.question.time_limit / len(rule.other_classes)
        extents = (
            self._extent(pair.about(label), None, self.tolerance, seconds)
            for label in rule.other_classes
        )
        return all(
            each.bound <= self.tolerance or (but_for_rounding and each.but_for_rounding is not None)
            for each in extents
        )

    def _lines(self, pair: Pair) -> pd.DataFrame:
        (old, new), cutoff = pair.outputs, self.question.cutoff
        columns = {"row": pair.table.positions, "id": pair.old.ids, "old": old, "new": new}
        lines = pd.DataFrame(columns | {"change": new - old})
        if cutoff is not None:
            lines["swap"] = pd.Index(["out", "", "in"]).take(1 + (new >= cutoff) - (old >= cutoff))
        if self.deciding is not None:
            before, after = self.deciding.approved(pair)
            lines["decision"] = pd.Index(["loses", "", "gains"]).take(1 + after - before)
            lines["approved_old"], lines["approved_new"] = before, after
        return lines.assign(**self.question.facts.columns(pair))

    def _ways(self, lines: pd.DataFrame) -> dict[str, Array]:
        """Who counts as affected: by the decision, or else by the output."""
        name = tallies.shown_way(lines, {"settings": {"want": self.question.want}})
        if name is not None:
            ways = ("gains", "loses") if name == "decision" else ("in", "out")
            return {way: (lines[name] == way).to_numpy() for way in ways}
        change, least = lines["change"].to_numpy(), self.tolerance
        if self.least_percent is not None:
            change = tallies.percentages(lines["old"].to_numpy(), lines["new"].to_numpy())
            least = self.least_percent
        return {"rises": change > least, "falls": change < -least}

    def _ties(self, pair: Pair, lines: pd.DataFrame) -> Array:
        """The rows whose decision turns only because they lie on the threshold."""
        ties = np.zeros(len(lines), bool)
        if self.deciding and len(flipped := np.flatnonzero(lines["decision"] != "")):
            ties[flipped] = self.deciding.are_ties(
                pair.table.rows.take(flipped), pair.gaps[flipped]
            )
        return ties

    def _is_tie(self, found: Difference) -> bool:
        return bool(self.deciding and self.deciding.are_ties(found.row, np.array([found.gap]))[0])

    def _first_flip(self, pair: Pair, lines: pd.DataFrame) -> Difference | None:
        if self.deciding is None:
            return None
        real = (lines["decision"] != "").to_numpy() & ~self._ties(pair, lines)
        if isinstance(self.deciding, ByClass) and not real.any():
            real = self.deciding.relabelled(pair.table.rows)
        return Difference.of_row(pair, int(real.argmax())) if real.any() else None

    def __call__(self, study: Study) -> Comparison:
        is_own = study is self.pair.old
        pair = self.pair if is_own else self.pair.on(study)
        lines, question = self.lines if is_own else self._lines(pair), self.question
        searched, reach = self.searched, {}
        if question.scope == "near":
            with labelled(to_entries(study.schema)):
                searched = self._search(pair, lines)
            reach = {"around": question.around or AROUND, "moving": question.moving}
        extent, (witness, difference) = searched.extent, self._answer(pair, lines, searched)
        lines = lines.assign(**extent.lines)
        tables = {"main": lines, "effects": self.effects, "witness": witness.frame}
        tables["changes"] = witness.changes
        with labelled(to_entries(study.schema)):
            tables["affected"] = affected.counted_in(study, self._ways(lines), self.described)
        if extent.regions is not None:
            tables["regions"] = extent.regions
        decisions = self.deciding.record if self.deciding else None
        provenance = study.provenance(
            [*pair.notes, *self.notes, *extent.notes],
            want=decisions["wanted"] if decisions and question.want is not None else None,
            scope=question.scope,
            cutoff=question.cutoff,
            tolerance=self.tolerance,
            time_limit=float(question.time_limit) if question.scope != "rows" else None,
            **reach,
            **settings_of(question.engine, plan_of(question.engine, NEAR_QUERIES)),
        )
        provenance |= _about_models(pair) | {"difference": difference, "decisions": decisions}
        provenance |= {"is_price": self.is_price, "least_percent": self.least_percent}
        provenance["outcome"] = question.facts.outcome_words(study) if "y" in lines else None
        return Comparison(tables, provenance, given=study.described)

    def _answer(
        self, pair: Pair, lines: pd.DataFrame, searched: _Searched
    ) -> tuple[Difference, Provenance]:
        """The witness, and the verdict."""
        extent, ties = searched.extent, self._ties(pair, lines)
        worst = on_rows(pair).found
        if self.question.scope != "rows" and extent.found.gap > worst.gap:
            worst = extent.found
        flip = self._first_flip(pair, lines) or searched.flip
        differ = worst.gap > self.tolerance
        if differ and pair.old.output.scale == DECISION:  # The flip is then the whole change.
            differ = not self._is_tie(worst)
        if differ or flip is not None:
            status = "different"
        elif self.question.scope == "rows":
            status = "same on rows"
        else:
            is_proved = extent.bound <= self.tolerance and searched.is_settled and not pair.refused
            status = "equivalent" if is_proved else "undecided"
        witness = worst if differ or flip is None else flip
        is_open = status == "undecided" and worst.gap <= self.tolerance
        return witness, {
            "status": status,
            "by_decision": witness is flip,
            "worst": worst.gap,
            "bound": max(float(extent.bound), worst.gap),
            "finished": bool(extent.finished),
            "outputs": [witness.old, witness.new],
            "are_decisions": witness is searched.flip,
            "near": witness.near,
            "near_id": witness.near_id,
            "ties": int(ties.sum()),
            "refused": pair.refused,
            "but_for_rounding": extent.but_for_rounding if differ or is_open else None,
        }


def _least_percent(lines: pd.DataFrame) -> float | None:
    sizes = np.abs(tallies.percentages(lines["old"].to_numpy(), lines["new"].to_numpy()))
    passed = [edge for edge in tallies.EDGES if edge > 0 and (sizes > edge).mean() >= _MOVED]
    return float(max(passed)) if passed else None


def _about_models(pair: Pair) -> Provenance:
    models = {
        role: {
            "model": getattr(study.adapter, "inner", study.adapter).description,
            "output": study.output.words(),
            "model_hash": study.adapter.digest(),
        }
        for role, study in zip(ROLES, pair.studies, strict=True)
    }
    return {"models": models} | {
        name: ", ".join(f"{each[name] or 'unknown'} ({role})" for role, each in models.items())
        for name in ("model", "model_hash")
    }
