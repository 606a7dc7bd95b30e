"""A log's ticks as a recording, for the task that it was made with or for another."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from rigloop_protocol.common.arrays import Flags, Vector
from rigloop_protocol.common.errors import InputError, choices
from rigloop_protocol.log.reader import Log
from rigloop_protocol.task.interface import same_unit
from rigloop_protocol.task.schema import Task
from rigloop_protocol.task.units import conversion, other_temperature
from rigloop_trainer.data.readers.signatures import bag_files, is_own_log
from rigloop_trainer.data.recording import Recording


def own_log(path: Path, progress: Callable[[int], None] | None = None) -> Log | None:
    """Return a source that has its task with it: one of rigloop's logs, or a bag made from one."""
    if is_own_log(path):
        return Log(path, progress)
    if files := bag_files(path):
        from rigloop_trainer.data.readers.bag_files import Bag
        from rigloop_trainer.data.readers.exported import exported_messages, is_exported

        if is_exported(bag := Bag(path, files)):
            return Log(path, progress, partial(exported_messages, bag))
    return None


def pieces_of(task: Task, log: Log) -> Iterator[Recording]:
    """Yield the rows that `task` asks for, in its units, as consecutive pieces."""
    _check_same_machine(task, log)
    sources = [_logged_name(task, name, log) for name in task.measured]
    commands = [f"command.{name}" for name in log.task.action.names]
    last_episode = last_tick = math.nan
    for batch in log.batches():
        rows = np.array([batch[f"reading.{source}"] for source in sources])
        for row, wanted, source in zip(rows, task.measured.values(), sources, strict=True):
            if not same_unit(wanted, logged := log.task.measured[source]):
                if other_temperature(wanted.unit, logged.unit):
                    raise InputError(
                        f'{log.path} has "{source}" in {logged.unit}, and the task has it in '
                        f"{wanted.unit}. Temperatures are not converted, so use the log's unit."
                    )
                (old_scale, old_offset), (scale, offset) = conversion(logged), conversion(wanted)
                row[:] = (row * old_scale + old_offset - offset) / scale
        episodes, ticks = (
            np.append(last_episode, batch["episode"]),
            np.append(last_tick, batch["tick"]),
        )
        last_episode, last_tick = episodes[-1], ticks[-1]
        accepted = np.array([batch[name] for name in commands])
        yield Recording(log.path.name, rows, accepted, stretch_starts(episodes, ticks)[1:])
    yield Recording(  # No rows, but what is known only at the end.
        log.path.name,
        np.empty((len(sources), 0)),
        np.empty((len(commands), 0)),
        np.empty(0, np.bool_),
        {"lost by the logger": log.lost_ticks} if log.lost_ticks else {},
        [] if log.summary else [f"{log.path.name} is cut short. All that is whole was read."],
    )


def stretch_starts(episodes: Vector, ticks: Vector) -> Flags:
    """Return which rows are not the next tick of the row before."""
    starts = np.ones(len(ticks), np.bool_)
    starts[1:] = (episodes[1:] != episodes[:-1]) | (ticks[1:] != ticks[:-1] + 1)
    return starts


def _logged_name(task: Task, name: str, log: Log) -> str:
    column = task.measured[name].column or name
    same_column = [n for n, signal in log.task.measured.items() if (signal.column or n) == column]
    for candidate in (*same_column, name, str(column)):
        if candidate in log.task.measured:
            return candidate
    raise InputError(
        f'{log.path} is a log of "{log.task.name}" and has no signal "{name}", which the task '
        f'"{task.name}" needs. {choices(name, log.task.measured, "Its signals are")}'
    )


def _check_same_machine(task: Task, log: Log) -> None:
    ours, theirs = task.action, log.task.action
    if not math.isclose(task.period, log.task.period):
        difference = f"a period of {log.task.period} s, not {task.period} s"
    elif ours.names != theirs.names:
        difference = f"the command ({', '.join(theirs.names)}), not ({', '.join(ours.names)})"
    elif ours.units != theirs.units:
        difference = f"commands in {theirs.unit!r}, not {ours.unit!r}"
    else:
        return
    raise InputError(
        f'{log.path} is a log of "{log.task.name}" and does not fit the task "{task.name}": it has '
        f"{difference}. Use a log of the same plant."
    )
