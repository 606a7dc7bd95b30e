"""The controller's whole tick: from what was measured to a command that is safe to send."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple, TypeAlias

from rigloop_controller.exploration import Exploration, explore
from rigloop_controller.greedy import best_action, command_of
from rigloop_protocol.program.clock import Clock
from rigloop_protocol.program.compiler import Program, compile_program
from rigloop_protocol.program.graph import Value, inputs
from rigloop_protocol.program.maths import all_finite, choose, where
from rigloop_protocol.reasons import Reason
from rigloop_protocol.task.observation import LiveHistory, observe, state_of
from rigloop_protocol.task.outcome import allowed_actions, fails
from rigloop_protocol.task.schema import Task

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
    command, values = command_of(task, random_action), []
    if q_function is not None:
        values = q_function(state)
        greedy = command_of(task, best_action(values, allowed))
        command = choose(exploring, command, greedy) if exploration.epsilon else greedy

    reason = where(reduce(Value.__or__, allowed), Reason.NONE, Reason.NO_ALLOWED_ACTION)
    reason = where(fails(task, signals), Reason.FAILURE_CONDITION, reason)
    # A finite reading can still be so large that Q overflows.
    reason = where(all_finite([*state, *values]), reason, Reason.BAD_READING)
    return Decision(choose(reason, task.action.safe_command, command), reason)


def controller_program(
    task: Task, q_function: QFunction | None, exploration: Exploration
) -> Program:
    """Return the program that a controller runs on each state message.

    Inputs: seed, episode, tick, whether to forget the past, the last accepted command, the row.
    Outputs: the `Reason` for a safe command, then the command.
    """
    clock, (forget,) = Clock.from_inputs(), inputs(1)
    last_command, row = inputs(len(task.action.names)), inputs(len(task.measured))
    signals = observe(task, LiveHistory(task, forget, row, last_command))
    command, reason = decide(task, q_function, exploration, clock, signals)
    return compile_program([*clock.values, forget, *last_command, *row], [reason, *command])
