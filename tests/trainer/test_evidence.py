"""No policy is passed as good without a forecast that says so."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import rigloop
from helpers import cli, task_of
from laws import example_policy
from rigloop_controller.node.evidence import check_tested

STORED = Path(__file__).parents[1] / "fixtures/format-1/automatic.json"


def motor(rows=300, values=(-1, 0, 1), **changes):
    """Return a task and a log of a speed that settles at ten times the command."""
    random, speed = np.random.default_rng(0), [0.0]
    commands = random.choice(values, rows)
    for command in commands[:-1]:
        speed.append(speed[-1] + 0.2 * (10 * command - speed[-1]) + 0.01 * random.normal())
    episode = {"reward": "-abs(speed - 4)", "holds_when": "abs(speed - 4) < 2", "max_steps": 40}
    task = task_of({"speed": {}}, action={"values": list(values)}, episode=episode)
    return task_of(base=task, **changes), {"speed": np.array(speed), "u": commands}


def test_the_default_is_forecast_and_a_named_method_is_untested():
    task, log = motor(basis={"kind": "polynomial", "degree": 2})
    tested, untested = rigloop.train(task, log), rigloop.train(task, log, "recipe")
    np.testing.assert_array_equal(tested.weights, untested.weights)
    assert tested.report.forecast.success_rate.mean == 1
    assert rigloop.evaluate(tested, 5).fitted_plant
    assert untested.report.forecast is None


def test_a_forecast_does_not_outlive_an_edit(tmp_path):
    task, log = motor(basis={"kind": "polynomial", "degree": 2})
    (policy := rigloop.train(task, log)).save(path := tmp_path / "policy.json")
    saved = path.read_text()

    def forecast_after(table, **changes):
        tables = json.loads(saved.replace("1.0,", "1,"))
        tables[table] |= changes
        path.write_text(json.dumps(tables))
        return rigloop.load_policy(path).report.forecast

    assert forecast_after("task", name="renamed", start={"speed": [0, 1]}) == policy.report.forecast
    assert forecast_after("task", period=0.2) is None
    assert forecast_after("law", weights=(-policy.weights).tolist()) is None
    assert rigloop.Policy(task, policy.weights).report.forecast is None


def test_hardware_may_ask_no_more_of_a_policy_than_was_forecast():
    example = example_policy("polynomial")
    task = task_of(base=example.task, reference={"goal": {"tracks": "x", "range": [2, 6]}})
    policy = rigloop.Policy(task, example.law, rigloop.load_policy(STORED).report)
    check_tested(policy, task_of(base=task, **{"reference.goal.range": [3, 6]}))
    for key, value in ("reference.goal.range", [2, 9]), ("action.max_rate", 1):
        with pytest.raises(rigloop.InputError, match=f"{key} than it was trained for.*--untested"):
            check_tested(policy, task_of(base=task, **{key: value}))


def test_a_basis_that_cannot_do_the_task_is_refused_or_kept_for_exploring():
    task, log = motor(basis={"kind": "polynomial", "degree": 0})
    with pytest.raises(rigloop.RunError, match=r"succeeds in 0%.*--auto") as refusal:
        rigloop.train(task, log)
    assert refusal.value.report.forecast.success_rate.high < 0.2
    assert rigloop.train(task, log, explore=True).exploration_only


def test_a_chain_gives_an_untested_policy():
    policy = rigloop.train("chain-4", rigloop.collect("chain-4"))
    assert policy.report.forecast is None
    assert "untested" in policy.report.notes[-1]


@pytest.mark.parametrize(
    "episode", [{"reward": "1", "fails_when": "abs(speed) > 50"}, {"reward": "-(u ** 2)"}]
)
def test_a_policy_that_does_no_better_than_the_safe_command_is_refused(episode):
    task, log = motor(episode={"holds_when": None} | episode)
    with pytest.raises(rigloop.RunError, match="no better than the safe command"):
        rigloop.train(task, log)


def test_a_return_that_blows_up_in_rehearsal_is_no_evidence():
    random = np.random.default_rng(0)
    u, x = random.choice([-1, 1], (40, 10)), np.zeros((40, 10))
    for k in range(9):  # Episodes are too short to leave the neighbourhood of 0.
        x[:, k + 1] = 1.1 * x[:, k] + 0.1 * u[:, k] + random.normal(0, 0.01, 40)
    log = {"x": x.ravel(), "u": u.ravel(), "run": np.arange(400) // 10}
    episode = {"reward": "x", "max_steps": 300, "column": "run"}
    task = task_of({"x": {}}, episode=episode, basis={"kind": "polynomial", "degree": 1})
    with pytest.raises(rigloop.RunError, match="runs away in rehearsal"):
        rigloop.train(task, log)
    assert rigloop.train(task_of(base=task, episode={"max_steps": 10}), log).report.forecast


def test_the_forecast_and_evaluate_agree_on_defects_that_the_task_adds():
    basis = {"kind": "polynomial", "degree": 2}
    task, log = motor(basis=basis, defects={"delay": 4})
    policy = rigloop.train(task, log, explore=True)
    forecast, evaluation = policy.report.forecast, rigloop.evaluate(policy, 200)
    assert forecast.success_rate.mean == evaluation.success_rate == 0
    assert forecast.mean_return.mean == pytest.approx(evaluation.mean_return, rel=0.02)
    assert rigloop.evaluate(rigloop.train(task, log, auto=True), 20).success_rate == 1


def test_a_failure_shows_what_it_found_and_writes_nothing(tmp_path):
    _, log = motor()
    rows = np.column_stack(list(log.values()))
    rows[100:150, 0] = np.nan
    np.savetxt(tmp_path / "log.csv", rows, delimiter=",", header="speed,u", comments="")
    (tmp_path / "task.toml").write_text(
        "period = 0.1\nstate.speed = {}\naction = { column = 'u', range = [-1, 1], safe = 0 }\n"
        "episode = { reward = 'speed', holds_when = 'speed > 30', max_steps = 20 }"
    )
    said = cli("train", "task.toml", "log.csv", "-o", "p.json", cwd=tmp_path, status=1).stderr
    for part in ("51 not used", "Error on held-out data", "succeed  0%", "error: no candidate"):
        assert part in said
    assert not (tmp_path / "p.json").exists()


def test_lspi_on_a_range_says_how_to_give_values():
    task, log = motor(action={"values": None, "range": [-1, 1], "safe": -1})
    with pytest.raises(rigloop.InputError, match=r"values = \[-1.0, 0.0, 1.0\]"):
        rigloop.train(task, log, "lspi")


def test_a_task_needs_a_reward_only_to_be_trained():
    task, log = motor(episode={"reward": None})
    with pytest.raises(rigloop.InputError, match="does not say what is good"):
        rigloop.train(task, rigloop.read_logs(task, log))


def test_many_commands_take_little_memory():
    task, log = motor(2000, np.linspace(-1, 1, 256).tolist())
    tracemalloc.start()
    policy = rigloop.train(task, log)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    assert policy.report.forecast.success_rate.mean == 1
