"""Keep transitions on disk when there are too many for memory."""

import os
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
from platformdirs import user_cache_dir

from rigloop_protocol.common.arrays import Indices
from rigloop_protocol.common.errors import RunError
from rigloop_trainer.data.transitions import FIELDS, Transitions

MEMORY_BYTES = 1 << 26
NEAR_ROWS = 1 << 14  # Rows this close together are read at once, with all between.


def gathered(pieces: Iterable[Transitions]) -> Transitions:
    """Return the pieces as one: in memory if they are few, and else on disk."""
    coming, held, size = iter(pieces), [], 0
    for piece in coming:
        held.append(piece)
        size += piece.bytes_in_memory
        if size > MEMORY_BYTES:
            return Spooled(chain((held.pop(0) for _ in range(len(held))), coming))
    return Transitions.joined(held)


class Spooled(Transitions):
    """Transitions in files with no name, which the system removes however the process ends."""

    def __init__(self, pieces: Iterator[Transitions]) -> None:
        folder = user_cache_dir("rigloop")  # /tmp is often itself in memory.
        self._files: dict[str, Any] = {}
        self._locks = {name: threading.Lock() for name in FIELDS}  # A file has one position.
        count = 0
        try:
            os.makedirs(folder, exist_ok=True)  # noqa: PTH103
            for name in FIELDS:
                self._files[name] = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
                weakref.finalize(self, self._files[name].close)
            for piece in pieces:
                count += len(piece)
                for name, file in self._files.items():
                    file.write(getattr(piece, name))
                    file.flush()
        except OSError as error:
            raise RunError(
                f"these transitions are too many for memory, and cannot be kept in {folder}: "
                f"{error.strerror}. Make room there. On Linux, XDG_CACHE_HOME moves that folder."
            ) from None

        def mapped(name: str) -> Any:
            like = getattr(piece, name)
            return np.memmap(self._files[name], like.dtype, "r+", shape=(count, *like.shape[1:]))

        super().__init__(*map(mapped, FIELDS), task=piece.task)
        self._mapped = {name: getattr(self, name) for name in FIELDS}

    @property
    def bytes_in_memory(self) -> int:
        return 0

    def __getitem__(self, rows: slice | Indices) -> Transitions:
        """Read from the files. Pages touched through the maps would stay in memory."""
        if isinstance(rows, slice):
            wanted = range(len(self))[rows]
            if wanted.step == 1:
                return Transitions(*(self._read(name, wanted) for name in FIELDS), task=self.task)
            rows = np.arange(wanted.start, wanted.stop, wanted.step)
        np.broadcast_to(False, len(self))[rows]  # Refuses what an array would refuse.
        rows = np.asarray(rows)
        rows = np.flatnonzero(rows) if rows.dtype.kind == "b" else rows % len(self)
        distinct, order = np.unique(rows, return_inverse=True)
        near = np.split(distinct, np.flatnonzero(np.diff(distinct // NEAR_ROWS)) + 1)
        found = [self[r[0] : r[-1] + 1][r - r[0]] for r in near if len(r)]
        return Transitions.joined(found or [self[:0]])[order]

    def _read(self, name: str, rows: range) -> Any:
        whole = getattr(self, name)
        if whole is not self._mapped[name]:  # The user has put another array in its place.
            return whole[rows.start : rows.stop]
        array = np.empty((len(rows), *whole.shape[1:]), whole.dtype)
        with self._locks[name]:
            file = self._files[name].raw  # The buffer would not see changes made through the map.
            file.seek(rows.start * whole.strides[0])
            left = array.ravel().view(np.uint8)
            while len(left):  # Systems cut short a read of 2 GB.
                left = left[file.readinto(left) :]
        return array

    def __reduce__(self) -> tuple[Any, ...]:
        """Arrive at a cluster's worker as ordinary arrays."""
        public = {name: item for name, item in vars(self).items() if not name.startswith("_")}
        return Transitions.__new__, (Transitions,), public
