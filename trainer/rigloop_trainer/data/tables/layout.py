"""Choose the reader's options from the first lines of a text table."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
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
MONITOR_STAMP = re.compile(r"^\d\d:\d\d:\d\d\.\d{3} -> ?", re.MULTILINE)  # The Arduino IDE's.

_NAMED_NUMBER = re.compile(r"\b[^\W\d]\w{0,30} ?[:=] ?[-+]?[\d.]+")
_NUMBER = re.compile(r"[-+−]?((\d+([.,]\d+|\.)?|\.\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_DATE = re.compile(r"\d{1,4}[-/. ]\w{1,9}[-/. ]\d{1,4}([ T].*)?|\d+:\d\d[\d:.,]*( ?[AP]M)?")

Row: TypeAlias = list[str]


class Layout(NamedTuple):
    """Where a table's rows start, and how they are written.

    Attributes:
        lines_above: how many lines come before the first row.
        cells: how many cells most rows have.
        why_no_header: a clause for a message, if a line that looks like a header does not fit.
        stamped: a serial monitor has put the time of day in front of each line.
    """

    separator: str
    decimal: str
    lines_above: int
    cells: int
    headings: list[Heading]
    kinds: list[Kind]
    why_no_header: str
    stamped: bool


def layout_of(name: str, lines: Sequence[str], options: TableOptions) -> Layout:
    """Return the layout that reads the most of `lines` as numbers."""
    stamped = any(map(MONITOR_STAMP.match, lines))
    top, lines = options.header_line or 0, _rejoined([MONITOR_STAMP.sub("", s) for s in lines])
    if options.separator is None:
        _check_unnamed(name, lines[top:])
    splits = {
        mark: [_cells(line, mark) for line in lines] for mark in options.separator or SEPARATORS
    }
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
    first = next(
        n for n in range(top, len(rows)) if _is_data(rows[n], kinds) or rows[n] is usual[-1]
    )

    above = {n: row for n, row in enumerate(rows[:first], start=1) if any(row)}
    if options.header_line is None:
        header, units, why_no_header = _header(above, usual, max(map(len, numeric)))
    else:
        header, units, why_no_header = above.get(top, []), above.get(top + 1, []), ""
    width = max(_filled(row) for row in [header, *usual])
    header = [header[0].lstrip("#%/ "), *header[1:]] if header else []
    padding = [""] * width
    headings = list(map(heading_of, (header + padding)[:width], units + padding))
    kinds = (kinds + [Kind.LABEL] * width)[:width]
    decimal = options.decimal or _decimal_mark(name, separator, rows[first:])
    return Layout(separator, decimal, first, cells, headings, kinds, why_no_header, stamped)


def _check_unnamed(name: str, lines: Sequence[str]) -> None:
    """Refuse lines such as a serial plotter reads, whose names may come in any order."""
    named = [s for s in lines if _NAMED_NUMBER.match(s) and len(_NAMED_NUMBER.findall(s)) > 1]
    if 2 * len(named) > sum(map(bool, lines)):
        raise InputError(
            f'{name} has a name before each number, as in "{named[0][:40]}". Put the names in one '
            "header line, with only numbers below it."
        )


def _rejoined(lines: Sequence[str]) -> list[str]:
    """Return the lines, with a quoted cell that spans several moved up to the first of them."""
    joined = list(lines)
    for first, line in enumerate(joined):
        if line.count('"') % 2 and re.search(f'(^|[{SEPARATORS}])"[^"]*$', line):
            last = next((n for n in range(first + 1, len(lines)) if lines[n].count('"') % 2), first)
            joined[first : last + 1] = [" ".join(lines[first : last + 1])] + [""] * (last - first)
    return joined


def _cells(line: str, separator: str) -> Row:
    if separator == " ":  # Columns may be aligned, and `Time (s)` is one heading.
        line = re.sub(r" +(?=[(\[])", "\t", line.strip())
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # One enormous cell: this is not the separator.
        return []
    return [cell.strip() for cell in cells]


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None or cell.lower() in SWITCHES


def begins_with_value(line: str, separator: str) -> bool:
    """Return whether a line's first cell is a number or a date."""
    return any(_is_number(cell) or _DATE.fullmatch(cell) for cell in _cells(line, separator)[:1])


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


def _is_data(row: Row, kinds: Sequence[Kind]) -> bool:
    """Return whether a row has numbers where the others have them, more often than words."""
    cells = [cell for cell, kind in zip(row, kinds, strict=False) if kind is Kind.NUMBER]
    numbers, missing = sum(map(_is_number, cells)), sum(c.lower() in MISSING for c in cells)
    whole = len(cells) == kinds.count(Kind.NUMBER)
    comment = bool(row) and row[0].startswith(COMMENT_MARKS) and row[0].lower() not in MISSING
    titled = bool(row) and kinds[0] is not Kind.LABEL and row[0].isalpha() and numbers == 1
    return whole and not comment and not titled and 2 * numbers > len(cells) - missing


def _header(above: dict[int, Row], usual: list[Row], widest: int) -> tuple[Row, Row, str]:
    """Return the nearest line above the rows that has a cell for each column, and its units."""
    needed = max(map(_filled, usual))
    uncommented = {n: row[1:] if row[0] in COMMENT_MARKS else row for n, row in above.items()}
    fitting = [
        row
        for row in uncommented.values()
        if needed <= len(row) and _filled(row) <= widest and not all(map(_is_number, row))
    ]
    if len(fitting) > 1 and _is_units(fitting[-1]):
        return fitting[-2], fitting[-1], ""
    named = [row for row in fitting if 2 * sum(map(bool, row)) >= needed]
    if named or not above:
        return named[-1] if named else [], [], ""
    line, row = max(above.items(), key=lambda item: len(item[1]))
    return [], [], (
        f": line {line} has {len(row)} cells where the rows have {len(usual[0])}. Quote any cell "
        "that holds the separator, as a decimal comma may, or set table.header_line"
    )  # fmt: skip


def _is_units(row: Row) -> bool:
    units = sum(not cell.strip("-") or cell[0] in "([" or is_unit(cell) for cell in row)
    return 2 * units >= len(row)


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
