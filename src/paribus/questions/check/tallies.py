"""From the counts of each rule to its status, for a whole table or for its partitions."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from paribus.core.aliases import Record
from paribus.core.arrays import Array
from paribus.core.guarantee import Guarantee
from paribus.data.table import Axis
from paribus.questions.check import breaks, violations
from paribus.questions.check.rules import Rule
from paribus.questions.check.violations import Cases
from paribus.report.curves import stored
from paribus.report.page import Response
from paribus.study import cells
from paribus.study.study import Study
from paribus.study.witness import Witness, has_columns, inputs_of

_COUNTS = ["violations", "rows", "skipped", "unproved", "within_rounding"]
_FLOATS = ["worst", "flips", "low", "high", "output_from", "output_to", "bound"]
WITNESS_COLUMNS = (
    *("witness_row", "witness_id", "witness_from", "witness_to"),
    *("output_from", "output_to", "in_bulk"),
)
_NEAR = {"row": "int64", "id": "object", "status": "object"}
_NEAR |= dict.fromkeys(["worst", "bound", "safe_around"], "float64")
_NEAR_TABLES = ("near", "safe", "moved")
NO_GUARANTEE = ""
"""That of a rule which tested nothing."""


class WorstCase(NamedTuple):
    witness: Witness
    response: Response | None = None
    of_row: Callable[[int], Witness | None] | None = None
    """Near the rows, each broken row has a witness of its own."""


class Tally(NamedTuple):
    """One rule's line of the report, with the axes that it moved.

    Of the rows, it has the runs that were `tested`, the `violations`, and where it `breaks`.
    With the scope "near", it also has a line for each tested row in `near`.
    """

    line: Record
    worst: WorstCase | None
    axes: list[Axis]
    notes: list[str]
    tested: pd.DataFrame = pd.DataFrame(columns=["first", "last"], dtype=np.int64)
    violations: pd.DataFrame = pd.DataFrame(columns=violations.COLUMNS).astype(violations.TYPES)
    breaks: pd.DataFrame = pd.DataFrame(columns=breaks.COLUMNS)
    near: pd.DataFrame = pd.DataFrame(columns=list(_NEAR)).astype(_NEAR)

    def but(self, **columns: object) -> "Tally":
        return self._replace(line={**self.line, **columns})

    @property
    def open(self) -> int:
        """How many of its cases are not proved."""
        return int(sum(self.line[key] for key in ("violations", "unproved", "within_rounding")))


def line_of(
    study: Study, rule: Rule, axes: list[Axis], witness: Witness | None = None, label: object = None
) -> Record:
    """Every column, with nothing counted yet. The witness's row has this `label` in the index."""
    names = [axis.name for axis in axes] or [rule.recorded()["feature"]]
    return {
        "rule": rule.name,
        "feature": ", ".join(map(str, names)) if names[1:] else names[0],
        "scope": rule.scope,
        **dict.fromkeys(["violations", "rows", "skipped"], 0),
        "worst": np.nan,
        "guarantee": Guarantee.EXACT.value,
        "output": study.output.words(),
        "unproved": 0,
        **dict.fromkeys(["flips", "low", "high"], np.nan),
        "witness_row": witness and witness.row,
        "witness_id": label,
        "witness_from": witness and witness.values[0],
        "witness_to": witness and witness.values[1],
        "output_from": witness.outputs[0] if witness else np.nan,
        "output_to": witness.outputs[1] if witness else np.nan,
        "in_bulk": None if any(axis.change for axis in axes) else witness and witness.in_bulk,
        "within_rounding": 0,
        "bound": np.nan,
        "differences": 0,
        "remark": witness.edited if witness else "",
    }


def counted_on_rows(
    study: Study,
    ids: pd.Index,
    rule: Rule,
    axes: list[Axis],
    tested: Array,
    broken: Cases,
    worst: WorstCase | None,
) -> Tally:
    table = violations.table_of(study, ids, rule, axes, broken)
    label = table["id"][table["row"] == worst.witness.row].tolist()[0] if worst else None
    line = line_of(study, rule, axes, worst.witness if worst else None, label)
    rows = study.table.positions[tested]
    tally = Tally(line, worst, axes, [], runs_of(rows), table)
    if axes and not any(axis.ordered for axis in axes):
        tally = tally._replace(breaks=breaks.by_pair(table))
    return tally.but(violations=len(table), rows=len(rows))


def runs_of(rows: Array) -> pd.DataFrame:
    ends = rows[np.diff(rows, prepend=-2) != 1], rows[np.diff(rows, append=-2) != 1]
    return pd.DataFrame({"first": ends[0], "last": ends[1]})


def untested(study: Study, rule: Rule, axes: list[Axis], reason: str) -> Tally:
    tally = Tally(line_of(study, rule, axes), None, axes, [])
    return tally.but(unproved=int(rule.scope == "all"), guarantee=NO_GUARANTEE, remark=reason)


def with_status(tallies: pd.DataFrame, rules: list[Rule]) -> pd.DataFrame:
    """The tallies, one line per rule, with each rule's status."""
    table = tallies.astype(
        dict.fromkeys([*_COUNTS, "differences"], np.int64) | dict.fromkeys(_FLOATS, np.float64)
    )
    table = table.astype(dict.fromkeys(["rule", "scope", "guarantee", "output", "remark"], str))
    is_all = table["scope"] == "all"
    allowed = np.array([rule.allowed_share for rule in rules]) * table["rows"] * (1 + 1e-12)
    unproved = table["unproved"] * (is_all | np.array([rule.accept != "sampled" for rule in rules]))
    unproved += table["within_rounding"]
    failed = (table["violations"] > allowed) & table["witness_row"].notna()
    passed = (table["violations"] + unproved <= allowed) & ((table["rows"] > 0) | is_all)
    table.insert(3, "status", np.select([failed, passed], ["failed", "passed"], "undecided"))
    return table


def details_of(tallies: list[Tally]) -> dict[str, pd.DataFrame]:
    """The tables beside the main one. Each names a rule by its position."""
    names = ["tested", "violations", "breaks"]
    if any(each.line["scope"] == "near" for each in tallies):
        names.append("near")
    tables = {
        name: stacked([getattr(each, name).assign(rule=at) for at, each in enumerate(tallies)])
        for name in names
    }
    tables["breaks"] = breaks.added(tables["breaks"])
    return tables | {"curves": _curves(tallies), "inputs": _inputs(tallies)}


def merged_details(parts: Sequence[Mapping[str, pd.DataFrame]]) -> dict[str, pd.DataFrame]:
    """Those of a whole table, from its partitions'. Earlier releases kept fewer."""
    names = [
        name
        for name in ("curves", "inputs", "tested", "violations", "flips", "breaks", *_NEAR_TABLES)
        if name in parts[0]
    ]
    tables = {name: stacked([each[name] for each in parts]) for name in names}
    for name, keys in (("curves", ["rule"]), ("inputs", ["rule", "feature"])):
        if name in tables:
            order = tables[name].sort_values(
                ["rule", "worst"], ascending=[True, False], kind="stable"
            )
            tables[name] = order.drop_duplicates(keys, ignore_index=True)
    if "breaks" in tables:
        tables["breaks"] = breaks.added(tables["breaks"])
    return tables


def flips(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """For each rule, the `rows` that break it, those with a decision (`judged`), and its `flips`.

    A streamed table has these counts for each partition, since its violations may be too many.
    """
    if "flips" in tables:
        return tables["flips"]
    lines = tables["violations"]
    marks = {"rows": 1, "judged": lines["flips"].notna(), "flips": lines["flips"].isin([True])}
    return lines[["rule"]].assign(**marks).astype("int64").groupby("rule").sum().reset_index()


def stacked(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """An empty table has no say in the types."""
    return pd.concat([each for each in tables if len(each)] or tables[:1], ignore_index=True)


def _inputs(tallies: list[Tally]) -> pd.DataFrame:
    """Every column of each witness in a table, so that it can be tried without X."""
    lines = [
        (at, tally.line["worst"], *each)
        for at, tally in enumerate(tallies)
        if tally.worst and has_columns(tally.worst.witness)
        for each in inputs_of(tally.worst.witness)
    ]
    table = pd.DataFrame(
        lines, columns=["rule", "worst", "feature", "first", "second"], dtype=object
    )
    return table.astype({"rule": np.int64, "worst": np.float64})


def _curves(tallies: list[Tally]) -> pd.DataFrame:
    """The curve of each broken rule, with the rule's position and the size of its violation."""
    broken = {at: e.worst.response for at, e in enumerate(tallies) if e.worst and e.worst.response}
    sizes = np.array([tallies[at].line["worst"] for at in broken], np.float64)
    return stored(list(broken.values())).assign(rule=np.array(list(broken), np.int64), worst=sizes)


def merged(tables: list[pd.DataFrame], rules: list[Rule]) -> pd.DataFrame:
    """The report of a whole table, from those of its partitions."""
    lines = []
    for _, parts in pd.concat(tables).drop(columns="status").groupby(level=0):
        if parts["scope"].iloc[0] == "all":  # It was decided once, but for a partition's own rows.
            keys = ["violations", "unproved", "worst"]
            lines.append(parts.sort_values(keys, ascending=False).iloc[0].to_dict())
            continue
        line = parts.iloc[int(parts["worst"].fillna(-1).argmax())].to_dict()
        tested = parts[parts["rows"] > 0]
        line["bound"] = tested["bound"].max(skipna=False)
        line["guarantee"] = cells.weakest(tested["guarantee"]) if len(tested) else NO_GUARANTEE
        line |= parts[_COUNTS].sum().to_dict() | {"flips": parts["flips"].sum(min_count=1)}
        lines.append(line | {"low": parts["low"].min(), "high": parts["high"].max()})
    return with_status(pd.DataFrame(lines, dtype=object), rules)
