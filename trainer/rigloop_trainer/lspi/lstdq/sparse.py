"""Bring the sums up to date with a policy, for a table of the indices of features that are 1."""

import numpy as np

from rigloop_protocol.common.arrays import Indices, Matrix, Vector
from rigloop_protocol.program.kernels import helper, kernel
from rigloop_trainer.lspi.lstdq.greedy import SLICE, Scratch, choose, list_changes, unpacked
from rigloop_trainer.lspi.lstdq.table import NONE, Actions


@kernel()
def update(
    values: Matrix,
    taken: Actions,
    chosen: Actions,
    features: int,
    weights: Matrix,
    choices: int,
    sums: Matrix,
    first: bool,
    scratch: Scratch,
) -> int:
    """As `dense.update`."""
    q, best, changes, size, changed = scratch[0][:choices], scratch[1], scratch[2], len(weights), 0
    for start in range(0, len(taken), SLICE):
        stop = min(start + SLICE, len(taken))
        _choose(values[start + 1 : stop + 1], features, weights, q, best)
        count = list_changes(taken[start:stop], chosen[start:], best, first, start, changes)
        changed += count
        for change in changes[: count if len(sums) else 0]:
            row, action, old, new = unpacked(change)
            now, then = values[row, :features], values[row + 1, :features]
            if first:
                _add(now, now, size, 1.0, sums[action, choices])
                for feature in now:
                    sums[action, choices, _index(feature, size), size] += values[row, features]
            for block, sign in ((new, 1.0), (old, -1.0)):
                if block != NONE:
                    _add(now, then, size, sign, sums[action, block])
    return changed


@kernel(allocates=True)
def add_ahead(
    values: Matrix, taken: Actions, chosen: Actions, features: int, weights: Matrix, total: Matrix
) -> None:
    """Add φ(s) max Q(s′, ·) of each sample to its action's row of `total`."""
    q, best = np.empty((len(total), SLICE)), np.empty(SLICE, np.int64)
    for start in range(0, len(taken), SLICE):
        stop = min(start + SLICE, len(taken))
        _choose(values[start + 1 : stop + 1], features, weights, q, best)
        for row in range(start, stop):
            if chosen[row] != NONE:
                value = _q_value(values, row + 1, features, weights, best[row - start])
                for j in range(features):
                    total[taken[row], _index(values[row, j], len(weights))] += value


@helper()
def _choose(rows: Matrix, features: int, weights: Matrix, q: Matrix, best: Indices) -> None:
    for row in range(len(rows)):
        for action in range(len(q)):
            q[action, row] = _q_value(rows, row, features, weights, action)
    choose(q, len(q), rows, features, best)


@helper(forceinline=True)
def _q_value(rows: Matrix, row: int, features: int, weights: Matrix, action: int) -> float:
    total = 0.0
    for j in range(features):
        total += weights[_index(rows[row, j], len(weights)), action]
    return total


@helper()
def _add(left: Vector, right: Vector, size: int, sign: float, total: Matrix) -> None:
    for one in left:
        for other in right:
            total[_index(one, size), _index(other, size)] += sign


@helper()
def _index(value: float, size: int) -> np.uint64:
    """As in a program's lookup, an index that is out of range stands for the first."""
    return np.uint64(int(value) if 0 <= value < size else 0)
