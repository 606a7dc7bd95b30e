"""The chains, the mountain car and the queue, against exact values and independent versions."""

import numpy as np
import pytest

import rigloop
from rigloop.paper.chains import chain
from rigloop.paper.experiments.queue import FAR_SIGHTED, queue


def letters(choice):
    return "".join("LR"[action] for action in choice)


def test_the_chains_have_their_known_values_and_policies():
    four, twenty, fifty = map(chain, ["4 states", "20 states", "50 states, Gaussians"])
    expected = [[7.38, 8.38, 9.1, 8.1], [8.1, 9.1, 8.38, 7.38]]
    np.testing.assert_allclose(four.q_values(four.best_choice()).T, expected)
    assert letters(twenty.best_choice()) == "L" * 10 + "R" * 10
    values = twenty.values(twenty.best_choice())
    np.testing.assert_allclose(values[[0, 9]], [9.022624, 2.882027], atol=1e-6)
    values = fifty.values(fifty.best_choice())
    np.testing.assert_allclose(values[[0, 9, 24]], [1.533288, 4.800190, 0.710313], atol=1e-6)
    for tie in (0, 1):
        choice = [1] * 9 + [tie] + [0] * 15 + [1] * 15 + [tie] + [0] * 9
        assert fifty.wrong_states(np.array(choice)) == 0
    assert four.wrong_states(np.array([1, 1, 1, 1])) == 2


def test_the_queue_has_its_known_average_rewards():
    exact = queue()
    free, payment = exact.states.T
    best = exact.best_choice(FAR_SIGHTED)
    np.testing.assert_array_equal(best, (free > 0) & (payment > 2) | (free > 3) & (payment == 2))
    assert exact.average_reward(best) == pytest.approx(2.747642, abs=1e-6)
    assert exact.average_reward((free > 0) * 1) == pytest.approx(2.181413, abs=1e-6)


@pytest.mark.parametrize("discount", [0, 0.5, 0.9, 0.999])
def test_discounted_value_is_the_average_reward_over_one_minus_the_discount(discount):
    for exact in queue(), chain("20 states"):
        choice = np.arange(len(exact.states)) % 4 // 3
        value = exact.steady_state(choice) @ exact.values(choice, discount)
        assert value * (1 - discount) == pytest.approx(exact.average_reward(choice), abs=1e-11)


@pytest.mark.parametrize(("exact", "episodes"), [(queue, 20), (lambda: chain("20 states"), 30)])
def test_steps_are_drawn_with_the_listed_chances(exact, episodes):
    exact = exact()
    data = rigloop.collect(exact.task, episodes)
    here, there = (
        (states[:, None] == exact.states).all(axis=2).argmax(axis=1)
        for states in (data.states, data.next_states)
    )
    counts = np.zeros_like(exact.moves)
    np.add.at(counts, (here, data.actions, there), 1)
    expected = counts.sum(axis=2, keepdims=True) * exact.moves
    assert np.all(np.abs(counts - expected) <= 5 * np.sqrt(expected) + 2 * (expected > 0))
    np.testing.assert_allclose(data.rewards, exact.rewards[here, data.actions])


def test_a_full_queue_never_accepts():
    data = rigloop.collect(rigloop.load_task("queue"), 2)
    full = data.states[:, 0] == 0
    assert full.sum() > 100
    assert not data.actions[full].any()


def test_the_mountain_car_follows_the_book():
    data = rigloop.collect(rigloop.load_task("mountain-car"), 3000)
    x, v = data.states.T
    v = np.clip(v + 0.001 * (data.actions - 1) - 0.0025 * np.cos(3 * x), -0.07, 0.07)
    x = np.clip(x + v, -1.2, 0.5)
    assert (x == -1.2).any()
    np.testing.assert_allclose(data.next_states, np.c_[x, v * (x > -1.2)], atol=1e-14)
    np.testing.assert_array_equal(data.terminated, x == 0.5)
    assert data.terminated.any()
