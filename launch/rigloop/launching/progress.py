"""A bar for a run of episodes. It only listens to the plant's heartbeat, so it holds nothing up."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import Any

from rigloop.cli.console import progress
from rigloop_protocol.common.errors import InputError, RunError
from rigloop_protocol.realtime.interrupts import StopRequest
from rigloop_protocol.realtime.scheduling import keep_off
from rigloop_protocol.wire.address import Address


@contextmanager
def episodes_shown(address: Address, plant: Mapping[str, Any]) -> Iterator[None]:
    """Show the bar on a terminal. `plant` has the plant node's options, if there is one."""
    if not (os.isatty(2) and any(plant.get(key) for key in ("episodes", "collect", "lockstep"))):
        yield
        return
    stop = StopRequest()
    # On a thread, since a paused terminal must not keep the launcher from its nodes.
    thread = threading.Thread(target=_follow, args=(address, plant, stop))
    thread.start()
    try:
        yield
    finally:
        stop.asked = True
        thread.join()


def _follow(address: Address, plant: Mapping[str, Any], stop: StopRequest) -> None:
    from rigloop_protocol.task.file import task_from_tables
    from rigloop_protocol.wire.messages import End, Status
    from rigloop_protocol.wire.topics import Listener

    # Whatever goes wrong here goes wrong in the nodes too, and they say so.
    with suppress(InputError, RunError), closing(Listener(address)) as listener:
        if (info := listener.meet(stop)) is None:
            return
        keep_off(info.core)
        total = plant["episodes"]
        if not total and plant["collect"] and not plant["duration"]:
            total = task_from_tables(info.task).collect.episodes
        with progress("Episodes", total) as show:
            while not (stop.asked or isinstance(message := listener.receive()[1], End)):
                if isinstance(message, Status):
                    show(message.episode)
