"""Assessment: a policy's forecast, and whether that makes it fit to run."""

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from rigloop_controller.law import Law, Proposal, Situation
from rigloop_controller.policy import Policy
from rigloop_controller.report import Estimate, Forecast, Prediction
from rigloop_protocol.program.graph import as_value
from rigloop_protocol.task.schema import Task
from rigloop_trainer.evaluation.flaws import Flaw, flawed, flaws_of, plausible_plants, with_members
from rigloop_trainer.evaluation.forecast import (
    Trial,
    extrapolation,
    mean_estimate,
    means_by,
    rate_estimate,
    trial_of,
)
from rigloop_trainer.evaluation.objective import AS_RELIABLE, Objective
from rigloop_trainer.evaluation.scenarios import Scenarios

READY = 0.8  # the share of its episodes in which a good policy succeeds
LIKELY = 2 / 3  # the least that a forecast may expect
SPOILED = 0.3  # a fall in that share which is worth an experiment
FEWEST_EPISODES = 4  # with each flaw, for a fall to be more than chance
MANY_STARTS = 50  # in a log: enough to say where episodes begin
NOTICEABLE = 0.01  # of the safe command's return


class Shortcoming(Enum):
    UNRELIABLE = auto()
    NO_BETTER_THAN_SAFE = auto()
    """The task has no goal to reach or hold, and the safe command does as well."""


class Risk(NamedTuple):
    """A flaw that the log does not rule out, and how the policy would do with it."""

    flaw: Flaw
    success_rate: float


class Assessment(NamedTuple):
    forecast: Forecast
    shortcoming: Shortcoming | None
    risks: Sequence[Risk] = ()


class Validation(NamedTuple):
    """How the model did on held-out data, which a forecast carries with it."""

    delay: int
    horizon: int
    predictions: dict[str, Prediction]


def assess(
    scenarios: Scenarios, objective: Objective, policy: Policy, validation: Validation
) -> Assessment:
    """Run episodes that start as the log's did, in plants that the policy was not chosen in."""
    task, starts = scenarios.task, scenarios.known_starts
    errors = np.array([each.error for each in validation.predictions.values()])
    visited = scenarios.visited(policy, widely=False)
    if scenarios.goal is None and visited.size:
        scenarios = replace(scenarios, goal=np.median(visited, axis=1, keepdims=True))
    flaws = flaws_of(scenarios, errors, validation.horizon)
    plants = plausible_plants(scenarios, flaws)

    def trials_of(policy: Policy) -> list[Trial]:
        ways = (False, True) if starts < MANY_STARTS else (False,)
        return [trial_of(plants, objective, policy, widely) for widely in ways]

    trials = trials_of(policy)
    (steps, members, each, _), wide = trials[0], trials[-1].each
    forecast = Forecast(
        episodes=len(members),
        steps=steps,
        mean_return=mean_estimate(each.returns, members, wide.returns, starts),
        success_rate=rate_estimate(each.succeeded(task), members, wide.succeeded(task), starts),
        failure_rate=rate_estimate(each.failed, members, wide.failed, starts),
        unlogged=extrapolation(scenarios, visited),
        **validation._asdict(),
    )
    success = forecast.success_rate
    unsure = success.low < READY <= success.high
    risks = sensitivities(scenarios, objective, policy, flaws) if unsure else []
    if not is_reliable(success):
        return Assessment(forecast, Shortcoming.UNRELIABLE, risks)
    if not has_goal(task):
        pairs = zip(trials, trials_of(Policy(policy.task, _Idle())), strict=True)
        if not any(_beats(ours, idle, objective) for ours, idle in pairs):
            return Assessment(forecast, Shortcoming.NO_BETTER_THAN_SAFE, risks)
    return Assessment(forecast, None, risks)


def is_reliable(success: Estimate) -> bool:
    """A policy has the benefit of some doubt, but not if it is known to fall short of READY."""
    return success.mean >= LIKELY and success.high >= READY


def sensitivities(
    scenarios: Scenarios, objective: Objective, policy: Policy, flaws: Sequence[Flaw]
) -> list[Risk]:
    """Return the flaws that spoil the policy at two standard deviations, the worst first."""
    tried = [flaw.times(factor) for flaw in flaws for factor in (2, -2)]
    best = scenarios.model.weight_of()
    plants = with_members(scenarios, [best, *(flawed(best, [flaw]) for flaw in tried)])
    trial = trial_of(plants, objective, policy, widely=False)
    if len(trial.members) < FEWEST_EPISODES * plants.model.members:
        return []
    sound, *rates = means_by(trial.members, trial.each.succeeded(plants.task)).tolist()
    risks = [Risk(*pair) for pair in zip(tried, rates, strict=True) if pair[1] < sound - SPOILED]
    return sorted(risks, key=lambda risk: risk.success_rate)


def has_goal(task: Task) -> bool:
    """Return whether success takes more than lasting, which a plant left alone may do."""
    return bool(task.episode.succeeds_when or task.must_hold)


def _beats(trial: Trial, idle: Trial, objective: Objective) -> bool:
    """Return whether a policy fails less on the same episodes, or earns more by a paired test."""
    if trial.score.success_rate > idle.score.success_rate + AS_RELIABLE:
        return True
    gains = trial.each.returns - idle.each.returns
    size = min(abs(idle.score.mean_return), objective.reward_spread * trial.steps)
    return bool(gains.mean() > max(2 * gains.std() / len(gains) ** 0.5, NOTICEABLE * size))


class _Idle(Law, frozen=True):
    def parameters(self) -> list[float]:
        return []

    def check(self, task: Task) -> None:
        pass

    def control(self, now: Situation) -> Proposal:
        return Proposal(list(map(as_value, now.task.action.safe_command)), [])
