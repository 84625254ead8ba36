"""`check`: prove each rule on the given rows, or break it with a replayed witness."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from paribus.core.arrays import Array, Seed
from paribus.core.errors import InputError
from paribus.core.neighbourhoods import around, axis_for
from paribus.core.output import choose_output, choose_scale
from paribus.engines.curves import Curves, Form
from paribus.questions import cells, pictures
from paribus.questions.rules import EXPECTATIONS, Rule, Rules, as_rules, require_known_levels
from paribus.questions.solver import (
    GUARANTEES,
    WHOLE_RANGE_QUERIES,
    EngineLike,
    Solver,
    guarantees,
)
from paribus.questions.study import Study, open_study
from paribus.questions.verdicts import CheckReport, Worst
from paribus.questions.witness import witness_of


def check(
    model: Any,
    X: Any,
    rules: Rules,
    *,
    engine: EngineLike = "auto",
    output: Any = None,
    scale: str | None = None,
    schema: Any = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> CheckReport:
    """Test rules such as "risk never rises with income" on every row of X.

    `rules` is a TOML file or `Rule` objects. A rule's own output and scale come before the
    arguments of those names.
    """
    question = Check(as_rules(rules), engine)
    study = open_study(model, X, output, scale, schema, rng, n_jobs, progress)
    return question.validated(study)(study)


@dataclass(frozen=True)
class _Breach:
    """Reduces a curve to how far it breaks a rule, and whether that flips the row's decision."""

    forbidden: str
    cutoff: float | None
    limit: float

    def __call__(self, curves: Curves) -> Array:
        lowest, highest, rise, fall, _ = curves.figures().T
        size = {"rise": rise, "fall": fall, "range": highest - lowest}[self.forbidden]
        if self.cutoff is None:
            return np.column_stack([size, np.zeros(len(size))])
        own = curves.own[curves.owner]
        change = curves.y - curves.y[own]
        before = curves.batch.predictions[curves.row][curves.owner]
        flips = ((before + change >= self.cutoff) != (before >= self.cutoff)) & (
            np.abs(change) > self.limit
        )
        if self.forbidden != "range" and curves.form is not Form.LEVELS:
            flips &= ((np.arange(len(own)) > own) == (change > 0)) == (self.forbidden == "rise")
        return np.column_stack([size, np.logical_or.reduceat(flips, curves.starts[:-1])])


@dataclass(frozen=True)
class Check:
    """The question, apart from the rows that it is put to."""

    rules: list[Rule]
    engine: EngineLike = "auto"

    def validated(self, study: Study) -> "Check":
        for number, rule in enumerate(self.rules, 1):
            try:
                require_known_levels(rule, study.given)
                if not axis_for(study.table, rule.feature).ordered and rule.expect != "flat":
                    raise InputError(
                        f"{rule.feature!r} is a category, so it can only be 'flat'. To test an "
                        "order of its levels, wrap the model in a function that takes their rank."
                    )
                if _output_of(study, rule).column is None:
                    raise InputError("The model has several classes. Name one with output.")
            except InputError as error:
                raise InputError(f"Rule {number} ({rule.name}): {error}") from error
        return self

    def __call__(self, study: Study) -> CheckReport:
        lines, worst, solvers = zip(*(self._tally(study, rule) for rule in self.rules), strict=True)
        provenance = study.provenance(
            [note for solver in solvers for note in solver.notes],
            rules=[rule.recorded() for rule in self.rules],
            **solvers[0].settings(),
        )
        provenance["output"] = "; ".join(dict.fromkeys(line["output"] for line in lines))
        table = judged(pd.DataFrame(list(lines), dtype=object), self.rules)
        return CheckReport({"main": table}, provenance, list(worst))

    def _tally(self, study: Study, rule: Rule) -> tuple[dict[str, Any], Worst | None, Solver]:
        study = study.about(_output_of(study, rule))
        study.doubt(f"The tolerance of {rule.name!r}", rule.tolerance)
        study.doubt(f"The cutoff of {rule.name!r}", rule.cutoff or 0)
        axis = axis_for(study.table, rule.feature)
        hood = around(study.table, [axis], rule.radius, rule.delta, study.seed)
        selected = rule.selects(study.given)
        tested = selected & (hood.askable & ~hood.single)[:, 0]
        solver, limit = (
            Solver(study, hood, self.engine, WHOLE_RANGE_QUERIES),
            rule.tolerance + study.rounding,
        )
        forbidden = EXPECTATIONS[rule.expect]
        answers, bound = solver.run(_Breach(forbidden, rule.cutoff, limit), 2, tested[:, None])
        size, flips, bound = answers[tested, 0, 0], answers[tested, 0, 1], bound[tested, 0]
        broken, witness, row, worst = size > limit, None, None, None
        if broken.any():
            row = int(np.flatnonzero(tested)[size.argmax()])
            curve = solver.curve(row, 0)
            assert curve is not None
            witness = witness_of(curve, study.oracle, forbidden)
            change = {"rise": witness.change, "fall": -witness.change}.get(
                forbidden, abs(witness.change)
            )
            witness = witness if change > rule.tolerance + study.rounding / 2 else None
            worst = Worst(witness, pictures.breach(curve, witness, rule.name)) if witness else None
        line = {
            "rule": rule.name,
            "feature": axis.name,
            "scope": "rows",
            "violations": int(broken.sum()),
            "rows": int(tested.sum()),
            "skipped": int((selected & ~tested).sum()),
            "worst": size.max() if len(size) else np.nan,
            "guarantee": GUARANTEES[guarantees(bound).max(initial=0)],
            "output": study.output.words(),
            "unproved": int((~broken & ~(size + bound <= limit)).sum()),
            "flips": np.nan if rule.cutoff is None else flips.sum(),
            "low": np.min(hood.left[tested], initial=np.inf) if axis.ordered else np.nan,
            "high": np.max(hood.right[tested], initial=-np.inf) if axis.ordered else np.nan,
            "witness_row": witness and witness.row,
            "witness_id": witness and study.ids[[row]].tolist()[0],
            "witness_from": witness and witness.values[0],
            "witness_to": witness and witness.values[1],
            "output_from": witness.outputs[0] if witness else np.nan,
            "output_to": witness.outputs[1] if witness else np.nan,
            "in_bulk": witness and witness.in_bulk,
        }
        return line, worst, solver


def _output_of(study: Study, rule: Rule) -> Any:
    scale = choose_scale(study.adapter, rule.scale) if rule.scale else study.output.scale
    own = study.output
    label = (
        rule.output if rule.output is not None or own.column is None else own.classes[own.column]
    )
    return choose_output(study.adapter, label, scale, len(own.classes))


_COUNTS = ["violations", "rows", "skipped", "unproved"]
_FLOATS = ["worst", "flips", "low", "high", "output_from", "output_to"]


def judged(tallies: pd.DataFrame, rules: list[Rule]) -> pd.DataFrame:
    """The tallies, one line per rule, with each rule's status."""
    table = tallies.astype(dict.fromkeys(_COUNTS, np.int64) | dict.fromkeys(_FLOATS, np.float64))
    table = table.astype(dict.fromkeys(["rule", "scope", "guarantee", "output"], str))
    table[["low", "high"]] = table[["low", "high"]].replace([np.inf, -np.inf], np.nan)
    allowed = np.array([rule.allowed_share for rule in rules]) * table["rows"] * (1 + 1e-12)
    unproved = table["unproved"] * [rule.accept != "sampled" for rule in rules]
    failed = (table["violations"] > allowed) & table["witness_row"].notna()
    passed = (table["violations"] + unproved <= allowed) & (table["rows"] > 0)
    table.insert(3, "status", np.select([failed, passed], ["failed", "passed"], "undecided"))
    return table


def merged(tables: list[pd.DataFrame], rules: list[Rule]) -> pd.DataFrame:
    """The report of a whole table, from those of its partitions."""
    lines = []
    for _, parts in pd.concat(tables).drop(columns="status").groupby(level=0):
        line = parts.iloc[int(parts["worst"].fillna(-1).argmax())].to_dict()
        line |= parts[_COUNTS].sum().to_dict() | {"flips": parts["flips"].sum(min_count=1)}
        ends = {"low": parts["low"].min(), "high": parts["high"].max()}
        lines.append(line | ends | {"guarantee": cells.weakest(parts["guarantee"])})
    return judged(pd.DataFrame(lines, dtype=object), rules)
