"""The kernel that restricts a chain of dense ReLU layers to lines, by walking out from t = 0.

While no unit changes side, every unit is `level + slope * t`. When one does, its own line gains a
multiple of `t - now`, and that change alone is carried through the later layers: one row of
weights for the next layer, where a step-by-step restriction would multiply a whole matrix.

The units of all layers lie end to end, layer l from `starts[l]` on, with the raw scores last.
`side` is 1 for a unit that is on and -1 for one that is off, and `gain` is 1 or its leak.
"""

import numpy as np

from paribus.core.arrays import Array, starts_of
from paribus.core.network import Layer
from paribus.engines.kernel import kernel, lowest_bit, vector_kernel

_DEEP_WEIGHTS = 2**16


def suits(layers: list[Layer]) -> bool:
    """Past the second layer a change costs a whole product, which is faster done in batches."""
    return sum(layer.weights.size for layer in layers[2:]) <= _DEEP_WEIGHTS


def restrict(
    layers: list[Layer],
    origins: Array,
    directions: Array,
    origin: Array,
    direction: Array,
    low: Array,
    high: Array,
) -> tuple[Array, Array, Array]:
    """The line, the t and the raw scores of each knot."""
    levels, value = [], origins
    for layer in layers:
        levels.append(value @ layer.weights + layer.bias)
        value = np.where(levels[-1] > 0, levels[-1], levels[-1] * layer.leak)
    later = [layer.weights for layer in layers[1:]]
    shape = (
        starts_of(np.array([len(layer.bias) for layer in layers])),
        starts_of(np.array([0] + [weights.size for weights in later])),
        np.concatenate([np.empty(0)] + [weights.ravel() for weights in later]),
        np.concatenate([np.empty(0)] + [weights.T.ravel() for weights in later]),
        np.concatenate([layer.leak for layer in layers]),
    )
    start = np.hstack(levels), directions @ layers[0].weights
    room = len(low) * (3 + min(40, start[0].shape[1])) + 1_024
    while True:
        used, line, t, raw = _walk(shape, *start, origin, direction, low, high, room)
        if used <= room:
            return line[:used], t[:used], raw[:used]
        room = used


@vector_kernel
def _walk(
    shape: tuple[Array, Array, Array, Array, Array],
    levels: Array,
    first_slopes: Array,
    origin: Array,
    direction: Array,
    low: Array,
    high: Array,
    room: int,
) -> tuple[int, Array, Array, Array]:
    """Returns the number of knots. If that is over `room`, they are counted but not kept."""
    starts, weight_starts, weights, _, leak = shape
    units, outputs = starts[-1], starts[-1] - starts[-2]
    line, t, raw = np.empty(room + 1, np.int64), np.empty(room + 1), np.empty((room + 1, outputs))
    state, slopes, gains = np.empty((5, units)), np.empty(units), np.empty(units)
    level, slope, side, gain = state[0], state[1], state[2], state[3]
    ahead = np.empty((2, starts[1] + 1))
    used = 0
    for number in range(len(low)):
        at_origin = levels[origin[number]]
        for unit in range(units):
            gains[unit] = 1.0 if at_origin[unit] > 0 else leak[unit]
        slopes[: starts[1]] = first_slopes[direction[number]]
        for layer in range(1, len(starts) - 1):
            a, b, c = starts[layer - 1], starts[layer], starts[layer + 1]
            _forward(slopes[a:b], gains[a:b], weights[weight_starts[layer] :], slopes[b:c])
        first = used
        for sign, reach in ((-1.0, -low[number]), (1.0, high[number])):
            if reach > 0:
                for unit in range(units):
                    level[unit], slope[unit], gain[unit] = (
                        at_origin[unit],
                        sign * slopes[unit],
                        gains[unit],
                    )
                    side[unit] = 1.0 if at_origin[unit] > 0 else -1.0
                used = _outwards(shape, state, ahead, sign, reach, t, raw, used)
            if sign < 0:
                _reverse(t, raw, first, min(used, room))
                t[min(used, room)] = 0.0
                for k in range(outputs):
                    raw[min(used, room), k] = at_origin[starts[-2] + k]
                used += 1
        line[min(first, room) : min(used, room)] = number
    return used, line, t, raw


@vector_kernel
def _forward(slope: Array, gain: Array, weights: Array, result: Array) -> None:
    width = len(result)
    result[:] = 0.0
    for unit in range(len(slope)):
        factor = slope[unit] * gain[unit]
        if factor != 0:
            row = weights[unit * width : (unit + 1) * width]
            for k in range(width):
                result[k] += factor * row[k]


@kernel
def _reverse(t: Array, raw: Array, first: int, end: int) -> None:
    for step in range((end - first) // 2):
        a, b = first + step, end - 1 - step
        t[a], t[b] = t[b], t[a]
        for k in range(raw.shape[1]):
            raw[a, k], raw[b, k] = raw[b, k], raw[a, k]


@vector_kernel
def _strays(level: Array, slope: Array, side: Array, until: float) -> np.uint64:
    """One bit for each of up to 64 units that reaches its other side by `until`."""
    bits = np.uint64(0)
    for unit in range(len(level)):
        heading = side[unit] * slope[unit]
        strays = (heading < 0) & (side[unit] * level[unit] + heading * until < 0)
        bits |= np.uint64(strays) << np.uint64(unit)
    return bits


@vector_kernel
def _outwards(
    shape: tuple[Array, Array, Array, Array, Array],
    state: Array,
    ahead: Array,
    sign: float,
    reach: float,
    t: Array,
    raw: Array,
    used: int,
) -> int:
    """Walk from 0 to `reach`, and add a knot at each change of side and at the end.

    The first layer's changes are known beforehand, and wait in `ahead` as (time, unit).
    """
    starts = shape[0]
    level, slope, side = state[0], state[1], state[2]
    hidden, waiting = starts[-2], 0
    first_end = min(starts[1], hidden)
    for base in range(0, first_end, 64):
        end = min(base + 64, first_end)
        bits = _strays(level[base:end], slope[base:end], side[base:end], reach)
        while bits:
            unit = base + np.int64(lowest_bit(bits))
            bits &= bits - np.uint64(1)
            time, at = min(-level[unit] / slope[unit], reach), waiting
            while at and ahead[0, at - 1] < time:
                ahead[0, at], ahead[1, at] = ahead[0, at - 1], ahead[1, at - 1]
                at -= 1
            ahead[0, at], ahead[1, at] = time, unit
            waiting += 1
    now = 0.0
    while True:
        time = until = ahead[0, waiting - 1] if waiting else reach
        chosen = np.int64(ahead[1, waiting - 1]) if waiting else -1
        for base in range(first_end, hidden, 64):
            end = min(base + 64, hidden)
            bits = _strays(level[base:end], slope[base:end], side[base:end], until)
            while bits:
                unit = base + np.int64(lowest_bit(bits))
                bits &= bits - np.uint64(1)
                when = max(now, -level[unit] / slope[unit])
                if when < time:
                    time, chosen = when, unit
        if time > now:
            now, at = time, min(used, len(t) - 1)
            t[at] = sign * now
            for k in range(raw.shape[1]):
                raw[at, k] = level[hidden + k] + slope[hidden + k] * now
            used += 1
        if chosen < 0:
            return used
        waiting -= chosen < first_end
        _turn(shape, state, int(chosen), now)


@vector_kernel
def _turn(
    shape: tuple[Array, Array, Array, Array, Array], state: Array, unit: int, now: float
) -> None:
    """Put a unit on its other side, and carry the change of slope through the later layers."""
    starts, weight_starts, weights, transposed, leak = shape
    layer = 1
    while starts[layer] <= unit:
        layer += 1
    state[2, unit] = -state[2, unit]
    gain = 1.0 if state[2, unit] > 0 else leak[unit]
    factor, state[3, unit] = (gain - state[3, unit]) * state[1, unit], gain
    a, b = starts[layer], starts[layer + 1]
    row = weights[weight_starts[layer] + (unit - starts[layer - 1]) * (b - a) :]
    level, slope, gains, passed = state[0, a:b], state[1, a:b], state[3, a:b], state[4, a:b]
    for k in range(b - a):
        change = factor * row[k]
        slope[k] += change
        level[k] -= change * now
        passed[k] = change * gains[k]
    for later in range(layer + 1, len(starts) - 1):
        passed = state[4, starts[later - 1] : starts[later]]
        for target in range(starts[later], starts[later + 1]):
            row = transposed[weight_starts[later] + (target - starts[later]) * len(passed) :]
            change = 0.0
            for k in range(len(passed)):
                change += passed[k] * row[k]
            state[1, target] += change
            state[0, target] -= change * now
            state[4, target] = change * state[3, target]
