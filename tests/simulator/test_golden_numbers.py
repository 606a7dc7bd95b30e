"""The two plants, against figures from separately written simulators."""

import math

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import rigloop
from rigloop_simulator.stepper import Stepper


def ride(task, commands):
    plant = Stepper(task, seed=0)
    plant.reset()
    for command in commands:
        plant.accept(command)
        yield plant.step()


def test_pendulum():
    task = rigloop.load_task(
        "pendulum", {"plant.noise": 0, "start": {"angle": 0.1, "angle_rate": 0}}
    )
    expected = [
        (0.108740464, 0.177284612),
        (0.092083579, -0.515556943),
        (0.091628260, 0.506319530),
        (0.151695754, 0.711900978),
        (0.194189407, 0.151488571),
    ]
    steps = ride(task, [[0], [50], [-50], [0], [50]])
    np.testing.assert_allclose([step.row for step in steps], expected, rtol=0, atol=1e-9)


def test_pendulum_basis(pendulum):
    expected = [1, 0.596327686, 0.596327686, 0.219376696, 0.878095431]
    expected += [0.878095431, 0.323033256, 0.697756339, 0.697756339, 0.256690212]
    for index, value in enumerate(expected):
        policy = rigloop.Policy(pendulum, np.tile(np.eye(10)[index], (3, 1)))
        assert policy.q_values([[0.1, -0.5]])[0, 0] == pytest.approx(value, abs=1e-9)


def test_random_pendulum_episodes_last_8_6_steps(pendulum):
    assert len(rigloop.collect(pendulum, episodes=5000, seed=1)) / 5000 == pytest.approx(
        8.6, abs=0.15
    )


def test_bicycle():
    start = {"steer": 0.01, "lean": 0.02, "heading": -math.pi / 6}
    task = rigloop.load_task("bicycle", {"plant.noise": 0, "start": start})
    cycle = [(2, 0), (0, 0.02), (2, 0), (-2, 0), (0, -0.02), (0, 0)]
    steps = list(ride(task, (cycle * 9)[:50]))
    expected = {
        "steer": (0.012035416, 0.042341167, 0.574505038),
        "steer_rate": (0.203541624, 0.401961312, 2.616371858),
        "lean": (0.020005922, 0.020235637, -0.015005657),
        "lean_rate": (0.000592228, 0.002666164, -0.299816945),
        "x": (0.568601393, 0.687317061, 0.899162303),
        "y": (0.985508170, 1.205507784, 2.268007596),
        "bearing": (1.048484800, 1.054706929, 1.299587844),
        "reward": (0.000130384, 0.000102536, -0.001927334),
    }
    for column, number in enumerate((1, 10, 50)):
        step = steps[number - 1]
        found = dict(zip(task.measured, step.row, strict=True)) | {"reward": step.reward}
        for name, values in expected.items():
            assert found[name] == pytest.approx(values[column], abs=1e-8), (name, number)


def test_a_fraction_of_a_tick_of_delay_matches_an_exact_integration():
    changes = {"plant.noise": 0, "start": {"angle": 0.1, "angle_rate": 0}, "defects.delay": 1.3}
    forces = [50, -50, 0, 50, -50]

    def slope(time, state):
        sent_at = math.floor(time / 0.1 - 1.3)
        angle, rate = state
        push = 0.1 * (rate**2 * math.sin(angle) + (forces[sent_at] if sent_at >= 0 else 0))
        top = 9.8 * math.sin(angle) - push * math.cos(angle)
        return rate, top / (2 / 3 - 0.1 * math.cos(angle) ** 2)

    exact = solve_ivp(slope, (0, 0.5), [0.1, 0], rtol=1e-10, atol=1e-10, max_step=0.002).y[:, -1]
    *_, last = ride(rigloop.load_task("pendulum", changes), [[force] for force in forces])
    np.testing.assert_allclose(last.row, exact, atol=1e-4)
