"""Send every record to the logger, and keep each until the logger has it."""

import struct
from collections import deque

from rigloop_protocol.wire.messages import Message, Ticks, encode
from rigloop_simulator.node.switchboard import Switchboard

RECORDS_PER_MESSAGE = 1000
MAX_UNWRITTEN = 50 * RECORDS_PER_MESSAGE  # A plant in lockstep waits rather than go past this.


class LogFeed:
    """Batches records, so that logging costs a tick under a microsecond."""

    def __init__(self, board: Switchboard, logger: bytes, run: str, columns: int) -> None:
        self.logger, self._board, self._run = logger, board, run
        self._pack = struct.Struct(f"<{columns}d").pack
        self._batch: list[bytes] = []
        self._outbox: deque[bytes] = deque()
        self.records = self.written = 0
        self.closed = False

    @property
    def backed_up(self) -> bool:
        return self.records - self.written > MAX_UNWRITTEN

    def add_record(self, *values: float) -> None:
        self._batch.append(self._pack(*values))
        self.records += 1
        if len(self._batch) >= RECORDS_PER_MESSAGE:
            self.flush()

    def flush(self, *then: Message) -> bool:
        """Send the waiting records, then any other messages. Return whether all could go now."""
        if self._batch:
            first = self.records - len(self._batch)
            self._outbox.append(encode(Ticks(self._run, first, b"".join(self._batch))))
            self._batch.clear()
        self._outbox.extend(map(encode, then))
        while self._outbox and self._board.send(self.logger, self._outbox[0]):
            self._outbox.popleft()
        return not self._outbox
