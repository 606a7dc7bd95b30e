"""A motor moves only when someone asked, and stops when anything is in doubt."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import msgspec
import numpy as np
import pytest

import rigloop
from helpers import in_process
from nodes import alive, descendants, finish, node_id, wait_until
from rigloop_controller.report import Report
from rigloop_protocol.wire.address import Address
from rigloop_protocol.wire.reasons import Reason

RIG = """
import pathlib
import random
import threading
import time

import rigloop


def wait_while(name):
    while pathlib.Path(name).exists():
        time.sleep(0.01)


class Rig(rigloop.Plant):
    columns = ["angle", "angle_rate"]
    bus, steps = threading.Lock(), 0

    def __init__(self):
        pathlib.Path("opened").touch()
        wait_while("opening")

    def reset(self, seed):
        return [random.uniform(-0.01, 0.01), 0]

    def apply(self, command):
        if pathlib.Path("one_bus").exists() and command[0] == 0:
            with self.bus:
                pass
        if pathlib.Path("unplugged").exists():
            raise OSError("no bus")
        with open("applied", "a") as applied:
            print(f"{command[0]:g}", file=applied)

    def step(self, command):
        self.steps += 1
        if self.steps > 20 and pathlib.Path("fragile").exists():
            raise OSError("the encoder broke")
        if command[0] and pathlib.Path("stalled").exists():
            with self.bus:
                pathlib.Path("blocked").touch()
                wait_while("stalled")
        return self.reset(0)
"""
LAUNCH = """
address = "default"
task.plant = { kind = "python", file = "rig.py", hardware = true }
node = [{ kind = "plant", task = "pendulum" }]
"""
HARDWARE = ["--plant", "rig.py", "--set", "plant.hardware=true"]


class Lab:
    """A launcher and its hardware plant. Files steer the rig, and show what it was given."""

    def __init__(self, bench):
        self.bench, self.folder = bench, bench.folder
        (self.folder / "rig.py").write_text(RIG)
        (self.folder / "loop.toml").write_text(LAUNCH)
        self.touch("applied")

    def touch(self, *names):
        for name in names:
            (self.folder / name).touch()

    def wait_for(self, name):
        wait_until((self.folder / name).exists)

    def applied(self):
        return (self.folder / "applied").read_text().split()

    def launch(self):
        self.launcher = self.bench.start("launch", "loop.toml")
        return self

    def drive(self, until=None):
        """Be the controller, until the motor is at full drive."""
        self.controller = self.bench.peer().join()
        while not (until or (lambda: "50" in self.applied()))():
            if self.controller.socket.poll(20):
                self.controller.answer(self.controller.next("state"), [50])

    def block(self):
        self.touch("stalled")
        self.launch().drive(until=(self.folder / "blocked").exists)

    def last_line(self):
        return finish(self.launcher, status=1)[1].splitlines()[-1]

    def reaper(self):
        found = descendants(self.launcher).items()
        return next(pid for pid, words in found if "reaper" in " ".join(words))

    def command(self, *words):
        in_process(*words, cwd=self.folder)


@pytest.fixture
def lab(bench):
    return Lab(bench)


def test_a_blocked_step_gets_the_safe_command_and_is_named(lab):
    lab.block()
    wait_until(lambda: lab.applied()[-1] == "0")
    lab.launcher.send_signal(signal.SIGINT)
    last = lab.last_line()
    assert "blocked in wait_while" in last
    assert "rig.py, line" in last
    assert last.endswith("The safe command was applied.")


@pytest.mark.parametrize("mishap", ["one_bus", "unplugged", "killed"])
def test_a_safe_command_that_is_not_confirmed_is_the_last_word(lab, mishap):
    if mishap == "one_bus":  # `apply` waits for the lock that the blocked `step` holds.
        lab.touch(mishap)
        lab.block()
        lab.launcher.send_signal(signal.SIGINT)
    else:
        lab.launch().drive()
        lab.touch(mishap)
        if mishap == "killed":
            os.kill(node_id(lab.launcher, "plant"), signal.SIGKILL)
    assert "the actuator may be live" in lab.last_line()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_the_plant_stops_without_its_reaper(lab, how):
    lab.launch().drive()
    plant = node_id(lab.launcher, "plant")
    # Once it has reported the silent controller, it prints no more, so no broken pipe ends it.
    silent = lab.bench.listener(b"/command")
    for _ in range(3):
        silent.next("accepted", lambda told: told["reason"] == Reason.TIMED_OUT)
    lab.launcher.send_signal(signal.SIGSTOP)  # so that the two deaths come as one
    os.kill(reaper := lab.reaper(), signal.SIGKILL)
    wait_until(lambda: not alive(reaper))
    lab.launcher.send_signal(how)
    lab.launcher.send_signal(signal.SIGCONT)
    try:
        wait_until(lambda: not alive(plant))
    finally:
        if alive(plant):
            os.kill(plant, signal.SIGKILL)
    assert lab.controller.next("end")
    assert lab.applied()[-1] == "0"


def test_a_process_never_dates_its_start_after_a_stop_that_follows_it():
    ask = "from rigloop_protocol.wire.stops import process_start; print(process_start())"
    for _ in range(8):  # The system counts in ticks, and a start may fall anywhere in one.
        with subprocess.Popen([sys.executable, "-c", ask], stdout=subprocess.PIPE) as process:
            stopped = time.time()
            assert float(process.stdout.read()) < stopped


def test_a_stop_holds_from_the_moment_of_launch_and_a_loop_outlives_its_files(lab, capsys):
    lab.launch().launcher.send_signal(signal.SIGSTOP)  # It has not even begun to import.
    with pytest.raises(rigloop.InputError, match="will begin stopped"):
        lab.command("stop")
    lab.launcher.send_signal(signal.SIGCONT)
    assert lab.bench.peer().join().next("status")["phase"] == "stopped"
    lab.command("release")
    status = lab.bench.listener(b"/status")
    status.next("status", lambda status: status["phase"] == "running")

    shutil.rmtree(Address().file("lock").parent)
    wait_until(Address().file("topics").exists)
    lab.command("stop")
    assert "Stopped default" in capsys.readouterr().out
    status.next("status", lambda status: status["phase"] == "stopped")


def test_a_stop_reaches_a_plant_that_is_still_opening_its_rig(lab):
    lab.touch("opening")
    lab.bench.start("node", "plant", "pendulum", *HARDWARE)
    lab.wait_for("opened")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rigloop_protocol.wire.heartbeat.QUIET", 5)  # One beat is its patience.
        with pytest.raises(rigloop.RunError, match="not answered"):
            lab.command("stop")
    (lab.folder / "opening").unlink()
    assert lab.bench.peer().join().next("status")["phase"] == "stopped"


def always(pendulum, action, path, forecast=None):
    weights = np.zeros((3, 10))
    weights[action, 0] = 1
    rigloop.Policy(pendulum, weights, Report(forecast=forecast)).save(path)


def test_hardware_takes_no_untested_policy_unasked_and_keeps_the_newest(lab, pendulum):
    always(pendulum, 0, lab.folder / "left.json")
    always(pendulum, 2, lab.folder / "right.json")
    lab.bench.start("node", "plant", "pendulum", *HARDWARE)
    for road in (
        "controller left.json",
        "controller left.json --random",
        "learner --from left.json -o learned.json",
    ):
        with pytest.raises(rigloop.InputError, match="--untested"):
            lab.command("node", *road.split())
    assert set(lab.applied()) == {"0"}

    first = lab.bench.start("node", "controller", "left.json", "--untested")
    wait_until(lambda: "-50" in lab.applied())
    with pytest.raises(rigloop.InputError, match="--untested"):
        lab.command("swap", "right.json")
    lab.command("swap", "right.json", "--untested")
    wait_until(lambda: "50" in lab.applied())
    first.kill()
    wait_until(lambda: lab.applied()[-1] == "0")
    before = len(lab.applied())
    lab.bench.start("node", "controller", "left.json", "--untested")
    assert wait_until(lambda: set(lab.applied()[before:]) - {"0"}) == {"50"}


def test_a_tested_policy_needs_no_option_and_sets_the_patience_for_frozen_readings(lab, pendulum):
    stored = rigloop.load_policy(Path(__file__).parents[1] / "fixtures/format-1/automatic.json")
    forecast = msgspec.structs.replace(stored.report.forecast, delay=1, predictions={})
    always(pendulum, 2, lab.folder / "push.json", forecast)
    (lab.folder / "rig.py").write_text(RIG.replace("random.uniform(-0.01, 0.01)", "0"))
    plant = lab.bench.start("node", "plant", "pendulum", *HARDWARE, "--episodes", 1)
    lab.bench.start("node", "controller", "push.json")
    assert "no reading changed in 13 ticks" in finish(plant)[1]
    assert lab.applied()[-1] == "0"


@pytest.mark.parametrize("hardware", ["true", "false"])
def test_a_failed_lesson_replaces_nothing(lab, pendulum, hardware):
    always(pendulum, 0, good := lab.folder / "good.json")
    (earlier := lab.folder / "good.unfinished.json").write_bytes(before := good.read_bytes())
    lab.touch("fragile")
    words = f"learn pendulum -o good.json --plant rig.py --set plant.hardware={hardware}"
    with pytest.raises(rigloop.RunError, match="the encoder broke"):
        lab.command(*words.split(), "--set", "period=0.02")
    assert good.read_bytes() == earlier.read_bytes() == before
    assert rigloop.load_policy(lab.folder / "good.unfinished-2.json").report.transitions
