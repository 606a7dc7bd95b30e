"""What imperfect hardware does between the accepted command and the reading."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from rigloop_protocol.program.clock import Clock
from rigloop_protocol.program.graph import Memory, Value
from rigloop_protocol.program.maths import dot, floor, previous, where
from rigloop_protocol.task.schema import Push, Task


class Drive(NamedTuple):
    """What really acts on the plant, for a share of one tick."""

    share: float
    command: list[Value]


def actuate(task: Task, clock: Clock, accepted: Sequence[Value]) -> list[Drive]:
    """Return what drove the tick that has just ended: two drives, if a delay splits it."""
    defects = task.defects
    whole, fraction = divmod(defects.delay, 1)
    felt = [_felt(task, clock, part, value) for part, value in enumerate(accepted)]
    for _ in range(int(whole)):
        felt = _one_tick_late(task, clock, felt)
    drives = [Drive(1 - fraction, felt)]
    if fraction:
        drives.insert(0, Drive(fraction, _one_tick_late(task, clock, felt)))
    if defects.push is None:
        return drives
    push = _push(defects.push, task.period, clock)
    pushes = [push * _of_part(defects.push.size, part) for part in range(len(felt))]
    return [
        Drive(share, [u + p for u, p in zip(command, pushes, strict=True)])
        for share, command in drives
    ]


def mean_drive(drives: list[Drive]) -> Drive:
    """Return one drive with the same impulse, for a plant that cannot take part of a tick."""
    if len(drives) == 1:
        return drives[0]
    shares, commands = zip(*drives, strict=True)
    return Drive(1.0, [dot(shares, part) for part in zip(*commands, strict=True)])


def sense(task: Task, clock: Clock, true_row: Sequence[Value]) -> list[Value]:
    """Return a row as noisy, quantised sensors report it."""
    row = []
    for name, value in zip(task.measured, true_row, strict=True):
        if deviation := task.defects.noise.get(name):
            value += deviation * clock.normal(f"noise.{name}")
        if quantum := task.defects.quantum.get(name):
            value = quantum * floor(value / quantum + 0.5)
        row.append(value)
    return row


def _felt(task: Task, clock: Clock, part: int, command: Value) -> Value:
    """Pass one part of a command through the actuator's dead zone, gain, offset and lag."""
    defects = task.defects
    if dead_zone := _of_part(defects.dead_zone, part):
        command = where(abs(command) <= dead_zone, 0, command)
    command = command * _of_part(defects.gain, part) + _of_part(defects.offset, part)
    if not defects.lag:
        return command
    # A first-order lag, solved exactly; the plant feels its mean over the tick.
    remaining = math.exp(-task.period / defects.lag)
    output = Memory()
    error = output - command
    output.next = where(clock.first, task.action.safe_command[part], command + remaining * error)
    return command + (1 - remaining) * defects.lag / task.period * error


def _one_tick_late(task: Task, clock: Clock, command: list[Value]) -> list[Value]:
    # Tick 1 is the first that a command drives.
    pairs = zip(command, task.action.safe_command, strict=True)
    return [previous(part, clock.tick <= 1, safe) for part, safe in pairs]


def _push(push: Push, period: float, clock: Clock) -> Value:
    """Return −1, 0 or 1: pushes come at random times, from either side."""
    ticks = max(1, round((push.lasts or period) / period))
    ticks_left, side = Memory(), Memory()
    begins = clock.uniform("push.time") < period / push.every
    ticks_left.next = where(clock.first, 0, where(begins, ticks, ticks_left - 1))
    side.next = where(begins, where(clock.uniform("push.side") < 0.5, -1, 1), side)
    return (ticks_left.next > 0) * side.next


def _of_part(setting: float | list[float], part: int) -> float:
    return setting[part] if isinstance(setting, list) else setting
