"""Example curves: in a saved result, and on a page."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from paribus.report.page import Picture, Response

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def stored(curves: Sequence[Response]) -> pd.DataFrame:
    """As a table that a saved result can hold, with one line for each curve."""
    lines = [vars(each) | {"x": each.x.tolist(), "y": each.y.tolist()} for each in curves]
    names = [field.name for field in dataclasses.fields(Response)]
    return pd.DataFrame(lines, columns=names, dtype=object)


def restored(table: pd.DataFrame | None) -> list[Response]:
    """Release 0.1 saved no curves."""
    names = [field.name for field in dataclasses.fields(Response)]
    return [
        Response(**line | {"x": np.array(line["x"], float), "y": np.array(line["y"], float)})
        for line in ([] if table is None else table[names].to_dict("records"))
    ]


def curves_picture(curves: Sequence[Response], caption: str) -> list[Picture]:
    """Nothing if there are no curves. matplotlib loads only when a page is written."""

    def draw() -> list["Figure"]:
        from paribus.report.charts import response

        return list(map(response, curves))

    return [Picture(draw, caption)] if curves else []
