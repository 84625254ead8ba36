"""The result of `shortcuts`."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from paribus.data.places import places_of
from paribus.questions.shortcuts import pages
from paribus.report.page import Page
from paribus.study.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Shortcuts(Result):
    """What `shortcuts` returns: a line for each class and each of its best places.

    The places are picked on one half of the inputs, and measured on the other. The strongest come
    first, by `gained` plus half of `lost`.

    Notes
    -----
    The columns of `to_frame()`:

    - `label`: the class, as the model gives it.
    - `place`: a `Place`, which is its own name, and a feature for `probe` or a `Rule`.
    - `lost`: the share of the class's inputs that lose it, when the place is taken from other
      inputs or the word is deleted.
    - `gained`: the share of other inputs that get the class, when the place is pasted in.
    - `lost_low`, `lost_high`, `gained_low`, `gained_high`: 95% intervals. Each kind holds for all
      lines at once, and so for the first.
    - `members`, `others`: how many inputs of the class, and of others, it was measured on.
    - `verdict`: "suspect" if `gained` is shown to be over a half, and else "needed" if `lost` is.
      Otherwise it is "weak" if `gained` is shown to be under a half, or "unclear". Whether a place
      is a flaw, or a real sign of its class, is for you to judge.

    Examples
    --------
    >>> import paribus
    >>> model = paribus.Model(lambda texts: ["!" in text for text in texts], "probabilities")
    >>> found = paribus.shortcuts(model, ["Buy it!", "Call me."] * 30)
    >>> found.to_frame()[["label", "place", "gained", "verdict"]].head(1)
       label place  gained  verdict
    0      1     !     1.0  suspect
    """

    _kind = "shortcuts"

    def to_frame(self) -> pd.DataFrame:
        """The result as a table.

        Returns
        -------
        DataFrame
            A copy, with the lines and columns that the class describes.

        Examples
        --------
        >>> import paribus
        >>> model = paribus.Model(lambda texts: ["!" in text for text in texts], "probabilities")
        >>> place = paribus.shortcuts(model, ["Buy it!", "Call me."] * 30).to_frame()["place"][0]
        >>> paribus.probe(model, ["Hello."], features=place).witness(0, place).inputs
        ['Hello.', 'Hello. !']
        """
        places = np.fromiter(places_of(self._tables, self._settings), dtype=object)
        return super().to_frame().assign(place=pd.Series(places, dtype=object))

    def plot(self) -> "Figure":
        """Draw each class's map: how much it rests on each place, or word.

        Returns
        -------
        matplotlib.figure.Figure
            A new figure, which pyplot does not hold.

        Examples
        --------
        >>> import paribus
        >>> model = paribus.Model(lambda texts: ["!" in text for text in texts], "probabilities")
        >>> paribus.shortcuts(model, ["Buy it!", "Call me."] * 30).plot().savefig("words.png")
        """
        from paribus.report import places

        return places.maps(pages.maps_of(self._tables, self._settings))

    def _page(self, full: bool) -> Page:
        return pages.page(self._tables, self._provenance, full)
