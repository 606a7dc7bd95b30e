"""The newest value of each column, as messages on other nodes' clocks bring them."""

import math
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from time import monotonic
from typing import Any

from rigloop_simulator.bridges.ros_fields import FieldPath


@dataclass
class _Latest:
    value: float = math.nan
    arrived: float = -math.inf
    stamp: tuple[int, int] | None = None
    unread: int = 0


class Inbox:
    """`hear` is called on ROS's thread, and the rest on the plant's."""

    def __init__(self, columns: Iterable[str]) -> None:
        self._latest = {column: _Latest() for column in columns}
        self._news = threading.Condition()

    def hear(self, paths: Mapping[str, FieldPath], message: Any) -> None:
        now, stamp = monotonic(), _stamp(message)
        with self._news:
            for column, path in paths.items():
                latest, value = self._latest[column], path.read(message)
                # A driver that repeats a time stamp has measured nothing new.
                if value is not None and (stamp is None or stamp != latest.stamp):
                    self._latest[column] = _Latest(value, now, stamp, latest.unread + 1)
            self._news.notify()

    def oldest_stamp(self) -> tuple[int, int] | None:
        """Return the earliest (seconds, nanoseconds) among the columns' newest stamps."""
        with self._news:
            return min((v.stamp for v in self._latest.values() if v.stamp), default=None)

    def take(self, since: float, until: float) -> tuple[dict[str, float], float | None]:
        """Wait, at most `until`, for a value of each column that is unread and came after `since`.

        Returns:
            Those that came; and, if a column had just one since the last call, when that came.
        """

        def fresh() -> dict[str, _Latest]:
            return {c: v for c, v in self._latest.items() if v.unread and v.arrived >= since}

        with self._news:
            self._news.wait_for(lambda: len(fresh()) == len(self._latest), until - monotonic())
            found = fresh()
            pace = max((v.arrived for v in found.values() if v.unread == 1), default=None)
            for latest in self._latest.values():
                latest.unread = 0
        return {column: latest.value for column, latest in found.items()}, pace


def _stamp(message: Any) -> tuple[int, int] | None:
    stamp = message.header.stamp if hasattr(message, "header") else None
    return (stamp.sec, stamp.nanosec) if stamp and (stamp.sec or stamp.nanosec) else None
