"""One verdict from those of a table's partitions."""

from collections.abc import Sequence

import pandas as pd

from paribus.core.aliases import Provenance
from paribus.study.result import Tables

_SHARED = ("effects", "regions", "witness", "changes")
_COUNTS = ("rows", "covered", "total")


def merged(
    parts: Sequence[Tables], provenance: Provenance
) -> tuple[dict[str, pd.DataFrame], Provenance]:
    """The tables that are not about single rows, and the provenance with the whole's verdict."""
    verdicts = [part["verdict"].to_dict("records")[0] for part in parts]
    ranks = [
        (v["status"] == "different", v["status"] == "undecided", not v["by_decision"], v["worst"])
        for v in verdicts
    ]
    gravest = parts[at := ranks.index(max(ranks))]
    verdict = verdicts[at] | {"ties": sum(each["ties"] for each in verdicts)}
    verdict |= {key: max(each[key] for each in verdicts) for key in ("worst", "bound")}
    verdict["finished"] = max(verdicts, key=lambda each: each["bound"])["finished"]
    tables = {name: gravest[name] for name in _SHARED if name in gravest}
    counts = {name: sum(part["affected"][name] for part in parts) for name in _COUNTS}
    tables["affected"] = gravest["affected"].assign(**counts)
    return tables, provenance | {"difference": verdict}
