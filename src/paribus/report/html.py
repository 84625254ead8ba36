"""A page as HTML that needs no network and no scripts."""

from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup

from paribus.report.page import Page, Picture
from paribus.report.text import cell, printable

MOST_LINES = 200


def _svg(picture: Picture) -> Markup:
    from paribus.report.canvas import as_svg

    return Markup(as_svg(picture.draw()))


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


def document(page: Page) -> str:
    return _templates().get_template("document.html").render(page=page, most=MOST_LINES)


def fragment(page: Page) -> str:
    """For a notebook, which has styles of its own."""
    return _templates().get_template("content.html").render(page=page, most=MOST_LINES)
