"""A rig whose board is on a serial port, and runs `rigloop_link.h`."""

from importlib.util import find_spec
from typing import Annotated, ClassVar

from msgspec import Meta

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.validation import Positive
from rigloop_protocol.task.schema import Task
from rigloop_simulator.plant import Adapter, Plant

BAUD = 115_200


class SerialPort(Adapter, frozen=True):
    hardware: ClassVar[bool] = True

    port: str
    baud: Annotated[int, Meta(ge=50, le=100_000_000)] = BAUD
    timeout: Positive | None = None
    """Seconds to wait for a reading; half a period if not given."""
    startup: Positive = 10.0
    """Seconds to wait for the board's first word."""

    def open(self, task: Task) -> Plant:
        if find_spec("serial") is None:
            raise InputError("a serial rig needs pyserial. Run: pip install 'rigloop[serial]'")
        from rigloop_simulator.bridges.serial_rig import SerialRig

        return SerialRig(task, self.port, self.baud, self.timeout or task.period / 2, self.startup)


KIND = SerialPort
