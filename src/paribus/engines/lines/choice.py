"""Choosing the engine for each axis, or giving the reason why there is none."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from paribus.core.errors import NotExactError
from paribus.data import paths
from paribus.data.neighbourhoods import Neighbourhoods
from paribus.data.table import Axis, Table
from paribus.engines.lines.bounds.engine import BoundsEngine, Effort
from paribus.engines.lines.composite import CompositeSteps, MemberSteps
from paribus.engines.lines.curves import Batch, Curves, Engine, Summary
from paribus.engines.lines.decisions import DecisionEngine, SmoothScore
from paribus.engines.lines.derived.route import Route, route_of
from paribus.engines.lines.derived.steps import DerivedCuts, DerivedForest
from paribus.engines.lines.gated import GatedEngine
from paribus.engines.lines.levels import LevelEngine
from paribus.engines.lines.networks.engine import InputPath, NetworkEngine, input_path_of
from paribus.engines.lines.networks.linear_steps import LinearSteps
from paribus.engines.lines.networks.with_formulas import DerivedNetwork
from paribus.engines.lines.steps import (
    ByAxis,
    Constant,
    Cuts,
    StepEngine,
    StepQueryEngine,
    StepSource,
)
from paribus.engines.lines.trees.engine import ForestSteps, ForestSummary
from paribus.engines.pullback import Pullback
from paribus.ir import links
from paribus.ir.decisions import DECISION
from paribus.ir.forest import Forest, StepFunction
from paribus.ir.network import Network
from paribus.ir.output import Oracle, Output
from paribus.ir.parsed import Composite, Dependence, ParsedModel


@dataclass
class EngineChoice:
    """`engine` answers the `axes`, by position. `reasons` says why others have to be asked.

    If the engine only bounds its answers, `curve` says why. A `summary` is a shorter way to the
    statistics of the engine's curves. Categories that have no engine in `levels` are asked in full.
    """

    engine: Engine | None = None
    axes: list[int] = field(default_factory=list)
    reasons: dict[int, str] = field(default_factory=dict)
    curve: str = ""
    summary: Summary | None = None
    levels: dict[int, LevelEngine] = field(default_factory=dict)


def choose_engine(
    parsed: ParsedModel,
    oracle: Oracle,
    table: Table,
    neighbourhoods: Neighbourhoods,
    effort: Effort | None = None,
) -> EngineChoice:
    """Without an `effort` to spend on bounds, only an exact engine will do."""
    link = parsed.links[oracle.output.scale]
    if isinstance(link, links.Gated):
        return _behind_a_gate(parsed, link, oracle, table, neighbourhoods, effort)
    if isinstance(link, links.Decision) and _is_smooth(parsed):
        score = SmoothScore(parsed, link, oracle.output.scale)
        inner = replace(parsed, links={score.scale: link.score})
        effort = effort and replace(effort, room=score.room, useless=np.inf)
        asking = Oracle(oracle.adapter, score.output)
        choice = choose_engine(inner, asking, table, neighbourhoods, effort)
        engine = choice.engine and DecisionEngine(choice.engine, score, oracle)
        return replace(choice, engine=engine)
    curve = parsed.structure.curve if isinstance(parsed.structure, Network) else ""
    if curve and effort is None:
        raise NotExactError(curve)
    is_network = isinstance(parsed.structure, Network)
    is_linear = _is_smooth(parsed) and not is_network
    kind = _Networks if is_network else LinearSteps if is_linear else _StepFunctions
    planner = kind(parsed, oracle, table, neighbourhoods)
    choice = EngineChoice(curve=curve)
    for at, axis in enumerate(neighbourhoods.axes):
        try:
            if axis.is_line:
                planner.add(at, axis)
                choice.axes.append(at)
        except NotExactError as error:
            choice.reasons[at] = str(error)
    if choice.axes and curve:
        assert isinstance(planner, _Networks)
        choice.engine = planner.engine(effort)
    elif choice.axes:
        choice.engine = engine = planner.engine()
        coded = any(neighbourhoods.axes[at].lattice.holes for at in choice.axes)
        if isinstance(engine, StepEngine) and not coded:
            choice.summary = ForestSummary.of(engine.source, engine.link, engine.output)
    return choice


def _is_smooth(parsed: ParsedModel) -> bool:
    structure = parsed.structure
    is_sloped = isinstance(structure, StepFunction) and structure.linear is not None
    return is_sloped or isinstance(structure, Network)


def _behind_a_gate(
    parsed: ParsedModel,
    link: links.Gated,
    oracle: Oracle,
    table: Table,
    neighbourhoods: Neighbourhoods,
    effort: Effort | None,
) -> EngineChoice:
    """For the axes that the gate and all members answer. Where a member's curve counts, the whole
    model's answers are that member's, so one oracle serves all."""
    assert isinstance(parsed.structure, Composite)
    gate, *members = parsed.structure.members
    scale = oracle.output.scale
    place = Oracle(oracle.adapter, Output(scale, (0,), False, 0))
    parts = [(replace(gate.model, links={scale: link.picked}), place)]
    for each in members:
        own = links.unwidened(each.model.links[each.scale])
        parts.append((replace(each.model, links={scale: own}), oracle))
    choices = [choose_engine(*each, table, neighbourhoods, effort) for each in parts]
    reasons = {at: reason for each in choices for at, reason in each.reasons.items()}
    axes = [at for at in choices[0].axes if at not in reasons]
    if not axes:
        return EngineChoice(reasons=reasons)
    if len(axes) < len(neighbourhoods.axes):
        fewer = neighbourhoods.take(slice(None), axes)
        choices = [
            choice if choice.axes == axes else choose_engine(*each, table, fewer, effort)
            for choice, each in zip(choices, parts, strict=True)
        ]
    first, *others = (each.engine for each in choices if each.engine is not None)
    is_smooth = scale != DECISION and any(map(_is_smooth, parsed.leaves))
    curve = next((each.curve for each in choices if each.curve), "")
    return EngineChoice(GatedEngine(first, others, oracle.output, is_smooth), axes, reasons, curve)


@dataclass(frozen=True)
class _Engines:
    """An engine for each group of a batch's axes."""

    parts: Sequence[tuple[list[int], Engine]]

    def curves(self, batch: Batch) -> Iterator[Curves]:
        for axes, engine in self.parts:
            for curves in engine.curves(batch.along(axes)):
                yield curves.within(batch, np.array(axes))


class _Networks:
    def __init__(
        self, parsed: ParsedModel, oracle: Oracle, table: Table, neighbourhoods: Neighbourhoods
    ) -> None:
        assert isinstance(parsed.structure, Network)
        self.network, self.pullback = parsed.structure, Pullback(parsed, table)
        self.output, self.table, self.neighbourhoods = oracle.output, table, neighbourhoods
        self.plans: list[InputPath | DerivedNetwork | None] = []
        self.saturates: list[bool] = []

    def add(self, at: int, axis: Axis) -> None:
        self.plans.append(self._plan(at, axis))
        self.saturates.append(bool(np.isfinite(self.table.range_along(axis)).any()))

    def _plan(self, at: int, axis: Axis) -> InputPath | DerivedNetwork | None:
        if axis.path:
            _require_straight(self.pullback.parsed, self.table, axis)
            return None
        route = route_of(self.pullback, self.table, self.neighbourhoods, at)
        self.neighbourhoods.require_no_code_inside(at)
        binned = route.direct.shaped(Dependence.STEPS)
        if self.network.curve and (route.derived or binned):
            raise NotExactError(f"{self.network.curve}, and takes a bin or a formula of it")
        if route.derived:
            return DerivedNetwork(self.network, self.pullback, route, self.output)
        return input_path_of(self.pullback, route.direct, axis.lattice, self.network.widths[0])

    def engine(self, effort: Effort | None = None) -> Engine:
        """With an `effort`, one that bounds its answers."""
        parts: list[tuple[list[int], Engine]] = []
        groups: dict[bool, dict[int, InputPath | None]] = {}
        for at, plan in enumerate(self.plans):
            if isinstance(plan, DerivedNetwork):
                parts.append(([at], plan))
            else:
                groups.setdefault(self.saturates[at], {})[at] = plan
        for saturates, group in groups.items():
            network = self.network.clipping(*self.table.pixel_range) if saturates else self.network
            plans = list(group.values())
            engine = (
                BoundsEngine(network, self.pullback.parsed, plans, self.output, effort)
                if effort
                else NetworkEngine(network, self.pullback, plans, self.output)
            )
            parts.append((list(group), engine))
        return parts[0][1] if len(parts) == 1 else _Engines(parts)


def _require_straight(parsed: ParsedModel, table: Table, axis: Axis) -> None:
    if not isinstance(parsed.structure, Network) or parsed.inputs is not None:
        raise NotExactError("a path is followed exactly only through a network with no pipeline")
    if table.rows.data.dtype.kind != "f" or isinstance(axis.path, paths.Noise):
        raise NotExactError("the pixels are whole numbers, which round and saturate along a path")


class _StepFunctions:
    """`routes` has a line for each axis, with an entry for each of the model's leaves."""

    def __init__(
        self, parsed: ParsedModel, oracle: Oracle, table: Table, neighbourhoods: Neighbourhoods
    ) -> None:
        self.parsed, self.oracle, self.table, self.neighbourhoods = (
            parsed,
            oracle,
            table,
            neighbourhoods,
        )
        self.pullbacks = [Pullback(leaf, table) for leaf in parsed.leaves]
        self.asks = any(isinstance(leaf.structure, StepFunction) for leaf in parsed.leaves)
        self.routes: list[list[Route]] = []

    def add(self, at: int, axis: Axis) -> None:
        if axis.path:
            _require_straight(self.parsed, self.table, axis)
        routes = [route_of(each, self.table, self.neighbourhoods, at) for each in self.pullbacks]
        for pullback, route in zip(self.pullbacks, routes, strict=True):
            if _is_smooth(pullback.parsed) and (route.direct.inputs or route.derived):
                raise NotExactError(
                    f"{pullback.parsed.name} is smooth, and the models inside an ensemble are "
                    "combined exactly only if each moves in steps"
                )
        self.routes.append(routes)

    def engine(self) -> Engine:
        output, leaves = self.oracle.output, iter(range(len(self.pullbacks)))
        if isinstance(self.parsed.structure, Forest):
            return self._forest_engine(self.parsed.structure, output)
        source, link = self._source(self.parsed, output.scale, leaves)
        if self.asks:
            return StepQueryEngine(source, self.oracle)
        return StepEngine(source, link, output, self.oracle)

    def _forest_engine(self, forest: Forest, output: Output) -> Engine:
        link = self.parsed.links[output.scale]
        one_of_several = len(forest.base) > 1 and output.column is not None and not output.lead
        if link is links.identity and one_of_several:
            forest = forest.one_column(output.column or 0)
            output = replace(output, classes=(0,), column=0)
        return StepEngine(self._leaf(0, forest), link, output, self.oracle)

    def _source(
        self, parsed: ParsedModel, scale: str, leaves: Iterator[int]
    ) -> tuple[StepSource, links.Link]:
        structure, link = parsed.structure, links.identity if self.asks else parsed.links[scale]
        if not isinstance(structure, Composite):
            return self._leaf(next(leaves), structure), link
        members = []
        for each in structure.members:
            ask = each.ask and partial(self.oracle.of_member, each.ask)
            members.append(MemberSteps(*self._source(each.model, each.scale, leaves), ask))
        if isinstance(link, links.Weighted):
            return CompositeSteps(members, link.weights, self._points(parsed)), link.then
        return CompositeSteps(members, None, self._points(parsed)), link

    def _points(self, parsed: ParsedModel) -> float:
        """A guess from the trees' sizes, and from the share of each feature's range that is
        asked."""
        neighbourhoods = self.neighbourhoods
        with np.errstate(all="ignore"):
            lengths = np.nan_to_num(neighbourhoods.right - neighbourhoods.left).mean(axis=0)
            spans = [axis.feature.span for axis in neighbourhoods.axes]
            share = np.fmin(1, 2 * lengths / spans).mean()
        forests = [each.structure for each in parsed.leaves if isinstance(each.structure, Forest)]
        crossed = sum(len(each.roots) * len(each.base) for each in forests) * 8 * share
        return float(crossed + (1 + 100 * self.asks) * len(parsed.leaves) * len(self.routes))

    def _leaf(self, number: int, structure: Forest | Network | StepFunction) -> StepSource:
        pullback, routes = self.pullbacks[number], [each[number] for each in self.routes]
        if isinstance(structure, Network):
            return Constant(structure, pullback.parsed.encode)
        plain = {at: route.direct for at, route in enumerate(routes) if not route.derived}
        parts: list[tuple[list[int], StepSource]] = [
            (
                [at],
                DerivedForest(structure, pullback, route)
                if isinstance(structure, Forest)
                else DerivedCuts(structure, pullback, route),
            )
            for at, route in enumerate(routes)
            if route.derived
        ]
        if plain and isinstance(structure, Forest):
            parts.append((list(plain), ForestSteps(structure, pullback, list(plain.values()))))
        elif plain:
            parts.append(
                (list(plain), Cuts([pullback.all_cuts(each, structure) for each in plain.values()]))
            )
        return parts[0][1] if len(parts) == 1 else ByAxis(parts)
