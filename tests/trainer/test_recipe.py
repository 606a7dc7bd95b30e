"""The default method: what it uses, and what it declines to."""

import numpy as np
import pytest

import rigloop
from helpers import task_of
from rigloop.tasks import changed
from rigloop_controller.basis import basis_of
from rigloop_trainer.lspi.batch.equations import Equations
from rigloop_trainer.lspi.batch.mirror import MirroredSums, mirror_of
from rigloop_trainer.lspi.job import Job
from rigloop_trainer.lspi.lstdq import Sums

TILES = {"kind": "tiles", "ranges": {"angle": [-1, 2], "angle_rate": [-5, 4]}, "tiles": 3}


def job_of(task, data):
    basis = basis_of(task)
    return Job(task, basis, data, np.zeros((len(task.action.values), basis.size(list(task.state)))))


def test_twenty_episodes_balance_the_pendulum(pendulum):
    for seed in range(10):
        policy = rigloop.train(pendulum, rigloop.collect(pendulum, 20, seed))
        assert policy.report.details["mirrored"]
        assert rigloop.evaluate(policy, 3).mean_steps == 3000


def test_sweeps_that_diverge_are_cut_short_not_given_up():
    columns = ["x", "x_rate", "angle", "angle_rate"]
    task = task_of(
        {name: {} for name in columns},
        period=0.02,
        discount=0.99,
        plant={"kind": "gym", "id": "CartPole-v1", "columns": columns},
        basis={"kind": "polynomial", "degree": 2},
        episode={"fails_when": "abs(angle) > 0.21", "reward": "1 - (angle / 0.21) ** 2"},
    )
    steps = []
    for seed in range(16):
        data = rigloop.collect(task, 30, seed)
        ours, plain = rigloop.train(task, data, "recipe"), rigloop.train(task, data, "lspi")
        if ours.report.details["sweeps"] == 20:
            steps.append([rigloop.evaluate(policy, 3).mean_steps for policy in (ours, plain)])
    with_sweeps, from_zero = np.mean(steps, axis=0)
    assert with_sweeps > 2 * from_zero


def test_five_hundred_episodes_ride_the_bicycle(bicycle):
    policy = rigloop.train(bicycle, rigloop.collect(bicycle, 500))
    terms = np.array(bicycle.basis["terms"])
    own = np.delete(terms, shared := policy.report.details["shared"]).tolist()
    assert own == ["1", "lean", "lean_rate", "steer", "steer_rate", "p", "p_bar"]
    assert not np.ptp(policy.weights[:, shared], axis=0).any()
    assert rigloop.evaluate(policy, 2).success_rate == 1
    assert all(word in " ".join(policy.report.notes) for word in ("mirror", "Shared", "sweeps"))


@pytest.mark.parametrize("changes", [{}, {"basis": TILES}])
def test_mirrored_sums_are_the_sums_of_mirrored_samples(pendulum, changes):
    task = changed(pendulum, changes)
    data = rigloop.collect(task, 30)
    job = job_of(task, data)
    images = (-data.states, 2 - data.actions, data.rewards, -data.next_states, data.terminated)
    plain = Sums(task, job.basis, rigloop.Transitions(*images))
    mirrored = MirroredSums(job, mirror_of(task, data))
    for sums in plain, mirrored:
        sums.follow(np.random.default_rng(0).normal(size=job.start.shape))
    for name in ("gram", "cross", "rewards"):
        np.testing.assert_allclose(getattr(mirrored, name), getattr(plain, name), atol=1e-10)


def test_shared_weights_solve_the_tied_equation(pendulum):
    data = rigloop.collect(pendulum, 30)
    job = job_of(pendulum, data)
    sums, weights = Sums(pendulum, job.basis, data), np.random.default_rng(0).normal(size=(3, 10))
    sums.follow(weights)
    common, own = np.eye(10)[:, 6:], np.eye(10)[:, :6]
    tying = np.hstack([np.tile(common, (3, 1)), np.kron(np.eye(3), own)])
    matrix = tying.T @ (sums.gram - 0.95 * sums.cross) @ tying + 0.1 * np.eye(22)
    expected = tying @ np.linalg.solve(matrix, tying.T @ sums.rewards)
    found = Equations(job, ridge=0.1, shared=range(6, 10)).lstdq(weights)
    np.testing.assert_allclose(found.ravel(), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"symmetry.negate": ["angle", "angle_rate"]}, "does not move as its mirror"),
        ({"symmetry.negate": ["angle", "force"]}, "does not move as its mirror"),
        ({"defects.offset": 20}, "does not move as its mirror"),
        ({"action.values": [-50, 0, 30]}, "[50.0] is not in action.values"),
        ({"episode.reward": "-abs(angle - 0.1)"}, "changes the reward"),
        (
            {"episode.reward": "1", "episode.fails_when": "angle > 1 or angle < -1.5"},
            "episode's end",
        ),
        ({"action.allowed_when": ["angle < 1", "1", "1"]}, "actions are allowed"),
    ],
)
def test_a_wrong_symmetry_is_left_unused_and_the_report_says_why(pendulum, changes, cause):
    task = changed(pendulum, changes)
    data = rigloop.collect(task, 20)
    policy, without = (
        rigloop.train(t, data, "recipe") for t in (task, changed(task, {"symmetry": None}))
    )
    np.testing.assert_array_equal(policy.weights, without.weights)
    assert cause in " ".join(policy.report.notes)


def test_derived_signals_are_mirrored_with_their_source(pendulum):
    derived = {"state.pushed": {"past": "force"}, "state.turning": {"rate_of": "angle_rate"}}
    task = changed(pendulum, derived)
    assert rigloop.train(task, rigloop.collect(task, 30), "recipe").report.details["mirrored"]


def test_terms_that_the_actions_need_are_not_shared():
    basis = {"kind": "polynomial", "degree": 4}
    task = rigloop.load_task("chain-50", {"basis": basis, "collect.max_steps": 20})
    assert rigloop.train(task, rigloop.collect(task, 120), "recipe").report.details["shared"] == []


def test_the_size_of_a_feature_changes_nothing(pendulum):
    terms = ["1", "sin(angle)", "cos(angle)", "tanh(angle_rate)", "cos(angle + angle_rate / 4)"]
    data, values = rigloop.collect(pendulum, 50), []
    for scale in (1, 1e-7):
        basis = {"kind": "terms", "terms": ["1", *(f"{scale} * {term}" for term in terms[1:])]}
        values.append(
            rigloop.train(changed(pendulum, {"basis": basis}), data, "recipe").q_values(data.states)
        )
    np.testing.assert_allclose(*values, atol=1e-6)


def test_the_origin_of_a_polynomial_changes_nothing(pendulum):
    data, values = rigloop.collect(pendulum, 50), []
    for origin in (0, 10):
        basis = {"kind": "terms", "let": {"x": f"angle + {origin}"}}
        basis["terms"] = ["1", "x", "x^2", "x^3", "angle_rate", "x * angle_rate"]
        policy = rigloop.train(changed(pendulum, {"basis": basis}), data, "recipe")
        values.append(policy.q_values(data.states))
    np.testing.assert_allclose(*values, atol=1e-3)


def test_with_plenty_of_data_features_that_overlap_are_not_smoothed_away():
    task = rigloop.load_task("chain-50", {"basis.width": 12})
    data = rigloop.collect(task)[:5000]
    recipe = rigloop.train(task, data, "recipe")
    lspi = rigloop.train(task, data, "lspi", start=recipe)
    np.testing.assert_allclose(recipe.q_values(data.states), lspi.q_values(data.states), atol=1e-3)


def test_a_long_log_ends_at_the_fixed_point_of_all_its_samples():
    task = rigloop.load_task("chain-50", {"basis.ridge": 1e-3})
    data = rigloop.collect(task, 5)
    recipe, lspi = (rigloop.train(task, data, method) for method in ("recipe", "lspi"))
    assert recipe.report.converged
    np.testing.assert_allclose(recipe.weights, lspi.weights, atol=1e-6)
