"""Experiment design: a round is rehearsed in the model before the plant is asked for it."""

import math
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from rigloop_controller.exploration import GREEDY, Exploration, usual_hold
from rigloop_controller.policy import Policy
from rigloop_controller.sparing import nearness
from rigloop_protocol.common.arrays import Vector
from rigloop_protocol.program.graph import FALSE, Value
from rigloop_protocol.program.maths import all_finite, maximum, where, wrap
from rigloop_protocol.task.outcome import Ending
from rigloop_protocol.task.schema import Task, parts
from rigloop_simulator.plants.fitted import on_fitted_plant
from rigloop_trainer.evaluation.closed_loop import Tick, closed_loop
from rigloop_trainer.evaluation.rollouts import HELD_FROM, CompiledLoop
from rigloop_trainer.identification import Identification

EPISODES = 32
AMPLITUDES, HOLDS = (1 / 32, 1 / 8, 1 / 2), (0.5, 2)  # of half the range, and of the usual hold
TOLERATED_RISK = 0.1  # the share of episodes that a dither may make fail, or fall short
TOLERATED_LOSS = 0.25  # of the reward's spread, on each tick


class Trial(NamedTuple):
    """How long to try a policy for, and what the model expects of that.

    Attributes:
        expected, spread: the mean return a tick, and its deviation between episodes.
        guard: a nearness to the limits that the policy is not expected to reach.
    """

    steps: int
    expected: float = 0.0
    spread: float = 0.0
    guard: float = 0.5


def planned_trial(policy: Policy, model: Identification, least: int, most: int, seed: int) -> Trial:
    """Return the shortest trial, of `least` to `most` ticks, in which the policy should succeed."""
    if policy.fitted_plant is None:
        return Trial(least)
    task = on_fitted_plant(policy.task, policy.fitted_plant)
    tick = closed_loop(task, model.model, policy.law.control, GREEDY)
    near = nearness(task, tick.clock.first, tick.signals)
    loop = CompiledLoop(tick, metrics=[tick.accumulated(near, maximum)])
    whole, steps = loop.run(seed, np.arange(EPISODES), most).episodes, least
    if (task.must_hold or task.episode.succeeds_when) and (
        met := whole.succeeded(task)
    ).mean() > 0.5:
        settled = 1.25 * whole.last_lapse / HELD_FROM
        needed = np.where(whole.endings == Ending.SUCCEEDED, 1.25 * whole.steps, settled)
        steps = int(np.clip(np.quantile(needed[met], 0.9), least, most))
    rollouts = loop.run(seed, np.arange(EPISODES), steps)
    earned = rollouts.episodes.returns / steps
    peak = float(np.quantile(np.nan_to_num(rollouts.metrics[0], nan=1), 0.9).clip(0, 1))
    return Trial(
        steps, float(earned.mean()), float(earned.std()), min(2 * peak + 0.1, (1 + peak) / 2)
    )


def planned_dither(
    policy: Policy, model: Identification, steps: int, rewards: Vector, seed: int
) -> dict[str, Any]:
    """Return the `[collect]` keys of the dither about a policy that should teach most.

    That is the one under which the members of the ensemble disagree most, among those that keep
    clear of the limits, and that leave the policy near its own course, where errors matter.
    """
    if policy.fitted_plant is None:
        return {"amplitude": AMPLITUDES[-1]}
    task = on_fitted_plant(policy.task, policy.fitted_plant)
    usual = usual_hold(replace(task, collect=replace(task.collect, max_steps=steps)))
    allowed = parts(task.collect.amplitude or 1.0)[-1]
    sizes = sorted({min(amplitude, allowed) for amplitude in AMPLITUDES})
    holds = sorted({task.collect.hold or math.ceil(share * usual) for share in HOLDS})
    dithers = [{"amplitude": [size, size], "hold": hold} for size, hold in product(sizes, holds)]
    risk, met, earned, disagreement = np.transpose(
        [_rehearsed(task, policy, model, dither, steps, seed) for dither in dithers]
    )
    tolerated = (risk <= risk[0] + TOLERATED_RISK) & (
        earned >= earned[0] - TOLERATED_LOSS * rewards.std() * steps
    )
    tolerated &= met >= met[0] - TOLERATED_RISK
    return dithers[int(np.argmax(np.where(tolerated, disagreement, -1)))]


def _rehearsed(
    task: Task, policy: Policy, model: Identification, dither: dict[str, Any], steps: int, seed: int
) -> list[float]:
    """Return the shares that fail and succeed, the mean return, and the median disagreement."""
    task = replace(task, collect=replace(task.collect, **dither))
    tick = closed_loop(task, model.model, policy.law.control, Exploration(0.0, None, dither=True))
    total = tick.accumulated(_disagreement(model, tick), Value.__add__)
    rollouts = CompiledLoop(tick, metrics=[total]).run(seed, np.arange(EPISODES), steps)
    each = rollouts.episodes
    means = (each.failed.mean(), each.succeeded(task).mean(), each.returns.mean())
    return [*means, float(np.median(rollouts.metrics))]


def _disagreement(identified: Identification, tick: Tick) -> Value:
    """Return Σᵢ |f₁(x, u) − f₂(x, u)|ᵢ / σᵢ, for two members and the states' spreads in the log."""
    model = identified.model
    state = tick.state[-len(model.variables) :]
    one, other = (
        model.advance(state, tick.command, model.weights(member), None)
        for member in (model.members // 2, model.members - 1)
    )
    total = FALSE
    for a, b, variable, logged in zip(one, other, model.variables, identified.states, strict=True):
        total += abs(wrap(a - b) if variable.wraps else a - b) * (1 / (logged.std() or 1))
    return where(all_finite([total]), total, 0)
