"""Each law against its equation, worked in NumPy."""

import math

import numpy as np
import pytest

import rigloop
from laws import LOOP, OBSERVER, example_law, example_policy
from rigloop_controller.exploration import GREEDY
from rigloop_controller.law import law_from
from rigloop_controller.node.agent import PolicyAgent
from rigloop_protocol.common.arrays import wrapped
from rigloop_protocol.common.catalogue import names_in
from rigloop_protocol.wire.messages import State

KINDS = names_in("rigloop_controller.laws")
READINGS = np.random.default_rng(0).uniform([-1.5, -4], [1.5, 4], (60, 2))
LOW, HIGH = np.array([[-2, 0], [2, 10]])


def commands_of(policy, readings=READINGS):
    return np.array([policy.act(reading) for reading in readings])


def embedded(x, angle):
    return np.array([(x - 0.2) / 0.5, math.sin(angle - 3), 1 - math.cos(angle - 3)])


def over_the_range(unit):
    return np.clip((LOW + HIGH) / 2 + (HIGH - LOW) / 2 * unit, LOW, HIGH)


def network(reading):
    h = embedded(*reading)
    for layer in map(np.array, example_law("network")["layers"]):
        x = layer @ np.append(h, 1)
        h = x / np.sqrt(1 + x**2)
    return over_the_range(np.tanh(x))


def linear(readings, accepted=lambda command, reading: command):
    A, B, L, S = (np.array(OBSERVER[name]) for name in "ABLS")
    gain, rest = np.array(example_law("linear")["gain"]), np.array([0.5, 3])
    state = last = None
    sent = [-rest, -rest]  # The safe command, which holds nothing, came before.
    for reading in readings:
        y = np.array([(reading[0] - 0.2) / 0.5, wrapped(reading[1] - 3)])
        prior = S @ y if state is None else A @ state + B @ sent[-2]
        if last is not None and abs(y[1] - last[1]) > math.pi:
            prior[1] += math.copysign(math.tau, y[1] - last[1])
        last = y
        state = prior + L @ [y[0] - prior[0], wrapped(y[1] - prior[1])]
        command = np.clip(rest - gain @ np.hstack([state, sent[-1], sent[-2]]), LOW, HIGH)
        sent.append((command := accepted(command, reading)) - rest)
        yield command


def test_linear_feedback_with_an_observer():
    np.testing.assert_allclose(commands_of(example_policy("linear")), list(linear(READINGS)))


def test_polynomial_feedback():
    gain = np.array(example_law("polynomial")["gain"])
    terms = [[1, a, b, a * a * c] for a, b, c in (embedded(*reading) for reading in READINGS)]
    np.testing.assert_allclose(
        commands_of(example_policy("polynomial")), over_the_range(terms @ gain.T)
    )


def test_a_network():
    np.testing.assert_allclose(commands_of(example_policy("network")), list(map(network, READINGS)))


def test_a_switch_keeps_its_observer_up_to_date_while_the_other_law_drives():
    def near(reading):
        return math.hypot((reading[0] - 0.2) / 0.5, wrapped(reading[1] - 3)) < 3

    assert 10 < sum(map(near, READINGS)) < 50
    wanted = linear(READINGS, lambda command, at: command if near(at) else network(at))
    np.testing.assert_allclose(commands_of(example_policy("switch")), list(wanted))


def test_an_observer_starts_afresh_after_a_bad_reading():
    commands = commands_of(example_policy("linear"), [[1, 1], [math.nan, 0], *READINGS])
    assert commands[1].tolist() == [0, 0]
    np.testing.assert_allclose(commands[2:], list(linear(READINGS)))


def test_among_values_a_law_takes_the_nearest_one_that_is_allowed():
    values = np.array([[-2, 0], [0, 4], [2, 10], [-1, 9]])
    wanted = np.array(list(map(network, READINGS)))
    distances = np.sum(((wanted[:, None] - values) / (HIGH - LOW)) ** 2, axis=2)
    distances[READINGS[:, 0] <= 0, 1] = np.inf
    allowed = ["1", "x > 0", "1", "1"]
    policy = example_policy("network", range=None, values=values.tolist(), allowed_when=allowed)
    assert len(set(distances.argmin(axis=1))) > 1
    np.testing.assert_array_equal(commands_of(policy), values[distances.argmin(axis=1)])


def test_a_command_changes_no_faster_than_max_rate_but_the_safe_one_comes_at_once():
    commands = commands_of(example_policy("network", max_rate=[1, 5]), [*READINGS, [math.nan, 0]])
    assert np.abs(np.diff(commands[:-1], axis=0)).max(axis=0) == pytest.approx([0.1, 0.5])
    assert commands[-2, 1] > 0.5
    assert commands[-1].tolist() == [0, 0]


@pytest.mark.parametrize("kind", KINDS)
def test_the_file_the_node_and_python_give_the_same_commands(kind, tmp_path):
    policy = example_policy(kind)
    policy.save(tmp_path / "policy.json")
    loaded = rigloop.load_policy(tmp_path / "policy.json")
    assert loaded.law == policy.law
    agent, last = PolicyAgent(loaded.task, loaded, GREEDY, seed=0), (0, 0)
    for tick, reading in enumerate(READINGS):
        aim = (tick**2 / 2000,) * len(policy.task.reference)
        state = State("", 0, tick, 0, tuple(reading), (), last, 0, 0, aim)
        last = agent.decide(state, tick > 0)[1:]
        assert last == policy.act(reading, aim or None)


@pytest.mark.parametrize("kind", KINDS)
def test_parameters_go_out_and_back_in_one_order(kind):
    law = law_from(example_law(kind))
    numbers = np.arange(len(law.parameters()), dtype=float).tolist()
    assert law.with_parameters(numbers).parameters() == numbers
    assert law.with_parameters(law.parameters()).parameters() == law.parameters()


@pytest.mark.parametrize(
    ("kind", "change", "message"),
    [
        ("linear", {"gain": [[1, 2]]}, "gain must be 2 rows of 7"),
        ("tracking", {"dead_zones": [{"part": 2, "size": 1, "width": 1}]}, "a part that it lacks"),
        ("scheduled", {"knots": [1, 1]}, "rising knots"),
        ("pid", {"loops": [LOOP | {"reference": "x"}]}, "a reference that tracks"),
        ("linear", {"observer": OBSERVER | {"L": [[1]]}}, "observer.L"),
        ("network", {"signals": {"y": {}}}, '"y", which is not in the state'),
        ("network", {"layers": [[[1, 2]]]}, "layer 1"),
        ("polynomial", {"monomials": [[], [0], [1], [3]]}, "monomials"),
        ("switch", {"inside": example_law("switch")}, "another switch"),
    ],
)
def test_a_law_that_does_not_fit_its_task_is_refused(kind, change, message):
    with pytest.raises(rigloop.InputError, match=message):
        rigloop.Policy(example_policy(kind).task, law_from(example_law(kind) | change))


def test_only_a_greedy_law_has_q_values():
    with pytest.raises(rigloop.InputError, match=r"linear.*policy\.law"):
        example_policy("linear").q_values([[0, 0]])
