"""Integrated Gradients without steps: on each piece of the path, the gradient is constant."""

import numpy as np

from paribus.attribution.differentiation import ParsedNetwork
from paribus.attribution.job import ExplanationJob, MethodOutput
from paribus.core.arrays import Array, blocks
from paribus.core.errors import InputError
from paribus.engines.lines.networks.lines import Lines, piece_budget, restrict
from paribus.ir.parsed import Unread
from paribus.study.study import Study

_FLOATS = 2**22


def why_unsupported(study: Study) -> str:
    if isinstance(study.parsed, Unread):
        return study.parsed.reason
    if (read := ParsedNetwork.of(study)) and read.network.is_piecewise_linear:
        return ""
    return "the model is not a piecewise-linear network on its own columns"


def run(job: ExplanationJob) -> MethodOutput:
    read = ParsedNetwork.of(job.study)
    assert read is not None
    means = []
    for row, x in enumerate(job.table.values):
        ends = read.encode(np.vstack([x, job.baselines(row)]))
        parts = (ends[part + 1] for part in blocks(len(ends) - 1, 256))
        means.append(sum(_total(job, read, ends[0], part) for part in parts) / (len(ends) - 1))
    return MethodOutput(read.fold(np.array(means)))


def _total(job: ExplanationJob, read: ParsedNetwork, x: Array, baselines: Array) -> Array:
    line, steps = np.arange(len(baselines)), x - baselines
    knots = restrict(read.network, Lines(baselines, steps, line, line, 0.0 * line, 0.0 * line + 1))
    if len(np.unique(knots.line)) < len(line):
        raise InputError(
            f"A path to the baseline has over {piece_budget(read.network):,} pieces, which is the "
            "budget for this network. Use method='ig'."
        )
    pieces, total = knots.pieces, np.zeros(len(x))
    weights = read.head.mean_gradients(knots, np.full(len(line), job.column))
    job.evaluations += len(pieces)
    for part in blocks(len(pieces), _FLOATS // len(x)):
        line, start, end = (
            knots.line[pieces[part]],
            knots.t[pieces[part]],
            knots.t[pieces[part] + 1],
        )
        middles = baselines[line] + ((start + end) / 2)[:, None] * steps[line]
        total += (end - start) @ (read.pulled(middles, weights[part]) * steps[line])
    return total
