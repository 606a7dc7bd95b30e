"""Static feedback about an equilibrium, u = W m(z), in units in which all gains are alike.

z is each observed signal's deviation over its spread, and commands run from −1 to 1.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from rigloop_controller.coordinates import Coordinate, embedding_size
from rigloop_controller.law import Law
from rigloop_controller.laws.linear import Linear
from rigloop_controller.laws.polynomial import Polynomial
from rigloop_controller.policy import Policy
from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_protocol.task.spaces import Box
from rigloop_trainer.synthesis import settings
from rigloop_trainer.synthesis.equilibrium import Equilibrium
from rigloop_trainer.synthesis.problem import Problem
from rigloop_trainer.synthesis.sampling import model_samples


@dataclass(frozen=True, eq=False)
class OperatingPoint:
    """An equilibrium, with the `spread` of each observed signal in the log."""

    problem: Problem
    equilibrium: Equilibrium
    spread: Vector

    @property
    def centre(self) -> Vector:
        return self.equilibrium.signals[: len(self.spread)]

    @property
    def coordinates(self) -> dict[str, Coordinate]:
        columns = (self.centre.tolist(), self.spread.tolist(), self.problem.wraps.tolist())
        return dict(zip(self.problem.task.observed, map(Coordinate, *columns), strict=True))

    def normalised(self, commands: Matrix) -> Matrix:
        middle, reach = command_range(self.problem)
        return (commands - middle) / reach

    def polynomial(self, degree: int = 1) -> Polynomial:
        """Return a law with no gain yet. Its terms are 1, the embedding, then their products."""
        size = embedding_size(self.coordinates)
        # Past commands matter for where the plant is about to be, which is linear in them.
        curved = np.setdiff1d(range(size), np.flatnonzero(self.problem.past_commands)).tolist()
        monomials = [[], *([place] for place in range(size))]
        for order in range(2, degree + 1):
            monomials += map(list, combinations_with_replacement(curved, order))
        gain = np.zeros((len(self.equilibrium.command), len(monomials)))
        return Polynomial(self.coordinates, monomials, gain.tolist())

    def linear(self, gain: Matrix) -> Linear:
        """Return W's constant and its terms in z as u = u₀ − K (x − x₀), with K in SI units."""
        middle, reach = command_range(self.problem)
        k = -reach[:, None] * gain[:, 1 : 1 + len(self.spread)] / self.spread
        signals = {name: Coordinate(c.centre, 1.0, c.angle) for name, c in self.coordinates.items()}
        return Linear(signals, (middle + reach * gain[:, 0]).tolist(), k.tolist())

    def law(self, gain: Matrix, degree: int) -> Law:
        """Return the plainest law that is u = W m(z)."""
        if degree == 1 and not self.problem.wraps.any():
            return self.linear(gain)
        return self.polynomial(degree).with_parameters(gain.ravel().tolist())


def operating_point(problem: Problem, equilibrium: Equilibrium) -> OperatingPoint:
    logged, wraps = problem.scenarios.logged, problem.wraps
    states = _observations(problem, logged[:, :: len(logged.T) // 500 + 1])
    spread = states.std(axis=0)
    resultant = np.abs(np.exp(1j * states[:, wraps]).mean(axis=0))
    spread[wraps] = np.sqrt(2 - 2 * resultant.clip(max=1))
    moves = spread > 1e-9 * np.abs(states).max(axis=0)
    return OperatingPoint(problem, equilibrium, np.where(moves, spread, 1.0))


def command_range(problem: Problem) -> tuple[Vector, Vector]:
    """Return the middle of each part's range, and half its width."""
    low, high = np.transpose(problem.task.action.space.bounds)
    return (low + high) / 2, np.where(high > low, high - low, 2) / 2


def probe_commands(problem: Problem, about: Vector, share: float) -> Matrix:
    """Return a few commands that show what each part does, one a row.

    They are among the task's values, or lie either side of `about` by a share of a range's half.
    """
    space = problem.task.action.space
    if not isinstance(space, Box):
        order = problem.scenarios.random(9).permutation(len(space.commands))
        return np.array(space.commands)[np.sort(order[: settings.MAX_PROBES])]
    steps = share * np.diag(command_range(problem)[1])
    probes: Matrix = np.clip(about + np.vstack([steps, -steps]), *np.transpose(space.bounds))
    return probes


def observed_spans(problem: Problem, policy: Policy) -> dict[str, list[float]]:
    """Return the range of each signal that a policy observes, over the log and where it goes."""
    states = np.hstack([problem.scenarios.logged, problem.scenarios.visited(policy, widely=False)])
    ends = _observations(problem, states[:, :: len(states.T) // 1000 + 1])
    spans = dict(zip(problem.task.observed, np.quantile(ends, [0, 1], axis=0).T, strict=True))
    return {name: spans[name].tolist() for name in policy.task.observed}


def _observations(problem: Problem, states: Matrix) -> Matrix:
    """Return observed states from near these of the model, one a row."""
    commands = probe_commands(problem, command_range(problem)[0], 1.0)
    observed = model_samples(problem, states, commands).next_states
    # All may have failed before their rates and past values meant anything.
    return observed if len(observed) else np.zeros((1, len(problem.task.observed)))
