"""The kernel that restricts a chain of dense ReLU layers to lines, by walking out from t = 0.

While no unit changes side, every unit is `level + slope * t`. When one does, its own line gains a
multiple of `t - now`, and that change alone is carried through the later layers: one row of
weights for the next layer, where a step-by-step restriction would multiply a whole matrix.

The units of all layers lie end to end, layer l from `starts[l]` on, with the raw scores last.
`side` is 1 for a unit that is on and -1 for one that is off, and `gain` is 1 or its leak.
"""

import numpy as np

from paribus.core.arrays import Array, starts_of
from paribus.engines.kernel import bit, inner_kernel, ix, kernel, take_bit, vector_kernel
from paribus.ir.network import Layer

_DEEP_WEIGHTS = 2**16

Layout = tuple[Array, Array, Array, Array, Array]
"""`starts`, where each layer's weights start, those weights, their transposes, and the leaks."""
State = tuple[Array, Array, Array, Array, Array]
"""Each unit's level, slope, side and gain, and the last change that it passed on."""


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
    shape: Layout,
    levels: Array,
    first_slopes: Array,
    origin: Array,
    direction: Array,
    low: Array,
    high: Array,
    room: int,
) -> tuple[int, Array, Array, Array]:
    """Returns the number of knots. If that is over `room`, they are counted but not kept."""
    starts, leak = shape[0], shape[4]
    units, outputs = starts[-1], starts[-1] - starts[-2]
    line, t, raw = np.empty(room + 1, np.int64), np.empty(room + 1), np.empty((room + 1, outputs))
    state = (np.empty(units), np.empty(units), np.empty(units), np.empty(units), np.empty(units))
    level, slope, side, gain, _ = state
    slopes, gains, on = np.empty(units), np.empty(units), np.empty(units, np.int64)
    ahead, used = np.empty((2, starts[1] + 1)), 0
    for number in range(len(low)):
        at_origin = levels[origin[number]]
        for unit in range(units):
            gains[unit] = 1.0 if at_origin[unit] > 0 else leak[unit]
        for unit in range(starts[1]):
            slopes[unit] = first_slopes[direction[number], unit]
        _forward(shape, gains, slopes, on)
        first = used
        for sign, reach in ((-1.0, -low[number]), (1.0, high[number])):
            if reach > 0:
                for unit in range(units):
                    level[unit], slope[unit] = at_origin[unit], sign * slopes[unit]
                for unit in range(units):
                    gain[unit], side[unit] = gains[unit], 1.0 if at_origin[unit] > 0 else -1.0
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
def _forward(shape: Layout, gains: Array, slopes: Array, on: Array) -> None:
    """Carry the first layer's slopes through the later ones, four units that are on at a time."""
    starts, weight_starts, weights, transposed, _ = shape
    for layer in range(1, len(starts) - 1):
        a, b, width = starts[layer - 1], starts[layer], starts[layer + 1] - starts[layer]
        if width < 8:
            for target in range(width):
                total, row = 0.0, weight_starts[layer] + target * (b - a)
                for k in range(b - a):
                    total += slopes[ix(a + k)] * gains[ix(a + k)] * transposed[ix(row + k)]
                slopes[b + target] = total
            continue
        count = 0
        for unit in range(a, b):
            on[ix(count)] = unit
            count += gains[ix(unit)] != 0
        slopes[b : b + width] = 0.0
        for at in range(0, count, 4):
            p, q, r, s = (
                on[at],
                on[min(at + 1, count - 1)],
                on[min(at + 2, count - 1)],
                on[min(at + 3, count - 1)],
            )
            fp, fq = slopes[p] * gains[p], slopes[q] * gains[q] * (at + 1 < count)
            fr = slopes[r] * gains[r] * (at + 2 < count)
            fs = slopes[s] * gains[s] * (at + 3 < count)
            base = weight_starts[layer] - a * width
            p, q, r, s = base + p * width, base + q * width, base + r * width, base + s * width
            for k in range(width):
                near = fp * weights[ix(p + k)] + fq * weights[ix(q + k)]
                slopes[ix(b + k)] += near + fr * weights[ix(r + k)] + fs * weights[ix(s + k)]


@kernel
def _reverse(t: Array, raw: Array, first: int, end: int) -> None:
    for step in range((end - first) // 2):
        a, b = first + step, end - 1 - step
        t[a], t[b] = t[b], t[a]
        for k in range(raw.shape[1]):
            raw[a, k], raw[b, k] = raw[b, k], raw[a, k]


@inner_kernel
def _strays(state: State, first: int, end: int, until: float) -> np.uint64:
    """One bit for each of up to 64 units that reaches its other side by `until`."""
    level, slope, side, _, _ = state
    bits = np.uint64(0)
    for at in range(min(64, end - first)):
        unit = ix(first + at)
        heading = side[unit] * slope[unit]
        bits |= bit((heading < 0) & (side[unit] * level[unit] + heading * until < 0), at)
    return bits


@vector_kernel
def _outwards(
    shape: Layout,
    state: State,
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
    starts, level, slope = shape[0], state[0], state[1]
    hidden, waiting = starts[-2], 0
    first_end = min(starts[1], hidden)
    for base in range(0, first_end, 64):
        bits = _strays(state, base, first_end, reach)
        while bits:
            unit, bits = take_bit(bits)
            time, at = min(-level[base + unit] / slope[base + unit], reach), waiting
            while at and ahead[0, at - 1] < time:
                ahead[0, at], ahead[1, at] = ahead[0, at - 1], ahead[1, at - 1]
                at -= 1
            ahead[0, at], ahead[1, at] = time, base + unit
            waiting += 1
    now = 0.0
    while True:
        time = until = ahead[0, waiting - 1] if waiting else reach
        chosen = np.int64(ahead[1, waiting - 1]) if waiting else -1
        for base in range(first_end, hidden, 64):
            bits = _strays(state, base, hidden, until)
            while bits:
                unit, bits = take_bit(bits)
                when = max(now, -level[base + unit] / slope[base + unit])
                if when < time:
                    time, chosen = when, base + unit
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


@inner_kernel
def _turn(shape: Layout, state: State, unit: int, now: float) -> None:
    """Put a unit on its other side, and carry the change of slope through the later layers."""
    starts, weight_starts, weights, transposed, leak = shape
    level, slope, side, gain, passed = state
    layer = 1
    while starts[layer] <= unit:
        layer += 1
    side[unit] = -side[unit]
    new = 1.0 if side[unit] > 0 else leak[unit]
    factor, gain[unit] = (new - gain[unit]) * slope[unit], new
    a, width = starts[layer], starts[layer + 1] - starts[layer]
    row = weight_starts[layer] + (unit - starts[layer - 1]) * width
    for k in range(width):
        change = factor * weights[ix(row + k)]
        slope[ix(a + k)] += change
        level[ix(a + k)] -= change * now
        passed[ix(a + k)] = change * gain[ix(a + k)]
    for later in range(layer + 1, len(starts) - 1):
        a, width = starts[later - 1], starts[later] - starts[later - 1]
        for target in range(starts[later], starts[later + 1]):
            row, change = weight_starts[later] + (target - starts[later]) * width, 0.0
            for k in range(width):
                change += passed[ix(a + k)] * transposed[ix(row + k)]
            slope[target] += change
            level[target] -= change * now
            passed[target] = change * gain[target]
