"""On-line LSPI (Buşoniu et al. 2010): solve LSTDQ's running sums again every few ticks."""

import math
from collections.abc import Callable
from concurrent.futures import Executor, Future

import numpy as np

from rigloop_controller.basis import basis_of
from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_protocol.task.schema import Task
from rigloop_trainer.lspi.linear import solve
from rigloop_trainer.lspi.online.updates import (
    COUNTS,
    EARNED,
    EMPHASIS,
    NEWEST,
    SAMPLES,
    TERMINAL,
    LearnerState,
    follow_greedy,
)

INERTIA = 1.0  # The last weights count for this many samples, which carries a saved policy over.
CALM = 100  # ticks with nothing to learn from, after which the weights are left alone
LONGEST_FADE = 1e50  # The sums are rescaled before the emphasis grows past this.


class Solving:
    """Keeps a learner's weights up with its sums.

    Args:
        background: where to solve, so that no tick waits. Without it, that is done at once.
    """

    def __init__(self, task: Task, state: LearnerState, background: Executor | None) -> None:
        self._ridge, self._background = basis_of(task).ridge, background
        self._survival = bool(task.episode.fails_when) and not task.episode.succeeds_when
        every = task.learn.solve_every or max(10, state.weights.size**2 // 2000)
        fade = -math.log(state.forgetting)
        self._every = min(every, math.log(LONGEST_FADE) / fade) if fade else every
        self._pending: Future[Matrix | None] | None = None
        # The learner's matrix gathers only what is new, and is swapped with an empty one at each
        # solve. So a tick never has to go through a whole matrix.
        self._matrix, self._spare = np.zeros_like(state.matrix), np.zeros_like(state.matrix)
        self.solves = 0
        self.due = float(self._every)
        """The number of samples at which the next solve begins."""
        follow_greedy(state)  # Loads the kernel before the first tick.

    def keep_up(self, state: LearnerState) -> LearnerState:
        """Take up a solution that is ready, and begin the next one if it is due."""
        if self._pending is not None:
            if not self._pending.done() and state.tally[EMPHASIS] < LONGEST_FADE**2:
                return state
            _adopt(state, self._pending.result())
            self._pending = None
        if state.tally[SAMPLES] < self.due:
            return state
        self.due = state.tally[SAMPLES] + self._every
        work = self._next_solve(state)
        empty, self._spare = self._spare, state.matrix
        if self._background is None:
            _adopt(state, work())
        else:
            self._pending = self._background.submit(work)
        return state._replace(matrix=empty)

    def _next_solve(self, state: LearnerState) -> Callable[[], Matrix | None]:
        """Return what adds the learner's matrix to A, and solves (A + δI + D) w = b + D w_last."""
        wanted = not (self._survival and _uneventful(state, CALM + math.ceil(self._every)))
        if wanted:
            follow_greedy(state)
            self.solves += 1
        fade, state.tally[EMPHASIS] = 1 / state.tally[EMPHASIS], 1
        for sums in (state.vector, state.squares, state.ticks[:, COUNTS]):
            sums *= fade
        inertia = _inertia(state)
        vector = state.vector + inertia * state.weights.ravel()
        added = inertia + self._ridge
        squares = state.squares + added

        def work() -> Matrix | None:
            self._matrix += state.matrix
            self._matrix *= fade
            state.matrix.fill(0)
            return solve(self._matrix + np.diag(added), vector, squares).weights if wanted else None

        return work


def _adopt(state: LearnerState, solution: Matrix | None) -> None:
    if solution is not None:
        state.weights[:] = solution.reshape(state.weights.shape)


def _inertia(state: LearnerState) -> Vector:
    """Return D's diagonal: each feature's mean square, so that its unit does not matter."""
    if state.sparse:
        return np.full(state.weights.size, INERTIA / state.active)
    samples, kept = state.tally[SAMPLES], state.forgetting
    count = samples if kept == 1 else (1 - kept**samples) / (1 - kept)
    squares = state.squares.reshape(state.weights.shape).sum(axis=0) / count
    return np.tile(INERTIA * squares + 1e-200, len(state.weights))


def _uneventful(state: LearnerState, ticks: int) -> bool:
    """Return whether the latest samples all earned the same, and none failed.

    They then say nothing of which action is better. Solving on would flatten Q, as the memory of
    the last failure fades, until the policy failed again.
    """
    if ticks > len(state.ticks):
        return False
    latest = state.ticks[int(state.tally[NEWEST]) - np.arange(ticks), : TERMINAL + 1]
    latest = latest[latest[:, COUNTS] != 0]
    return not latest[:, TERMINAL].any() and bool(np.all(latest[:, EARNED] == latest[:1, EARNED]))
