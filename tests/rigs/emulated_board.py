"""rigloop_link.h, compiled for this machine, behind a pseudo-terminal."""

import ctypes
import os
import select
import threading
import time
import tty
from importlib.resources import files
from pathlib import Path

from compilers import STRICT, build
from rigs.bench import BenchPendulum

FLOATS = ctypes.POINTER(ctypes.c_float)
TIMEOUT_MS = 300


def compile_link(folder):
    board = files("rigloop_simulator.bridges") / "board"
    flags = [*STRICT, "-Wconversion", "-DRIGLOOP_READINGS=2", "-DRIGLOOP_COMMANDS=1", "-I", board]
    source = Path(__file__).with_name("board.c")
    build("c++", "-x", "c++", "-fsyntax-only", *flags, source)
    build("cc", "-std=c99", "-O1", "-shared", "-fPIC", *flags, source, "-o", folder / "board.so")
    return ctypes.CDLL(str(folder / "board.so"))


class Board:
    """The plant moves one tick for each reading, and the clock only when `now_ms` is changed.

    So nothing depends on how busy this machine is.
    """

    def __init__(self, library, names="angle,angle_rate", safe=0.0, timeout_ms=TIMEOUT_MS):
        self.plant, self.now_ms, self.sent = BenchPendulum(), 0, bytearray()
        self._library = library
        self._wiring = (
            names.encode(),
            (ctypes.c_float * 1)(safe),
            ctypes.c_uint32(timeout_ms),
            ctypes.CFUNCTYPE(None, FLOATS)(self._sense),
            ctypes.CFUNCTYPE(None, FLOATS)(self._drive),
            ctypes.CFUNCTYPE(None, ctypes.c_uint8)(self.sent.append),
        )
        self.boot()

    def boot(self):
        self._library.begin(*self._wiring)

    def receive(self, received=b""):
        """Give the board bytes, or only a look at its clock. Return what it has sent."""
        self._library.receive(received, len(received), ctypes.c_uint32(self.now_ms))
        answer = bytes(self.sent)
        self.sent.clear()
        return answer

    def _sense(self, readings):
        self.plant.advance()
        readings[0], readings[1] = self.plant.angle, self.plant.rate

    def _drive(self, command):
        self.plant.force = command[0]


class Wire:
    """Joins a board to `path`. `to_board` and `to_computer` may be set to spoil what passes."""

    def __init__(self, board, path):
        self.board, self.path = board, path
        self.to_board = self.to_computer = bytes
        self._lock, self._closed, self._ends = threading.Lock(), False, ()
        self.plug()
        self._thread = threading.Thread(target=self._carry)
        self._thread.start()

    def plug(self):
        ends = os.openpty()
        tty.setraw(ends[1])
        os.set_blocking(ends[0], False)
        self.path.symlink_to(os.ttyname(ends[1]))
        self._ends = ends

    def pull(self):
        with self._lock:
            self.path.unlink(missing_ok=True)
            for end in self._ends:
                os.close(end)
            self._ends = ()

    def close(self):
        self._closed = True
        self._thread.join()
        self.pull()

    def let_pass(self, milliseconds):
        """Deliver what is on its way, move the board's clock on, and return the force then."""
        with self._lock:
            while self._exchange(0.05):
                pass
            self.board.now_ms += milliseconds
            self.board.receive()
            return self.board.plant.force

    def restart_board(self, heard):
        with self._lock:
            self.board.boot()
            if not heard:
                self.board.sent.clear()

    def _carry(self):
        while not self._closed:
            with self._lock:
                busy = self._exchange(0.005)
            if not busy:
                time.sleep(0.0001)  # Lets another thread have the lock.

    def _exchange(self, patience):
        ready = select.select(self._ends[:1], [], [], patience)[0]
        answer = self.board.receive(self.to_board(os.read(ready[0], 4096)) if ready else b"")
        if answer and self._ends:
            os.write(self._ends[0], self.to_computer(answer))
        return bool(ready)
