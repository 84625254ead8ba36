"""One plain description of a result, which feeds both the terminal and the HTML page."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from paribus.core.arrays import Array
from paribus.report.text import number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

INFERRED_FROM_X = "The schema was inferred from X."


@dataclass(frozen=True)
class Picture:
    draw: Callable[[], "Figure"]
    caption: str


@dataclass(frozen=True)
class Section:
    title: str
    paragraphs: Sequence[str] = ()
    table: pd.DataFrame | None = None
    pictures: Sequence[Picture] = ()
    facts: Mapping[str, str] = dataclasses.field(default_factory=dict)


@dataclass(frozen=True)
class Page:
    """`lead` is the findings, in plain sentences."""

    title: str
    lead: Sequence[str]
    sections: Sequence[Section] = ()

    def then(self, *sections: Section) -> "Page":
        return dataclasses.replace(self, sections=[*self.sections, *sections])


@dataclass(frozen=True)
class Response:
    """A curve through a row's own point. `labels` name the points of a category."""

    title: str
    feature: str
    output: str
    x: Array
    y: Array
    value: float
    prediction: float
    band: tuple[float, float] | None = None
    labels: Sequence[str] = ()


def provenance_section(provenance: Mapping[str, Any]) -> Section:
    settings = provenance["settings"].items()
    plain = [
        f"{key} {_setting(value)}"
        for key, value in settings
        if isinstance(value, str | int | float)
    ]
    plain += [f"{key} {value}" for key, value in settings if isinstance(value, dict) and value]
    facts = {
        "Model": provenance["model"],
        "Output": provenance["output"],
        "Rows": f"{provenance['rows']:,}",
        "Settings": ", ".join(plain),
        "Seed": str(provenance["seed"]),
        "Model hash": provenance["model_hash"],
        "Data hash": provenance["data_hash"],
        "Versions": ", ".join(f"{name} {at}" for name, at in provenance["versions"].items()),
    }
    return Section(
        "How this was made", provenance["notes"], facts={k: v for k, v in facts.items() if v}
    )


def _setting(value: str | float) -> str:
    return number(value) if isinstance(value, float) else str(value)
