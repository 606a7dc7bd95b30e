"""Keep transitions on disk when there are too many for memory."""

import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO, Any

import numpy as np
import platformdirs

from rigloop_protocol.arrays import Indices
from rigloop_protocol.errors import RunError
from rigloop_trainer.data.transitions import FIELDS, Transitions

MEMORY_BYTES = 1 << 26


def gathered(pieces: Iterable[Transitions]) -> Transitions:
    """Return the pieces as one: in memory if they are few, and else on disk."""
    coming, held, size = iter(pieces), [], 0
    for piece in coming:
        held.append(piece)
        size += sum(getattr(piece, name).nbytes for name in FIELDS)
        if size > MEMORY_BYTES:
            return Spooled(chain(held, coming))
    return Transitions.joined(held)


class Spooled(Transitions):
    """Transitions in files with no name, which the system removes however the process ends."""

    def __init__(self, pieces: Iterator[Transitions]) -> None:
        folder = platformdirs.user_cache_dir("rigloop")  # /tmp is often itself in memory.
        self._files: dict[str, IO[bytes]] = {}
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
                f"{error.strerror}. Make room there, or set XDG_CACHE_HOME to another folder."
            ) from None

        def mapped(name: str) -> Any:
            like = getattr(piece, name)
            return np.memmap(self._files[name], like.dtype, "r+", shape=(count, *like.shape[1:]))

        super().__init__(*map(mapped, FIELDS))

    def __getitem__(self, rows: slice | Indices) -> Transitions:
        """Read a stretch from the files. Pages touched through the maps would stay in memory."""
        if not isinstance(rows, slice) or rows.step is not None:
            return super().__getitem__(rows)
        first, arrays = rows.indices(len(self))[0], []
        for name, file in self._files.items():
            whole = getattr(self, name)
            arrays.append(np.empty_like(whole[rows]))
            os.preadv(file.fileno(), [arrays[-1]], first * whole.strides[0])
        return Transitions(*arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        """Arrive at a cluster's worker as ordinary arrays."""
        return Transitions.__new__, (Transitions,), vars(self) | {"_files": None}
