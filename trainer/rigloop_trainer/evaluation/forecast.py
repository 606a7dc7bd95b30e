"""What to expect of a policy: Monte Carlo estimates in its model, with their ranges."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from rigloop_controller.policy import Policy
from rigloop_controller.report import Estimate
from rigloop_protocol.common.arrays import Flags, Indices, Matrix, Vector
from rigloop_trainer.evaluation.objective import Objective, Score
from rigloop_trainer.evaluation.rollouts import Episodes
from rigloop_trainer.evaluation.scenarios import EnsembleLoop, Scenarios

MAX_STEPS = 100_000
TICKS = 600_000  # for one trial, unless that is under an episode for each member
MAX_ROUNDS = 30  # episodes for each member
TAILS = (0.03, 0.97)  # of the members, which a range leaves out
BLOCKS = 6  # of a wide trial's episodes, so that few mix two kinds of start
WORTH = 20  # real episodes: no model is trusted to give a rate more exactly than they would,
EACH_START = 5  # nor than this many for each start in its log
SLACK = 0.1  # of a signal's logged range, by which a policy may pass it unremarked


class Trial(NamedTuple):
    """Whole episodes of one policy, of at most `steps`."""

    steps: int
    members: Indices
    each: Episodes
    score: Score


def trial_of(scenarios: Scenarios, objective: Objective, policy: Policy, widely: bool) -> Trial:
    """Run as many episodes as there is time for: the same ones, whichever the policy."""
    model, steps = scenarios.model, min(scenarios.task.episode.max_steps, MAX_STEPS)
    rounds = int(np.clip(TICKS / steps / model.members, 1, MAX_ROUNDS))
    draw = scenarios.draw(rounds * model.members, 1 + widely, widely)
    task = policy.task_on(scenarios.task)
    rollouts = EnsembleLoop(model, task, policy.law.control, (), objective.metrics).run(draw, steps)
    return Trial(steps, draw.members, rollouts.episodes, objective.scores(rollouts, steps)[0])


@np.errstate(all="ignore")  # A return may be as large as a float can be.
def mean_estimate(values: Vector, members: Indices, wide_values: Vector, starts: float) -> Estimate:
    """Return a mean. Its range covers most members, sampling error, and that of the logged starts.

    Args:
        values: one for each episode that started as the log's did.
        wide_values: as many, from other starts, with each kind of start together.
        starts: how many starts the log has.
    """
    mean, error = values.mean(), 2 * values.std() / len(values) ** 0.5
    strayed = np.zeros(2)
    if math.isfinite(starts):
        by_start = means_by(np.arange(len(values)) % int(starts), values)
        of_starts = stdtrit(starts, 0.975) * by_start.std() / max(1, starts - 1) ** 0.5
        error = math.hypot(error, of_starts)
        by_kind = means_by(np.arange(len(values)) * BLOCKS // len(values), wide_values)
        ends = np.append(by_kind, np.quantile(means_by(members, wide_values), TAILS))
        strayed = np.maximum([mean - ends.min(), ends.max() - mean], 0) / starts
    below, above = np.hypot(np.quantile(means_by(members, values), TAILS) - mean, error) + strayed
    seen = np.append(values, wide_values)
    estimate = np.clip([mean, mean - below, mean + above], seen.min(), seen.max())
    return Estimate(*np.nan_to_num(estimate).tolist())


def rate_estimate(happened: Flags, members: Indices, wide: Flags, starts: float) -> Estimate:
    """Return a rate p. From n episodes, arcsin √p is known to 1 / √n, even if p is 0 or 1."""
    mean, low, high = mean_estimate(happened.astype(float), members, wide.astype(float), starts)
    angle, error = math.asin(mean**0.5), min(WORTH, EACH_START * starts, len(happened)) ** -0.5
    least, most = np.sin(np.clip([angle - error, angle + error], 0, math.pi / 2)).tolist()
    return Estimate(mean, min(low, least**2), max(high, most**2))


def extrapolation(scenarios: Scenarios, states: Matrix) -> dict[str, float]:
    """Return the share of a policy's states that are outside each signal's logged range."""
    task, shares = scenarios.task, {}
    for place, name in enumerate(list(task.measured)[: task.reading_size]):
        logged, met = scenarios.logged[place], states[place]
        if place in scenarios.angles:
            middle = np.exp(1j * logged).mean()
            logged, met = (np.angle(np.exp(1j * angles) / middle) for angles in (logged, met))
        slack = SLACK * np.ptp(logged)
        outside = (met < logged.min() - slack) | (met > logged.max() + slack)
        if outside.any():
            shares[name] = float(outside.mean())
    return shares


def means_by(groups: Indices, values: Vector | Flags) -> Vector:
    return np.bincount(groups, values) / np.bincount(groups)
