"""The kernel that restricts a chain of dense ReLU layers to lines, by walking out from t = 0.

While no unit changes side, every unit is `level + slope * t`. When one does, its own line gains a
multiple of `t - now`, and that change alone is carried through the later layers: one row of
weights for the next layer, where a step-by-step restriction would multiply a whole matrix.

The first layer's changes are known beforehand. Those of the last hidden layer reach only the raw
scores, so all that lie before the next change of another layer are found in one pass.

The hidden layers lie end to end, layer l from `starts[l]` on, each filled up to a multiple of 64
with units that stay at 0. The raw scores follow. One bit for each unit tells whether it is `on`.
"""

from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array, starts_of
from paribus.engines.kernel import bit, bits_below, count_bits, inline_kernel, ix, kernel, take_bit
from paribus.engines.lanes import aligned, load, multiply_add, store, total, where
from paribus.ir.network import Layer

_DEEP_WEIGHTS = 2**16
_GROUP = 4
"""Lines through one row that share each reading of the weights. Four fill the registers."""
_LEVEL, _SLOPE, _CHANGE, _AT_ZERO = range(4)
"""The lines of `work`, by unit: its level and slope, the change of slope that is being carried on,
and from `_AT_ZERO` on, its slope at the row for each line of a group."""
_FIRST, _LATER, _UNSORTED = range(3)
"""The lines of `times` and `units`: changes of side in the first layer, in a later one, and before
they are put in order."""


class _Layout(NamedTuple):
    """Unit u's weights for the next hidden layer begin at `rows[u]`. `last` has a line of the last
    hidden layer's weights for each raw score. `leaky` has a bit for each unit with a `leak`."""

    starts: Array
    rows: Array
    weights: Array
    last: Array
    leak: Array
    leaky: Array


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
    if len(layers) == 1:
        t = np.column_stack([low, 0 * low, high])
        line, place = np.nonzero((t != 0) | [False, True, False])
        levels, slopes = (
            origins @ layers[0].weights + layers[0].bias,
            directions @ layers[0].weights,
        )
        t = t[line, place]
        return line, t, levels[origin[line]] + slopes[direction[line]] * t[:, None]
    layout = _layout(layers)
    levels, value = np.zeros((len(origins), layout.starts[-1] + len(layout.last))), origins
    for first, layer in zip(layout.starts, layers, strict=True):
        levels[:, first : first + len(layer.bias)] = own = value @ layer.weights + layer.bias
        value = np.maximum(own, 0) + np.minimum(own, 0) * layer.leak
    slopes = _padded(directions @ layers[0].weights, len(directions), layout.starts[1])
    room = len(low) * (3 + min(60, levels.shape[1])) + 1_024
    size = levels.shape[1] + 7 & ~7
    work = aligned((_AT_ZERO + _GROUP) * size, np.float64).reshape(-1, size)
    work[:] = 0
    while True:
        used, line, t, raw = _walk(layout, levels, slopes, origin, direction, low, high, work, room)
        if used <= room:
            return line[:used], t[:used], raw[:used]
        room = used


def _padded(matrix: Array, rows: int, columns: int) -> Array:
    padded = np.zeros((rows, columns))
    padded[: len(matrix), : matrix.shape[1]] = matrix
    return padded


def _layout(layers: list[Layer]) -> _Layout:
    widths = np.array([len(layer.bias) + 63 & ~63 for layer in layers[:-1]])
    inner = [_padded(each.weights, *widths[at : at + 2]) for at, each in enumerate(layers[1:-1])]
    weights = aligned(sum(each.size for each in inner), np.float64)
    weights[:] = np.concatenate([np.empty(0), *(each.ravel() for each in inner)])
    leak = np.hstack([_padded(a.leak[None], 1, b)[0] for a, b in zip(layers, widths, strict=False)])
    return _Layout(
        starts_of(widths),
        starts_of(widths[1:].repeat(widths[:-1])),
        weights,
        _padded(layers[-1].weights.T, len(layers[-1].bias), widths[-1]),
        leak,
        np.packbits(leak != 0, bitorder="little").view(np.uint64),
    )


@kernel
def _walk(
    layout: _Layout,
    levels: Array,
    first_slopes: Array,
    origin: Array,
    direction: Array,
    low: Array,
    high: Array,
    work: Array,
    room: int,
) -> tuple[int, Array, Array, Array]:
    """Returns the number of knots. If that is over `room`, they are counted but not kept."""
    hidden, outputs = layout.starts[-1], len(layout.last)
    line, t, raw = np.empty(room + 1, np.int64), np.empty(room + 1), np.empty((room + 1, outputs))
    on_at_origin, on = np.empty(hidden // 64, np.uint64), np.empty(hidden // 64, np.uint64)
    times, units = np.empty((3, hidden + 8)), np.empty((3, hidden + 8), np.int64)
    used = group = end = 0
    for number in range(len(low)):
        row = origin[number]
        if number == end:
            group = number
            while end < min(len(low), group + _GROUP) and origin[end] == row:
                for unit in range(first_slopes.shape[1]):
                    work[_AT_ZERO + end - group, unit] = first_slopes[direction[end], unit]
                end += 1
            for word in range(len(on)):
                on_at_origin[word] = load(levels, row * levels.shape[1] + 64 * word, 64) > 0.0
            _forward(layout, on_at_origin, work)
        first = used
        for sign, reach in ((-1.0, -low[number]), (1.0, high[number])):
            if reach > 0:
                for unit in range(hidden + outputs):
                    work[_LEVEL, unit] = levels[row, unit]
                for unit in range(hidden + outputs):
                    work[_SLOPE, unit] = sign * work[ix(_AT_ZERO + number - group), unit]
                for word in range(len(on)):
                    on[word] = on_at_origin[word]
                used = _outwards(layout, work, on, times, units, sign, reach, t, raw, used)
            if sign < 0:
                _reverse(t, raw, first, min(used, room))
                t[min(used, room)] = 0.0
                for k in range(outputs):
                    raw[min(used, room), k] = levels[row, hidden + k]
                used += 1
        line[min(first, room) : min(used, room)] = number
    return used, line, t, raw


@inline_kernel
def _gain(on: Array, leak: Array, unit: int) -> float:
    is_on = np.float64(on[ix(unit >> 6)] >> ix(unit & 63) & ix(1))
    return float(is_on + (1 - is_on) * leak[ix(unit)])


@inline_kernel
def _to_output(layout: _Layout, on: Array, values: Array, at: int, k: int) -> float:
    """What the last hidden layer's values, from `values.flat[at]` on, add to raw score k."""
    first, last, width = layout.starts[-2], layout.last, layout.last.shape[1]
    sums = load(last, 0, 16) * 0.0
    for unit in range(0, width, 16):
        own, bits = load(values, at + unit, 16), on[ix(first + unit >> 6)] >> ix(unit & 63)
        own = where(bits, own, own * load(layout.leak, first + unit, 16))
        sums = multiply_add(own, load(last, k * width + unit, 16), sums)
    return float(total(sums))


@inline_kernel
def _forward(layout: _Layout, on: Array, work: Array) -> None:
    """Carry a group's slopes through the layers. Each row of weights is read once for all four."""
    starts, weights, size = layout.starts, layout.weights, work.shape[1]
    for layer in range(1, len(starts) - 1):
        for target in range(starts[layer], starts[layer + 1], 32):
            a = b = c = d = load(weights, 0, 32) * 0.0
            for word in range(starts[layer - 1] >> 6, starts[layer] >> 6):
                bits = on[word] | layout.leaky[word]
                while bits:
                    unit, bits = take_bit(bits)
                    unit += 64 * word
                    row = load(weights, layout.rows[ix(unit)] + target - starts[layer], 32)
                    if layout.leaky[word]:
                        row = row * _gain(on, layout.leak, unit)
                    a = multiply_add(row, work[_AT_ZERO, ix(unit)], a)
                    b = multiply_add(row, work[_AT_ZERO + 1, ix(unit)], b)
                    c = multiply_add(row, work[_AT_ZERO + 2, ix(unit)], c)
                    d = multiply_add(row, work[_AT_ZERO + 3, ix(unit)], d)
            store(work, _AT_ZERO * size + target, a)
            store(work, (_AT_ZERO + 1) * size + target, b)
            store(work, (_AT_ZERO + 2) * size + target, c)
            store(work, (_AT_ZERO + 3) * size + target, d)
    for line in range(_AT_ZERO, _AT_ZERO + _GROUP):
        for k in range(len(layout.last)):
            work[line, starts[-1] + k] = _to_output(layout, on, work, line * size + starts[-2], k)


@inline_kernel
def _reverse(t: Array, raw: Array, first: int, end: int) -> None:
    for step in range((end - first) // 2):
        a, b = ix(first + step), ix(end - 1 - step)
        t[a], t[b] = t[b], t[a]
        for k in range(raw.shape[1]):
            raw[a, k], raw[b, k] = raw[b, k], raw[a, k]


@inline_kernel
def _changes(
    work: Array,
    on: Array,
    first: int,
    end: int,
    now: float,
    until: float,
    times: Array,
    units: Array,
    line: int,
) -> int:
    """List in this line of `times` and `units`, in order, those that change side by `until`."""
    count, size = 0, work.shape[1]
    for base in range(first, end, 64):
        own = on[ix(base >> 6)]
        bits = own ^ (multiply_add(load(work, size + base, 64), until, load(work, base, 64)) > 0.0)
        while bits:
            place, bits = take_bit(bits)
            level, slope = work[_LEVEL, ix(base + place)], work[_SLOPE, ix(base + place)]
            times[_UNSORTED, ix(count)] = min(max(now, -level / slope), until)
            units[_UNSORTED, ix(count)] = base + place
            # One that has just changed may seem not to have, by rounding. Its slope tells.
            count += (slope != 0) & ((slope < 0) == (own >> ix(place) & ix(1)))
    for at in range(count):  # Each is put behind those that are earlier, which needs no branch.
        time, rank = times[_UNSORTED, at], 0
        for base in range(0, count, 8):
            others = load(times, _UNSORTED * times.shape[1] + base, 8)
            listed, before = bits_below(count - base), bits_below(min(at - base, 8))
            earlier = (others < time) & listed | ~(time < others) & before
            rank += count_bits(earlier)
        times[line, ix(rank)], units[line, ix(rank)] = time, units[_UNSORTED, at]
    return count


@inline_kernel
def _outwards(
    layout: _Layout,
    work: Array,
    on: Array,
    times: Array,
    units: Array,
    sign: float,
    reach: float,
    t: Array,
    raw: Array,
    used: int,
) -> int:
    """Walk from 0 to `reach`, and add a knot at each change of side and at the end."""
    starts, last = layout.starts, layout.last
    second, final, hidden = min(starts[1], starts[-2]), starts[-2], starts[-1]
    waiting, done, now = _changes(work, on, 0, second, 0.0, reach, times, units, _FIRST), 0, 0.0
    while True:
        time, chosen = (times[_FIRST, done], units[_FIRST, done]) if done < waiting else (reach, -1)
        if (
            _changes(work, on, second, final, now, time, times, units, _LATER)
            and times[_LATER, 0] < time
        ):
            time, chosen = times[_LATER, 0], units[_LATER, 0]
        for at in range(_changes(work, on, final, hidden, now, time, times, units, _LATER)):
            used, now = (
                _knot(work, hidden, times[_LATER, at], now, sign, t, raw, used),
                times[_LATER, at],
            )
            factor = _flip(layout.leak, work, on, units[_LATER, at])
            for k in range(len(last)):
                _bend(work, hidden + k, factor * last[k, ix(units[_LATER, at] - final)], now)
        used, now = _knot(work, hidden, time, now, sign, t, raw, used), time
        if chosen < 0:
            return used
        done += chosen < second
        _turn(layout, work, on, chosen, now)


@inline_kernel
def _knot(
    work: Array, hidden: int, time: float, now: float, sign: float, t: Array, raw: Array, used: int
) -> int:
    at = ix(min(used, len(t) - 1))
    t[at] = sign * time
    for k in range(raw.shape[1]):
        raw[at, k] = work[_LEVEL, ix(hidden + k)] + work[_SLOPE, ix(hidden + k)] * time
    return used + (time > now)


@inline_kernel
def _flip(leak: Array, work: Array, on: Array, unit: int) -> float:
    """Put a unit on its other side. Returns how much the slope that it passes on grows."""
    on[ix(unit >> 6)] ^= bit(1, unit & 63)
    way = 2.0 * (on[ix(unit >> 6)] >> ix(unit & 63) & ix(1)) - 1.0
    return float(way * (1 - leak[ix(unit)]) * work[_SLOPE, ix(unit)])


@inline_kernel
def _bend(work: Array, unit: int, change: float, now: float) -> None:
    work[_LEVEL, ix(unit)] -= change * now
    work[_SLOPE, ix(unit)] += change


@inline_kernel
def _turn(layout: _Layout, work: Array, on: Array, unit: int, now: float) -> None:
    """Flip a unit that is not in the last hidden layer, and carry the change to the raw scores."""
    starts, weights, size = layout.starts, layout.weights, work.shape[1]
    factor, following = _flip(layout.leak, work, on, unit), 1
    while starts[following] <= unit:
        following += 1
    for layer in range(following, len(starts) - 1):
        for target in range(starts[layer], starts[layer + 1], 64):
            place = target - starts[layer]
            if layer == following:
                change = load(weights, layout.rows[ix(unit)] + place, 64) * factor
            else:
                change = load(weights, 0, 64) * 0.0
                for word in range(starts[layer - 1] >> 6, starts[layer] >> 6):
                    bits = on[word] | layout.leaky[word]
                    while bits:
                        source, bits = take_bit(bits)
                        source += 64 * word
                        passed = work[_CHANGE, ix(source)] * _gain(on, layout.leak, source)
                        row = load(weights, layout.rows[ix(source)] + place, 64)
                        change = multiply_add(row, passed, change)
            store(work, target, multiply_add(change, -now, load(work, target, 64)))
            store(work, size + target, load(work, size + target, 64) + change)
            store(work, _CHANGE * size + target, change)
    for k in range(len(layout.last)):
        _bend(
            work, starts[-1] + k, _to_output(layout, on, work, _CHANGE * size + starts[-2], k), now
        )
