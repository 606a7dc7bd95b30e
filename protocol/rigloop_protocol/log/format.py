"""What a log holds. docs/reference/formats.md describes it."""

from typing import Any

import msgspec

from rigloop_protocol.task.schema import Task

LOG_FORMAT = 2  # It adds the columns of references, which no task of format 1 has.
PROFILE = "rigloop"
RUN, TICKS, EVENT, END = TOPICS = ("/run", "/ticks", "/event", "/end")

TICK_COLUMNS = ("episode", "tick", "time", "reward", "ending", "reason", "round_trip", "lateness")


class RunHeader(msgspec.Struct, frozen=True):
    """The first message. It is not MCAP metadata, which no checksum covers after a crash."""

    format: int
    run: str
    task: dict[str, Any]
    seed: int
    real_time: bool


def column_names(task: Task) -> list[str]:
    """Return the columns of a tick's record, in order. Each is a 64-bit float."""
    return [
        *TICK_COLUMNS,
        *(f"reading.{name}" for name in task.measured),
        *(f"command.{name}" for name in task.action.names),
        *(f"requested.{name}" for name in task.action.names),
        *(f"reference.{name}" for name in task.reference),
    ]
