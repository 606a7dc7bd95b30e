"""Linear-quadratic regulators for the model, about its equilibrium."""

from contextlib import suppress
from itertools import product

import numpy as np

from rigloop_protocol.common.arrays import Matrix, wrapped
from rigloop_trainer.evaluation.objective import best_of
from rigloop_trainer.synthesis import settings
from rigloop_trainer.synthesis.equilibrium import quadratic_cost
from rigloop_trainer.synthesis.feedback import OperatingPoint, command_range, probe_commands
from rigloop_trainer.synthesis.problem import Family
from rigloop_trainer.synthesis.riccati import lqr_gains
from rigloop_trainer.synthesis.sampling import model_samples

_WIDEST_ANGLE = 0.3  # radians of spread, within which a sine is nearly its angle


def best_regulator(point: OperatingPoint, gains: Matrix) -> Matrix:
    """Return whichever of the `regulators` scores best, shape (parts, terms of degree 1)."""
    family = Family(point.problem, point.polynomial())
    episodes = point.problem.scenarios.model.members
    best: Matrix = gains[best_of(family.scores(gains.reshape(len(gains), -1), episodes))]
    return best


def regulators(point: OperatingPoint) -> Matrix:
    """Return W for the task's own cost [z u]ᵀ H [z u], and for more cautious ones.

    Returns:
        Shape (regulators, parts, terms of degree 1). The first has no feedback, and is there even
        if the plant is not stabilisable.
    """
    problem, size = point.problem, len(point.spread)
    A, B = statistical_linearisation(point)
    steps = settings.NEAR * np.append(point.spread, command_range(problem)[1])
    cost = quadratic_cost(problem.objective, point.equilibrium, steps)
    cost /= cost.diagonal()[:size].max() or 1.0
    still = np.array(point.polynomial().gain)
    still[:, 0] = point.normalised(point.equilibrium.command)
    found = [still]
    for floor, effort in product(settings.FLOORS, settings.EFFORTS):
        added = np.append(floor * ~problem.past_commands + 1e-9, np.full(len(still), effort))
        # If no gain stabilises the plant, the Riccati equation's solution overflows.
        with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
            gain = still.copy()
            gain[:, 1 : 1 + size] = -lqr_gains(settings.FADE * A, B, cost + np.diag(added))
            found.append(gain)
    return np.array([gain for gain in found if np.isfinite(gain).all()])


def statistical_linearisation(point: OperatingPoint) -> tuple[Matrix, Matrix]:
    """Return A and B of z′ = Az + Bu, by regression on samples from near the equilibrium.

    Unlike the Jacobians of the model, they allow for the noise and the lag of what is observed.
    """
    problem, scenarios, size = point.problem, point.problem.scenarios, len(point.spread)
    commands = probe_commands(problem, point.equilibrium.command, settings.NEAR)
    spread = scenarios.spread.copy()
    spread[scenarios.angles] = spread[scenarios.angles].clip(max=_WIDEST_ANGLE)
    shape = (settings.LINEARISING_SAMPLES // len(commands), len(spread))
    offsets = settings.NEAR * spread * scenarios.random(4).standard_normal(shape)
    data = model_samples(problem, (point.equilibrium.state + offsets).T, commands)
    both = np.array([data.states, data.next_states]) - point.centre
    both[..., problem.wraps] = wrapped(both[..., problem.wraps])
    left, reached = both / point.spread
    causes = np.hstack([left, point.normalised(commands)[data.actions], np.ones((len(data), 1))])
    slopes = np.linalg.lstsq(causes, reached - left, rcond=1e-8)[0].T
    return np.eye(size) + slopes[:, :size], slopes[:, size:-1]
