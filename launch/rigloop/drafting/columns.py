"""A table's columns, with what each one's name and own numbers say of it."""

import keyword
import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rigloop_protocol.common.arrays import Vector
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.consistency import RESERVED
from rigloop_trainer.data.tables.table import Kind, Table, unit_at_end

SURVEYED_NUMBERS = 1_000_000
FEW_LEVELS = 9

_ANGLE = r"angle|ang|theta|alpha|phi|psi|pitch|roll|yaw|tilt|lean|heading|pole"
_POSITION = r"x|z|pos|position|height|distance|encoder|enc|counts?"
_RATE = r"vel|velocity|speed|rate|dot|omega|gyro|rpm|v|w|d(x|y|theta|alpha|phi)"
_RATE += r"|twist|accel|acceleration"
_SET_POINT = r"target|setpoint|set|sp|ref|reference|desired|des|goal"
_COMMAND_ODDS = {
    r"actions?|command|cmd|input|u": 4.0,
    r"pwm|duty|force|torque|heater|throttle|thrust|valve|pump|effort|drive": 3.0,
    r"control|volts?|voltage|motor|output|feedforward": 2.0,
}


@dataclass(eq=False)
class Column:
    """`name` is one that expressions can use. `key` is what a task calls the column."""

    index: int
    key: str | int
    name: str
    unit: str
    kind: Kind
    values: Vector

    def called(self, words: str) -> bool:
        return any(re.fullmatch(rf"({words})\d*", word) for word in self.name.split("_"))

    @property
    def angle(self) -> bool:
        return self.unit.lower() in ("deg", "degrees", "°", "rad") or self.called(_ANGLE)

    @property
    def rate(self) -> bool:
        return self.called(_RATE) or "/" in self.unit or self.unit == "rpm"

    @property
    def position(self) -> bool:
        return not self.rate and (self.angle or self.called(_POSITION))

    @property
    def set_point(self) -> bool:
        return self.called(_SET_POINT)

    @cached_property
    def command_odds(self) -> float:
        """The log-odds of a command, by name. `speed_cmd` has some, and `motor_speed` none."""
        odds = next((odds for words, odds in _COMMAND_ODDS.items() if self.called(words)), 0.0)
        return 0.0 if odds < 4 and (self.rate or self.position) else odds

    @cached_property
    def levels(self) -> Vector:
        """The values that occur, in order, less rare ones far outside the rest, as 65535 may be."""
        given = self.values[np.isfinite(self.values)]
        low, high = np.quantile(given, [0.01, 0.99]) if len(given) else (0, 0)
        reach = 3 * (high - low) or np.inf
        return np.unique(given[(given >= low - reach) & (given <= high + reach)])

    @property
    def stepwise(self) -> bool:
        return len(self.levels) <= min(FEW_LEVELS, len(self.values) / 3)

    @cached_property
    def turn(self) -> float:
        """One turn, if this is an angle that jumps by that much and spans no more; else 0."""
        jump = np.nanmax(np.abs(np.diff(self.values)), initial=0)
        turns = (t for t in (np.pi * 2, 360) if self.angle and 0.9 < jump / t < 1.01)
        return next((t for t in turns if np.ptp(self.levels) < 1.01 * t), 0)

    @cached_property
    def series(self) -> Vector:
        """The values unwrapped, and with the last one held where there is none or an outlier."""
        given = np.isin(self.values, self.levels)
        rows = np.maximum.accumulate(np.where(given, np.arange(len(given)), given.argmax()))
        return np.unwrap(self.values[rows], period=self.turn) if self.turn else self.values[rows]

    @cached_property
    def abruptness(self) -> float:
        """The usual size of a change over the spread: about 1 for commands, and 0 if smooth."""
        steps = np.abs(np.diff(self.series))
        weighted = np.sum(steps**2) / np.sum(steps) if steps.any() else 0.0
        return min(1.0, float(weighted / (self.series.std() or 1)))

    @cached_property
    def rises(self) -> bool:
        steps = np.diff(self.values[np.isfinite(self.values)])
        return bool(np.sum(steps >= 0) > 0.75 * len(steps))

    @cached_property
    def steadiness(self) -> float:
        """The share of the log in which it rises at its usual pace, as clocks do.

        The pace is taken over 8 rows, which evens out jitter and bursts, and skips restarts.
        """
        if not self.rises:
            return 0.0
        steps = np.diff(self.values[np.isfinite(self.values)])
        paces = np.convolve(steps[steps >= 0], np.ones(min(8, len(steps))), "valid")
        usual = np.median(paces)
        return float(np.mean(np.abs(paces - usual) < usual / 2))


def surveyed_columns(table: Table) -> list[Column]:
    """Return the start of each column."""
    wanted, blocks, rows = dict(enumerate(table.kinds)), [], 0
    most = SURVEYED_NUMBERS // len(wanted)
    for block in table.blocks(wanted):
        blocks.append(block.columns)
        if (rows := rows + len(block.sections)) > most:
            break
    if rows < 2:
        raise InputError(f"{table.name} has fewer than two rows. Log some first.")
    columns: list[Column] = []
    for index, heading in enumerate(table.headings):
        key: str | int = index + 1
        for spelling in (heading.text, heading.name):
            key = spelling if spelling and table.matches(spelling) == [index] else key
        stem, unit = (heading.name, heading.unit) if heading.unit else unit_at_end(heading.name)
        indexed = re.search(r"[(\[]\d+[)\]]$", heading.text)
        name = _identifier(heading.text if indexed else stem)
        if not name or name in [c.name for c in columns]:
            name = f"{name or 'column'}_{index + 1}"
        values = np.concatenate([block[index] for block in blocks])[:most]
        values[~(np.abs(values) < 1e100)] = np.nan  # Its square would overflow.
        columns.append(Column(index, key, name, unit, table.kinds[index], values))
    return columns


def _identifier(text: str) -> str:
    text = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", "_", unicodedata.normalize("NFKC", text))
    text = re.sub(r"(?<=.)[./](field|data)\b", "", text)  # ROS's wrappers say nothing.
    name = re.sub(r"[\W_]+", "_", text.lower()).strip("_")
    taken = keyword.iskeyword(name) or (name in RESERVED and name != "action")
    return f"{name}_" if taken else name if name.isidentifier() else ""
