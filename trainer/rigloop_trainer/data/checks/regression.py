"""The regressions that tell a command's effect from a plant's own motion."""

import math
from itertools import combinations_with_replacement

import numpy as np

from rigloop_protocol.common.arrays import Flags, Indices, Matrix, Vector, wrapped
from rigloop_protocol.task.consistency import origin_of
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.transitions import Transitions

PREDICTABLE = 0.1  # The share of a command's variance that, if the state explains it, is feedback.


def linear_scores(task: Task, data: Transitions, commands: Matrix) -> tuple[Matrix, Flags]:
    """Return √n times the partial correlation of commands and changes, given the state.

    Returns:
        The scores, shape (commands, signals), and which commands are lively and unpredictable.
    """
    size, parts = data.states.shape[1], commands.shape[1]
    table = np.vstack([data.states.T, commands.T, _changes(task, data.states, data.next_states).T])
    table -= table.mean(axis=1, keepdims=True)
    table /= np.abs(table).max(axis=1, keepdims=True) + 1e-300
    products = table @ table.T / len(data)
    fit = np.linalg.solve(products[:size, :size] + 1e-12 * np.eye(size), products[:size, size:])
    left = products[size:, size:] - products[size:, :size] @ fit  # What the state cannot explain.
    variances = np.maximum(left.diagonal(), 1e-9)
    scores = left[:parts, parts:] / np.sqrt(np.outer(variances[:parts], variances[parts:]))
    free = np.maximum(0.2, (1 - PREDICTABLE) * products.diagonal()[size : size + parts])
    return scores * math.sqrt(len(data)), variances[:parts] > free


def is_held(command: Vector) -> bool:
    """Return whether a command changes on few ticks."""
    return bool(np.count_nonzero(np.diff(command)) < 0.25 * len(command))


class Regression:
    """Least squares on runs of transitions, with polynomials in the state as nuisance terms."""

    def __init__(self, task: Task, data: Transitions) -> None:
        self._task, self._data = task, data
        self._run = np.cumsum(np.append(0, (data.states[1:] != data.next_states[:-1]).any(axis=1)))
        self._polynomials = _polynomials(task, data.states)

    def runs(self, ticks: int) -> Indices:
        """Return the transitions that begin `ticks` unbroken ticks."""
        return np.flatnonzero(
            self._run[ticks - 1 :] == self._run[: max(0, len(self._run) - ticks + 1)]
        )

    def explained(self, command: Vector) -> float:
        """Return the share of a command's variance that the state explains, beyond chance."""
        squares = np.sum((_standard(command) @ self._polynomials) ** 2) - self._polynomials.shape[1]
        return float(squares / (len(command) - self._polynomials.shape[1]))

    def follows_from_state(self, command: Vector) -> bool:
        """Return whether the state says, almost without fail, what the command is."""
        explained = self.explained(command)
        if explained < PREDICTABLE or (explained > 0.995 and len(np.unique(command)) > 30):
            return explained > PREDICTABLE
        middle = np.median(command)
        high: Flags = min(command > middle, command >= middle, key=lambda h: abs(h.mean() - 0.5))
        # A few long steps can be told apart by the states that they led to, whatever chose them.
        if np.count_nonzero(np.diff(high)) < max(30, self._polynomials.shape[1]):
            return False
        features = self._polynomials * math.sqrt(len(command))
        weights, ridge = np.zeros(features.shape[1]), 1e-3
        for _ in range(15):  # Logistic regression, by Newton's method.
            probability = 0.5 + 0.5 * np.tanh(features @ weights / 2)
            slope = features.T @ (high - probability) - ridge * weights
            curvature = (features.T * (probability * (1 - probability))) @ features
            weights += np.linalg.solve(curvature + ridge * np.eye(len(weights)), slope)
            misclassified = np.count_nonzero((features @ weights > 0) != high)
            if misclassified < 0.03 * min(high.sum(), (~high).sum()):
                return True
        return False

    def response(self, command: Vector, ticks: int, held: int = 1) -> float:
        """Return the largest t statistic of a change over `ticks`, regressed on a command.

        Args:
            held: take the command's mean over this many ticks. That shows a weak effect better,
                but is no proof by itself, since feedback makes later commands follow the change.
        """
        if self._too_few(rows := self.runs(ticks), ticks):
            return 0.0
        mean = np.convolve(command, np.ones(held), "valid")[rows]
        return self._largest_t(rows, ticks, self._regressors(rows, mean), self._polynomials[rows])

    def partial_response(
        self, command: Vector, ticks: int, lead: int, state_lead: int = 0, past: int = 0
    ) -> float:
        """Return the same for u[k + lead], given the other of u[k] and u[k + 1].

        Args:
            state_lead: 1 to be given the state reached, which is all that a controller could see.
            past: how many earlier changes to be given too, in place of rates that are not measured.
        """
        if self._too_few(rows := self.runs(max(2, ticks) + past) + past, ticks):
            return 0.0
        tested, other = (self._regressors(rows, command[rows + k]) for k in (lead, 1 - lead))
        changes = _changes(self._task, self._data.states, self._data.next_states)
        earlier = [_standard(each) for lag in range(past) for each in changes[rows - 1 - lag].T]
        given = np.column_stack([self._polynomials[rows + state_lead], other, *earlier])
        return self._largest_t(rows, ticks, tested, given, not is_held(command))

    def _too_few(self, rows: Indices, ticks: int) -> bool:
        return len(rows) < max(3 * self._polynomials.shape[1], 13 * ticks)

    def _regressors(self, rows: Indices, command: Vector) -> Matrix:
        """Return u, u² and each u·xᵢ, since a command's gain may vary."""
        u = _standard(command)
        terms = [u, u**2, *(u * _standard(signal) for signal in self._data.states[rows].T)]
        return np.column_stack([_standard(term) for term in terms])

    def _largest_t(
        self, rows: Indices, ticks: int, causes: Matrix, given: Matrix, robust: bool = True
    ) -> float:
        """Return the largest |t| of any cause with any signal's change, by Frisch-Waugh-Lovell.

        Args:
            robust: use sandwich errors. Those can show nothing from a few changes of command.
        """
        states, reached = self._data.states[rows], self._data.next_states[rows + ticks - 1]
        changes = [_standard(change) for change in _changes(self._task, states, reached).T]
        table = np.column_stack([causes, *changes])
        table -= given @ np.linalg.lstsq(given.T @ given, given.T @ table, rcond=1e-12)[0]
        table[np.abs(table) < 1e-7] = 0
        best = 0.0
        for cause in table.T[: causes.shape[1]]:
            # Summed in blocks, since runs overlap. The error then allows for uneven noise too.
            products = cause[:, None] * table[:, causes.shape[1] :]
            blocks = np.add.reduceat(products, np.arange(0, len(rows), ticks))
            even = cause.std() * np.linalg.norm(table[:, causes.shape[1] :], axis=0)
            errors = np.linalg.norm(blocks, axis=0) if robust else even * math.sqrt(ticks)
            scores = np.abs(blocks.sum(axis=0)) / (errors + 1e-300)
            best = max(best, float(scores.max()))
        return best


def _changes(task: Task, before: Matrix, after: Matrix) -> Matrix:
    """Return how each signal changed. A past command would answer the command by definition."""
    changes = after - before
    for column, (name, signal) in enumerate(task.state.items()):
        if signal.wrap:
            changes[:, column] = wrapped(changes[:, column])
        elif not signal.measured and origin_of(task, name)[0] not in task.signals:
            changes[:, column] = 0
    return changes


def factors(task: Task, states: Matrix) -> list[Vector]:
    """Return the state's signals, with a sine and a cosine in place of each wrapped angle."""
    pairs = zip(task.state.values(), states.T, strict=True)
    return [f for signal, x in pairs for f in ([np.sin(x), np.cos(x)] if signal.wrap else [x])]


def _polynomials(task: Task, states: Matrix) -> Matrix:
    """Return orthonormal columns that span the state's products, to as high a degree as is safe."""
    plain = factors(task, states)
    linear = [np.ones(len(states)), *map(_standard, plain)]
    most = min(60, len(states) // 10)
    degree = max(d for d in (1, 2, 3) if d == 1 or math.comb(len(plain) + d, d) <= most)
    terms = [np.prod(term, axis=0) for term in combinations_with_replacement(linear, degree)]
    vectors, sizes, _ = np.linalg.svd(np.array(terms).T, full_matrices=False)
    spanning: Matrix = vectors[:, sizes > 1e-9 * sizes[0]]
    return spanning


def _standard(column: Vector) -> Vector:
    """Return a column with mean 0 and spread 1, or zeros if it is constant."""
    scaled = column / (np.abs(column).max() or 1.0)
    spread = scaled.std()
    standard: Vector = (scaled - scaled.mean()) / (spread if spread > 1e-12 else np.inf)
    return standard
