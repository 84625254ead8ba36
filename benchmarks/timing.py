"""Timing calls, and printing the tables."""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

_ENOUGH = 10.0


def seconds(call: Callable[[], Any]) -> float:
    """The best of up to five runs, which stop once they have taken ten seconds."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < _ENOUGH:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def table(title: str, header: Sequence[str], lines: Iterable[Sequence[Any]]) -> None:
    print(f"\n**{title}**\n")
    for line in (header, ["---"] * len(header), *lines):
        print("|", " | ".join(map(str, line)), "|", flush=True)


def met(target: str, is_met: bool) -> str:
    return target if is_met else f"{target}: **missed**"


class Peer(NamedTuple):
    """A slow peer whose time is proportional to the rows gets only the first `rows`."""

    name: str
    call: Callable[[Any], Any]
    rows: int | None = None
    target: float | None = None


def in_turns(calls: Sequence[Callable[[], Any]]) -> list[float]:
    """The best time of each, from up to nine rounds, so that a slow spell of the machine hits all.

    A call drops out once it has taken twenty seconds.
    """
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(9):
        for call, own in zip(calls, times, strict=True):
            if sum(own) < 2 * _ENOUGH:
                start = time.perf_counter()
                call()
                own.append(time.perf_counter() - start)
    return [min(own) for own in times]


def compare(title: str, X: Any, ours: Callable[[Any], Any], peers: Sequence[Peer]) -> None:
    everyone, lines = [Peer("Paribus", ours), *peers], []
    parts = [X[: peer.rows] for peer in everyone]
    for peer, rows in zip(everyone, parts, strict=True):
        peer.call(rows[: min(200, len(rows) // 2)])  # Imports and compilation are not timed.
    times = in_turns([partial(peer.call, rows) for peer, rows in zip(everyone, parts, strict=True)])
    for peer, rows, taken in zip(everyone, parts, times, strict=True):
        each, own = taken / len(rows), times[0] / len(X)
        target = met(f"{peer.target:.3g}", each / own >= peer.target) if peer.target else ""
        ratio = f"{each / own:,.{0 if each > 20 * own else 2}f}"
        lines.append((peer.name, f"{len(rows):,}", f"{each * 1e6:,.1f}", ratio, target))
    table(title, ("Method", "Rows", "µs per row", "Times Paribus", "Target"), lines)
