"""Collecting that spares the rig: alone, and under the user's own controller."""

import math

import numpy as np
import pytest

import rigloop
from helpers import write_log
from rigloop.commands.collect import _judge_dither
from rigloop_controller.assembly import assembled
from rigloop_controller.exploration import Exploration
from rigloop_trainer.evaluation.episodes import run_episodes

RANGE = {"action.values": None, "action.range": [-50, 50], "basis": None, "symmetry": None}
FULL = {"collect.amplitude": [1, 1]}


def pd(reading):
    return 150 * reading[0] + 35 * reading[1]


@pytest.fixture(scope="module")
def unstable():
    return rigloop.load_task("pendulum", RANGE | {"episode.max_steps": 400})


def test_commands_begin_small_grow_and_fail_less_than_full_ones():
    gentle, full = (rigloop.collect(rigloop.load_task("furuta", c), 20) for c in ({}, FULL))
    assert abs(gentle.actions[:20]).max() < 1 < 6 < abs(gentle.actions[:600]).max()
    assert gentle.terminated.mean() < full.terminated.mean() / 5
    assert np.ptp(gentle.states[:, 1]) > 6  # The pendulum still goes right round.


def test_a_plant_that_falls_whatever_is_sent_soon_gets_large_commands(unstable):
    commands = abs(rigloop.collect(unstable, 40).actions)
    assert commands[:5].max() < 4
    assert commands[len(commands) // 2 :].mean() > 10


def test_commands_lie_about_the_trim_and_leave_a_free_mass_where_it_was():
    changes = {"collect.trim": 2, "collect.amplitude": [0.01, 0.01], "collect.hold": 60}
    task = rigloop.load_task("furuta", changes | {"plant.cable": 1})
    pushes = rigloop.collect(task, 1).actions[:, 0] - 2
    speed = np.cumsum(pushes)
    assert 0.05 < abs(pushes).max() <= 0.1
    assert np.sum(abs(speed) + abs(np.cumsum(speed)) < 1e-9) > 30


def test_the_amplitude_carries_over_in_a_rollout_as_it_does_in_a_node(unstable):
    exploration = Exploration(0.0, None)
    compiled, stepped = (
        run_episodes(unstable, None, exploration, 12, 3, True, controller=controller).recording
        for controller in (None, assembled(unstable, None, exploration))
    )
    np.testing.assert_allclose(compiled.commands, stepped.commands, atol=1e-9)


@pytest.mark.parametrize(
    "change", [{"collect.trim": 11}, {"collect.trim": [1, 2]}, {"collect.amplitude": [0.5, 0.1]}]
)
def test_a_trim_or_an_amplitude_that_cannot_be_is_refused(change):
    with pytest.raises(rigloop.InputError, match=next(iter(change))):
        rigloop.load_task("furuta", change)


def test_a_dither_grows_under_their_controller_which_keeps_the_plant_up(unstable):
    data = rigloop.collect(unstable, 3, controller=pd)
    dither = abs(data.actions[:, 0] - np.clip(pd(data.states.T), -50, 50))
    assert (len(data), data.terminated.sum()) == (1200, 0)
    assert dither[:10].max() < 1 < 8 < dither.max() <= 12.5


@pytest.mark.parametrize(("dither", "warned"), [(0.001, True), (0.25, False)])
def test_collect_says_when_the_dither_is_too_small(unstable, tmp_path, capsys, dither, warned):
    task = rigloop.load_task(unstable, {"collect.amplitude": dither, "plant.noise": 2})
    logged = rigloop.collect(task, 1, controller=pd).recordings[0]
    _judge_dither(task, write_log(tmp_path / "log.mcap", task, logged))
    assert ("dither is too small" in capsys.readouterr().err) == warned


def test_their_controller_is_reset_for_each_episode_and_may_be_a_class(unstable, tmp_path):
    (tmp_path / "ramp.py").write_text(
        "class Ramp:\n"
        "    def reset(self): self.ticks = 0\n"
        "    def act(self, reading):\n"
        "        self.ticks += 1\n"
        "        return self.ticks\n"
    )
    task = rigloop.load_task(unstable, {"episode.max_steps": 3})
    data = rigloop.collect(task, 2, controller=tmp_path / "ramp.py", epsilon=0)
    assert data.actions.ravel().tolist() == [1, 2, 3, 1, 2, 3]


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("gain = 2", rigloop.InputError, "must have a function act"),
        ("def act(reading):\n    return [1, 2]", rigloop.InputError, "for each of: force"),
        ("def act(reading):\n    return 1 / 0", rigloop.RunError, "line 2: ZeroDivision"),
    ],
)
def test_a_mistake_in_their_file_is_named(unstable, tmp_path, code, error, message):
    (tmp_path / "mine.py").write_text(code)
    with pytest.raises(error, match=rf"mine\.py.*{message}"):
        rigloop.collect(unstable, 1, controller=tmp_path / "mine.py")


def test_the_furuta_pendulum_keeps_its_energy_with_no_friction_and_no_motor():
    lossless = {"arm_friction": 0, "pendulum_friction": 0, "cable": 0, "motor_constant": 1e-9}
    changes = {"period": 0.001, "plant": lossless, "defects": None, "episode.fails_when": None}
    changes |= {"start": {"pendulum": 0.5, "arm_rate": 3}, "extra.arm_rate": {}}
    task = rigloop.load_task("furuta", changes | {"extra.pendulum_rate": {}})
    _, angle, arm_rate, rate = rigloop.collect(task, 1).recordings[0].rows
    # Summed over points of the rod, and so with none of the plant's own moments of inertia.
    s = (np.arange(200)[:, None] + 0.5) / 200 * 0.129
    along = 0.085 * arm_rate + s * np.cos(angle) * rate
    speeds = along**2 + (s * np.sin(angle)) ** 2 * (arm_rate**2 + rate**2)
    energy = 0.024 * np.mean(speeds / 2 + 9.81 * s * np.cos(angle), axis=0)
    energy += 0.095 * 0.085**2 / 24 * arm_rate**2
    assert np.ptp(angle) > math.pi
    assert np.ptp(energy) < 0.01 * energy[0]
