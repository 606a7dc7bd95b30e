"""Draw a whole recording."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from rigloop.plots.dashboard import Dashboard
from rigloop.plots.pictures import save_picture, use_style
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.log.reader import Log
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.logs import stretch_starts
from rigloop_trainer.data.recording import Recording


def draw_recording(task: Task, recording: Recording, status: str, path: Path) -> None:
    use_style()
    figure = Figure()
    times = np.cumsum(np.where(recording.starts, 0.0, task.period))
    Dashboard(figure, task).show(
        times, recording.rows, recording.commands, recording.starts, status
    )
    save_picture(figure, path)


def draw_log(log: Log, episode: int | None, path: Path) -> None:
    """Draw one episode of a log, or all of them."""
    task = log.task
    readings = [f"reading.{name}" for name in task.measured]
    commands = [f"command.{name}" for name in task.action.names]
    columns = log.columns(["episode", "tick", *readings, *commands])
    if episode is not None:
        if not (chosen := columns["episode"] == episode).any():
            last = columns["episode"].max(initial=0)
            raise InputError(f"{log.path} has no episode {episode}. Its last is {last:.0f}.")
        columns = {name: values[chosen] for name, values in columns.items()}
    recording = Recording(
        log.path.name,
        np.array([columns[name] for name in readings]),
        np.array([columns[name] for name in commands]),
        stretch_starts(columns["episode"], columns["tick"]),
    )
    status = log.path.name if episode is None else f"{log.path.name}, episode {episode}"
    draw_recording(task, recording, status, path)
