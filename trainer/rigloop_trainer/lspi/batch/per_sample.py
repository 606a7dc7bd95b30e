"""Each sample's features, for the methods that need more of them than their sums."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from rigloop_controller.basis import Basis
from rigloop_protocol.common.arrays import Flags, Indices, Matrix, Vector
from rigloop_protocol.task.schema import Task
from rigloop_trainer.lspi.features import basis_outputs
from rigloop_trainer.lspi.linear import check_finite


class Features(NamedTuple):
    """φ(s) for n states, in one form for dense and sparse bases.

    Attributes:
        places, values: which features may be other than 0, and what they are, shape (n, active).
        allowed: the actions that each state allows, shape (n, actions).
        size: of the basis.
    """

    places: Indices
    values: Matrix
    allowed: Flags
    size: int

    def greedy(self, weights: Matrix) -> Indices:
        """Return each state's best allowed action; ties go to the first."""
        values = self._rows(self.places, self.size) @ weights.T
        actions: Indices = np.where(self.allowed, values, -np.inf).argmax(axis=1)
        return actions

    def with_actions(self, actions: Indices) -> csr_array:
        """Return φ(s, a), shape (n, weights)."""
        places = self.places + self.size * actions[:, None]
        return self._rows(places, self.size * self.allowed.shape[1])

    def following(self, weights: Matrix) -> csr_array:
        """Return φ(s, π(s)) for the policy that is greedy in `weights`."""
        return self.with_actions(self.greedy(weights))

    def _rows(self, places: Indices, width: int) -> csr_array:
        starts = np.arange(len(places) + 1) * places.shape[1]
        return csr_array((self.values.ravel(), places.ravel(), starts), (len(places), width))


def features_at(
    task: Task, basis: Basis, states: Matrix, share: Vector | Flags | None = None
) -> Features:
    """Return the features of each state, times its `share`, which is 0 for a terminal one."""
    values, allowed = basis_outputs(task, basis, states)
    size = basis.size(list(task.observed))
    if basis.sparse:
        places, values = values.astype(np.int64, order="C"), np.ones(values.shape)
    else:
        places, values = np.tile(np.arange(size), (len(states), 1)), values.copy()
    if share is not None:
        values[share == 0] = 0
        values *= share[:, None]
    check_finite(values)
    return Features(places, values, allowed, size)
