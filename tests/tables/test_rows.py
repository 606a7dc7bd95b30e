"""From rows to transitions, as the task says."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rigloop
from helpers import task_of
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.graph import inputs
from rigloop_protocol.program.runner import Runner
from rigloop_protocol.task.observation import LiveHistory, observe
from rigloop_trainer.data import conversion, streaming
from rigloop_trainer.data.readers import frames

EXAMPLE = """
name = "cart-pole"
period = 0.02
discount = 0.99

[state]
x          = { column = "cart_pos", unit = "mm" }
x_rate     = { column = "cart_vel", unit = "mm/s" }
angle      = { column = "pole", unit = "deg", wrap = true }
angle_rate = { rate_of = "angle" }

[action]
column = "force"
values = [-10, 10]
safe = 0

[episode]
time_column = "t"
column = "trial"
fails_when = "abs(angle) > 0.21 or abs(x) > 2.4"
reward = "1 - (angle / 0.21) ** 2"
max_steps = 500
"""


def pairs(task, **columns):
    """Return each transition's first signal, before and after."""
    data = rigloop.read_logs(task, {"u": np.ones(len(columns["x"]))} | columns)
    (source,) = data.sources
    assert source.rows == len(columns["x"]) == len(data) + sum(source.unused.values())
    return list(zip(data.states[:, 0], data.next_states[:, 0], strict=True))


def test_a_cart_pole_worked_by_hand(tmp_path):
    (tmp_path / "task.toml").write_text(EXAMPLE)
    (tmp_path / "log.csv").write_text(
        "t,trial,cart_pos,cart_vel,pole,force\n"
        "0.00,1,0,0,359,10\n0.02,1,100,500,1,-10\n0.04,1,200,500,4,9\n0.06,1,300,0,13,10\n"
    )
    data = rigloop.read_logs(rigloop.load_task(tmp_path / "task.toml"), tmp_path / "log.csv")
    degree = math.pi / 180
    expected = [[0.1, 0.5, degree, 100 * degree], [0.2, 0.5, 4 * degree, 150 * degree]]
    np.testing.assert_allclose(data.states, expected)
    np.testing.assert_allclose(data.rewards, [1 - (n * degree / 0.21) ** 2 for n in (4, 13)])
    assert data.actions.tolist() == [0, 1]
    assert data.terminated.tolist() == [False, True]
    assert data.sources[0].unused == {conversion.LAST: 1, conversion.NO_HISTORY: 1}


def test_counts_and_expressions_of_columns():
    state = {"x": {"scale": 0.5, "offset": -1}, "a": {"expression": "atan2(sine, column_3)"}}
    columns = {"x": [4, 6], "Sine (V)": [1, 0], "c": [0, -1], "u": [True, False]}
    data = rigloop.read_logs(task_of(state), columns)
    np.testing.assert_allclose([*data.states, *data.next_states], [[1, math.pi / 2], [2, math.pi]])


def test_episodes_are_cut_at_gaps_and_restarts_but_not_by_jitter():
    task = task_of({"x": {}}, episode={"time_column": "t"})
    times = [0, 0.12, 0.19, 0.3, 0.5, 0.6, 0, 0.1]
    assert pairs(task, x=range(8), t=times) == [(0, 1), (1, 2), (2, 3), (4, 5), (6, 7)]


@pytest.mark.parametrize("step", [0.05, 0.13])
def test_a_change_of_rate_is_not_taken_for_jitter(step):
    task, jitter = task_of({"x": {}}, episode={"time_column": "t"}), np.arange(4000) % 3 * 0.02
    steps = np.full(4000, 0.1)
    assert len(pairs(task, x=range(4000), t=steps.cumsum() + jitter)) == 3999
    steps[3400:] = step
    with pytest.raises(rigloop.InputError, match=r'column "t" .* changes its rate'):
        pairs(task, x=range(4000), t=steps.cumsum())


def test_rows_that_waited_in_a_buffer_are_no_change_of_rate():
    times = np.maximum(np.arange(4000) * 0.1, 10 + np.arange(4000) * 1e-4)
    assert len(pairs(task_of({"x": {}}, episode={"time_column": "t"}), x=times, t=times)) == 3999


@pytest.mark.parametrize(("column", "unit"), [("pole_deg", "deg"), ("Speed_mm_s", "mm/s")])
def test_a_unit_at_the_end_of_a_heading_must_be_the_tasks(column, unit):
    columns = {column: [0, 1], "u": [1, 1]}
    with pytest.raises(rigloop.InputError, match=f'Set its unit to "{unit}"'):
        rigloop.read_logs(task_of({"x": {"column": column}}), columns)
    for state in {"x": {"column": column, "unit": unit}}, {column: {}}:
        assert len(rigloop.read_logs(task_of(state), columns)) == 1


def test_episodes_are_cut_at_labels_and_marks():
    labelled = task_of({"x": {}}, episode={"column": "run"})
    assert pairs(labelled, x=range(5), run=["a", "", "b", "", "b"]) == [(0, 1), (2, 3), (3, 4)]
    marked = task_of({"x": {}}, table={"starts_when": "reset == 1"})
    assert pairs(marked, x=range(5), reset=[1, 0, 1, 0, 0]) == [(0, 1), (2, 3), (3, 4)]


def test_no_rate_is_taken_across_a_failure_and_the_reset_after_it():
    task = task_of({"x": {}, "v": {"rate_of": "x"}}, episode={"fails_when": "x > 5"})
    assert pairs(task, x=[0, 1, 9, 2, 3, 4]) == [(1, 9), (3, 4)]


def test_a_past_command_is_safe_at_a_clean_start_and_unknown_after_a_gap():
    task = task_of({"x": {}, "last": {"past": "u"}}, episode={"time_column": "t"})
    columns = {"x": range(7), "t": [0, 0.1, 0.2, 0.3, 0.9, 1, 1.1], "u": [1, -1, 1, 1, -1, 1, 1]}
    assert rigloop.read_logs(task, columns).states.tolist() == [[0, 0], [1, 1], [2, -1], [5, -1]]


def test_a_missing_reading_cannot_hide_a_failure():
    task = task_of({"x": {}}, extra={"heat": {}}, episode={"fails_when": "heat > pi"})
    assert pairs(task, x=range(4), heat=[0, 0, np.nan, 0]) == [(0, 1), (2, 3)]


def test_commands_stand_for_the_nearest_value_unless_they_are_far_or_safe():
    task = task_of({"x": {}}, action={"values": [-10, 10], "safe": 0})
    data = rigloop.read_logs(task, {"x": range(7), "u": [-14, -0.1, 0, 3, 16, -255, 0]})
    assert data.states.ravel().tolist() == [0, 1, 3]
    assert data.actions.tolist() == [0, 0, 1]
    assert data.sources[0].unused[conversion.FAR_COMMAND] == 3

    action = {"column": ["a", "b"], "values": [[0, 0], [2, 0], [0, 0.02]], "safe": [0, 0]}
    columns = {"x": range(4), "a": [1.9, 0.1, 2, 0], "b": [0, 0.019, 0.02, 0]}
    assert rigloop.read_logs(task_of({"x": {}}, action=action), columns).actions.tolist() == [1, 2]


SLOWER = task_of({"x": {}}, period=0.3, episode={"time_column": "t", "fails_when": "x > 99"})


def test_a_longer_period_takes_the_mean_command_and_keeps_the_failure():
    x = [0, 1, 2, 3, 100, 5, 6, 7, 8]
    columns = {"x": x, "t": np.arange(9) * 0.1, "u": [-1, 1, 0.9, -1, 1, 1, -1, -0.9, 1]}
    assert pairs(SLOWER, **columns) == [(0, 3), (3, 100), (5, 8)]
    data = rigloop.read_logs(SLOWER, columns)
    np.testing.assert_allclose(data.recordings[0].commands[0, [0, 1, 3]], [0.3, -1, -0.3])
    assert data.terminated.tolist() == [False, True, False]


def test_a_longer_period_falls_in_step_with_held_commands():
    held = [1, 1, -1, -1, -1, 1, 1, 1, -1]
    assert pairs(SLOWER, x=range(9), t=np.arange(9) * 0.1, u=held) == [(2, 5), (5, 8)]


DERIVED = st.fixed_dictionaries(
    {
        "x": st.fixed_dictionaries({"unit": st.sampled_from(["deg", "mm"]), "wrap": st.booleans()}),
        "v": st.fixed_dictionaries({"rate_of": st.just("x"), "window": st.integers(1, 3)}),
        "old": st.fixed_dictionaries(
            {"past": st.sampled_from(["x", "v", "u"]), "ticks": st.integers(1, 3)}
        ),
    }
)


@settings(max_examples=25)
@given(DERIVED, st.integers(0, 1000))
def test_training_observes_what_the_controller_would(state, seed):
    task = task_of(state, episode={"column": "run"})
    first, reading, last_command = inputs(3)
    signals = observe(task, LiveHistory(task, first, [reading], [last_command]))
    controller = Runner(compile_program([first, reading, last_command], [*signals.values()]))
    random = np.random.default_rng(seed)
    x, u, run = random.uniform(-900, 900, 45), random.choice([-1, 1], 45), np.arange(45) // 15
    live = [controller(n % 15 == 0, x[n], u[n - 1] * (n % 15 > 0)) for n in range(45)]

    data = rigloop.read_logs(task, {"x": x, "u": u, "run": run})
    rows = [live.index(tuple(state)) for state in data.states]
    assert data.next_states.tolist() == [list(live[row + 1]) for row in rows]
    needed = conversion.ticks_needed(task)
    assert set(rows) >= {n for n in range(45) if needed <= n % 15 < 14}


@settings(max_examples=25)
@given(DERIVED, st.integers(0, 1000), st.integers(5, 30), st.sampled_from([1, 3]))
def test_where_a_long_table_is_cut_changes_nothing(state, seed, block, stride):
    episode = {"time_column": "t", "fails_when": "x > 0.9 or v > 14"}
    task = task_of(state, period=0.1 * stride, episode=episode, table={"commands_late": seed < 300})
    random = np.random.default_rng(seed)
    steps = np.where((random.random(90) < 0.05) & (np.arange(90) > 5), 0.7, 0.1)
    columns = {"x": random.normal(0, 40, 90), "u": random.uniform(-1, 1, 90), "t": steps.cumsum()}
    whole = rigloop.read_logs(task, columns)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(frames, "BLOCK_ROWS", block)
        patch.setattr(streaming, "PIECE_NUMBERS", 1)
        cut = rigloop.read_logs(task, columns)
    assert cut.sources == whole.sources
    for name in ("states", "actions", "next_states", "terminated"):
        np.testing.assert_array_equal(getattr(cut, name), getattr(whole, name))
