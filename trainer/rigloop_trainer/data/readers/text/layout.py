"""Choose the reader's options from the first lines of a text table.

The rows are the lines of the commonest shape, and the header is the nearest line above them that
has a name for each of their cells.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.schema import TableOptions
from rigloop_protocol.task.units import is_unit
from rigloop_trainer.data.tables.table import Heading, Kind, check_width, heading_of

SEPARATORS = "\t;|, "
COMMENT_MARKS = ("#", "%", "//", "```")
MISSING = (
    *("", "-", "--", "na", "n/a", "null", "<na>", "none", "nat", "ovf", "nan(ind)", "-nan(ind)"),
    *("#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?"),
)
SWITCHES = {"true": "1", "false": "0", "on": "1", "off": "0", "high": "1", "low": "0"}

_NUMBER = re.compile(r"[-+−]?((\d+([.,]\d+|\.)?|\.\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_DATE = re.compile(r"\d{1,4}[-/. ]\w{1,9}[-/. ]\d{1,4}([ T].*)?|\d+:\d\d[\d:.,]*( ?[AP]M)?")
_NOTES = re.compile(r"omment|note|remark|event|marker|message|annotation|^$", re.IGNORECASE)

Row: TypeAlias = list[str]


class Layout(NamedTuple):
    """Where a table's rows start, and how they are written.

    Attributes:
        lines_above: how many lines come before the first row.
        cells: how many cells most rows have.
        why_no_header: a clause for a message, if lines stand above the rows and none is a header.
        days: by column of times of day, the column of their dates.
        rewrites: what makes plain rows of the file's lines, in order.
    """

    separator: str
    decimal: str
    lines_above: int
    cells: int
    headings: list[Heading]
    kinds: list[Kind]
    why_no_header: str
    days: dict[int, int]
    rewrites: Sequence[Callable[[str], str]] = ()


def layout_of(name: str, lines: Sequence[str], options: TableOptions) -> Layout:
    """Return the layout that reads the most of `lines` as numbers."""
    top = options.header_line or 0
    splits = {mark: [cells_of(s, mark) for s in lines] for mark in options.separator or SEPARATORS}
    separator = max(splits, key=lambda mark: _digits_read(splits[mark][top:]))
    rows = splits[separator]
    check_width(name, max(map(len, rows), default=0))
    numeric = [row for row in rows[top:] if len(row) > 1 and any(map(_is_number, row))]
    if not numeric:
        raise InputError(
            f"{name} has no row of numbers in its first {len(lines)} lines. A table has one row "
            "for each tick, with a number in each cell. If its cells are not parted by commas, "
            "semicolons, tabs, bars or spaces, set table.separator in the task."
        )
    # Counted from the end, so that a tie goes to the rows and not to the details above them.
    cells = Counter(map(len, reversed(numeric))).most_common(1)[0][0]
    usual = [row for row in numeric if len(row) == cells]
    kinds = [kind_of(column) for column in zip(*usual, strict=True)]
    first = next(n for n in range(top, len(rows)) if _fits(rows[n], kinds) or rows[n] is usual[-1])

    above, needed = list(map(_uncommented, rows[:first])), max(map(_filled, usual))
    at = _header_line(above, needed, rows[first:]) if options.header_line is None else top
    header, units = above[at - 1] if at else [], next(filter(any, above[at:]), [])
    units = units if at and _is_units(units[:needed]) else []
    placed = at or options.header_line == 0 or not any(map(any, above))
    if placed:  # Below a header, a damaged row is a row all the same.
        below = (n for n in range(at, first) if above[n] is not units)
        first = next((n for n in below if _has_numbers(rows[n], kinds)), first)
    width = max(needed, _filled(header))
    headings = list(map(heading_of, (header + [""] * width)[:width], units + [""] * width))
    kinds = (kinds + [Kind.LABEL] * width)[:width]
    dated = {n: ":" in usual[-1][n] for n, kind in enumerate(kinds) if kind is Kind.DATE}
    days = {time: day for day in dated for time in dated if dated[time] and not dated[day]}
    decimal = options.decimal or _decimal_mark(name, separator, rows[first:])
    why_no_header = "" if placed else _why_no_header(above, cells)
    return Layout(separator, decimal, first, cells, headings, kinds, why_no_header, days)


def cells_of(line: str, separator: str) -> Row:
    if separator == " ":  # Columns may be aligned, and `Time (s)` is one heading.
        line = re.sub(r" +(?=[(\[])", "\t", line.strip())
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # One enormous cell: this is not the separator.
        return []
    return [cell.strip() for cell in cells]


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None or cell.lower() in SWITCHES


def is_value(cell: str) -> bool:
    return _is_number(cell) or _DATE.fullmatch(cell) is not None


def begins_with_value(line: str, separator: str) -> bool:
    """Return whether a line's first cell is a number or a date."""
    return any(map(is_value, cells_of(line, separator)[:1]))


def _digits_read(rows: Sequence[Row]) -> int:
    return sum(len(cell) for row in rows if len(row) > 1 for cell in row if _is_number(cell))


def _filled(row: Row) -> int:
    """Return a row's length without the empty cells at its end."""
    return max((n for n, cell in enumerate(row, start=1) if cell), default=0)


def kind_of(column: Sequence[str]) -> Kind:
    given = [cell for cell in column if cell.lower() not in MISSING]
    if 2 * sum(map(_is_number, given)) > len(given):
        return Kind.NUMBER
    return (
        Kind.DATE if 2 * sum(bool(_DATE.fullmatch(c)) for c in given) > len(given) else Kind.LABEL
    )


def _fits(row: Row, kinds: Sequence[Kind]) -> bool:
    """Return whether a line has a value, or none, wherever the rows have values."""
    cells = [cell for cell, kind in zip(row, kinds, strict=False) if kind is not Kind.LABEL]
    return _has_numbers(row, kinds) and all(is_value(c) or c.lower() in MISSING for c in cells)


def _has_numbers(row: Row, kinds: Sequence[Kind]) -> bool:
    cells = [cell for cell, kind in zip(row, kinds, strict=False) if kind is Kind.NUMBER]
    return len(cells) == kinds.count(Kind.NUMBER) and any(map(_is_number, cells))


def _uncommented(row: Row) -> Row:
    row = row[1:] if row and row[0] in COMMENT_MARKS else row
    return [cell if n else re.sub("^([#%]|//)+ *", "", cell) for n, cell in enumerate(row)]


def _header_line(above: list[Row], needed: int, rows: list[Row]) -> int:
    """Return the header's line, from 1, or 0 if there is none."""
    widest = max(map(len, rows))
    used = min(needed, len({n for row in rows for n, cell in enumerate(row) if cell}))
    # Headings past the rows' end could also mean that a cell is missing from their middle.
    # Numbers are headings if they are few, or count up as channels do.
    fitting = {
        line: values
        for line, row in enumerate(above, start=1)
        if needed <= len(row) and used <= 2 * sum(map(bool, row))
        if all(map(_NOTES.search, row[widest:]))
        if 2 * len(values := [c for c in row[:needed] if is_value(c) and c[-1].isdigit()]) < needed
        or (
            values == sorted({c for c in row[1:] if c.isdecimal()}, key=float) and ":" not in row[0]
        )
    }
    *others, last = [0, *fitting]
    if others[1:] and _is_units(above[last - 1]):
        line = others[-1]
        while line - 1 in others[1:] and _is_units(above[line - 1]):
            line -= 1
        return line
    return max(fitting, key=lambda line: (not fitting[line], line), default=0)


def _why_no_header(above: list[Row], cells: int) -> str:
    line, row = max(enumerate(above, start=1), key=lambda item: (_filled(item[1]), item[0]))
    misfit = f"has {len(row)} cells where the rows have {cells}. Quote any cell that holds the "
    misfit += "separator, as a decimal comma may"
    cause = "is not all names. Name each column" if len(row) == cells else misfit
    return f": line {line} {cause}, or set table.header_line"


def _is_units(row: Row) -> bool:
    """Return whether most cells are units, or one unit comes twice, which no heading does."""
    units = sum(not cell.strip("-") or cell[0] in "([" or is_unit(cell) for cell in row)
    return 2 * units >= len(row) or any(c and row.count(c) > 1 and is_unit(c) for c in row)


def _decimal_mark(name: str, separator: str, rows: Sequence[Row]) -> str:
    numbers = [cell for row in rows for cell in row if _is_number(cell)]
    commas, points = ([cell for cell in numbers if mark in cell] for mark in ",.")
    mark, marked = (",", commas) if len(commas) > len(points) else (".", points)
    thousands = all(re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", cell) for cell in marked)
    if marked and thousands and (mark == "," or separator == ";"):
        raise InputError(
            f'in {name}, the "{mark}" of "{marked[0]}" may be a decimal mark or may part '
            f'thousands. If it is a decimal mark, set table.decimal = "{mark}" in the task. '
            "If not, save the table without thousands separators."
        )
    return mark
