"""Read a log's ticks as arrays."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
import numpy as np

from rigloop_protocol.common.arrays import Vector
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.files import PathLike
from rigloop_protocol.common.validation import located, validate
from rigloop_protocol.log.container import REMEDY, read_messages
from rigloop_protocol.log.format import END, EVENT, LOG_FORMAT, RUN, TICKS, RunHeader, column_names
from rigloop_protocol.task.file import task_from_tables

Columns: TypeAlias = dict[str, Vector]

BATCH_TICKS = 4096
_TICK = np.dtype("<f8")  # one tick of one column


class _Event(msgspec.Struct):
    kind: str
    count: int


class _End(msgspec.Struct):
    records: int


class Log:
    """A log, opened. The last four attributes are known once its ticks have been read.

    Args:
        progress: called with the number of ticks that have been read.
        messages: yields each topic and payload, from whatever holds them.

    Attributes:
        header, task: the run that it records.
        events: what happened besides ticks.
        summary: the plant's own account of the run; None if the log stops short of its end.
        gaps, lost_ticks: places where the logger missed records, and how many in all.
    """

    def __init__(
        self,
        path: PathLike,
        progress: Callable[[int], None] | None = None,
        messages: Callable[[Path], Iterator[tuple[str, Any]]] = read_messages,
    ) -> None:
        self.path, self._progress, self._messages = Path(path), progress, messages
        topic, header = next(messages(self.path), (None, None))
        if topic != RUN or not isinstance(header, dict):
            raise InputError(f"{path} is cut off before its first record. {REMEDY}")
        if header.get("format") not in range(1, LOG_FORMAT + 1):
            raise InputError(
                f"{path} has log format {header.get('format')}, and this rigloop reads up to "
                f"{LOG_FORMAT}. Upgrade rigloop."
            )
        with located(path):
            self.header = validate(header, RunHeader)
            self.task = task_from_tables(self.header.task)
        self.events: list[dict[str, Any]] = []
        self.summary: dict[str, Any] | None = None
        self.gaps = self.lost_ticks = 0

    def batches(self) -> Iterator[Columns]:
        """Yield the ticks in order, some thousands at a time."""
        # A slow loop flushes a few ticks at a time, and arrays that short would be all overhead.
        names, waiting, size = column_names(self.task), [], 0
        for record in self._records(names):
            waiting.append(record)
            size += len(record[0])
            if size >= BATCH_TICKS * _TICK.itemsize:
                yield _joined(names, waiting)
                waiting, size = [], 0
        if size:
            yield _joined(names, waiting)

    def columns(self, names: Sequence[str] | None = None) -> Columns:
        """Return whole columns; by default, all of them."""
        pieces = {name: bytearray() for name in names or column_names(self.task)}
        for batch in self.batches():
            for name, column in pieces.items():
                column += batch[name].data
        return {name: np.frombuffer(column, _TICK) for name, column in pieces.items()}

    def _records(self, names: list[str]) -> Iterator[list[bytes]]:
        self.events, self.summary, self.gaps, self.lost_ticks = [], None, 0, 0
        expected = 0
        for topic, payload in self._messages(self.path):
            if topic == TICKS:
                first, record = self._checked(payload, names)
                self._count_gap(first - expected)
                expected = first + len(record[0]) // _TICK.itemsize
                yield record
                if self._progress is not None:
                    self._progress(expected)
            elif topic == EVENT:
                self.events.append(self._validated(payload, _Event))
            elif topic == END:
                self.summary = self._validated(payload, _End)
                self._count_gap(payload["records"] - expected)
        if not expected and self.summary is None:
            raise InputError(f"{self.path} is cut off before its first tick. {REMEDY}")

    def _checked(self, payload: Any, names: list[str]) -> tuple[int, list[bytes]]:
        with suppress(KeyError, TypeError, ValueError, OverflowError):
            record = [payload["columns"][name] for name in names]
            (size,) = set(map(bytes.__len__, record))
            if size % _TICK.itemsize == 0:
                return int(payload["first"]), record
        raise InputError(f"{self.path} has a record without the columns of its task. {REMEDY}")

    def _validated(self, payload: dict[str, Any], kind: type) -> dict[str, Any]:
        try:
            msgspec.convert(payload, kind)
        except msgspec.ValidationError as error:
            raise InputError(f"{self.path} has a malformed record: {error}. {REMEDY}") from None
        return payload

    def _count_gap(self, missing: int) -> None:
        self.gaps += missing != 0
        self.lost_ticks += missing


def _joined(names: list[str], records: list[list[bytes]]) -> Columns:
    columns = map(b"".join, zip(*records, strict=True))
    return {name: np.frombuffer(column, _TICK) for name, column in zip(names, columns, strict=True)}
