"""The synthesis problem, and the scoring of laws on its scenarios."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rigloop_controller.law import Law
from rigloop_controller.laws.greedy import Greedy
from rigloop_controller.policy import Policy
from rigloop_protocol.common.arrays import Flags, Matrix
from rigloop_protocol.program.graph import Value, inputs
from rigloop_protocol.task.schema import Task
from rigloop_trainer.evaluation.objective import Objective, Score, best_of
from rigloop_trainer.evaluation.scenarios import EnsembleLoop, Scenarios
from rigloop_trainer.synthesis import settings


class Candidate(NamedTuple):
    score: Score
    name: str
    policy: Policy


@dataclass(frozen=True, eq=False)
class Problem:
    """Find the law that maximises the objective over the scenarios.

    Attributes:
        observed: the user's task, with the rates and past commands that a law may feed back.
    """

    observed: Task
    scenarios: Scenarios
    objective: Objective

    @property
    def task(self) -> Task:
        """The same task, on the model."""
        return self.scenarios.task

    @property
    def wraps(self) -> Flags:
        """Which signals of the observed state are angles that go round."""
        angles = {variable.name for variable in self.scenarios.model.variables if variable.wraps}
        angles |= {name for name, signal in self.task.tracked.items() if signal in angles}
        return np.array([name in angles for name in self.task.observed])

    @property
    def past_commands(self) -> Flags:
        """Which signals of the observed state are commands that were sent."""
        past = {name for name, s in self.task.state.items() if s.past in self.task.action.names}
        return np.array([name in past for name in self.task.observed])

    def policy(self, law: Law) -> Policy:
        """Return a law as a policy. A greedy one's basis becomes the task's, to learn on from."""
        if isinstance(law, Greedy):
            return Policy(replace(self.observed, basis=law.basis), law.weights)
        return Policy(replace(self.observed, basis=None), law)

    def candidate(self, name: str, policy: Policy) -> Candidate:
        task, metrics = policy.task_on(self.task), self.objective.metrics
        loop = EnsembleLoop(self.scenarios.model, task, policy.law.control, (), metrics)
        (score,) = _scores(self, loop, np.empty((1, 0)))[0]
        return Candidate(score, name, policy)


class Family:
    """Laws that differ only in their parameters, compiled once.

    Args:
        traced: inputs that the law holds in place of numbers, to vary instead of its parameters.

    Attributes:
        work: instructions run so far: a measure of time that is the same on any machine.
    """

    def __init__(self, problem: Problem, law: Law, traced: Sequence[Value] = ()) -> None:
        self.problem, self.law, self.work = problem, law, 0
        gains = traced or inputs(len(law.parameters()))
        self._loop = EnsembleLoop(
            problem.scenarios.model,
            problem.task,
            law.control if traced else lambda now: law.propose(now, gains),
            gains,
            problem.objective.metrics,
        )

    def scores(self, parameters: Matrix, episodes: int = 0, draw: int = 0) -> list[Score]:
        """Score each row of `parameters`, with common random numbers."""
        scores, ticks = _scores(self.problem, self._loop, parameters, episodes, draw)
        self.work += ticks * self._loop.instructions
        return scores


def _scores(
    problem: Problem, loop: EnsembleLoop, parameters: Matrix, episodes: int = 0, draw: int = 0
) -> tuple[list[Score], int]:
    scenarios, laws = problem.scenarios, len(parameters)
    episodes = episodes or settings.SCORING_ROUNDS * scenarios.model.members
    drawn = scenarios.draw(episodes, draw, widely=True).repeated(laws)
    rollouts = loop.run(drawn, scenarios.horizon, np.repeat(parameters, episodes, axis=0))
    ticks = int(rollouts.episodes.steps.sum()) + len(drawn.episodes)
    return problem.objective.scores(rollouts, scenarios.horizon, laws), ticks


def ranked(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Return the candidates, best first."""
    left = list(candidates)
    return [left.pop(best_of([each.score for each in left])) for _ in candidates]
