"""What to expect of the chosen policy, and whether that is good enough to run it."""

import numpy as np
from scipy.special import stdtrit

from rigloop_controller.policy import Policy
from rigloop_controller.report import Estimate, Forecast
from rigloop_protocol.arrays import Flags, Indices, Vector
from rigloop_trainer.auto.loop import Tally
from rigloop_trainer.auto.rehearsal import Rehearsal
from rigloop_trainer.auto.sampling import visited
from rigloop_trainer.auto.trial import NO_PARAMETERS, Trial, loop_for, try_out
from rigloop_trainer.fitting.equations import MEMBERS
from rigloop_trainer.fitting.fit import FittedLog
from rigloop_trainer.fitting.terms import MARGIN

MAX_STEPS = 100_000
WORK = 6e8  # instructions for one full trial, unless that is under an episode for each member
MAX_EPISODES = 30 * MEMBERS


def full_trial(rehearsal: Rehearsal, policy: Policy, widely: bool) -> Trial:
    """Run whole episodes: as many as there is time for, whichever the policy."""
    steps = min(rehearsal.task.episode.max_steps, MAX_STEPS)
    each = int(np.clip(WORK / 1000 / steps, MEMBERS, MAX_EPISODES)) // MEMBERS
    loop = loop_for(rehearsal, policy)
    return try_out(rehearsal, loop, NO_PARAMETERS, each * MEMBERS, 1 + widely, steps, widely)


def forecast_of(rehearsal: Rehearsal, fitted: FittedLog, policy: Policy) -> Forecast:
    """Rehearse on episodes that played no part in the choice."""
    trial = full_trial(rehearsal, policy, widely=False)
    starts = rehearsal.known_starts
    return Forecast(
        episodes=len(trial.members),
        steps=trial.steps,
        mean_return=_mean(trial.tallies[Tally.RETURN, 0], trial.members, starts),
        success_rate=_rate(trial.succeeded[0], trial.members, starts),
        failure_rate=_rate(trial.failed[0], trial.members, starts),
        delay=min(fitted.model.lags, default=0),
        horizon=fitted.horizon,
        predictions=fitted.predictions,
        unlogged=_unlogged(rehearsal, policy),
    )


def _mean(values: Vector, members: Indices, starts: float) -> Estimate:
    """The range covers most of the members, and the luck of the episodes and their starts."""
    by_member = np.bincount(members, values) / np.bincount(members)
    cases = min(len(values), starts)
    mean, luck = values.mean(), stdtrit(cases, 0.975) * values.std() / max(1, cases - 1) ** 0.5
    below, above = np.hypot(np.quantile(by_member, [0.05, 0.95]) - mean, luck)
    return Estimate(*np.nan_to_num([mean, mean - below, mean + above]).tolist())


def _rate(happened: Flags, members: Indices, starts: float) -> Estimate:
    """Something that never happened in n episodes may still do so in 3 of n."""
    mean, low, high = _mean(happened.astype(np.float64), members, starts)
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
