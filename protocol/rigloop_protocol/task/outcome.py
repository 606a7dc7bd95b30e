"""What a transition earns, and whether it ends the episode."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from rigloop_protocol.common.validation import located
from rigloop_protocol.program.graph import FALSE, TRUE, Value
from rigloop_protocol.program.maths import previous, where
from rigloop_protocol.task.expressions import Scope, condition, evaluate
from rigloop_protocol.task.schema import Task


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
    if (potential := task.episode.potential) is not None:
        with located("episode.potential"):
            reward += evaluate(potential, reached) - evaluate(potential, left)
    ending = where(succeeded, Ending.SUCCEEDED, failed)
    return Outcome(reward, ending, _holds(task, "holds_when", reached))


def judge_live(task: Task, first: Value, command: Sequence[Value], reached: Scope) -> Outcome:
    """Return the outcome of the tick that `command` has just driven; nothing, on the first."""
    left = {name: previous(value, FALSE, value) for name, value in reached.items()}
    return Outcome(*(where(first, 0, value) for value in judge(task, left, command, reached)))


def fails(task: Task, signals: Scope) -> Value:
    return _holds(task, "fails_when", signals)


def allowed_actions(task: Task, state: Sequence[Value]) -> list[Value]:
    """Return, for each action, whether it may be taken in a state. A box has no actions."""
    if task.action.allowed_when is None:
        return [TRUE] * len(task.action.values or ())
    scope = dict(zip(task.state, state, strict=True))
    with located("action.allowed_when"):
        return [condition(text, scope) for text in task.action.allowed_when]


def _holds(task: Task, key: str, signals: Scope) -> Value:
    text = getattr(task.episode, key)
    with located(f"episode.{key}"):
        return FALSE if text is None else condition(text, signals)
