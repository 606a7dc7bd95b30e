"""Any source as a log, for the commands that draw and replay one."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.log.format import LOG_FORMAT, RUN, TICKS, column_names
from rigloop_protocol.log.reader import Log
from rigloop_protocol.task.file import task_tables
from rigloop_protocol.task.references import signal_of
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.sources import recordings_of


def as_log(task: Task, path: Path, needs_references: bool = False) -> Log:
    """Return the ticks that `task` finds in a source. Each gap begins an episode.

    References are read too, from their `column`s or names. If those are not there, they are NaN.
    """
    if task.reference:
        wired = {n: replace(signal_of(task, n), column=r.column) for n, r in task.reference.items()}
        reader = replace(task, extra=task.extra | wired)
        try:
            next(chain.from_iterable(recordings_of(reader, [path])), None)
            return Log(path, messages=partial(_messages, task, reader))
        except InputError:
            if needs_references:
                raise
    return Log(path, messages=partial(_messages, task, task))


def _messages(task: Task, reader: Task, path: Path) -> Iterator[tuple[str, Any]]:
    run = {"run": "", "task": task_tables(task), "seed": 0, "real_time": True}
    yield RUN, {"format": LOG_FORMAT, **run}
    first, episode, began = 0, -1, 0
    for piece in filter(len, chain.from_iterable(recordings_of(reader, [path]))):
        rows = first + np.arange(len(piece))
        episodes = episode + np.cumsum(piece.starts)
        beginnings = np.maximum.accumulate(np.where(piece.starts, rows, began))
        columns = dict.fromkeys(column_names(task), np.full(len(piece), np.nan))
        columns |= {"episode": episodes, "tick": rows - beginnings}
        for name, row in zip(reader.measured, piece.rows, strict=True):
            columns[f"{'reference' if name in task.reference else 'reading'}.{name}"] = row
        blind = np.isnan(piece.rows).any(axis=0)  # No controller could have answered these.
        for name, commands in zip(task.action.names, piece.commands, strict=True):
            columns[f"command.{name}"] = commands
            columns[f"requested.{name}"] = np.where(blind, np.nan, commands)
        as_bytes = {name: column.astype("<f8").tobytes() for name, column in columns.items()}
        yield TICKS, {"first": first, "columns": as_bytes}
        first, episode, began = first + len(piece), episodes[-1], beginnings[-1]
