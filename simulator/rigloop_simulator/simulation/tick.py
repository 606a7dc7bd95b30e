"""A model, with its starts, sensors and defects, as one tick of a program."""

from collections.abc import Mapping, Sequence

from rigloop_protocol.common.errors import InputError, choices
from rigloop_protocol.common.validation import located
from rigloop_protocol.program.clock import Clock
from rigloop_protocol.program.graph import Memory, Value, as_value
from rigloop_protocol.program.maths import choose
from rigloop_protocol.task.expressions import evaluate
from rigloop_protocol.task.schema import Task
from rigloop_protocol.task.units import conversion
from rigloop_simulator.plant import Model
from rigloop_simulator.simulation.defects import actuate, mean_drive, sense


def simulate(task: Task, model: Model, clock: Clock, last_command: Sequence[Value]) -> list[Value]:
    """Return this tick's row."""
    return sensed_row(task, model, clock, next_state(task, model, clock, last_command))


def next_state(
    task: Task, model: Model, clock: Clock, last_command: Sequence[Value]
) -> list[Value]:
    """Return a fresh start at tick 0, and else where the last command has led."""
    if model.command_parts not in (None, len(last_command)):
        raise InputError(
            f"the plant takes commands of {model.command_parts} parts, and action.column has "
            f"{len(last_command)}. Make them agree."
        )
    fresh = model.start(_drawn_start(task, model, clock), clock)
    memory = [Memory() for _ in fresh]
    drives = actuate(task, clock, last_command)
    state: Sequence[Value] = memory
    for share, command in drives if model.divisible else [mean_drive(drives)]:
        state = model.step(state, command, share * task.period, clock)
    state = choose(clock.first, fresh, state)
    for cell, value in zip(memory, state, strict=True):
        cell.next = value
    return state


def sensed_row(task: Task, model: Model, clock: Clock, state: Sequence[Value]) -> list[Value]:
    """Return the measured signals in their declared units, with the sensors' defects."""
    true_row = []
    for signal, value in zip(
        task.measured.values(), pick_row(task, model.columns(state)), strict=True
    ):
        scale, offset = conversion(signal)
        true_row.append((value - offset) / scale)
    return sense(task, clock, true_row)


def pick_row(task: Task, columns: Mapping[str, Value]) -> list[Value]:
    """Return the task's measured signals, from a plant's columns."""
    numbered: dict[str | int, Value] = dict(enumerate(columns.values(), start=1))
    numbered.update(columns.items())
    row = []
    for name, signal in task.measured.items():
        column = signal.column or name
        with located(f'signal "{name}"'):
            if signal.expression is not None:
                row.append(evaluate(signal.expression, columns))
            elif column in numbered:
                row.append(numbered[column])
            else:
                listing = choices(str(column), columns, "Its columns are")
                raise InputError(f'the plant has no column "{column}". {listing}')
    return row


def _drawn_start(task: Task, model: Model, clock: Clock) -> dict[str, Value]:
    usual = model.start_variables()
    for name in task.start:
        if name not in usual:
            raise InputError(f'the plant has no start variable "{name}". {choices(name, usual)}')
    spans: dict[str, float | list[float]] = {**usual, **task.start}
    return {
        name: clock.uniform(f"start.{name}", *span) if isinstance(span, list) else as_value(span)
        for name, span in spans.items()
    }
