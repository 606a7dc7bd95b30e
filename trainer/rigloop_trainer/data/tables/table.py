"""What every kind of table offers: named columns, and their numbers a block at a time."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from rigloop_protocol.common.arrays import Vector
from rigloop_protocol.common.errors import InputError, choices
from rigloop_protocol.task.schema import TableOptions
from rigloop_protocol.task.units import is_unit

MAX_BYTES = 100_000_000_000
MAX_COLUMNS = 2_000


class Kind(Enum):
    """How a column's cells become numbers."""

    NUMBER = auto()
    DATE = auto()  # To seconds.
    LABEL = auto()  # Equal cells to equal numbers.


class Heading(NamedTuple):
    """A header's cell. `Angle (deg)` has the name `Angle` and the unit `deg`."""

    text: str
    name: str
    unit: str


class Block(NamedTuple):
    """Rows that follow one another in a table.

    Attributes:
        columns: by index from 0. A missing value is NaN.
        sections: a number for each row, which changes wherever the table itself shows a break.
        skipped: lines that are not among the rows, counted by the reason why.
    """

    columns: dict[int, Vector]
    sections: Vector
    skipped: dict[str, int]


class Table(ABC):
    """A table, opened.

    Attributes:
        kinds: what its columns seem to hold.
        clock: the column of seconds, if the format itself has one.
    """

    name: str
    headings: Sequence[Heading]
    kinds: Sequence[Kind]
    options: TableOptions
    why_no_header = ""
    clock: int | None = None

    @abstractmethod
    def blocks(self, wanted: Mapping[int, Kind]) -> Iterator[Block]:
        """Yield some columns from the first row to the last, in bounded memory."""

    def column_of(self, column: str | int, name: str, command: bool) -> str | int:
        """Return what this table calls the `column` of a task's signal or command `name`."""
        return column

    def kind_of_time(self, index: int) -> Kind:
        dated = self.kinds[index] is Kind.DATE or self.options.time_format
        return Kind.DATE if dated and index != self.clock else Kind.NUMBER

    def title(self, index: int) -> str:
        """Return what a message calls a column."""
        text = self.headings[index].text
        return f'"{text}"' if text else str(index + 1)

    def find(self, column: str | int, purpose: str) -> int:
        """Return the index of the column that a task names, by its number from 1 or its heading."""
        found = self.matches(column)
        if len(found) == 1:
            return found[0]
        named = f"which the task names for {purpose}"
        if found:
            numbers = " and ".join(str(index + 1) for index in found)
            raise InputError(
                f'{self.name} has more than one column "{column}", {named}: columns {numbers}. '
                f"Give its number instead, as in column = {found[0] + 1}."
            )
        if isinstance(column, int):
            remedy = f"It has {len(self.headings)} columns, numbered from 1."
        elif any(heading.text for heading in self.headings):
            texts = [heading.text for heading in self.headings if heading.text]
            remedy = choices(column, texts, "Its columns are")
        else:
            remedy = f"It has no header{self.why_no_header}. Give numbers, as in column = 2."
        shown = column if isinstance(column, int) else f'"{column}"'
        raise InputError(f"{self.name} has no column {shown}, {named}. {remedy}")

    def matches(self, column: str | int) -> list[int]:
        """Return the columns that a name fits best: exactly, or but for case, spaces and unit."""
        if isinstance(column, int):
            return [column - 1] if column <= len(self.headings) else []
        for spell in (str.strip, _loosely):
            for spellings in ([h.text for h in self.headings], [h.name for h in self.headings]):
                fitting = [i for i, s in enumerate(spellings) if s and spell(s) == spell(column)]
                if fitting:
                    return fitting
        numbered = re.fullmatch(r"column_([1-9]\d{0,8})", column)
        return self.matches(int(numbered[1])) if numbered else []


def heading_of(text: str, unit: str = "") -> Heading:
    """Return a heading. `unit` is from a row of units, if the table has one."""
    text = " ".join(text.split())
    if marked := re.fullmatch(r"(.+?) ?[(\[（]([^()\[\]]*)[)\]）]", text):
        # `gyro[0]` has an index, and SPICE's `V(in)` a node.
        indexed = marked[2].isdigit() or text.lower() == "v(in)"
        return Heading(text, marked[1], unit if indexed else marked[2].strip())
    return Heading(text, text, unit.strip(" ()[]-"))


def unit_at_end(name: str) -> tuple[str, str]:
    """Split a name such as `pole_deg` or `speed_mm_s` into its stem and its unit, if it has one."""
    split = re.fullmatch(r"(.+?)[_ /]([a-z]{2,})((?:_per_|[_/])s)?", name.lower())
    # These are as likely to mean the input, the least, and metres a second.
    if split is None or split[2] in ("in", "min", "ms") or not is_unit(split[2]):
        return name, ""
    return name[: split.end(1)], split[2] + ("/s" if split[3] else "")


def check_width(name: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{name} has {columns:,} columns or more, and the limit is {MAX_COLUMNS:,}. "
            "A table has one row for each tick and one column for each signal."
        )


def _loosely(text: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold()) or text
