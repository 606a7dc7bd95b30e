"""Twelve cases that have hurt the users of other batch learners."""

import numpy as np
import pytest

import rigloop
from helpers import task_of
from rigloop_trainer.data import spool, streaming
from rigloop_trainer.data.readers.text import stretches

LIMITED = task_of({"x": {}}, episode={"column": "run", "fails_when": "x > 8", "max_steps": 2})
QUADRATIC = {"kind": "polynomial", "degree": 2}


def read(x, run):
    return rigloop.read_logs(LIMITED, {"x": x, "run": run, "u": np.ones(len(x))})


def drifting(rows=600):
    """A plant that is pushed left or right, and should stay at 0."""
    random = np.random.default_rng(0)
    u, x = random.choice([-1.0, 1.0], rows), np.zeros(rows)
    for n in range(1, rows):
        x[n] = 0.9 * x[n - 1] + 0.3 * u[n - 1] + random.normal(0, 0.02)
    return {"x": x, "u": u}


def centring(state=None, **tables):
    tables = {"episode": {"reward": "-x ** 2"}, "basis": QUADRATIC} | tables
    return task_of(state or {"x": {}}, **tables)


def trained(task, columns):
    return rigloop.train(task, rigloop.read_logs(task, columns), "lspi")


def test_1_a_time_limit_is_no_failure_and_the_last_reading_is_kept():
    data = read([0, 1, 2, 5, 6], [1, 1, 1, 2, 2])
    assert data.next_states.ravel().tolist() == [1, 2, 6]
    assert not data.terminated.any()


def test_2_a_failure_on_the_last_tick_is_a_failure():
    assert read([0, 1, 9], [1, 1, 1]).terminated.tolist() == [False, True]


def test_3_two_failures_in_a_row():
    data = read([0, 9, 9, 1, 9], [1] * 5)
    assert data.states.ravel().tolist() == [0, 1]
    assert data.terminated.all()
    assert sum(data.sources[0].unused.values()) == 3


def test_4_commands_that_neither_start_at_0_nor_are_evenly_spaced():
    columns = drifting()
    columns["u"] = np.where(columns["u"] < 0, 3, 250)
    policy = trained(centring(action={"values": [250, 3], "safe": 3}), columns)
    assert [policy.act([1.0]), policy.act([-1.0])] == [3, 250]


def test_5_a_command_never_tried():
    with pytest.raises(rigloop.InputError, match="never tries the command 0,"):
        trained(centring(action={"values": [-1, 0, 1]}), drifting())


def test_6_one_nan_reading_or_reward():
    columns = drifting()
    columns["x"][100] = np.nan
    policy = trained(centring(), columns)
    assert policy.report.transitions == 597
    assert "2 rows were left out" in policy.report.notes[0]
    assert policy.act([1.0]) == -1

    data = rigloop.read_logs(centring(), drifting())
    data.rewards[7] = np.nan
    with pytest.raises(rigloop.InputError, match=r"rewards\[7\] is not finite"):
        rigloop.train(centring(), data)


def test_7_huge_values_and_columns_of_very_different_scale():
    columns = drifting() | {"y": np.random.default_rng(1).normal(size=600)}
    plain = trained(centring({"x": {}, "y": {}}), columns)
    state = {"x": {"scale": 1e30}, "y": {"scale": 1e-30}}
    scaled = trained(centring(state, episode={"reward": "-(x / 1e30) ** 2"}), columns)
    np.testing.assert_allclose(scaled.q_values([[5e29, 1e-30]]), plain.q_values([[0.5, 1]]))
    with pytest.raises(rigloop.InputError, match="overflow"):
        trained(centring({"x": {}, "y": {"scale": 1e100}}), columns)


def test_8_more_data_than_memory(tmp_path, monkeypatch):
    np.savetxt(tmp_path / "log", np.array([*drifting().values()]).T, header="x u")
    whole = trained(centring(), tmp_path / "log")
    monkeypatch.setattr(spool, "MEMORY_BYTES", 1000)
    monkeypatch.setattr(streaming, "PIECE_NUMBERS", 100)
    monkeypatch.setattr(stretches, "PIECE_CHARACTERS", 50)
    assert isinstance(rigloop.read_logs(centring(), tmp_path / "log"), spool.Spooled)
    np.testing.assert_allclose(trained(centring(), tmp_path / "log").weights, whole.weights)


def test_9_a_basis_for_another_state():
    with pytest.raises(rigloop.InputError, match='names "speed", which is not in the state'):
        rigloop.load_task("pendulum", {"basis.centres.speed": [0, 1]})
    three_wide = rigloop.Transitions(np.eye(3), [0, 1, 0], np.ones(3), np.eye(3), np.zeros(3))
    with pytest.raises(rigloop.InputError, match="the states have 3 columns"):
        rigloop.train(centring(), three_wide)


def test_10_a_hand_made_grid_that_does_not_fit_says_where(tmp_path):
    names = ["x", "x_rate", "angle", "angle_rate"]
    cart = task_of(
        {name: {} for name in names},
        episode={"reward": "1", "fails_when": "abs(angle) > 0.2"},
        plant={"kind": "gym", "id": "CartPole-v1"},
        basis={"kind": "gaussian", "centres": dict.fromkeys(names[1:], (-1, 0, 1))},
    )
    data = rigloop.collect(cart, 20)
    notes = " ".join(rigloop.train(cart, data, "lspi").report.notes)
    assert 'hardly tell the readings of "angle" apart' in notes
    assert "does not use x," in notes
    narrow = {"centres": dict.fromkeys(names, (-0.05, 0.05)), "width": 0.02}
    with pytest.raises(rigloop.InputError, match=r'beyond the reach.*"angle_rate"'):
        rigloop.train(task_of(base=cart, basis=narrow), data)


def test_11_repeated_and_constant_features():
    terms = {"kind": "terms", "terms": ["1", "x", "x", "2 * x", "3", "0", "x ** 2"]}
    repeated, plain = (trained(centring(basis=b), drifting()) for b in (terms, QUADRATIC))
    np.testing.assert_allclose(repeated.q_values([[0.5]]), plain.q_values([[0.5]]))
    assert "singular" in repeated.report.notes[-1]


def test_12_an_episodes_first_transition_is_kept():
    assert read([0, 1, 5, 6, 3, 4], [1, 1, 2, 2, 1, 1]).states.ravel().tolist() == [0, 5, 3]
