"""Path-dependent TreeSHAP, in a time that is linear in the nodes and in the depth.

For one leaf, let z[j] be the share of the training data that passes the path's tests on feature j,
and o[j] be 1 if the row passes them all. The leaf gives feature i its value times

    (o[i] - z[i]) * the integral over t in [0, 1] of the product over j != i of
    z[j] * (1 - t) + o[j] * t.

That is a polynomial, which Gauss-Legendre quadrature integrates exactly. No factor is negative, so
nothing cancels. shap's own recursion subtracts, and has lost every digit by a depth of about 80.
"""

import numpy as np

from paribus.core.arrays import Array, starts_of
from paribus.engines.kernel import kernel
from paribus.ir.forest import LEAF, Forest, Tree


def path_shap(forest: Forest, covers: Array, rows: Array) -> tuple[Array, float]:
    """The values for a forest of one score, a column per input, and the expected score."""
    nodes = forest.nodes
    children, value = _children(nodes, len(covers)), np.ascontiguousarray(nodes.value[:, 0])
    shares, expected, depth = _weighed(nodes.feature, children, value, covers, forest.roots)
    t, weights = np.polynomial.legendre.leggauss(min(depth, forest.width) // 2 + 1)
    tests = nodes.feature, nodes.threshold, nodes.left, nodes.right, nodes.missing_left
    rows, rule = np.ascontiguousarray(rows, dtype=np.float64), ((t + 1) / 2, weights / 2)
    trees = forest.roots, children, shares, value, depth
    return _values(rows, (*tests, *_sets(nodes)), trees, rule), float(forest.base[0] + expected)


def _children(nodes: Tree, original: int) -> Array:
    """Each node's two children in the model itself. Those from `original` on continue a test."""
    children = np.column_stack([nodes.left[:original], nodes.right[:original]])
    for node in np.flatnonzero(
        (children >= original).any(axis=1) & (nodes.feature[:original] != LEAF)
    ):
        reached = children[node].tolist()
        for each in reached:
            reached += [nodes.left[each], nodes.right[each]] if each >= original else []
        children[node] = sorted({each for each in reached if each < original})
    return children


def _sets(nodes: Tree) -> tuple[Array, Array, Array]:
    """Which nodes test a category, where each node's sorted codes start, and those codes."""
    tested, sizes = sorted(nodes.sets), np.zeros(len(nodes.feature), np.int64)
    is_set = np.zeros(len(sizes), np.bool_)
    is_set[tested], sizes[tested] = True, [len(nodes.sets[node]) for node in tested]
    codes = np.concatenate([np.empty(0), *(np.sort(nodes.sets[node]) for node in tested)])
    return is_set, starts_of(sizes), codes


@kernel
def _weighed(
    feature: Array, children: Array, value: Array, covers: Array, roots: Array
) -> tuple[Array, float, int]:
    """Each node's share of its parent's cover, the sum of the trees' means, and their depth."""
    order, level = np.empty(len(covers), np.int64), np.zeros(len(covers), np.int64)
    order[: len(roots)] = roots
    done, found = 0, len(roots)
    while done < found:
        node = order[done]
        done += 1
        if feature[node] != LEAF:
            for child in children[node]:
                order[found], level[child] = child, level[node] + 1
                found += 1
    shares, cover, mean = np.ones(len(covers)), covers.copy(), value.copy()
    for node in order[:found][::-1]:
        if feature[node] != LEAF:
            left, right = children[node]
            cover[node] = cover[left] + cover[right]
            for child in (left, right):
                shares[child] = cover[child] / cover[node] if cover[node] > 0 else 0.5
            mean[node] = shares[left] * mean[left] + shares[right] * mean[right]
    return shares, mean[roots].sum(), level.max()


@kernel
def _taken(row: Array, tests: tuple[Array, ...], node: int, original: int) -> int:
    """The child that the row goes to."""
    feature, threshold, left, right, missing_left, is_set, starts, codes = tests
    while True:
        x = row[feature[node]]
        goes_left = x < threshold[node]
        if np.isnan(x):
            goes_left = missing_left[node]
        elif is_set[node]:
            at = starts[node] + np.searchsorted(codes[starts[node] : starts[node + 1]], x)
            goes_left = at < starts[node + 1] and codes[at] == x
        node = left[node] if goes_left else right[node]
        if node < original:
            return int(node)


@kernel
def _values(
    rows: Array,
    tests: tuple[Array, ...],
    trees: tuple[Array, Array, Array, Array, int],
    rule: tuple[Array, Array],
) -> Array:
    """Walks each tree depth first. At each level of the path and each t, `product` is over the
    features tested above, and `below` sums it over the leaves beneath, times their values. A second
    test on a feature takes back what the first gave it, so that the last one alone counts."""
    roots, children, shares, value, depth = trees
    (t, weights), feature, found = rule, tests[0], np.zeros(rows.shape)
    z, o = np.ones(rows.shape[1]), np.ones(rows.shape[1])
    path, taken, visits = np.zeros((3, depth + 1), np.int64)
    z_above, o_above = np.ones((2, depth + 1))
    product, below = np.ones((2, depth + 1, len(t)))
    for row in range(len(rows)):
        for root in roots:
            level = visits[0] = 0
            path[0] = root
            while level >= 0:
                node = path[level]
                if feature[node] != LEAF and visits[level] < 2:
                    j, child = feature[node], children[node, visits[level]]
                    if not visits[level]:
                        taken[level] = _taken(rows[row], tests, node, len(shares))
                        z_above[level], o_above[level], below[level] = z[j], o[j], 0.0
                    visits[level] += 1
                    share, passes = z[j] * shares[child], o[j] * (child == taken[level])
                    # Most of a deep symmetric tree is reached by neither the row nor the data.
                    if share > 0 or passes > 0:
                        for q in range(len(t)):
                            old, new = z[j] + (o[j] - z[j]) * t[q], share + (passes - share) * t[q]
                            product[level + 1, q] = product[level, q] * new / old
                        level += 1
                        z[j], o[j], path[level], visits[level] = share, passes, child, 0
                    continue
                level -= 1
                if level >= 0:
                    j = feature[path[level]]
                    gap, gap_above = o[j] - z[j], o_above[level] - z_above[level]
                    for q in range(len(t)):
                        is_leaf = feature[node] == LEAF
                        part = (
                            value[node] * product[level + 1, q] if is_leaf else below[level + 1, q]
                        )
                        new, old = z[j] + gap * t[q], z_above[level] + gap_above * t[q]
                        found[row, j] += weights[q] * part * (gap / new - gap_above / old)
                        below[level, q] += part
                    z[j], o[j] = z_above[level], o_above[level]
    return found
