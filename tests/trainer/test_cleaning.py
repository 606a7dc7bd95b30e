"""One bad cell, or a reset that nobody marked, spoils nothing; and sound logs are left alone."""

import shutil

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rigloop
from helpers import task_of, write_log
from rigloop_protocol.task.file import builtin_tasks
from rigloop_trainer.data import cleaning
from rigloop_trainer.data.tables import recordings
from rigloop_trainer.data.transitions import FIELDS

BALL = task_of(
    {"x": {"unit": "mm"}, "v": {"rate_of": "x"}, "last": {"past": "u"}},
    extra={"earned": {}},
    episode={"reward": "earned", "fails_when": "abs(x) > 0.4", "column": "run"},
    basis={"kind": "polynomial", "degree": 2},
)
POLE = task_of(
    {"x": {}, "v": {}},
    episode={"reward": "1 - x ** 2 - 5 * failed", "fails_when": "abs(x) > 0.3"},
    basis={"kind": "polynomial", "degree": 2},
)


def ball_log():
    random, rows = np.random.default_rng(0), []
    for run in range(30):
        x, v = random.uniform(-0.2, 0.2), 0.0
        for _ in range(60):
            u = random.choice([-1, 1])
            rows.append((round(1000 * x), 1 - (x / 0.4) ** 2, u, run))
            if abs(x) > 0.4:
                break
            v += 0.05 * u - 0.01 * v
            x += 0.05 * v
    return dict(zip(("x", "earned", "u", "run"), np.array(rows).T.copy(), strict=True))


def pole_log(limit=25):
    """Return rows as a Gymnasium loop writes them, with no row for the reading that failed."""
    random, rows = np.random.default_rng(0), []
    for _ in range(30):
        x = v = 0.0
        for tick in range(1, limit + 1):
            u = random.choice([-1, 1])
            left, v = (x, v, u), v + 0.1 * (u + 2 * x)
            x += 0.1 * v
            rows.append((*left, bool(abs(x) > 0.3), tick == limit))
            if abs(x) > 0.3:
                break
    return pl.DataFrame(rows, ["x", "v", "u", "terminated", "truncated"], orient="row")


def notes_of(data):
    return [note for recording in data.recordings for note in recording.notes]


@pytest.mark.parametrize(
    ("column", "value"), [("x", 8190), ("x", -1e300), ("earned", 8190), ("u", 8190), ("u", -9)]
)
def test_a_bad_cell_gives_what_an_empty_one_does_and_is_named(column, value):
    firsts = np.flatnonzero(np.diff(ball_log()["run"])) + 1
    edges = [] if column == "earned" else [firsts[3] - 1, firsts[3], firsts[3] + 1, 0]
    for row in (*edges, firsts[5] + 9, firsts[20] + 4):
        bad, empty = ball_log(), ball_log()
        bad[column][row], empty[column][row] = value, np.nan
        data, right = rigloop.read_logs(BALL, bad), rigloop.read_logs(BALL, empty)
        for name in FIELDS:
            np.testing.assert_array_equal(getattr(data, name), getattr(right, name))
        assert notes_of(data)[0].endswith(f': row {row + 1:,}, column "{column}" ({value:g}).')


def test_a_bad_cell_in_a_file_leaves_the_policy_as_it_was(tmp_path):
    log = ball_log()
    clean = rigloop.train(BALL, data := rigloop.read_logs(BALL, log), "lspi")
    log["x"][500] = data.recordings[0].rows[0, 500] = 8190
    pl.DataFrame(log).write_csv(tmp_path / "ball.csv")
    for path in tmp_path / "ball.csv", write_log(tmp_path / "ball.mcap", BALL, data.recordings[0]):
        policy = rigloop.train(BALL, rigloop.read_logs(BALL, path), "lspi")
        np.testing.assert_allclose(policy.weights, clean.weights, atol=0.1 * clean.weights.std())
        assert any(
            path.name in n and 'row 501, column "x" (8190)' in n for n in policy.report.notes
        )


@pytest.mark.parametrize("rows", [slice(100, 103), slice(100, 125), slice(7, None, 23)])
def test_an_error_code_is_left_out_however_often_it_comes(rows):
    log = ball_log()
    log["x"][rows] = 8190
    found = np.isnan(rigloop.read_logs(BALL, log).recordings[0].rows[0])
    np.testing.assert_array_equal(found, log["x"] == 8190)


@pytest.mark.parametrize("usual", [np.full(600, 21.5), np.repeat([20.0, 50, 30], 200)])
def test_a_bad_cell_is_found_in_a_signal_that_stands_still(usual):
    log = {k: column[:600] for k, column in ball_log().items()} | {"earned": usual.copy()}
    log["earned"][row := np.flatnonzero(np.diff(log["run"]))[3] + 6] = 8190
    assert np.isnan(rigloop.read_logs(BALL, log).recordings[0].rows[1]).nonzero()[0].tolist() == [
        row
    ]


def test_a_stretch_of_frozen_readings_is_left_out():
    random = np.random.default_rng(0)
    u = random.choice([-1, 1], 600)
    x = np.convolve(u, 0.9 ** np.arange(50))[:600] + random.normal(0, 0.5, 600)
    x[201:320] = x[200]
    data = rigloop.read_logs(task_of({"x": {}}), {"x": x, "u": np.roll(u, -1)})
    np.testing.assert_array_equal(
        np.isnan(data.recordings[0].rows[0]).nonzero()[0], range(201, 320)
    )
    assert "frozen" in notes_of(data)[0]


def test_resets_are_found_in_a_plant_that_only_runs_away():
    """Each of its signals grows like the other's rate."""
    u = np.random.default_rng(0).choice([-1, 1], 800)
    x = np.concatenate([sign * 0.01 * 1.05 ** np.arange(40) for sign in u[:20]])
    v = 0.5 * x + 1e-4 * np.roll(u, 1)
    for signals in {"x": x}, {"x": x, "v": v}:
        data = rigloop.read_logs(task_of({name: {} for name in signals}), signals | {"u": u})
        np.testing.assert_array_equal(data.recordings[0].starts, np.arange(800) % 40 == 0)


def test_a_bad_command_between_ticks_is_not_averaged_in():
    ticks = np.arange(800)
    log = {"t": ticks / 40, "x": np.sin(ticks / 50), "u": np.where(ticks // 8 % 2, 1.0, -1.0)}
    log["u"][401] = 5
    data = rigloop.read_logs(task_of({"x": {}}, **{"episode.time_column": "t"}), log)
    assert set(np.nan_to_num(data.recordings[0].commands[0], nan=1)) == {-1, 1}
    assert 'row 402, column "u" (5)' in notes_of(data)[0]


def test_pieces_are_repaired_as_the_whole_is(monkeypatch):
    log = pole_log(1000).select("x", "v", "u")
    log[[99, 200], "v"] = 500.0
    whole = rigloop.read_logs(POLE, log)
    monkeypatch.setattr(cleaning, "PIECE_ROWS", 1)
    monkeypatch.setattr(recordings, "_SLICE_NUMBERS", 300)
    pieces = rigloop.read_logs(POLE, log)
    np.testing.assert_array_equal(pieces.states, whole.states)
    assert notes_of(pieces) == notes_of(whole)


def test_resets_that_nobody_marked_are_found():
    log = pole_log(1000)
    data = rigloop.read_logs(POLE, log.select("x", "v", "u"))
    np.testing.assert_array_equal(data.recordings[0].starts[1:], log["terminated"][:-1])
    first = log["terminated"].arg_max() + 2
    assert f'jump to it: row {first}, column "x" (0);' in notes_of(data)[0]


@pytest.mark.parametrize("how", ["both", "done", "named", "late", "twice as fast"])
def test_flags_end_episodes_and_only_failing_is_terminal(how):
    log, task = pole_log(), POLE
    failed, cut = log["terminated"].to_numpy(), log["truncated"].to_numpy()
    used = failed | ~cut
    if how == "done":
        log = log.select("x", "v", "u", done=failed | cut)
        task = task_of(base=POLE, **{"episode.max_steps": 25})
        used, failed = ~cut, failed & ~cut
    elif how == "named":
        log = log.rename({"terminated": "fell", "truncated": "bell"})
        task = task_of(base=POLE, table={"terminated_when": "fell", "truncated_when": "bell"})
    elif how == "late":  # The flag then stands on the row that was reached.
        log = log.with_columns(pl.col("u").shift(1))
        task = task_of(base=POLE, table={"commands_late": True})
        used, failed = ~failed & ~cut, np.roll(failed, -1)
    elif how == "twice as fast":
        flags = (pl.col("terminated", "truncated") & (pl.row_index() % 2 == 1),)
        log = log[np.arange(2 * len(log)) // 2].with_columns(*flags, t=pl.row_index() * 0.05)
        task = task_of(base=POLE, **{"episode.time_column": "t"})
    data = rigloop.read_logs(task, log)
    assert 0 < failed.sum() < 30
    np.testing.assert_array_equal(data.terminated, failed[used])
    np.testing.assert_array_equal(data.rewards < 0, failed[used])
    assert np.abs(data.next_states - data.states)[:, 0].max() < 0.15
    assert not notes_of(data)


def sound_logs():
    random, ticks = np.random.default_rng(1), np.arange(2000)
    u = random.choice([-1.0, 1.0], len(ticks))
    height, speed, bounces = 1.0, 0.0, []
    for push in u:
        speed += 0.01 * (push - 9.8)
        height += 0.01 * speed
        if height < 0:
            height, speed = 0.0, -speed
        bounces.append((height, speed))
    turning = np.cumsum(0.05 + 0.01 * u)
    steps = np.repeat([0.0, 1, -1, 1, 0], 400)
    noise = random.normal(0, 0.01, len(ticks))
    return {
        "bounces": dict(zip("xv", np.transpose(bounces), strict=True)) | {"u": u},
        "a wrapped angle": {"x": (turning + np.pi) % (2 * np.pi) - np.pi, "u": u},
        "a heading": {"x": np.degrees(turning) % 360, "u": u},
        "a resting encoder": {"x": np.round(np.cumsum(0.05 * u)), "u": u},
        "a quick, late answer to rare steps": {"x": np.roll(steps, 3) + noise, "u": steps},
        "a burst of motion": {"x": noise * np.where(abs(ticks - 900) < 80, 100, 1), "u": u},
        "a set point": {"x": np.repeat([20.0, 50, 20, 21], 500), "v": noise, "u": u},
        "a bumper": {"x": 1.0 * (ticks == 700), "v": noise, "u": u},
        "dead time": {"x": np.cumsum(np.roll(u, 60) * (1 + noise) * (ticks > 60)), "u": u},
        "a runaway": {"x": noise + np.exp((ticks - 1950) / 8), "u": u},
    }


@pytest.mark.parametrize("name", sound_logs())
def test_sound_logs_are_left_alone(name):
    log = sound_logs()[name]
    assert not notes_of(rigloop.read_logs(task_of({k: {} for k in log if k != "u"}), log))


@pytest.mark.parametrize("name", builtin_tasks())
def test_the_built_in_plants_raise_no_alarm(name):
    for seed in range(3):
        assert not notes_of(rigloop.collect(rigloop.load_task(name), 20, seed, hold=1 + 4 * seed))


def test_a_logged_bonus_is_no_bad_cell():
    log = ball_log()
    log["earned"][np.flatnonzero(np.diff(log["run"]))[4]] = -100
    assert rigloop.read_logs(BALL, log).rewards.min() == -100


def test_a_log_counts_once_by_any_name(tmp_path):
    pl.DataFrame(ball_log()).write_csv(log := tmp_path / "log.csv")
    (link := tmp_path / "link.csv").symlink_to(log)
    copy = shutil.copy(log, tmp_path / "copy.csv")
    (other := tmp_path / "other.csv").write_text(log.read_text() + "0,1,1,99\n")
    data = rigloop.read_logs(BALL, [log, str(log), link, copy, other, tmp_path])
    assert [source.name for source in data.sources] == [str(log), str(other)]
    assert notes_of(data)[0] == f"{log} is named twice, and counts once."
    assert notes_of(data)[2] == f"{copy} is the same as {log}, and counts once."


def test_whole_transitions_are_a_source_too():
    poked = rigloop.collect("servo", 2)
    data = rigloop.read_logs("servo", [poked, poked])
    np.testing.assert_array_equal(data.next_states, poked.next_states)
    assert "counts once" in notes_of(data)[0]
    assert not notes_of(poked)
    with pytest.raises(rigloop.InputError, match="sliced"):
        rigloop.read_logs("servo", poked[:50])


@settings(max_examples=60, derandomize=True)
@given(
    st.dictionaries(st.tuples(st.sampled_from("xvu"), st.integers(0, 59)), st.floats(), max_size=40)
)
def test_any_cells_are_kept_or_blanked_and_never_changed(cells):
    log = {name: pole_log()[name].to_numpy()[:60].astype(float) for name in "xvu"}
    for (name, row), value in cells.items():
        log[name][row] = value
    written = np.array(list(log.values()))
    (recording,) = rigloop.read_logs(POLE, log).recordings
    read = np.vstack([recording.rows, recording.commands])
    assert ((read == written) | np.isnan(read)).all()
    np.testing.assert_array_equal(list(log.values()), written)


class Lag(rigloop.Plant):
    """Its sensor gives an error code on one tick."""

    def __init__(self, bad_tick):
        self.bad_tick, self.ticks = bad_tick, 0

    def reset(self, seed):
        self.x = 0.0
        return [self.x]

    def step(self, command):
        self.x, self.ticks = 0.8 * self.x + 0.2 * command[0], self.ticks + 1
        return [8190 if self.ticks == self.bad_tick else self.x]


LAG = task_of(
    {"x": {}},
    episode={"reward": "-abs(x - 0.3)", "max_steps": 100},
    basis={"kind": "polynomial", "degree": 2},
)


@pytest.mark.parametrize("method", ["lspi", "sarsa"])
def test_a_bad_reading_does_not_spoil_what_is_learned_live(method):
    def learned(bad_tick):
        task = rigloop.load_task(LAG, {"plant.options.bad_tick": bad_tick}, plant=f"{__file__}:Lag")
        return rigloop.learn(task, method, episodes=6, epsilon=1)

    clean, spoilt = learned(0), learned(550)
    assert clean.report.transitions - spoilt.report.transitions in (2, 3)
    np.testing.assert_allclose(spoilt.weights, clean.weights, atol=0.1)


@pytest.mark.parametrize("cells", [0, 1, 3])
def test_bad_cells_in_shuffled_arrays_are_left_out_and_named(cells):
    random, plant = np.random.default_rng(0), Lag(0)
    actions, order = random.integers(2, size=600), random.permutation(600)
    x = 300 + np.ravel([plant.reset(0)] + [plant.step([2 * action - 1]) for action in actions])
    x[200 : 200 + cells] = 8190
    ended = np.arange(600) % 50 == 25  # After those, the next state is a placeholder.
    arrays = x[:-1], actions, -abs(x[1:] - 300.3), np.where(ended, 0, x[1:]), ended
    data = rigloop.Transitions(*(array[order] for array in arrays))
    sound = data[np.flatnonzero((data.states < 999) & (data.next_states < 999))]
    policy = rigloop.train(LAG, data, "lspi", check=False)
    expected = rigloop.train(LAG, sound, "lspi", check=False)
    np.testing.assert_array_equal(policy.weights, expected.weights)
    assert policy.report.transitions == 600 - cells - bool(cells)
    assert ("a bad cell" in str(policy.report.sources)) == bool(cells)
