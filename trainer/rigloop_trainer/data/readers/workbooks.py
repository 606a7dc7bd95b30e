"""An Excel workbook. Its sheet is read as text would be, with any title, units and totals."""

import csv
import datetime
import warnings
from collections.abc import Iterator
from contextlib import closing
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

from rigloop_protocol.common.errors import InputError, choices
from rigloop_trainer.data.readers.files import Converted, reading
from rigloop_trainer.data.tables.table import check_width

MAX_ROWS = 1 << 20  # Excel's own
_HEAD_ROWS = 300


def sheet_as_text(path: Path, name: str | None) -> Converted:
    """Return the sheet of this name, or else the one with the table, as tab-separated UTF-8."""
    if not (find_spec("openpyxl") and find_spec("defusedxml")):
        raise InputError(f'{path} is a workbook. To read it: pip install "rigloop[excel]"')
    import openpyxl

    with reading(path, "a workbook"), path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They are about styles and charts.
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
            sheets = {sheet.title: sheet for sheet in book.worksheets}
            name = _chosen(path, sheets, name)
            text = Converted(f'{path}, sheet "{name}"' if len(sheets) > 1 else str(path))
            with text.path.open("w", encoding="utf-8", newline="") as copy:
                rows = ([_text(cell) for cell in row] for row in _rows(path, sheets[name]))
                csv.writer(copy, "excel-tab").writerows(_padded(rows))
    return text


def _chosen(path: Path, sheets: dict[str, Any], name: str | None) -> str:
    if name is not None and name not in sheets:
        raise InputError(f'{path} has no sheet "{name}". {choices(name, sheets, "Its sheets are")}')
    if name is not None or len(sheets) == 1:
        return name or next(iter(sheets))
    lengths = {
        title: sum(
            sum(isinstance(cell, int | float) for cell in row) > 1
            for row in islice(_rows(path, sheet), _HEAD_ROWS)
        )
        for title, sheet in sheets.items()
    }
    # A summary or a list of settings is much shorter than a log.
    tables = [title for title, rows in lengths.items() if 10 * rows >= max(lengths.values())]
    if len(tables) > 1:
        raise InputError(
            f"{path} may have its table on any of the sheets {', '.join(tables)}. Choose one, as "
            f'in table.sheet = "{tables[0]}".'
        )
    return tables[0]


def _rows(path: Path, sheet: Any) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # Some programs declare a wrong size, which would cut the sheet short.
    for number, row in enumerate(sheet.iter_rows(values_only=True)):
        if number == MAX_ROWS:
            raise InputError(f"{path} has over {MAX_ROWS:,} rows, the limit. Save it as CSV.")
        check_width(str(path), len(row))
        yield row


def _padded(rows: Iterator[list[str]]) -> Iterator[list[str]]:
    """A workbook does not store the empty cells at a row's end."""
    head = list(islice(rows, _HEAD_ROWS))
    width = max(map(len, head), default=0)
    for part in head, rows:
        yield from ((row + [""] * width)[:width] for row in part)


def _text(cell: Any) -> str:
    if isinstance(cell, datetime.timedelta):
        return repr(cell.total_seconds())
    return "" if cell is None else " ".join(str(cell).split())
