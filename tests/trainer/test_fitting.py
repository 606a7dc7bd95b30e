"""Identification, one stage at a time, each against an answer that was reached another way."""

import dataclasses
import itertools

import numpy as np
import pytest
from msgspec.structs import replace
from scipy.signal import cont2discrete, lfilter

import rigloop
from linear_plants import LinearPlant
from rigloop_protocol.task.file import task_from_tables
from rigloop_simulator.identified.terms import Factor, Source, Term
from rigloop_simulator.plants.fitted import on_fitted_plant, table_of
from rigloop_trainer.identification import Cause, identify
from rigloop_trainer.identification.diagnosis import diagnose, without_runaways
from rigloop_trainer.identification.ensemble import Uncertainty
from rigloop_trainer.identification.fitting import held_out
from rigloop_trainer.identification.kalman import KalmanFilter
from rigloop_trainer.identification.library import Structure, blank_model
from rigloop_trainer.identification.noise import Noise
from rigloop_trainer.identification.objectives import Objective, likelihood, shooting
from rigloop_trainer.identification.optimiser import minimise
from rigloop_trainer.identification.poles import modes_of
from rigloop_trainer.identification.prediction import Errors
from rigloop_trainer.identification.regression import noise_term, regress
from rigloop_trainer.identification.selection import select
from rigloop_trainer.identification.series import series_of

X, RATE, U = Source("signal", 0), Source("rate", 0), Source("command", 0)


def task_with(*signals, **keys):
    tables = {"name": "rig", "period": 0.1, "state": {name: {} for name in signals}}
    return task_from_tables(tables | {"action": {"range": [-1, 1], "safe": 0}} | keys)


def commands(count, hold=5, seed=0):
    return np.repeat(np.random.default_rng(seed).uniform(-1, 1, count // hold), hold)


def noise(count, size, seed=1):
    return size * np.random.default_rng(seed).normal(size=count)


def lag(pushes, pole=0.9, delay=0):
    """Return a first-order lag of gain 1."""
    return lfilter([0] * (delay + 1) + [1 - pole], [1, -pole], pushes)


def spring(pushes, delay=0):
    """Return positions and speeds."""
    states = [(0.0, 0.0)]
    for push in np.append(np.zeros(delay), pushes)[: len(pushes) - 1]:
        x, speed = states[-1]
        speed += 0.1 * (push - x - 0.3 * speed)
        states.append((x + 0.1 * speed, speed))
    return np.transpose(states)


def identified(task=None, **columns):
    task = task or task_with(*(name for name in columns if name != "action"))
    return identify(task, rigloop.read_logs(task, columns))


def series_with(**columns):
    task = task_with(*(name for name in columns if name != "action"))
    return series_of(task, rigloop.read_logs(task, columns).recordings)


def raw(target, source):
    return Term("change", target, (Factor("raw", source),))


def linear(found, member=0):
    state = np.median(found.states, axis=1)
    return found.model.smooth().linearize(state, [0] * len(found.model.commands), member)


def gain(found, member=0):
    """Return how far the first signal settles, for each unit of the first command."""
    a, b, c, *_ = linear(found, member)
    return (c @ np.linalg.solve(np.eye(len(a)) - a, b))[0, 0]


def causes(found):
    return [finding.cause for finding in found.findings]


# The stages


def test_noise_is_estimated_as_dense_gaussian_conditioning_does():
    model, ticks = Noise(3.0, (1.0, -1.7, 0.8)), np.array([1, 2, 3, 4, 8, 9, 10])
    errors = noise(len(ticks), 1)
    taps = np.zeros((len(ticks), 12))
    for row, tick in zip(taps, ticks, strict=True):
        row[[tick + 1, tick, tick - 1]] = model.taps

    def given(count):
        d = taps[:count]
        return 3 * d.T @ np.linalg.solve(np.eye(count) + 3 * d @ d.T, errors[:count])

    np.testing.assert_allclose(model.smoothed(ticks, errors, 12), given(len(ticks)), atol=1e-12)
    filtered = model.filtered(ticks, errors, 12)
    for count, tick in enumerate(ticks, start=1):
        before, now = given(count)[[tick, tick + 1]]
        np.testing.assert_allclose(filtered[:, tick + 1], [now, now - before], atol=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_selection_agrees_with_trying_every_subset(seed):
    random = np.random.default_rng(seed)
    terms = random.normal(size=(100, 7))
    target = terms[:, [1, 4, 5]] @ [1, -2, 0.5] + 0.5 * random.normal(size=100)

    def cost(subset):
        return 100 * np.log(np.linalg.lstsq(terms[:, subset], target)[1][0]) + 5 * len(subset)

    subsets = [list(s) for size in range(1, 8) for s in itertools.combinations(range(7), size)]
    table = np.column_stack([terms, target])
    chosen = select(table.T @ table, 100, np.full(7, 5.0), np.array([0, 2]))
    assert list(chosen) == min(subsets, key=cost)


def test_selection_keeps_every_term_of_a_long_law():
    random = np.random.default_rng(0)
    terms = random.normal(size=(1000, 60))
    table = np.column_stack([terms, terms[:, :40].sum(axis=1) + 0.01 * random.normal(size=1000)])
    chosen = select(table.T @ table, 1000, np.full(60, 20.0), np.arange(1))
    assert chosen.tolist() == list(range(40))


def test_sensor_noise_neither_biases_the_regression_nor_passes_for_process_noise():
    pushes = commands(3000, hold=30)
    noisy = lag(pushes, 0.98) + noise(3000, 0.1)
    series = series_with(x=noisy, action=pushes)
    weight = regress(series, blank_model(series), Structure((1,), (U,))).model.weight_of()
    assert np.polyfit(noisy[:-1], np.diff(noisy), 1)[0] < -0.04  # Least squares is far out.
    slope = weight[Term("change", X, (Factor("linear", X),))] / noisy.std()
    assert slope == pytest.approx(-0.02, rel=0.1)
    assert weight[Term("sensor_noise", X)] == pytest.approx(0.1, rel=0.1)
    assert weight[noise_term(X, 0)] < 0.005


def test_the_kalman_filter_and_smoother_agree_with_dense_gaussian_conditioning():
    count, q, r = 25, 0.05, 0.4
    pushes, readings = commands(count, hold=1), noise(count, 0.3)
    series = series_with(x=readings, action=pushes)
    weights = {raw(X, X): -0.1, raw(X, RATE): 0.7, raw(X, U): 0.3, noise_term(X, 0): q}
    model = replace(blank_model(series), rates=[0])
    # Of the reading's variance r², an encoder's steps of 0.6 give 0.6² / 12.
    model = replace(model, sensors=[replace(model.sensors[0], quantum=0.6)])
    model = model.with_weights(weights | {Term("sensor_noise", X): (r**2 - 0.03) ** 0.5})

    # Each state is its mean, plus a mix of independent draws: two for the start, one a tick.
    mean, mix = np.array([readings[0], 0]), np.zeros((2, count + 1))
    mix[:, :2] = np.diag([r, 2 * model.scale_of[RATE].spread])
    a, means, mixes = np.array([[0.9, 0.7], [-0.1, 0.7]]), [], []
    for tick, push in enumerate(pushes):
        means.append(mean)
        mixes.append(mix)
        mean, mix = a @ mean + 0.3 * push, a @ mix + q * (np.arange(count + 1) == tick + 2)
    means, mixes = np.array(means), np.array(mixes)
    seen, surprise = mixes[1:, 0], readings[1:] - means[1:, 0]
    covariance = seen @ seen.T + r**2 * np.eye(count - 1)
    solved = np.linalg.solve(covariance, surprise)

    smoothed = KalmanFilter(model, series).estimates(hindsight=True)
    np.testing.assert_allclose(smoothed.T, means + mixes @ seen.T @ solved, atol=1e-6)
    deviance = likelihood(series, series.sound)(model).deviance(np.array(model.ensemble))
    assert deviance[0] == pytest.approx(surprise @ solved + np.linalg.slogdet(covariance)[1])


@pytest.mark.parametrize("by_runs", [False, True])
def test_levenberg_marquardt_finds_the_true_weights_from_far_off(by_runs):
    pushes = commands(2000)
    true = lag(pushes + noise(2000, 0.5 * (not by_runs), seed=2))
    series = series_with(x=true + noise(2000, 0.03), action=pushes)
    start = {raw(X, X): -0.5, raw(X, U): 0.01}
    criterion = shooting(series, {X: true}, np.arange(0, 1800, 200), 200)
    if not by_runs:
        start |= {noise_term(X, 0): 0.3, Term("sensor_noise", X): 0.003}
        criterion = likelihood(series, series.sound)
    fit = minimise(criterion, blank_model(series).with_weights(start), 30)
    assert fit.model.weights() == pytest.approx([-0.1, 0.1, 0.05, 0.03][: len(start)], rel=0.12)


def test_a_sample_keeps_a_region_that_was_seldom_visited():
    x = lag(commands(60_000)) + 20
    x[31_000:31_300] = lag(commands(300))  # half a percent of the log
    sample = series_with(x=x, action=commands(60_000)).sample(4000)
    assert len(sample) <= 4000
    assert np.sum(sample.values < 10) >= 200


# Plants


@pytest.mark.parametrize("delay", [0, 1, 6])
def test_delay_inertia_and_encoder_steps_are_found_from_positions(delay):
    pushes = commands(1000)
    found = identified(x=np.round(spring(pushes, delay)[0] / 0.005) * 0.005, action=pushes)
    assert (found.delay, found.model.rates) == (delay, [0])
    assert found.model.sensors[0].quantum == pytest.approx(0.005)
    assert "x_rate" in found.observed.state


def test_each_path_has_its_own_dead_time_of_hundreds_of_ticks():
    one, other = commands(3000, 10), commands(3000, 10, seed=5)
    x = lag(one, delay=210) + 0.5 * lag(other, delay=17) + noise(3000, 0.01)
    task = task_with("x", action={"column": ["a", "b"], "range": [-1, 1], "safe": [0, 0]})
    found = identified(task, x=x, a=one, b=other)
    assert found.model.delays == (210, 17)
    assert gain(found) == pytest.approx(1, rel=0.03)


def test_a_mode_has_the_frequency_and_damping_of_its_plant():
    (top,), bottom, _ = cont2discrete(([np.pi**2], [1, 2 * 0.4 * np.pi, np.pi**2]), 0.1)
    u = commands(400, hold=4)
    mode, *_ = modes_of(identified(x=lfilter(top, bottom, u) + noise(400, 1e-4), action=u))
    assert (mode.frequency, mode.damping) == pytest.approx((0.5, 0.4), rel=0.02)


@pytest.mark.parametrize("substeps", [1, 50])
def test_an_angle_that_turns_far_in_a_tick_is_taken_midway_unless_the_plant_is_eulers(substeps):
    pushes, states = commands(400, hold=4), [np.zeros(3)]
    for push in pushes[:-1]:
        angle, rate, speed = states[-1]
        for _ in range(substeps):  # A pole on a cart.
            s, c = np.sin(angle), np.cos(angle)
            cart = (10 * push - speed + 0.12 * rate**2 * s + 3.7 * s * c) / (1 - 0.375 * c * c)
            slope = np.array([rate, -29 * s - 3 * c * cart - 0.3 * rate, cart])
            angle, rate, speed = [angle, rate, speed] + 0.05 / substeps * slope
        states.append([angle, rate, speed])
    task = task_with(state={"angle": {"wrap": True}, "rate": {}, "speed": {}}, period=0.05)
    angle, rate, speed = np.transpose(states) + noise((3, 400), 0.01)
    found = identified(task, angle=angle, rate=rate, speed=speed, action=pushes)
    assert ("sin(angle[k+½])" in repr(found)) == (substeps > 1)


def test_a_bumper_that_gives_is_a_stop_and_does_not_spoil_the_fit_of_the_free_motion():
    pushes, states = commands(400, hold=8), [(0.0, 0.0)]
    for push in pushes[:-1]:
        x, speed = states[-1]
        for _ in range(100):
            squeeze = x - np.clip(x, -0.5, 0.5)
            speed += 0.001 * (push - 0.5 * speed - 4000 * squeeze - 100 * speed * bool(squeeze))
            x += 0.001 * speed
        states.append((x, speed))
    x, speed = np.transpose(states) + noise((2, 400), 2e-4)
    model = identified(x=x, speed=speed, action=pushes).model
    a, b, *_ = model.smooth().linearize(np.array([0.4, 0]), [0], 0)
    np.testing.assert_allclose([*a[1], *b[1]], [0, np.exp(-0.05), 0.0975], atol=0.002)
    assert model.sensors[0].highest == pytest.approx(0.5, abs=0.01)


def test_what_is_held_out_of_many_short_episodes_comes_from_all_over_the_log():
    series = series_with(x=lag(commands(400)), action=commands(400))
    assert np.flatnonzero(held_out(series)).tolist() == [*range(320, 400)]
    since = np.append(np.arange(200) % 10, np.arange(200))  # A long episode stays whole.
    held = held_out(dataclasses.replace(series, since=since, starts=since == 0))
    assert held.reshape(8, 50).sum(axis=1).tolist() == [10] * 4 + [0] * 4


def test_a_hidden_vibration_mode_is_found():
    poles, pushes = [0.95, 0.97 * np.exp(0.6j), 0.97 * np.exp(-0.6j)], commands(1500, hold=3)
    x = lfilter([0, 0.02], np.poly(poles).real, pushes) + noise(1500, 0.01)
    found = np.linalg.eigvals(linear(identified(x=x, action=pushes)).A)
    assert max(np.abs(found - pole).min() for pole in poles) < 0.005


def test_friction_is_measured_in_the_commands_units_and_sticks():
    pushes, x, speed = commands(2000, hold=10), [0.0], 0.0
    for push in pushes[:-1]:
        free = 0.9 * speed + 0.1 * push
        speed = np.sign(free) * max(0, abs(free) - 0.1 * 0.2)
        x.append(x[-1] + speed)
    found = identified(x=np.round(np.divide(x, 0.003)) * 0.003, action=pushes)
    assert found.model.actuators()[0].friction == pytest.approx(0.2, rel=0.05)
    for push, moves in [(0.17, False), (0.23, True)]:
        path = found.simulate(np.full(50, push), [[0.0]])
        assert (np.ptp(path) > 1e-9) == moves


def with_backlash(pushes, width):
    return np.array([*itertools.accumulate(pushes, lambda p, u: np.clip(p, u - width, u + width))])


@pytest.mark.parametrize(
    ("flaw", "size", "actuated"),
    [
        ("dead_zone", 0.2, lambda u: u - np.clip(u, -0.2, 0.2)),
        ("high", 0.6, lambda u: np.minimum(u, 0.6)),
        ("backlash", 0.15, lambda u: with_backlash(u, 0.15)),
    ],
)
def test_an_actuators_flaw_is_found_with_its_size(flaw, size, actuated):
    pushes = commands(2000)
    found = identified(x=lag(actuated(pushes), delay=2) + noise(2000, 0.003), action=pushes)
    assert getattr(found.model.actuators()[0], flaw) == pytest.approx(size, rel=0.08)
    assert gain(found) == pytest.approx(1, rel=0.05)


def test_saturation_at_both_ends_is_not_taken_for_a_cubic():
    random = np.random.default_rng(3)
    pushes = np.repeat(random.uniform(-1, 1, 3000), random.integers(7, 40, 3000))[:3000]
    x = lag(np.clip(pushes, -0.5, 0.7), np.exp(-0.05), delay=3) + random.normal(0, 1 / 600, 3000)
    found = identified(x=x, action=pushes)
    actuator = found.model.actuators()[0]
    assert (actuator.low, actuator.high, gain(found)) == pytest.approx((-0.5, 0.7, 1), rel=0.01)


@pytest.mark.parametrize("delays", [(200, 30), (2, 200)])
def test_a_weak_path_beside_a_strong_one_has_its_own_delay(delays):
    heat, fan = commands(3000, hold=100), commands(3000, hold=75, seed=2)
    x = lag(heat, 0.98, delays[0]) - lag(fan, 0.98, delays[1]) / 3 + noise(3000, 0.002)
    task = task_with("x", action={"column": ["heat", "fan"], "range": [-1, 1], "safe": [0, 0]})
    assert identified(task, x=x, heat=heat, fan=fan).model.delays == delays


def test_backlash_that_takes_ticks_to_cross_is_not_taken_for_friction():
    pushes = commands(1500, hold=15)
    x = with_backlash(np.cumsum(lag(pushes)), 0.6) + noise(1500, 0.01)
    found = identified(x=x, action=pushes)
    assert found.model.weight_of()[Term("backlash", X)] == pytest.approx(0.6, rel=0.02)
    assert found.delay == 0


def test_backlash_in_a_gear_is_found():
    pushes = commands(1500, hold=10)
    x = with_backlash(spring(pushes)[0], 0.03) + noise(1500, 0.001)
    weight = identified(x=x, action=pushes).model.weight_of()
    assert weight[Term("backlash", X)] == pytest.approx(0.03, rel=0.15)


def test_a_tank_behind_a_tank_is_followed_in_a_long_free_run():
    def levels(flows):
        upper, lower, path = 0.25, 0.25, []
        for flow in 0.6 + 0.5 * flows:
            path.append(lower)
            lower += 0.1 * (upper**0.5 - lower**0.5)
            upper += 0.1 * (flow - upper**0.5)
        return np.array(path)

    pushes, fresh = commands(1000, hold=25), commands(500, hold=25, seed=3)
    found = identified(x=levels(pushes) + noise(1000, 0.003), action=pushes)
    errors = found.simulate(fresh, levels(fresh)[:20])[:, 0] - levels(fresh)
    assert np.sqrt(np.mean(errors**2)) < 0.04 * levels(fresh).std()


def test_one_step_gives_a_model_and_names_what_it_cannot_show():
    pushes = 1.0 * (np.arange(200) >= 10)
    found = identified(x=np.round(lag(pushes, delay=4) + noise(200, 0.005), 3), action=pushes)
    assert (found.delay, found.fatal, found.model.sensors[0].lowest) == (4, None, None)
    assert gain(found) == pytest.approx(1, rel=0.02)
    assert any("One step" in finding.words for finding in found.findings)


def test_a_short_log_between_long_ones_counts():
    """Near 0 the plant runs away, which only the short log shows."""

    def log(start, rows, seed):
        pushes, x = commands(rows, seed=seed), [start]
        for push in pushes[:-1].tolist():
            x.append(x[-1] + 0.1 * (x[-1] - x[-1] ** 3) + 0.01 * push)
        return {"x": x, "action": pushes, "run": np.full(rows, seed)}

    logs = [log(1, 20_000, 0), *(log(0, 30, seed) for seed in range(2, 22)), log(1, 20_000, 1)]
    columns = {name: np.concatenate([each[name] for each in logs]) for name in logs[0]}
    found = identified(task_with("x", episode={"column": "run"}), **columns)
    assert found.linearize([0]).A[0, 0] == pytest.approx(1.1, abs=0.01)
    assert np.abs(found.model.starts).min() < 0.01


def test_drift_is_told_from_the_dynamics():
    pushes, drift = commands(4000, hold=20), 0.5 * np.sin(np.arange(4000) / 300)
    found = identified(x=lag(pushes + drift) + noise(4000, 0.01), action=pushes)
    load = [variable.role for variable in found.model.variables].index("load")
    assert gain(found) == pytest.approx(1, rel=0.03)
    assert np.corrcoef(found.states[load], drift[: len(found.states.T)])[0, 1] > 0.98


@pytest.mark.parametrize("dithered", [0.03, 0.1])
def test_an_unstable_plant_under_feedback_gives_its_delay_and_covers_its_pole(dithered):
    x, pending, rows = 0.0, 0.0, []
    for sensor, process, dither in noise((3000, 3), 1) * [0.01, 0.003, dithered]:
        rows.append((x + sensor, dither - 2 * (x + sensor)))
        x, pending = 1.05 * x + 0.1 * pending + process, rows[-1][1]
    found = identified(**dict(zip(["x", "action"], np.transpose(rows), strict=True)))
    assert (found.delay, found.fatal) == (1, None)
    poles = [linear(found, member).A[0, 0] for member in range(found.model.members)]
    assert min(poles) - 0.01 < 1.05 < max(poles) + 0.01
    assert dithered < 0.1 or poles[0] == pytest.approx(1.05, abs=0.01)


def test_units_and_offsets_change_nothing():
    pushes = commands(500)
    x, speed = spring(pushes) + noise((2, 500), 0.01)
    shares = []
    for scale, offset in [(1, 0), (1e-6, 0), (1e4, 3e7)]:
        found = identified(x=x * scale + offset, speed=speed / scale, action=pushes)
        shares.append([each.error / each.unchanged for each in found.predictions.values()])
    np.testing.assert_allclose(shares, [shares[0]] * 3, rtol=0.3)


def test_bare_arrays_give_the_model_that_their_log_gives(pendulum):
    logged = rigloop.collect(pendulum, 30)
    assert not logged[:].recordings
    assert identify(pendulum, logged[:]).model == identify(pendulum, logged).model


def test_as_a_plant_it_behaves_as_the_true_one_does():
    task = rigloop.load_task("mountain-car", {"collect.episodes": 150})
    model = identify(task, rigloop.collect(task)).model
    assert model.sensors[0].lowest == -1.2
    starts = {"position": -1.15, "velocity": -0.05}  # into the wall, which halts the car
    task = replace(task, start=starts, collect=replace(task.collect, start=None, max_steps=60))
    true, fitted = (
        rigloop.collect(each, 5).next_states
        for each in (task, on_fitted_plant(task, table_of(model)))
    )
    np.testing.assert_allclose(fitted[:30], true[:30], atol=0.01)


# The ensemble


def test_members_spread_as_fits_to_fresh_logs_do():
    pushes = commands(250)
    fits = [identified(x=lag(pushes) + noise(250, 0.05, s), action=pushes) for s in range(12)]
    between_logs = np.std([gain(found) for found in fits], ddof=1)
    within = np.median([np.std([gain(f, m) for m in range(f.model.members)]) for f in fits[:5]])
    assert 0.8 < within / between_logs < 3


def test_members_disagree_most_outside_the_log():
    pushes, x = commands(600), [0.0]
    for push in pushes[:-1]:
        x.append(x[-1] + 0.1 * (push - x[-1] ** 3))
    model = identified(x=np.array(x), action=pushes).model

    def disagreement(x):
        return np.std([model.linearize([x], [0], member).A for member in range(model.members)])

    def noise_at(x):
        return model.linearize([x], [0]).Q[0, 0]

    assert disagreement(0.5) < 1e-4 < 0.003 < disagreement(1.6)
    assert 100 * noise_at(0.5) < noise_at(3) == pytest.approx(noise_at(1e6))
    assert abs(model.linearize([1e6], [0]).A[0, 0]) < 1.1  # The cubic does not carry on.


def test_a_delay_that_the_log_cannot_settle_differs_between_members():
    pushes = commands(600, hold=100)
    found = identified(x=lag(pushes, 0.97, delay=9) + noise(600, 0.1), action=pushes)
    members = [found.model.with_weights(found.model.weight_of(m)) for m in range(17)]
    delays = {member.delays[0] for member in members}
    assert len(delays) > 1
    assert min(delays) <= 9 <= max(delays)
    assert any("cannot settle the delay" in finding.words for finding in found.findings)


# Findings


@pytest.mark.parametrize("seed", range(6))
def test_a_command_is_found_to_act_only_if_it_does(seed):
    pushes, own = commands(150, hold=2, seed=seed), lag(noise(150, 0.3, seed + 10))
    assert causes(identified(x=own, action=pushes))[:1] == [Cause.NO_EFFECT]
    assert identified(x=own + 0.5 * lag(pushes, delay=3), action=pushes).fatal is None


def test_a_signal_that_is_seldom_read_is_named():
    pushes, slow = commands(300), np.full(300, np.nan)
    slow[::10] = 1
    task = task_with("x", extra={"slow": {}})
    found = identified(task, x=spring(pushes)[0], slow=slow, action=pushes)
    assert '"slow" has a reading on only 30 of 300' in found.fatal.words


@pytest.mark.parametrize(("slope", "found"), [(-0.1, []), (0.1, [Cause.DIVERGES])])
def test_a_model_that_runs_away_where_the_plant_did_not_is_refused(slope, found):
    pushes = commands(400)
    series = series_with(x=lag(pushes), action=pushes)
    model = blank_model(series).with_weights({raw(X, X): slope, raw(X, U): 0.1})
    sure, errors = Uncertainty(1e-4 * np.eye(2), []), Errors(np.array([0.1]), np.array([1.0]))
    assert [f.cause for f in diagnose(series, model, sure, series.values, errors)] == found


def test_a_member_that_an_open_loop_rules_out_is_moved_back():
    pushes = commands(400)
    series = series_with(x=lag(pushes), action=pushes)
    model = blank_model(series).with_weights({raw(X, X): 0, raw(X, U): 0})
    model = replace(model, ensemble=[[-0.1, -0.05, 0.06, 0.5], [0.1] * 4])
    slopes = without_runaways(series, model, series.values).ensemble[0]
    assert slopes == pytest.approx([-0.1, -0.05, -0.02, -0.1])


def test_what_cannot_be_fitted_is_a_finding():
    chain = rigloop.load_task("chain-20")
    assert causes(identify(chain, rigloop.collect(chain))) == [Cause.UNFITTABLE]
    assert causes(identified(x=noise(10, 1), action=commands(10))) == [Cause.TOO_FEW_ROWS]
    assert causes(identified(x=np.ones(100), action=commands(100))) == [Cause.NO_EFFECT]


def test_a_constant_signal_stays_as_it_is():
    pushes = commands(300)
    found = identified(x=lag(pushes) + noise(300, 0.01), target=np.full(300, 7.5), action=pushes)
    assert found.fatal is None
    assert (found.simulate(pushes, [[0, 7.5]])[:, 1] == 7.5).all()


def test_violent_motion_that_no_term_fits_leaves_the_calm_motion_exact():
    plant, random, rows = LinearPlant(2, 1), np.random.default_rng(0), []
    for run in range(200):
        size = 1.5 if run % 6 == 0 else 0.2
        x = size * random.normal(size=2)
        for u in size / 3 * random.uniform(-1, 1, (5, 1)):
            rows.append([run, *x, *u])
            x = plant.A @ x + plant.B @ u + 0.1 * np.sin(30 * x[::-1]) * (np.abs(x).max() > 1)
    table = dict(zip(["run", "x0", "x1", "u0"], np.transpose(rows), strict=True))
    series = series_of(plant.task(), rigloop.read_logs(plant.task(), table).recordings)
    model = regress(series, blank_model(series), Structure((1, 1), (Source("command", 0),))).model
    linear = model.linearize(np.zeros(len(model.variables)), [0])
    np.testing.assert_allclose(linear.A[:2, :2], plant.A, atol=1e-3)
    assert np.sqrt(linear.Q.diagonal()).max() < 1e-3


def test_a_weight_whose_step_diverges_tells_nothing_of_the_others():
    def errors(weights):
        each = 1 + weights[0] + 1e200 * weights[1]
        return np.tile(each, (40, 1, 1)), np.ones((1, 1, len(each)))

    found = Objective(errors).quadratic(np.zeros(2), np.full(2, 0.01))
    np.testing.assert_allclose(found.information, [[40, 0], [0, 0]])
    np.testing.assert_allclose(found.gradient, [40, 0])
