"""On-line LSPI (Buşoniu et al. 2010): solve LSTDQ's running sums again every few ticks."""

import math
from collections.abc import Callable
from concurrent.futures import Executor, Future

import numpy as np

from rigloop_controller.basis import basis_of
from rigloop_protocol.arrays import Matrix
from rigloop_protocol.task.schema import Task
from rigloop_trainer.linear import Solver
from rigloop_trainer.online.updates import (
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
        self._pending: Future[Matrix] | None = None
        self.solves = 0
        self.due = float(self._every)
        """The number of samples at which the next solve begins."""
        follow_greedy(mind)  # Loads the kernel before the first tick.

    def keep_up(self, mind: Mind) -> None:
        """Take up a solution that is ready, and begin the next one if it is due."""
        if self._pending is not None and self._pending.done():
            mind.weights[:], self._pending = self._pending.result(), None
        if mind.tally[SAMPLES] < self.due:
            return
        self.due += self._every
        for sums in (mind.matrix, mind.vector, mind.squares, mind.ticks[:, COUNTS]):
            sums /= mind.tally[EMPHASIS]
        mind.tally[EMPHASIS] = 1
        if self._survival and _uneventful(mind, CALM + math.ceil(self._every)):
            return
        if self._background is None:
            mind.weights[:] = self._system(mind)()
        elif self._pending is None:
            self._pending = self._background.submit(self._system(mind))

    def _system(self, mind: Mind) -> Callable[[], Matrix]:
        """Return what solves (A + δI + D) w = b + D w_last, from copies of the sums."""
        follow_greedy(mind)
        self.solves += 1
        shape, samples, kept = mind.weights.shape, mind.tally[SAMPLES], mind.forgetting
        count = samples if kept == 1 else (1 - kept**samples) / (1 - kept)
        squares = mind.squares.reshape(shape).sum(axis=0) / count
        # Indicators are all of one size, however rarely one of them is 1.
        squares = np.full(shape[1], 1 / mind.active) if mind.sparse else squares + 1e-200
        inertia = INERTIA * np.tile(squares, shape[0])
        matrix = mind.matrix + np.diag(inertia + self._ridge)
        vector = mind.vector + inertia * mind.weights.ravel()
        diagonal = mind.squares + inertia + self._ridge
        return lambda: Solver(matrix, diagonal)(vector).reshape(shape)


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
