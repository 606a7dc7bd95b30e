"""Count each source once, however often it is named."""

import filecmp
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

from rigloop_trainer.data.readers.signatures import bag_files

_HEAD_BYTES = 1 << 12


class Repeats:
    """The sources met so far, and a note for each one that was met again."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        self._objects: dict[int, Any] = {}
        self._files: dict[bytes, list[tuple[Any, Path]]] = defaultdict(list)

    def has(self, source: Any, *, copies: bool = True) -> bool:
        """Return whether a readable source came before: itself, by a link, or as a copy."""
        if not isinstance(source, str | os.PathLike):
            if known := id(source) in self._objects:
                self.notes.append(f"A {type(source).__name__} is given twice, and counts once.")
            self._objects[id(source)] = source
            return known
        path, *_ = bag_files(Path(source)) or [Path(source)]
        with path.open("rb") as file:
            alike = self._files[file.read(_HEAD_BYTES)]  # So that few pairs are compared.
        for first, other in alike:
            if path.samefile(other) or (copies and filecmp.cmp(path, other, shallow=False)):
                same = "is named twice" if str(first) == str(source) else f"is the same as {first}"
                self.notes.append(f"{source} {same}, and counts once.")
                return True
        alike.append((source, path))
        return False
