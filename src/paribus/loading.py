"""`load`: a saved result of any kind."""

from pathlib import Path
from typing import Any

from paribus.attribution.attribute import Attributions
from paribus.attribution.axioms import Axioms
from paribus.core.aliases import FilePath
from paribus.core.errors import InputError
from paribus.core.isolation import isolated
from paribus.files import saved
from paribus.questions.audit.result import Audit
from paribus.questions.check.result import CheckReport
from paribus.questions.compare.result import Comparison
from paribus.questions.forge.result import Twin
from paribus.questions.probe.result import Findings
from paribus.questions.reasons.result import Reasons
from paribus.questions.recourse.result import Recourse
from paribus.questions.review import files
from paribus.questions.review.result import Review
from paribus.questions.shortcuts.result import Shortcuts
from paribus.streaming.partitions import gathered, with_groups
from paribus.streaming.streamable import Streamable
from paribus.study.result import Result

_KINDS = {
    kind._kind: kind
    for kind in (
        *(Findings, Recourse, Reasons, CheckReport, Comparison, Review),
        *(Attributions, Audit, Axioms, Twin, Shortcuts),
    )
}


@isolated
def load(path: FilePath) -> Any:
    """Read a saved result, or the folder of a streamed one.

    Parameters
    ----------
    path : str or path
        A .json, .parquet or .csv file that a result's `save` wrote, or a folder from ``--save``.
        One from an earlier release is brought up to date as it is read, and is left as it is.

    Returns
    -------
    Findings, Recourse, Reasons, CheckReport, Comparison, Review, Audit or another result
        The result that was saved. It holds everything but the model.

    Raises
    ------
    InputError
        If the file is missing, damaged, or from a newer release.

    Examples
    --------
    >>> import tempfile, numpy as np, paribus
    >>> X = np.random.default_rng(0).uniform(size=(200, 2))
    >>> findings = paribus.probe(lambda X: X[:, 0] - X[:, 1], X)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     findings.save(f"{folder}/findings.json")
    ...     loaded = paribus.load(f"{folder}/findings.json")
    >>> loaded.to_frame().equals(findings.to_frame())
    True
    """
    place = Path(path)
    if (place / files.INDEX).is_file():
        place /= files.INDEX
    if not place.is_dir():
        found = saved.read(place)
        if files.FOLDERS in found.provenance:
            return _streamed_review(place, found)
        return _class_of(found.kind, place)(found.tables, found.provenance)
    kind, parts, provenance = gathered(place)
    streamed = _class_of(kind, place)
    if not issubclass(streamed, Streamable):
        raise InputError(f"{path} is not a folder of results. Name another.")
    return with_groups(streamed._joined(parts, provenance), parts)


def _streamed_review(index: Path, found: saved.Saved) -> Review:
    parts = {verb: load(each) for verb, each in files.folders_of(index, found.provenance).items()}
    sampled = [verb for verb in files.ON_A_SAMPLE if verb in found.provenance["results"]]
    parts |= {verb: Review(found.tables, found.provenance)._stored_result(verb) for verb in sampled}
    provenance = {key: each for key, each in found.provenance.items() if key != files.FOLDERS}
    return Review._of(parts, provenance)


def _class_of(kind: str, path: Path) -> type[Result]:
    if kind not in _KINDS:
        raise InputError(f"{path} holds a result of the kind {kind!r}. Upgrade Paribus.")
    return _KINDS[kind]
