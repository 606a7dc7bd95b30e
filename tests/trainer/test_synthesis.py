"""Each synthesiser by itself, so that one good candidate cannot hide a broken one."""

import dataclasses

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.signal import cont2discrete, lfilter

import rigloop
from helpers import task_of
from linear_plants import LinearPlant, riccati_gain
from rigloop_controller.coordinates import Coordinate
from rigloop_controller.laws.linear import Linear
from rigloop_controller.laws.switch import Switch
from rigloop_simulator.plants.fitted import on_fitted_plant
from rigloop_trainer import model_based
from rigloop_trainer.evaluation.margins import margins_of
from rigloop_trainer.evaluation.objective import CHATTER, Score, best_of, objective_of
from rigloop_trainer.evaluation.trim import Tracked
from rigloop_trainer.identification import identify
from rigloop_trainer.synthesis import lqr, settings
from rigloop_trainer.synthesis.cma_es import CmaEs, search
from rigloop_trainer.synthesis.equilibrium import equilibrium_of, quadratic_cost
from rigloop_trainer.synthesis.feedback import operating_point
from rigloop_trainer.synthesis.fitted_q import greedy_candidates
from rigloop_trainer.synthesis.handover import handing_over, local_regulator
from rigloop_trainer.synthesis.lqr import regulators, statistical_linearisation
from rigloop_trainer.synthesis.problem import Family, Problem
from rigloop_trainer.synthesis.riccati import lqr_gains
from rigloop_trainer.synthesis.sampling import model_samples
from rigloop_trainer.synthesis.tracking.estimator import Estimator
from rigloop_trainer.synthesis.tracking.plant import local_plant

PLANT = LinearPlant(3, 2, noise=0.001)


def point_of(task, data):
    problem = model_based.problem_of(task, identify(task, data), data, seed=0)
    return operating_point(problem, equilibrium_of(problem.scenarios, problem.objective))


@pytest.fixture(scope="module")
def point():
    return point_of(PLANT.task(), PLANT.data(600))


@pytest.fixture(scope="module")
def swing():
    """A pendulum that is too weak to lift itself in one go."""
    state = {"angle": {"expression": "atan2(sine, cosine)", "wrap": True}, "speed": {}}
    episode = {"reward": "-angle ** 2 - 0.1 * speed ** 2", "holds_when": "abs(angle) < 0.2"}
    task = task_of(
        state,
        period=0.05,
        plant={"kind": "gym", "id": "Pendulum-v1", "columns": ["cosine", "sine", "speed"]},
        action={"values": [-2, 0, 2]},
        episode=episode | {"max_steps": 200},
    )
    return point_of(task, rigloop.collect(task, episodes=4))


def test_lqr_agrees_with_value_iteration_and_with_the_scalar_formula():
    Q, R = np.diag([1.0, 2, 3]), np.array([[0.5, 0.1], [0.1, 2]])
    gain = lqr_gains(PLANT.A, PLANT.B, block_diag(Q, R))
    np.testing.assert_allclose(gain, riccati_gain(PLANT.A, PLANT.B, Q, R))
    one = np.eye(1)
    assert lqr_gains(one, one, np.eye(2)).item() == pytest.approx((5**0.5 - 1) / 2)


def test_the_equilibrium_is_the_best_of_all_steady_states():
    task = PLANT.task(episode={"reward": "-(x0 - 1) ** 2 - x1 ** 2 - x2 ** 2 - u0 ** 2 - u1 ** 2"})
    found = point_of(task, PLANT.data(600, task)).equilibrium
    steady = np.linalg.solve(np.eye(3) - PLANT.A, PLANT.B)
    command = np.linalg.solve(steady.T @ steady + np.eye(2), steady[0])
    np.testing.assert_allclose(found.command, command, atol=0.01)
    np.testing.assert_allclose(found.state[:3], steady @ command, atol=0.02)


def test_the_equilibrium_of_a_swing_up_is_upright_though_it_is_unstable(swing):
    assert swing.centre[:2] == pytest.approx([0, 0], abs=0.02)


def test_the_cost_about_it_is_the_tasks_own_with_its_cross_terms():
    task = PLANT.task(episode={"reward": "-(x0 + 2 * x1) ** 2 - before(x2) ** 2 - 3 * u1 ** 2"})
    point = point_of(task, PLANT.data(600, task))
    objective, wanted = point.problem.objective, np.diag([1.0, 4, 1, 0, 3])
    wanted[0, 1] = wanted[1, 0] = 2
    cost = quadratic_cost(objective, point.equilibrium, np.ones(5)) * objective.reward_spread
    np.testing.assert_allclose(cost, wanted, atol=1e-6)


def test_samples_follow_the_plant_for_as_long_as_a_command_is_held(point):
    commands, states = np.array([[1.0, 0], [0, -2]]), np.random.default_rng(0).normal(size=(3, 20))
    data = model_samples(point.problem, states, commands, ticks=2)
    pushes = commands[data.actions] @ PLANT.B.T
    between = data.states @ PLANT.A.T + pushes
    np.testing.assert_allclose(data.states, np.tile(states.T, (2, 1)), atol=0.01)
    np.testing.assert_allclose(data.next_states, between @ PLANT.A.T + pushes, atol=0.02)
    cost = np.sum(between**2 + data.next_states**2, axis=1) + 0.2 * np.array([1, 4])[data.actions]
    np.testing.assert_allclose(-data.rewards * point.problem.objective.reward_spread, cost, 0.02)
    assert not data.terminated.any()


def test_the_linearisation_is_the_plants(point):
    A, B = statistical_linearisation(point)
    np.testing.assert_allclose(A * point.spread[:, None] / point.spread, PLANT.A, atol=0.005)
    np.testing.assert_allclose(B * point.spread[:, None] / 3, PLANT.B, atol=0.005)


def test_the_first_regulator_has_the_optimal_gain_and_later_ones_are_gentler(point):
    _, own, *others = (point.linear(gain) for gain in regulators(point))
    np.testing.assert_allclose(own.gain, PLANT.gain, atol=0.03)
    assert np.linalg.norm(others[len(settings.EFFORTS) - 2].gain) < np.linalg.norm(own.gain) / 3
    assert PLANT.excess_cost(point.problem.policy(own)) < 1.01


def test_a_law_scores_the_same_by_itself_and_in_a_family(point):
    gains = regulators(point)[[1, 6]]
    together = Family(point.problem, point.polynomial()).scores(gains.reshape(2, -1))
    for gain, score in zip(gains, together, strict=True):
        alone = point.problem.candidate("", point.problem.policy(point.linear(gain))).score
        assert alone == pytest.approx(score)
    assert together[0].mean_return > together[1].mean_return


def test_cma_es_finds_the_bottom_of_a_narrow_slanted_valley():
    random = np.random.default_rng(0)
    strategy, shape = CmaEs(5, random), random.normal(size=(5, 5)) * [1, 3, 10, 30, 100]
    for _ in range(120):
        strategy.tell(list(np.argsort(np.sum(((strategy.ask() - 7) @ shape) ** 2, axis=1))))
    np.testing.assert_allclose(strategy.mean, 7, atol=1e-3)


def test_a_search_from_no_gain_comes_near_lqr(point):
    _, gain = search(Family(point.problem, point.polynomial()), np.zeros(8), np.ones(8), draw=1)
    assert PLANT.excess_cost(point.problem.policy(point.linear(gain.reshape(2, 4)))) < 1.15


def test_a_search_is_given_up_once_it_cannot_catch_its_rival(point):
    def work(rival):
        family = Family(point.problem, point.polynomial())
        return search(family, np.zeros(8), np.ones(8), 1, rival)[0], family.work

    reached, whole = work(None)
    assert work(reached._replace(value=1e6))[1] < whole / 2
    assert work(reached._replace(value=2 * reached.value)) == (reached, whole)


def test_fitted_q_swings_up_and_lqr_takes_over_to_hold(swing):
    problem, near = swing.problem, local_regulator(swing, regulators(swing))
    far = greedy_candidates(swing)[0]
    both = handing_over(swing, far, near).policy
    assert isinstance(both.law, Switch)
    alone, greedy, switched = (
        rigloop.evaluate(policy, 10) for policy in (problem.policy(near), far.policy, both)
    )
    assert alone.mean_return < -600 < -350 < greedy.mean_return
    assert alone.success_rate < 0.6
    assert switched.success_rate == 1
    for reading in ([0.02, 0.01], [-0.03, 0.0], [0.0, 0.05]):
        assert both.act(reading) == problem.policy(near).act(reading)
    assert [both.act([3, w]) for w in (-1, 1)] == [far.policy.act([3, w]) for w in (-1, 1)]


def test_only_chatter_in_an_episodes_second_half_is_charged(point):
    # With no equilibrium but a high gain, the command swings from end to end on every tick.
    law = Linear({"x0": point.coordinates["x0"]}, [0, 0], [[1e6 * np.sign(PLANT.B[0, 0])], [0]])
    problem = point.problem
    score = problem.candidate("", problem.policy(law)).score
    charged = score.mean_return / problem.objective.reward_spread - score.value
    assert 5 * CHATTER < charged <= 30 * CHATTER


def problem_with(point, **changes):
    """Return the problem of another task in the same model."""
    task, old = PLANT.task(**changes), point.problem.scenarios
    scenarios = dataclasses.replace(old, task=on_fitted_plant(task, old.task.plant))
    return Problem(task, scenarios, objective_of(scenarios, np.ones(1)))


@pytest.mark.parametrize("goal", ["holds_when", "succeeds_when"])
def test_of_two_laws_that_earn_the_same_and_never_succeed_the_nearer_is_better(point, goal):
    problem = problem_with(point, episode={"reward": "1", goal: "abs(x0) + abs(x1) < 0"})
    signals = dict.fromkeys(PLANT.xs, Coordinate())
    laws = (Linear(signals, [0, 0], (share * PLANT.gain).tolist()) for share in (0, 1))
    idle, near = (problem.candidate("", problem.policy(law)).score for law in laws)
    assert (idle.success_rate, idle.mean_return) == (near.success_rate, near.mean_return) == (0, 60)
    assert best_of([idle, near]) == 1


def test_in_samples_failing_is_as_bad_as_the_worst_reward_for_ever(point):
    problem = problem_with(point, episode={"reward": "-1", "fails_when": "x0 > 0"})
    states = np.random.default_rng(0).normal(size=(3, 200))
    data = model_samples(problem, states, np.array([[3.0, 3], [-3, -3]]), discount=0.9)
    assert data.rewards[~data.terminated] == pytest.approx(-1, rel=0.1)
    assert data.terminated.any()
    assert data.rewards[data.terminated] == pytest.approx(-1 - 1 / (1 - 0.9), rel=0.1)


def test_a_regulator_minds_a_cost_that_joins_a_signal_and_a_command(point):
    reward = "-(before(x0) + u0) ** 2 - x0 ** 2 - x1 ** 2 - x2 ** 2 - u1 ** 2"
    joined = dataclasses.replace(point, problem=problem_with(point, episode={"reward": reward}))
    # With v = u + [x0, 0], the cost has no such term.
    shift = np.outer([1, 0], [1, 0, 0])
    wanted = shift + riccati_gain(PLANT.A - PLANT.B @ shift, PLANT.B, np.eye(3), np.eye(2))
    np.testing.assert_allclose(joined.linear(regulators(joined)[1]).gain, wanted, atol=0.03)


def test_a_plant_that_no_gain_stabilises_still_has_a_regulator(point, monkeypatch):
    monkeypatch.setattr(lqr, "statistical_linearisation", lambda _: (2 * np.eye(3), np.eye(3, 2)))
    assert np.isfinite(gains := regulators(point)).all()
    assert len(gains)


def test_a_known_load_leaves_no_offset_wherever_it_acts(point):
    reference = {"target": {"tracks": "x0", "range": [-1, 1]}}
    problem = problem_with(point, reference=reference)
    plant = local_plant(Tracked(problem.task, problem.scenarios.model), np.zeros(3), np.zeros(2))
    (gain,) = Estimator(plant, plant.bandwidth).on_estimate(PLANT.gain[None])
    (b,), on_state, on_loads = plant.B, gain[:, :3], gain[:, 3:6]
    settled = np.linalg.solve(np.eye(3) - plant.A + b @ on_state, plant.E - b @ on_loads)
    assert np.linalg.matrix_rank(plant.E) == 3  # So two commands cannot simply cancel them.
    np.testing.assert_allclose(settled[0], 0, atol=1e-9)


def test_the_delay_margin_of_a_loop_whose_phase_leads_is_where_its_poles_leave_the_circle():
    (top,), bottom, _ = cont2discrete(([-0.003], [1, 0.01, 0.01]), 1)  # L, with a resonance
    response = lfilter(-top, bottom + top, np.eye(1, 6000)[0])
    late = (np.pad(bottom, (0, ticks)) + np.pad(top, (ticks, 0)) for ticks in range(100))
    unstable = next(i for i, each in enumerate(late) if np.abs(np.roots(each)).max() > 1)
    assert unstable - 1 < margins_of(response[:, None, None]).delay < unstable


def test_reliability_comes_first_unless_it_is_as_good_as_equal():
    steady, bold = Score(1, -5, 1, 0), Score(0.9, -1, 0.9, 0)
    assert best_of([bold, steady]) == 1
    assert best_of([bold._replace(reliability=0.99), steady]) == 0


def test_eight_signals_and_six_commands_come_near_the_true_lqr():
    plant = LinearPlant(8, 6, seed=5)
    policy = rigloop.train(plant.task(), plant.data(1500))
    assert plant.excess_cost(policy) < 1.25
    assert np.shape(policy.law.gain) == (6, 8)
