"""Tracking laws, their margins and their tuning, each against an answer found in another way."""

import json
import math
from collections import deque

import control
import numpy as np
import pytest
from msgspec.structs import replace
from scipy.linalg import solve_discrete_are

import rigloop
from compilers import build, needs_c
from helpers import in_process, task_of
from rigloop_controller.exploration import GREEDY
from rigloop_controller.law import law_from
from rigloop_controller.laws.scheduled import Scheduled
from rigloop_controller.node.agent import PolicyAgent
from rigloop_protocol.wire.messages import State
from rigloop_simulator.identified.model import FORMAT, Model
from rigloop_simulator.identified.terms import Factor, Scale, Sensor, Source, Term
from rigloop_simulator.plants.fitted import on_fitted_plant, table_of
from rigloop_trainer.evaluation.objective import objective_of
from rigloop_trainer.evaluation.scenarios import Scenarios
from rigloop_trainer.evaluation.sheet import sheet_of, worst
from rigloop_trainer.evaluation.trim import Tracked
from rigloop_trainer.synthesis.equilibrium import equilibrium_of
from rigloop_trainer.synthesis.problem import Problem
from rigloop_trainer.synthesis.riccati import kalman_gains
from rigloop_trainer.synthesis.tracking import design, tuning
from rigloop_trainer.synthesis.tracking.knobs import Laws
from rigloop_trainer.synthesis.tracking.lqg import Local, Lqg
from rigloop_trainer.synthesis.tracking.plant import local_plant
from rigloop_trainer.synthesis.tracking.regulator import regulator, wants_observer

PERIOD = 0.1
# x′ = Ax + Bu(k − delay). The first states are tracked: one for each part of the command.
PLANTS = {
    "lags": ([[0.9, 0.1], [0, 0.8]], [[0], [0.4]], 7),
    "unstable": ([[1, 0.1], [0.15, 1]], [[0.01], [0.2]], 1),
    "inverse": ([[0.9, 0.2], [0, 0.8]], [[-0.1], [0.3]], 0),
    "coupled": ([[0.9, 0.05], [-0.04, 0.85]], [[0.2, 0.1], [-0.15, 0.3]], 2),
}


class Linear:
    """A linear plant: as a task in a model, and as plain arithmetic."""

    def __init__(self, a, b, delay, bend=0.0, **changes):
        self.a, self.b, self.delay, self.bend = np.array(a), np.array(b), delay, bend
        names, parts = ["x", "y"][: len(a)], ["u", "v"][: len(b[0])]
        signals = [Source("signal", place) for place in range(len(a))]
        commands = [Source("command", part, delay) for part in range(len(parts))]
        weights = {Term("sensor_noise", signal): 1e-3 for signal in signals}
        for signal, row in zip(signals, np.hstack([self.a - np.eye(len(a)), b]), strict=True):
            for source, weight in zip(signals + commands, row, strict=True):
                weights[Term("change", signal, (Factor("raw", source),))] = float(weight)
        bent = Factor("raw", signals[0]), Factor("raw", commands[0])
        weights[Term("change", signals[0], bent)] = bend
        scales = [Scale(source._replace(lag=0), 0, 1, -3, 3) for source in signals + commands]
        ensemble, start = [[w] for w in weights.values()], [0.0] * (len(a) + delay * len(parts))
        sensors = [Sensor(name, wraps=f"state.{name}.wrap" in changes) for name in names]
        self.model = Model(FORMAT, sensors, parts, [], scales, list(weights), ensemble, [start])
        tracked = zip(names, parts, strict=False)
        self.task = task_of(
            {name: {} for name in names},
            action={"column": parts, "values": None, "range": [-3, 3], "safe": [0] * len(parts)},
            reference={f"r{n}": {"tracks": n, "range": [-1, 1]} for n, _ in tracked},
            episode={"reward": None},
        )
        self.task = rigloop.load_task(self.task, changes)
        self.tracked = Tracked(on_fitted_plant(self.task, table_of(self.model)), self.model)

    def untuned(self, order=1):
        middle = self.tracked.middle
        plant = local_plant(self.tracked, middle.states[0], middle.commands[0])
        laws = Laws(Lqg([Local(plant, 0.1, order)]))
        return laws.at(np.zeros(laws.size))

    def run(self, law, references, load=0.0, gain=1.0, late=0, accept=lambda tick, u: u):
        """Return the states and commands. The plant accepts what `accept` makes of a command."""
        policy, parts = rigloop.Policy(self.task, law), self.b.shape[1]
        agent, x, u = (
            PolicyAgent(self.task, policy, GREEDY, 0),
            np.zeros(len(self.a)),
            np.zeros(parts),
        )
        line, rows, count = deque([u] * (self.delay + late)), [], len(self.task.reference)
        for tick, r in enumerate(references):
            state = State("", 0, tick, 0, tuple(x), (), tuple(u), 0, 0, (r,) * count)
            u = accept(tick, np.array(agent.decide(state, tick > 0)[1:]))
            rows.append([*x, *u])
            line.append(u)
            drive = gain * line.popleft()
            x = self.a @ x + self.b @ drive + load + self.bend * x[0] * drive[0]
        return np.hsplit(np.array(rows), [len(x)])


@pytest.fixture
def quickly(monkeypatch):
    monkeypatch.setattr(tuning, "MAX_GENERATIONS", 15)


def pid(**gains):
    loop = {"reference": "rx", "part": 0, "filter": 0.05, "tracking": 0.3} | gains
    return law_from({"kind": "pid", "loops": [loop], "command": [0]})


def test_kalman_gains_are_scipys():
    random = np.random.default_rng(0)
    a, roots, variances = (
        random.normal(0, 0.6, (4, 4)),
        random.normal(size=(3, 4, 4)),
        np.array([2, 0.1]),
    )
    noises, c = roots @ roots.swapaxes(1, 2), np.eye(2, 4)
    for gain, noise in zip(kalman_gains(a, noises, variances), noises, strict=True):
        p = solve_discrete_are(a.T, c.T, noise, np.diag(variances))
        np.testing.assert_allclose(gain, p @ c.T @ np.linalg.inv(c @ p @ c.T + np.diag(variances)))


@pytest.mark.parametrize(("gain", "can"), [(0.4, True), (1e-6, True), (1e-200, False)])
def test_a_command_whose_effect_is_lost_in_rounding_cannot_track(gain, can):
    assert design.can_track(Linear([[1.0]], [[gain]], 0).tracked) is can


@pytest.mark.parametrize("name", PLANTS)
def test_no_error_lasts_under_a_load_on_any_state_and_a_wrong_gain(name):
    plant = Linear(*PLANTS[name])
    states, _ = plant.run(plant.untuned(), [0.5] * 900, load=np.array([0.01, -0.02]), gain=1.1)
    np.testing.assert_allclose(states[-1, : plant.b.shape[1]], 0.5, atol=1e-6)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_a_polynomial_is_followed_with_no_lag_through_a_dead_time(order):
    plant, references = Linear(*PLANTS["lags"]), np.linspace(0, 1, 400) ** order
    states, _ = plant.run(plant.untuned(order), references)
    assert states[-1, 0] == pytest.approx(1, abs=1e-9)


def test_a_trim_is_where_a_bent_plant_rests():
    trims = Linear([[0.9]], [[0.1]], 0, bend=0.08).tracked.trims(np.array([[0.9], [0.0]]))
    assert trims.commands[:, 0] == pytest.approx([0.08 / 0.164, -5])
    assert trims.reachable.tolist() == [True, False]


@pytest.mark.parametrize("kind", ["lqg", "pid"])
def test_nothing_winds_up_while_the_plant_ignores_the_command(kind):
    plant = Linear(*PLANTS["lags"])
    law = plant.untuned() if kind == "lqg" else pid(kp=0.3, ki=0.2, kd=0)
    held, free = (
        plant.run(law, [0.5] * 900, accept=lambda tick, u, until=until: u * (tick >= until))[0][
            :, 0
        ]
        for until in (600, 0)
    )
    assert held.max() < free.max() + 0.01
    assert held[-1] == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize("kind", ["lqg", "pid"])
def test_a_law_takes_over_a_plant_at_rest_with_the_command_that_it_finds(kind):
    plant = Linear(*PLANTS["lags"])
    law = plant.untuned() if kind == "lqg" else pid(kp=2, ki=1, kd=1, b=0.5)
    agent = PolicyAgent(plant.task, rigloop.Policy(plant.task, law), GREEDY, 0)
    for tick in range(20):  # No load that the model knows would rest like this.
        state = State("", 0, tick, 0, (0.7, -0.2), (), (1.3,), 0, 0, (0.7,))
        assert agent.decide(state, tick > 0)[1] == pytest.approx(1.3)


@pytest.mark.parametrize(
    ("name", "gains"),
    [("lags", (0.5, 0.3, 0.2)), ("unstable", (2, 0.5, 1.2)), ("inverse", (0.3, 0.3, 0))],
)
def test_the_margins_of_a_pid_are_python_controls(name, gains):
    plant, (kp, ki, kd), z = Linear(*PLANTS[name]), gains, control.tf([1, 0], [1], PERIOD)
    loop = control.tf(control.ss(plant.a, plant.b, [[1, 0]], 0, PERIOD)) * z**-plant.delay
    loop *= kp + ki * PERIOD * z / (z - 1) + kd * (z - 1) / ((0.05 + PERIOD) * z - 0.05)
    response = control.frd(loop, np.geomspace(1e-2, 31.4, 1500))
    factors, phases, nearest, _, crossovers, _ = control.stability_margins(response, returnall=True)
    ours = worst(sheet_of(plant.tracked, pid(kp=kp, ki=ki, kd=kd), 300).margins)
    assert ours.gain_up == pytest.approx(factors[factors > 1].min(), rel=2e-3)
    assert 1 / ours.gain_down == pytest.approx(factors[factors < 1].max(initial=0), abs=2e-3)
    assert ours.phase_deg == pytest.approx(np.abs(phases).min(), rel=2e-3)
    assert ours.delay_s == pytest.approx((np.radians(phases % 360) / crossovers).min(), rel=2e-3)
    assert ours.peak_sensitivity == pytest.approx(1 / nearest.min(), rel=2e-3)


@pytest.mark.parametrize("name", PLANTS)
def test_the_plant_goes_unstable_where_the_margins_say(name):
    plant = Linear(*PLANTS[name])
    law = plant.untuned()
    margin = worst(sheet_of(plant.tracked, law, 300).margins)

    def stable(**change):
        moves = np.abs(np.diff(plant.run(law, [0.0] * 800, load=1e-9, **change)[1], axis=0))
        return moves[-200:].max() < moves[200:400].max() + 1e-18 < 1e-5

    assert stable(gain=0.97 * margin.gain_up)
    assert stable(late=math.floor(margin.delay_s / PERIOD))
    if name != "coupled":  # Its least margins may be those of one part alone.
        assert not stable(gain=1.03 * margin.gain_up)
        assert not stable(late=math.ceil(margin.delay_s / PERIOD))
    if name == "unstable":
        assert stable(gain=1.03 / margin.gain_down)
        assert not stable(gain=0.97 / margin.gain_down)


def test_rounding_does_not_hide_the_margins_of_a_slow_loop_far_from_zero():
    def gain_margin(at):
        ends = {"reference.rx.range": [at - 1, at + 1], "action.range": [at - 3, at + 3]}
        plant = Linear([[0.998]], [[0.002]], 10, **ends)
        return worst(sheet_of(plant.tracked, plant.untuned(), 2000, 1).margins).gain_up

    assert gain_margin(300) == pytest.approx(gain_margin(1), rel=1e-3)


TURNING = """
#include <stdio.h>
#include "p.h"
int main(void) {
    static p_state state;
    double x = 0;
    float reading, target, u = 0;
    for (long tick = 0; tick < 1000000; tick++) {
        reading = remainder(x, 2 * M_PI), target = remainder(0.2 * tick, 2 * M_PI);
        p_act(&state, &reading, &target, &u);
        x += 0.1 * u;
    }
    printf("%g %g", u, remainder(reading - target, 2 * M_PI));
}
"""


@needs_c
def test_a_header_stays_exact_however_many_turns_its_motor_makes(tmp_path):
    plant = Linear([[1]], [[0.1]], 0, **{"state.x.wrap": True, "reference.rx.range": [-3.2, 3.2]})
    rigloop.export(rigloop.Policy(plant.task, plant.untuned()), tmp_path / "p.h")
    (tmp_path / "main.c").write_text(TURNING)
    build("cc", "-O1", tmp_path / "main.c", "-o", tmp_path / "main", "-lm")
    assert list(map(float, build(tmp_path / "main").split())) == pytest.approx([2, 0], abs=1e-4)


def test_a_schedule_carries_on_past_half_a_turn():
    task = Linear([[1]], [[0.1]], 0, **{"state.x.wrap": True}).task
    law = Linear([[1]], [[0.1]], 0).untuned()
    laws = [replace(law, observer=None, gain=[[0]], command=[u]) for u in (0.0, 2.0)]
    model = replace(law.model, steering=[[0]], feedback=[[0]], feedforward=[[0]])
    policy = rigloop.Policy(task, Scheduled("x", [2, 4], [replace(x, model=model) for x in laws]))
    assert [policy.act([x]) for x in (2.5, 3.5, 3.5 - math.tau)] == pytest.approx([0.5, 1.5, 1.5])


def test_a_limited_signal_stays_within_its_limit(quickly):
    plant = Linear([[1, 0.05], [0, 0.7]], [[0], [1.5]], 1, **{"episode.fails_when": "abs(y) > 1"})
    states, _ = plant.run(design.designed(plant.tracked, 0).lqg.law, [-0.9] * 100 + [0.9] * 100)
    assert 0.6 < np.abs(states[:, 1]).max() < 1
    assert states[-1, 0] == pytest.approx(0.9, abs=0.01)


def test_a_gain_that_varies_is_scheduled(quickly):
    plant = Linear([[0.97]], [[0.1]], 2, bend=0.07)
    law = design.designed(plant.tracked, 0).lqg.law
    slopes = [each.model.feedforward[0][0] for each in law.laws]
    assert slopes[0] > 1.5 * slopes[1] > 2 * slopes[2]
    states, _ = plant.run(law, [-0.8] * 100 + [0.8] * 100)
    assert states[[99, -1], 0] == pytest.approx([-0.8, 0.8], abs=0.01)


def test_a_long_dead_time_is_predicted(quickly):
    plant = Linear([[0.98]], [[0.02]], 150)
    states, _ = plant.run(design.designed(plant.tracked, 0).lqg.law, [0.5] * 800)
    assert np.abs(states[280:, 0] - 0.5).max() < 0.04


@pytest.fixture(scope="module")
def servo():
    task = rigloop.load_task("servo")
    data = rigloop.collect(task)
    return task, data, rigloop.identify(task, data)


def test_requirements_are_met_on_the_true_servo_and_inspected(servo, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(tuning, "MAX_GENERATIONS", 40)
    (task, data, model), require = (
        servo,
        {"overshoot": 0.03, "gain_margin": 3.2, "delay_margin": 0.03},
    )
    policy = rigloop.train(rigloop.load_task(task, {"require": require}), data, model=model)

    def error(changes):
        run = rigloop.evaluate(policy, 8, task=rigloop.load_task(task, changes))
        return run.tracking["target"].mean_absolute_error

    assert max(map(error, [{"plant.load": 1.0}, {"defects.gain": 2.9}, {"defects.delay": 3}])) < 2.5
    policy.save(tmp_path / "p.json")
    in_process("inspect", "p.json", "--json", "-o", "sheet.png", cwd=tmp_path)
    sheet = json.loads(capsys.readouterr().out)
    assert sheet["overshoot"] <= 0.03
    assert sheet["gain_margin"] >= 3.2
    assert sheet["sheet"]["response"]["error"] < 0.8 * sheet["pid"]["response"]["error"]
    assert (tmp_path / "sheet.png").stat().st_size > 50_000
    assert error({"defects.gain": 1.15 * sheet["gain_margin"]}) > 5


def test_what_cannot_be_met_is_refused_with_what_can(servo, quickly):
    task, data, model = servo
    with pytest.raises(
        rigloop.RunError, match=r"= 0\.02 in .* nearest has settling_time = 0\.[1-9]"
    ):
        rigloop.train(
            rigloop.load_task(task, {"require.settling_time": 0.02}), data, model=model, law="pid"
        )
    with pytest.raises(rigloop.InputError, match=r'no law "lqr"'):
        rigloop.train(task, data, law="lqr")


def test_a_law_that_cannot_be_linearised_fails_where_inspect_says():
    task = rigloop.load_task("pendulum", {"episode.max_steps": 300})
    data = rigloop.collect(task, 60)
    policy = rigloop.train(task, data)
    found = rigloop.inspect(policy)
    assert found.phase_margin_deg is None
    for share, works in ((1.25, True), (0.75, False)):
        weak = rigloop.load_task(task, {"defects.gain": share / found.breaking.gain_down})
        assert (rigloop.evaluate(policy, 50, task=weak).success_rate > 0.8) == works
    with pytest.raises(rigloop.RunError, match="meets gain_margin = 100"):
        rigloop.train(rigloop.load_task(task, {"require.gain_margin": 100}), data)


def test_a_task_with_no_reference_gets_an_observer_for_its_dead_time():
    changes = {"reference": None, "episode.reward": "-(x - 0.5) ** 2", "episode.max_steps": 150}
    plant = Linear(*PLANTS["lags"], **changes)
    states = np.random.default_rng(0).normal(size=(len(plant.model.variables), 50))
    scenarios = Scenarios(plant.tracked.task, plant.model, states, states, 0)
    problem = Problem(plant.task, scenarios, objective_of(scenarios, -(states[0] ** 2)))
    assert wants_observer(problem)
    law = regulator(problem, equilibrium_of(scenarios, problem.objective)).policy.law
    assert law.observer.delay == 7
    held, _ = plant.run(law, [0] * 400, load=np.array([0, 0.05]))
    assert held[-1, 0] == pytest.approx(0.5, abs=0.02)
