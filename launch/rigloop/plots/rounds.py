"""One window for all the rounds of a tuning, which stays up while the plant is not running."""

import os
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from rigloop.launching.file import Launch
from rigloop.launching.programs import programs_of
from rigloop_protocol.wire.address import Address


@contextmanager
def window(address: Address) -> Iterator[Callable[[str], None]]:
    """Open the window, in a process of its own. Yield the function that sets its caption."""
    (plot,) = programs_of(Launch([{"kind": "plot", "rounds": True}]), address, {})
    process = subprocess.Popen(plot.arguments, stdin=subprocess.PIPE, bufsize=0)
    pipe = process.stdin
    assert pipe is not None
    os.set_blocking(pipe.fileno(), False)  # A frozen window holds nothing up.

    def caption(text: str) -> None:
        with suppress(OSError):  # It was closed, or there is no display.
            pipe.write(f"{text}\n".encode())

    try:
        yield caption
    finally:
        process.kill()
        process.communicate()


def serve_window(address: Address) -> None:
    """Draw each run at an address, under the newest line of standard input, until that ends."""
    import matplotlib.pyplot as plt

    from rigloop.plots.dashboard import Dashboard
    from rigloop.plots.live import FRAME_SECONDS, RecentTicks
    from rigloop.plots.pictures import use_style
    from rigloop_protocol.realtime.scheduling import keep_off
    from rigloop_protocol.task.file import task_from_tables
    from rigloop_protocol.wire import topics
    from rigloop_protocol.wire.messages import Info

    use_style()
    figure, news = plt.figure("rigloop"), deque([""], maxlen=1)
    if figure.canvas.required_interactive_framework is None:
        return
    reader = threading.Thread(target=news.extend, args=[sys.stdin], daemon=True)
    reader.start()
    os.nice(10)  # Drawing must not hold the loop up, even where they share a core.
    caption, run, next_frame = figure.supxlabel("", size=12), "", 0.0
    dashboard = ticks = None
    with closing(topics.Listener(address)) as listener:
        listener.subscribe([topics.INFO, topics.STATE, topics.COMMAND])
        while reader.is_alive() and plt.fignum_exists("rigloop"):
            message = listener.receive()[1]
            if isinstance(message, Info) and message.run != run:
                keep_off(message.core)
                run, task = message.run, task_from_tables(message.task)
                dashboard, ticks = dashboard or Dashboard(figure, task), RecentTicks(task)
                plt.show(block=False)
            if dashboard is None or ticks is None:
                continue
            ticks.add(message)
            if time.monotonic() > next_frame and not listener.more_waiting():
                next_frame = time.monotonic() + FRAME_SECONDS
                if message is not None or caption.get_text() != news[0].strip():
                    caption.set_text(news[0].strip())
                    ticks.show_on(dashboard)
                    figure.canvas.draw_idle()
                figure.canvas.flush_events()
