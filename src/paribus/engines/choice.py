"""Choosing the exact engine for each axis, or giving the reason why there is none."""

from dataclasses import dataclass, field

from paribus.core.errors import NotExactError
from paribus.data import paths
from paribus.data.neighbourhoods import Neighbourhoods
from paribus.data.table import Axis, Table
from paribus.engines.curves import Engine
from paribus.engines.networks.engine import InputPath, NetworkEngine, input_path_of
from paribus.engines.pullback import ColumnMapping, Pullback
from paribus.engines.queries import StepQueryEngine
from paribus.engines.trees.engine import TreeEngine
from paribus.ir.forest import Forest
from paribus.ir.network import Network
from paribus.ir.output import Oracle
from paribus.ir.parsed import ParsedModel


@dataclass
class EngineChoice:
    """`engine` answers the `axes`, by position. `reasons` says why others have to be asked."""

    engine: Engine | None = None
    axes: list[int] = field(default_factory=list)
    reasons: dict[int, str] = field(default_factory=dict)


def choose_engine(
    parsed: ParsedModel, oracle: Oracle, table: Table, neighbourhoods: Neighbourhoods
) -> EngineChoice:
    structure, pullback, choice = parsed.structure, Pullback(parsed, table), EngineChoice()
    routes: list[ColumnMapping] = []
    input_paths: list[InputPath | None] = []
    for at, axis in enumerate(neighbourhoods.axes):
        try:
            if axis.ordered and axis.path:
                _require_straight(parsed, table, axis)
                input_paths.append(None)
            elif axis.ordered:
                mapping = pullback.mapping(neighbourhoods, at)
                if isinstance(structure, Network):
                    input_paths.append(input_path_of(pullback, mapping, structure.widths[0]))
                routes.append(mapping)
        except NotExactError as error:
            choice.reasons[at] = str(error)
        else:
            choice.axes += [at] * axis.ordered
    if not choice.axes:
        return choice
    if isinstance(structure, Forest):
        choice.engine = TreeEngine(structure, pullback, routes, oracle.output)
    elif isinstance(structure, Network):
        choice.engine = NetworkEngine(structure, pullback, input_paths, oracle.output)
    else:
        choice.engine = StepQueryEngine(
            oracle, [pullback.all_cuts(each, structure) for each in routes]
        )
    return choice


def _require_straight(parsed: ParsedModel, table: Table, axis: Axis) -> None:
    if not isinstance(parsed.structure, Network) or parsed.inputs is not None:
        raise NotExactError("a path is followed exactly only through a network with no pipeline")
    if table.rows.data.dtype.kind != "f" or isinstance(axis.path, paths.Noise):
        raise NotExactError("the pixels are whole numbers, which round and saturate along a path")
