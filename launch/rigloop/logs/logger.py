"""The logger node."""

import time
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np

from rigloop.cli.console import say
from rigloop_protocol.common.errors import InputError, RunError
from rigloop_protocol.common.files import check_output
from rigloop_protocol.log.format import LOG_FORMAT, RunHeader, column_names
from rigloop_protocol.log.writer import LogWriter
from rigloop_protocol.realtime.interrupts import StopRequest, stop_requests
from rigloop_protocol.realtime.scheduling import keep_off
from rigloop_protocol.task.file import task_from_tables
from rigloop_protocol.wire.address import Address
from rigloop_protocol.wire.link import Link
from rigloop_protocol.wire.messages import End, Event, Reply, Ticks, Written

FLUSH_SECONDS = 0.4  # With the plant's batching, a crash then costs well under a second.


def serve_logger(address: Address, path: Path, overwrite: bool, patience: float) -> None:
    """Log one run. An existing log is replaced only by a run that ends well."""
    check_output(path, "log", replace=overwrite)
    with stop_requests() as stop, closing(Link(address, "logger", patience)) as link:
        if (info := link.meet(stop)) is None:
            return
        keep_off(info.core)
        columns = column_names(task_from_tables(info.task))
        header = RunHeader(LOG_FORMAT, info.run, info.task, info.seed, info.real_time)
        draft = path.with_suffix(f".{info.run}.mcap") if overwrite and path.exists() else path
        try:
            with draft.open("xb") as file:
                logger = Logger(link, LogWriter(file, header, columns), len(columns))
                link.join(info.run)
                try:
                    logger.run(stop)
                finally:
                    if not logger.records:
                        draft.unlink()
                    logger.close()
        except OSError as error:
            raise RunError(
                f"cannot write {draft}: {error.strerror}. It holds the run up to about then."
            ) from None
        if logger.records and logger.end is not None and logger.end.summary.complete:
            draft.replace(path)
        elif logger.records and draft != path:
            say(f"The run was cut short, so {path} is as it was. The new log is {draft}.")
        link.send(Written(info.run, logger.records, closed=True))


class Logger:
    def __init__(self, link: Link, log: LogWriter, columns: int) -> None:
        self._link, self._log, self._columns = link, log, columns
        self.records = self._next = 0
        self.end: End | None = None

    def run(self, stop: StopRequest) -> None:
        """Write until the run ends. When told to stop, allow the plant a moment to end it."""
        flushed, give_up = time.monotonic(), float("inf")
        while self.end is None and (now := time.monotonic()) < give_up:
            if stop.asked:
                give_up = min(give_up, now + 1)
            if now > flushed + FLUSH_SECONDS:
                self._log.flush()
                self._link.send(Written(self._link.run, self.records))
                flushed = now
            match message := self._link.receive():
                case Ticks(_, first, data) if first >= self._next:
                    self._add(first, data)
                case Event():
                    self._log.add_event(msgspec.to_builtins(message))
                case Reply(_, error):
                    raise InputError(error)
                case End():
                    self.end = message

    def close(self) -> None:
        if self.end is None:
            self._log.finish(None)
        else:
            ending = {"records": self.end.records, "error": self.end.error}
            self._log.finish(msgspec.to_builtins(self.end.summary) | ending)

    def _add(self, first: int, data: bytes) -> None:
        count, torn = divmod(len(data), 8 * self._columns)
        if count and not torn:
            self._log.add_ticks(first, np.frombuffer(data, "<f8").reshape(count, -1))
            self._next = first + count
            self.records += count
            self._link.send(Written(self._link.run, self.records))
