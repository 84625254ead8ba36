"""From the counts of each rule to its status, for a whole table or for its partitions."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from paribus.core.aliases import Record
from paribus.core.guarantee import Guarantee
from paribus.data.table import Axis
from paribus.questions.check.rules import Rule
from paribus.report.curves import stored
from paribus.report.page import Response
from paribus.study import cells
from paribus.study.study import Study
from paribus.study.witness import Witness

_COUNTS = ["violations", "rows", "skipped", "unproved", "within_rounding"]
_FLOATS = ["worst", "flips", "low", "high", "output_from", "output_to", "bound"]
WITNESS_COLUMNS = (
    *("witness_row", "witness_id", "witness_from", "witness_to"),
    *("output_from", "output_to", "in_bulk"),
)
NO_GUARANTEE = ""
"""That of a rule which tested nothing."""


class WorstCase(NamedTuple):
    witness: Witness
    response: Response | None


class Tally(NamedTuple):
    """One rule's line of the report, with the axes that it moved."""

    line: Record
    worst: WorstCase | None
    axes: list[Axis]
    notes: list[str]

    def but(self, **columns: object) -> "Tally":
        return self._replace(line={**self.line, **columns})

    @property
    def open(self) -> int:
        """How many of its cases are not proved."""
        return int(sum(self.line[key] for key in ("violations", "unproved", "within_rounding")))


def line_of(
    study: Study, rule: Rule, axes: list[Axis], witness: Witness | None = None, row: int = 0
) -> Record:
    """Every column, with nothing counted yet. The witness comes from this row of the study."""
    return {
        "rule": rule.name,
        "feature": axes[0].name if axes else rule.recorded()["feature"],
        "scope": rule.scope,
        **dict.fromkeys(["violations", "rows", "skipped"], 0),
        "worst": np.nan,
        "guarantee": Guarantee.EXACT.value,
        "output": study.output.words(),
        "unproved": 0,
        **dict.fromkeys(["flips", "low", "high"], np.nan),
        "witness_row": witness and witness.row,
        "witness_id": witness and study.ids[[row]].tolist()[0],
        "witness_from": witness and witness.values[0],
        "witness_to": witness and witness.values[1],
        "output_from": witness.outputs[0] if witness else np.nan,
        "output_to": witness.outputs[1] if witness else np.nan,
        "in_bulk": witness and witness.in_bulk,
        "within_rounding": 0,
        "bound": np.nan,
        "differences": 0,
        "remark": witness.edited if witness else "",
    }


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


def curves_of(tallies: list[Tally]) -> pd.DataFrame:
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
