"""The plain data behind the figure of a broken rule."""

from paribus.data.changes import UNCHANGED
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
        start, end = (own[0] if each == UNCHANGED else each for each in witness.values)
        return Response(*words, x, y, *own, (start, end))
    table = curve.batch.table
    levels = table.labels(axis, x) if axis.change else table.cells(axis.column, x)
    labels = [position(plain(each)) for each in levels]
    return Response(*words, x, y, 0, y[0], labels=labels)
