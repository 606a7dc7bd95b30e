"""A board on a serial port. The computer keeps the clock, and asks for each reading."""

import os
import select
import struct
import termios
from collections.abc import Iterator, Sequence
from time import monotonic

import serial

from rigloop_protocol.common.errors import InputError, RunError
from rigloop_protocol.common.validation import located
from rigloop_protocol.task.schema import Command, Task
from rigloop_simulator.bridges import frames
from rigloop_simulator.bridges.description import described_columns, packed
from rigloop_simulator.bridges.frames import Frame, FrameReader
from rigloop_simulator.bridges.rig import Rig

# A board that resets when its port opens speaks first. Some bootloaders stay while they are
# spoken to, so the question is repeated only rarely.
ASK_AGAIN_AFTER = 3.0
_ZERO_LOST = "so its sensors may have lost their zero."


class Cable:
    """Frames over a port that may vanish, and come back."""

    def __init__(self, path: str, baud: int) -> None:
        self.path, self._reader = path, FrameReader()
        self._port = serial.Serial(None, baud, timeout=0, exclusive=True)
        self._port.port = path

    @property
    def plugged(self) -> bool:
        return self._port.is_open

    def plug(self) -> None:
        try:
            self._port.open()
        except termios.error as error:  # pyserial lets these out, if the port goes as it opens.
            raise OSError(*error.args) from None

    def unplug(self) -> None:
        self._port.close()

    def send(self, frame: Frame) -> None:
        """Never blocks. What does not fit is lost, and the board drops a torn frame."""
        try:
            if self.plugged:
                os.write(self._port.fileno(), frame.encoded())
        except BlockingIOError:
            pass
        except OSError:
            self.unplug()

    def frames(self, until: float) -> Iterator[Frame]:
        """Yield what has come, and what comes before the time `until`."""
        overdue = False
        while self.plugged and not overdue:
            overdue = (remaining := until - monotonic()) <= 0
            if select.select([self._port], [], [], max(0, remaining))[0]:
                try:
                    received = self._port.read(self._port.in_waiting or 1)
                except OSError:
                    self.unplug()
                else:
                    yield from self._reader.feed(received)


class SerialRig(Rig):
    def __init__(self, task: Task, path: str, baud: int, timeout: float, startup: float) -> None:
        self._timeout = timeout
        self._tick, self._next_question = frames.BOOT_TICK, 0.0
        self._known = False  # whether the board has answered the last question since it started
        self._first_description: bytes | None = None
        self._cable = _opened(path, baud)
        try:
            give_up = monotonic() + startup
            while not self._known and self._cable.plugged and monotonic() < give_up:
                self._get_acquainted(min(give_up, monotonic() + 0.1))
            if self._first_description is None:
                raise RunError(
                    f"no board has answered on {path} in {startup:g} s. Check that it runs "
                    f"rigloop_link.h at {baud} baud, or give it longer with plant.startup."
                )
            with located(path):
                super().__init__(task, described_columns(self._first_description, task))
                self._check_speed(baud)
        except BaseException:
            self.close()
            raise
        layout = f"<{4 * len(task.action.names)}s{len(self.columns)}f?"
        self._state: struct.Struct = struct.Struct(layout)

    def apply(self, command: Command) -> None:
        if self._known:
            self._cable.send(Frame(frames.COMMAND, self._tick, packed(command)))

    def read(self, command: Command, starting: bool) -> Sequence[float] | str:
        path, until = self._cable.path, monotonic() + self._timeout
        if not self._cable.plugged:
            self._known, self._next_question = False, 0.0
            try:
                self._cable.plug()
            except OSError:
                return f"{path} is unplugged"
            self.doubt(f"The board has been plugged in again, {_ZERO_LOST}")
        if not self._known:
            self._get_acquainted(until)
            return f"the board on {path} is starting"
        self._cable.send(Frame(frames.READ, self._next_tick(), packed(command)))
        for kind, tick, payload in self._cable.frames(until):
            if kind == frames.BOARD and tick == frames.BOOT_TICK:
                return self._restarted()
            if kind == frames.STATE and tick == self._tick and len(payload) == self._state.size:
                was_in_force, *columns, restarted = self._state.unpack(payload)
                if restarted:
                    return self._restarted()
                # If not, the log would hold a command that did not drive this tick.
                return columns if was_in_force == packed(command) else "commands do not arrive"
        if not self._cable.plugged:
            return f"{path} is unplugged"
        return f"the board on {path} does not answer within {self._timeout * 1000:g} ms"

    def close(self) -> None:
        self._cable.unplug()

    def _restarted(self) -> str:
        self._known, self._next_question = False, 0.0
        self.doubt(f"The board has restarted, {_ZERO_LOST}")
        return f"the board on {self._cable.path} is starting"

    def _next_tick(self) -> int:
        self._tick = self._tick % 0xFFFF + 1
        return self._tick

    def _get_acquainted(self, until: float) -> None:
        if monotonic() >= self._next_question:
            self._ask_for_description()
        for frame in self._cable.frames(until):
            if frame.kind == frames.BOARD:
                self._recognise(frame.payload)
                # Only a question clears the board's mark of a restart, so one that has just
                # started is asked at once. With the last one answered, none is still on its way.
                self._known = frame.tick == self._tick
                if self._known:
                    return
                if frame.tick == frames.BOOT_TICK:
                    self.booted = True
                    self._ask_for_description()

    def _ask_for_description(self) -> None:
        self._next_question = monotonic() + ASK_AGAIN_AFTER
        self._cable.send(Frame(frames.DESCRIBE, self._next_tick()))

    def _recognise(self, description: bytes) -> None:
        self._first_description = self._first_description or description
        if description != self._first_description:
            raise RunError(
                f"another board, or another sketch, is now on {self._cable.path}. Start again."
            )

    def _check_speed(self, baud: int) -> None:
        numbers = 2 * len(self.task.action.names) + len(self.columns)
        seconds = (2 * frames.OVERHEAD + 4 * numbers + 1) * 10 / baud
        if seconds > self._timeout:
            raise InputError(
                f"at {baud} baud a reading takes {seconds * 1000:.3g} ms, and plant.timeout allows "
                f"{self._timeout * 1000:.3g} ms. Raise the baud rate, here and on the board."
            )


def _opened(path: str, baud: int) -> Cable:
    from serial.tools.list_ports import comports

    try:
        cable = Cable(path, baud)
        cable.plug()
    except (OSError, ValueError) as error:
        ports = ", ".join(port.device for port in comports()) or "none"
        cause = getattr(error.__context__, "strerror", None) or error  # pyserial's repeats itself.
        raise InputError(
            f"cannot use the serial port {path}: {cause}. "
            "Check the cable, close any serial monitor, and see that you are in the port's group "
            f"(often dialout). This machine's ports are: {ports}."
        ) from None
    return cable
