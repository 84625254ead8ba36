"""A page as HTML that needs no network and no scripts."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup

from paribus.report.listings import fitted
from paribus.report.page import Page, Picture
from paribus.report.text import cell, printable

MOST_LINES = 1_000


def _svg(picture: Picture) -> Markup:
    from paribus.report.canvas import for_a_page

    drawn = picture.draw()
    return Markup("".join(map(for_a_page, drawn if isinstance(drawn, Sequence) else [drawn])))


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("paribus.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters: dict[str, Any] = {"cell": cell, "text": printable, "svg": _svg}
    templates.filters.update(filters)
    return templates


def _rendered(template: str, page: Page) -> str:
    listings = fitted({at: each.listing for at, each in enumerate(page.sections) if each.listing})
    return _templates().get_template(template).render(page=page, listings=listings, most=MOST_LINES)


def document(page: Page) -> str:
    return _rendered("document.html", page)


def fragment(page: Page) -> str:
    """For a notebook, which has styles of its own."""
    return _rendered("content.html", page)
