"""What each column of a table seems to be, from its name and its numbers."""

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

SURVEYED_NUMBERS = 2_000_000
FEW_LEVELS = 9

_TIME = r"t|time|times|timestamp|stamp|date|datetime|clock|millis|micros|ms|us|seconds|secs?"
_EPISODE = r"episode|trial|run|ep|experiment|attempt|segment"
_BOOKKEEPING = (
    r"index|idx|row|n|k|tick|step|sample|seq|reward|done|ending|reason|terminated|truncated|"
    r"requested|round|lateness|target|setpoint|set|sp|ref|reference|desired|saturation"
)
# The likeliest first.
_COMMANDS = (
    r"action|command|cmd|input|u",
    r"pwm|duty|force|torque|heater|throttle|thrust|valve|pump|effort|drive",
    r"control|volts?|voltage|motor|output|feedforward",
)
_ANGLE = r"angle|ang|theta|alpha|phi|psi|pitch|roll|yaw|tilt|lean|heading|pole"
_POSITION = r"x|y|z|pos|position|height|distance|encoder|enc|counts?"
_RATE = r"vel|velocity|speed|rate|dot|omega|gyro|rpm|v|w|d(x|y|theta|alpha|phi)"


@dataclass(eq=False)
class Column:
    """`name` is one that expressions can use. `key` is what a task calls the column."""

    index: int
    key: str | int
    name: str
    unit: str
    kind: Kind
    values: Vector

    @cached_property
    def levels(self) -> Vector:
        return np.unique(self.values[np.isfinite(self.values)])

    @property
    def stepwise(self) -> bool:
        return len(self.levels) <= min(FEW_LEVELS, len(self.values) / 3)

    @property
    def angle(self) -> bool:
        return self.unit.lower() in ("deg", "degrees", "°", "rad") or self.called(_ANGLE)

    def called(self, words: str) -> bool:
        return any(re.fullmatch(rf"({words})\d*", word) for word in self.name.split("_"))

    def follows(self, position: "Column") -> float:
        """Return how well this column passes for another's rate, from 0 to 1."""
        agreement = np.sign(self.values[1:]) * np.sign(np.diff(position.values))
        return abs(float(np.nansum(agreement))) / max(1, len(agreement))

    def rises_evenly(self) -> bool:
        steps = np.diff(self.values)
        usual = np.nanmedian(steps) if np.isfinite(steps).any() else 0.0
        return bool(usual > 0 and np.mean(np.abs(steps - usual) < usual / 2) > 0.8)


class Survey:
    """A table's columns, sorted by their likely roles. `others` gives a reason for each."""

    def __init__(self, table: Table) -> None:
        self.table = table
        columns = _columns(table)
        self.rows = len(columns[0].values)
        clocks = [c for c in columns if c.kind is not Kind.LABEL and c.rises_evenly()]
        named = [c for c in columns if c.kind is Kind.DATE or c.called(_TIME)]
        nameless = [c for c in clocks if isinstance(c.key, int)]
        timely = [c for c in named if c in clocks] or [c for c in named if c.called("time")]
        self.time = next(iter(timely + nameless), None)
        labels = [c for c in columns if c.called(_EPISODE) and c not in clocks]
        self.episode = next(iter(labels), None)

        self.others: dict[Column, str] = {}
        rest = [c for c in columns if c not in (self.time, self.episode)]
        for column in rest:
            if column.kind is not Kind.NUMBER or not len(column.levels):
                self.others[column] = "not numbers"
            elif len(column.levels) == 1:
                self.others[column] = "constant"
            elif column.called(_BOOKKEEPING) or (np.diff(column.values) == 1).all():
                self.others[column] = "seems not to be a reading"
        rest = [c for c in rest if c not in self.others]
        if len(rest) < 2:
            raise InputError(
                f"{table.name} needs a reading and a command that vary, but has "
                f"{len(rest)} such columns in its first {self.rows:,} rows. Log both on every row."
            )
        self.commands = _likeliest_commands(rest)[: len(rest) - 1]
        readings = [c for c in rest if c not in self.commands]
        self.readings = [c for c in readings if not c.called("|".join(_COMMANDS))] or readings
        self.others |= {c: "may be the command" for c in readings if c not in self.readings}

    def needs_rate(self, column: Column) -> bool:
        """Return whether a column seems to be a position whose rate was not logged."""
        rates = [c for c in self.readings if c.called(_RATE) or "/" in c.unit]
        positions = [
            c for c in self.readings if (c.angle or c.called(_POSITION)) and c not in rates
        ]
        if column not in positions or len(rates) >= len(positions):
            return False
        return not any(max(positions, key=rate.follows) is column for rate in rates)


def _likeliest_commands(columns: list[Column]) -> list[Column]:
    for words in _COMMANDS:
        if named := [c for c in columns if c.called(words) and not c.called(_RATE)]:
            best = min(named, key=lambda column: not column.stepwise)
            stem = best.name.rstrip("0123456789")
            return [c for c in named if c.name.rstrip("0123456789") == stem]
    return [c for c in columns if c.stepwise][:3] or columns[-1:]


def _columns(table: Table) -> list[Column]:
    wanted = dict(enumerate(table.kinds))
    blocks = []
    for block in table.blocks(wanted):
        blocks.append(block.columns)
        if sum(len(columns[0]) for columns in blocks) * len(wanted) > SURVEYED_NUMBERS:
            break
    if not sum(len(columns[0]) for columns in blocks):
        raise InputError(f"{table.name} has no rows. Log some first.")
    columns: list[Column] = []
    for index, heading in enumerate(table.headings):
        key: str | int = index + 1
        for spelling in (heading.text, heading.name):
            key = spelling if spelling and table.matches(spelling) == [index] else key
        stem, unit = (heading.name, heading.unit) if heading.unit else unit_at_end(heading.name)
        name = _identifier(stem)
        if not name or name in [c.name for c in columns]:
            name = f"{name or 'column'}_{index + 1}"
        values = np.concatenate([block[index] for block in blocks])
        columns.append(Column(index, key, name, unit, table.kinds[index], values))
    return columns


def _identifier(text: str) -> str:
    text = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", "_", unicodedata.normalize("NFKC", text))
    name = re.sub(r"[\W_]+", "_", text.lower()).strip("_")
    taken = keyword.iskeyword(name) or (name in RESERVED and name != "action")
    return f"{name}_" if taken else name if name.isidentifier() else ""
