import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rigloop
from rigloop.tasks import changed
from rigloop_protocol.wire.reasons import Reason
from rigloop_simulator.stepper import Stepper


@pytest.fixture(scope="module")
def wire(tmp_path_factory, pendulum):
    """A plant whose first signal is whatever drives it."""
    path = tmp_path_factory.mktemp("plant") / "wire.py"
    path.write_text("""
import rigloop
class Wire(rigloop.Plant):
    columns = ["angle", "angle_rate"]
    def reset(self, seed): return [0, 0.123]
    def step(self, command): return [command[0], 0.123]
""")
    plant = {"kind": "python", "file": str(path), "class": "Wire"}
    return changed(pendulum, {"plant": plant, "episode.fails_when": None})


def rows(task, commands, **defects):
    plant = Stepper(changed(task, {"defects": defects}), seed=0)
    plant.reset()
    return np.array([(plant.accept([command]), *plant.step().row) for command in commands]).T


@given(
    st.lists(st.tuples(st.none() | st.floats() | st.floats(-50, 50), st.booleans()), max_size=30)
)
def test_the_gate_follows_its_rules(wire, ticks):
    plant = Stepper(changed(wire, {"action.safe": 3}), seed=0)
    plant.reset()
    expected, missed = 3, 0
    for requested, stopped in ticks:
        missed = missed + 1 if requested is None else 0
        if stopped or missed > 2 or (requested is not None and not abs(requested) <= 50):
            expected = 3
        elif requested is not None:
            expected = requested
        reason = plant.accept(None if requested is None else [requested], stopped)
        assert plant.step().row[0] == plant.command[0] == expected
        assert (reason == Reason.NONE) == (not stopped and requested == expected)


def test_dead_zone_gain_offset_and_delay(wire):
    _, felt, _ = rows(wire, [4, 10, -20, 0, 0], dead_zone=5, gain=0.5, offset=1, delay=1)
    assert felt.tolist() == [0, 1, 6, -9, 1]
    assert rows(wire, [8, 0, 0], delay=0.25)[1].tolist() == [6, 2, 0]


def test_lag_gives_the_mean_of_a_first_order_response(wire):
    times = (np.arange(40_000) + 0.5) / 100_000
    expected = (10 * (1 - np.exp(-times / 0.15))).reshape(4, -1).mean(axis=1)
    np.testing.assert_allclose(rows(wire, [10] * 4, lag=0.15)[1], expected, rtol=1e-6)


def test_noise_quantisation_drops_and_pushes_have_their_sizes(wire):
    defects = {"noise": {"angle": 0.5}, "quantum": {"angle_rate": 0.05}, "drop": 0.2}
    reasons, noisy, coarse = rows(wire, [0] * 2500, **defects)
    assert noisy.std() == pytest.approx(0.5, rel=0.05)
    assert set(coarse) == {0.1}
    assert np.mean(reasons != Reason.NONE) == pytest.approx(0.2, abs=0.03)
    pushes = rows(wire, [0] * 2500, push={"size": 7, "every": 2, "lasts": 0.2})[1]
    assert set(pushes) == {-7, 0, 7}
    assert np.mean(pushes != 0) == pytest.approx(0.1, abs=0.025)


def test_a_tick_on_an_unlisted_safe_command_is_left_out_of_training(pendulum):
    task = changed(pendulum, {"action.values": [-50, 50], "defects.drop": 0.7})
    data = rigloop.collect(task, episodes=50)
    commands = data.recordings[0].commands[0]
    assert np.sum(commands == 0) > 20
    assert len(data) == np.sum(np.abs(commands) == 50)
    assert np.sum(commands == 0) in data.sources[0].unused.values()


def test_defects_apply_in_evaluation(pendulum_policy):
    late = changed(pendulum_policy.task, {"defects.delay": 2})
    assert rigloop.evaluate(pendulum_policy, episodes=20, task=late).failure_rate == 1
    assert math.isclose(rigloop.evaluate(pendulum_policy, episodes=20).success_rate, 1)
