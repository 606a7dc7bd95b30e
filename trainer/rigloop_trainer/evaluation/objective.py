"""The objective that picks a policy. Over episodes of N ticks, it is two means:

    reliability = succeeded − failed · (2 − steps / N)
    value       = return / σ − Σₜ penaltyₜ − (1 − succeeded) · shortfall

    penaltyₜ    = DANGER · nearness to failing + CHATTER · |Δu| / range + HASTE
    shortfall   = N · least distance from succeeding + 3 Σₜ (t / N)² · distance from holding

σ is the reward's spread in the log. HASTE applies to tasks that end in success. CHATTER applies to
smooth commands, and to those from a range in an episode's second half, past CALM.

The selection rule that picks the best policy is lexicographic: the highest value, among those
within AS_RELIABLE of the most reliable.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rigloop_protocol.common.arrays import Vector
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.graph import FALSE, Value, as_value, inputs
from rigloop_protocol.program.maths import all_finite, dot, maximum, minimum, where
from rigloop_protocol.program.runner import run_on_columns
from rigloop_protocol.task.conditions import slacks
from rigloop_protocol.task.expressions import Scope
from rigloop_protocol.task.outcome import judge
from rigloop_protocol.task.references import references_in_si
from rigloop_protocol.task.schema import Task
from rigloop_protocol.task.spaces import Box
from rigloop_trainer.evaluation.closed_loop import Tick
from rigloop_trainer.evaluation.rollouts import Rollouts
from rigloop_trainer.evaluation.scenarios import HORIZON, Scenarios, steady_signals

DANGER = 0.02  # It should only settle near ties.
CHATTER = 0.07  # Any less, and a high gain that swings from end to end wins by 2% of the return.
CALM = 0.02  # of a range: a change in a tick that costs nothing, if the task gave that range
HASTE = 0.01  # A policy that barely arrives in the model may not arrive at all.
AS_RELIABLE = 0.025  # One failure in a hundred episodes, or two or three that merely fall short.


class Score(NamedTuple):
    """Higher is better."""

    reliability: float
    value: float
    success_rate: float
    mean_return: float


@dataclass(frozen=True, eq=False)
class Objective:
    """A task, with the scales that make any units alike.

    Attributes:
        reward_spread: σ.
        slack_sizes: for each of the task's conditions, the usual size of each of its slacks.
    """

    task: Task
    reward_spread: float
    slack_sizes: dict[str, Vector]

    def danger(self, signals: Scope) -> Value:
        """Return 0 as far from failing as the log ever was, and about 1 at the brink."""
        key = "fails_when"
        pairs = zip(slacks(self.task, key, signals), self.slack_sizes[key], strict=True)
        return sum((maximum(0, slack * (1 / size) + 1) ** 2 for slack, size in pairs), FALSE)

    def distance(self, key: str, signals: Scope) -> Value:
        """Return how far a condition is from true."""
        short = [maximum(0, -slack) for slack in slacks(self.task, key, signals)]
        return dot(1 / self.slack_sizes[key], short)

    def stage_value(self, left: Scope, command: Sequence[Value], reached: Scope) -> Value:
        """Return what one tick is worth, for finding an equilibrium and the costs about it."""
        reward = judge(self.task, left, command, reached).reward * (1 / self.reward_spread)
        short = (self.distance(key, reached) for key in ("succeeds_when", "holds_when"))
        return reward - sum(short, self.danger(reached) * DANGER)

    def penalty(self, tick: Tick) -> Value:
        """Return the danger and the chatter of a tick."""
        action, steps = self.task.action, self.task.episode.max_steps
        total = self.danger(tick.signals) * DANGER
        if action.smooth or isinstance(action.space, Box):
            free, weight = 0.0, as_value(CHATTER)
            if not action.smooth:  # Getting there quickly is for the reward to judge.
                free, weight = CALM, weight * (tick.clock.tick > min(steps, HORIZON) / 2)
            for now, last, (low, high) in zip(
                tick.command, tick.accepted, action.ranges, strict=True
            ):
                total += weight * maximum(0, abs(now - last) * (1 / (high - low or 1)) - free)
        return _finite_or(total, 0)

    def metrics(self, tick: Tick) -> list[Value]:
        """Return what `scores` needs of an episode, beyond its summary."""
        arriving, holding = (
            self.distance(key, tick.signals) for key in ("succeeds_when", "holds_when")
        )
        return [
            tick.accumulated(self.penalty(tick), Value.__add__),
            tick.accumulated(_finite_or(arriving, 1e100), minimum),
            tick.accumulated(_finite_or(holding, 0) * tick.clock.tick**2, Value.__add__),
        ]

    def scores(self, rollouts: Rollouts, steps: int, laws: int = 1) -> list[Score]:
        """Return a score for each of several laws, whose rollouts follow one another."""
        each, (penalty, nearest, unheld) = rollouts.episodes, rollouts.metrics
        succeeded = each.succeeded(self.task)
        reliability = succeeded - each.failed * (2 - each.steps / steps)
        shortfall = nearest * steps + 3 * unheld / steps**2
        penalty = penalty + HASTE * each.steps * (self.task.episode.succeeds_when is not None)
        with np.errstate(over="ignore", invalid="ignore"):
            value = each.returns / self.reward_spread - penalty - ~succeeded * shortfall
            columns = np.reshape([reliability, value, succeeded, each.returns], (4, laws, -1))
            means = np.nan_to_num(columns.mean(axis=2), nan=-math.inf)
        return [Score(*column) for column in means.T.tolist()]


def best_of(scores: Sequence[Score]) -> int:
    """Apply the selection rule, and return the place of the best score."""
    enough = max(score.reliability for score in scores) - AS_RELIABLE
    return max(range(len(scores)), key=lambda i: (scores[i].reliability >= enough, scores[i].value))


def objective_of(scenarios: Scenarios, rewards: Vector) -> Objective:
    """Return the objective, scaled by the log's states and by a sample of its rewards."""
    task, state = scenarios.task, inputs(len(scenarios.logged))
    signals, sizes = steady_signals(task, state, [FALSE] * len(task.action.names)), {}
    for key in ("fails_when", "succeeds_when", "holds_when"):
        program = compile_program(state, slacks(task, key, signals))
        found = np.abs(run_on_columns(program, scenarios.logged))
        size = found.max(axis=1) if key == "fails_when" else found.mean(axis=1)
        sizes[key] = np.where(size > 0, size, 1.0)
    if task.reference:
        rewards = _drawn_rewards(scenarios)
    largest, spread = float(np.abs(rewards).max()), float(rewards.std())
    return Objective(task, spread if spread > 1e-9 * largest else largest or 1.0, sizes)


def _drawn_rewards(scenarios: Scenarios) -> Vector:
    """Return rewards of the log's states under drawn references, of which a log knows nothing."""
    task, random = scenarios.task, scenarios.random(10)
    state, command = inputs(len(scenarios.logged)), inputs(len(task.action.names))
    reference = inputs(len(task.reference))
    signals = steady_signals(task, state, command) | references_in_si(task, reference)
    reward, ending, _ = judge(task, signals, command, signals)
    program = compile_program([*state, *command, *reference], [where(ending, math.nan, reward)])
    states = scenarios.logged[:, random.integers(scenarios.logged.shape[1], size=2000)]
    ranges = [*task.action.space.bounds, *(each.range for each in task.reference.values())]
    drawn = [random.uniform(low, high, states.shape[1]) for low, high in ranges]
    (rewards,) = run_on_columns(program, [*states, *drawn])
    return rewards[np.isfinite(rewards)] if np.isfinite(rewards).any() else np.zeros(1)


def _finite_or(value: Value, otherwise: float) -> Value:
    """An episode that blows up has failed, and must not spoil the mean of the others."""
    return value if value.is_constant(0) else where(all_finite([value]), value, otherwise)
