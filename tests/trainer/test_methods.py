"""The batch methods, each against its definition written out on dense arrays."""

import numpy as np
import pytest

import rigloop
from helpers import write_log
from rigloop.commands.train import command as train_command
from rigloop.paper.chains import chain
from rigloop.paper.curves import iterates
from rigloop.paper.experiments.queue import queue
from rigloop.tasks import changed
from rigloop_controller.basis import basis_of
from rigloop_trainer.lspi.features import features_of


@pytest.fixture(scope="module")
def data(pendulum):
    return rigloop.collect(pendulum, 100, seed=1)


def phi(task, states, actions=None, weights=None):
    """φ(s, a), with the given actions or the greedy ones."""
    features = features_of(task, basis_of(task), states)[0]
    actions = (features @ weights.T).argmax(axis=1) if actions is None else actions
    blocks = np.eye(len(task.action.values))[actions]
    return (blocks[:, :, None] * features[:, None]).reshape(len(states), -1)


def assert_same_q(one, other, states, tolerance=1e-6):
    np.testing.assert_allclose(one.q_values(states), other.q_values(states), atol=tolerance)


@pytest.mark.parametrize(("method", "ridge"), [("lspi-svd", 0), ("lspi-opt", 1e-3)])
def test_the_variants_of_lstdq_agree_with_it(pendulum, data, method, ridge):
    task = changed(pendulum, {"basis.ridge": ridge})
    plain, variant = (rigloop.train(task, data, m, max_iterations=4) for m in ("lspi", method))
    assert_same_q(plain, variant, data.states)


def test_the_svd_needs_no_ridge_for_repeated_features(pendulum, data):
    terms = ["1", "angle", "angle_rate"]
    plain = changed(pendulum, {"basis": {"kind": "terms", "terms": terms}})
    repeated = changed(plain, {"basis.terms": [*terms, "angle - 1"], "basis.ridge": 100})
    policies = rigloop.train(plain, data, "lspi"), rigloop.train(repeated, data, "lspi-svd")
    assert_same_q(*policies, data.states)


def test_fitted_q_iteration_is_repeated_regression(pendulum, data):
    weights, now = np.zeros((3, 10)), phi(pendulum, data.states, data.actions)
    for _ in range(12):
        ahead = phi(pendulum, data.next_states, weights=weights) @ weights.ravel()
        targets = data.rewards + 0.95 * ahead * ~data.terminated
        weights = np.linalg.lstsq(now, targets, rcond=None)[0].reshape(3, 10)
    policy = rigloop.train(pendulum, data, "fqi", max_iterations=12)
    assert_same_q(policy, rigloop.Policy(pendulum, weights), data.states)


def test_sweeps_that_diverge_give_an_error_and_no_policy(pendulum):
    # Tsitsiklis and Van Roy's example, in which w is fitted to 2γw.
    task = changed(pendulum, {"basis": {"kind": "terms", "terms": ["angle"]}, "symmetry": None})
    states = np.full((3, 2), 0.1)
    data = rigloop.Transitions(states, [0, 1, 2], [1] * 3, 2 * states, [False] * 3)
    with pytest.raises(rigloop.RunError, match="grew without bound"):
        rigloop.train(task, data, "fqi", max_iterations=2000, check=False)
    fallback = rigloop.train(task, data, "recipe", check=False)
    assert "diverged" in " ".join(fallback.report.notes)


def test_residual_minimisation_matches_its_definition(pendulum, data):
    doubled, weights = rigloop.doubled(pendulum, data), np.zeros((3, 10))
    now = phi(pendulum, data.states, data.actions)
    for _ in range(3):
        right, left = (
            now - 0.95 * phi(pendulum, s, weights=weights) * (np.abs(s[:, :1]) <= np.pi / 2)
            for s in (data.next_states, doubled.second_next_states)
        )
        weights = np.linalg.solve(left.T @ right, left.T @ data.rewards).reshape(3, 10)
    policy = rigloop.train(pendulum, doubled, "brm", max_iterations=3)
    assert_same_q(policy, rigloop.Policy(pendulum, weights), data.states)


def test_a_second_next_state_is_another_draw_from_the_same_plant(pendulum, data):
    gaps = rigloop.doubled(pendulum, data).second_next_states - data.next_states
    assert 0.02 < gaps[:, 1].std() < 0.2
    quiet = changed(pendulum, {"plant.noise": 0})
    exact = rigloop.doubled(quiet, rigloop.collect(quiet, 10))
    np.testing.assert_allclose(exact.second_next_states, exact.next_states, atol=1e-12)


def test_residual_minimisation_refuses_single_samples_until_they_are_doubled(tmp_path):
    task = rigloop.load_task("chain-20")
    log = write_log(tmp_path / "log.mcap", task, rigloop.collect(task).recordings[0])
    arguments = ["chain-20", str(log), "--method", "brm", "-o", str(tmp_path / "policy.json")]
    with pytest.raises(rigloop.InputError, match="two independent next states"):
        train_command(arguments, standalone_mode=False)
    train_command([*arguments, "--doubled"], standalone_mode=False)
    assert rigloop.load_policy(tmp_path / "policy.json").report.method == "brm"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", ["recipe", "lspi", "lspi-opt", "lspi-model", "brm", "fqi"])
def test_features_that_overflow_give_one_error_and_no_warning(pendulum, data, method):
    task = changed(pendulum, {"basis": {"kind": "terms", "terms": ["1", "1e200 * angle"]}})
    with pytest.raises(rigloop.InputError, match="overflow"):
        rigloop.train(task, rigloop.doubled(task, data[:100]), method, check=False)


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [("bicycle", {}, "heading"), ("pendulum", {"defects.delay": 1}, "depend on the past")],
)
def test_a_plant_that_its_state_does_not_settle_is_no_model(name, changes, cause):
    task = rigloop.load_task(name, changes)
    with pytest.raises(rigloop.InputError, match=cause):
        rigloop.train(task, rigloop.collect(task, 5), "lspi-model", check=False)


def test_lstdq_model_on_a_table_is_exact_policy_iteration():
    exact = queue()
    data = rigloop.Transitions(exact.states, [0] * 44, [0] * 44, exact.states, [False] * 44)
    policy = rigloop.train(exact.task, data, "lspi-model", check=False)
    expected = exact.q_values(exact.best_choice())
    expected[exact.states[:, 0] == 0, 1] = 0  # never allowed, so never learned
    np.testing.assert_allclose(policy.q_values(exact.states), expected, atol=1e-8)


def test_lstd_oscillates_where_lspi_finds_the_optimum():
    exact = chain("4 states")
    task = changed(exact.task, {"collect.max_steps": 10_000})
    data = rigloop.collect(task)
    lstd, lspi = (
        [exact.choice_of(p).tolist() for p in iterates(task, data, m)] for m in ("lstd", "lspi")
    )
    assert lstd == [[1] * 4, [0] * 4, [1] * 4]
    assert lspi[-1] == [1, 1, 0, 0]


def test_replay_on_a_table_nears_the_exact_values_and_one_pass_does_not():
    exact = chain("4 states")
    basis = {"kind": "tabular", "values": {"position": [1, 2, 3, 4]}}
    task = changed(exact.task, {"basis": basis, "collect.max_steps": 300})
    data = rigloop.collect(task)
    fixed_point = rigloop.train(task, data, "lspi").q_values(exact.states)
    one, many = (
        rigloop.train(task, data, m).q_values(exact.states) for m in ("q-learning", "q-replay")
    )
    assert np.abs(many - fixed_point).max() < 0.1
    assert np.abs(one - fixed_point).max() > 2


@pytest.mark.parametrize("method", ["lspi-opt", "fqi", "q-replay", "recipe"])
def test_no_method_counts_on_a_forbidden_action(method):
    # The far end is reached only by moving right, which is forbidden past the first state.
    changes = {
        "action.allowed_when": ["1", "position < 2"],
        "plant.slip": 0,
        "collect.episodes": 40,
    }
    changes |= {"episode.reward": "before(position == 4) + move", "collect.max_steps": 5}
    task = rigloop.load_task("chain-4", changes)
    task = changed(task, {"basis": {"kind": "tabular", "values": {"position": [1, 2, 3, 4]}}})
    start = rigloop.Policy(task, [[0, 0, 0, 0], [0, 50, 50, 50]])
    policy = rigloop.train(task, rigloop.collect(task), method, start=start, check=False)
    # From state 1 the best is right, left, right, ...: 1 − γ + γ² − ...
    assert policy.q_values([[1]])[0, 1] == pytest.approx(1 / 1.9, abs=0.02)
