"""The projected Bellman equation, (Σ φφᵀ + δI − γ Σ φφ′ᵀ) w = Σ φr, and two ways to iterate it."""

from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Protocol

import numpy as np

from rigloop_protocol.common.arrays import Indices, Matrix, Vector
from rigloop_protocol.task.schema import Task
from rigloop_trainer.lspi.iteration import Fit, Progress, iterate
from rigloop_trainer.lspi.job import Job
from rigloop_trainer.lspi.linear import Regression, solve
from rigloop_trainer.lspi.lstdq import Sums

POLICY_ITERATIONS = 20
SWEEPS_PER_HORIZON = 5  # Then under 1% of the value is still to come.
SHORTEST_HORIZON, LONGEST_HORIZON = 20, 200


class Summed(Protocol):
    """What `lstdq.Sums` offers."""

    @property
    def gram(self) -> Matrix: ...
    @property
    def cross(self) -> Matrix: ...
    @property
    def rewards(self) -> Vector: ...
    def follow(self, weights: Matrix) -> int: ...
    def ahead(self, weights: Matrix) -> Vector: ...


def horizon(task: Task) -> float:
    """Return about how many ticks ahead the task looks, 1/(1 − γ), within limits."""
    return max(SHORTEST_HORIZON, 1 / max(1 - task.discount, 1 / LONGEST_HORIZON))


class Equations:
    """The sums of one or more sets of samples, added up.

    Args:
        ridge: δ; by default, the basis's own.
        shared: the features that have one weight for all actions. With w = E z, the equation for
            z is the one for w between Eᵀ and E.
    """

    def __init__(
        self,
        job: Job,
        parts: Sequence[Summed] | None = None,
        ridge: float | Vector | None = None,
        shared: Sequence[int] = (),
        svd: bool = False,
    ) -> None:
        self.job, self._svd = job, svd
        self._parts: Sequence[Summed] = parts or [Sums(job.task, job.basis, job.data)]
        self._owner: Indices | None = None
        if len(shared):
            owner = np.arange(job.start.size).reshape(job.start.shape)
            owner[:, shared] = shared
            self._owner = np.unique(owner.ravel(), return_inverse=True)[1]
        ridges = np.full(job.start.size, job.basis.ridge if ridge is None else ridge)
        self._fixed = self._tied(self._total("gram"), axes=2).copy()
        # A shared weight gets its ridge once, not once for each action.
        ridges = self._tied(ridges) / self._tied(np.ones(job.start.size))
        self._fixed[np.diag_indices(len(ridges))] += ridges
        self._rewards = self._tied(self._total("rewards"))
        self._solved = self._singular = False

    def policy_iteration(self, start: Matrix | None = None) -> Fit:
        """Repeat LSTDQ, each time for the policy that is greedy in the last weights."""
        self._solved, job = False, self.job
        cap = job.max_iterations or POLICY_ITERATIONS
        fit = iterate(self.lstdq, job.start if start is None else start, cap, job.progress)
        if self._singular:
            fit.notes.append(
                "The system was singular, so its least-norm solution was used. Some features "
                "repeat others, or the data never reaches them."
            )
        return fit

    def value_iteration(self, progress: Progress | None) -> Fit:
        """Repeat the regression of r + γ max Q(s′, ·) on the features."""
        job = self.job
        cap = job.max_iterations or SWEEPS_PER_HORIZON * round(horizon(job.task))
        return iterate(self.sweep, job.start, cap, progress)

    def lstdq(self, weights: Matrix) -> Matrix:
        """Return the weights of the policy that is greedy in `weights`."""
        if not sum(part.follow(weights) for part in self._parts) and self._solved:
            return weights  # The same next actions would give exactly the same system.
        matrix = self._fixed - self.job.task.discount * self._tied(self._total("cross"), axes=2)
        solution, self._singular = solve(matrix, self._rewards, self._fixed.diagonal(), self._svd)
        self._solved = True
        return self._untied(solution)

    def sweep(self, weights: Matrix) -> Matrix:
        """Return the weights that best fit one Bellman backup of `weights`."""
        return self._untied(self._regression(self._targets(weights)))

    def explained(self, weights: Matrix) -> float:
        """Return the sum of squares that `sweep` accounts for."""
        targets = self._targets(weights)
        return float(targets @ self._regression(targets))

    def _targets(self, weights: Matrix) -> Vector:
        """Return Σ φ (r + γ max Q(s′, ·))."""
        self._solved = False
        ahead = reduce(np.add, (part.ahead(weights) for part in self._parts))
        return self._rewards + self.job.task.discount * self._tied(ahead)

    @cached_property
    def _regression(self) -> Regression:
        # A sample has one action, so unless they share weights, each action is fitted by itself.
        apart = len(self.job.start) if self._owner is None else 1
        size, each = len(self._fixed) // apart, np.arange(apart)
        return Regression(self._fixed.reshape(apart, size, apart, size)[each, :, each])

    def _total(self, name: str) -> Matrix:
        total: Matrix = reduce(np.add, (getattr(part, name) for part in self._parts))
        return total

    def _tied(self, sums: Matrix, axes: int = 1) -> Matrix:
        if self._owner is not None:
            for _ in range(axes):
                merged = np.zeros((self._owner.max() + 1, *sums.shape[1:]))
                np.add.at(merged, self._owner, sums)
                sums = merged.T
        return sums

    def _untied(self, solution: Vector) -> Matrix:
        weights = solution if self._owner is None else solution[self._owner]
        return weights.reshape(self.job.start.shape)
