"""Choosing the exact engine for each axis, or giving the reason why there is none."""

from dataclasses import dataclass, field

from paribus.core import paths
from paribus.core.errors import NotExactError
from paribus.core.forest import Forest
from paribus.core.neighbourhoods import Neighbourhoods
from paribus.core.network import Network
from paribus.core.output import Oracle
from paribus.core.reading import Reading
from paribus.core.table import Axis, Table
from paribus.engines.curves import Engine
from paribus.engines.networks import Course, NetworkEngine, course_of
from paribus.engines.pullback import Pullback, Route
from paribus.engines.queries import StairEngine
from paribus.engines.trees import TreeEngine


@dataclass
class Choice:
    """`engine` answers the `axes`, by position. `reasons` says why others have to be asked."""

    engine: Engine | None = None
    axes: list[int] = field(default_factory=list)
    reasons: dict[int, str] = field(default_factory=dict)


def choose(reading: Reading, oracle: Oracle, table: Table, hood: Neighbourhoods) -> Choice:
    structure, pullback, choice = reading.structure, Pullback(reading, table), Choice()
    routes: list[Route] = []
    courses: list[Course | None] = []
    for at, axis in enumerate(hood.axes):
        try:
            if axis.ordered and axis.path:
                _require_straight(reading, table, axis)
                courses.append(None)
            elif axis.ordered:
                route = pullback.route(hood, at)
                if isinstance(structure, Network):
                    courses.append(course_of(pullback, route, structure.widths[0]))
                routes.append(route)
        except NotExactError as error:
            choice.reasons[at] = str(error)
        else:
            choice.axes += [at] * axis.ordered
    if not choice.axes:
        return choice
    if isinstance(structure, Forest):
        choice.engine = TreeEngine(structure, pullback, routes, oracle.output)
    elif isinstance(structure, Network):
        choice.engine = NetworkEngine(structure, pullback, courses, oracle.output)
    else:
        choice.engine = StairEngine(oracle, [pullback.all_cuts(each, structure) for each in routes])
    return choice


def _require_straight(reading: Reading, table: Table, axis: Axis) -> None:
    if not isinstance(reading.structure, Network) or reading.inputs is not None:
        raise NotExactError("a path is followed exactly only through a network with no pipeline")
    if table.rows.data.dtype.kind != "f" or isinstance(axis.path, paths.Noise):
        raise NotExactError("the pixels are whole numbers, which round and saturate along a path")
