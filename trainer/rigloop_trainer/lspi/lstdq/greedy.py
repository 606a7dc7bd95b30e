"""Choose next actions from their Q values, and list the samples for which that is a change."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from rigloop_protocol.common.arrays import Indices, Matrix
from rigloop_protocol.program.kernels import helper
from rigloop_trainer.lspi.lstdq.table import NONE, Actions
from rigloop_trainer.lspi.lstdq.tile import COLUMNS, padded

SLICE = 256  # rows whose Q values are held at once
WINDOW = 8 * SLICE  # rows whose samples are grouped together

Scratch: TypeAlias = tuple[Matrix, Indices, Indices, Indices, NDArray[np.uint16]]


def scratch_for(choices: int) -> Scratch:
    """Return room for Q values, best actions, changes, and the links and heads of their lists."""
    best, changes, links = np.empty((3, WINDOW), np.int64)
    heads = np.zeros(choices * (choices + 1) ** 2, np.uint16)
    return np.empty((padded(choices, COLUMNS), SLICE)), best, changes, links, heads


@helper()
def choose(q: Matrix, choices: int, following: Matrix, features: int, best: Indices) -> None:
    """Put the best allowed action of each row in `best`. Ties go to the first.

    Args:
        q: shape (actions or more, SLICE). It is spoilt.
        following: the table's rows that `q` is for.
    """
    for action in range(following.shape[1] - features - 1):
        for i in range(len(following)):
            if not following[i, features + 1 + action]:
                q[action, i] = -np.inf
    for i in range(len(following)):
        best[i] = 0
    for action in range(1, choices):
        for i in range(len(following)):
            top, value = q[0, i], q[np.uint64(action), i]
            best[i], q[0, i] = max(best[i], action * (value > top)), max(top, value)


@helper()
def list_changes(
    taken: Actions, chosen: Actions, best: Indices, first: bool, start: int, changes: Indices
) -> int:
    """Bring `chosen` up to date, put the samples that changed in `changes`, and count them.

    Args:
        best: for the row after each of `taken`. It is spoilt.
        first: count every sample, as changing from NONE.
        start: the number of the first row.
    """
    any_changed, count = False, np.uint64(0)
    for i in range(len(taken)):
        was, ahead = chosen[i], best[i]
        old, new = NONE if first else was, NONE if was == NONE else ahead
        changed = (taken[i] != NONE) & ((old != new) | first)
        packed = (start + i) << 27 | (old - NONE) << 18 | (new - NONE) << 9 | taken[i]
        chosen[i], best[i] = new, packed if changed else NONE
        any_changed |= changed
    for i in range(len(taken) if any_changed else 0):
        change = changes[count] = best[i]
        count += np.uint64(change != NONE)  # An `if` could not be predicted.
    return int(np.int64(count))


@helper()
def unpacked(change: int) -> tuple[int, int, int, int]:
    """Return a change's row, its sample's action, the old next action and the new one."""
    return change >> 27, change & 511, (change >> 18 & 511) + NONE, (change >> 9 & 511) + NONE
