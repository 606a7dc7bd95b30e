"""From readings to the observed state: the one function that training and control share."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Protocol

from rigloop_protocol.program.graph import Value
from rigloop_protocol.program.maths import dot, previous, where, wrap
from rigloop_protocol.task.schema import Task
from rigloop_protocol.task.units import conversion

OVERLOAD = 1e37  # Instruments report one as 9.9e37, and drivers as the largest float.


class History(Protocol):
    """An episode so far. Before it began, rows were as its first and commands were safe."""

    def row(self, lag: int) -> Sequence[Value]:
        """Return the measured signals of `lag` ticks ago, in their declared units."""

    def command(self, lag: int) -> Sequence[Value]:
        """Return the command accepted `lag` ticks ago, for a lag of 1 or more."""


class LiveHistory:
    """A history that a program keeps in its own memory, one tick at a time."""

    def __init__(
        self, task: Task, first: Value, row: Sequence[Value], last_command: Sequence[Value]
    ) -> None:
        self._first, self._safe = first, task.action.safe_command
        self._rows, self._commands = [row], [last_command]

    def row(self, lag: int) -> Sequence[Value]:
        while len(self._rows) <= lag:
            self._rows.append([previous(x, self._first, x) for x in self._rows[-1]])
        return self._rows[lag]

    def command(self, lag: int) -> Sequence[Value]:
        while len(self._commands) < lag:
            pairs = zip(self._commands[-1], self._safe, strict=True)
            self._commands.append([previous(part, self._first, safe) for part, safe in pairs])
        return self._commands[lag - 1]


def observe(task: Task, history: History) -> dict[str, Value]:
    """Return every signal, in SI units and radians."""
    place_in_row = {name: index for index, name in enumerate(task.measured)}

    @cache
    def value(name: str, lag: int) -> Value:
        if name not in task.signals:
            return history.command(lag)[task.action.names.index(name)]
        signal = task.signals[name]
        if signal.past is not None:
            return value(signal.past, lag + signal.ticks)
        if signal.rate_of is not None:
            recent = [value(signal.rate_of, lag + back) for back in range(signal.window + 1)]
            return _slope(recent, task.period, wraps(task, signal.rate_of))
        scale, offset = conversion(signal)
        converted = history.row(lag)[place_in_row[name]] * scale + offset
        return wrap(converted) if signal.wrap else converted

    return {name: value(name, 0) for name in task.signals}


def credible(row: Sequence[Value]) -> list[Value]:
    """Return a row with NaN for an overload, which wrapping or a bounded basis would hide."""
    return [where(abs(measured) < OVERLOAD, measured, math.nan) for measured in row]


def state_of(task: Task, signals: dict[str, Value]) -> list[Value]:
    """Return the signals that the policy sees, then the references."""
    return [signals[name] for name in task.observed]


def wraps(task: Task, name: str) -> bool:
    """Return whether a signal is a wrapped angle, or a past value of one."""
    signal = task.signals.get(name)
    return signal is not None and (signal.wrap if signal.past is None else wraps(task, signal.past))


def _slope(newest_first: list[Value], period: float, angle: bool) -> Value:
    """Return the slope of the least-squares line through evenly spaced values.

    That is a mean of the n differences with weights k (n + 1 − k). Written so, each difference
    can be wrapped, and an angle may pass through ±π.
    """
    count = len(newest_first) - 1
    changes = [newest_first[k] - newest_first[k + 1] for k in range(count)]
    weights = [k * (count + 1 - k) for k in range(1, count + 1)]
    scale = 1 / (sum(weights) * period)
    return dot([w * scale for w in weights], map(wrap, changes) if angle else changes)
