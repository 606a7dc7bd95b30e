import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import rigloop
from helpers import RIGLOOP
from nodes import node_id
from rigloop.cli.main import rigloop as group
from rigloop_protocol.common.catalogue import names_in


@pytest.fixture
def run(capsys):
    """Run a command in this process, which has already imported all that it needs."""

    def result(*arguments):
        group([*map(str, arguments), "--json"], standalone_mode=False)
        return json.loads(capsys.readouterr().out)

    return result


def test_a_learner_node_in_lockstep_learns_what_one_process_does(run, pendulum, tmp_path):
    output, log = tmp_path / "policy.json", tmp_path / "run.mcap"
    options = ("--episodes", 15, "--seed", 5, "--set", "learn.forgetting=0.99")
    result = run("learn", "pendulum", "-o", output, "--record", log, *options)
    expected = rigloop.learn(pendulum, seed=5, episodes=15, forgetting=0.99)
    np.testing.assert_array_equal(rigloop.load_policy(output).weights, expected.weights)
    assert result["transitions"] == result["run"]["ticks"] == len(rigloop.read_logs(pendulum, log))
    assert result["failures"] == result["run"]["failures"] == 15


def test_ctrl_c_saves_what_was_learned_in_real_time(tmp_path):
    # The plant itself says when it has been driven for a while.
    (tmp_path / "rig.py").write_text(
        "import pathlib, rigloop\n"
        "class Rig(rigloop.Plant):\n"
        "    columns, driven = ['position'], 0\n"
        "    def reset(self, seed): return [2]\n"
        "    def step(self, command):\n"
        "        self.driven += command != (0,)\n"
        "        if self.driven == 15: pathlib.Path('driven').touch()\n"
        "        return [2]\n"
    )
    plant = ("plant.kind=python", "plant.file=rig.py", "plant.class=Rig", "period=0.02")
    command = [*RIGLOOP, "learn", "chain-4", "--real-time", "-o", "out.json"]
    with subprocess.Popen([*command, *(f"--set={x}" for x in plant)], cwd=tmp_path) as process:
        deadline = time.monotonic() + 100
        while not (tmp_path / "driven").exists() and time.monotonic() < deadline:
            assert process.poll() is None
            time.sleep(0.05)
        learner = node_id(process, "learner")
        on_the_loops_core = [
            int(thread.name)
            for thread in Path(f"/proc/{learner}/task").iterdir()
            if os.sched_getaffinity(int(thread.name)) == os.sched_getaffinity(learner)
            and not (thread / "comm").read_text().startswith("ZMQ")
        ]
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert on_the_loops_core == [learner] or len(os.sched_getaffinity(0)) == 1  # not its solves
    assert rigloop.load_policy(tmp_path / "out.json").q_values([[2]]).max() > 0


def test_a_signal_while_saving_costs_nothing_that_was_learned(tmp_path):
    # The launcher signals each node as soon as the plant has gone, which may be just then.
    script = (
        "import os, signal; from rigloop.cli.main import main; sync = os.fsync\n"
        "os.fsync = lambda file: (signal.raise_signal(signal.SIGINT), sync(file)); main()"
    )
    address = f"--address=saving-{os.getpid()}"
    plant = [*RIGLOOP, "node", "plant", "chain-4", "--lockstep", "--duration=5", address]
    learner = [sys.executable, "-c", script, "node", "learner", "-o", "out.json", address]
    with subprocess.Popen([*plant, "--patience=60"]):
        subprocess.run([*learner, "--patience=60"], cwd=tmp_path, check=True, timeout=100)
    assert rigloop.load_policy(tmp_path / "out.json").report.transitions == 50


def test_learn_refuses_a_start_with_another_basis(run, pendulum_policy_file, tmp_path):
    options = ("--from", pendulum_policy_file, "--set", "basis.width=2", "--real-time")
    with pytest.raises(rigloop.InputError, match="another basis"):
        run("learn", "pendulum", "-o", tmp_path / "out.json", *options)
    assert not list(tmp_path.iterdir())


@pytest.mark.system
def test_a_quick_paper_writes_every_table_and_figure(run, tmp_path):
    tables = run("paper", "--quick", "-o", tmp_path / "paper")["experiments"]
    assert set(tables) == set(names_in("rigloop.paper.experiments"))
    for name, rows in tables.items():
        assert (tmp_path / "paper" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        table = (tmp_path / "paper" / f"{name}.md").read_text(encoding="utf-8")
        assert len(table.splitlines()) == len(rows) + 2 > 2
    ours = {row["quantity"]: row["ours"] for rows in tables.values() for row in rows}
    assert ours["LSTD flips between RRRR and LLLL, %"] == 100
    assert ours["20 states: optimal, % of runs"] == 100
    assert {value for name, value in ours.items() if "bound holds" in name} == {100}
    assert ours["largest gap between (1 − γ) V and the average reward"] < 1e-10


def test_paper_refuses_a_wrong_name_before_any_work(run, tmp_path):
    with pytest.raises(rigloop.InputError, match='Did you mean "chains"'):
        run("paper", "queue", "chain", "-o", tmp_path / "paper")
    assert not list(tmp_path.iterdir())
