"""The plant node, with a plant that is hardware and does not wait for it."""

import math
import signal
import time
from pathlib import Path

import pytest

from nodes import finish, freeze, wait_until

RIG = """
import pathlib

import rigloop


class Rig(rigloop.Plant):
    columns = ["angle", "angle_rate"]
    go = False

    def note(self, line):
        with open("calls", "a") as calls:
            print(line, file=calls)

    def reset(self, seed):
        self.note("reset")
        ready, self.go = self.go or pathlib.Path("at_start").exists(), False
        return [0, 0] if ready else None

    def release(self):
        self.go = True

    def apply(self, command):
        self.note(f"{command[0]:g}")

    def step(self, command):
        self.apply(command)
        self.finished = pathlib.Path("fallen").exists()
        return [0, 0]
"""


class Running:
    """A plant node, with the test as its controller and its operator."""

    def __init__(self, bench):
        (bench.folder / "rig.py").write_text(RIG)
        self._calls, self.at_start = bench.folder / "calls", bench.folder / "at_start"
        self._calls.touch()
        hardware = ["--plant", "rig.py", "--set", "plant.hardware=true"]
        self.node = bench.start("node", "plant", "pendulum", *hardware)
        self.controller, self._operator = bench.peer().join(), bench.peer()
        self._operator.run = self.controller.run
        wait_until(lambda: "reset" in self.calls())

    def calls(self):
        return self._calls.read_text().split()

    def forget_calls(self):
        self._calls.write_text("")

    def tell(self, word):
        self._operator.send(word)
        self._operator.next("reply")

    def tries_to_start(self):
        """Watch for three ticks or so, and return whether the rig was asked if it is ready."""
        self.forget_calls()
        wait_until(lambda: self.calls().count("0") >= 3)
        return "reset" in self.calls()

    def still_waits(self):
        self.forget_calls()
        return wait_until(lambda: self.calls().count("reset") >= 3)

    def end(self):
        self.node.send_signal(signal.SIGINT)
        finish(self.node)
        return self.controller.next("end")["summary"]


@pytest.fixture
def rig(bench):
    return Running(bench)


def test_only_a_release_to_a_waiting_rig_starts_it_away_from_its_start(rig, bench):
    rig.tell("stop")
    rig.at_start.touch()  # It swings through its start while it is stopped.
    assert not rig.tries_to_start()
    rig.at_start.unlink()
    rig.tell("release")  # This one only undoes the stop.
    assert rig.still_waits()

    rig.tell("release")
    assert rig.controller.next("state")["episode"] == 0
    rig.tell("stop")  # Now somebody may move it anywhere, so this episode cannot go on.
    rig.controller.next("state", lambda state: state["ending"])
    rig.tell("release")
    assert rig.still_waits()

    rig.tell("release")
    assert rig.controller.next("state")["episode"] == 1
    rig.tell("release")  # Said during an episode, it does not start the next.
    (bench.folder / "fallen").touch()
    rig.controller.next("state", lambda state: state["ending"])
    assert rig.still_waits()


def test_nothing_from_before_a_freeze_is_used_after_it(rig):
    rig.at_start.touch()
    while (state := rig.controller.next("state"))["last_command"] != [-50]:
        rig.controller.answer(state, [-50])
    freeze(rig.node.pid)
    wait_until(lambda: ") T " in Path(f"/proc/{rig.node.pid}/stat").read_text())
    rig.controller.answer(state, [50])
    rig.forget_calls()
    time.sleep(0.5)
    rig.node.send_signal(signal.SIGCONT)

    rig.controller.next("state", lambda later: math.isnan(later["reading"][0]))
    wait_until(lambda: len(rig.calls()) >= 4)
    assert rig.end()["events"]["stale"] >= 1
    assert set(rig.calls()) == {"0"}  # Neither the command that waited, nor the one that held.
