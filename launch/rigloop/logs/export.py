"""A log as a table that other programs read, and that `train` reads back."""

import io
import zipfile
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np

from rigloop_protocol.common.errors import InputError, choices
from rigloop_protocol.common.files import replacing
from rigloop_protocol.log.reader import Columns, Log
from rigloop_protocol.task.schema import Task

KINDS = (".csv", ".parquet", ".npz", ".npy", ".mcap")
_WHOLE_NUMBERS = ("episode", "tick", "ending", "reason")


def export_log(log: Log, path: Path) -> int:
    """Write a log in the format that the name's ending says. Return the number of rows."""
    if (kind := path.suffix.lower()) in (".mcap", ""):
        from rigloop.logs.bag_export import export_bag

        return export_bag(log, path)
    if kind not in KINDS:
        raise InputError(f"cannot tell which format {path} is. {choices(kind, KINDS)}")
    headings, rows = _headings(log.task), 0
    # Only text can be written a piece at a time. Its header comes with a piece of no rows.
    text = chain([dict.fromkeys(headings, np.empty(0))], log.batches())
    with replacing(path) as draft, draft.open("wb") as file:
        for piece in text if kind == ".csv" else [log.columns(list(headings))]:
            rows += len(piece["tick"])
            _write(_titled(piece, headings), kind, file)
    return rows


def _titled(columns: Columns, headings: dict[str, str]) -> dict[str, Any]:
    return {
        heading: columns.pop(name).astype(np.int64) if name in _WHOLE_NUMBERS else columns[name]
        for name, heading in headings.items()
    }


def _write(columns: dict[str, Any], kind: str, file: IO[bytes]) -> None:
    if kind == ".npy":
        fields = [(heading, column.dtype) for heading, column in columns.items()]
        np.save(file, np.rec.fromarrays(list(columns.values()), dtype=np.dtype(fields)))
    elif kind == ".npz":  # np.savez would take a column called "file" for its own argument.
        with zipfile.ZipFile(file, "w") as archive:
            for heading, column in columns.items():
                with archive.open(f"{heading}.npy", "w", force_zip64=True) as member:
                    np.save(member, column)
    else:
        import polars as pl

        table, packed = pl.DataFrame(columns, nan_to_null=True), io.BytesIO()
        if kind == ".csv":
            table.write_csv(packed, include_header=not file.tell())
        else:
            table.write_parquet(packed)
        file.write(packed.getbuffer())  # Polars would hide a full disk in an error of its own.


def _headings(task: Task) -> dict[str, str]:
    """Return each log column's heading. The task's own names win over ours."""
    signals = {f"reading.{n}": _heading(n, signal.column) for n, signal in task.measured.items()}
    parts = dict(zip(task.action.names, task.action.columns, strict=True))
    signals |= {f"command.{name}": _heading(name, column) for name, column in parts.items()}
    signals |= {f"reference.{n}": _heading(n, each.column) for n, each in task.reference.items()}
    first = {name: name for name in ("episode", "tick", "time")}
    last = {name: name for name in ("reward", "ending", "reason", "round_trip", "lateness")}
    last |= {f"requested.{name}": f"requested_{name}" for name in parts}
    headings: dict[str, str] = {}
    for name, heading in (signals | first | last).items():
        while heading in headings.values():
            heading += "_"
        headings[name] = heading
    return {name: headings[name] for name in first | signals | last}


def _heading(name: str, column: str | int | None) -> str:
    heading = " ".join(column.splitlines()) if isinstance(column, str) else name
    # A spreadsheet would run a cell that begins like a formula.
    return f"'{heading}" if heading.lstrip().startswith(("=", "+", "-", "@")) else heading
