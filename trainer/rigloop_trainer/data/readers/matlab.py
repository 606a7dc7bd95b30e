"""MATLAB's .mat files up to version 7: vectors, matrices, and structures of them."""

import struct
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.schema import TableOptions
from rigloop_trainer.data.readers.files import check_whole, reading
from rigloop_trainer.data.tables.frames import array_table
from rigloop_trainer.data.tables.table import Table

_HEADER_BYTES = 128
_COMPRESSED = 15  # The type of an element that holds another, deflated.


def matlab_table(path: Path, options: TableOptions) -> Table:
    """Return the longest variables as columns. Shorter ones are settings, not signals."""
    with reading(path, "a MATLAB file"), warnings.catch_warnings():
        warnings.simplefilter("error")  # The library only warns of a variable that it cannot read.
        _check_unpacked_size(path)
        arrays = dict(_arrays(loadmat(path, appendmat=False, simplify_cells=True), ""))
    if not arrays:
        raise InputError(
            f"{path} has no vector or matrix of numbers. If it holds a table or a timeseries, "
            "which only MATLAB reads, save that with writetable or writetimetable, as CSV."
        )
    rows = max(map(len, arrays.values()))
    columns = {name: array for name, array in arrays.items() if len(array) == rows}
    return array_table(str(path), columns if len(columns) > 1 else columns.popitem()[1], options)


def _arrays(value: Any, name: str) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            if not key.startswith("__"):
                yield from _arrays(inner, f"{name}.{key}".lstrip("."))
    elif isinstance(value, list):  # An array of structures, as Simulink's `signals` is.
        for place, inner in enumerate(value, start=1):
            yield from _arrays(inner, f"{name}_{place}")
    elif isinstance(value, np.ndarray) and value.dtype.kind in "fiub" and value.ndim in (1, 2):
        # Simulink's To File block writes a row for each signal.
        yield name, value.T if value.shape[-1] > len(value) else value


def _check_unpacked_size(path: Path) -> None:
    """The library would unpack a variable of any size."""
    check_whole(path, unpacked := path.stat().st_size, unpacked)
    with path.open("rb") as file:
        order = {b"IM": "<", b"MI": ">"}.get(file.read(_HEADER_BYTES)[-2:])
        while order and len(tag := file.read(8)) == 8:
            kind, size = struct.unpack(f"{order}II", tag)
            end, stream = file.tell() + size, zlib.decompressobj()
            while kind == _COMPRESSED and (piece := file.read(min(1 << 14, end - file.tell()))):
                unpacked += len(stream.decompress(piece))
                check_whole(path, file.tell(), unpacked)
            file.seek(end)
