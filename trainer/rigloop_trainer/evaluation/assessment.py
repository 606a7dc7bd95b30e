"""Assessment: a policy's forecast, and whether that makes it fit to run."""

from enum import Enum, auto
from typing import NamedTuple

from rigloop_controller.law import Law, Proposal, Situation
from rigloop_controller.policy import Policy
from rigloop_controller.report import Forecast, Prediction
from rigloop_protocol.program.graph import as_value
from rigloop_protocol.task.schema import Task
from rigloop_trainer.evaluation.forecast import (
    Trial,
    extrapolation,
    mean_estimate,
    rate_estimate,
    trial_of,
)
from rigloop_trainer.evaluation.objective import AS_RELIABLE, Objective
from rigloop_trainer.evaluation.scenarios import Scenarios

READY = 0.8  # the least share of episodes that must succeed
NOTICEABLE = 0.01  # of the safe command's return


class Shortcoming(Enum):
    UNRELIABLE = auto()
    NO_BETTER_THAN_SAFE = auto()
    """The task has no goal to reach or hold, and the safe command does as well."""


class Assessment(NamedTuple):
    forecast: Forecast
    shortcoming: Shortcoming | None


class Validation(NamedTuple):
    """How the model did on held-out data, which a forecast carries with it."""

    delay: int
    horizon: int
    predictions: dict[str, Prediction]


def assess(
    scenarios: Scenarios, objective: Objective, policy: Policy, validation: Validation
) -> Assessment:
    """Run episodes that start as the log's did, and that played no part in choosing the policy."""
    task, starts = scenarios.task, scenarios.known_starts
    trial, wide = (trial_of(scenarios, objective, policy, widely) for widely in (False, True))
    each, members = trial.each, trial.members
    forecast = Forecast(
        episodes=len(members),
        steps=trial.steps,
        mean_return=mean_estimate(each.returns, members, wide.each.returns, starts),
        success_rate=rate_estimate(
            each.succeeded(task), members, wide.each.succeeded(task), starts
        ),
        failure_rate=rate_estimate(each.failed, members, wide.each.failed, starts),
        unlogged=extrapolation(scenarios, policy),
        **validation._asdict(),
    )
    if forecast.success_rate.mean < READY:
        return Assessment(forecast, Shortcoming.UNRELIABLE)
    if not has_goal(task):
        idle = Policy(policy.task, _Idle())
        if not any(
            _beats(ours, trial_of(scenarios, objective, idle, widely), objective)
            for ours, widely in ((trial, False), (wide, True))
        ):
            return Assessment(forecast, Shortcoming.NO_BETTER_THAN_SAFE)
    return Assessment(forecast, None)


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
