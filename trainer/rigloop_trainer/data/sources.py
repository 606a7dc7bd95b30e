"""Transitions from any number of logs, bags and tables."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.cleaning import cleaned
from rigloop_trainer.data.duplicates import Repeats
from rigloop_trainer.data.logs import own_log, pieces_of
from rigloop_trainer.data.readers.merged import is_one_topic, merged_by_folder
from rigloop_trainer.data.readers.opening import open_table
from rigloop_trainer.data.readers.signatures import bag_files, tables_in
from rigloop_trainer.data.recording import Recording
from rigloop_trainer.data.rereading import recordings_behind
from rigloop_trainer.data.streaming import transitions_in
from rigloop_trainer.data.tables.recordings import table_recordings
from rigloop_trainer.data.transitions import Transitions


def read_logs(task: Task, logs: Any, progress: Callable[[int], None] | None = None) -> Transitions:
    """Return the transitions in one source or a list of them, with rewards and endings from `task`.

    A source is the path of a log, a ROS bag, a table or a folder of CSV files; or a data frame, an
    array, a dictionary of columns, or transitions as they were read or collected. `sources` of the
    result accounts for every row.
    `progress` is called with the number of transitions so far.
    """
    sources, repeats = listed(logs), Repeats()
    if not sources:
        raise InputError("no log was given. Name at least one.")
    data = transitions_in(task, recordings_of(task, sources, repeats), progress)
    data.recordings[0] = replace(data.recordings[0], notes=data.recordings[0].notes + repeats.notes)
    return data


def listed(logs: Any) -> list[Any]:
    """Return one source, several or none as a list."""
    if isinstance(logs, list | tuple | set | Iterator):
        return list(logs)
    return [] if logs is None else [logs]


def recordings_of(
    task: Task, sources: Iterable[Any], repeats: Repeats | None = None
) -> Iterator[Iterator[Recording]]:
    """Yield each source's consecutive pieces. Files of one topic each come last, joined by time."""
    topics, repeats = [], repeats or Repeats()
    for source in (each for given in sources for each in _unfolded(given)):
        if isinstance(source, Transitions):
            if not repeats.has(source):
                yield from (iter([each]) for each in recordings_behind(task, source))
        elif _is_path(source) and (log := own_log(Path(source))):
            if not repeats.has(source):
                yield cleaned(task, pieces_of(task, log))
        elif is_one_topic(task, table := open_table(source, task.table, task)) and _is_path(source):
            if not repeats.has(source, copies=False):  # Two runs may have the same commands.
                topics.append(table)
        elif not repeats.has(source):
            yield table_recordings(task, table)
    yield from (table_recordings(task, table) for table in merged_by_folder(task, topics))


def _unfolded(source: Any) -> list[Any]:
    return tables_in(Path(source)) if _is_path(source) and not bag_files(Path(source)) else [source]


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)
