"""One row's curve along one feature, computed anew when it is asked for."""

import pandas as pd

from paribus.core.errors import InputError
from paribus.data.neighbourhoods import FeatureLike, position_of
from paribus.engines.lines.curves import Curves
from paribus.study import cells
from paribus.study.solver import LineSolver
from paribus.study.witness import corners


def curve_of(solver: LineSolver, row: int, feature: FeatureLike) -> Curves:
    at = position_of(feature, [axis.name for axis in solver.neighbourhoods.axes])
    curve = solver.curve(cells.local_row(row, solver.study.table.positions), at)
    if curve is None:
        raise InputError(
            f"Row {row} has no value for {feature!r}, so nothing is near it. Choose another."
        )
    return curve


def curve_frame(solver: LineSolver, row: int, feature: FeatureLike) -> pd.DataFrame:
    curve = curve_of(solver, row, feature)
    axis, (x, y) = solver.neighbourhoods.axes[curve.axis[0]], corners(curve)
    value, level = cells.values_and_levels(solver.study.table, [axis], x[:, None])
    return pd.DataFrame({"value": value, "level": level, "prediction": y})
