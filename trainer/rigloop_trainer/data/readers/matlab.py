"""MATLAB's .mat files up to version 7: vectors, matrices, and structures of them."""

import os
import struct
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.schema import TableOptions
from rigloop_trainer.data.readers.files import check_whole, reading
from rigloop_trainer.data.readers.frames import array_table
from rigloop_trainer.data.tables.table import Table

_SPARE_BYTES = 500_000_000
_HEADER_BYTES = 128
_COMPRESSED = 15  # The type of an element that holds another, deflated.


def matlab_table(path: Path, options: TableOptions) -> Table:
    """Return the longest variables as columns. Shorter ones are settings, not signals.

    A loop that fills `x(k + 1)` from `u(k)` leaves `u` one short, so it lacks its last row.
    """
    with reading(path, "a MATLAB file"):
        arrays = _arrays(path, _SPARE_BYTES + 10 * _unpacked_size(path))
    if not arrays:
        raise InputError(
            f"{path} has no vector or matrix of numbers. If it holds a table or a timeseries, "
            "which only MATLAB reads, save that with writetable or writetimetable, as CSV."
        )
    rows = max(map(len, arrays.values()))
    columns = {
        name: array if len(array) == rows else np.append(array, np.nan * array[-1:], axis=0)
        for name, array in arrays.items()
        if len(array) >= rows - 1
    }
    return array_table(str(path), columns if len(columns) > 1 else columns.popitem()[1], options)


def _arrays(path: Path, memory: int) -> dict[str, np.ndarray]:
    with tempfile.TemporaryDirectory(prefix="rigloop-") as folder:
        script, saved = Path(__file__).with_name("matlab_to_npz.py"), Path(folder, "arrays.npz")
        done = subprocess.run(
            [sys.executable, script, path, saved, str(memory)],
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            capture_output=True,
        )
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise ValueError(said or "it is damaged")
        with np.load(saved) as archive:
            names, *arrays = archive.values()
    return dict(zip(names.tolist(), arrays, strict=True))


def _unpacked_size(path: Path) -> int:
    """Return the bytes that the variables take at most. Refuse too many, before they are held."""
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
    return unpacked
