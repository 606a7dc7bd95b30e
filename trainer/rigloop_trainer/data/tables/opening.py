"""Open whatever the user gave as a table. Polars is loaded only once the limits are met."""

import os
import re
from pathlib import Path
from typing import Any

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.files import check_readable, encoding_of
from rigloop_protocol.task.schema import TableOptions
from rigloop_trainer.data.tables.layout import layout_of
from rigloop_trainer.data.tables.table import MAX_BYTES, Table

_HEAD_BYTES = 1 << 18
_HEAD_LINES = 300
_PACKED = (b"\x1f\x8b", b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf", b"Rar!\x1a")
_HIGH_BYTES = bytes(range(128, 256))  # The head may end inside a character.


def open_table(source: Any, options: TableOptions) -> Table:
    """Return the table in a file, whatever its name ends in, or in a Python object."""
    if not isinstance(source, str | os.PathLike):
        from rigloop_trainer.data.tables.frames import frame_table

        return frame_table(source, options)
    path = Path(source)
    check_readable(path, "table", MAX_BYTES)
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if head.startswith(_PACKED):
        raise InputError(f"{path} is compressed. Unpack it first, and give the table inside.")
    if head.startswith((b"PAR1", b"\x93NUMPY", b"PK\x03\x04")):
        from rigloop_trainer.data.tables.frames import numpy_table, parquet_table

        return (parquet_table if head.startswith(b"PAR1") else numpy_table)(path, options)

    if re.match(rb"episode_*,tick_*,time_*,.*,round_trip_*,lateness", head):
        options = TableOptions()  # Our own export, whatever the task's other tables are like.
    encoding = options.encoding or encoding_of(head.rstrip(_HIGH_BYTES))
    try:
        with path.open(encoding=encoding, errors="replace") as file:
            text = file.read(_HEAD_BYTES)
    except (LookupError, UnicodeError):
        raise InputError(f'{path} cannot be read as "{encoding}". Check table.encoding.') from None
    if len(re.findall(r"[\x01-\x08\x0e-\x19]", text)) > 5 + len(text) / 100:
        raise InputError(f"{path} is not a log or a table. Give MCAP, plain CSV, Parquet or NumPy.")
    lines = text.split("\n")
    if len(head) == _HEAD_BYTES and len(lines) > 1:
        lines.pop()  # Probably not whole.
    layout = layout_of(str(path), lines[: _HEAD_LINES + (options.header_line or 0)], options)

    from rigloop_trainer.data.tables.text import TextTable

    return TextTable(path, encoding, layout, options)
