"""Follow a running loop's topics."""

import statistics
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import pairwise
from typing import NamedTuple

from rigloop_protocol.common.errors import InputError, choices
from rigloop_protocol.realtime.interrupts import StopRequest
from rigloop_protocol.wire.address import Address
from rigloop_protocol.wire.messages import End, Info, Message, State
from rigloop_protocol.wire.topics import TOPICS, Listener


class Rate(NamedTuple):
    """Messages a second, and the gaps between them in seconds."""

    hz: float
    shortest: float
    longest: float
    deviation: float


def topic_named(name: str) -> bytes:
    topic = f"/{name.lower().lstrip('/')}"
    if topic.encode() not in TOPICS:
        raise InputError(f'there is no topic "{name}". {choices(topic, map(bytes.decode, TOPICS))}')
    return topic.encode()


def info_of(address: Address) -> Info:
    with closing(Listener(address)) as listener:
        listener.heartbeat.expects_plant = True
        info = listener.meet(StopRequest())
    assert info is not None
    return info


def messages_on(topic: bytes, address: Address) -> Iterator[Message]:
    """Yield a topic's messages until the run ends."""
    with closing(Listener(address)) as listener:
        listener.heartbeat.expects_plant = True
        listener.subscribe([topic])
        while True:
            heard_on, message = listener.receive()
            if heard_on == topic and message is not None:
                yield message
            if isinstance(message, End):
                return


def rates_of(topic: bytes, address: Address) -> Iterator[Rate]:
    """Yield a topic's rate, about once a second."""
    times: list[float] = []
    for message in messages_on(topic, address):
        if isinstance(message, State) and message.ending:
            continue  # It shares its instant with the next episode's first.
        times.append(time.monotonic())
        if times[-1] - times[0] >= 1:
            gaps = [later - earlier for earlier, later in pairwise(times)]
            yield Rate(len(gaps) / sum(gaps), min(gaps), max(gaps), statistics.pstdev(gaps))
            del times[:-1]
