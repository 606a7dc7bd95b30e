"""A draft needs only what it marks, whatever the table looks like."""

import numpy as np
import pytest

import rigloop
from helpers import in_process
from rigloop.drafting.draft import draft
from rigloop.drafting.survey import Survey
from rigloop.plots.training import training_figure
from rigloop_protocol.task.schema import TableOptions
from rigloop_trainer.data.tables.opening import open_table

RANDOM = np.random.default_rng(0)
WAVE, STEPS = np.sin(np.arange(60) / 5), RANDOM.choice([-3, 0, 3], 60)


def drafted(folder, header, *columns):
    """Return the task drafted from some columns, once it has a reward, and its transitions."""
    table, path = folder / "bench.csv", folder / "bench.toml"
    np.savetxt(
        table, np.array(columns).T, "%.15g", ",", header=header, comments="", encoding="utf8"
    )
    text = draft(Survey(open_table(table, TableOptions())), "bench", TableOptions())
    path.write_text(text.replace('safe = ""', "safe = 0"), encoding="utf-8")
    with pytest.raises(rigloop.InputError, match=r"episode\.reward.*nothing is written"):
        rigloop.load_task(path)
    path.write_text(text.replace('reward = ""', 'reward = "1"'), encoding="utf-8")
    task = rigloop.load_task(path)
    return task, rigloop.read_logs(task, table)


def test_a_microcontrollers_log(tmp_path):
    millis, trial, turning = 20 * np.arange(60), np.arange(60) // 30, np.arange(60) * 17 % 360
    header = "millis,Trial,pole_deg,Set Point,pwm,battery"
    task, data = drafted(tmp_path, header, millis, trial, turning, WAVE, STEPS, np.ones(60))
    assert (task.period, task.episode.column, task.action.values) == (0.02, "Trial", [-3, 0, 3])
    assert list(task.state) == ["pole", "pole_rate"]
    assert len(data) == 56
    np.testing.assert_allclose(data.states[:, 1], np.radians(17) / 0.02)


def test_a_position_gets_a_rate_unless_its_own_was_logged(tmp_path):
    header, time = "t,pole,cart_pos_mm,cart_vel_mm_s,force", np.arange(60)
    task, _ = drafted(tmp_path, header, time / 50, np.sin(time / 2), WAVE, np.cos(time / 5), STEPS)
    assert list(task.state) == ["pole", "pole_rate", "cart_pos", "cart_vel"]
    assert [task.state[name].unit for name in ("cart_pos", "cart_vel")] == ["mm", "mm/s"]


def test_a_servos_safe_command_is_not_guessed(tmp_path):
    with pytest.raises(rigloop.InputError, match=r"action\.safe"):
        drafted(tmp_path, "t,angle,pwm", np.arange(60) / 50, WAVE, 1500 + 100 * STEPS)


def test_no_header_and_two_commands(tmp_path):
    task, data = drafted(tmp_path, "", np.arange(60), STEPS, np.arange(60) // 20, WAVE)
    assert (task.period, task.action.columns, list(task.state)) == (1, (2, 3), ["column_4"])
    assert len(data) == 59


def test_a_continuous_command_among_others_like_it(tmp_path):
    header = "stamp,position,velocity,control_output,plant_input"
    stamps = 1.7e12 + 5 * np.arange(60)
    task, _ = drafted(tmp_path, header, stamps, WAVE, WAVE[::-1], WAVE**3, 2 * WAVE)
    assert (task.period, task.action.columns) == (0.005, ("plant_input",))
    assert (list(task.state), task.action.values) == (["position", "velocity"], [-2, 0, 2])


@pytest.mark.parametrize("name", ["θ", "if", "2nd", "a\\b = {", "action", "pi", "u", "#"])
def test_any_heading_stays_text(tmp_path, name):
    _, data = drafted(tmp_path, f"t,u,{name}", np.arange(60) / 10, STEPS, WAVE)
    assert len(data) == 59


def test_the_command_never_replaces_a_task_unasked(tmp_path):
    (tmp_path / "bench.csv").write_text("t;x;u\n0;1,200;1\n1;950;2\n2;900;1\n")
    arguments = ["init", "bench.csv", "-o", "rig.toml"]
    with pytest.raises(rigloop.InputError, match=r"table\.decimal"):
        in_process(*arguments, cwd=tmp_path)
    in_process(*arguments, "--set", "table.decimal=,", cwd=tmp_path)
    assert '[table]\ndecimal = ","' in (tmp_path / "rig.toml").read_text()
    with pytest.raises(rigloop.InputError, match="would be lost"):
        in_process(*arguments, cwd=tmp_path)


@pytest.mark.parametrize("name", ["pendulum", "chain-4"])
def test_the_report_shows_coverage_convergence_and_the_policy(name):
    task = rigloop.load_task(name)
    policy = rigloop.train(task, data := rigloop.collect(task), "lspi")
    coverage, choice, convergence, *histograms = training_figure(policy, data).axes
    assert len(coverage.collections[0].get_offsets()) == min(len(data), 5000)
    assert choice.get_xlabel().startswith(next(iter(task.state)))
    assert convergence.lines[0].get_ydata().tolist() == policy.report.changes
    assert len(histograms) == len(task.state)
