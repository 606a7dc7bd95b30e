"""Add products of a table's columns to LSTDQ's sums.

A sparse basis has the indices of its ones in the table, and each product is a few additions.
A dense one is sorted into groups that go to the same place, and a group is one matrix product.
"""

import numpy as np

from rigloop_protocol.arrays import Indices, Matrix, Vector
from rigloop_protocol.kernels import kernel
from rigloop_trainer.lstdq.table import NONE, Actions, Origins

# A column's number and its group's are packed into one integer, which is then sorted.
COLUMN_BITS = 12
COLUMN_MASK = (1 << COLUMN_BITS) - 1


@kernel()
def add_fixed(
    values: Matrix,
    origins: Origins,
    actions: Indices,
    rewards: Vector,
    features: int,
    sparse: bool,
    gram: Matrix,
    earned: Matrix,
) -> None:
    """Add φφᵀ to `gram`, shape (actions, k, k), and φr to `earned`, shape (actions, k).

    Args:
        features: how many of the table's rows are features.
    """
    (choices, size), width = earned.shape, values.shape[2]
    items, spare = np.empty(width, np.int64), np.empty(width, np.int64)
    scratch, paid = np.empty(features * width), np.empty(width)
    product = np.empty((features, features))
    for block in range(len(values)):
        table, origin, count = values[block, :features], origins[block], 0
        for column in range(width):
            items[np.uint64(count)] = actions[max(0, origin[column])] << COLUMN_BITS | column
            count += origin[column] >= 0
        ordered, start = _sorted(items, spare, count, choices), 0
        while start < count:
            group = _group_at(ordered, start, count)
            start += len(group)
            action, now = group[0] >> COLUMN_BITS, _gathered(table, group, 0, scratch)
            for i in range(len(group)):
                paid[i] = rewards[np.uint32(origin[np.uint64(group[i] & COLUMN_MASK)])]
            if sparse:
                _scatter(now, now, 1.0, gram[action])
                for row in now:
                    for i in range(len(group)):
                        earned[action, _index(row[i], size)] += paid[i]
            else:
                _add(np.dot(now, now.T, product), 1.0, gram[action])
                for feature in range(features):
                    earned[action, feature] += _inner(now[feature], paid)


@kernel()
def follow(
    values: Matrix,
    leading: Actions,
    greedy: Actions,
    weights: Matrix,
    features: int,
    sparse: bool,
    cross: Matrix,
) -> int:
    """Make `greedy` so in `weights`, and return for how many samples that changed it.

    Args:
        cross: shape (actions, actions, k, k). For each of those samples, φ(s)φ(s′)ᵀ is moved from
            the old next action's block to the new one's. If it is empty, nothing is moved.
    """
    choices, width, changed = len(weights), values.shape[2], 0
    items, spare = np.empty(width, np.int64), np.empty(width, np.int64)
    scratch, q = np.empty((2, features * width)), np.empty((choices, width))
    product = np.empty((features, features))
    for block in range(len(values)):
        table, best = values[block, :features], spare
        _choose(values[block], weights, features, sparse, q, best)
        count = _changes(leading[block], greedy[block], best, choices, items)
        changed += count
        if not len(cross):
            continue
        ordered, start = _sorted(items, spare, count, choices * choices * (choices + 1)), 0
        while start < count:
            group = _group_at(ordered, start, count)
            start += len(group)
            key = group[0] >> COLUMN_BITS
            old, action, new = key // choices**2 + NONE, key // choices % choices, key % choices
            now, then = (
                _gathered(table, group, 1, scratch[0]),
                _gathered(table, group, 0, scratch[1]),
            )
            if not sparse:
                np.dot(now, then.T, product)
            for next_action, sign in ((new, 1.0), (old, -1.0)):
                if next_action == NONE:
                    continue
                if sparse:
                    _scatter(now, then, sign, cross[action, next_action])
                else:
                    _add(product, sign, cross[action, next_action])
    return changed


@kernel()
def _choose(
    table: Matrix, weights: Matrix, features: int, sparse: bool, q: Matrix, best: Indices
) -> None:
    """Put each column's best allowed action in `best`; ties go to the first."""
    choices, width = q.shape
    if not sparse:
        np.dot(weights, table[:features], q)
    for action in range(choices):
        if sparse:
            for column in range(width):
                q[action, column] = 0.0
            for row in table[:features]:
                for column in range(width):
                    q[action, column] += weights[action, _index(row[column], weights.shape[1])]
        if len(table) > features:
            for column in range(width):
                if not table[features + action, column]:
                    q[action, column] = -np.inf
    for column in range(width):
        best[column] = 0
    top = q[0]
    for action in range(1, choices):
        rival = q[action]
        for column in range(width):
            better = rival[column] > top[column]
            best[column] = max(best[column], action * better)
            top[column] = max(top[column], rival[column])


@kernel()
def _changes(leading: Actions, greedy: Actions, best: Indices, choices: int, items: Indices) -> int:
    """List the columns whose action changes, grouped by (old, leading, new). Count them."""
    any_changed = False
    for column in range(len(best)):
        old, new = greedy[column], best[column]
        key = np.int32(((old - NONE) * choices + leading[column]) * choices + new)
        changes = (old != new) & (leading[column] != NONE)
        greedy[column], best[column] = new, key << COLUMN_BITS | column if changes else NONE
        any_changed |= changes
    count = 0
    for column in range(len(best) if any_changed else 0):
        items[np.uint64(count)] = best[column]
        count += best[column] != NONE  # No branch: it could not be predicted.
    return count


@kernel()
def _sorted(items: Indices, spare: Indices, count: int, groups: int) -> Indices:
    """Return the first `count` items in order of their groups, by a radix sort."""
    places, shift = np.empty(257, np.uint64), COLUMN_BITS
    while count and (groups - 1) << COLUMN_BITS >> shift:
        for digit in range(257):
            places[digit] = 0
        for i in range(count):
            places[np.uint64((items[i] >> shift & 255) + 1)] += np.uint64(1)
        for digit in range(min(256, groups)):
            places[digit + 1] += places[digit]
        for i in range(count):
            place = np.uint64(items[i] >> shift & 255)
            spare[places[place]] = items[i]
            places[place] += np.uint64(1)
        items, spare, shift = spare, items, shift + 8
    return items


@kernel()
def _group_at(ordered: Indices, start: int, count: int) -> Indices:
    last, low, high = ordered[start] | COLUMN_MASK, start, count
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ordered[middle] <= last else (low, middle)
    return ordered[start:low]


@kernel()
def _gathered(table: Matrix, group: Indices, back: int, scratch: Vector) -> Matrix:
    """Return the columns that are `back` places before the group's."""
    result = scratch[: len(table) * len(group)].reshape(len(table), len(group))
    for row in range(0, len(table), 2):
        other = min(row + 1, len(table) - 1)
        a, b, x, y = table[row], table[other], result[row], result[other]
        for i in range(len(group)):
            column = np.uint64((group[i] & COLUMN_MASK) - back)
            x[i], y[i] = a[column], b[column]
    return result


@kernel()
def _add(product: Matrix, sign: float, total: Matrix) -> None:
    for row in range(len(total)):
        for column in range(len(total)):
            total[row, column] += sign * product[row, column]


@kernel(fastmath={"reassoc", "contract"})
def _inner(left: Vector, right: Vector) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@kernel()
def _scatter(left: Matrix, right: Matrix, sign: float, total: Matrix) -> None:
    for i in range(left.shape[1]):
        for one in range(len(left)):
            row = total[_index(left[one, i], len(total))]
            for other in range(len(right)):
                row[_index(right[other, i], len(total))] += sign


@kernel(forceinline=True)
def _index(value: float, size: int) -> np.uint64:
    """As in a program's lookup, an index out of range stands for the first."""
    return np.uint64(int(value) if 0 <= value < size else 0)
