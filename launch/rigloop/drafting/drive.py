"""Which columns drive the others, and which are set points of a controller that was running."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rigloop.drafting import evidence
from rigloop.drafting.columns import Column
from rigloop_protocol.common.arrays import Flags
from rigloop_protocol.task.schema import MAX_PARTS

_LEADS, _CLEAR = 0.5, 1.5  # Log-odds.
_SIGNIFICANT = 20  # rows · R², which chance passes about once in 10,000 tries.


class Drive(NamedTuple):
    """The likeliest command.

    Attributes:
        shown: whether the numbers bear the choice out, so that it does not rest on a name.
        rivals: columns that are nearly as likely.
        alike: columns that seem to be the command over again, or a term of it.
        noise: columns that no other foretells.
    """

    commands: list[Column]
    shown: bool
    rivals: list[Column]
    alike: list[Column]
    noise: list[Column]


def drive_among(columns: Sequence[Column], usable: Flags) -> Drive:
    """A command foretells other columns, is not foretold by them, and changes abruptly.

    A column's score is log((out + ε) / (in + ε)) + 2 · abruptness − 1 + the odds of its name, where
    `out` and `in` are its largest Granger causalities, and ε is what chance gives.
    """
    shares = evidence.influence([c.series for c in columns], usable)
    chance = 0.01 + 3 / len(usable)
    odds = np.log((shares.max(axis=1) + chance) / (shares.max(axis=0) + chance))
    lead = dict(zip(columns, odds.tolist(), strict=True))
    acting = (shares.max(axis=1) * len(usable) > _SIGNIFICANT) & (odds > _LEADS)
    leaders = [c for c, acts in zip(columns, acting, strict=True) if acts]
    score = {c: lead[c] + 2 * c.abruptness - 1 + c.command_odds for c in columns}
    best = max(columns, key=score.__getitem__)
    together = {c: evidence.correlation(np.diff(c.series), np.diff(best.series)) for c in columns}

    def part(c: Column) -> bool:
        if c.command_odds and c.name.rstrip("0123456789") == best.name.rstrip("0123456789"):
            return True
        free = c in leaders and best in leaders and together[c] < 0.98
        return c is best or (free and score[c] > max(_CLEAR, score[best] - 2.5))

    commands = list(filter(part, columns))[:MAX_PARTS]
    commands = commands if len(commands) < len(columns) else [best]
    rest = [c for c in columns if c not in commands]
    alike = [
        c
        for c in rest
        if together[c] > 0.98 or (c.command_odds and (together[c] > 0.7 or lead[c] > -_LEADS))
    ]
    rivals = [c for c in rest if score[c] > score[best] - _CLEAR]
    shown = best in leaders and score[best] > _CLEAR
    foretold = shares.max(axis=0) * len(usable) > _SIGNIFICANT
    noise = [c for c, told in zip(columns, foretold, strict=True) if not told]
    return Drive(commands, shown, rivals, alike if alike != rest else [], noise)


def set_points_among(columns: Sequence[Column]) -> dict[Column, Column]:
    """Return, by reading, the column that it follows while a third one does the driving.

    With no third column, what the reading follows is the command, as it is for a hobby servo.
    """
    found: dict[Column, Column] = {}
    for column in columns:
        others = [c for c in columns if c is not column and not c.set_point]
        others = [c for c in others if c not in found.values()]
        if len(others) < 2 or column in found:
            continue
        distance = {c: evidence.distance(c.series, column.series) for c in others}
        reading = min(others, key=lambda c: (c.command_odds >= 3, distance[c]))
        thirds = [c for c in others if c is not reading and not is_error(c, reading, column)]
        answered = any(_answers(c, column) for c in thirds)
        if column.set_point:
            answered |= any(c.command_odds or c.abruptness > 0.9 for c in thirds if not c.rate)
        if answered and (column.set_point or distance[reading] < 0.5):
            found[reading] = column
    return found


def _answers(column: Column, set_point: Column) -> bool:
    """A controller answers a new set point on the same row, and a plant only on the next."""
    steps = np.diff(set_point.series)
    held = np.mean(steps != 0) < 0.25
    return bool(held) and 0.5 < evidence.correlation(np.diff(column.series), steps) < 0.999


def is_error(column: Column, reading: Column, set_point: Column) -> bool:
    error, slack = np.abs(reading.series - set_point.series), 0.02 * set_point.series.std()
    return not column.command_odds and np.allclose(np.abs(column.series), error, atol=slack)
