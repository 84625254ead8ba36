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
from paribus.streaming.streamable import Streamable
from paribus.study.result import Result

_KINDS = {
    kind._kind: kind
    for kind in (Findings, Recourse, CheckReport, Attributions, Audit, Axioms, Twin)
}


@isolated
def load(path: str | PathLike[str]) -> Any:
    """Read a saved result, or the folder of a streamed one. It holds everything but the model."""
    place = Path(path)
    if not place.is_dir():
        found = saved.read(place)
        return _class_of(found.kind, place)(found.tables, found.provenance)
    kind, parts, provenance = gathered(place)
    streamed = _class_of(kind, place)
    if not issubclass(streamed, Streamable):
        raise InputError(f"{path} is not a folder of results. Name another.")
    return streamed._joined(parts, provenance)


def _class_of(kind: str, path: Path) -> type[Result]:
    if kind not in _KINDS:
        raise InputError(f"{path} holds a result of the kind {kind!r}. Upgrade Paribus.")
    return _KINDS[kind]
