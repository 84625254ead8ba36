"""The plain data behind the figure of a broken rule."""

from paribus.data.columns import plain
from paribus.engines.lines.curves import Curves
from paribus.report.page import Response
from paribus.report.text import position
from paribus.study.witness import Witness, corners


def violation_curve(curve: Curves, witness: Witness, rule: str) -> Response:
    """The curve on which a rule is broken worst, with its witness's stretch as the band."""
    axis, (x, y) = curve.batch.neighbourhoods.axes[curve.axis[0]], corners(curve)
    words = f"{rule} (row {witness.row})", str(axis.name), witness.output
    if axis.ordered:
        own = curve.value[0], curve.batch.predictions[curve.row[0]]
        return Response(*words, x, y, *own, witness.values)
    labels = [position(plain(each)) for each in curve.batch.table.cells(axis.column, x)]
    return Response(*words, x, y, 0, y[0], labels=labels)
