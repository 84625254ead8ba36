"""Ask a trained model what it does when one thing changes, and all else stays equal."""

import importlib
from typing import TYPE_CHECKING, Any

from paribus.core.version import __version__

_HOMES = {
    "attribution.attribute": ("attribute", "Attributions"),
    "attribution.audit": ("audit",),
    "attribution.axioms": ("axioms", "Axioms"),
    "attribution.forge": ("forge",),
    "attribution.scorecard": ("Audit",),
    "attribution.tasks": ("Task",),
    "attribution.twin": ("Twin",),
    "core.errors": ("ParibusError", "ParibusWarning", "InputError", "ModelError", "NotExactError"),
    "core.model": ("Model",),
    "core.paths": ("Patch", "Overlay", "Noise", "tiles"),
    "core.schema": ("Schema", "Feature"),
    "engines.queries": ("Queries",),
    "experiments.credit": ("credit_data",),
    "experiments.theorem": ("theorem",),
    "loading": ("load",),
    "questions.check": ("check",),
    "questions.findings": ("Findings",),
    "questions.options": ("Recourse",),
    "questions.probe": ("probe",),
    "questions.recourse": ("recourse", "Above", "Below"),
    "questions.rules": ("Rule",),
    "questions.verdicts": ("CheckError", "CheckReport"),
    "questions.witness": ("Witness",),
}
"""Each name is imported on first use, so that `paribus --help` does not wait for numpy."""

if TYPE_CHECKING:
    from paribus.attribution.attribute import Attributions, attribute
    from paribus.attribution.audit.result import Audit
    from paribus.attribution.audit.tasks import Task
    from paribus.attribution.audit.verb import audit
    from paribus.attribution.axioms import Axioms, axioms
    from paribus.attribution.forge.result import Twin
    from paribus.attribution.forge.verb import forge
    from paribus.core.errors import (
        InputError,
        ModelError,
        NotExactError,
        ParibusError,
        ParibusWarning,
    )
    from paribus.data.paths import Noise, Overlay, Patch, tiles
    from paribus.data.schema import Feature, Schema
    from paribus.engines.queries import Queries
    from paribus.experiments.credit import credit_data
    from paribus.experiments.theorem import theorem
    from paribus.ir.adapter import Model
    from paribus.loading import load
    from paribus.questions.check.result import CheckError, CheckReport
    from paribus.questions.check.rules import Rule
    from paribus.questions.check.verb import check
    from paribus.questions.probe.result import Findings
    from paribus.questions.probe.verb import probe
    from paribus.questions.recourse.result import Recourse
    from paribus.questions.recourse.verb import Above, Below, recourse
    from paribus.study.witness import Witness


__all__ = [
    "Above",
    "Attributions",
    "Audit",
    "Axioms",
    "Below",
    "CheckError",
    "CheckReport",
    "Feature",
    "Findings",
    "InputError",
    "Model",
    "ModelError",
    "Noise",
    "NotExactError",
    "Overlay",
    "ParibusError",
    "ParibusWarning",
    "Patch",
    "Queries",
    "Recourse",
    "Rule",
    "Schema",
    "Task",
    "Twin",
    "Witness",
    "__version__",
    "attribute",
    "audit",
    "axioms",
    "check",
    "credit_data",
    "forge",
    "load",
    "probe",
    "recourse",
    "theorem",
    "tiles",
]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"paribus.{home}"), name)
    raise AttributeError(f"module 'paribus' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
