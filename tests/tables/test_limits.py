"""Input past a stated limit is refused before any memory is spent on it."""

import resource
import subprocess
import sys
import threading

import pytest

import rigloop
from helpers import task_of
from rigloop_trainer.data.readers.text.stretches import MAX_LINE
from rigloop_trainer.data.tables.table import MAX_BYTES, MAX_COLUMNS
from rigloop_trainer.parallel.threads import read_ahead

TRAIN_EACH = """
import sys, rigloop, rigloop.cli.main

for words in sys.argv[1:]:
    try:
        rigloop.cli.main.rigloop(f"train pendulum {words} -o p.json".split(), standalone_mode=False)
    except rigloop.InputError as error:
        print(error)
"""


def capped():
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (500_000_000, 500_000_000))


def test_each_limit_is_refused_under_a_memory_cap(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(MAX_BYTES + 1)  # Sparse: it takes no room.
    (tmp_path / "wide.csv").write_text(",".join(["1"] * 1_000_000))
    deep = "(" * 150 + "angle" + ")+1" * 150
    cases = {
        f"may hold {MAX_BYTES:,}": "huge.csv",
        f"the limit is {MAX_COLUMNS:,}": "wide.csv",
        "the limit is 10,000": "wide.csv --set basis={kind='fourier',count=1000000000}",
        "nested more than 100 deep": f"wide.csv --set episode.reward={deep}",
    }
    command = [sys.executable, "-c", TRAIN_EACH, *cases.values()]
    errors = subprocess.check_output(command, cwd=tmp_path, preexec_fn=capped, text=True)
    for message, error in zip(cases, errors.splitlines(), strict=True):
        assert message in error


def test_an_endless_line_is_refused(tmp_path):
    (tmp_path / "log.csv").write_text("x,u\n" + "1,1\n" * 400 + "7" * 2 * MAX_LINE)
    with pytest.raises(rigloop.InputError, match="line 402 has over"):
        rigloop.read_logs(task_of({"x": {}}), tmp_path / "log.csv")


def test_an_abandoned_reader_is_closed_without_waiting_for_its_thread():
    """The garbage collector may close it where waiting would never end."""
    closed, order = threading.Event(), []

    def items():
        yield 1
        closed.wait(5)
        order.append("made")
        yield 2

    next(reader := read_ahead(items()))
    reader.close()
    assert order == []
    closed.set()
