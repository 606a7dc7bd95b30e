"""Parquet, NumPy and data frames, and a log's own export."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

import rigloop
from helpers import task_of, write_log
from rigloop.logs.export import export_log
from rigloop_protocol.log.reader import Log
from rigloop_trainer.data.readers import frames

TASK = task_of({"x": {}}, episode={"time_column": "t", "column": "trial"})
COLUMNS = {
    "t": np.arange(5) * 0.1,
    "X (m)": np.arange(5, dtype=np.float32),
    "u": np.array([1, -1, 1, -1, 1]),
    "trial": np.array(list("aaabb")),
}
DATES = np.datetime64("2024-03-01") + np.arange(5) * np.timedelta64(100, "ms")


def saved(path, save):
    with path.open("wb") as file:
        save(file)
    return path


FORMS = {
    "dictionary": lambda _: COLUMNS,
    "polars": lambda _: pl.DataFrame(COLUMNS),
    "lazy": lambda _: pl.DataFrame(COLUMNS | {"t": DATES}).lazy(),
    "durations": lambda _: pl.DataFrame(COLUMNS | {"t": DATES - DATES[0]}),
    "text": lambda _: pl.DataFrame(COLUMNS).cast(pl.String),
    "pandas": lambda _: pd.DataFrame(COLUMNS),
    "pandas by date": lambda _: pd.DataFrame(COLUMNS | {"t": DATES}).set_index("t"),
    "pandas with a zone": lambda _: pd.DataFrame(COLUMNS | {"t": pd.to_datetime(DATES, utc=True)}),
    "parquet": lambda path: saved(path, pl.DataFrame(COLUMNS).write_parquet),
    "npz": lambda path: saved(path, lambda file: np.savez(file, **COLUMNS)),
    "npy": lambda path: saved(
        path, lambda file: np.save(file, np.rec.fromarrays(COLUMNS.values(), names=list(COLUMNS)))
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_transitions(tmp_path, monkeypatch, form):
    monkeypatch.setattr(frames, "BLOCK_ROWS", 2)
    data = rigloop.read_logs(TASK, FORMS[form](tmp_path / "table"))
    assert data.states.ravel().tolist() == [0, 1, 3]
    assert data.actions.tolist() == [1, 0, 0]


def test_a_matrix_is_read_by_number_and_never_joined_to_the_next(tmp_path):
    matrix = np.array([[0.0, 1], [1, -1], [2, 1]])
    np.save(tmp_path / "m.npy", matrix)
    task = task_of({"x": {"column": 1}}, action={"column": 2})
    data = rigloop.read_logs(task, [matrix, tmp_path / "m.npy"])
    assert data.next_states.ravel().tolist() == [1, 2, 1, 2]


def test_dates_in_whole_seconds_and_masked_cells():
    columns = COLUMNS | {"t": np.arange(5).astype("datetime64[s]")}
    columns["X (m)"] = np.ma.masked_equal(np.arange(5), 2)
    data = rigloop.read_logs(task_of(base=TASK, period=1), columns)
    assert data.states.ravel().tolist() == [0, 3]


def test_what_is_no_table_is_refused(tmp_path):
    np.savez_compressed(damaged := tmp_path / "damaged.npz", x=np.arange(999))
    damaged.write_bytes(damaged.read_bytes()[:55] + b"\xff" * 9 + damaged.read_bytes()[64:])
    np.save(tmp_path / "pickled.npy", np.array([{}]), allow_pickle=True)
    (tmp_path / "cut.parquet").write_bytes(b"PAR1 and no more")
    for source, message in [
        (tmp_path / "pickled.npy", "cannot be read as a table"),
        (damaged, "cannot be read as a table"),
        (pd.Series([1, 2]), "cannot be read as a table"),
        (tmp_path / "cut.parquet", "cannot be read as a table"),
        (COLUMNS | {"u": [1, 1]}, "of one length.*u has 2"),
        (COLUMNS | {"u": list("11x11")}, 'row 3, column "u": "x" is not a number'),
        (pl.DataFrame(COLUMNS).clear(), "has no rows"),
    ]:
        with pytest.raises(rigloop.InputError, match=message):
            rigloop.read_logs(TASK, source)


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".npz", ".npy"])
@pytest.mark.parametrize("name", ["pendulum", "derived"])
def test_an_exported_log_gives_the_same_policy(tmp_path, name, suffix):
    changes = {
        "state.angle": {"expression": "atan2(sin(angle), cos(angle))"},
        "state.angle_rate": {"column": 2},
        "state.change": {"rate_of": "angle"},
        "state.last": {"past": "force"},
        "episode": {"column": "trial", "time_column": "millis"},
        "table": {"separator": ";", "decimal": ",", "time_unit": "ms"},
    }
    task = rigloop.load_task("pendulum", changes if name == "derived" else {})
    log = write_log(tmp_path / "log.mcap", task, rigloop.collect(task, 100).recordings[0])
    export_log(Log(log), table := tmp_path / f"log{suffix}")
    ours, theirs = (rigloop.train(task, rigloop.read_logs(task, f), "lspi") for f in (table, log))
    np.testing.assert_array_equal(ours.weights, theirs.weights)


def test_reading_a_log_does_not_load_polars(tmp_path, pendulum):
    log = write_log(tmp_path / "log.mcap", pendulum, rigloop.collect(pendulum, 5).recordings[0])
    code = (
        "import rigloop, sys; rigloop.read_logs(rigloop.load_task('pendulum'), sys.argv[1]);"
        "assert 'polars' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, log], check=True)
