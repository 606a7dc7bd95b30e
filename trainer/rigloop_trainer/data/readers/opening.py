"""Tell a source's format from its contents, and open it. Each library is loaded only if needed."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.files import check_readable, encoding_of
from rigloop_protocol.common.validation import validate
from rigloop_protocol.task.schema import TableOptions, Task
from rigloop_trainer.data.readers.files import Gzipped, TextFile, zip_members
from rigloop_trainer.data.readers.signatures import (
    bag_files,
    refuse_other_formats,
    tables_in,
)
from rigloop_trainer.data.readers.text.packed import unpacked_layout
from rigloop_trainer.data.tables.table import MAX_BYTES, Table

_HEAD_BYTES = 1 << 18
_HEAD_LINES = 300
_HIGH_BYTES = bytes(range(128, 256))  # The head may end inside a character.


def open_table(source: Any, options: TableOptions, task: Task | None = None) -> Table:
    """Return the table in a file, a bag, a folder of one CSV for each topic, or a Python object."""
    if not isinstance(source, str | os.PathLike):
        from rigloop_trainer.data.readers.frames import frame_table

        return frame_table(source, options)
    path = Path(source)
    if files := bag_files(path):
        from rigloop_trainer.data.readers.bag_files import Bag
        from rigloop_trainer.data.readers.bags import BagTable

        return BagTable(Bag(path, files), options, task)
    if (files := tables_in(path)) != [path]:
        from rigloop_trainer.data.readers.merged import MergedTable

        tables = [open_table(file, options) for file in files]
        return MergedTable(tables, task) if len(tables) > 1 else tables[0]
    check_readable(path, "table", MAX_BYTES)
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if head.startswith(b"\x1f\x8b"):
        with (packed := Gzipped(path)).binary() as unpacked:
            head = unpacked.read(_HEAD_BYTES)
        if re.match(rb"PAR1|\x93NUMPY|PK\x03\x04|MATLAB|\x89MCAP|#ROSBAG|SQLite|\x1f\x8b", head):
            raise InputError(f"{path} is compressed, and holds no text. Unpack it first.")
        return _text_table(packed, head, options)
    return _binary_table(path, head, options) or _text_table(path, head, options)


def table_options(changes: Mapping[str, Any]) -> TableOptions:
    """Return the options that `--set table.KEY=VALUE` gives, where there is no task."""
    given = {key.removeprefix("table."): value for key, value in changes.items()}
    return validate(given, TableOptions, "table")


def _binary_table(path: Path, head: bytes, options: TableOptions) -> Table | None:
    members = zip_members(path) if head.startswith(b"PK\x03\x04") else []
    arrays = members and all(name.endswith(".npy") for name in members)
    if arrays or head.startswith((b"PAR1", b"\x93NUMPY")):
        from rigloop_trainer.data.readers.frames import numpy_table, parquet_table

        return (parquet_table if head.startswith(b"PAR1") else numpy_table)(path, options)
    if "xl/workbook.xml" in members:
        from rigloop_trainer.data.readers.workbooks import sheet_as_text

        sheet = sheet_as_text(path, options.sheet)
        with sheet.path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        return _text_table(sheet, head, replace(options, separator="\t", encoding="utf-8"))
    # Version 4, which Dymola and oscilloscopes write, has no signature.
    if head.startswith(b"MATLAB 5.0") or (path.suffix.lower() == ".mat" and 0 in head[:4]):
        from rigloop_trainer.data.readers.matlab import matlab_table

        return matlab_table(path, options)
    return None


def _text_table(source: TextFile, head: bytes, options: TableOptions) -> Table:
    refuse_other_formats(str(source), head)
    if re.match(rb"episode_*,tick_*,time_*,.*,round_trip_*,lateness", head):
        options = TableOptions()  # Our own export, whatever the task's other tables are like.
    encoding = options.encoding or encoding_of(head.rstrip(_HIGH_BYTES))
    try:
        with source.open(encoding=encoding, errors="replace") as file:
            text = file.read(_HEAD_BYTES)
    except (LookupError, UnicodeError):
        raise InputError(
            f'{source} cannot be read as "{encoding}". Check table.encoding.'
        ) from None
    if len(re.findall(r"[\x01-\x08\x0e-\x19]", text)) > 5 + len(text) / 100:
        raise InputError(f"{source} is not a log or a table that rigloop knows. Save it as CSV.")
    if re.match(r'\s*\{\s*"', text):
        from rigloop_trainer.data.readers.json_lines import json_lines_table

        return json_lines_table(source, encoding, options)
    lines = text.split("\n")
    if len(head) == _HEAD_BYTES and len(lines) > 1:
        lines.pop()  # Probably not whole.
    lines = lines[: _HEAD_LINES + (options.header_line or 0)]
    layout = unpacked_layout(str(source), lines, options)

    from rigloop_trainer.data.readers.text.parsing import TextTable

    return TextTable(source, encoding, layout, options)
