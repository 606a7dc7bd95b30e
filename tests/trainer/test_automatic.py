import numba
import numpy as np
import pytest
from msgspec.structs import replace

import rigloop
from helpers import cli, cli_json, refusal, write_log
from rigloop.tasks import changed
from rigloop_controller.report import Estimate
from rigloop_protocol.task.file import task_from_tables
from rigloop_trainer.evaluation.assessment import Assessment, Shortcoming
from rigloop_trainer.verdict import objection_to_policy

UNKNOWN = """
period = 0.02
discount = 0.98
state = { x = { column = "cart" }, angle = { column = "pole" } }
action = { values = [0, 1], safe = 0 }
episode = { reward = "1", fails_when = "abs(angle) > 0.2094 or abs(x) > 2.4", max_steps = 300 }
"""
TRUE = f"""{UNKNOWN}
plant = {{ kind = "gym", id = "CartPole-v1", columns = ["cart", "speed", "pole", "spin"] }}
defects = {{ quantum = {{ x = 0.0005, angle = 0.003 }}, delay = 1 }}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Train by the command on a cart-pole with encoders, and a delay that it is not told of."""
    folder = tmp_path_factory.mktemp("cart")
    (folder / "cart.toml").write_text(UNKNOWN)
    (folder / "true.toml").write_text(TRUE)
    true = rigloop.load_task(folder / "true.toml")
    write_log(folder / "log.mcap", true, rigloop.collect(true, 60).recordings[0])
    arguments = ("cart.toml", "log.mcap", "-o", "policy.json", "--report", "report.png")
    (folder / "said.txt").write_text(cli("train", *arguments, cwd=folder).stdout)
    return folder


def heater(goal, gain=1.0):
    """Return a task and a log. Full power can hold 30 degrees."""
    tables = {"name": "heater", "period": 1, "discount": 0.9, "state": {"t": {}}}
    tables["action"] = {"values": [0, 0.5, 1], "safe": 0, "smooth": True}
    tables["episode"] = {"reward": f"-abs(t - {goal})", "holds_when": f"abs(t - {goal}) < 0.3"}
    tables["episode"]["max_steps"] = 60
    random, t = np.random.default_rng(0), [20.0]
    powers = random.integers(3, size=300) / 2
    for power in powers[:-1]:
        t.append(t[-1] + 0.1 * (20 + 10 * gain * power - t[-1]) + 0.01 * random.normal())
    task = task_from_tables(tables)
    return task, rigloop.read_logs(task, {"t": np.array(t), "action": powers})


def test_the_forecast_comes_true_and_a_reading_is_unchanged(folder):
    policy = rigloop.load_policy(folder / "policy.json")
    assert policy.report.forecast.success_rate.low > 0.9
    assert {"x_rate", "angle_rate", "action_2_ago"} <= policy.task.state.keys()
    assert policy.act([0.0, 0.01]) in (0, 1)
    truth = rigloop.evaluate(policy, 5, task=rigloop.load_task(folder / "true.toml"))
    assert (truth.success_rate, truth.fitted_plant) == (1, False)
    names = [candidate["name"] for candidate in policy.report.details["candidates"]]
    for kind in ("LQR", "by search", "fitted Q"):
        assert any(kind in name for name in names)
    assert "Forecast" in (folder / "said.txt").read_text()
    assert (folder / "report.png").read_bytes().startswith(b"\x89PNG")


def test_evaluate_and_run_rehearse_in_the_fitted_plant_and_say_so(folder):
    assert "fitted to a log" in cli("evaluate", "policy.json", cwd=folder).stdout
    options = ("--task", "true.toml", "--plant", "fitted")
    assert cli_json("evaluate", "policy.json", *options, cwd=folder)["fitted_plant"]
    run = cli_json("run", "policy.json", "--duration", 0.2, "--no-plot", cwd=folder)
    assert run["fitted_plant"]
    assert run["ticks"] == 10
    policy = rigloop.load_policy(folder / "policy.json")
    assert rigloop.evaluate(policy, 50).success_rate == 1
    late = replace(policy.task, defects=replace(policy.task.defects, delay=15))
    assert rigloop.evaluate(policy, 50, task=late).success_rate == 0


def test_a_rehearsal_for_hardware_has_the_defects_that_were_set_since_training(folder):
    trained = rigloop.load_policy(folder / "policy.json")
    rig = changed(trained.task, {"plant": {"kind": "serial", "port": "none"}, "defects.delay": 15})
    policy = rigloop.Policy(rig, trained.law, fitted_plant=trained.fitted_plant)
    assert rigloop.evaluate(policy, 20).success_rate == 1  # The log would have shown that delay.
    assert rigloop.evaluate(policy, 20, task=changed(rig, {"defects.delay": 16})).success_rate == 0


def test_notes_name_only_a_few_signals(folder):
    policy = rigloop.load_policy(folder / "policy.json")
    assert "observes the rate of x and angle, and its last 2 commands." in "".join(
        policy.report.notes
    )
    lost = replace(
        policy.report.forecast,
        success_rate=Estimate(0, 0, 0),
        unlogged={f"x{n}": n / 100 for n in range(48)},
    )
    objection = objection_to_policy(Assessment(lost, Shortcoming.UNRELIABLE), automatic=True)
    assert "x45 (45% of the time) and 40 other signals." in objection


def test_a_smooth_policy_rests_at_its_set_point_whatever_the_cores(monkeypatch):
    task, data = heater(27)
    heard = []
    policy = rigloop.train(task, data, progress=lambda done, _: heard.append(done))
    assert heard == [1, 2, 3]
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)
    assert rigloop.train(task, data).law == policy.law
    t = 20.0
    for _ in range(60):
        t += 0.1 * (20 + 10 * (power := policy.act([t])) - t)
    assert (t, power) == pytest.approx((27, 0.7), abs=0.05)


@pytest.mark.system
def test_a_cluster_gives_the_policy_that_local_cores_give():
    from distributed import LocalCluster

    local = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
    with LocalCluster(n_workers=1, host="127.0.0.1", **local) as cluster:
        remote = rigloop.train(*heater(27), cluster=cluster.scheduler_address)
    assert remote.law == rigloop.train(*heater(27)).law


def test_a_task_that_cannot_be_done_fails_or_gives_a_policy_for_exploring_only(tmp_path):
    with pytest.raises(rigloop.RunError, match=r"no candidate does the task.*--explore"):
        rigloop.train(*heater(40))
    policy = rigloop.train(*heater(40), explore=True)
    policy.save(path := tmp_path / "policy.json")
    assert "exploration only" in refusal("run", path, "--no-plot", "--duration", 1)
    with pytest.raises(rigloop.InputError, match="exploration only"):
        rigloop.export(policy, tmp_path / "policy.h")


def test_collect_accepts_a_policy_for_exploring_only(pendulum_policy, tmp_path):
    rigloop.Policy(pendulum_policy.task, pendulum_policy.weights, exploration_only=True).save(
        tmp_path / "policy.json"
    )
    options = ("--policy", "policy.json", "--episodes", 1, "--set", "episode.max_steps=20")
    assert cli_json("collect", "pendulum", "-o", "a.mcap", *options, cwd=tmp_path)["transitions"]


@pytest.mark.parametrize("check", [True, False])
def test_a_command_that_does_nothing_is_refused(check):
    with pytest.raises(rigloop.InputError, match="random commands"):
        rigloop.train(*heater(27, gain=0), check=check)


def test_too_little_data_and_contrary_options_are_refused():
    task, data = heater(27)
    with pytest.raises(rigloop.InputError, match="too few"):
        rigloop.train(task, data[:10])
    with pytest.raises(rigloop.InputError, match="chooses its own method"):
        rigloop.train(task, data, "lspi", auto=True)
