"""The whole loop, as processes in real time, through the serial bridge."""

import os
import signal
import subprocess
from contextlib import closing

import numpy as np
import pytest

import rigloop
from helpers import RIGLOOP, cli_json
from nodes import wait_until
from rigloop_simulator.stepper import Stepper
from rigs.emulated_board import TIMEOUT_MS, Board, Wire, compile_link

pytestmark = pytest.mark.system

FAST = ["--set", "period=0.01"]  # The emulated plant moves 0.1 s for each reading, whenever it is.
SLOW_TIMEOUT_MS = 300_000


@pytest.fixture
def wire(request, tmp_path):
    board = Board(compile_link(tmp_path), timeout_ms=getattr(request, "param", TIMEOUT_MS))
    with closing(Wire(board, tmp_path / "tty")) as wire:
        yield wire


def on(wire):
    return ["--set", f'plant={{kind="serial", port="{wire.path}", timeout=20}}']


def test_collect_train_and_balance(wire, tmp_path):
    log, policy = tmp_path / "rig.mcap", tmp_path / "rig.json"
    collected = cli_json("collect", "pendulum", *FAST, *on(wire), "--episodes", 150, "-o", log)
    assert collected["failures"] == 150
    cli_json("train", "pendulum", log, *FAST, "-o", policy)
    record = tmp_path / "run.mcap"
    cli_json(
        "run", policy, *on(wire), "--duration", 2, "--no-plot", "--untested", "--record", record
    )
    assert wire.let_pass(0) == 0
    replayed = cli_json("log", "replay", record, policy)
    assert replayed["ticks"] > replayed["differing"] == 0

    # A busy machine misses deadlines, so whether it balances is settled with no clock.
    plant = {"kind": "serial", "port": str(wire.path), "timeout": 20}
    with closing(Stepper(rigloop.load_task("pendulum", {"plant": plant}), seed=0)) as rig:
        step, act = wait_until(rig.reset), rigloop.load_policy(policy).act
        for _ in range(300):
            rig.accept([act(step.row)])
            step = rig.step()
            assert not step.ending


@pytest.mark.parametrize("wire", [SLOW_TIMEOUT_MS], indirect=True)
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_ending_the_bridge_brings_the_safe_command(how, wire, tmp_path):
    # The first tick outlasts the test, so its command holds however busy this machine is.
    task = rigloop.load_task("pendulum", {"period": 100, "start.angle_rate": [-9, 9]})
    wire.board.plant.angle = 0
    always_pushing = np.zeros((3, 10))
    always_pushing[2, 0] = 1
    rigloop.Policy(task, always_pushing).save(policy := tmp_path / "push.json")
    shared = [policy, "--address", f"bridge-{os.getpid()}"]
    with (
        subprocess.Popen([*RIGLOOP, "node", "controller", "--untested", *shared]) as controller,
        subprocess.Popen([*RIGLOOP, "node", "plant", "--policy", *shared, *on(wire)]) as bridge,
    ):
        try:
            wait_until(lambda: wire.board.plant.force == 50)
            bridge.send_signal(how)
            bridge.wait(60)
        finally:
            bridge.kill()
            controller.kill()
    assert wire.let_pass(SLOW_TIMEOUT_MS - 1) == (50 if how == signal.SIGKILL else 0)
    assert wire.let_pass(1) == 0
