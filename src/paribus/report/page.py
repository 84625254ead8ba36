"""One plain description of a result, which feeds both the terminal and the HTML page."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from paribus.core.arrays import Array
from paribus.report.labels import label_of
from paribus.report.text import number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

INFERRED_FROM_X = "The schema was inferred from X."


@dataclass(frozen=True)
class Picture:
    """Several figures stand side by side as far as the screen allows."""

    draw: Callable[[], "Figure | Sequence[Figure]"]
    caption: str


@dataclass(frozen=True)
class Outcome:
    """A sentence with a status, such as "failed", before it. A "note" shows none.

    `evidence` has the titles of sections. Those that the page has are linked.
    """

    status: str
    text: str
    evidence: tuple[str, ...] = ()

    def __str__(self) -> str:
        return self.text if self.status == "note" else f"{self.status.upper()}: {self.text}"


@dataclass(frozen=True)
class Form:
    """One way to write an entry for each row, and what a reader needs to understand it.

    An entry is one line, or a list of lines.
    """

    guide: str
    lines: Callable[[], Iterable[str | list[str]]]


@dataclass(frozen=True)
class Listing:
    """A line for each of `total` rows, in the first of the `forms` that a page has room for."""

    total: int
    forms: Sequence[Form]


@dataclass(frozen=True)
class Section:
    """One that `is_part` belongs to the last one before it that is not.

    The `table` shows its column "feature" by the labels that are in force.
    """

    title: str
    paragraphs: Sequence[str | Outcome] = ()
    table: pd.DataFrame | None = None
    pictures: Sequence[Picture] = ()
    facts: Mapping[str, str] = dataclasses.field(default_factory=dict)
    listing: Listing | None = None
    is_part: bool = False

    def __post_init__(self) -> None:
        if self.table is not None and "feature" in self.table:
            labels = np.fromiter(map(label_of, self.table["feature"]), object, len(self.table))
            vars(self)["table"] = self.table.assign(feature=pd.Series(labels, self.table.index))


@dataclass(frozen=True)
class Page:
    """`lead` answers the title, in plain sentences. A document of several chapters also has a
    `byline`, and `findings` that lead into them."""

    title: str
    lead: Sequence[str | Outcome]
    sections: Sequence[Section] = ()
    byline: str = ""
    findings: Sequence[Outcome] = ()

    @property
    def numbers(self) -> list[str]:
        """Of its sections, such as "2" and "2.1". A page without chapters has none."""
        if not any(each.is_part for each in self.sections):
            return [""] * len(self.sections)
        numbers, chapter, part = [], 0, 0
        for each in self.sections:
            if each.title:
                chapter, part = (chapter, part + 1) if each.is_part else (chapter + 1, 0)
            number = f"{chapter}.{part}" if part else str(chapter)
            numbers.append(number if each.title else "")
        return numbers

    def without_listings(self) -> "Page":
        kept = [each for each in self.sections if not each.listing]
        return dataclasses.replace(self, sections=kept)

    def then(self, *sections: Section) -> "Page":
        return dataclasses.replace(self, sections=[*self.sections, *sections])

    def as_chapter(self, title: str) -> list[Section]:
        """For a document that holds several pages."""
        parts = (dataclasses.replace(each, is_part=True) for each in self.sections)
        return [Section(title, self.lead), *parts]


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


@dataclass(frozen=True)
class ClassMap:
    """How much a class rests on each pixel or step, on a scale up to `top`. `box` is the top,
    bottom, left and right of its best place, and `names` are a sequence's channels.

    Without a box, `names` are words, and `values` has the gain and the loss of each.
    """

    title: str
    values: Array
    names: Sequence[str] = ()
    box: tuple[int, ...] | None = None
    top: float = 1.0


def provenance_section(provenance: Mapping[str, Any]) -> Section:
    settings = provenance["settings"].items()
    plain = [
        f"{key} {_setting(value)}"
        for key, value in settings
        if isinstance(value, str | int | float)
    ]
    plain += [f"{key} {value}" for key, value in settings if isinstance(value, dict) and value]
    hashed = "Hash of the data file" if provenance.get("streamed") else "Hash of the rows in memory"
    facts = {
        "Model": provenance["model"],
        "Policy": " ".join(provenance.get("policy", ())),
        "Output": provenance["output"],
        "Rows": f"{provenance['rows']:,}",
        "Settings": ", ".join(plain),
        "Seed": str(provenance["seed"]),
        "Model hash": provenance["model_hash"],
        hashed: provenance["data_hash"],
        "Versions": ", ".join(f"{name} {at}" for name, at in provenance["versions"].items()),
    }
    return Section(
        "How this was made", provenance["notes"], facts={k: v for k, v in facts.items() if v}
    )


def _setting(value: str | float) -> str:
    return number(value) if isinstance(value, float) else str(value)
