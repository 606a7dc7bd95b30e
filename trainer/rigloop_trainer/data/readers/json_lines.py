"""JSON Lines: an object on each line. `{"imu": {"x": 1}, "obs": [2]}` gives `imu.x` and `obs_1`."""

import json
from collections.abc import Iterator
from itertools import count, islice
from typing import Any

import polars as pl

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.schema import TableOptions
from rigloop_trainer.data.readers.files import TextFile
from rigloop_trainer.data.readers.frames import FrameTable
from rigloop_trainer.data.readers.text.stretches import MAX_LINE
from rigloop_trainer.data.tables.table import Table, check_width

HEAD_ROWS = 2_000  # Every key that is to be a column appears within these.
BLOCK_ROWS = 1 << 16
BLOCK_CELLS = 1 << 19


def json_lines_table(file: TextFile, encoding: str, options: TableOptions) -> Table:
    def frames(names: list[str]) -> Iterator[pl.DataFrame]:
        rows = ([row.get(name) for name in names] for row in _rows(file, encoding, options))
        while block := list(islice(rows, min(BLOCK_ROWS, BLOCK_CELLS // len(names)))):
            yield pl.DataFrame(list(map(_column, names, zip(*block, strict=True))))

    head: dict[str, list[Any]] = {}
    for row in islice(_rows(file, encoding, options), HEAD_ROWS):
        for name, value in row.items():
            cells = head.setdefault(name, [])
            cells += [value] if value is not None and len(cells) < 100 else []
        check_width(str(file), len(head))
    if not head:
        raise InputError(f"{file} has no rows. Log some first.")
    return FrameTable(str(file), list(map(_column, head, head.values())), frames, options)


def _rows(file: TextFile, encoding: str, options: TableOptions) -> Iterator[dict[str, Any]]:
    with file.open(encoding=encoding, errors="replace") as text:
        for number in count(1):
            if not (line := text.readline(MAX_LINE)):
                return
            if not line.strip(" \t\n\0\x1a"):
                continue
            try:
                # Whole numbers become floats here, where one of any length is harmless.
                if not isinstance(row := _DECODER.decode(line), dict):
                    raise ValueError("it is not in braces")
                yield dict(_flat(row, ""))
            except (ValueError, RecursionError) as error:
                if len(line) == MAX_LINE:
                    cause = f"has over {MAX_LINE:,} characters"
                elif options.skip_bad_rows or (number > 1 and not line.endswith("\n")):
                    yield {}  # No transition crosses a row without numbers.
                    continue
                else:
                    cause = f"is not one JSON object ({getattr(error, 'msg', error)})"
                raise InputError(
                    f"{file}, line {number:,} {cause}. JSON Lines has one row on each line, as in "
                    '{"time": 0.02, "speed": 1.5}.'
                ) from None


_DECODER = json.JSONDecoder(parse_int=float)


def _flat(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flat(inner, f"{name}.{key}" if name else key)
    elif isinstance(value, list):
        for place, inner in enumerate(value, start=1):
            yield from _flat(inner, f"{name}_{place}")
    else:
        yield name, float(value) if isinstance(value, bool) else value


def _column(name: str, cells: Any) -> pl.Series:
    if any(isinstance(cell, str) for cell in cells):
        return pl.Series(name, [cell if cell is None else str(cell) for cell in cells], pl.String)
    return pl.Series(name, cells, pl.Float64)
