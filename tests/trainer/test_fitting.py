import itertools

import numpy as np
import pytest
from msgspec.structs import replace

import rigloop
from rigloop_protocol.task.file import task_from_tables
from rigloop_simulator.plants.fitted import on_fitted_plant, table_of
from rigloop_trainer.identification.fit import fit_plant
from rigloop_trainer.identification.noise import Noise
from rigloop_trainer.identification.selection import select


def task_with(*signals, **keys):
    tables = {"name": "rig", "period": 0.1, "discount": 0.9, "episode": {"reward": "1"}}
    tables["state"] = {name: {} for name in signals}
    return task_from_tables(tables | {"action": {"values": [-1, 0, 1], "safe": 0}} | keys)


def commands(count, hold=5):
    return np.repeat(np.random.default_rng(0).integers(-1, 2, count // hold), hold).astype(float)


def spring(pushes, delay=0):
    """Return positions and speeds."""
    states = [(0.0, 0.0)]
    for push in np.append(np.zeros(delay), pushes)[: len(pushes) - 1]:
        x, speed = states[-1]
        speed += 0.1 * (push - x - 0.3 * speed)
        states.append((x + 0.1 * speed, speed))
    return np.transpose(states)


def fitted_to(task, **columns):
    return fit_plant(task, rigloop.read_logs(task, columns))


def test_noise_is_estimated_as_dense_gaussian_conditioning_does():
    noise, ticks = Noise(3.0, (1.0, -1.7, 0.8)), np.array([1, 2, 3, 4, 8, 9, 10])
    errors = np.random.default_rng(0).normal(size=len(ticks))
    taps = np.zeros((len(ticks), 12))
    for row, tick in zip(taps, ticks, strict=True):
        row[[tick + 1, tick, tick - 1]] = noise.taps

    def given(count):
        d = taps[:count]
        return 3 * d.T @ np.linalg.solve(np.eye(count) + 3 * d @ d.T, errors[:count])

    np.testing.assert_allclose(noise.smoothed(ticks, errors, 12), given(len(ticks)), atol=1e-12)
    filtered = noise.filtered(ticks, errors, 12)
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


def test_sensor_noise_neither_biases_the_fit_nor_passes_for_a_disturbance():
    pushes, level = commands(3000, hold=30), [0.0]
    for push in pushes[:-1]:
        level.append(0.98 * level[-1] + 0.02 * push)
    noisy = level + 0.1 * np.random.default_rng(1).normal(size=len(level))
    fitted = fitted_to(task_with("x"), x=noisy, action=pushes)
    equation = fitted.plant.equations["x"]
    assert np.polyfit(noisy[:-1], np.diff(noisy), 1)[0] < -0.04  # Least squares is far out.
    assert equation.terms["z_y0"][0] / noisy.std() == pytest.approx(-0.02, rel=0.1)
    assert equation.noise == pytest.approx(0.1, rel=0.1)
    assert equation.terms["w0"][0] < 0.005


@pytest.mark.parametrize("delay", [0, 1, 6])
def test_delay_inertia_and_encoder_steps_are_found_from_positions(delay):
    pushes = commands(1000)
    steps = np.round(spring(pushes, delay)[0] / 0.005) * 0.005
    fitted = fitted_to(task_with("x"), x=steps, action=pushes)
    assert fitted.model.lags == {delay}
    assert fitted.plant.equations["x"].second_order
    assert fitted.plant.equations["x"].quantum == pytest.approx(0.005)


def test_glitches_are_left_out():
    pushes = commands(1000)
    x, speed = spring(pushes)
    x[[50, 333, 534, 900]] += [40, -3, 1000, 5]
    fitted = fitted_to(task_with("x", "speed"), x=x, speed=speed, action=pushes)
    assert list(np.flatnonzero(~fitted.series.sound)) == [50, 333, 534, 900]
    assert all(each.error < 1e-3 * each.unchanged for each in fitted.predictions.values())


@pytest.mark.parametrize("readings", [0, 30])
def test_a_signal_that_is_seldom_read_is_named(readings):
    pushes, slow = commands(300), np.full(300, np.nan)
    slow[: 10 * readings : 10] = 1
    with pytest.raises(rigloop.InputError, match=f'"slow" has a reading on only {readings} of 300'):
        fitted_to(task_with("x", extra={"slow": {}}), x=spring(pushes)[0], slow=slow, action=pushes)


def test_units_and_offsets_change_nothing():
    pushes = commands(600)
    x, speed = spring(pushes) + 0.01 * np.random.default_rng(2).normal(size=(2, 600))
    shares = []
    for scale, offset in [(1, 0), (1e-6, 0), (1e4, 3e7)]:
        columns = {"x": x * scale + offset, "speed": speed / scale, "action": pushes}
        predictions = fitted_to(task_with("x", "speed"), **columns).predictions
        shares.append([each.error / each.unchanged for each in predictions.values()])
    np.testing.assert_allclose(shares, [shares[0]] * 3, rtol=0.3)


def test_bare_arrays_give_the_plant_that_their_log_gives(pendulum):
    logged = rigloop.collect(pendulum, 30)
    assert not logged[:].recordings
    assert fit_plant(pendulum, logged[:]).plant == fit_plant(pendulum, logged).plant


def test_the_fitted_plant_behaves_as_the_true_one_does():
    task = rigloop.load_task("mountain-car", {"collect.episodes": 150})
    plant = fit_plant(task, rigloop.collect(task)).plant
    assert plant.equations["position"].lowest == -1.2
    starts = {"position": -1.15, "velocity": -0.05}  # into the wall, which halts the car
    task = replace(task, start=starts, collect=replace(task.collect, start=None, max_steps=60))
    true, fitted = (
        rigloop.collect(each, 5).next_states
        for each in (task, on_fitted_plant(task, table_of(plant)))
    )
    np.testing.assert_allclose(fitted[:30], true[:30], atol=0.01)


def test_members_disagree_most_outside_the_log():
    pushes, x = commands(600), [0.0]
    for push in pushes[:-1]:
        x.append(x[-1] + 0.1 * (push - x[-1] ** 3))
    task = task_with("x", action={"values": [-1e-9, 0, 1], "safe": 0})
    plant = table_of(fitted_to(task_with("x"), x=np.array(x), action=pushes).plant)

    def disagreement(start):
        there = replace(task, start={"x": start}, collect=replace(task.collect, max_steps=1))
        data = rigloop.collect(on_fitted_plant(there, plant), 200)
        return data.next_states[data.actions == 1].std()

    assert disagreement(0.5) < 1e-4 < 0.01 < disagreement(3.0)


def test_selection_keeps_every_term_of_a_long_law():
    random = np.random.default_rng(0)
    terms = random.normal(size=(1000, 60))
    table = np.column_stack([terms, terms[:, :40].sum(axis=1) + 0.01 * random.normal(size=1000)])
    chosen = select(table.T @ table, 1000, np.full(60, 20.0), np.arange(1))
    assert chosen.tolist() == list(range(40))
