"""Transitions from any number of logs and tables."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.log.container import is_mcap
from rigloop_protocol.log.reader import Log
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.cleaning import cleaned
from rigloop_trainer.data.duplicates import distinct
from rigloop_trainer.data.logs import pieces_of
from rigloop_trainer.data.recording import Recording
from rigloop_trainer.data.streaming import transitions_in
from rigloop_trainer.data.transitions import Transitions


def read_logs(task: Task, logs: Any, progress: Callable[[int], None] | None = None) -> Transitions:
    """Return the transitions in one source or a list of them, with rewards and endings from `task`.

    A source is the path of a log or a table (CSV and its relatives, Parquet, NumPy), or a data
    frame, an array, or a dictionary of columns. `sources` of the result accounts for every row.
    `progress` is called with the number of transitions so far.
    """
    several = isinstance(logs, list | tuple | set | Iterator)
    sources, repeats = distinct(logs if several else [logs])
    if not sources:
        raise InputError("no log was given. Name at least one.")
    data = transitions_in(task, (_pieces(task, source) for source in sources), progress)
    data.recordings[0].notes.extend(repeats)
    return data


def _pieces(task: Task, source: Any) -> Iterator[Recording]:
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        if is_mcap(path) or path.suffix.lower() == ".mcap":
            return cleaned(task, pieces_of(task, Log(path)))
    # Imported here, so that logs are read without the cost of loading polars.
    from rigloop_trainer.data.tables.opening import open_table

    table = open_table(source, task.table)

    from rigloop_trainer.data.tables.recordings import table_recordings

    return table_recordings(task, table)
