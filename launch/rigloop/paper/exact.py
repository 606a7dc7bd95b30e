"""Exact values, for a plant with few states that can list its outcomes."""

from itertools import product

import numpy as np

from rigloop_controller.policy import Policy
from rigloop_protocol.common.arrays import Indices, Matrix, Vector
from rigloop_protocol.task.schema import Task
from rigloop_trainer.lspi.batch.successors import successors

TIE = 1e-6  # Actions whose values are this close are equally good.


class Exact:
    """A task that never ends, as a Markov decision process. A *choice* is an action for each state.

    Args:
        values: all that each signal of the state can be.

    Attributes:
        moves: P(s, a, s′), shape (states, actions, states).
        rewards: R(s, a), shape (states, actions).
    """

    def __init__(self, task: Task, *values: range | tuple[float, ...]) -> None:
        self.task, self.states = task, np.array(list(product(*values)), dtype=np.float64)
        size, actions = len(self.states), len(task.action.commands)
        self._rows = np.arange(size)
        pairs = np.repeat(self.states, actions, axis=0), np.tile(np.arange(actions), size)
        self.moves, self.rewards = np.zeros((size, actions, size)), np.zeros((size, actions))
        for chances, rewards, _, reached in successors(task, *pairs):
            arrives = (reached[:, None] == self.states).all(axis=2)
            self.moves += (chances[:, None] * arrives).reshape(self.moves.shape)
            self.rewards += (chances * rewards).reshape(self.rewards.shape)

    def choice_of(self, policy: Policy) -> Indices:
        commands = [policy.act(state) for state in self.states.tolist()]
        return np.array([self.task.action.commands.index((u,)) for u in commands])

    def values(self, choice: Indices, discount: float | None = None) -> Vector:
        """Return V = (I − γP)⁻¹ R."""
        discount = self.task.discount if discount is None else discount
        matrix = np.eye(len(choice)) - discount * self.moves[self._rows, choice]
        return np.linalg.solve(matrix, self.rewards[self._rows, choice]).astype(np.float64)

    def q_values(self, choice: Indices, discount: float | None = None) -> Matrix:
        discount = self.task.discount if discount is None else discount
        return self.rewards + discount * self.moves @ self.values(choice, discount)

    def best_choice(self, discount: float | None = None) -> Indices:
        """Return the optimal policy, by policy iteration."""
        choice = np.zeros(len(self.states), np.int64)
        while True:
            q = self.q_values(choice, discount)
            better = q.max(axis=1) > q[self._rows, choice] + TIE
            if not better.any():
                return choice
            choice = np.where(better, q.argmax(axis=1), choice)

    def wrong_states(self, choice: Indices) -> int:
        q = self.q_values(self.best_choice())
        return int(np.sum(q[self._rows, choice] < q.max(axis=1) - TIE))

    def steady_state(self, choice: Indices) -> Vector:
        """Return d with d P = d and Σ d = 1."""
        matrix = np.eye(len(choice)) - self.moves[self._rows, choice].T + 1
        return np.linalg.solve(matrix, np.ones(len(choice))).astype(np.float64)

    def average_reward(self, choice: Indices) -> float:
        return float(self.steady_state(choice) @ self.rewards[self._rows, choice])
