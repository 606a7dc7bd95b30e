"""Notice that the plant has gone quiet."""

import sys
from collections.abc import Callable

from rigloop_protocol.common.errors import RunError
from rigloop_protocol.wire.address import Address
from rigloop_protocol.wire.messages import Info
from rigloop_protocol.wire.sockets import QUIET

BEATS_BEFORE_RECONNECTING = 10


class HeartbeatMonitor:
    """Counts heartbeats missed in a row, so time that this node spent frozen is never counted."""

    def __init__(self, address: Address, patience: float, reconnect: Callable[[], None]) -> None:
        self._address, self._patience, self._reconnect = address, patience, reconnect
        self.beats, self._met = 0, False
        self.expects_plant = False
        """Until this is set, the node waits for a plant for as long as it takes."""

    def met(self, plant: Info) -> None:
        """Expect this plant to speak. It is silent while it waits for a slow rig's reading."""
        self.expects_plant = self._met = True
        if isinstance(period := plant.task.get("period"), int | float):
            self._patience += 2 * period

    def missed_beat(self) -> None:
        self.beats += 1
        if self.expects_plant and self.beats * QUIET >= self._patience:
            advice = (
                "It is frozen, dead or cut off, so any actuator may be live."
                if self._met
                else "Check that it is running, and that the address and the keys are right."
            )
            raise RunError(
                f"the plant at {self._address} has not answered for {self._patience:g} s. {advice}"
            )
        if self.beats == round(self._patience / QUIET) and not self._address.is_local:
            print(f"No plant at {self._address} yet. Check the address and keys.", file=sys.stderr)
        if self.beats % BEATS_BEFORE_RECONNECTING == 0:
            self._reconnect()
