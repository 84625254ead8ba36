"""`check`: prove each rule on the given rows, or break it with a replayed witness."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from paribus.core.arrays import Array, Seed
from paribus.core.errors import InputError
from paribus.core.isolation import isolated
from paribus.data.neighbourhoods import around, axis_for
from paribus.engines.curves import Curves, Interpolation
from paribus.engines.kernel import kernel
from paribus.ir.adapter import FLOAT64_EPSILON
from paribus.ir.output import choose_output, choose_scale
from paribus.questions.check.result import CheckReport, WorstCase
from paribus.questions.check.rules import EXPECTATIONS, Rule, Rules, as_rules, require_known_levels
from paribus.questions.probe import plots as probe_plots
from paribus.study import cells
from paribus.study.solver import GUARANTEES, WHOLE_RANGE_QUERIES, EngineLike, Solver, guarantees
from paribus.study.study import Study, open_study
from paribus.study.witness import Witness, witness_of


@isolated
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
    question = CheckQuestion(as_rules(rules), engine)
    study = open_study(model, X, output, scale, schema, rng, n_jobs, progress)
    return question.validated(study)(study)


@dataclass(frozen=True)
class _Violation:
    """Reduces a curve to how far it breaks a rule, whether it crosses the cut-off against the
    rule, the size of its outputs, and whether those are the model's own answers."""

    forbidden: str
    cutoff: float | None

    def __call__(self, curves: Curves) -> Array:
        asked = np.full(len(curves), curves.form in (Interpolation.POINTS, Interpolation.LEVELS))
        y = curves.y
        if self.cutoff is not None and not asked.any():
            y = y + (curves.batch.predictions[curves.row] - y[curves.own])[curves.owner]
        if curves.form is Interpolation.LEVELS and self.forbidden != "range" and len(curves):
            curves = curves.ranked()
            y = curves.y
        size = self._size(curves.starts, curves.y)
        flips = (
            0 * asked
            if self.cutoff is None
            else self._size(curves.starts, 1.0 * (y >= self.cutoff))
        )
        magnitude = np.maximum.reduceat(np.abs(y), curves.starts[:-1]) if len(y) else y
        return np.column_stack([size, flips, magnitude, asked])

    def _size(self, starts: Array, y: Array) -> Array:
        signs = {"rise": [1.0], "fall": [-1.0], "range": [1.0, -1.0]}[self.forbidden]
        return np.asarray(np.max([_largest_rises(starts, sign * y) for sign in signs], axis=0))


@kernel
def _largest_rises(starts: Array, y: Array) -> Array:
    rises = np.zeros(len(starts) - 1)
    for curve in range(len(rises)):
        lowest = np.inf
        for value in y[starts[curve] : starts[curve + 1]]:
            lowest = min(lowest, value)
            rises[curve] = max(rises[curve], value - lowest)
    return rises


def _within_rounding(solver: Solver, rule: Rule, rows: Array, found: Array) -> Array:
    """The rows that the allowance for rounding would excuse, although the change may be real.

    A change that was read out of the model is real once it exceeds the error of float64. Below
    that, and where the model was asked in batches that may round differently, the worst pairs are
    replayed one by one. Half precision can break a rule that its weights keep.
    """
    study, (size, _, magnitude, asked) = solver.study, found.T
    excess, magnitude = size - rule.tolerance, np.maximum(magnitude, study.output.is_classifier)
    excused = excess <= study.rounding
    if study.is_coarse:
        return np.asarray(excused & (excess > np.where(asked, 0, -study.rounding)))
    doubtful = excused & (excess > 16 * FLOAT64_EPSILON * magnitude)
    real = (
        doubtful & (asked == 0) & (excess > 1e-12 * np.abs(study.reference_outputs).max(initial=1))
    )
    for at in np.argsort(-doubtful.astype(int) * excess / (magnitude + 1e-300))[
        : min(8, doubtful.sum())
    ]:
        curve = solver.curve(rows[at], 0)
        assert curve is not None
        witness = witness_of(curve, study.oracle, EXPECTATIONS[rule.expect], apart=True)
        if _against(rule, witness) - rule.tolerance > 16 * FLOAT64_EPSILON * magnitude[at]:
            return np.asarray(doubtful)
    return np.asarray(real)


def _against(rule: Rule, witness: Witness) -> float:
    signed = {"rise": witness.change, "fall": -witness.change}
    return signed.get(EXPECTATIONS[rule.expect], abs(witness.change))


@dataclass(frozen=True)
class CheckQuestion:
    """The question, apart from the rows that it is put to."""

    rules: list[Rule]
    engine: EngineLike = "auto"

    def validated(self, study: Study) -> "CheckQuestion":
        rules = [
            rule._for_columns(study.table.rows.names, study.adapter.names) for rule in self.rules
        ]
        for number, rule in enumerate(rules, 1):
            try:
                require_known_levels(rule, study.given)
                axis = axis_for(study.table, rule.feature)
                if not axis.ordered and axis.feature.ranks is None and rule.expect != "flat":
                    raise InputError(
                        f"{rule.feature!r} is a category, so it can only be 'flat'. If its levels "
                        "have an order, list them from low to high in a schema, with ordered=True."
                    )
                if _output_of(study, rule).column is None:
                    raise InputError("The model has several classes. Name one with output.")
            except InputError as error:
                raise InputError(f"Rule {number} ({rule.name}): {error}") from error
        return replace(self, rules=rules)

    def __call__(self, study: Study) -> CheckReport:
        lines, worst, solvers = zip(*(self._tally(study, rule) for rule in self.rules), strict=True)
        provenance = study.provenance(
            [
                *study.cautions([solver.neighbourhoods.axes[0] for solver in solvers]),
                *(note for solver in solvers for note in solver.notes),
            ],
            rules=[rule.recorded() for rule in self.rules],
            **solvers[0].settings(),
        )
        provenance["output"] = "; ".join(dict.fromkeys(line["output"] for line in lines))
        table = with_status(pd.DataFrame(list(lines), dtype=object), self.rules)
        return CheckReport({"main": table}, provenance, list(worst))

    def _tally(self, study: Study, rule: Rule) -> tuple[dict[str, Any], WorstCase | None, Solver]:
        study = study.about(_output_of(study, rule))
        study.warn_if_percentage(f"The tolerance of {rule.name!r}", rule.tolerance)
        study.warn_if_percentage(f"The cutoff of {rule.name!r}", rule.cutoff or 0)
        axis = axis_for(study.table, rule.feature)
        neighbourhoods = around(study.table, [axis], rule.radius, rule.delta, study.seed)
        selected = rule.selects(study.given)
        tested = selected & (neighbourhoods.askable & ~neighbourhoods.single)[:, 0]
        if not axis.ordered and rule.expect != "flat":
            tested &= neighbourhoods.value[:, 0] < len(axis.feature.levels)
        solver, limit = (
            Solver(study, neighbourhoods, self.engine, WHOLE_RANGE_QUERIES),
            rule.tolerance + study.rounding,
        )
        forbidden = EXPECTATIONS[rule.expect]
        answers, bound = solver.run(_Violation(forbidden, rule.cutoff), 4, tested[:, None])
        found, bound = answers[tested, 0], bound[tested, 0]
        size, flips = found.T[:2]
        rounded = _within_rounding(solver, rule, np.flatnonzero(tested), found)
        broken, witness, row, worst = size > limit, None, None, None
        if broken.any():
            row = int(np.flatnonzero(tested)[size.argmax()])
            curve = solver.curve(row, 0)
            assert curve is not None
            witness = witness_of(curve, study.oracle, forbidden)
            witness = (
                witness if _against(rule, witness) > rule.tolerance + study.rounding / 2 else None
            )
            worst = (
                WorstCase(witness, probe_plots.violation_curve(curve, witness, rule.name))
                if witness
                else None
            )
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
            "unproved": int((~broken & ~rounded & ~(size + bound <= limit)).sum()),
            "flips": np.nan if rule.cutoff is None else flips[broken].sum(),
            "low": neighbourhoods.left[tested].min() if axis.ordered and tested.any() else np.nan,
            "high": neighbourhoods.right[tested].max() if axis.ordered and tested.any() else np.nan,
            "witness_row": witness and witness.row,
            "witness_id": witness and study.ids[[row]].tolist()[0],
            "witness_from": witness and witness.values[0],
            "witness_to": witness and witness.values[1],
            "output_from": witness.outputs[0] if witness else np.nan,
            "output_to": witness.outputs[1] if witness else np.nan,
            "in_bulk": witness and witness.in_bulk,
            "within_rounding": int(rounded.sum()),
        }
        return line, worst, solver


def _output_of(study: Study, rule: Rule) -> Any:
    scale = choose_scale(study.adapter, rule.scale) if rule.scale else study.output.scale
    own = study.output
    label = (
        rule.output if rule.output is not None or own.column is None else own.classes[own.column]
    )
    return choose_output(study.adapter, label, scale, len(own.classes))


_COUNTS = ["violations", "rows", "skipped", "unproved", "within_rounding"]
_FLOATS = ["worst", "flips", "low", "high", "output_from", "output_to"]


def with_status(tallies: pd.DataFrame, rules: list[Rule]) -> pd.DataFrame:
    """The tallies, one line per rule, with each rule's status."""
    table = tallies.astype(dict.fromkeys(_COUNTS, np.int64) | dict.fromkeys(_FLOATS, np.float64))
    table = table.astype(dict.fromkeys(["rule", "scope", "guarantee", "output"], str))
    allowed = np.array([rule.allowed_share for rule in rules]) * table["rows"] * (1 + 1e-12)
    unproved = table["unproved"] * [rule.accept != "sampled" for rule in rules]
    unproved += table["within_rounding"]
    failed = (table["violations"] > allowed) & table["witness_row"].notna()
    passed = (table["violations"] + unproved <= allowed) & (table["rows"] > 0)
    table.insert(3, "status", np.select([failed, passed], ["failed", "passed"], "undecided"))
    return table


def merged(tables: list[pd.DataFrame], rules: list[Rule]) -> pd.DataFrame:
    """The report of a whole table, from those of its partitions."""
    lines = []
    tables = [table.assign(within_rounding=table.get("within_rounding", 0)) for table in tables]
    for _, parts in pd.concat(tables).drop(columns="status").groupby(level=0):
        line = parts.iloc[int(parts["worst"].fillna(-1).argmax())].to_dict()
        line |= parts[_COUNTS].sum().to_dict() | {"flips": parts["flips"].sum(min_count=1)}
        ends = {"low": parts["low"].min(), "high": parts["high"].max()}
        lines.append(line | ends | {"guarantee": cells.weakest(parts["guarantee"])})
    return with_status(pd.DataFrame(lines, dtype=object), rules)
