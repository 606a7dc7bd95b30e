"""Bring the sums up to date with a policy, for a table of dense features.

Samples whose next action changed are put into groups with the same action, old next action and new
one. The products of a group all go to the same places, so they are added up in registers first.
"""

import numpy as np
from numpy.typing import NDArray

from rigloop_protocol.common.arrays import Indices, Matrix
from rigloop_protocol.program.kernels import helper, kernel
from rigloop_trainer.lspi.lstdq import tile
from rigloop_trainer.lspi.lstdq.greedy import SLICE, WINDOW, Scratch, choose, list_changes, unpacked
from rigloop_trainer.lspi.lstdq.table import NONE, Actions
from rigloop_trainer.lspi.lstdq.tile import COLUMNS, ROWS, STRIP

BATCH = 128  # samples of a group that are multiplied together, in the nearest cache
AHEAD = 512  # numbers of the table that are being fetched while others are used


@kernel(allocates=tile.ALLOCATES)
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
    """Make a table's next actions greedy in `weights`, and return how many changed.

    Args:
        features: how many of a row's values are features.
        weights: one column for each of the `choices` actions, padded to whole tiles.
        sums: shape (actions, actions + 1, k, k + 1), padded to whole tiles. For the samples of
            action a, `sums[a, b]` is Σ φ(s)φ(s′)ᵀ over those whose next action is b, and
            `sums[a, -1]` is Σ φ(s)(φ(s), r)ᵀ from the diagonal up. If it is empty, only the
            next actions are updated.
        first: the samples are not yet in `sums` at all.
    """
    (q, best, changes, links, heads), changed = scratch, 0
    for window in range(0, len(taken), WINDOW):
        count = 0
        for start in range(window, min(window + WINDOW, len(taken)), SLICE):
            stop = min(start + SLICE, len(taken))
            following = values[start + 1 : stop + 1]
            _q_values(following, weights, q)
            choose(q, choices, following, features, best)
            count += list_changes(
                taken[start:stop], chosen[start:], best, first, start, changes[count:]
            )
        changed += count
        if len(sums):
            _add_groups(values, features, changes[:count], first, sums, heads, links, best)
    return changed


@helper()
def _q_values(rows: Matrix, weights: Matrix, q: Matrix) -> None:
    (features, width), step = weights.shape, rows.shape[1]
    for row in range(0, len(rows), COLUMNS):
        for action in range(0, width, COLUMNS):
            total, place = tile.zeros(), row * step
            for j in range(features):
                tile.prefetch(rows, place + COLUMNS * (step + j) + AHEAD)
                total = tile.plus_outer(total, rows, place + j, step, weights, j * width + action)
            tile.store_turned(q, action * SLICE + row, SLICE, total)


@helper()
def _add_groups(
    values: Matrix,
    features: int,
    changes: Indices,
    first: bool,
    sums: Matrix,
    heads: NDArray[np.uint16],
    links: Indices,
    places: Indices,
) -> None:
    """Chain each group's changes into a list, counted from 1; then empty the lists in batches."""
    choices = len(sums)
    for index in range(len(changes)):
        group = _group_of(changes[index], choices)
        links[index], heads[group] = heads[group], index + 1
    done = 0
    for change in changes:
        group = _group_of(change, choices)
        while heads[group]:
            size, entry = 0, np.int64(heads[group])
            while entry and size < BATCH:
                i = np.uint64(entry - 1)
                places[np.uint64(size)] = unpacked(changes[i])[0] * values.shape[1]
                size, entry = size + 1, links[i]
            heads[group], done = entry, done + size
            _, action, old, new = unpacked(change)
            if first:
                _move(values, places[:size], features, sums[action], old, choices)
            if new != NONE:
                _move(values, places[:size], features, sums[action], old, new)
        if done == len(changes):
            return


@helper()
def _group_of(change: int, choices: int) -> np.uint64:
    _, action, old, new = unpacked(change)
    return np.uint64(((old - NONE) * (choices + 1) + new - NONE) * choices + action)


@helper()
def _move(values: Matrix, places: Indices, features: int, sums: Matrix, old: int, new: int) -> None:
    """Add the products of the rows at `places` to `sums[new]`, and take them from `sums[old]`."""
    blocks, height, width = sums.shape
    own = new == blocks - 1  # Each row with itself and its reward, above the diagonal.
    ahead = 0 if own else values.shape[1]
    for row in range(0, features, ROWS):
        for column in range(row // COLUMNS * COLUMNS if own else 0, features + own, STRIP):
            both = STRIP > COLUMNS and column + COLUMNS < features + own
            left = right = tile.zeros()
            for i in range(len(places)):
                now, then = places[i] + row, places[i] + ahead + column
                left = tile.plus_outer(left, values, now, 1, values, then)
                if both:
                    right = tile.plus_outer(right, values, now, 1, values, then + COLUMNS)
            for block, sign in ((new, 1.0), (old, -1.0)):
                place = (block * height + row) * width + column
                if block != NONE:
                    tile.add_to(sums, place, width, sign, left)
                    if both:
                        tile.add_to(sums, place + COLUMNS, width, sign, right)
