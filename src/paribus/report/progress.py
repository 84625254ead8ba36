"""Progress bars, on standard error."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def track(items: Iterable[T], total: int, what: str, shown: bool) -> Iterator[T]:
    if not shown:
        yield from items
        return
    from rich import progress
    from rich.console import Console
    from rich.markup import escape

    from paribus.report.text import printable

    console = Console(stderr=True)
    if console.is_terminal:
        label = escape(printable(what))
        yield from progress.track(items, label, total, console=console, transient=True)
        return
    # A log gets one plain line per tenth of the work.
    for done, item in enumerate(items, 1):
        yield item
        if 10 * done // total > 10 * (done - 1) // total:
            console.out(f"{printable(what)}: {done:,} of {total:,}", highlight=False)
