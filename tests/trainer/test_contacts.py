"""The actor-critic for plants with contacts, and when a tuning turns to it."""

import numpy as np
import pytest

import rigloop
from rigloop_controller.report import Prediction
from rigloop_simulator.quota import Quota
from rigloop_trainer.synthesis.dyna.dynamics import Dynamics, Steps
from rigloop_trainer.synthesis.dyna.learner import METHOD, Learner
from rigloop_trainer.synthesis.dyna.perceptron import Perceptron
from rigloop_trainer.tuning import contacts, words
from rigloop_trainer.tuning.journal import Kind, Round

TASK = """
period = 0.1
state = { bat = {}, ball = {}, speed = {} }
action = { column = "u", range = [-2, 2], safe = 0 }
episode = { reward = "speed > 0.25", max_steps = 100 }
"""
# The ball rolls back to the bat, and leaves it as fast as it was struck.
RIG = """
import random

import rigloop


class Bat(rigloop.Plant):
    def reset(self, seed):
        self.bat, self.ball, self.speed = 0.0, random.Random(seed).uniform(0, 0.5), 0.0
        return [self.bat, self.ball, self.speed]

    def step(self, command):
        move = 0.5 * (command[0] / 2 - self.bat)
        self.bat, self.speed = self.bat + move, 0.9 * self.speed - 0.05
        self.ball += self.speed
        if self.ball < self.bat:
            self.ball, self.speed = self.bat, max(move, 0)
        return [self.bat, self.ball, self.speed]
"""


@pytest.fixture
def bat(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("rigloop_trainer.synthesis.dyna.dynamics.HIDDEN", (32, 32))
    monkeypatch.setattr("rigloop_trainer.synthesis.dyna.learner.UPDATES", 3)
    (tmp_path / "bat.toml").write_text(TASK)
    (tmp_path / "bat.py").write_text(RIG)
    return rigloop.load_task("bat.toml", plant="bat.py")


@pytest.mark.parametrize("bounded", [False, True])
def test_a_perceptrons_adjoint_is_its_finite_difference(bounded):
    random = np.random.default_rng(0)
    network = Perceptron([4, 8, 8, 2], random, bounded)
    x, weights = (random.normal(size=(5, n)).astype(np.float32) for n in (4, 2))
    steps = 0.01 * np.eye(4, dtype=np.float32)
    slopes = [((network(x + h) - network(x - h)) * weights).sum(axis=1) / 0.02 for h in steps]
    network(x)
    np.testing.assert_allclose(network.back(weights), np.transpose(slopes), atol=2e-4)


def test_the_actor_learns_to_strike_a_ball_and_its_file_does_the_same(bat):
    log = rigloop.collect(bat, 15)
    Learner(bat, 0).trained([log], []).save("bat.json")
    policy = rigloop.load_policy("bat.json")
    earned = rigloop.evaluate(policy, 5, task=bat).mean_return
    assert earned > 1.5 * log.rewards.sum() / 15
    assert policy.report.forecast.mean_return.mean == pytest.approx(earned, rel=0.35)
    assert not policy.exploration_only


@pytest.mark.system
def test_a_tuning_that_its_model_lets_down_turns_to_the_critic_and_carries_on_there(
    bat, monkeypatch
):
    small = {"LEAST_SPENT": 300, "LEAST_LEFT": 600, "POKING": 400, "LET_DOWN": 1}
    for name, value in small.items():
        monkeypatch.setattr(contacts, name, value)
    monkeypatch.setattr("rigloop_trainer.synthesis.optimisation.settings.MAX_ITERATIONS", 5)
    changes = {"episode.reward": "speed > 99", "state.swing": {"rate_of": "bat"}}
    task, news = rigloop.load_task(bat, changes), []

    def interrupt(line):
        news.append(line)
        if METHOD in line:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rigloop.tune(task, 1500, folder="rounds", progress=interrupt)
    rigloop.tune(task, 1500, folder="rounds", progress=news.append).save("bat.json")
    policy = rigloop.load_policy("bat.json")
    assert news.count(words.NO_SMOOTH_MODEL) == 1
    assert (policy.report.method, policy.report.transitions) == (METHOD, 1500)
    assert policy.exploration_only  # It earned nothing.


def test_the_forecast_sees_a_limit_that_the_log_kept_clear_of(bat):
    pushes, ticks = np.random.default_rng(0).uniform(-2, 2, (60, 10)), np.arange(600)
    x = 0.01 * (pushes.cumsum(axis=1) - pushes).ravel()
    log = {"bat": x, "ball": 0 * x, "speed": 0 * x, "u": pushes.ravel(), "episode": ticks // 10}
    limit = float(2 * np.abs(x).max())
    episode = {
        "reward": "1",
        "fails_when": f"abs(bat) > {limit}",
        "holds_when": "bat > 9",
        "column": "episode",
    }
    task = rigloop.load_task(bat, {"episode": episode})
    learner = Learner(task, 0)
    learner.trained([log], [])
    agent = learner._agent
    pushed = agent.dynamics.rollouts(np.zeros((4, 3)), lambda z: np.ones((4, 1), np.float32), 100)
    assert agent.rewards(pushed).ending.any(axis=0).all()


def test_rare_impacts_widen_a_signals_scale_and_a_glitch_does_not(bat):
    x = np.zeros((3000, 3))
    x[::100, 2], x[0, 1] = 10, 10
    scales = Dynamics(bat, Steps(x, x[:, :1], x), np.random.default_rng(0)).coordinates
    assert scales["speed"].scale == pytest.approx(2)
    assert scales["ball"].scale == pytest.approx(x[:, 1].std())


def test_the_actor_begins_anew_when_the_log_has_grown_by_much(bat):
    learner, logs, actors = Learner(bat, 0), [], []
    for episodes in (3, 1, 1):
        logs.append(rigloop.collect(bat, episodes, seed=len(logs)))
        learner.trained(logs, [])
        actors.append(learner._agent._actor)
    assert actors[0] is actors[1] is not actors[2]


@pytest.mark.parametrize(("fails_when", "steps"), [(None, 200), ("bat > 9", 500)])
def test_the_last_trials_are_whole_episodes_if_the_plant_can_fail(bat, fails_when, steps):
    policy = Learner(bat, 0).trained([rigloop.collect(bat, 3)], [])
    changes = {"episode.max_steps": 500, "episode.fails_when": fails_when}
    policy = rigloop.Policy(rigloop.load_task(bat, changes), policy.law, policy.report)
    early, late = (Round(9, Kind.TRIAL, 0, 500, Quota(left)) for left in (9000, 1000))
    assert [contacts.planned(each, policy, 15_000).steps for each in (early, late)] == [200, steps]


def test_a_speed_is_recognised_though_impacts_blur_it(bat):
    speed, jolts = np.random.default_rng(0).normal(size=(2, 400))
    position = (speed + np.roll(speed, 1) + 0.6 * jolts).cumsum()
    log = {"bat": position, "ball": speed[::-1].cumsum(), "speed": speed, "u": 0 * speed}
    assert not contacts.obstacle(bat, rigloop.read_logs(bat, log))


def test_neither_noise_nor_a_task_with_no_speeds_calls_for_the_critic(bat):
    noise = np.random.default_rng(0).normal(size=400)
    assert not contacts._is_unexplained(Prediction(0.7, 1, noise.tolist(), []))
    assert contacts._is_unexplained(Prediction(0.7, 1, noise.cumsum().tolist(), []))
    log = {"bat": noise.cumsum(), "ball": noise[::-1].cumsum(), "speed": noise**2, "u": 0 * noise}
    assert "speeds" in contacts.obstacle(bat, rigloop.read_logs(bat, log))
