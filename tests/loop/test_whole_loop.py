import json
import os
import re
import signal
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import rigloop
from helpers import cli, cli_json, refusal
from nodes import GIVE_UP, alive, descendants, finish, node_id, wait_until
from rigloop_protocol.log.reader import Log
from rigloop_protocol.wire.address import running_loops

EXAMPLES = Path(__file__).parents[2] / "examples"
ROUGH = {
    "defects.noise.angle": 0.01,
    "defects.quantum.angle_rate": 0.05,
    "defects.delay": 1.25,
    "defects.drop": 0.3,
    "defects.lag": 0.05,
    "defects.push.size": 20,
    "defects.push.every": 0.5,
    "collect.hold": 3,
}


@pytest.mark.parametrize(("name", "changes"), [("pendulum", ROUGH), ("bicycle", {})])
def test_one_seed_gives_the_same_transitions_over_zeromq_and_in_one_process(bench, name, changes):
    log = bench.folder / "log.mcap"
    settings = [f"--set={key}={value}" for key, value in changes.items()]
    result = cli_json("collect", name, "--episodes", 60, "--seed", 7, "-o", log, *settings)
    task = rigloop.load_task(name, changes)
    logged, direct = rigloop.read_logs(task, [log]), rigloop.collect(task, episodes=60, seed=7)
    for field in ("states", "actions", "rewards", "next_states", "terminated"):
        np.testing.assert_array_equal(getattr(logged, field), getattr(direct, field))
    info = cli_json("log", "info", log)
    assert (result["transitions"], result["episodes"]) == (len(direct), 60)
    assert (info["transitions"], info["episodes"], info["gaps"]) == (len(direct), 60, 0)


def test_the_demo_balances_from_a_folder_of_clashing_names(bench):
    for name in ("controller.py", "launch.py", "plant.py"):
        (bench.folder / name).write_text("raise SystemExit('shadowed')")
    cli("demo", "--duration", 0.5, cwd=bench.folder)
    made = bench.folder / "rigloop-demo"
    assert (made / "live.png").read_bytes().startswith(b"\x89PNG")
    assert cli_json("evaluate", made / "policy.json", "--episodes", 5)["mean_steps"] == 3000


def test_a_real_time_run_has_its_ticks_and_replays_exactly(bench, quick_policy):
    log = bench.folder / "run.mcap"
    result = cli_json("run", quick_policy, "--duration", 1, "--no-plot", "--record", log)
    assert result["ticks"] == 50 or "plant_stalled" in result["events"]
    assert 0 < result["latency_us"]["p50"] <= result["latency_us"]["max"]
    replayed = cli_json("log", "replay", log, quick_policy)
    assert replayed["ticks"] == result["ticks"] - sum(result["reasons"].values()) > 0
    assert replayed["differing"] == 0


def test_a_node_written_from_the_wire_page_balances_the_pendulum(bench):
    example = EXAMPLES / "wire_controller.toml"
    result = cli_json("launch", example, "lockstep:=true", "plot:=false", "duration:=100")
    assert (result["ticks"], result["failures"], result["reasons"]) == (1000, 0, {})


@pytest.mark.parametrize("moment", ["starting", "running"])
def test_ctrl_c_leaves_no_process_and_a_log_that_opens(bench, moment):
    log = bench.folder / "log.mcap"
    launcher = bench.start("collect", "bicycle", "--episodes", 10**6, "-o", log)
    node_id(launcher, "logger")
    if moment == "running":
        wait_until(lambda: log.exists() and log.stat().st_size > 20_000)
    children = descendants(launcher)
    launcher.send_signal(signal.SIGINT)
    finish(launcher, status=130)
    assert not any(map(alive, children))
    if moment == "running" or log.exists():
        opened = Log(log)
        assert len(opened.columns()["tick"]) == opened.summary["records"] > 0


def test_collect_counts_its_episodes_on_a_terminal(bench):
    screen, terminal = os.openpty()
    many = ("bicycle", "--set=collect.episodes=987654", "-o", "a.mcap", "--json")
    launcher = bench.start("collect", *many, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    os.close(terminal)
    with os.fdopen(screen, "rb", buffering=0) as shown:
        wait_until(lambda: re.search(rb" [1-9][\d,]* of 987,654", shown.read(1 << 16)))
        launcher.send_signal(signal.SIGINT)
        with suppress(OSError):  # which is how a terminal says that it has been closed
            shown.readall()
    assert json.loads(launcher.communicate(timeout=GIVE_UP)[0])["episodes"] > 0


def test_a_log_is_replaced_only_on_request_and_only_by_a_run_that_ends_well(bench):
    log = bench.folder / "log.mcap"
    log.write_text("precious")
    assert "--overwrite" in refusal("collect", "pendulum", "-o", log)
    launcher = bench.start("collect", "bicycle", "--episodes", 10**6, "-o", log, "--overwrite")
    wait_until(lambda: any(p.stat().st_size > 20_000 for p in bench.folder.glob("log.*.mcap")))
    os.kill(node_id(launcher, "controller"), signal.SIGTERM)
    assert '"controller" ended before the run did' in finish(launcher, status=1)[1]
    assert log.read_text() == "precious"
    assert cli("collect", "pendulum", "--episodes", 3, "-o", log, "--overwrite").stderr == ""
    assert Log(log).task.name == "pendulum"


def test_two_runs_never_cross_and_the_topic_tools_see_each(bench, quick_policy):
    runs = [bench.start("run", quick_policy, "--no-plot", "--json") for _ in range(2)]
    names = wait_until(lambda: len(found := running_loops()) == 2 and list(map(str, found)))
    assert set(cli_json("topic", "list")["loops"]) == set(names)
    assert "several loops" in refusal("topic", "echo", "/state")
    echoes = [cli("topic", "echo", "state", "-n", 2, "--address", name).stdout for name in names]
    first, second = ([json.loads(line) for line in echo.splitlines()] for echo in echoes)
    assert first[0]["run"] == first[1]["run"] != second[0]["run"]
    assert first[1]["tick"] > first[0]["tick"]
    rate = cli_json("topic", "hz", "/command", "-n", 1, "--address", names[0])
    assert rate["shortest"] <= 1 / rate["hz"] <= rate["longest"]
    for run in runs:
        run.send_signal(signal.SIGINT)
        assert "other_run" not in json.loads(finish(run)[0])["events"]
    assert running_loops() == []


def test_a_loop_takes_no_second_plant_and_no_other_plants_policy(bench, pendulum_policy_file):
    bench.start("node", "plant", "bicycle")
    bench.peer("operator").join()
    assert "already running" in refusal("node", "plant", "pendulum")
    error = refusal("node", "controller", pendulum_policy_file)
    assert "angle, angle_rate" in error
    assert "steer" in error
