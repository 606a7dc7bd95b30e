"""Read a log's ticks as arrays."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from rigloop_protocol.arrays import Vector
from rigloop_protocol.errors import InputError
from rigloop_protocol.files import PathLike
from rigloop_protocol.log.container import REMEDY, read_messages
from rigloop_protocol.log.format import END, EVENT, LOG_FORMAT, RUN, TICKS, RunHeader, column_names
from rigloop_protocol.task.file import task_from_tables
from rigloop_protocol.validation import located, validate

Columns: TypeAlias = dict[str, Vector]


class Log:
    """A log, opened. The last four attributes are known once its ticks have been read.

    Attributes:
        header, task: the run that it records.
        events: what happened besides ticks.
        summary: the plant's own account of the run; None if the log stops short of its end.
        gaps, lost_ticks: places where the logger missed records, and how many in all.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        topic, header = next(read_messages(self.path), (None, None))
        if topic != RUN or not isinstance(header, dict):
            raise InputError(f"{path} is cut off before its first record. {REMEDY}")
        if header.get("format") != LOG_FORMAT:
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
        self.events, self.summary, self.gaps, self.lost_ticks = [], None, 0, 0
        names, expected = column_names(self.task), 0
        for topic, payload in read_messages(self.path):
            if topic == TICKS:
                first, batch = self._batch(payload, names)
                self._count_gap(first - expected)
                expected = first + len(batch["tick"])
                yield batch
            elif topic == EVENT:
                self.events.append(payload)
            elif topic == END:
                self.summary = payload
                self._count_gap(payload["records"] - expected)
        if not expected and self.summary is None:
            raise InputError(f"{self.path} is cut off before its first tick. {REMEDY}")

    def columns(self, names: Sequence[str] | None = None) -> Columns:
        """Return whole columns; by default, all of them."""
        pieces: dict[str, list[Vector]] = {n: [] for n in names or column_names(self.task)}
        for batch in self.batches():
            for name, column in pieces.items():
                column.append(batch[name])
        return {name: np.concatenate(column or [np.empty(0)]) for name, column in pieces.items()}

    def _batch(self, payload: Any, names: list[str]) -> tuple[int, Columns]:
        try:
            batch = {name: np.frombuffer(payload["columns"][name], "<f8") for name in names}
            if len({len(column) for column in batch.values()}) == 1:
                return int(payload["first"]), batch
        except (KeyError, TypeError, ValueError):
            pass
        raise InputError(f"{self.path} has a record without the columns of its task. {REMEDY}")

    def _count_gap(self, missing: int) -> None:
        self.gaps += missing != 0
        self.lost_ticks += missing
