"""CSV and its relatives."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
import polars as pl

from rigloop_protocol.errors import InputError
from rigloop_protocol.task.schema import TableOptions
from rigloop_trainer.tables.cells import Cells, trimmed
from rigloop_trainer.tables.layout import COMMENT_MARKS, MISSING, Layout
from rigloop_trainer.tables.table import Block, Kind, Table

BLOCK_CHARACTERS = 1 << 22
MAX_LINE = 1 << 20
_END = "\x03"  # Put after each line's last cell, since the reader pads a short row silently.

_ROW, _BLANK, _HEADER, _COMMENTED, _CUT, _BAD = range(6)  # From _HEADER on, each is a break.
_SKIPPED = {
    _BLANK: "empty, or a comment",
    _HEADER: "the header again",
    _COMMENTED: "commented out",
    _CUT: "the last line, cut short",
    _BAD: "unreadable",
}


class TextTable(Table):
    """A block of clean rows is parsed straight to numbers. Any other is read cell by cell."""

    def __init__(self, path: Path, encoding: str, layout: Layout, options: TableOptions) -> None:
        self.name, self.headings, self.kinds = str(path), layout.headings, layout.kinds
        self.why_no_header = layout.why_no_header
        self._path, self._encoding, self._layout, self._options = path, encoding, layout, options
        self._cells = Cells(self.name, layout.decimal, options)

    def blocks(self, wanted: Mapping[int, Kind]) -> Iterator[Block]:
        # The first column is where a total or a boot message shows that it is not a row.
        wanted = {0: Kind.NUMBER, **wanted} if self.kinds[0] is Kind.NUMBER else wanted
        line, section = self._layout.lines_above + 1, 0.0
        with self._path.open(encoding=self._encoding, errors="replace") as file:
            list(islice(file, self._layout.lines_above))
            while text := self._whole_rows(file, line):
                data = np.frombuffer(encoded := text.encode(), np.uint8)
                lines = int(np.count_nonzero(data == ord("\n"))) + (text[-1] != "\n")
                separators = np.count_nonzero(data == ord(self._layout.separator))
                regular = separators == lines * (self._layout.cells - 1)
                if regular and (columns := self._clean(encoded, wanted)):
                    yield Block(columns, np.broadcast_to(section, len(columns[min(wanted)])), {})
                else:
                    block, breaks = self._cell_by_cell(text, wanted, line)
                    yield block._replace(sections=block.sections + section)
                    section += breaks
                line += lines

    def _whole_rows(self, file: TextIO, line: int) -> str:
        text, rest = file.read(BLOCK_CHARACTERS), file.readline(MAX_LINE)
        if len(rest) == MAX_LINE:
            raise InputError(
                f"{self.name}, line {line + text.count(chr(10)):,} has over {MAX_LINE:,} "
                "characters, so it is not a row. Remove it."
            )
        if '"' in text:  # A quoted cell may hold line ends.
            quotes = text.count('"')
            while (
                (quotes + rest.count('"')) % 2
                and len(rest) < 10_000
                and (more := file.readline(MAX_LINE))
            ):
                rest += more
        return text + rest

    def _clean(self, data: bytes, wanted: Mapping[int, Kind]) -> dict[int, np.ndarray] | None:
        """Return the columns, unless some line needs a closer look."""
        layout = self._layout
        if b"#" in data or max(wanted) >= layout.cells or (layout.decimal == "," and b"." in data):
            return None
        numeric = {i for i, kind in wanted.items() if self.kinds[i] is Kind.NUMBER}
        with suppress(pl.exceptions.PolarsError):
            frame = self._parse(data, layout.cells, sorted(wanted), numeric)
            columns = {i: frame[str(i)] for i in wanted}
            for i in wanted.keys() - numeric:
                columns[i] = self._cells.values(trimmed(columns[i]), wanted[i])
                if columns[i].has_nulls():
                    return None
            if not frame[str(min(wanted))].has_nulls():
                return {i: column.to_numpy() for i, column in columns.items()}
        return None

    def _cell_by_cell(self, text: str, wanted: Mapping[int, Kind], line: int) -> tuple[Block, int]:
        """Return a block, and the number of breaks in it."""
        cells, counts = self._split(text, line)
        values = {i: self._cells.values(cells[i], kind) for i, kind in wanted.items()}
        width = len(self.headings)
        needed = max(i + 1 for i, kind in enumerate(self.kinds) if kind is not Kind.LABEL or not i)
        filled = np.array([(cell != "").to_numpy() for cell in cells])
        too_long = np.logical_or.reduce(filled[width:])
        unread = {i: column.is_null().to_numpy() for i, column in values.items()}
        bad = too_long | (counts < needed) | np.any(list(unread.values()), axis=0)
        marked = np.any([cells[0].str.starts_with(mark).to_numpy() for mark in COMMENT_MARKS], 0)
        comment = marked & ~cells[0].str.to_lowercase().is_in(MISSING).to_numpy()
        was_row = cells[1].cast(pl.Float64, strict=False).is_not_null().to_numpy()
        header = bad & (cells[width - 1] == (self.headings[-1].text or _END)).to_numpy()
        cut = bad & (np.arange(len(bad)) == len(bad) - 1) & (counts < needed) & (text[-1] != "\n")
        fates = np.select(
            [~filled.any(axis=0), header, comment & was_row, comment, cut, bad],
            [_BLANK, _HEADER, _COMMENTED, _BLANK, _CUT, _BAD],
        )
        if (fates == _BAD).any() and not self._options.skip_bad_rows:
            row = int(np.argmax(fates == _BAD))
            line += row + sum(int(c[:row].str.count_matches("\n").sum()) for c in cells)
            place, cause = f"{self.name}, line {line:,}", ""
            for i in [i for i in unread if unread[i][row]][:1]:
                place += f", column {self.title(i)}"
                cause = self._cells.complaint(cells[i][row], wanted[i])
            if too_long[row] or not cause:
                more = "more" if too_long[row] else "fewer"
                cause = f"there are {more} cells than the table's {width} columns. Correct it"
            # Where many lines are alike, leaving them out would bias what is learned.
            few = np.count_nonzero(fates == _BAD) <= max(1, len(fates) // 20)
            otherwise = " Or set table.skip_bad_rows = true to leave such lines out." if few else ""
            raise InputError(f"{place}: {cause}.{otherwise}")
        kept, breaks = fates == _ROW, np.cumsum(fates >= _HEADER, dtype=np.float64)
        totals = np.bincount(fates, minlength=_BAD + 1)
        skipped = {reason: int(totals[fate]) for fate, reason in _SKIPPED.items() if totals[fate]}
        columns = {i: column.to_numpy()[kept] for i, column in values.items()}
        return Block(columns, breaks[kept], skipped), int(breaks[-1])

    def _split(self, text: str, line: int) -> tuple[list[pl.Series], np.ndarray]:
        """Return each column's trimmed cells, with two to spare, and each row's count of cells."""
        separator, size = self._layout.separator, max(self._layout.cells, len(self.headings)) + 2
        text = text.removesuffix("\n") + "\n"
        if separator == " ":
            spaced = pl.Series([text]).str.replace_all("  +", " ")
            text = spaced.str.replace_all("(?m)^ | $", "").item()
        data = text.replace("\n", f"{separator}{_END}\n").encode()
        try:
            frame = self._parse(data, size, list(range(size)), set())
        except pl.exceptions.PolarsError:
            raise InputError(
                f'{self.name} has a quotation mark (") without its partner, at or after line '
                f"{line:,}. Remove it, or quote the whole cell and double it."
            ) from None
        ends = np.array([column.eq_missing(_END).to_numpy() for column in frame])
        counts = np.where(ends.any(axis=0), ends.argmax(axis=0), size)
        return [trimmed(column).str.strip_chars_end(_END) for column in frame], counts

    def _parse(self, data: bytes, size: int, chosen: list[int], numeric: set[int]) -> pl.DataFrame:
        separator = self._layout.separator
        return pl.read_csv(
            separator.join(map(str, range(size))).encode() + b"\n" + data,
            columns=[str(i) for i in chosen],
            separator=separator,
            decimal_comma=self._layout.decimal == ",",
            infer_schema=False,
            schema_overrides={str(i): pl.Float64 for i in numeric},
            truncate_ragged_lines=not numeric,
        )
