"""The controller's whole tick: from what was measured to a command that is safe to send."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple, TypeAlias

from msgspec.structs import replace

from rigloop_controller.exploration import GREEDY, Exploration, explore
from rigloop_controller.greedy import best_action, command_of, smooth_command
from rigloop_protocol.program.clock import Clock
from rigloop_protocol.program.compiler import Program, compile_program
from rigloop_protocol.program.graph import FALSE, Memory, Value, inputs
from rigloop_protocol.program.maths import all_finite, choose, where
from rigloop_protocol.task.consistency import origin_of
from rigloop_protocol.task.expressions import alternatives_without, names_in
from rigloop_protocol.task.observation import LiveHistory, observe, state_of
from rigloop_protocol.task.outcome import allowed_actions, fails
from rigloop_protocol.task.schema import Task
from rigloop_protocol.wire.reasons import Reason

OVERLOAD = 1e37  # Instruments report one as 9.9e37, and drivers as the largest float.

QFunction: TypeAlias = Callable[[Sequence[Value]], list[Value]]


class Decision(NamedTuple):
    command: list[Value]
    reason: Value


def decide(
    task: Task,
    q_function: QFunction | None,
    exploration: Exploration,
    clock: Clock,
    signals: dict[str, Value],
) -> Decision:
    """Return the greedy, random or safe command. With no `q_function`, it is always random."""
    state = state_of(task, signals)
    allowed = allowed_actions(task, state)
    exploring, random_action = explore(exploration, clock, allowed)
    command, computed = command_of(task, random_action), []
    if q_function is not None:
        computed = values = q_function(state)
        best = best_action(values, allowed)
        greedy = command_of(task, best)
        if task.action.smooth:
            greedy = smooth_command(task, values, allowed, best)
            computed = [*values, *greedy]
        command = choose(exploring, command, greedy) if exploration.epsilon else greedy

    reason = where(reduce(Value.__or__, allowed), Reason.NONE, Reason.NO_ALLOWED_ACTION)
    reason = where(fails(task, signals), Reason.FAILURE_CONDITION, reason)
    # A limit on a NaN never holds, and a finite reading can be so large that Q overflows.
    limited = [signals[name] for name in _limited(task) if name in task.extra]
    reason = where(all_finite([*state, *limited, *computed]), reason, Reason.BAD_READING)
    return Decision(choose(reason, task.action.safe_command, command), reason)


class Standalone(NamedTuple):
    """A greedy controller that sees only readings, and takes its own commands as accepted."""

    first: Value
    reading: list[Value]
    signals: dict[str, Value]
    decision: Decision


def standalone(task: Task, q_function: QFunction) -> Standalone:
    """Return what `Policy.act` computes, and exported C too."""
    task, safe = _without_unseen(task), task.action.safe_command
    first, *reading = inputs(1 + task.reading_size)
    sent = [Memory() for _ in safe]
    history = LiveHistory(task, first, _credible(reading), choose(first, safe, sent))
    signals = observe(task, history)
    decision = decide(task, q_function, GREEDY, Clock(FALSE, FALSE, FALSE), signals)
    for memory, part in zip(sent, decision.command, strict=True):
        memory.next = part
    return Standalone(first, reading, signals, decision)


def unseen_limits(task: Task) -> list[str]:
    """Return the signals that `fails_when` uses, and that readings alone do not give."""
    seen = _without_unseen(task).signals
    return [name for name in _limited(task) if name not in seen]


def controller_program(
    task: Task, q_function: QFunction | None, exploration: Exploration
) -> Program:
    """Return the program that a controller runs on each state message.

    Inputs: seed, episode, tick, whether to forget the past, the last accepted command, the row.
    Outputs: the `Reason` for a safe command, then the command.
    """
    clock, (forget,) = Clock.from_inputs(), inputs(1)
    last_command, row = inputs(len(task.action.names)), inputs(len(task.measured))
    signals = observe(task, LiveHistory(task, forget, _credible(row), last_command))
    command, reason = decide(task, q_function, exploration, clock, signals)
    return compile_program([*clock.values, forget, *last_command, *row], [reason, *command])


def _credible(row: Sequence[Value]) -> list[Value]:
    """Return the row with NaN for an overload, which wrapping or a bounded basis would hide."""
    return [where(abs(measured) < OVERLOAD, measured, math.nan) for measured in row]


def _limited(task: Task) -> list[str]:
    return names_in(task.episode.fails_when or "0")


def _without_unseen(task: Task) -> Task:
    """Return the task less its measured extra signals, and whatever depends on them."""
    unseen = {name for name in task.extra if origin_of(task, name)[0] in task.extra}
    if fails_when := task.episode.fails_when:
        fails_when = alternatives_without(fails_when, unseen)
    return replace(
        task,
        extra={name: signal for name, signal in task.extra.items() if name not in unseen},
        episode=replace(task.episode, fails_when=fails_when),
    )
