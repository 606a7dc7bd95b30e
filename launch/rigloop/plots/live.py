"""The plot node."""

import math
import os
import time
from collections import deque
from contextlib import closing
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from rigloop.cli.console import say
from rigloop.plots.dashboard import Dashboard
from rigloop.plots.pictures import save_picture, unused_picture, use_style
from rigloop_protocol.realtime.interrupts import stop_requests
from rigloop_protocol.realtime.scheduling import keep_off
from rigloop_protocol.task.file import task_from_tables
from rigloop_protocol.task.outcome import Ending
from rigloop_protocol.task.schema import Task
from rigloop_protocol.wire import topics
from rigloop_protocol.wire.address import Address
from rigloop_protocol.wire.messages import Accepted, End, Message, State
from rigloop_protocol.wire.reasons import MADE_SAFE, Reason

FRAME_SECONDS = 0.08
TICKS_KEPT = 20_000


def serve_plot(address: Address, picture: Path | None, patience: float) -> None:
    """Draw one run, until it ends or the window is closed."""
    use_style()
    figure = plt.figure("rigloop")
    on_screen = figure.canvas.required_interactive_framework is not None
    with stop_requests() as stop, closing(topics.Listener(address, patience)) as listener:
        if (info := listener.meet(stop)) is None:
            return
        keep_off(info.core)
        task = task_from_tables(info.task)
        dashboard, ticks = Dashboard(figure, task), RecentTicks(task)
        if on_screen:
            plt.show(block=False)
            figure.canvas.flush_events()
            os.nice(10)  # Drawing must not hold the loop up, even where they share a core.
        listener.subscribe([topics.STATE, topics.COMMAND, topics.READY])
        next_frame = 0.0
        while not stop.asked and plt.fignum_exists("rigloop"):
            if isinstance(message := listener.receive()[1], End):
                break
            ticks.add(message)
            # Frames are skipped, not messages, so the picture is never behind the plant.
            if on_screen and time.monotonic() > next_frame and not listener.more_waiting():
                next_frame = time.monotonic() + FRAME_SECONDS
                ticks.show_on(dashboard)
                figure.canvas.draw_idle()
                figure.canvas.flush_events()
        if ticks.table and (picture is not None or not on_screen):
            picture = picture or unused_picture(task.name)
            ticks.show_on(dashboard)
            save_picture(figure, picture)
            say(f"Saved {picture}." if on_screen else f"No window can be opened. Saved {picture}.")


class RecentTicks:
    """Each entry of `table` is: time, whether it starts a stretch, the row, references, command."""

    def __init__(self, task: Task) -> None:
        self._task, self._parts = task, len(task.action.names)
        self.table: deque[list[float]] = deque(maxlen=TICKS_KEPT)
        self._place, self._reason, self._failures = (-1, -1), 0, 0

    def add(self, message: Message | None) -> None:
        if isinstance(message, State):
            starts = self._place != (message.episode, message.tick - 1)
            row = (*message.reading, *message.extra, *message.reference)
            self.table.append([message.time, starts, *row, *[math.nan] * self._parts])
            self._place = (message.episode, message.tick)
            self._failures += message.ending == Ending.FAILED
        elif isinstance(message, Accepted) and self._place == (message.episode, message.tick):
            self.table[-1][-self._parts :] = message.command
            self._reason = message.reason

    def show_on(self, dashboard: Dashboard) -> None:
        if not self.table:
            return
        table = np.array(self.table).T
        failures = f"{self._failures} failure" + "s" * (self._failures != 1)
        status = f"{table[0, -1]:.1f} s,  {1 / self._task.period:g} Hz,  {failures}"
        if self._reason in MADE_SAFE:
            status += f",  SAFE COMMAND ({Reason(self._reason).name.lower().replace('_', ' ')})"
        window = max(100 * self._task.period, min(5.0, 1000 * self._task.period))
        rows, references, commands = np.split(table[2:], [len(self._task.measured), -self._parts])
        dashboard.show(table[0], rows, commands, references, table[1] != 0, status, window)
