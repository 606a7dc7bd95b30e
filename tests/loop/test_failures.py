"""Kill or freeze each node in turn. Time is judged in ticks."""

import json
import os
import resource
import signal

import numpy as np
import pytest

import rigloop
from helpers import cli, cli_json, refusal
from nodes import alive, descendants, finish, freeze, node_id, wait_until
from rigloop_protocol.log.reader import Log
from rigloop_protocol.wire.address import Address, running_loops
from rigloop_protocol.wire.heartbeat import HeartbeatMonitor
from rigloop_protocol.wire.messages import Info
from rigloop_protocol.wire.reasons import Reason
from rigloop_protocol.wire.sockets import QUIET

KILL_OR_FREEZE = pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=str)


def with_reason(reason):
    return lambda message: message["reason"] == reason


@KILL_OR_FREEZE
def test_a_lost_controller_brings_the_safe_command_and_another_takes_over(bench, blow):
    log, commands = bench.folder / "log.mcap", bench.listener("/command", "/event")
    pushing = "--set=action.safe=7"  # A safe command that no policy would send.
    plant = bench.start("node", "plant", "pendulum", "--logged", "--set=period=0.02", pushing)
    logger, first = (
        bench.start("node", "logger", log),
        bench.start("node", "controller", "--random"),
    )
    commands.next("accepted", with_reason(Reason.NONE))
    first.send_signal(blow)
    lost = commands.next("accepted", with_reason(Reason.TIMED_OUT))
    assert lost["command"] == [7]
    second = bench.start("node", "controller", "--random")
    commands.next("event", lambda event: event["kind"] == "controller_took_over")
    commands.next("accepted", with_reason(Reason.NONE))
    plant.send_signal(signal.SIGINT)
    for node in (plant, logger, second):
        finish(node)

    columns = Log(log).columns()
    silent = np.isnan(columns["requested.force"])
    third_in_a_row = silent & np.roll(silent, 1) & np.roll(silent, 2) & (columns["ending"] == 0)
    assert third_in_a_row.any()
    assert (columns["command.force"][third_in_a_row] == 7).all()


def test_the_launcher_respawns_a_controller(bench, pendulum_policy_file):
    launcher = bench.start(
        "launch",
        "rough-actuator",
        f"policy:={pendulum_policy_file}",
        "plot:=false",
        "duration:=900",
    )
    (name,) = wait_until(running_loops)
    listener = bench.listener("/command", "/event", address=name.text)
    listener.next("accepted", with_reason(Reason.NONE))
    os.kill(node_id(launcher, "controller"), signal.SIGKILL)
    listener.next("event", lambda event: event["kind"] == "controller_took_over")
    launcher.send_signal(signal.SIGINT)
    output, errors = finish(launcher)
    assert "[controller] it was ended by a signal" in errors
    assert "1 controller took over" in output


def test_the_loop_notices_neither_a_killed_listener_nor_a_frozen_one(bench):
    plant = bench.start(
        "node", "plant", "pendulum", "--lockstep", "--episodes=600", "--listeners=1", "--json"
    )
    plot, echo = (
        bench.start("node", "plot"),
        bench.start("topic", "echo", "/status", "--address=default"),
    )
    echo.stdout.readline()
    controller = bench.peer().join()
    state = controller.next("state")
    echo.kill()
    freeze(plot.pid)
    while state["episode"] < 599 or not state["ending"]:
        if not state["ending"]:
            controller.answer(state, [50])
        state = controller.next("state")
    result = json.loads(finish(plant)[0])
    assert result["ticks"] > 2000  # more than ZeroMQ will queue for the frozen
    assert (result["missed_deadlines"], result["reasons"]) == (0, {})


@KILL_OR_FREEZE
def test_a_lost_logger_fails_the_run(bench, quick_policy, blow):
    log = bench.folder / "log.mcap"
    plant = bench.start("node", "plant", "--policy", quick_policy, "--logged", "--patience=1")
    controller = bench.start("node", "controller", quick_policy)
    logger = bench.start("node", "logger", log)
    wait_until(lambda: log.exists() and log.stat().st_size > 2000)
    logger.send_signal(blow)
    assert "the logger has not answered" in finish(plant, status=1)[1]
    assert "the logger has not answered" in finish(controller, status=1)[1]
    assert len(rigloop.read_logs(rigloop.load_policy(quick_policy).task, log)) > 0


@KILL_OR_FREEZE
def test_the_others_exit_with_a_message_when_the_plant_is_lost(bench, quick_policy, blow):
    log = bench.folder / "log.mcap"
    plant = bench.start("node", "plant", "--policy", quick_policy, "--logged", "--listeners=1")
    others = [
        bench.start("node", *words, "--patience=3")
        for words in (["controller", quick_policy], ["logger", log], ["plot"])
    ]
    wait_until(lambda: log.exists() and log.stat().st_size > 2000)
    plant.send_signal(blow)
    for node in others:
        assert "the plant at default has not answered" in finish(node, status=1)[1]
    info = cli_json("log", "info", log)
    assert (info["complete"], info["lost_ticks"]) == (False, 0)
    assert info["transitions"] > 0


def test_a_plant_that_is_busy_for_a_while_finds_its_nodes_as_they_were(bench):
    (rig := bench.folder / "slow.py").write_text("""
import rigloop, time
class Slow(rigloop.Plant):
    def reset(self, seed): return time.sleep(1.6) or [0, 0]
    def step(self, command): return [2, 0]
""")
    log = bench.folder / "log.mcap"
    assert (
        cli_json("collect", "pendulum", "--plant", rig, "--episodes=1", "-o", log)["events"] == {}
    )


def test_a_node_allows_a_slow_rig_the_time_that_its_reading_may_take():
    silence = HeartbeatMonitor(Address(), patience=5, reconnect=lambda: None)
    silence.met(Info("run", {"period": 10.0}, seed=0, real_time=True))
    for _ in range(int(25 / QUIET)):
        silence.missed_beat()
    with pytest.raises(rigloop.RunError, match="has not answered for 25 s"):
        silence.missed_beat()


def test_a_killed_launcher_leaves_no_node_and_keeps_the_log_that_it_was_to_replace(bench):
    (bench.folder / "stubborn.toml").write_text("""
        [[node]]
        kind = "plant"
        task = "pendulum"
        lockstep = true
        [[node]]
        kind = "controller"
        random = true
        [[node]]
        kind = "logger"
        log = "log.mcap"
        overwrite = true
        [[node]]
        name = "stubborn"
        run = ["sh", "-c", "trap '' INT TERM; sleep 300 & echo $$! >grandchild; echo up; wait"]
    """)
    (old := bench.folder / "log.mcap").write_text("precious")
    launcher = bench.start("launch", "stubborn.toml")
    assert launcher.stderr.readline() == "[stubborn] up\n"
    (log,) = wait_until(lambda: list(bench.folder.glob("log.*.mcap")))
    wait_until(lambda: log.stat().st_size > 20_000)
    everyone = [*descendants(launcher), int((bench.folder / "grandchild").read_text())]
    freeze(node_id(launcher, "controller"))
    launcher.kill()
    wait_until(lambda: not any(map(alive, everyone)))
    assert cli_json("log", "info", log)["complete"]
    assert old.read_text() == "precious"


def test_a_full_disk_fails_the_run_and_leaves_a_log_that_trains(bench):
    log = bench.folder / "log.mcap"
    launcher = bench.start("collect", "pendulum", "--episodes", 10**6, "-o", log)
    wait_until(lambda: log.exists() and log.stat().st_size > 20_000)
    limit = log.stat().st_size + 30_000
    resource.prlimit(node_id(launcher, "logger"), resource.RLIMIT_FSIZE, (limit, limit))
    assert "cannot write" in finish(launcher, status=1)[1]
    trained = cli_json("train", "pendulum", log, "-o", bench.folder / "policy.json")
    assert trained["transitions"] > 100
    assert any("cut short" in note for note in trained["notes"])


def test_stop_latches_until_release_and_swap_changes_the_policy(bench, quick_policy):
    policy = rigloop.load_policy(quick_policy)
    always = {}
    for action, name in ((0, "left"), (2, "right")):
        weights = np.zeros_like(policy.weights)
        weights[action, 0] = 1
        rigloop.Policy(policy.task, weights).save(always.setdefault(name, bench.folder / name))

    def command_now(reason=Reason.NONE):
        return bench.listener("/command").next("accepted", with_reason(reason))["command"]

    plant = bench.start("node", "plant", "--policy", quick_policy, "--json")
    bench.start("node", "controller", always["left"])
    assert command_now() == [-50]
    cli("stop")
    listener = bench.listener("/command")
    for _ in range(10):
        accepted = listener.next("accepted")
        assert (accepted["command"], accepted["reason"]) == ([0], Reason.STOPPED)
    cli("release")
    assert command_now() == [-50]

    bad = bench.folder / "bad.json"
    bad.write_text(always["right"].read_text()[:-200])
    assert "bad.json is not a policy file" in refusal("swap", bad)
    bad.write_text(always["right"].read_text().replace('"period": 0.02', '"period": 0.1'))
    assert "period" in refusal("swap", bad)
    assert command_now() == [-50]
    cli("swap", always["right"])
    assert command_now() == [50]
    plant.send_signal(signal.SIGINT)
    events = json.loads(finish(plant)[0])["events"]
    assert (events["policy_refused"], events["policy_changed"], events["stop"]) == (2, 1, 1)


def test_a_standby_controller_and_a_passing_logger_do_no_harm(bench, quick_policy):
    plant = bench.start("node", "plant", "--policy", quick_policy, "--json")
    controllers = [bench.peer().join() for _ in range(2)]
    events, log = bench.listener("/event"), bench.folder / "log.mcap"
    logger = bench.start("node", "logger", log)
    wait_until(lambda: log.exists() and log.stat().st_size > 2000)
    logger.send_signal(signal.SIGINT)
    finish(logger)
    events.next("event", lambda event: event["kind"] == "logger_left")
    plant.send_signal(signal.SIGINT)
    assert json.loads(finish(plant)[0])["complete"]
    for controller in controllers:
        assert controller.next("end")["error"] == ""


@pytest.mark.parametrize("key", [signal.SIGTSTP, signal.SIGQUIT])
def test_unread_output_holds_no_node_up_and_any_key_ends_the_run(bench, key):
    (bench.folder / "chatty.toml").write_text("""
        [[node]]
        run = ["sh", "-c", "seq 100000; touch said; sleep 300"]
    """)
    launcher = bench.start("launch", "chatty.toml")
    wait_until((bench.folder / "said").exists)
    launcher.send_signal(key)
    assert "were dropped" in finish(launcher)[1]
