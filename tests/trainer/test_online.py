"""On-line methods, against their update rules written out, and on the textbook's tasks."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rigloop
from rigloop.paper.experiments.queue import queue
from rigloop.paper.experiments.recovery import MOST_FALLS, falls_until_recovered
from rigloop.tasks import changed
from rigloop_controller.basis import basis_of
from rigloop_protocol.wire.messages import State
from rigloop_protocol.wire.reasons import Reason
from rigloop_simulator.stepper import Step
from rigloop_trainer.lspi.features import features_of
from rigloop_trainer.lspi.online.agent import LearningAgent
from rigloop_trainer.lspi.online.checkpoints import INTERVAL, Checkpointing
from rigloop_trainer.lspi.online.learner import Learner
from rigloop_trainer.lspi.online.practice import _stepwise
from rigloop_trainer.lspi.online.settings import task_to_learn


def sarsa(task, data, discount, step, beta, last_action=0):
    now, then = (features_of(task, basis_of(task), s)[0] for s in (data.states, data.next_states))
    weights, average = np.zeros((len(task.action.values), now.shape[1])), 0.0
    for t, (action, next_action) in enumerate(
        zip(data.actions, [*data.actions[1:], last_action], strict=True)
    ):
        ahead = 0 if data.terminated[t] else discount * weights[next_action] @ then[t]
        error = data.rewards[t] - average + ahead - weights[action] @ now[t]
        average += beta * error
        weights[action] += step * error * now[t] / (now[t] @ now[t])
    return weights, average


def test_sarsa_follows_its_rule(pendulum):
    # With ε = 1 a learner meets the very transitions that `collect` gives.
    policy = rigloop.learn(pendulum, "sarsa", seed=4, episodes=30, epsilon=1, step_size=0.3)
    data = rigloop.collect(pendulum, 30, seed=4)
    assert policy.report.transitions == len(data)
    np.testing.assert_allclose(policy.weights, sarsa(pendulum, data, 0.95, 0.3, 0)[0], atol=1e-12)


def test_differential_sarsa_follows_its_rule():
    task = rigloop.load_task("queue", {"episode.max_steps": 500})
    policy = rigloop.learn(task, episodes=1, epsilon=1, step_size=0.2, average_step=0.05)
    longer = rigloop.collect(changed(task, {"episode.max_steps": 501}), 1)
    weights, average = sarsa(task, longer[:500], 1, 0.2, 0.05, last_action=longer.actions[500])
    np.testing.assert_allclose(policy.weights, weights, atol=1e-10)
    assert policy.report.details["average_reward"] == pytest.approx(average)


def test_on_line_lspi_solves_the_faded_sums_for_the_greedy_policy(pendulum, pendulum_policy):
    data = rigloop.collect(pendulum, 40, seed=2)
    every, start = len(data) // 2, pendulum_policy
    settings = {"episodes": 40, "epsilon": 1, "forgetting": 0.99, "solve_every": every}
    policy = rigloop.learn(pendulum, "lspi", start=start, seed=2, **settings)

    now, then = (features_of(pendulum, start.basis, s)[0] for s in (data.states, data.next_states))
    weights = start.weights
    for n in (every, 2 * every):
        fade, greedy = 0.99 ** np.arange(n)[::-1], (then @ weights.T).argmax(axis=1)
        phi, ahead = (
            (np.eye(3)[a][:, :, None] * f[:, None]).reshape(-1, 30)[:n]
            for a, f in ((data.actions, now), (greedy, then * ~data.terminated[:, None]))
        )
        inertia = np.tile(fade @ now[:n] ** 2 / fade.sum(), 3)
        matrix = phi.T * fade @ (phi - 0.95 * ahead) + np.diag(inertia)
        vector = phi.T * fade @ data.rewards[:n] + inertia * weights.ravel()
        weights = np.linalg.solve(matrix, vector).reshape(3, 10)
    np.testing.assert_allclose(policy.weights, weights, atol=1e-8)


@pytest.mark.parametrize("method", ["sarsa", "lspi"])
def test_tick_by_tick_learning_equals_the_compiled_loop(pendulum, method):
    task = changed(pendulum, {"state.pushed": {"past": "force"}, "defects.delay": 0.3})
    learner = Learner(task_to_learn(task, None, method=method))
    episodes = _stepwise(learner, learner.task, seed=3)
    steps = [next(episodes).steps for _ in range(15)]
    compiled = rigloop.learn(task, method, seed=3, episodes=15)
    assert compiled.report.details["steps"] == steps
    np.testing.assert_array_equal(learner.policy().weights, compiled.weights)


def test_the_mountain_car_is_learned():
    steps = rigloop.learn(rigloop.load_task("mountain-car")).report.details["steps"]
    assert np.mean(steps[400:500]) < 130 < 500 < steps[0]


def test_the_queue_is_learned_to_within_one_percent():
    exact = queue()
    policy = rigloop.learn(exact.task, episodes=60)
    assert exact.average_reward(exact.choice_of(policy)) > 0.99 * 2.747642


@pytest.mark.parametrize("defects", [{"gain": 0.5}, {"offset": 20}])
def test_lspi_recovers_from_a_faulty_actuator(pendulum, pendulum_policy, defects):
    faulty = changed(pendulum, {"defects": defects})
    assert rigloop.evaluate(pendulum_policy, 10, task=faulty).success_rate == 0
    assert falls_until_recovered(pendulum_policy, faulty, 0, "lspi", None) < MOST_FALLS


def test_by_default_a_policy_that_never_fails_is_not_disturbed(pendulum, pendulum_policy):
    policy = rigloop.learn(pendulum, start=pendulum_policy, episodes=3)
    assert policy.report.details["failures"] == 0
    np.testing.assert_array_equal(policy.weights, pendulum_policy.weights)


@pytest.mark.parametrize("method", ["sarsa", "lspi"])
def test_bad_readings_and_gaps_teach_nothing_and_get_the_safe_command(pendulum, method):
    learner = Learner(task_to_learn(pendulum, None, method=method, solve_every=1))
    agent = LearningAgent(learner, seed=0)

    def tick(number, angle, follows=True):
        return tuple(agent.answer(0, number, follows, (50.0,), Step((angle, 0.0), 0, 0, False)))

    tick(0, 0.1, follows=False)
    assert tick(1, np.nan) == (Reason.BAD_READING, 0)
    tick(2, 0.1)
    tick(7, 0.2, follows=False)
    assert learner.samples == 0
    assert tick(8, 2.0) == (Reason.FAILURE_CONDITION, 0)
    assert learner.samples == 1
    assert learner.policy().q_values([0.2, 0])[0, 2] < 0


def test_a_solve_in_the_background_arrives_on_a_later_tick(pendulum):
    with ThreadPoolExecutor(1) as background:
        learner = Learner(task_to_learn(pendulum, None, solve_every=1), background=background)
        agent = LearningAgent(learner, seed=0)
        for tick, angle in enumerate([1.0, 2.0]):
            agent.answer(0, tick, tick > 0, (0.0,), Step((angle, 0.0), 0, 0, False))
        assert not learner.policy().weights.any()
        background.submit(int).result()
        learner.solve_if_due()
    assert learner.policy().weights.any()


def test_a_live_learner_is_saved_as_it_goes_and_the_output_only_at_the_end(
    pendulum, pendulum_policy_file, tmp_path
):
    output, draft, now = tmp_path / "out.json", tmp_path / "out.unfinished.json", 0.0
    output.write_bytes(older := pendulum_policy_file.read_bytes())
    learner = Learner(task_to_learn(pendulum, None, method="sarsa"))
    with ThreadPoolExecutor(1) as background:
        agent = Checkpointing(LearningAgent(learner, 0), learner, draft, background, lambda: now)

        def tick(number, angle):
            agent.decide(State("", 0, number, 0, (angle, 0.0), (), (0.0,), 0, 0), number > 0)
            background.submit(int).result()

        tick(0, 0.5)
        tick(1, 1.0)
        assert not draft.exists()
        now += INTERVAL
        tick(2, 2.0)
        saved = rigloop.load_policy(draft).weights
        assert saved.any()
        np.testing.assert_array_equal(saved, learner.state.weights)

        # Weights that run away end the run, and spoil neither file.
        learner.state.weights[:] = 1e200
        now += INTERVAL
        tick(3, 1.0)
        now += INTERVAL
        with pytest.raises(rigloop.RunError, match="without bound"):
            tick(4, 1.0)
    with pytest.raises(rigloop.RunError, match="without bound"):
        agent.finish(output)
    assert output.read_bytes() == older
    np.testing.assert_array_equal(rigloop.load_policy(draft).weights, saved)

    learner.state.weights[:] = saved
    agent.finish(output)
    assert list(tmp_path.iterdir()) == [output]
    np.testing.assert_array_equal(rigloop.load_policy(output).weights, saved)


def test_a_run_with_nothing_to_learn_from_gives_no_policy(pendulum):
    task = changed(pendulum, {"basis": {"kind": "terms", "terms": ["1", "sqrt(angle - 9)"]}})
    with pytest.raises(rigloop.RunError, match="no transition"):
        rigloop.learn(task, episodes=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "sarsaa"}, 'Did you mean "sarsa"'),
        ({"method": "differential-sarsa"}, "tasks that never end"),
        ({"step_size": 0}, "learn.step_size"),
        ({"epsilom": 0.1}, 'Did you mean "epsilon"'),
    ],
)
def test_wrong_settings_are_refused(pendulum, arguments, message):
    with pytest.raises(rigloop.InputError, match=message):
        rigloop.learn(pendulum, **arguments)
