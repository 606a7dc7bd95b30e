"""The sums over samples that LSTDQ, and every method built on it, needs."""

import numpy as np

from rigloop_controller.basis import Basis, feature_program
from rigloop_protocol.arrays import Flags, Matrix
from rigloop_protocol.program.runner import run_on_columns
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.transitions import Transitions


def features_of(task: Task, basis: Basis, states: Matrix) -> tuple[Matrix, Flags]:
    """Return φ(s), shape (n, basis size), and the allowed actions, shape (n, actions)."""
    outputs = run_on_columns(feature_program(task, basis), states.T).T
    features, allowed = np.split(outputs, [-len(task.action.values)], axis=1)
    if basis.sparse:
        dense = np.zeros((len(states), basis.size(list(task.state))))
        np.put_along_axis(dense, features.astype(np.int64), 1.0, axis=1)
        features = dense
    return features, allowed != 0


class Sums:
    """With φ = φ(s, a), and φ′ = φ(s′, π(s′)) or 0 at a terminal, over the flattened weights:

    Attributes:
        gram: Σ φφᵀ, shape (weights, weights).
        cross: Σ φφ′ᵀ for the policy π last given to `follow`, shape (weights, weights).
        rewards: Σ φr, shape (weights,).
    """

    def __init__(self, task: Task, basis: Basis, data: Transitions) -> None:
        features, _ = features_of(task, basis, data.states)
        following, self._allowed = features_of(task, basis, data.next_states)
        following[data.terminated] = 0
        actions, size = len(task.action.values), features.shape[1]
        self.shape = (actions, size)
        self._blocks = [slice(a * size, (a + 1) * size) for a in range(actions)]
        self._groups = [np.flatnonzero(data.actions == a) for a in range(actions)]
        self._features, self._following = features, following
        self._greedy = np.full(len(data), -1)
        self.gram = np.zeros((actions * size, actions * size))
        self.cross = np.zeros_like(self.gram)
        self.rewards = np.zeros(actions * size)
        for block, rows in zip(self._blocks, self._groups, strict=True):
            self.gram[block, block] = features[rows].T @ features[rows]
            self.rewards[block] = data.rewards[rows] @ features[rows]

    def follow(self, weights: Matrix) -> int:
        """Make π greedy in `weights`, shape (actions, basis size); ties go to the first action.

        Returns:
            The number of samples whose next action changed.
        """
        greedy = np.where(self._allowed, self._following @ weights.T, -np.inf).argmax(axis=1)
        changed = int(np.count_nonzero(greedy != self._greedy))
        self._greedy = greedy
        for block, group in zip(self._blocks, self._groups, strict=True):
            for next_action, next_block in enumerate(self._blocks):
                rows = group[greedy[group] == next_action]
                self.cross[block, next_block] = self._features[rows].T @ self._following[rows]
        return changed
