"""`load`: a saved result of any kind."""

from os import PathLike
from pathlib import Path
from typing import Any

from paribus.attribution.attribute import Attributions
from paribus.attribution.audit.result import Audit
from paribus.attribution.axioms import Axioms
from paribus.attribution.forge.result import Twin
from paribus.core.errors import InputError
from paribus.core.isolation import isolated
from paribus.files import saved
from paribus.questions.check.result import CheckReport
from paribus.questions.probe.result import Findings
from paribus.questions.recourse.result import Recourse
from paribus.streaming.partitions import gathered

_KINDS = {
    kind._kind: kind
    for kind in (Findings, Recourse, CheckReport, Attributions, Audit, Axioms, Twin)
}


@isolated
def load(path: str | PathLike[str]) -> Any:
    """Read a saved result, or the folder of a streamed one. It holds everything but the model."""
    place = Path(path)
    found = gathered(place) if place.is_dir() else saved.read(place)
    if found.kind not in _KINDS:
        raise InputError(f"{path} holds a result of the kind {found.kind!r}. Upgrade Paribus.")
    return _KINDS[found.kind](found.tables, found.provenance)
