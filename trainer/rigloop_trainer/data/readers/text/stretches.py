"""A text file, cut into stretches of whole rows."""

import re
from collections.abc import Iterator
from functools import reduce
from itertools import islice
from typing import NamedTuple

import numpy as np

from rigloop_protocol.common.errors import InputError
from rigloop_trainer.data.readers.files import TextFile
from rigloop_trainer.data.readers.text.layout import Layout, begins_with_value

MAX_LINE = 1 << 20
PIECE_CHARACTERS = 1 << 17  # Decoded and counted while still in cache.
PIECES = 64
_COMPARED = 20  # Lines.


class Stretch(NamedTuple):
    """Whole lines of a file.

    Attributes:
        pieces: the text, as UTF-8.
        plain: its cells add up, and nothing in it needs a look.
        cut: it ends in the middle of a number.
        footer: how many lines below the file's last row were left out.
    """

    pieces: list[bytes]
    first_line: int
    lines: int
    plain: bool
    cut: bool
    footer: int


def stretches(path: TextFile, encoding: str, layout: Layout) -> Iterator[Stretch]:
    # The reader would take a comment for a row, and 1.234 for a fraction even among commas.
    suspects = [b"#", b"."] if layout.decimal == "," else [b"#"]
    opening = re.compile(f'[\n{re.escape(layout.separator)}] *"'.encode())
    line = layout.lines_above + 1
    with path.open(encoding=encoding, errors="replace") as file:
        list(islice(file, layout.lines_above))
        while True:
            pieces: list[bytes] = []
            first_line, plain, quotes, footer = line, True, 0, 0
            # A quoted cell may hold line ends, so a stretch goes on a little until it closes.
            while len(pieces) < PIECES * (1 + quotes % 2) and (text := file.read(PIECE_CHARACTERS)):
                if len(rest := file.readline(MAX_LINE)) == MAX_LINE:
                    line += text.count("\n")
                    raise InputError(
                        f"{path}, line {line:,} has over {MAX_LINE:,} characters, so it is not a "
                        "row. Remove it."
                    )
                text = reduce(lambda lines, rewrite: rewrite(lines), layout.rewrites, text + rest)
                if not rest:  # The file ends here.
                    text, footer = _without_footer(text, layout.separator)
                piece = text.encode()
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
            cut = _ends_inside_number(pieces, layout.separator)
            yield Stretch(pieces, first_line, line - first_line, plain and not cut, cut, footer)


def is_rectangular(stretch: Stretch, layout: Layout) -> bool:
    """Return whether every line has all of its cells, empty or not, and none is quoted."""
    others = bytes(set(range(256)) - set(f'{layout.separator}"\n'.encode()))
    marks = b"".join(piece.translate(None, others) for piece in stretch.pieces)
    row = f"{layout.separator * (layout.cells - 1)}\n".encode()
    return layout.separator != " " and marks == row * stretch.lines  # Spaces run together.


def _without_footer(text: str, separator: str) -> tuple[str, int]:
    """Return a file's end without the totals or remarks below its rows, and their count of lines.

    They are known by their first cell, so only where every row above begins with a value.
    """
    lines = text.removesuffix("\n").rsplit("\n", 2 * _COMPARED)
    given = [n for n, line in enumerate(lines) if line.strip(f"{separator} ") and "\n" not in line]
    rows = [n for n in given if begins_with_value(lines[n], separator)]
    if rows != given[: len(rows)] or 2 * len(rows) <= len(given):
        return text, 0
    below = lines[rows[-1] + 1 :]
    if not below or "".join(below).count('"') % 2:  # That would be the end of a quoted cell.
        return text, 0
    return "\n".join([*lines[: rows[-1] + 1], ""]), len(below)


def _ends_inside_number(pieces: list[bytes], separator: str) -> bool:
    """Return whether a last line with no line end has fewer digits than any of those above it."""
    if pieces[-1].endswith(b"\n"):
        return False
    lines = b"".join(pieces[-2:]).rsplit(b"\n", _COMPARED + 1)[1:]
    cells = [line.rpartition(separator.encode())[2].strip(b" -+\0") for line in lines]
    if len(cells) <= _COMPARED:
        return False
    for sizes in map(len, cells), (len(cell.lstrip(b"0123456789")) for cell in cells):
        *above, last = sizes
        if last < min(above):
            return True
    return False


def _count(piece: bytes, character: str) -> int:
    return int(np.count_nonzero(np.frombuffer(piece, np.uint8) == ord(character)))
