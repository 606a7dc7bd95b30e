"""What a transition earns, and whether it ends the episode."""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from rigloop_protocol.common.validation import located
from rigloop_protocol.program.graph import FALSE, TRUE, Memory, Value, as_value
from rigloop_protocol.program.maths import clip, dot, every, previous, where
from rigloop_protocol.task.expressions import Scope, condition, evaluate
from rigloop_protocol.task.references import size_in_si, tracking_errors
from rigloop_protocol.task.schema import Task

AVERAGED_TICKS = 20
LARGEST_ERROR = 5  # tolerances


class Ending(IntEnum):
    """Failing and succeeding cut off the future value. Running out of time does not."""

    NONE = 0
    FAILED = 1
    SUCCEEDED = 2
    TRUNCATED = 3


class Outcome(NamedTuple):
    reward: Value
    ending: Value
    holding: Value


def judge(task: Task, left: Scope, command: Sequence[Value], reached: Scope) -> Outcome:
    """Return the outcome of a transition. Its reward includes Φ(reached) − Φ(left), with no γ."""
    failed = fails(task, reached)
    succeeded = _holds(task, "succeeds_when", reached) & ~failed
    scope = {**dict(zip(task.action.names, command, strict=True)), **reached}
    if len(command) == 1:
        scope["action"] = command[0]
    with located("episode.reward"):
        ends = {"failed": failed, "succeeded": succeeded}
        reward = evaluate(task.episode.reward or "0", scope | ends, before=left)
    if task.episode.reward is None and task.tracked:
        reward = _tracking_reward(task, reached, failed)
    if (potential := task.episode.potential) is not None:
        with located("episode.potential"):
            reward += evaluate(potential, reached) - evaluate(potential, left)
    ending = where(succeeded, Ending.SUCCEEDED, failed)
    return Outcome(reward, ending, _holds(task, "holds_when", reached))


def judge_live(task: Task, first: Value, command: Sequence[Value], reached: Scope) -> Outcome:
    """Return the outcome of the tick that `command` has just driven; nothing, on the first."""
    left = {name: previous(value, FALSE, value) for name, value in reached.items()}
    outcome = judge(task, left, command, reached)
    if task.must_hold and task.episode.holds_when is None:
        outcome = outcome._replace(holding=_settled(task, first, reached))
    return Outcome(*(where(first, 0, value) for value in outcome))


def fails(task: Task, signals: Scope) -> Value:
    """Return whether a limit is passed. One that rests on a reference not given here is not."""
    unknown = dict.fromkeys(task.reference, as_value(math.nan))
    return _holds(task, "fails_when", {**unknown, **signals})


def allowed_actions(task: Task, state: Sequence[Value]) -> list[Value]:
    """Return, for each action, whether it may be taken in a state. A box has no actions."""
    if task.action.allowed_when is None:
        return [TRUE] * len(task.action.values or ())
    scope = dict(zip(task.observed, state, strict=True))
    with located("action.allowed_when"):
        return [condition(text, scope) for text in task.action.allowed_when]


def rate_limited(task: Task, command: Sequence[Value], last: Sequence[Value]) -> list[Value]:
    """Return the nearest to a command that `max_rate` allows, one tick after `last`."""
    if task.action.max_rates is None:
        return list(command)
    each = zip(command, last, task.action.max_rates, strict=True)
    return [clip(u, old - rate * task.period, old + rate * task.period) for u, old, rate in each]


def _tracking_reward(task: Task, reached: Scope, failed: Value) -> Value:
    """Return −e / (1 + e), where e is the mean of each |error| over its reference's range.

    That is bounded, so failing can be made never to pay: a tick survived earns 1. Where surviving
    would compete with arriving, a failure costs a whole episode of the worst ticks instead.
    """
    errors = tracking_errors(task, reached)
    weights = [1 / (task.reference[n].span * size_in_si(task, n) * len(errors)) for n in errors]
    error = dot(weights, map(abs, errors.values()))
    reward, episode = -error / (1 + error), task.episode
    if episode.fails_when is None:
        return reward
    if episode.succeeds_when is None:
        return where(failed, 0, 1 + reward)
    return where(failed, -episode.max_steps, reward)


def _settled(task: Task, first: Value, reached: Scope) -> Value:
    """Return whether each |error|, averaged over the last ticks, is within its tolerance.

    Single readings would fail any controller on a noisy sensor. The average is exponential, and of
    errors that are capped, so that it soon forgets a large step.
    """
    ticks, settled = min(AVERAGED_TICKS, 1 + task.episode.max_steps / 15), []
    for name, error in tracking_errors(task, reached).items():
        bands = abs(error) * (1 / (task.reference[name].band * size_in_si(task, name)))
        capped, mean = where(bands < LARGEST_ERROR, bands, LARGEST_ERROR), Memory()
        mean.next = where(first, capped, mean + (capped - mean) * (1 / ticks))
        settled.append(mean.next <= 1)
    return every(settled)


def _holds(task: Task, key: str, signals: Scope) -> Value:
    text = getattr(task.episode, key)
    with located(f"episode.{key}"):
        return FALSE if text is None else condition(text, signals)
