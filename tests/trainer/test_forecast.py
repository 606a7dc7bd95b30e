"""Each stage of the forecast alone, on a lag x′ = 0.8 x + 2 u whose answers are worked by hand."""

import dataclasses
import runpy
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

import rigloop
from helpers import task_of
from rigloop_controller.coordinates import Coordinate
from rigloop_controller.laws.linear import Linear
from rigloop_controller.report import Estimate, Prediction
from rigloop_simulator.identified.model import FORMAT, Model
from rigloop_simulator.identified.terms import Factor, Scale, Sensor, Source, Term
from rigloop_trainer import model_based
from rigloop_trainer.evaluation.assessment import is_reliable
from rigloop_trainer.evaluation.flaws import CAUTION, Kind, flawed, flaws_of, with_members
from rigloop_trainer.evaluation.forecast import mean_estimate, rate_estimate, trial_of
from rigloop_trainer.identification import Identification

RIGS = Path(__file__).parents[2] / "benchmarks/rigs"
X, U = Source("signal", 0), Source("command", 0)
ROWS = 900


def lag(gains=(2.0,), error=1e-9, noise=0.0, tolerance=0.5):
    """Return a task of holding 4, and a model with a member for each gain and a horizon of 1."""
    episode = {"reward": "-abs(x - 4)", "holds_when": f"abs(x - 4) < {tolerance}", "max_steps": 60}
    action = {"values": None, "range": [-1, 1]}
    task = task_of({"x": {}}, action=action, episode=episode, start={"x": [0, 1]})
    factors = Factor("linear", X), Factor("linear", U), Factor("raw", Source("noise", 0))
    terms = [Term("change", X, (factor,)) for factor in factors]
    ensemble = [[-0.2] * len(gains), list(gains), [noise] * len(gains)]
    scales = [Scale(X, 0, 1, -9, 9), Scale(U, 0, 1, -1, 1)]
    model = Model(FORMAT, [Sensor("x")], ["u"], [], scales, terms, ensemble, [[0.0]])
    states, held_out = np.linspace(-9, 9, ROWS)[None], {"x": Prediction(error, 1, [], [])}
    return task, Identification(task, model, states, 1, held_out, [])


def log_of(task):
    return rigloop.read_logs(task, {"x": np.sin(np.arange(30)), "u": np.cos(np.arange(30) * 2)})


def holding(task, gain=0.0):
    """With no feedback, x settles at twice the member's gain."""
    return rigloop.Policy(task, Linear({"x": Coordinate(4)}, [0.4], [[gain]]))


def assessed(task, model, policy, data=None):
    return model_based.with_forecast(policy, data or log_of(task), model, 0, explore=True)


def test_a_range_spans_the_members_and_not_the_episodes():
    members = np.arange(10_100) % 101
    noise = np.random.default_rng(0).normal(size=len(members))
    assert mean_estimate(members + noise, members, members + noise, np.inf) == pytest.approx(
        (50, 3, 97), abs=0.3
    )
    _, low, high = mean_estimate(noise, members, noise, np.inf)
    assert 0.3 < high - low < 0.5  # A member's mean has a standard error of 0.1.


def test_a_range_allows_for_having_seen_few_starts():
    returns, members = np.resize([1.0, 2.0, 6.0], 3000), np.arange(3000) // 300
    by_t = 3.182 * np.std([1, 2, 6], ddof=1) / 3**0.5
    elsewhere = np.resize([-20.0, 26], 3000) - 6 * (np.arange(3000) >= 2500)  # One kind is 6 worse.
    assert mean_estimate(returns, members, elsewhere, 3) == pytest.approx(
        (3, 3 - by_t - 6 / 3, 3 + by_t), abs=0.01
    )


@pytest.mark.parametrize("rate", [0, 0.3, 0.5, 1])
def test_a_rate_is_no_surer_than_twenty_real_episodes_would_make_it(rate):
    happened, members = np.arange(1000) % 100 < 100 * rate, np.arange(1000) // 100
    mean, low, high = rate_estimate(happened, members, happened, np.inf)
    assert low <= mean == rate <= high
    assert high - low == pytest.approx(4 * (rate * (1 - rate) / 20) ** 0.5 or 0.05, rel=0.04)


def test_the_forecast_is_the_share_of_members_that_succeed_and_its_range_spans_them():
    task, model = lag(gains=(2.0, 2.1, 1.9, 1.5))
    policy = assessed(task, model, holding(task))
    assert policy.report.forecast.success_rate == pytest.approx((0.75, 0, 1), abs=1e-6)
    # Σ |x − 4| from x = 0.5, for the members that settle at 4 and at 3.
    assert policy.report.forecast.mean_return[1:] == pytest.approx((-70, -14), abs=0.8)
    assert not policy.exploration_only
    task, model = lag(gains=(2.0, 1.5))
    assert assessed(task, model, holding(task)).exploration_only


def test_one_logged_start_does_not_vouch_for_shorter_moves():
    task, model = lag()
    task = replace(task, start={}, episode=replace(task.episode, fails_when="abs(x - 6) < 1.5"))
    model = dataclasses.replace(model, states=model.states.clip(max=4))
    mean, low, _ = assessed(task, model, holding(task)).report.forecast.success_rate
    # Of the starts from 0 to 8, those above 5.6 are still failed after a tick of no command.
    assert (mean, low) == pytest.approx((1, 0.7), abs=0.07)


def test_doubt_may_excuse_a_policy_but_a_known_shortfall_may_not():
    assert is_reliable(Estimate(0.7, 0.1, 1))
    assert not is_reliable(Estimate(0.7, 0.65, 0.75))
    assert not is_reliable(Estimate(0.6, 0.1, 1))


@pytest.mark.parametrize("kind", Kind)
def test_a_flaw_changes_the_plant_as_its_name_says(kind):
    task, model = lag(error=1e3)
    task = replace(task, start={"x": 0.0})
    problem = model_based.problem_of(task, model, log_of(task), 0)
    (flaw,) = [f for f in flaws_of(problem.scenarios, np.array([1e3]), 1) if f.kind is kind]
    plant = with_members(problem.scenarios, [flawed(model.model.weight_of(), [flaw])])
    trial = trial_of(plant, problem.objective, holding(task, 0.1), widely=False)
    size, x, last, total = flaw.size, 0.0, 0.0, 0.0
    for _ in range(60):
        u = 0.4 - 0.1 * (x - 4)
        felt = {
            Kind.DELAY: u + size * (last - u),
            Kind.GAIN: u * (1 + size),
            Kind.DEAD_ZONE: u - size,
            Kind.FRICTION: u - size / (1 + (x / 0.03) ** 2),
            Kind.LOAD: u + size,
        }
        x, last = 0.8 * x + 2 * felt[kind], u
        total -= abs(x - 4)
    assert size > 0.01
    assert trial.each.returns == pytest.approx(total)


@pytest.mark.parametrize(("noise", "excess"), [(0.3, 1), (0.06, 5)])
def test_a_load_is_as_large_as_the_log_could_have_hidden(noise, excess):
    task, model = lag(noise=noise)
    scenarios = model_based.problem_of(task, model, log_of(task), 0).scenarios
    (load,) = [f for f in flaws_of(scenarios, np.array([0.3]), 1) if f.kind is Kind.LOAD]
    standard_error = 0.3 / ROWS**0.5 / 2  # of a constant, by regression, in the command's units
    assert load.size == pytest.approx(CAUTION * excess * standard_error, rel=0.2)


def test_a_flaw_counts_only_against_a_policy_that_it_matters_to():
    task, model = lag(error=0.02, tolerance=0.15)
    blind, fed_back = (assessed(task, model, holding(task, gain)).report for gain in (0, 0.6))
    assert blind.forecast.success_rate.low == 0
    assert any("a steady load" in note and "log long holds" in note for note in blind.notes)
    assert fed_back.forecast.success_rate.low > 0.8
    assert not any("cannot rule out" in note for note in fed_back.notes)


def on_rig(name, signals, limits, period, episode, collect):
    tables = {"values": None, "range": limits}
    plant = {"kind": "python", "file": str(RIGS / f"{name}.py")}
    state = {signal: {} for signal in signals}
    return task_of(
        state, action=tables, period=period, episode=episode, plant=plant, collect=collect
    )


def compared(task, data, laws, episodes):
    """Return the model, and each law's forecast success beside the true one."""
    model = rigloop.identify(task, data)
    policies = [assessed(task, model, rigloop.Policy(task, law), data) for law in laws]
    truths = [rigloop.evaluate(policy, episodes).success_rate for policy in policies]
    for policy, truth in zip(policies, truths, strict=True):
        _, low, high = policy.report.forecast.success_rate
        assert low <= truth <= high
        assert policy.exploration_only == (truth < 0.5) or 0.5 <= truth < 0.8
    return model, truths


def test_a_servo_that_sticks_short_of_its_goal_is_foreseen():
    episode = {"reward": "-angle ** 2", "holds_when": "abs(angle) < 0.02", "max_steps": 200}
    task = on_rig("servo", ["angle"], [-6, 6], 0.01, episode, {"hold": 10, "amplitude": [1, 1]})
    task = task_of(base=task, **{"state.speed": {"rate_of": "angle"}})
    signals = dict.fromkeys(task.state, Coordinate())
    laws = [Linear(signals, [0], [[kp, kd]]) for kp, kd in [(3, 0.5), (7, 0.25), (11, 0.3)]]
    _, truths = compared(task, rigloop.collect(task, 5), laws, 20)
    assert truths[0] < 0.5 < truths[-1]


def test_a_heater_with_dead_time_in_a_drifting_room_is_foreseen():
    episode = {"reward": "-abs(temp - 55)", "holds_when": "abs(temp - 55) < 1.5", "max_steps": 900}
    task = on_rig("heater", ["temp"], [0, 100], 1, episode, {"hold": 100, "amplitude": [1, 1]})
    laws = [Linear({"temp": Coordinate(55)}, [55], [[kp]]) for kp in (1, 4, 12)]
    model, truths = compared(task, rigloop.collect(task, 4), laws, 15)
    assert model.delay == 35
    assert truths[2] < 0.5 < truths[1]


def test_a_robot_that_was_logged_under_its_own_controller_is_foreseen():
    episode = {"reward": "1 - tilt ** 2", "fails_when": "abs(tilt) > 0.5", "max_steps": 300}
    task = on_rig("balancer", ["tilt", "gyro", "x"], [-12, 12], 0.01, episode, {})
    task = task_of(base=task, **{"state.speed": {"rate_of": "x"}})
    signals, gain = dict.fromkeys(task.state, Coordinate()), np.array([[-10.5, -0.7, -1, -9]])
    laws = [Linear(signals, [0], (times * gain).tolist()) for times in (1, 0.1, 4)]
    rig, controller, rows = (
        runpy.run_path(RIGS / "balancer.py")["Balancer"](),
        rigloop.Policy(task, laws[0]),
        [],
    )
    reading = rig.reset(0)
    for dither in np.random.default_rng(0).uniform(-0.5, 0.5, 1200):
        rows.append([*reading, controller.act(reading) + dither])
        reading = rig.step(rows[-1][-1:])
    log = dict(zip(["tilt", "gyro", "x", "u"], np.transpose(rows), strict=True))
    model, truths = compared(task, rigloop.read_logs(task, log), laws, 5)
    assert (model.delay, truths) == (1, [1, 0, 0])
