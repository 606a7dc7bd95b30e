"""Write a log so that whatever was flushed survives a crash."""

import os
import time
from pathlib import Path
from typing import Any, BinaryIO

import msgpack
import msgspec
import numpy as np
from mcap.writer import Writer

from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.common.files import replacing
from rigloop_protocol.log.format import (
    END,
    EVENT,
    LOG_FORMAT,
    PROFILE,
    RUN,
    TICKS,
    TOPICS,
    RunHeader,
    column_names,
)
from rigloop_protocol.task.file import task_tables
from rigloop_protocol.task.schema import Task

TICKS_PER_RECORD = 16_384


class LogWriter:
    """Gathers ticks into large records, because reading costs by the record, not by the tick."""

    def __init__(self, file: BinaryIO, header: RunHeader, columns: list[str]) -> None:
        self._file, self._columns = file, columns
        self._mcap = Writer(file, enable_data_crcs=True)
        self._mcap.start(profile=PROFILE)
        schema = self._mcap.register_schema(PROFILE, "", b"")
        self._channels = {t: self._mcap.register_channel(t, "msgpack", schema) for t in TOPICS}
        self._messages = 0
        self._waiting: list[Matrix] = []
        self._first = self._next = 0
        self._write(RUN, msgspec.to_builtins(header))
        self.flush()

    def add_ticks(self, first: int, records: Matrix) -> None:
        """Add consecutive ticks, shape (ticks, columns); `first` counts from the run's start."""
        if first != self._next:
            self._write_ticks()
            self._first = first
        self._waiting.append(records)
        self._next = first + len(records)
        if self._next - self._first >= TICKS_PER_RECORD:
            self._write_ticks()

    def add_event(self, event: dict[str, Any]) -> None:
        self._write(EVENT, event)

    def flush(self) -> None:
        """Put all so far on the disk, where a power cut leaves it too."""
        self._write_ticks()
        self._mcap.flush()
        os.fsync(self._file.fileno())

    def finish(self, summary: dict[str, Any] | None) -> None:
        """Close the log properly. There is no summary if the plant went away without one."""
        self._write_ticks()
        if summary is not None:
            self._write(END, summary)
        self._mcap.finish()
        self._file.flush()
        os.fsync(self._file.fileno())

    def _write_ticks(self) -> None:
        if self._waiting:
            by_column = np.concatenate(self._waiting).astype("<f8", copy=False).T
            columns = {n: c.tobytes() for n, c in zip(self._columns, by_column, strict=True)}
            self._write(TICKS, {"first": self._first, "columns": columns})
            self._waiting, self._first = [], self._next

    def _write(self, topic: str, payload: object) -> None:
        now = time.time_ns()
        self._mcap.add_message(
            self._channels[topic], now, msgpack.packb(payload), now, self._messages
        )
        self._messages += 1


def write_log(
    path: Path, task: Task, run: str, seed: int, records: Matrix, complete: bool = True
) -> None:
    """Write a run that was not in real time. `records` has shape (ticks, columns)."""
    with replacing(path) as draft, draft.open("wb") as file:
        header = RunHeader(LOG_FORMAT, run, task_tables(task), seed, real_time=False)
        log = LogWriter(file, header, column_names(task))
        for first in range(0, len(records), TICKS_PER_RECORD):
            log.add_ticks(first, records[first : first + TICKS_PER_RECORD])
        log.finish({"records": len(records), "complete": complete})
