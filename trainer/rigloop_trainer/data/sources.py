"""Transitions from any number of files."""

import os
from collections.abc import Iterable

from rigloop_protocol.errors import InputError
from rigloop_protocol.files import PathLike
from rigloop_protocol.log.reader import Log
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.logs import pieces_of
from rigloop_trainer.data.streaming import transitions_in
from rigloop_trainer.data.transitions import Transitions


def read_logs(task: Task, logs: PathLike | Iterable[PathLike]) -> Transitions:
    """Return the transitions in one log or several, with rewards and endings from `task`."""
    paths = [logs] if isinstance(logs, str | os.PathLike) else list(logs)
    if not paths:
        raise InputError("no log was given. Name at least one.")
    return transitions_in(task, (pieces_of(task, Log(path)) for path in paths))
