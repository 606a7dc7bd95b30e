"""Count each source once, however often it is named."""

import filecmp
import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

_HEAD_BYTES = 1 << 12


def distinct(sources: Iterable[Any]) -> tuple[list[Any], list[str]]:
    """Return the sources without repeats, links and copies, and a note for each one left out."""
    kept, notes = [], []
    alike: dict[Any, list[Any]] = defaultdict(list)
    for source in sources:
        earlier = alike[_mark(source)]
        first = next((e for e in earlier if e is source or _same_bytes(e, source)), None)
        if first is None:
            earlier.append(source)
            kept.append(source)
        elif _is_file(source):
            same = "is named twice" if str(first) == str(source) else f"is the same as {first}"
            notes.append(f"{source} {same}, and counts once.")
        else:
            notes.append(f"A {type(source).__name__} is given twice, and counts once.")
    return kept, notes


def _mark(source: Any) -> Any:
    """Return what copies share and other sources seldom do, so that few pairs are compared."""
    if not _is_file(source):
        return id(source)
    with Path(source).open("rb") as file:
        return file.read(_HEAD_BYTES)


def _same_bytes(one: Any, other: Any) -> bool:
    return Path(one).samefile(other) or filecmp.cmp(one, other, shallow=False)


def _is_file(source: Any) -> bool:
    """What cannot be read is left for its reader to refuse."""
    named = isinstance(source, str | os.PathLike)
    return named and os.path.isfile(source) and os.access(source, os.R_OK)  # noqa: PTH113
