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
    Mind,
    follow_greedy,
)

INERTIA = 1.0  # The last weights count for this many samples, which carries a saved policy over.
CALM = 100  # ticks with nothing to learn from, after which the weights are left alone
LONGEST_FADE = 1e50  # The sums are rescaled before the emphasis grows past this.


class Solving:
    """Keeps a mind's weights up with its sums.

    Args:
        background: where to solve, so that no tick waits. Without it, that is done at once.
    """

    def __init__(self, task: Task, mind: Mind, background: Executor | None) -> None:
        self._ridge, self._background = basis_of(task).ridge, background
        self._survival = bool(task.episode.fails_when) and not task.episode.succeeds_when
        every = task.learn.solve_every or max(10, mind.weights.size**2 // 2000)
        fade = -math.log(mind.forgetting)
        self._every = min(every, math.log(LONGEST_FADE) / fade) if fade else every
        self._pending: Future[Matrix | None] | None = None
        # The mind's matrix gathers only what is new, and is swapped with an empty one at each
        # solve. So a tick never has to go through a whole matrix.
        self._matrix, self._spare = np.zeros_like(mind.matrix), np.zeros_like(mind.matrix)
        self.solves = 0
        self.due = float(self._every)
        """The number of samples at which the next solve begins."""
        follow_greedy(mind)  # Loads the kernel before the first tick.

    def keep_up(self, mind: Mind) -> Mind:
        """Take up a solution that is ready, and begin the next one if it is due."""
        if self._pending is not None:
            if not self._pending.done() and mind.tally[EMPHASIS] < LONGEST_FADE**2:
                return mind
            _adopt(mind, self._pending.result())
            self._pending = None
        if mind.tally[SAMPLES] < self.due:
            return mind
        self.due = mind.tally[SAMPLES] + self._every
        work = self._next_solve(mind)
        empty, self._spare = self._spare, mind.matrix
        if self._background is None:
            _adopt(mind, work())
        else:
            self._pending = self._background.submit(work)
        return mind._replace(matrix=empty)

    def _next_solve(self, mind: Mind) -> Callable[[], Matrix | None]:
        """Return what adds the mind's matrix to A, and solves (A + δI + D) w = b + D w_last."""
        wanted = not (self._survival and _uneventful(mind, CALM + math.ceil(self._every)))
        if wanted:
            follow_greedy(mind)
            self.solves += 1
        fade, mind.tally[EMPHASIS] = 1 / mind.tally[EMPHASIS], 1
        for sums in (mind.vector, mind.squares, mind.ticks[:, COUNTS]):
            sums *= fade
        inertia = _inertia(mind)
        vector = mind.vector + inertia * mind.weights.ravel()
        added = inertia + self._ridge
        squares = mind.squares + added

        def work() -> Matrix | None:
            self._matrix += mind.matrix
            self._matrix *= fade
            mind.matrix.fill(0)
            return solve(self._matrix + np.diag(added), vector, squares).weights if wanted else None

        return work


def _adopt(mind: Mind, solution: Matrix | None) -> None:
    if solution is not None:
        mind.weights[:] = solution.reshape(mind.weights.shape)


def _inertia(mind: Mind) -> Vector:
    """Return D's diagonal: each feature's mean square, so that its unit does not matter."""
    if mind.sparse:
        return np.full(mind.weights.size, INERTIA / mind.active)
    samples, kept = mind.tally[SAMPLES], mind.forgetting
    count = samples if kept == 1 else (1 - kept**samples) / (1 - kept)
    squares = mind.squares.reshape(mind.weights.shape).sum(axis=0) / count
    return np.tile(INERTIA * squares + 1e-200, len(mind.weights))


def _uneventful(mind: Mind, ticks: int) -> bool:
    """Return whether the latest samples all earned the same, and none failed.

    They then say nothing of which action is better. Solving on would flatten Q, as the memory of
    the last failure fades, until the policy failed again.
    """
    if ticks > len(mind.ticks):
        return False
    latest = mind.ticks[int(mind.tally[NEWEST]) - np.arange(ticks), : TERMINAL + 1]
    latest = latest[latest[:, COUNTS] != 0]
    return not latest[:, TERMINAL].any() and bool(np.all(latest[:, EARNED] == latest[:1, EARNED]))
