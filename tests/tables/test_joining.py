"""Signals at rates of their own become ticks. Here a reading is the time at which it was taken."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rigloop
from helpers import task_of
from rigloop_trainer.data.readers import frames
from rigloop_trainer.data.recording import Recording
from rigloop_trainer.data.sources import recordings_of
from rigloop_trainer.data.tables.joining import on_common_rows
from rigloop_trainer.data.tables.samples import Samples
from rigloop_trainer.data.tables.timing import cadence_of

BEAT = np.arange(200) * 0.1
SWITCHES = np.random.default_rng(0).choice([-1.0, 1.0], 200)


def sparse(**signals):
    """Return a table with a row for each sample. A signal is its times, or times and values."""
    pairs = {k: v if isinstance(v, tuple) else (v, v) for k, v in signals.items()}
    parts = [pl.DataFrame({"t": times, name: values}) for name, (times, values) in pairs.items()]
    return pl.concat(parts, how="diagonal").sort("t", maintain_order=True)


def ticks(table, **changes):
    names = [name for name in table.columns if name not in ("t", "u", "run")]
    task = task_of({name: {} for name in names}, **{"episode": {"time_column": "t"}} | changes)
    return Recording.joined(list(next(recordings_of(task, [table]))))


def jittered(times, size, seed=0):
    return times + np.random.default_rng(seed).uniform(0, size, len(times))


@pytest.mark.parametrize(("late", "shift"), [(-0.03, 0), (0.001, 0), (0.04, 0), (0.06, 1)])
def test_a_tick_has_the_command_in_force_for_most_of_it(late, shift):
    found = ticks(sparse(x=BEAT, u=(jittered(BEAT + late, 0.005), SWITCHES)))
    assert found.rows[0].tolist() == BEAT.tolist()
    assert found.commands[0, 1:].tolist() == SWITCHES[1 - shift : 200 - shift].tolist()
    assert found.starts.sum() == 1


@pytest.mark.parametrize("step", [0.01, 0.033, 0.07])
def test_a_faster_reading_is_the_last_before_its_tick(step):
    fast, beat = jittered(np.arange(0, 20.1, step), 0.004), jittered(BEAT + 0.01, 0.01, 1)
    expected = [fast[fast <= tick].max() for tick in beat]
    paced_by_readings = ticks(sparse(x=fast, y=beat, u=(beat + 0.001, SWITCHES)))
    paced_by_commands = ticks(sparse(x=fast, u=(beat, SWITCHES)))
    for found in paced_by_readings, paced_by_commands:
        assert found.rows[0].tolist() == expected
        assert found.commands[0].tolist() == SWITCHES.tolist()


def test_commands_sent_only_as_they_change_set_the_phase_of_the_ticks():
    changes = np.flatnonzero(np.diff(SWITCHES, prepend=0))
    found = ticks(sparse(x=np.arange(2000) * 0.01, u=(BEAT[changes] + 0.045, SWITCHES[changes])))
    np.testing.assert_allclose(found.rows[0, :200], BEAT + 0.04)
    assert found.commands[0, :200].tolist() == SWITCHES.tolist()


def test_readings_of_one_rate_stay_together_whichever_comes_first():
    x, y = jittered(BEAT, 0.01), jittered(BEAT, 0.01, 1)
    found = ticks(sparse(x=x, y=y, u=(BEAT + 0.012, SWITCHES)))
    assert found.rows.tolist() == [x.tolist(), y.tolist()]


def test_what_has_stopped_coming_is_not_held_for_ever():
    slow, kept = BEAT[:100:5], np.r_[0:50, 52:200]
    found = ticks(sparse(x=BEAT[kept], y=slow, u=(BEAT[:150] + 0.001, SWITCHES[:150])))
    x, y = found.rows
    assert x[found.starts].tolist() == [0, BEAT[52]]
    assert y[:7].tolist() == [0, 0, 0, 0, 0, 0.5, 0.5]
    assert x[np.isfinite(y)].max() == pytest.approx(9.5 + 0.7)
    assert x[np.isfinite(found.commands[0])].max() == pytest.approx(14.9 + 0.9, abs=0.11)
    assert 'column "y" only every 0.5 s' in found.notes[0]


def test_a_clock_that_starts_again_begins_an_episode():
    runs = [
        sparse(x=BEAT[:30], y=BEAT[:30], u=(BEAT[:30] - 0.001, s * SWITCHES[:30])) for s in (1, -1)
    ]
    found = ticks(pl.concat(runs))
    assert np.flatnonzero(found.starts).tolist() == [0, 30]
    assert found.commands[0].tolist() == [*SWITCHES[:30], *-SWITCHES[:30]]


def test_readings_that_came_in_bursts_are_put_back_at_their_times():
    true = np.arange(600) * 0.02
    came = np.ceil(true / 0.066) * 0.066 + np.arange(600) * 1e-7
    commands = np.tile(SWITCHES, 3)
    found = ticks(sparse(x=(came, true), u=(true + 0.008, commands)), period=0.02)
    assert found.rows[0].tolist() == true.tolist()
    assert found.starts[:590].sum() == 1  # No later burst shows when the last one was taken.
    assert found.commands[0, :590].tolist() == commands[:590].tolist()


@settings(max_examples=12)
@given(st.integers(0, 999), st.sampled_from([0.013, 0.1]), st.sampled_from([0.03, 0.1, 0.3]))
def test_where_sparse_rows_are_cut_changes_nothing(seed, reading_step, command_step):
    sent = jittered(np.arange(0, 12, command_step), 0.002, seed)
    commands = np.resize(SWITCHES, len(sent))
    table = sparse(
        x=jittered(np.arange(0, 12, reading_step), 0.005, seed), y=BEAT[:120], u=(sent, commands)
    )
    whole = ticks(table)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(frames, "BLOCK_ROWS", 60 + seed % 50)
        cut = ticks(table)
    for name in "rows", "commands", "starts":
        np.testing.assert_array_equal(getattr(cut, name), getattr(whole, name))


@given(st.lists(st.tuples(st.integers(1, 9), st.integers(-1, 1)), min_size=1, max_size=30))
def test_the_command_in_force_against_a_count_of_milliseconds(holds):
    lengths, values = np.array(holds).T
    each_ms = np.append(np.repeat(values, lengths), [values[-1]] * 10)
    intervals = each_ms[: len(each_ms) // 10 * 10].reshape(-1, 10)
    expected = [next((v for v in row if (row == v).sum() > 5), row.mean()) for row in intervals]
    samples = Samples.among((lengths.cumsum() - lengths) / 1000, values.astype(float))
    edges = np.arange(len(intervals) + 1) / 100
    np.testing.assert_allclose(samples.in_force(edges[:-1], edges[1:], np.inf), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("step", "wait"), [(0.02, 0.033), (0.01, 1 / 64), (0.001, 0.016), (0.02, 1)]
)
def test_bursts_and_coarse_clocks_give_the_true_period(step, wait):
    rows = np.arange(3000)
    came = np.ceil(rows * step / wait) * wait
    came = came if wait == 1 else jittered(came, wait / 20)
    assert cadence_of(came).step == pytest.approx(step, rel=0.02)
    came[2000:] += 5
    table = pl.DataFrame({"t": came, "x": rows, "u": np.resize(SWITCHES, 3000)})
    assert np.flatnonzero(ticks(table, period=step).starts).tolist() == [0, 2000]


def test_pauses_between_episodes_or_for_a_memory_card_are_not_bursts():
    for step, rows, pause in (0.05, 20, 3), (0.001, 512, 0.05):
        times = np.arange(4000) * step + np.arange(4000) // rows * pause
        assert cadence_of(times) == (pytest.approx(step), 0)


def test_rows_that_are_in_truth_uneven_are_not_bursts():
    assert not cadence_of(np.random.default_rng(0).exponential(0.02, 600).cumsum()).wait


def test_rows_that_are_now_and_then_written_twice_are_not_bursts():
    rows = np.repeat(np.arange(200), 1 + (np.arange(200) % 5 == 0))
    table = pl.DataFrame({"t": BEAT[rows], "x": rows, "u": SWITCHES[rows]})
    data = rigloop.read_logs(task_of({"x": {}}, episode={"time_column": "t"}), table)
    assert (data.next_states - data.states).ravel().tolist() == [1] * 199


def test_files_at_other_rates_share_the_unit_of_their_clock(tmp_path):
    pl.DataFrame({"stamp": np.arange(2000) * 10**4, "x": np.arange(2000)}).write_csv(
        tmp_path / "a.csv"
    )
    pl.DataFrame({"stamp": np.arange(200) * 10**5, "u": SWITCHES}).write_csv(tmp_path / "b.csv")
    data = rigloop.read_logs(task_of({"x": {}}), tmp_path)
    assert data.states.ravel().tolist() == list(range(0, 1990, 10))


@pytest.mark.parametrize("start", [0, 0.3, 0.99, 86_396])
@pytest.mark.parametrize("rate", [2, 10, 50])
def test_a_short_log_on_a_clock_of_whole_seconds(start, rate):
    times = np.floor(start + np.arange(400) / rate) % 86_400  # It may pass midnight.
    assert cadence_of(times).step == pytest.approx(1 / rate)


def test_a_survey_sees_full_rows():
    table = sparse(x=BEAT, y=np.arange(2000) * 0.01, u=(BEAT + 0.001, SWITCHES))
    times, columns = on_common_rows(table["t"].to_numpy(), dict(enumerate(table.to_numpy().T)))
    np.testing.assert_allclose([times, columns[1], columns[2]], [BEAT] * 3)
    assert columns[3].tolist() == SWITCHES.tolist()


@pytest.mark.parametrize(
    ("table", "changes", "message"),
    [
        (sparse(x=BEAT, u=BEAT + 0.01), {"episode": {}}, "empty cell.*time_column"),
        (sparse(x=BEAT, u=BEAT + 0.01), {"period": 0.02}, 'column "x" every 0.1 s'),
        (sparse(x=BEAT, u=(BEAT, BEAT * np.nan)), {}, 'no number in column "u"'),
        (
            pl.DataFrame({"t": [0.0, *BEAT[:9]], "x": BEAT[:10], "u": [-1] + [1] * 9}),
            {},
            "only on row 1, which shares its time",
        ),
    ],
)
def test_what_cannot_become_ticks_is_refused(table, changes, message):
    with pytest.raises(rigloop.InputError, match=message):
        ticks(table, **changes)


def topic_files(folder, names, start=0):
    """As `rostopic echo -p` writes them, with one heading for every topic."""
    folder.mkdir()
    for name, late, values in zip(names, (0, 10**6), (BEAT + start, SWITCHES), strict=True):
        times = 17 * 10**17 + (np.arange(200) + 10 * start) * 10**8 + late
        pl.DataFrame({"%time": times, "field.data": values}).write_csv(folder / f"{name}.csv")
    return [folder / f"{name}.csv" for name in reversed(names)]


def test_files_of_one_topic_are_joined_folder_by_folder(tmp_path):
    task = task_of({"x": {"column": "field.data"}}, action={"column": "field.data", "name": "u"})
    files = topic_files(tmp_path / "a", ["x", "cmd"]) + topic_files(tmp_path / "b", ["x", "u"], 50)
    data = rigloop.read_logs(task, files)
    assert data.states.ravel().tolist() == [*BEAT[:-1], *BEAT[:-1] + 50]
    assert data.actions.tolist() == 2 * (SWITCHES[:-1] > 0).tolist()

    files = topic_files(tmp_path / "c", ["encoder", "motor"])
    with pytest.raises(rigloop.InputError, match=r'Say which holds "x", as in column = "motor/'):
        rigloop.read_logs(task, files)
    named = {"state.x.column": "encoder/field.data", "action.column": "motor/field.data"}
    assert rigloop.read_logs(task_of(base=task, **named), files).states[:, 0].tolist() == [
        *BEAT[:-1]
    ]
