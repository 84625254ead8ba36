"""Asking the model at the points where its own rounding decides, which a link marks with NaN."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from paribus.engines.lines.curves import Batch, Curves, Engine, Interpolation
from paribus.engines.lines.queries import BatchPredictor
from paribus.ir.output import Oracle


@dataclass(frozen=True)
class Settled:
    """For an engine of steps, on each of which the model gives one answer."""

    engine: Engine
    oracle: Oracle

    def curves(self, batch: Batch) -> Iterator[Curves]:
        return (settled(curves, self.oracle) for curves in self.engine.curves(batch))


def settled(curves: Curves, oracle: Oracle) -> Curves:
    if not len(points := np.flatnonzero(np.isnan(curves.y))):
        return curves
    curve = np.searchsorted(curves.starts, points, side="right") - 1
    predictor, y = BatchPredictor(oracle, curves.batch), curves.y.copy()
    for at in np.unique(curves.axis[curve]):
        on, axis = curves.axis[curve] == at, curves.batch.neighbourhoods.axes[at]
        x = curves.x[points[on]]
        is_knot = curves.form in (Interpolation.LINES, Interpolation.BOUNDED)
        x = axis.lattice.nearest(x) if is_knot else x
        y[points[on]] = predictor(curves.row[curve[on]], axis, x)
    return replace(curves, y=y)
