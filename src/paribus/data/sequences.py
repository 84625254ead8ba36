"""Sequences of shape (rows, time, channels): how a user says so, and the windows in them."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array
from paribus.core.errors import InputError, count, listing, unknown
from paribus.core.pickling import public
from paribus.data.paths import Patch

_WINDOW = re.compile(r"(?P<channel>.*?)\s*\[\s*(?P<start>-?\d+)?\s*:\s*(?P<stop>-?\d+)?\s*\]")


@public
@dataclass(frozen=True, eq=False)
class Sequences:
    """Says that an array holds sequences, and names their channels. Pass it as `X`.

    A feature is then a channel, as "pulse", or a window of one, as "pulse[0:6]". "[-6:]" is the
    last six steps of all channels. Its values shift together, each on its own channel's scale.

    Parameters
    ----------
    data : array or tensor
        Of shape (rows, time, channels). The model gets it as it is.
    channels : sequence of str, optional
        A name for each channel. By default "channel 0", "channel 1" and so on.

    Examples
    --------
    >>> import numpy as np, paribus
    >>> X = paribus.Sequences(np.random.default_rng(0).random((9, 12, 2)), ["pulse", "fever"])
    >>> findings = paribus.probe(lambda X: X[:, -1, 1], X, features=["fever[:6]", "fever[6:]"])
    >>> findings.summary()[["feature", "flat"]]
         feature  flat
    0  fever[:6]     9
    1  fever[6:]     0
    """

    data: TableLike
    channels: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if not hasattr(self.data, "shape"):
            raise InputError(
                f"The sequences are a {type(self.data).__name__}. Give one array or tensor, with "
                "all of them padded to one length."
            )
        if len(shape := tuple(self.data.shape)) != 3:
            raise InputError(
                f"The sequences have shape {shape}. Give (rows, time, channels), and for one "
                "channel X[:, :, None]."
            )
        given = numbered(shape[2]) if self.channels is None else self.channels
        names = (given,) if isinstance(given, str) else tuple(map(str, given))
        if not len(set(names)) == len(names) == shape[2]:
            raise InputError(
                f"The sequences have {shape[2]} channels on their last axis, and the names are "
                f"{listing(names)}. Give each channel one name of its own."
            )
        object.__setattr__(self, "channels", names)

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, rows: slice | Sequence[int] | Array) -> "Sequences":
        """Some of the rows, with the same channels."""
        return Sequences(self.data[rows], self.channels)

    def windows(self, size: int) -> list[str]:
        """Windows that cover each channel.

        Parameters
        ----------
        size : int
            The steps in each. The last may have fewer.

        Returns
        -------
        list of str
            Pass them as `features`.

        Examples
        --------
        >>> import numpy as np, paribus
        >>> paribus.Sequences(np.zeros((1, 10, 1)), ["pulse"]).windows(6)
        ['pulse[0:6]', 'pulse[6:10]']
        """
        return windows(self.channels or (), self.data.shape[1], count("size", size))


def numbered(channels: int) -> tuple[str, ...]:
    return tuple(f"channel {at}" for at in range(channels))


def windows(channels: Sequence[str], steps: int, size: float) -> list[str]:
    starts = range(0, steps, size := math.ceil(size))
    return [f"{name}[{at}:{min(at + size, steps)}]" for name in channels for at in starts]


def window(feature: object, channels: Sequence[str], steps: int) -> Patch:
    """From a channel's name or position, with or without a slice of the steps."""
    name = channels[feature] if feature in range(len(channels)) else str(feature)  # type: ignore[call-overload]
    found = None if name in channels else _WINDOW.fullmatch(name)
    channel = found["channel"] if found else name
    if channel not in channels and name.partition("[")[0] in channels:
        raise InputError(f"{name!r} is no window. Write a slice, such as [3:4] for one step.")
    if channel not in channels and (channel or not found):
        raise unknown("channel", channel, channels)
    ends = [found[end] and int(found[end]) for end in ("start", "stop")] if found else [None, None]
    mask = np.zeros((steps, len(channels)), dtype=bool)
    mask[slice(*ends), channels.index(channel) if channel else slice(None)] = True
    if not mask.any() or any(abs(end or 0) > steps for end in ends):
        raise InputError(f"The window {name!r} is not within {steps} steps. Count them from 0.")
    return Patch(name, mask)
