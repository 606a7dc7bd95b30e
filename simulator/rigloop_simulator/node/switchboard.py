"""The plant's two sockets. Nothing here blocks past the time that it is given."""

import select
import time
from collections.abc import Callable

import zmq

from rigloop_protocol.wire.messages import Message, decode
from rigloop_protocol.wire.sockets import MORE, NOBLOCK, RCVMORE, Socket, readable

_FIRST_FRAME = NOBLOCK | MORE


class Switchboard:
    def __init__(self, control: Socket, topics: Socket, restore: Callable[[], None]) -> None:
        self._control, self._topics, self.restore_files = control, topics, restore
        self._wakeups = [control.fileno()]

    def receive(self, until: float) -> tuple[bytes, Message | None] | None:
        """Return the next sender and its message (None if malformed), or None at time `until`."""
        control = self._control
        # ZeroMQ's own timeouts are whole milliseconds, and its descriptor signals only changes.
        while not readable(control):
            remaining = until - time.monotonic()
            if remaining <= 0:
                return None
            select.select(self._wakeups, (), (), remaining)
        sender, message = control.recv(), decode(control.recv())
        while control.get(RCVMORE):
            control.recv()
            message = None
        return sender, message

    def send(self, node: bytes, frame: bytes) -> bool:
        """Return whether the frame was queued: not if the node is gone, or far behind."""
        try:
            self._control.send(node, _FIRST_FRAME)
            self._control.send(frame, NOBLOCK)
        except zmq.ZMQError:
            return False
        return True

    def publish(self, topic: bytes, frame: bytes) -> None:
        self._topics.send(topic, _FIRST_FRAME)
        self._topics.send(frame, NOBLOCK)

    def new_subscriptions(self) -> list[bytes]:
        """Return the topics that listeners have asked for since the last call."""
        frames: list[bytes] = []
        while len(frames) < 100 and readable(self._topics):
            frames.append(self._topics.recv())
        return [frame[1:] for frame in frames if frame.startswith(b"\x01")]
