"""LSTDQ's sums, on all cores and in bounded memory."""

import math
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

import numpy as np

from rigloop_controller.basis import Basis
from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.transitions import Transitions
from rigloop_trainer.lspi.lstdq import dense, sparse
from rigloop_trainer.lspi.lstdq.greedy import WINDOW, scratch_for
from rigloop_trainer.lspi.lstdq.store import Store
from rigloop_trainer.lspi.lstdq.table import SPARE_ROWS, Table, row_program, tabulate
from rigloop_trainer.lspi.lstdq.tile import COLUMNS, ROWS, padded
from rigloop_trainer.parallel.threads import in_threads

PART_NUMBERS = 400_000  # Features in one call of a kernel.
SHARE_NUMBERS = 200_000  # Fewer features than this are not worth another thread.
MAX_SHARES = 64
SHARES_NUMBERS = 1 << 23  # for all the shares' matrices together


@dataclass
class _Part:
    """A stretch of samples, with its table if there was room to keep that."""

    rows: slice
    table: Table | None = None


class Sums:
    """With φ = φ(s, a), and φ′ = φ(s′, π(s′)) or 0 at a terminal, over the flattened weights:

    Attributes:
        gram: Σ φφᵀ, shape (weights, weights).
        rewards: Σ φr, shape (weights,).

    The samples are dealt into shares, each with its own sums, which are then added in order. The
    deal depends on the job's size alone, so the result does not depend on the number of threads.
    """

    def __init__(self, task: Task, basis: Basis, data: Transitions) -> None:
        actions, size = self.shape = (len(task.action.commands), basis.size(list(task.observed)))
        self._program, self._features = row_program(task, basis)
        self._sparse = basis.sparse
        block = (actions, actions + 1, padded(size, ROWS), padded(size + 1, COLUMNS))
        self._data, self._shares = data, _deal(len(data), self._features, math.prod(block))
        most_rows = 2 * len(data) + SPARE_ROWS * sum(map(len, self._shares))
        self._store = Store(most_rows * self._program.output_count, data.bytes_in_memory)
        self._sums = np.zeros((len(self._shares), *block))
        self._blocks = self._sums[:, :, :-1, :size, :size]
        self._weights, self._followed = np.zeros((size, padded(actions, COLUMNS))), False

        in_threads(self._begin, range(len(self._shares)))
        fixed = _added(self._sums[:, :, -1, :size, : size + 1])
        self.rewards: Vector = fixed[:, :, size].ravel()
        self.gram = np.zeros((actions * size, actions * size))
        upper = np.arange(size)[:, None] <= np.arange(size)
        for action, half in enumerate(fixed[:, :, :size]):
            own = slice(action * size, (action + 1) * size)
            self.gram[own, own] = np.where(upper, half, half.T)

    @property
    def cross(self) -> Matrix:
        """Σ φφ′ᵀ for the policy π last given to `follow`, shape (weights, weights)."""
        return np.array(_added(self._blocks).swapaxes(1, 2), order="C").reshape(self.gram.shape)

    def follow(self, weights: Matrix) -> int:
        """Make π greedy in `weights`, shape (actions, basis size); ties go to the first action.

        Returns:
            The number of samples whose next action changed. The first time, that is all of them.
        """
        new, changed = np.zeros(self._weights.shape), 0
        new[:, : len(weights)] = weights.T

        def revise(share: int) -> int:
            tables = map(self._table, self._shares[share])
            return sum(self._update(table, new, self._sums[share]) for table in tables)

        if new.tobytes() != self._weights.tobytes():
            changed = sum(in_threads(revise, range(len(self._shares))))
        changed = changed if self._followed else len(self._data)
        self._weights, self._followed = new, True
        return changed

    def ahead(self, weights: Matrix) -> Vector:
        """Return Σ φ max Q(s′, ·), shape (weights,). This may `follow` the weights."""
        if not self._sparse:
            self.follow(weights)
            total: Matrix = (self._blocks @ weights[:, :, None]).sum(axis=(0, 2))
            return total.ravel()
        # A sparse basis has far more entries in its matrix than work in its samples.
        columns, totals = np.array(weights.T, order="C"), np.zeros((len(self._shares), *self.shape))

        def add_up(share: int) -> None:
            for table in map(self._table, self._shares[share]):
                sparse.add_ahead(*table, self._features, columns, totals[share])

        in_threads(add_up, range(len(self._shares)))
        return _added(totals).ravel()

    def _begin(self, share: int) -> None:
        """Sum a share's samples, for the policy of zero weights that most methods start from."""
        for part in self._shares[share]:
            table = tabulate(self._program, self._data[part.rows], self._store.take)
            self._update(table, self._weights, self._sums[share], first=True)
            part.table = table if self._store.holds(table.values) else None

    def _table(self, part: _Part) -> Table:
        if part.table is not None:
            return part.table
        table = tabulate(self._program, self._data[part.rows], self._store.borrow)
        self._update(table, self._weights, self._sums[0, :0])
        return table

    def _update(self, table: Table, weights: Matrix, sums: Matrix, first: bool = False) -> int:
        update, choices = sparse.update if self._sparse else dense.update, self.shape[0]
        return update(*table, self._features, weights, choices, sums, first, scratch_for(choices))


def _added(shares: Matrix) -> Matrix:
    with np.errstate(over="ignore", invalid="ignore"):  # The solver explains these to the user.
        total: Matrix = reduce(np.add, shares)
    return total


def _deal(samples: int, features: int, sums: int) -> list[list[_Part]]:
    """Cut the samples into shares that each have this many sums, and each share into parts."""
    worthwhile = samples * features // max(SHARE_NUMBERS, sums // 4)
    most = max(1, min(worthwhile, MAX_SHARES, SHARES_NUMBERS // sums))
    shares = 1 << int(math.log2(most))  # That divides evenly among most machines' cores.
    each = math.ceil(samples / shares / max(WINDOW, PART_NUMBERS // features))
    edges = [samples * i // max(1, shares * each) for i in range(shares * each + 1)]
    parts = [_Part(slice(start, stop)) for start, stop in pairwise(edges)]
    return [parts[share * each : (share + 1) * each] for share in range(shares)]
