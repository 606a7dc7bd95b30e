"""A text file, cut into stretches of whole rows."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rigloop_protocol.errors import InputError
from rigloop_trainer.tables.layout import Layout

MAX_LINE = 1 << 20
PIECE_CHARACTERS = 1 << 17  # Decoded and counted while still in cache.
PIECES = 64


class Stretch(NamedTuple):
    """`pieces` are UTF-8. It is `plain` if its cells add up, and nothing in it needs a look."""

    pieces: list[bytes]
    first_line: int
    lines: int
    plain: bool


def stretches(path: Path, encoding: str, layout: Layout) -> Iterator[Stretch]:
    # The reader would take a comment for a row, and 1.234 for a fraction even among commas.
    suspects = [b"#", b"."] if layout.decimal == "," else [b"#"]
    opening = re.compile(f'[\n{re.escape(layout.separator)}] *"'.encode())
    line = layout.lines_above + 1
    with path.open(encoding=encoding, errors="replace") as file:
        list(islice(file, layout.lines_above))
        while True:
            pieces: list[bytes] = []
            first_line, plain, quotes = line, True, 0
            # A quoted cell may hold line ends, so a stretch goes on a little until it closes.
            while len(pieces) < PIECES * (1 + quotes % 2) and (text := file.read(PIECE_CHARACTERS)):
                if len(rest := file.readline(MAX_LINE)) == MAX_LINE:
                    line += text.count("\n")
                    raise InputError(
                        f"{path}, line {line:,} has over {MAX_LINE:,} characters, so it is not a "
                        "row. Remove it."
                    )
                piece = (text + rest).encode()
                if not quotes % 2 and b'"' in piece and not opening.search(b"\n" + piece):
                    piece = piece.replace(b'"', b"'")  # Inches or seconds of arc, in a note.
                pieces.append(piece)
                lines = _count(piece, "\n") + (not piece.endswith(b"\n"))
                plain &= _count(piece, layout.separator) == lines * (layout.cells - 1)
                plain &= not any(suspect in piece for suspect in suspects)
                quotes += _count(piece, '"') if b'"' in piece else 0
                line += lines
            if not pieces:
                return
            yield Stretch(pieces, first_line, line - first_line, plain)


def _count(piece: bytes, character: str) -> int:
    return int(np.count_nonzero(np.frombuffer(piece, np.uint8) == ord(character)))
