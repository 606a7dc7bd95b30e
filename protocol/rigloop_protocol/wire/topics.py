"""What a plant publishes for anyone to watch. Listeners cannot hold the loop up."""

from collections.abc import Iterable

import zmq

from rigloop_protocol.realtime.interrupts import StopRequest
from rigloop_protocol.wire.address import Address
from rigloop_protocol.wire.heartbeat import HeartbeatMonitor
from rigloop_protocol.wire.messages import Info, Message, decode
from rigloop_protocol.wire.sockets import PATIENCE, Connection, readable

# ZeroMQ matches by prefix, so no name may begin another.
STATE, COMMAND, EVENT, STATUS, INFO = b"/state", b"/command", b"/event", b"/status", b"/info"
TOPICS = {
    STATE: "each tick's reading",
    COMMAND: "each tick's accepted command, and why if it is not the one requested",
    EVENT: "stops, changes of controller, and messages that were ignored",
    STATUS: "ten heartbeats a second, then the run's summary",
    INFO: "the task, sent to each new subscriber",
}
READY = b"/ready"  # Never published: subscribing to it tells a waiting plant that a plot is up.


class Listener:
    """A subscription to some of a plant's topics, and always to its heartbeat."""

    def __init__(self, address: Address, patience: float = PATIENCE) -> None:
        self._connection = Connection(address, "topics")
        self.heartbeat = HeartbeatMonitor(address, patience, self._connection.renew)
        self.subscribe([STATUS])

    def subscribe(self, topics: Iterable[bytes]) -> None:
        for topic in topics:
            self._connection.socket.subscribe(topic)

    def meet(self, stop: StopRequest) -> Info | None:
        """Wait for a plant, and return what it says of itself; None if told to stop first."""
        self.subscribe([INFO])
        while not stop.asked:
            if isinstance(message := self.receive()[1], Info):
                self.heartbeat.met(message)
                return message
        return None

    def receive(self) -> tuple[bytes, Message | None]:
        """Return a topic and its message; None after a quiet heartbeat, or for a malformed one.

        Raises:
            RunError: the plant has gone.
        """
        try:
            frames = self._connection.socket.recv_multipart()
        except zmq.Again:
            self.heartbeat.missed_beat()
            return b"", None
        self.heartbeat.beats = 0
        return frames[0], decode(frames[-1])

    def more_waiting(self) -> bool:
        return readable(self._connection.socket)

    def close(self) -> None:
        self._connection.close()
