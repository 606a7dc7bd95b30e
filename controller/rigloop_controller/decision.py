"""The controller's whole tick: from what was measured to a command that is safe to send."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from rigloop_controller.exploration import GREEDY, Exploration, explored
from rigloop_controller.law import Control, Situation
from rigloop_protocol.program.clock import Clock
from rigloop_protocol.program.compiler import Program, compile_program
from rigloop_protocol.program.graph import FALSE, TRUE, Memory, Value, as_value, inputs
from rigloop_protocol.program.maths import all_finite, choose, where
from rigloop_protocol.task.consistency import origin_of
from rigloop_protocol.task.expressions import names_in
from rigloop_protocol.task.observation import History, LiveHistory, credible, observe, state_of
from rigloop_protocol.task.outcome import allowed_actions, fails, rate_limited
from rigloop_protocol.task.references import (
    references_in_si,
    resting_references,
    unless_set,
)
from rigloop_protocol.task.schema import Task
from rigloop_protocol.wire.reasons import Reason

NO_CLOCK = Clock(FALSE, FALSE, FALSE)  # for a controller that draws nothing at random


class Decision(NamedTuple):
    command: list[Value]
    reason: Value
    signals: dict[str, Value]


def decide(
    task: Task,
    control: Control | None,
    history: History,
    first: Value,
    exploration: Exploration = GREEDY,
    clock: Clock = NO_CLOCK,
    reference: Sequence[Value] = (),
    stopped: Value = FALSE,
) -> Decision:
    """Return the law's command, a random one or the safe one. With no law, it is never the first.

    Args:
        first: whether the tick before is unknown, as at a start or after a gap.
        reference: those in force, in their declared units.
        stopped: whether a stop overrode the tick before. The law then starts afresh.
    """
    signals = observe(task, history) | references_in_si(task, reference)
    accepted = history.command(1)
    state = state_of(task, signals)
    allowed, was_unsound = allowed_actions(task, state), Memory()
    # A bad reading has spoilt whatever the law remembers.
    now = Situation(task, signals, was_unsound | first | stopped, accepted, allowed)
    proposed, computed = (None, []) if control is None else control(now)
    command = explored(now, exploration, clock, proposed)

    reason = where(reduce(Value.__or__, allowed or [TRUE]), Reason.NONE, Reason.NO_ALLOWED_ACTION)
    reason = where(fails(task, signals), Reason.FAILURE_CONDITION, reason)
    # A limit on a NaN never holds, and a finite reading can be so large that the law overflows.
    limited = [signals[name] for name in _limited(task) if name in task.extra]
    sound = all_finite([*state, *limited, *computed])
    was_unsound.next = ~sound
    reason = where(sound, reason, Reason.BAD_READING)
    command = rate_limited(task, command, accepted)
    return Decision(choose(reason, task.action.safe_command, command), reason, signals)


def live_decision(
    task: Task,
    control: Control | None,
    first: Value,
    row: Sequence[Value],
    accepted: Sequence[Value],
    exploration: Exploration = GREEDY,
    clock: Clock = NO_CLOCK,
    reference: Sequence[Value] = (),
    stopped: Value = FALSE,
) -> Decision:
    """Return `decide` for a controller that is given one row a tick, and remembers the rest."""
    history = LiveHistory(task, first, credible(row), accepted)
    return decide(task, control, history, first, exploration, clock, reference, stopped)


class Standalone(NamedTuple):
    """A controller with no plant node, which takes its own commands as accepted.

    Each of `reference` is the last that was asked for, or NaN if none has been.
    """

    first: Value
    reading: list[Value]
    decision: Decision
    reference: list[Value]


def standalone(task: Task, control: Control) -> Standalone:
    """Return what `Policy.act` computes, and exported C too. Its reading is `signals_needed`."""
    safe, needed = task.action.safe_command, signals_needed(task)
    first, *reading = inputs(1 + len(needed))
    given = dict(zip(needed, reading, strict=True))
    row = [given.get(name, as_value(math.nan)) for name in task.measured]
    sent = [Memory() for _ in safe]
    asked, accepted = inputs(len(task.reference)), choose(first, safe, sent)
    resting = resting_references(task, first, row)
    reference = unless_set(asked, resting)
    decision = live_decision(task, control, first, row, accepted, reference=reference)
    for memory, part in zip(sent, decision.command, strict=True):
        memory.next = part
    return Standalone(first, reading, decision, asked)


def signals_needed(task: Task) -> list[str]:
    """Return the measured signals of the state, then the extra ones that `fails_when` rests on."""
    limits = {origin_of(task, name)[0] for name in _limited(task)}
    return [name for name in task.measured if name in task.state or name in limits]


def controller_program(
    task: Task, control: Control | None, exploration: Exploration, parameters: Sequence[Value] = ()
) -> Program:
    """Return the program that a controller runs on each state message.

    Inputs: seed, episode, tick, whether to forget the past, the last accepted command, the row,
    the references, and whether a stop overrode the tick before.
    Outputs: the `Reason` for a safe command, then the command.
    """
    clock, (forget,) = Clock.from_inputs(), inputs(1)
    accepted, row = inputs(len(task.action.names)), inputs(len(task.measured))
    *reference, stopped = inputs(len(task.reference) + 1)
    command, reason, _ = live_decision(
        task, control, forget, row, accepted, exploration, clock, reference, stopped
    )
    given = [*clock.values, forget, *accepted, *row, *reference, stopped]
    return compile_program(given, [reason, *command], parameters)


def _limited(task: Task) -> list[str]:
    return names_in(task.episode.fails_when or "0")
