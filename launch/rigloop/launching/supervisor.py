"""Run a launch file to its end, and judge how it went."""

import math
import signal
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import closing, nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from rigloop.cli.console import say
from rigloop.cli.summaries import describe_run
from rigloop.launching.file import launch_path, read_launch
from rigloop.launching.output import Output
from rigloop.launching.processes import Processes
from rigloop.launching.programs import Program, address_of, programs_of
from rigloop.launching.progress import episodes_shown
from rigloop_protocol.common.errors import InputError, RunError
from rigloop_protocol.common.validation import located
from rigloop_protocol.realtime.interrupts import StopRequest, stop_requests
from rigloop_protocol.wire.address import Address, Claim
from rigloop_protocol.wire.messages import Summary
from rigloop_protocol.wire.reasons import MAY_BE_LIVE, ON_HARDWARE

WIND_DOWN = 15.0  # How long our nodes get to finish by themselves once the run is over.
ERROR = "error: "


class Result(NamedTuple):
    summary: Summary
    interrupted: bool


def launch(
    name: str,
    arguments: Mapping[str, Any],
    changes: Mapping[str, Any] | None = None,
    untested: bool = False,
) -> Result:
    """Run a launch file. Arguments that are None keep their defaults."""
    path = launch_path(name)
    given = {key: str(v) if isinstance(v, Path) else v for key, v in arguments.items()}
    file = read_launch(path, {key: value for key, value in given.items() if value is not None})
    with located(path):
        address = address_of(file)
        programs = programs_of(file, address, changes or {}, untested)
    plant = next((program.options for program in programs if program.kind == "plant"), {})
    claim = closing(Claim(address, "launch")) if plant else nullcontext()
    with claim, stop_requests() as stop, episodes_shown(address, plant):
        supervisor = Supervisor(address)
        try:
            supervisor.run(programs, stop)
        finally:
            supervisor.end(stop.asked)
    if supervisor.failure is not None:
        if supervisor.summary.ticks:
            say(describe_run(supervisor.summary))
        raise supervisor.failure
    return Result(supervisor.summary, stop.asked)


class Supervisor:
    """The first required node to fail gives the run its error; later ones are only shown."""

    def __init__(self, address: Address) -> None:
        self.summary = Summary()
        self.failure: InputError | RunError | None = None
        self._errors: dict[str, str] = {}
        self._respawned: Counter[str] = Counter()
        self._due: list[tuple[float, Program]] = []
        self._give_up = math.inf
        self._has_plant = False
        self._live = False  # whether hardware is open, and the plant has not said how it left it
        self._warned = False  # whether the plant has said that it could not make it safe
        self._first_to_end: Program | None = None
        environment = {
            "RIGLOOP_CONTROL": address.endpoint("control"),
            "RIGLOOP_TOPICS": address.endpoint("topics"),
            "RIGLOOP_KEYS": str(address.keys or ""),
            "PYTHONUNBUFFERED": "1",
            "OPENBLAS_NUM_THREADS": "1",  # Its idle threads spin, on cores that the loop needs.
        }
        self._output = Output()
        self._processes = Processes(environment, self._hear)

    def run(self, programs: list[Program], stop: StopRequest) -> None:
        """Return when the run is over, or must be ended."""
        self._due = [(0.0, program) for program in programs]
        self._has_plant = any(program.kind == "plant" for program in programs)
        while not stop.asked and self.failure is None and not self._finished():
            now = time.monotonic()
            for _, program in (item for item in self._due if item[0] <= now):
                self._processes.start(program)
            self._due = [item for item in self._due if item[0] > now]
            for program, status in self._processes.watch(0.02):
                self._ended(program, status)

    def end(self, interrupted: bool) -> None:
        first = self._first_to_end
        # A user's own program may end a run that has no set length, as Ctrl-C may.
        meant = self.failure is None and (interrupted or (first is not None and not first.kind))
        for program, status in self._processes.end_all(meant):
            # Dying of the signal that it was just sent is no failure.
            if status > 0 and status != 128 + signal.SIGINT and program.kind is not None:
                self._judge(program, status)

        cut_short = self._has_plant and not (self.summary.complete or interrupted)
        if cut_short and self.failure is None and first is not None:
            self.failure = RunError(f'the node "{first.name}" ended before the run did.')
        if (self._live or self._warned) and not str(self.failure).endswith(MAY_BE_LIVE):
            cause = self.failure or "the plant had to be killed."
            self.failure = RunError(f"{cause} {MAY_BE_LIVE}")
        self._output.close()

    def _finished(self) -> bool:
        waited_for = [child.program for child in self._processes.running]
        if self._give_up == math.inf:
            return not waited_for and not self._due
        ours = [program for program in waited_for if program.kind is not None]
        return not ours or time.monotonic() > self._give_up

    def _ended(self, program: Program, status: int) -> None:
        over = self._give_up < math.inf
        if status not in (0, 2) and not over and self._respawned[program.name] < program.respawns:
            self._respawned[program.name] += 1
            cause = self._errors.pop(program.name, _how(status))
            self._output.show(program.name, f"{cause} Respawning it.")
            self._due.append((time.monotonic() + program.respawn_delay, program))
        elif status != 0:
            self._judge(program, status)
        elif program.required:
            self._first_to_end = self._first_to_end or program
            # Usually it has heard the run end, and the plant is about to exit too.
            wait = WIND_DOWN if program.kind == "plant" or self.summary.ticks else 1.0
            self._give_up, self._due = time.monotonic() + wait, []

    def _judge(self, program: Program, status: int) -> None:
        message = self._errors.pop(program.name, None)
        bad_input = status == 2 and program.kind is not None
        if program.kind == "plant" and message and message in str(self.failure):
            self.failure = None  # Another node heard of it, and was quicker to exit.
        if self.failure is not None or not (program.required or bad_input):
            if not isinstance(self.failure, InputError):
                self._output.show(program.name, message or _how(status))
        elif bad_input:
            self.failure = InputError(message)
        else:
            self.failure = RunError(f'the node "{program.name}" failed: {message or _how(status)}')

    def _hear(self, program: Program, line: str) -> None:
        if program.kind == "plant":
            self._live |= line == ON_HARDWARE
            self._warned |= line.endswith(MAY_BE_LIVE)
        if program.kind is not None and line.startswith(ERROR):
            self._errors[program.name] = line.removeprefix(ERROR)
            return
        if program.kind == "plant" and line.startswith('{"ticks"'):
            with suppress(msgspec.DecodeError):
                self.summary = msgspec.json.decode(line, type=Summary)
                self._live = False
                return
        self._output.show(program.name, line)


def _how(status: int) -> str:
    if status < 0:
        return f"it was ended by a signal ({signal.strsignal(-status)})."
    return f"it exited with status {status}."
