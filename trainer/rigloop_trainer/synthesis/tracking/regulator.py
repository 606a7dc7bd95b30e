"""LQG for a task with no references: where an observer is needed, or a margin is required."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from rigloop_controller.law import Law
from rigloop_controller.policy import Policy
from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.task.schema import Requirements
from rigloop_trainer.evaluation.bench import at_rest
from rigloop_trainer.evaluation.margins import Impulses
from rigloop_trainer.evaluation.trim import Tracked, Trims
from rigloop_trainer.synthesis import settings
from rigloop_trainer.synthesis.cma_es import CmaEs
from rigloop_trainer.synthesis.equilibrium import Equilibrium
from rigloop_trainer.synthesis.problem import Candidate, Family, Problem
from rigloop_trainer.synthesis.tracking.constraints import of_margins
from rigloop_trainer.synthesis.tracking.knobs import Knob, Laws, Turned
from rigloop_trainer.synthesis.tracking.lqg import Local
from rigloop_trainer.synthesis.tracking.plant import local_plant

LONG_DELAY = 5  # ticks
GENERATIONS = 30


@dataclass(frozen=True, eq=False)
class Regulators:
    """The feedback of a tracking design, with no reference model."""

    local: Local

    def knobs(self) -> dict[str, Knob]:
        return self.local.estimator.knobs() | self.local.weights(plans=False)

    def gains(self, turned: Turned) -> list[Matrix]:
        estimator = self.local.estimator
        return [estimator.gains(turned), estimator.on_estimate(self.local.regulators(turned, ""))]

    def law(self, gains: Sequence[Any]) -> Law:
        return self.local.estimator.law(*gains)


def wants_observer(problem: Problem) -> bool:
    model, task = problem.scenarios.model, problem.task
    hidden = any(variable.role in ("hidden", "load") for variable in model.variables)
    late = max(delay or 0 for delay in model.delays) >= LONG_DELAY
    holds = not task.reference and task.episode.succeeds_when is None
    return holds and (hidden or late or task.require != Requirements())


def regulator(problem: Problem, equilibrium: Equilibrium) -> Candidate:
    """Return the one that scores best, among those that come nearest to their margins."""
    tracked = Tracked(problem.task, problem.scenarios.model)
    plant = local_plant(tracked, equilibrium.state, equilibrium.command)
    laws = Laws(Regulators(Local(plant, plant.bandwidth)))
    family = Family(problem, laws.traced, laws.parameters)
    impulses = Impulses(tracked, laws.traced, laws.parameters)
    trim = Trims(np.empty((1, 0)), plant.state[None], plant.command[None], np.ones(1, np.bool_))
    setup, search = at_rest(tracked.model, trim), CmaEs(laws.size, problem.scenarios.random(16))
    best = search.mean
    for generation in range(GENERATIONS):
        points = np.vstack([search.ask(), search.mean, best])
        gains = laws.numbers(points)
        responses = impulses.responses(setup, 1, 1000 + 20 * plant.delay, gains)
        excess = np.clip(list(of_margins(tracked, responses).values()), 0, None).sum(axis=0)
        scores = family.scores(gains, settings.SEARCH_EPISODES, 9000 + generation)
        order = np.lexsort([[-s.value for s in scores], [-s.reliability for s in scores], excess])
        search.tell(order[order < len(points) - 2].tolist())
        best = points[order[0]]
        if generation >= settings.MIN_GENERATIONS and family.work > settings.SEARCH_WORK:
            break
    policy = Policy(replace(problem.observed, basis=None), laws.at(best))
    return problem.candidate("LQG, with a Kalman filter", policy)
