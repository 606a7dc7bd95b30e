"""What to expect of the chosen policy, and whether that is good enough to run it."""

import math

import numpy as np
from scipy.special import stdtrit

from rigloop_controller.policy import Policy
from rigloop_controller.report import Estimate, Forecast
from rigloop_protocol.common.arrays import Flags, Indices, Vector
from rigloop_trainer.identification.equations import MEMBERS
from rigloop_trainer.identification.fit import FittedLog
from rigloop_trainer.identification.terms import MARGIN
from rigloop_trainer.synthesis.loop import Tally
from rigloop_trainer.synthesis.rehearsal import Rehearsal
from rigloop_trainer.synthesis.sampling import visited
from rigloop_trainer.synthesis.trial import NO_PARAMETERS, Trial, loop_for, try_out

MAX_STEPS = 100_000
WORK = 6e8  # instructions for one full trial, unless that is under an episode for each member
MAX_EPISODES = 30 * MEMBERS


def full_trial(rehearsal: Rehearsal, policy: Policy, widely: bool) -> Trial:
    """Run whole episodes: as many as there is time for, whichever the policy."""
    steps = min(rehearsal.task.episode.max_steps, MAX_STEPS)
    each = int(np.clip(WORK / 1000 / steps, MEMBERS, MAX_EPISODES)) // MEMBERS
    loop = loop_for(rehearsal, policy)
    return try_out(rehearsal, loop, NO_PARAMETERS, each * MEMBERS, 1 + widely, steps, widely)


def forecast_of(fitted: FittedLog, policy: Policy, wide: Trial) -> Forecast:
    """Rehearse on episodes that start as the log's did, and played no part in the choice.

    Args:
        wide: the policy's trial on starts from all over the log.
    """
    trial = full_trial(wide.rehearsal, policy, widely=False)
    return Forecast(
        episodes=len(trial.members),
        steps=trial.steps,
        mean_return=_mean(trial, *(each.tallies[Tally.RETURN, 0] for each in (trial, wide))),
        success_rate=_rate(trial, trial.succeeded[0], wide.succeeded[0]),
        failure_rate=_rate(trial, trial.failed[0], wide.failed[0]),
        delay=min(fitted.model.lags, default=0),
        horizon=fitted.horizon,
        predictions=fitted.predictions,
        unlogged=_unlogged(wide.rehearsal, policy),
    )


def _mean(trial: Trial, values: Vector, wide_values: Vector) -> Estimate:
    """The range covers most members, the luck of the episodes, and that of the logged starts."""
    mean, luck = values.mean(), 2 * values.std() / len(values) ** 0.5
    if math.isfinite(starts := trial.rehearsal.known_starts):
        by_start = _means_by(np.arange(len(values)) % int(starts), values)
        luck = math.hypot(luck, stdtrit(starts, 0.975) * by_start.std() / max(1, starts - 1) ** 0.5)
        luck += abs(wide_values.mean() - mean) / starts
    members = np.quantile(_means_by(trial.members, values), [0.05, 0.95])
    below, above = np.hypot(members - mean, luck)
    seen = np.append(values, wide_values)
    estimate = np.clip([mean, mean - below, mean + above], seen.min(), seen.max())
    return Estimate(*np.nan_to_num(estimate).tolist())


def _means_by(groups: Indices, values: Vector) -> Vector:
    return np.bincount(groups, values) / np.bincount(groups)


def _rate(trial: Trial, happened: Flags, wide_happened: Flags) -> Estimate:
    """Something that never happened in n episodes may still do so in 3 of n."""
    mean, low, high = _mean(trial, happened.astype(np.float64), wide_happened.astype(np.float64))
    unseen = 3 / len(happened)
    return Estimate(mean, max(0.0, min(low, mean - unseen)), min(1.0, max(high, mean + unseen)))


def _unlogged(rehearsal: Rehearsal, policy: Policy) -> dict[str, float]:
    """Return the share of its time that the policy spends outside each signal's logged range."""
    states, shares = visited(rehearsal, policy, widely=False), {}
    for index, name in enumerate(list(rehearsal.plant.equations)[: rehearsal.task.reading_size]):
        logged, met = rehearsal.logged[index], states[index]
        if rehearsal.plant.equations[name].wraps:
            middle = np.exp(1j * logged).mean()
            logged, met = (np.angle(np.exp(1j * angles) / middle) for angles in (logged, met))
        slack = MARGIN * np.ptp(logged)
        outside = (met < logged.min() - slack) | (met > logged.max() + slack)
        if outside.any():
            shares[name] = float(outside.mean())
    return shares
