"""When a tuning gives up on the identified model for an actor-critic, and its rounds from then."""

import numpy as np
from msgspec.structs import replace

from rigloop_controller.policy import Policy
from rigloop_controller.report import Prediction
from rigloop_protocol.task.schema import Requirements, Task, parts
from rigloop_simulator.quota import Quota
from rigloop_trainer.data.transitions import Transitions
from rigloop_trainer.evaluation.assessment import has_goal
from rigloop_trainer.identification.library import measured_rate
from rigloop_trainer.identification.series import recordings_of, series_of
from rigloop_trainer.tuning.journal import Journal, Kind, Round
from rigloop_trainer.tuning.progress import Progress

LET_DOWN = 2  # policies in a row
LEAST_SPENT, LEAST_LEFT = 2000, 6000  # ticks: a fair try for the model, and for a network
UNEXPLAINED = 0.5  # of the error of guessing no change
BLURRED = 0.8  # A speed correlates so well with its position's change, for all the impacts.
ROUNDS = 75  # A round has about this share of the budget, and at least an EPISODE.
DITHER, HOLD = 0.6, 8  # of half the range, falling with the budget; and ticks
POKING, EPISODE = 1000, 200  # ticks
PLAIN = 8  # rounds at the end have no dither


def is_called_for(journal: Journal, progress: Progress, left: int) -> bool:
    """Return whether the model keeps letting the plant down, and does not predict its log."""
    if journal.spent < LEAST_SPENT or left < LEAST_LEFT or not progress.is_let_down(LET_DOWN):
        return False
    policy = next(progress.policies())
    predictions = policy.report.forecast.predictions.values() if policy.report.forecast else []
    return any(map(_is_unexplained, predictions))


def obstacle(task: Task, data: Transitions) -> str:
    """Return what keeps the actor-critic from a task, if anything does."""
    series = series_of(task, recordings_of(task, data))
    speeds = any(each.rate_of for each in task.state.values())
    speeds = speeds or any(measured_rate(series, n, BLURRED) for n in range(task.reading_size))
    found = {
        "has no speeds in [state]": not speeds,
        "has action.values": task.action.values is not None,
        "has action.max_rate": task.action.max_rate is not None,
        "has references": bool(task.reference),
        "has [require]": task.require != Requirements(),
        "has succeeds_when": task.episode.succeeds_when is not None,
    }
    return next((words for words, present in found.items() if present), "")


def _is_unexplained(prediction: Prediction) -> bool:
    """A signal that is mostly noise moves by more than its spread in each tick. No model helps."""
    smooth = np.std(np.diff(prediction.logged or [0, 0])) < np.std(prediction.logged or [0])
    return bool(smooth and prediction.error > UNEXPLAINED * prediction.unchanged)


def poking(round_: Round, task: Task) -> Round:
    """Return a round of random commands with many starts, and quick enough to cause impacts."""
    excitation = round_.excitation | {"hold": task.collect.hold or HOLD}
    quota, steps = Quota(POKING, POKING, POKING / 4), min(EPISODE, task.episode.max_steps)
    return replace(round_, steps=steps, quota=quota, excitation=excitation, by_critic=True)


def planned(round_: Round, policy: Policy, budget: int) -> Round:
    """Return a new policy's trial, cut into short episodes, for most is learned from their starts.

    It has a dither until the policy is expected to reach the goal, or the budget is nearly spent.
    """
    task, forecast, left = policy.task, policy.report.forecast, int(round_.quota.most)
    assert forecast is not None
    size = EPISODE * max(1, round(budget / ROUNDS / EPISODE))
    promising = has_goal(task) and not policy.exploration_only
    if not (plain := promising or left < PLAIN * size):
        amplitude = min(DITHER * left / budget, parts(task.collect.amplitude or 1.0)[-1])
        dither = {"amplitude": [amplitude] * 2, "hold": task.collect.hold or 4 * HOLD}
        round_ = replace(round_, kind=Kind.EXPLORE, excitation=dither)
    whole = promising or (plain and task.episode.fails_when)  # A failure may come late.
    steps = min(left, task.episode.max_steps, left if whole else EPISODE)
    mean, low, high = (each / forecast.steps for each in forecast.mean_return)
    quota = Quota(left, left if left < 1.5 * size else size, size / 2)
    return replace(
        round_, steps=steps, quota=quota, expected=mean, spread=(high - low) / 2, by_critic=True
    )
