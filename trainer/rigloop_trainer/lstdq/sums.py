"""LSTDQ's sums, on all cores and in bounded memory."""

import math
from dataclasses import dataclass
from itertools import pairwise
from threading import Lock

import numpy as np

from rigloop_controller.basis import Basis, feature_program
from rigloop_protocol.arrays import Flags, Matrix
from rigloop_protocol.program.runner import run_on_columns
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.transitions import Transitions
from rigloop_trainer.lstdq import products
from rigloop_trainer.lstdq.table import BLOCK_COLUMNS, Table, tabulate
from rigloop_trainer.threads import in_threads, one_blas_thread

KEPT_NUMBERS = 80_000_000  # 640 MB of features. Any more are computed again in each iteration.
PART_NUMBERS = 400_000  # Features in one call of a kernel.
SHARE_NUMBERS = 100_000  # Fewer features than this are not worth another thread.
MAX_SHARES = 64
SHARES_NUMBERS = 1 << 23  # for all the shares' matrices together


def features_of(task: Task, basis: Basis, states: Matrix) -> tuple[Matrix, Flags]:
    """Return φ(s), shape (n, basis size), and the allowed actions, shape (n, actions)."""
    outputs = run_on_columns(feature_program(task, basis), states.T).T
    features, allowed = np.split(outputs, [-len(task.action.values)], axis=1)
    if basis.sparse:
        dense = np.zeros((len(states), basis.size(list(task.state))))
        np.put_along_axis(dense, features.astype(np.int64), 1.0, axis=1)
        features = dense
    return features, allowed != 0


@dataclass
class _Part:
    """A stretch of samples, with its table if there was room to keep that."""

    rows: slice
    table: Table | None = None


class Sums:
    """With φ = φ(s, a), and φ′ = φ(s′, π(s′)) or 0 at a terminal, over the flattened weights:

    Attributes:
        gram: Σ φφᵀ, shape (weights, weights).
        cross: Σ φφ′ᵀ for the policy π last given to `follow`, shape (weights, weights).
        rewards: Σ φr, shape (weights,).

    The samples are dealt into shares, each with its own sums, which are then added in order. The
    deal depends on the job's size alone, so the result does not depend on the number of threads.
    """

    def __init__(self, task: Task, basis: Basis, data: Transitions) -> None:
        actions, size = self.shape = (len(task.action.values), basis.size(list(task.state)))
        program = feature_program(task, basis)
        self._features, self._sparse = program.output_count - actions, basis.sparse
        if task.action.allowed_when is None:
            program = program._replace(output_count=self._features)
        self._program, self._data = program, data
        self._shares = _deal(len(data), self._features, actions * size)
        columns = 2 * len(data) + 2 * BLOCK_COLUMNS * sum(map(len, self._shares))
        self._store = _Store(min(KEPT_NUMBERS, program.output_count * columns))
        self._weights: Matrix | None = None
        self._crosses = np.zeros((len(self._shares), actions, actions, size, size))

        with one_blas_thread():
            grams, rewards = zip(*in_threads(self._fixed_sums, self._shares), strict=True)
        self.rewards: Matrix = np.sum(rewards, axis=0).ravel()
        self.gram, self.cross = np.zeros((2, actions * size, actions * size))
        for action, block in enumerate(np.sum(grams, axis=0)):
            self.gram.reshape(*self.shape, *self.shape)[action, :, action] = block

    def follow(self, weights: Matrix) -> int:
        """Make π greedy in `weights`, shape (actions, basis size); ties go to the first action.

        Returns:
            The number of samples whose next action changed.
        """
        weights = np.array(weights, np.float64, order="C").reshape(self.shape)

        def follow_share(share: int) -> int:
            cross = self._crosses[share]
            return sum(self._follow(self._table(p), weights, cross) for p in self._shares[share])

        with one_blas_thread():
            changed = sum(in_threads(follow_share, range(len(self._shares))))
        self._weights = weights
        if changed:
            self.cross = self._crosses.sum(axis=0).swapaxes(1, 2).reshape(self.gram.shape)
        return changed

    def _fixed_sums(self, share: list[_Part]) -> tuple[Matrix, Matrix]:
        gram, rewards = np.zeros((*self.shape, self.shape[1])), np.zeros(self.shape)
        for part in share:
            data = self._data[part.rows]
            table, origins = tabulate(self._program, data, self._store.take)
            samples = (table.values, origins, data.actions, data.rewards)
            products.add_fixed(*samples, self._features, self._sparse, gram, rewards)
            part.table = table if self._store.holds(table.values) else None
        return gram, rewards

    def _table(self, part: _Part) -> Table:
        if part.table is not None:
            return part.table
        table, _ = tabulate(self._program, self._data[part.rows], np.empty)
        if self._weights is not None:
            self._follow(table, self._weights, np.empty((0, 0, 0, 0)))
        return table

    def _follow(self, table: Table, weights: Matrix, cross: Matrix) -> int:
        return products.follow(*table, weights, self._features, self._sparse, cross)


def _deal(samples: int, features: int, weights: int) -> list[list[_Part]]:
    """Cut the samples into shares, and each share into parts."""
    worthwhile = samples * features // max(SHARE_NUMBERS, 2 * weights**2)
    most = max(1, min(worthwhile, MAX_SHARES, SHARES_NUMBERS // weights**2))
    shares = 1 << int(math.log2(most))  # That divides evenly among most machines' cores.
    each = math.ceil(samples / shares / max(4 * BLOCK_COLUMNS, PART_NUMBERS // features))
    edges = [samples * i // max(1, shares * each) for i in range(shares * each + 1)]
    parts = [_Part(slice(start, stop)) for start, stop in pairwise(edges)]
    return [parts[share * each : (share + 1) * each] for share in range(shares)]


class _Store:
    """Room for tables. It is one array, because the system gives a large one far more quickly."""

    def __init__(self, numbers: int) -> None:
        self._room, self._lock = np.empty(numbers + 8), Lock()
        self._used = -self._room.ctypes.data % 64 // 8  # A vector then spans one cache line.

    def take(self, shape: tuple[int, ...]) -> Matrix:
        """Return an array from the store or, once that is full, one that is not to be kept."""
        with self._lock:
            start, stop = self._used, self._used + math.prod(shape)
            if stop > len(self._room):
                return np.empty(shape)
            self._used = stop
        return self._room[start:stop].reshape(shape)

    def holds(self, array: Matrix) -> bool:
        return array.base is self._room
