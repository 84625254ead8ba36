"""Fitting a line for every row on a page, so that the browser's own search finds any of them."""

import html
from collections.abc import Mapping
from typing import NamedTuple

from markupsafe import Markup

from paribus.report.page import Form, Listing
from paribus.report.text import counted, printable

ROOM = 8_500_000
"""The bytes that all the listings of one page may take."""
_PRINTED, _PARAGRAPHS, _BLOCK = 40, 20_000, 200


class Listed(NamedTuple):
    guide: str
    html: Markup
    shown: int
    is_long: bool


def fitted(listings: Mapping[int, Listing]) -> dict[int, Listed]:
    """Each gets the room for its briefest form first. What is left goes to fuller ones."""
    room, chosen = ROOM, {}
    for left, (at, listing) in enumerate(sorted(listings.items(), key=lambda pair: pair[1].total)):
        share = room if left == len(listings) - 1 else room * 2 // 3
        chosen[at] = listing.forms[-1], _lines(listing.forms[-1], share)
        room -= _size(chosen[at][1])
    for at, listing in listings.items():
        held = chosen[at][1]
        for form in listing.forms[:-1]:
            if len(lines := _lines(form, room + _size(held))) == len(held):
                room, chosen[at] = room + _size(held) - _size(lines), (form, lines)
                break
    return {at: _listed(*chosen[at], each.total) for at, each in listings.items()}


def _size(lines: list[bytes]) -> int:
    return sum(map(len, lines)) + len(lines) + 6 * min(len(lines), _PARAGRAPHS)


def _lines(form: Form, room: int) -> list[bytes]:
    lines: list[bytes] = []
    for entry in form.lines():
        texts = [entry] if isinstance(entry, str) else entry
        line = "<br>".join(html.escape(printable(text), quote=False) for text in texts).encode()
        if (room := room - len(line) - 1 - 6 * (len(lines) < _PARAGRAPHS)) < 0:
            break
        lines.append(line)
    return lines


def _listed(form: Form, lines: list[bytes], total: int) -> Listed:
    """A browser lays out very many lines faster as blocks of text than as paragraphs."""
    guide = f"{form.guide} Use the browser's search to find an id."
    if len(lines) < total:
        guide += (
            f" This list has the first {len(lines):,}, and leaves out "
            f"{counted(total - len(lines), 'row')}. A saved result has them all: open it with "
            "paribus.load."
        )
    size, tag = (1, b"p") if len(lines) <= _PARAGRAPHS else (_BLOCK, b"div")
    blocks = (b"\n".join(lines[at : at + size]) for at in range(0, len(lines), size))
    body = b"\n".join(b"<%b>%b</%b>" % (tag, block, tag) for block in blocks)
    return Listed(guide, Markup(body.decode()), len(lines), len(lines) > _PRINTED)
