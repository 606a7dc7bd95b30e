"""Nodes as processes: start them, pass their output on, and see them off."""

import os
import selectors
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from rigloop.launching import reaper
from rigloop.launching.programs import Program
from rigloop_protocol.common.errors import InputError

MAX_LINE_BYTES = 1 << 16


@dataclass(eq=False)
class Child:
    program: Program
    process: "subprocess.Popen[bytes]"
    unfinished_line: bytes = b""


class Processes:
    """Each node leads a session of its own, so Ctrl-C reaches the launcher alone."""

    def __init__(
        self, environment: Mapping[str, str], hear: Callable[[Program, str], None]
    ) -> None:
        self._environment, self._hear = {**os.environ, **environment}, hear
        self._output = selectors.DefaultSelector()
        self.running: list[Child] = []
        self._meant: bool | None = None  # until the run is being ended
        self._start_reaper()

    def start(self, program: Program) -> None:
        self._keep_reaper()

        def prepare() -> None:
            # Told by the child itself, the reaper knows of it even if the launcher dies now.
            self._tell_reaper(_role(program), os.getpid())
            if program.kind is not None:  # until Python can die of it without a traceback
                signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])

        try:
            process = subprocess.Popen(
                program.arguments,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=self._environment,
                start_new_session=True,
                preexec_fn=prepare,
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f'cannot start the node "{program.name}": {error}. Check its `run`.'
            ) from None
        assert process.stdout is not None
        os.set_blocking(process.stdout.fileno(), False)
        self.running.append(child := Child(program, process))
        self._output.register(process.stdout, selectors.EVENT_READ, child)

    def watch(self, seconds: float) -> list[tuple[Program, int]]:
        """Pass output on for up to `seconds`. Return the nodes that ended, with their statuses."""
        self._keep_reaper()
        for key, _ in self._output.select(seconds):
            self._relay(key.data)
        ended = [child for child in self.running if child.process.poll() is not None]
        for child in ended:
            self.running.remove(child)
            reaper.send(child.process.pid, signal.SIGKILL)  # whatever it left behind
            self._tell_reaper("gone", child.process.pid)
            while self._relay(child):
                pass
        return [(child.program, child.process.returncode) for child in ended]

    def end_all(self, meant: bool) -> list[tuple[Program, int]]:
        """End the plant, then the others. Return them with their statuses.

        Args:
            meant: whether the user wants the run to end, as opposed to something having failed.
        """
        self._meant = meant
        self._keep_reaper()
        self._let_reaper_go()
        ended = []
        while self.running:
            if self._reaper.poll() == 0:  # It has done all that it can.
                for child in self.running:
                    reaper.send(child.process.pid, signal.SIGKILL)
            ended += self.watch(0.01)
        self._reaper.wait()
        self._output.close()
        return ended

    def _start_reaper(self) -> None:
        from_launcher, self._to_reaper = os.pipe()
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", reaper.__file__],
            stdin=from_launcher,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
        os.close(from_launcher)
        for child in self.running:
            self._tell_reaper(_role(child.program), child.process.pid)

    def _keep_reaper(self) -> None:
        """Replace a reaper that has been killed."""
        if self._reaper.poll():
            if self._to_reaper >= 0:
                os.close(self._to_reaper)
            self._start_reaper()
            if self._meant is not None:
                self._let_reaper_go()

    def _let_reaper_go(self) -> None:
        if self._to_reaper >= 0:
            if self._meant:
                self._tell_reaper("meant", 0)
            os.close(self._to_reaper)
            self._to_reaper = -1
            self._reaper.send_signal(signal.SIGCONT)

    def _tell_reaper(self, role: str, group: int) -> None:
        if self._to_reaper >= 0:
            with suppress(BrokenPipeError):  # The next reaper is told everything.
                os.write(self._to_reaper, f"{role} {group}\n".encode())

    def _relay(self, child: Child) -> bool:
        """Pass on the whole lines that a node has written. Return whether there may be more."""
        pipe = child.process.stdout
        if pipe is None or pipe.closed:
            return False
        try:
            data = os.read(pipe.fileno(), MAX_LINE_BYTES)
        except BlockingIOError:
            return False
        *lines, child.unfinished_line = (child.unfinished_line + data).split(b"\n")
        if child.unfinished_line and (not data or len(child.unfinished_line) > MAX_LINE_BYTES):
            lines.append(child.unfinished_line)
            child.unfinished_line = b""
        for line in lines:
            self._hear(child.program, line.decode(errors="replace"))
        if not data:
            self._output.unregister(pipe)
            pipe.close()
        return bool(data)


def _role(program: Program) -> str:
    return "plant" if program.kind == "plant" else "other"
