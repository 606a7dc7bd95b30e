"""Transitions belong to a task: its kind of command, its reward and its endings."""

import numpy as np
import pytest

import rigloop
from helpers import task_of
from rigloop_trainer.data.checks.checking import check_data
from rigloop_trainer.data.rereading import for_task
from rigloop_trainer.data.transitions import FIELDS

BOX = {"action.values": None, "action.range": [-1, 1], "episode.reward": None}


def lag(rows=300):
    """Return the log of a first-order lag, some of whose commands are beyond ±1."""
    u, x = np.random.default_rng(0).uniform(-1.5, 1.5, rows), np.zeros(rows)
    for row in range(1, rows):
        x[row] = 0.9 * x[row - 1] + 0.1 * u[row - 1]
    return {"x": x, "u": u}


def test_a_range_takes_commands_as_logged_and_needs_no_reward():
    task, log = task_of({"x": {}}, **BOX), lag()
    data = rigloop.read_logs(task, log)
    np.testing.assert_array_equal(data.actions, log["u"][:-1, None])
    assert not check_data(task, data)


@pytest.mark.parametrize("commands", [[0.5, -1.0], [1, 0], [[1], [0]]])
def test_arrays_give_a_range_its_commands(commands):
    task = task_of({"x": {}}, **BOX)
    data = for_task(task, rigloop.Transitions([0, 1], commands, [0, 0], [1, 2], [False] * 2))
    data.check_against(task)
    np.testing.assert_array_equal(data.commands(task), np.reshape(commands, (2, 1)))


@pytest.mark.parametrize(
    "changes",
    [
        {"action.values": [1, -1]},
        {"episode.reward": "-x ** 2"},
        {"episode.fails_when": "x > 0.3"},
        {"state.rate": {"rate_of": "x"}},
        BOX,
    ],
)
def test_data_of_another_task_is_made_again_or_refused(changes):
    old = task_of({"x": {}})
    new, data = task_of(base=old, **changes), rigloop.read_logs(old, lag())
    again, right = for_task(new, data), rigloop.read_logs(new, lag())
    for name in FIELDS:
        np.testing.assert_array_equal(getattr(again, name), getattr(right, name))
    with pytest.raises(rigloop.InputError, match="with this task"):
        for_task(new, data[:100])
    with pytest.raises(rigloop.InputError, match="with one task"):
        rigloop.Transitions.joined([data, right])
    data.rewards[3] = 7
    with pytest.raises(rigloop.InputError, match="with this task"):
        for_task(new, data)


def test_rows_in_another_unit_are_refused_and_another_discount_changes_nothing():
    old = task_of({"x": {}})
    data = rigloop.read_logs(old, lag())
    assert for_task(task_of(base=old, discount=0.5), data) is data
    with pytest.raises(rigloop.InputError, match="another set of readings"):
        for_task(task_of({"x": {"unit": "mm"}}), data)


def test_training_follows_the_order_of_values_in_the_task_that_it_is_given():
    old = task_of(
        {"x": {}}, episode={"reward": "-x ** 2"}, basis={"kind": "polynomial", "degree": 2}
    )
    new = task_of(base=old, **{"action.values": [1, -1]})
    policy = rigloop.train(new, rigloop.read_logs(old, lag()), "lspi")
    assert (policy.act([0.5]), policy.act([-0.5])) == (-1, 1)
