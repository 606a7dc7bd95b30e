"""A node's line to the plant's control socket."""

import secrets
from typing import Any

import zmq

from rigloop_protocol.realtime.interrupts import StopRequest
from rigloop_protocol.wire.address import Address
from rigloop_protocol.wire.heartbeat import HeartbeatMonitor
from rigloop_protocol.wire.messages import Hello, Info, Message, Role, decode, encode
from rigloop_protocol.wire.sockets import NOBLOCK, PATIENCE, Connection, readable


class Link:
    """Call `meet`, get ready, then call `join`. The link says hello whenever the line is quiet."""

    def __init__(self, address: Address, role: Role, patience: float = PATIENCE) -> None:
        self._hello = Hello(role)
        self._connection = Connection(address, "control", secrets.token_hex(8).encode())
        self._socket = self._connection.socket
        self.heartbeat = HeartbeatMonitor(address, patience, self._renew)
        self.run = ""

    def meet(self, stop: StopRequest) -> Info | None:
        """Wait for a plant, and return what it says of itself; None if told to stop first."""
        self.send(self._hello)
        while not stop.asked:
            if isinstance(message := self.receive(), Info):
                self.heartbeat.met(message)
                return message
        return None

    def join(self, run: str, **about: Any) -> None:
        """Tell the plant that this node is ready, with any other keys of a `Hello`."""
        self.run, self._hello = run, Hello(self._hello.role, run, **about)
        self.send(self._hello)

    def receive(self) -> Message | None:
        """Return the next message; None after a quiet heartbeat, or for a malformed one.

        Raises:
            RunError: the plant has gone.
        """
        try:
            message = decode(self._socket.recv())
        except zmq.Again:
            self.heartbeat.missed_beat()
            self.send(self._hello)
            return None
        if message is not None and self.run in ("", getattr(message, "run", None)):
            self.heartbeat.beats = 0
            return message
        return None

    def more_waiting(self) -> bool:
        return readable(self._socket)

    def send(self, message: Message) -> None:
        """Send without ever blocking. If the queue is full, the message is dropped."""
        try:  # `suppress` would add three calls to each round trip.
            self._socket.send(encode(message), NOBLOCK)
        except zmq.Again:
            return

    def close(self) -> None:
        self._connection.close()

    def _renew(self) -> None:
        """Leave a sound line to a busy plant alone: a new one would lose what is on its way."""
        if not (self.heartbeat.expects_plant and self._socket.poll(0, zmq.POLLOUT)):
            self._connection.renew()
