"""From the counts of each rule to its status, for a whole table or for its partitions."""

import numpy as np
import pandas as pd

from paribus.questions.check.rules import Rule
from paribus.study import cells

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
