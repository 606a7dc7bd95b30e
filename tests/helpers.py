"""What tests in several folders need."""

import io
import json
import signal
import subprocess
import sys

import numpy as np
import pytest

from rigloop.cli.main import main
from rigloop.cli.main import rigloop as commands
from rigloop.tasks import changed
from rigloop_protocol.log.format import LOG_FORMAT, RunHeader, column_names
from rigloop_protocol.log.writer import LogWriter
from rigloop_protocol.task.file import task_from_tables, task_tables

RIGLOOP = [sys.executable, "-m", "rigloop"]
LAUNCHERS = ("collect", "demo", "launch", "learn", "run", "tune")


def spawned(*arguments, status=0, **options):
    """Run a command in a process of its own, and check its exit status."""
    command = [*RIGLOOP, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def cli(*arguments, status=0, cwd=".", **options):
    """The same, but to save its imports, in this process unless it launches nodes."""
    if options or arguments[0] in LAUNCHERS:
        return spawned(*arguments, status=status, cwd=cwd, **options)
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as end:
        patch.chdir(cwd)
        patch.setattr(sys, "argv", ["rigloop", *map(str, arguments)])
        patch.setattr(sys, "stdout", out)
        patch.setattr(sys, "stderr", err)
        on_sigterm = signal.getsignal(signal.SIGTERM)
        try:
            main()
        finally:
            signal.signal(signal.SIGTERM, on_sigterm)
    output, errors = (stream.buffer.getvalue().decode() for stream in (out, err))
    assert (end.value.code or 0) == status, errors
    return subprocess.CompletedProcess(arguments, status, output, errors)


def in_process(*arguments, cwd):
    """Run any command in this process. Its errors are raised."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(cwd)
        commands.main(list(map(str, arguments)), standalone_mode=False)


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)


def refusal(*arguments, **options):
    """Run a command that must refuse its input, and return its one-paragraph error."""
    error = cli(*arguments, status=2, **options).stderr
    assert "error: " in error
    assert "\n\n" not in error
    return error


def write_log(path, task, recording, ticks_per_flush=10**9):
    """Write a recording as the logger would, with no processes."""
    episode = np.cumsum(recording.starts) - 1
    tick = np.arange(len(recording)) - np.flatnonzero(recording.starts)[episode]
    timing = [np.arange(len(recording)) * task.period, *np.zeros((5, len(recording)))]
    records = np.vstack(
        [episode, tick, *timing, recording.rows, recording.commands, recording.commands]
    ).T
    with path.open("wb") as file:
        header = RunHeader(LOG_FORMAT, "test", task_tables(task), 0, False)
        log = LogWriter(file, header, column_names(task))
        for first in range(0, len(records), step := min(ticks_per_flush, 1024)):
            log.add_ticks(first, records[first : first + step])
            if (first + step) % ticks_per_flush == 0:
                log.flush()
        log.finish({"records": len(records)})
    return path


def task_of(state=None, base=None, **changes):
    """Return a small task with this state and one command `u`, or `base` with some keys changed."""
    small = {
        "name": "rig",
        "period": 0.1,
        "discount": 0.9,
        "state": state,
        "action": {"column": "u", "values": [-1, 1], "safe": 0},
        "episode": {"reward": "1"},
    }
    return changed(base or task_from_tables(small), changes)
