"""A page as HTML that needs no network and no scripts."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import jinja2
import pandas as pd
from markupsafe import Markup

from paribus.report.listings import fitted
from paribus.report.page import Page, Picture
from paribus.report.text import cell, printable

MOST_LINES = 1_000
_LONGEST_WORD, _LONGEST_ON_A_PHONE = 30, 18
"""In a table's cell, a word of up to so many characters is never broken."""


def _breaking(text: str) -> str:
    """The class of a cell whose words may have to break."""
    longest = max(map(len, text.split()), default=0)
    if longest > _LONGEST_WORD:
        return "long"
    return "name" if longest > _LONGEST_ON_A_PHONE else ""


def _width(frame: pd.DataFrame) -> int:
    """In characters, with no cell on two lines."""
    columns = frame.head(MOST_LINES).items()
    return sum(max(len(cell(each)) for each in [name, *cells]) for name, cells in columns)


def _panels(picture: Picture, for_a_phone_too: bool) -> Markup:
    from paribus.report.fitting import panels

    drawn = picture.draw()
    return Markup(panels(drawn if isinstance(drawn, Sequence) else [drawn], for_a_phone_too))


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("paribus.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters: dict[str, Any] = {"cell": cell, "text": printable, "panels": _panels}
    templates.filters.update(filters, breaking=_breaking, width=_width)
    return templates


def _rendered(template: str, page: Page, is_file: bool) -> str:
    listings = fitted({at: each.listing for at, each in enumerate(page.sections) if each.listing})
    places: dict[str, int] = {}
    for at, section in sorted(enumerate(page.sections), key=lambda pair: pair[1].is_part):
        places.setdefault(section.title, at)  # A chapter comes before a part of the same title.
    shared = {"numbers": page.numbers, "places": places, "most": MOST_LINES, "is_file": is_file}
    return _templates().get_template(template).render(page=page, listings=listings, **shared)


def document(page: Page) -> str:
    return _rendered("document.html", page, is_file=True)


def fragment(page: Page) -> str:
    """For a notebook, which has styles of its own, and no room for a list of all rows."""
    return _rendered("notebook.html", page.without_listings(), is_file=False)
