import copy
import json
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest

import rigloop
from helpers import task_of
from rigloop.tasks import changed
from rigloop_controller.exploration import GREEDY
from rigloop_controller.node.agent import PolicyAgent
from rigloop_protocol.wire.messages import State
from rigloop_protocol.wire.reasons import Reason


def test_act_takes_the_best_action_and_ties_go_to_the_first(pendulum, pendulum_policy):
    states = np.random.default_rng(0).uniform(-1.5, 1.5, (200, 2))
    best = np.array([-50, 0, 50])[pendulum_policy.q_values(states).argmax(axis=1)]
    assert [pendulum_policy.act(state) for state in states] == best.tolist()
    assert rigloop.Policy(pendulum, np.zeros((3, 10))).act([0.1, 0.2]) == -50


def test_a_command_of_several_parts_is_a_tuple(bicycle_policy):
    assert bicycle_policy.act([0, 0, 0.01, 0, 0, 1.5]) in bicycle_policy.task.action.commands


@pytest.mark.parametrize("reading", [[math.nan, 0], [0.3, math.inf], [0, -9.9e37], [1.6, 0]])
def test_a_bad_or_failed_reading_gives_the_safe_command(pendulum_policy, reading):
    policy = rigloop.Policy(
        changed(pendulum_policy.task, {"action.safe": 1}), pendulum_policy.weights
    )
    assert policy.act(reading) == 1


@pytest.mark.parametrize("reading", [[0.1], [0.1, 0.2, 0.3], 0.1, ["a", "b"]])
def test_a_reading_of_the_wrong_shape_is_refused(pendulum_policy, reading):
    with pytest.raises(rigloop.InputError, match="angle, angle_rate"):
        pendulum_policy.act(reading)


def following(fails_when=None):
    """Return a policy that commands the sign of x's rate, on a rig with an extra signal."""
    task = task_of(
        {"x": {}, "rate": {"rate_of": "x"}},
        extra={"heat": {}, "warming": {"rate_of": "heat"}, "old": {"past": "x"}},
        basis={"kind": "terms", "terms": ["rate"]},
        episode={"fails_when": fails_when},
    )
    return rigloop.Policy(task, [[-1], [1]])


@pytest.mark.parametrize("limit", ["heat > 9", "not warming < 9"])
def test_act_is_given_the_extra_signal_of_a_limit_or_refuses(limit):
    policy = following(f"x > 3 or {limit}")
    assert [policy.act(row) for row in ([1, 0], [2, 0], [4, 0], [1, 10])] == [-1, 1, 0, 0]
    with pytest.raises(rigloop.InputError, match=r"needs heat, from \[extra\]"):
        policy.act([1])


def test_act_reads_labelled_numbers_by_name(pendulum_policy):
    named = {"angle_rate": -0.1, "angle": 0.6, "time": 3.0}
    assert pendulum_policy.act([0.6, -0.1]) == 50 != pendulum_policy.act([-0.1, -0.6])
    row = {name: [value] for name, value in named.items()}
    for reading in (named, pd.Series(named), pd.DataFrame(row), pl.DataFrame(row)):
        assert pendulum_policy.act(reading) == 50
    assert pendulum_policy.act(pd.DataFrame([[0.6, -0.1]])) == 50
    assert pendulum_policy.act(pd.DataFrame([[math.nan, math.nan]])) == 0
    for reading in ({"angle": 0.6}, pd.DataFrame([named, named]), {0.6, -0.1}, "12", b"12"):
        with pytest.raises(rigloop.InputError, match="angle, angle_rate"):
            pendulum_policy.act(reading)


def test_threads_that_share_a_policy_get_their_own_commands(pendulum_policy):
    def commands(angle):
        return {pendulum_policy.act([angle, 0]) for _ in range(20_000)}

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(commands, [-0.6, 0.6])) == [{-50}, {50}]


def test_a_second_thread_cannot_join_an_episode_that_has_a_history():
    policy = following()
    policy.act([1])
    with ThreadPoolExecutor(1) as pool:
        assert "another thread" in str(pool.submit(policy.act, [2]).exception())
        assert pool.submit(copy.copy(policy).act, [2]).result() == -1
    assert policy.act([2]) == 1


@pytest.mark.parametrize(
    ("fails_when", "x", "heat", "reason"),
    [
        ("heat > 9", 1, 1, Reason.NONE),
        ("heat > 9", 1, 10, Reason.FAILURE_CONDITION),
        ("heat > 9", 1, math.nan, Reason.BAD_READING),
        ("heat > 9", 1, -3e38, Reason.BAD_READING),
        ("x > 9", 1, math.nan, Reason.NONE),
        (None, 3e38, 1, Reason.BAD_READING),
    ],
)
def test_a_node_does_not_drive_blind_to_a_limit(fails_when, x, heat, reason):
    policy = following(fails_when)
    agent = PolicyAgent(policy.task, policy, GREEDY, seed=0)
    state = State("", 0, 0, 0, (x,), (heat,), (0,), 0, 0)
    assert agent.decide(state, False) == (reason, 0 if reason else -1)


def test_a_copy_starts_an_episode_of_its_own():
    policy = following()
    policy.act([5])
    assert copy.deepcopy(policy).act([4]) == -1


@pytest.mark.parametrize("name", ["task", "weights"])
def test_what_act_has_compiled_cannot_be_replaced(name):
    policy = following()
    with pytest.raises(AttributeError, match="Make a new"):
        setattr(policy, name, getattr(policy, name))


def test_a_policy_file_is_whole(bicycle_policy, tmp_path):
    bicycle_policy.save(tmp_path / "policy.json")
    loaded = rigloop.load_policy(tmp_path / "policy.json")
    assert (loaded.task, loaded.report) == (bicycle_policy.task, bicycle_policy.report)
    np.testing.assert_array_equal(loaded.weights, bicycle_policy.weights)
    assert [path.name for path in tmp_path.iterdir()] == ["policy.json"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kind": "other"}, "not a policy"),
        ({"law": {"kind": "greedy", "weights": [[1, 2]]}}, "3 rows"),
        ({"law": {"kind": "greedy", "weights": [[None] * 10] * 3}}, "weights"),
        ({"law": {"kind": "fuzzy"}}, 'no law "fuzzy"'),
    ],
)
def test_a_wrong_policy_file_is_refused(pendulum_policy_file, tmp_path, change, message):
    path = tmp_path / "wrong.json"
    path.write_text(json.dumps(json.loads(pendulum_policy_file.read_text()) | change))
    with pytest.raises(rigloop.InputError, match=rf"wrong\.json.*{message}"):
        rigloop.load_policy(path)


def test_polynomial_terms_come_in_their_documented_order(pendulum):
    task = changed(pendulum, {"basis": {"kind": "polynomial", "degree": 2}})
    policy = rigloop.Policy(task, np.tile(10.0 ** np.arange(5, -1, -1), (3, 1)))
    assert policy.q_values([[2, 3]])[0, 0] == 123469


def test_epsilon_sets_the_share_of_random_commands(pendulum, pendulum_policy):
    data = rigloop.collect(pendulum, episodes=1000, policy=pendulum_policy, epsilon=0.3)
    greedy = pendulum_policy.q_values(data.states).argmax(axis=1)
    assert np.mean(data.actions != greedy) == pytest.approx(0.3 * 2 / 3, abs=0.006)


def test_random_commands_are_even_and_can_be_held(bicycle):
    data = rigloop.collect(bicycle, episodes=500)
    np.testing.assert_allclose(np.bincount(data.actions) / len(data), 0.2, atol=0.015)
    assert not data.terminated.any()  # Running out of time is not an ending.
    held = rigloop.collect(bicycle, episodes=500, hold=3).actions.reshape(500, 20)
    assert np.mean(np.diff(held) != 0) == pytest.approx(0.8 / 2, abs=0.03)
