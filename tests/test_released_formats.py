"""Files that a release wrote must open, with the same meaning, in every later one.

Never regenerate a fixture. A new format gets a new folder beside the old ones.
"""

from pathlib import Path

import numpy as np
import pytest

import rigloop
from rigloop.tasks import task_to_run
from rigloop_protocol.log.format import RunHeader
from rigloop_protocol.log.writer import LogWriter
from rigloop_trainer.data.logs import own_log

FORMAT_1 = Path(__file__).with_name("fixtures") / "format-1"
FORMAT_2 = FORMAT_1.with_name("format-2")


def test_a_task_file_and_a_log():
    data = rigloop.read_logs(rigloop.load_task(FORMAT_1 / "task.toml"), FORMAT_1 / "log.mcap")
    assert (len(data), data.terminated.sum()) == (187, 25)
    assert data.rewards.sum() == pytest.approx(-46.99659118951011)
    assert data.states[5] == pytest.approx([0.6583931108278261, 2.6841307369414604, -50])


def test_a_policy():
    policy = rigloop.load_policy(FORMAT_1 / "policy.json")
    assert policy.task == rigloop.load_task(FORMAT_1 / "task.toml")
    assert policy.report.sources[0].transitions == 187
    expected = [-0.9409526107455078, -0.9163748487152108, -0.9208190294971172]
    assert policy.q_values([[0.1, 0.1, 0.1]])[0] == pytest.approx(expected)


def test_a_policy_with_a_fitted_plant():
    path = FORMAT_1 / "automatic.json"
    policy = rigloop.load_policy(path)
    assert policy.q_values([[0.1, 0.1]])[0] == pytest.approx([-3.8157094212, 0, 1.8157094212])
    assert policy.report.forecast.success_rate.mean == 1
    fitted = task_to_run(path, policy, None, {"plant.kind": "fitted"})
    assert rigloop.evaluate(policy, episodes=5, task=fitted).mean_steps == 3000


def test_a_task_a_log_and_a_model_of_format_2():
    data = rigloop.read_logs(FORMAT_2 / "task.toml", FORMAT_2 / "log.mcap")
    assert len(data) == 800
    assert data.actions.sum() == pytest.approx(39.62592187)
    path = rigloop.load_model(FORMAT_2 / "model.json").simulate(np.ones((10, 1)), np.zeros((3, 1)))
    assert path[-1, 0] == pytest.approx(16.841954)


def test_a_greedy_policy_of_format_2():
    policy = rigloop.load_policy(FORMAT_2 / "greedy.json")
    assert policy.q_values([[0.1, 0.1]])[0] == pytest.approx([0.6169162, 1.3588262, 1.6535189])


def test_a_log_that_was_exported_as_a_bag():
    log = own_log(FORMAT_2 / "bag.mcap")
    sums = {name: np.nansum(column) for name, column in log.columns().items()}
    expected = {
        "reading.angle": -1438.619158,
        "command.volts": -8.99851,
        "reference.target": -1850.581033,
    }
    assert {name: sums[name] for name in expected} == pytest.approx(expected)
    assert len(rigloop.read_logs(log.task, log.path)) == 20


@pytest.mark.parametrize(
    ("law", "command"),
    [
        ("tracking", [0.0203349]),
        ("pid", [-0.00751963]),
        ("switch", [0.47203839, 3.00336937]),
        ("polynomial", [0.28412374, 0.61120067]),
        ("scheduled", [0.28881074, 4.87414683]),
    ],
)
def test_each_law_of_format_2_gives_the_commands_that_it_gave(law, command):
    policy = rigloop.load_policy(FORMAT_2 / f"{law}.json")
    reference = [0.6] * len(policy.task.reference) or None
    for tick in range(1, 6):
        last = policy.act([tick / 10] * policy.task.reading_size, reference)
    assert np.ravel(last) == pytest.approx(command)
    assert (policy.report.forecast is not None) == (law in ("tracking", "pid"))


def test_files_from_a_newer_release_say_so(tmp_path, pendulum):
    task, policy, log = (tmp_path / name for name in ("task.toml", "policy.json", "log.mcap"))
    task.write_text("format = 9\nnew_key = 1")
    policy.write_text('{"kind": "rigloop policy", "format": 9, "new_key": 1}')
    with log.open("wb") as file:
        LogWriter(file, RunHeader(9, "run", {}, 0, False), []).finish(None)
    for opening in (
        lambda: rigloop.load_task(task),
        lambda: rigloop.load_policy(policy),
        lambda: rigloop.read_logs(pendulum, log),
    ):
        with pytest.raises(rigloop.InputError, match=r"format 9.*Upgrade rigloop"):
            opening()
