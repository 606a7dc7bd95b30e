"""Draw a whole recording."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from rigloop.drafting.columns import surveyed_columns
from rigloop.drafting.timeline import clock_among
from rigloop.logs.contents import columns_of, numeric_columns
from rigloop.plots.dashboard import Dashboard, extremes
from rigloop.plots.pictures import READING, save_picture, use_style
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.log.reader import Log
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.logs import stretch_starts
from rigloop_trainer.data.recording import Recording
from rigloop_trainer.data.tables.table import Kind, Table
from rigloop_trainer.data.tables.timing import stated_unit, unit_of_dates

MAX_COLUMNS = 24


def draw_recording(task: Task, recording: Recording, status: str, path: Path) -> None:
    use_style()
    figure = Figure()
    times = np.cumsum(np.where(recording.starts, 0.0, task.period))
    Dashboard(figure, task).show(
        times, recording.rows, recording.commands, recording.references, recording.starts, status
    )
    save_picture(figure, path)


def draw_log(log: Log, episode: int | None, path: Path) -> None:
    """Draw one episode of a log, or all of them."""
    task = log.task
    readings = [f"reading.{name}" for name in task.measured]
    commands = [f"command.{name}" for name in task.action.names]
    references = [f"reference.{name}" for name in task.reference]
    columns = log.columns(["episode", "tick", *readings, *commands, *references])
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
        references=np.array([columns[name] for name in references]),
    )
    status = log.path.name if episode is None else f"{log.path.name}, episode {episode}"
    draw_recording(task, recording, status, path)


def draw_columns(table: Table, path: Path) -> None:
    """Draw the first columns that vary, against the table's clock if it has one, or else by row."""
    found = clock_among(surveyed_columns(table)) if table.clock is None else None
    clock = found.index if found else table.clock
    spans = zip(numeric_columns(table).items(), columns_of(table).columns, strict=True)
    names = {i: name for (i, name), s in spans if i != clock and s.get("low") != s.get("high")}
    if not (drawn := list(names)[:MAX_COLUMNS]):
        raise InputError(f"{table.name} has no column of numbers that vary, so nothing to draw.")
    wanted = dict.fromkeys(drawn, Kind.NUMBER)
    wanted |= {} if clock is None else {clock: table.kind_of_time(clock)}
    blocks = [block.columns for block in table.blocks(wanted)]
    columns = {i: np.concatenate([[], *(block[i] for block in blocks)]) for i in wanted}
    across, label = 1.0 + np.arange(len(columns[drawn[0]])), "row"
    # A clock that starts again would draw one run over another.
    if clock is not None and not (found and (np.diff(columns[clock]) < 0).any()):
        across = columns[clock] - np.nanmin(columns[clock])
        unit = stated_unit(table, clock, table.options.time_unit, columns[clock])
        label = f"time ({unit})" if (unit := unit or unit_of_dates(columns[clock])) else "time"
    use_style()
    wide = 1 + (len(drawn) - 1) // 8
    high = 1 + (len(drawn) - 1) // wide
    figure = Figure((4 + 4 * wide, 1 + 1.4 * high))
    some = f":  the first {len(drawn)} of {len(names)} columns" if len(names) > len(drawn) else ""
    figure.suptitle(table.name + some, size=13, x=0.01, ha="left")
    figure.supxlabel(label, size=10)
    for place, index in enumerate(drawn, start=1):
        axes = figure.add_subplot(high, wide, place, sharex=next(iter(figure.axes), None))
        given = ~np.isnan(columns[index])
        axes.plot(extremes(across[given]), extremes(columns[index][given]), color=READING, lw=1.2)
        axes.set_title(names[index][:80], size=10, loc="left")
    save_picture(figure, path)
