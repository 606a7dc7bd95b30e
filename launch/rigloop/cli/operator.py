"""Ask a running plant to do something, and wait for its word that it is done."""

from collections.abc import Callable
from contextlib import closing

from rigloop_protocol.common.errors import InputError, RunError
from rigloop_protocol.realtime.interrupts import StopRequest
from rigloop_protocol.wire.address import Address
from rigloop_protocol.wire.link import Link
from rigloop_protocol.wire.messages import Message, Reply, Stop

MAX_MESSAGES = 600  # The plant speaks five times a second, so this is about a minute.


def request(address: Address, message_for: Callable[[str], Message]) -> None:
    """Send the message that `message_for` makes from the run's id."""
    with closing(Link(address, "operator")) as link:
        link.heartbeat.expects_plant = True
        if message_for is Stop:  # It needs no run's id, so a busy plant finds it waiting.
            link.send(Stop())
        info = link.meet(StopRequest())
        assert info is not None
        link.send(message_for(info.run))
        link.join(info.run)
        for _ in range(MAX_MESSAGES):
            if isinstance(reply := link.receive(), Reply):
                if reply.error:
                    raise InputError(f"{reply.error} Nothing was changed.")
                return
    raise RunError(f"the loop at {address} did not confirm the request. Check its controller.")
