"""Any source as a log, for the commands that draw and replay one."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from rigloop_protocol.log.format import LOG_FORMAT, RUN, TICKS, column_names
from rigloop_protocol.log.reader import Log
from rigloop_protocol.task.file import task_tables
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.sources import recordings_of


def as_log(task: Task, path: Path) -> Log:
    """Return the ticks that `task` finds in a source. Each gap begins an episode."""
    return Log(path, messages=partial(_messages, task))


def _messages(task: Task, path: Path) -> Iterator[tuple[str, Any]]:
    run = {"run": "", "task": task_tables(task), "seed": 0, "real_time": True}
    yield RUN, {"format": LOG_FORMAT, **run}
    first, episode, began = 0, -1, 0
    for piece in filter(len, chain.from_iterable(recordings_of(task, [path]))):
        rows = first + np.arange(len(piece))
        episodes = episode + np.cumsum(piece.starts)
        beginnings = np.maximum.accumulate(np.where(piece.starts, rows, began))
        columns = dict.fromkeys(column_names(task), np.full(len(piece), np.nan))
        columns |= {"episode": episodes, "tick": rows - beginnings}
        columns |= {f"reading.{n}": row for n, row in zip(task.measured, piece.rows, strict=True)}
        blind = np.isnan(piece.rows).any(axis=0)  # No controller could have answered these.
        for name, commands in zip(task.action.names, piece.commands, strict=True):
            columns[f"command.{name}"] = commands
            columns[f"requested.{name}"] = np.where(blind, np.nan, commands)
        as_bytes = {name: column.astype("<f8").tobytes() for name, column in columns.items()}
        yield TICKS, {"first": first, "columns": as_bytes}
        first, episode, began = first + len(piece), episodes[-1], beginnings[-1]
