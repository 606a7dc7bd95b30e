import numpy as np
import pytest

import rigloop
from rigloop.tasks import changed
from rigloop_trainer.lspi.iteration import iterate


def pendulum_features(state):
    centres = [(a, b) for a in (-np.pi / 4, 0, np.pi / 4) for b in (-1, 0, 1)]
    return np.array([1, *(np.exp(-np.sum((state - c) ** 2) / 2) for c in centres)])


def bicycle_features(state):
    t, dt, w, dw, _, psi = state
    p = np.sign(psi) * (1 - np.cos(psi))
    q = np.pi - p if psi >= 0 else -np.pi - p
    lean = [1, w, dw, w * w, dw * dw, w * dw, t, dt, t * t, dt * dt, t * dt]
    return np.array([*lean, w * t, w * t * t, w * w * t, p, p * p, p * t, q, q * q, q * t])


def dense_lspi(features, data, actions, discount, ridge, iterations):
    """The paper's figures 5 and 7, one sample at a time."""
    pairs = [(features(s), features(n)) for s, n in zip(data.states, data.next_states, strict=True)]
    weights = np.zeros((actions, len(pairs[0][0])))
    for _ in range(iterations):
        matrix, vector = ridge * np.eye(weights.size), np.zeros(weights.size)
        for (now, then), action, reward, over in zip(
            pairs, data.actions, data.rewards, data.terminated, strict=True
        ):
            phi = np.kron(np.eye(actions)[action], now)
            following = np.kron(np.eye(actions)[np.argmax(weights @ then)], then)
            matrix += np.outer(phi, phi - discount * (not over) * following)
            vector += phi * reward
        weights = np.linalg.solve(matrix, vector).reshape(weights.shape)
    return weights


@pytest.mark.parametrize(
    ("name", "features", "ridge", "tolerance"),
    [("pendulum", pendulum_features, 0, 1e-8), ("bicycle", bicycle_features, 1e-6, 1e-8)],
)
def test_lspi_matches_a_dense_version(name, features, ridge, tolerance):
    task = rigloop.load_task(name)
    data = rigloop.collect(task, episodes=80, seed=3)
    policy = rigloop.train(task, data, method="lspi", max_iterations=4)
    actions, iterations = len(task.action.values), policy.report.iterations
    weights = dense_lspi(features, data, actions, task.discount, ridge, iterations)
    expected = np.array([weights @ features(state) for state in data.states])
    error = np.abs(policy.q_values(data.states) - expected).max()
    assert error < tolerance * np.abs(expected).max()


def test_both_plants_are_learned(pendulum_policy, bicycle_policy):
    assert pendulum_policy.report.converged
    assert rigloop.evaluate(pendulum_policy, episodes=10).mean_steps == 3000
    ride = rigloop.evaluate(bicycle_policy, episodes=3)
    assert ride.success_rate == 1
    assert 35_600 < ride.mean_steps < 42_000


def test_repeated_and_empty_features_change_no_q_value(pendulum):
    terms = ["1", "angle", "angle_rate", "angle ** 2", "angle * angle_rate", "angle_rate ** 2"]
    data = rigloop.collect(pendulum, episodes=200)
    plain, singular = (
        rigloop.train(changed(pendulum, {"basis": {"kind": "terms", "terms": t}}), data, "lspi")
        for t in (terms, [*terms, "2 * angle", "0", "3"])
    )
    np.testing.assert_allclose(
        singular.q_values(data.states), plain.q_values(data.states), atol=1e-7
    )
    assert any("singular" in note for note in singular.report.notes)
    assert not any("singular" in note for note in plain.report.notes)


def test_starting_from_the_fixed_point_stays_there(pendulum, pendulum_policy):
    again = rigloop.train(
        pendulum, rigloop.collect(pendulum, seed=0), "lspi", start=pendulum_policy
    )
    assert again.report.iterations == 1
    np.testing.assert_allclose(again.weights, pendulum_policy.weights, rtol=1e-7)


def test_a_cycle_is_noticed_before_the_cap():
    fit = iterate(lambda w: w % 3 + 1, np.zeros((1, 1)), cap=50, progress=None)
    assert (fit.converged, len(fit.changes)) == (False, 4)
    assert "cycle of 3" in fit.notes[0]


def test_the_cap_stops_weights_that_never_settle():
    fit = iterate(lambda w: w + 1, np.zeros((1, 1)), cap=7, progress=None)
    assert (fit.converged, fit.weights[0, 0]) == (False, 7)
