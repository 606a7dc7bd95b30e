"""CSV and its relatives."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress

import numpy as np
import polars as pl

from rigloop_protocol.common.arrays import Flags, Indices, Vector
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.schema import TableOptions
from rigloop_trainer.data.readers.files import TextFile
from rigloop_trainer.data.readers.text.cells import Cells, trimmed
from rigloop_trainer.data.readers.text.layout import COMMENT_MARKS, MISSING, Layout
from rigloop_trainer.data.readers.text.stretches import Stretch, is_rectangular, stretches
from rigloop_trainer.data.tables.table import Block, Kind, Table, heading_of
from rigloop_trainer.parallel.threads import read_ahead

_DAY = 86_400
_END = "\x03"  # Put after each line's last cell, since the reader pads a short row silently.

# What a line is. From _HEADER on, the rows on either side do not follow one another.
_ROW, _BLANK, _HEADER, _COMMENTED, _CUT, _LONG, _SHORT, _UNREAD = range(8)
_SKIPPED = {
    _BLANK: "empty, or a comment",
    _HEADER: "the header again",
    _COMMENTED: "commented out",
    _CUT: "the last line, cut short",
    _LONG: "too many cells",
    _SHORT: "too few cells",
    _UNREAD: "a cell that cannot be read",
}


class TextTable(Table):
    """A stretch of plain rows is parsed straight to numbers. Any other is read cell by cell."""

    def __init__(
        self, path: TextFile, encoding: str, layout: Layout, options: TableOptions
    ) -> None:
        self.name, self.headings, self.kinds = str(path), layout.headings, layout.kinds
        self.why_no_header, self.options = layout.why_no_header, options
        self._path, self._encoding, self._layout = path, encoding, layout
        self._cells = Cells(self.name, layout.decimal, options)
        self._last_number = max(i for i, k in enumerate(self.kinds) if k is Kind.NUMBER or not i)

    def blocks(self, wanted: Mapping[int, Kind]) -> Iterator[Block]:
        # A new date is a day later. That spans midnight, whether the day or the month comes first.
        days = {i: day for i, day in self._layout.days.items() if wanted.get(i) is Kind.DATE}
        last, passed = np.nan, 0
        for block in self._blocks({**wanted, **dict.fromkeys(days.values(), Kind.LABEL)}):
            if days and len(dates := block.columns[min(days.values())]):
                changes = np.abs(np.diff(dates, prepend=last)) > 0
                count = passed + np.cumsum(changes)
                block.columns.update({i: block.columns[i] + _DAY * count for i in days})
                last, passed = dates[-1], count[-1]
            yield block

    def _blocks(self, wanted: Mapping[int, Kind]) -> Iterator[Block]:
        # The first column is where a total or a boot message shows that it is not a row.
        wanted = {0: Kind.NUMBER, **wanted} if self.kinds[0] is Kind.NUMBER else wanted
        section, above = 0.0, self._layout.lines_above if self.why_no_header else 0
        for stretch in read_ahead(stretches(self._path, self._encoding, self._layout)):
            outside = {"above the first row": above, "below the last row": stretch.footer}
            skipped, above = {why: count for why, count in outside.items() if count}, 0
            if stretch.plain and (columns := self._straight(stretch, wanted)):
                yield Block(columns, np.broadcast_to(section, stretch.lines), skipped)
                continue
            columns, lines = self._cell_by_cell(stretch, wanted)
            sections, rows = section + np.cumsum(lines >= _HEADER), lines == _ROW
            counts = np.bincount(lines, minlength=_UNREAD + 1)
            skipped |= {why: int(counts[line]) for line, why in _SKIPPED.items() if counts[line]}
            yield Block({i: c[rows] for i, c in columns.items()}, sections[rows], skipped)
            section = sections[-1]

    def _straight(self, stretch: Stretch, wanted: Mapping[int, Kind]) -> dict[int, Vector] | None:
        """Return the columns, unless some line needs a closer look."""
        numeric = [i for i in wanted if self.kinds[i] is Kind.NUMBER and wanted[i] is not Kind.DATE]
        # The reader pads a short row, and cuts a long one if it reads only some columns. The cells
        # add up, so a long row comes with a short one, which shows in the last column of numbers.
        edges = {min(wanted), self._last_number}
        try:
            frame = self._parsed(stretch.pieces, self._layout.cells, {*wanted, *edges}, numeric)
        except pl.exceptions.PolarsError:
            return None
        if len(frame) != stretch.lines:
            return None
        columns = {i: frame[str(i)] for i in wanted}
        texts = {
            i: self._cells.values(trimmed(columns[i]), wanted[i]) for i in wanted.keys() - numeric
        }
        if any(column.has_nulls() for column in [frame[str(min(wanted))], *texts.values()]):
            return None
        if frame[str(self._last_number)].has_nulls() and not is_rectangular(stretch, self._layout):
            return None
        return {i: column.to_numpy() for i, column in (columns | texts).items()}

    def _cell_by_cell(
        self, stretch: Stretch, wanted: Mapping[int, Kind]
    ) -> tuple[dict[int, Vector], Indices]:
        """Return the columns of every line, and what each line is."""
        cells, counts = self._split(stretch)
        values = {i: self._cells.values(cells[i], kind) for i, kind in wanted.items()}
        width = len(self.headings)
        # A row may stop before columns of notes, but not before one of numbers.
        short = counts <= self._last_number
        unread = np.logical_or.reduce([column.is_null().to_numpy() for column in values.values()])
        filled = np.array([(cell != "").to_numpy() for cell in cells])
        marked = np.logical_or.reduce([cells[0].str.starts_with(mark) for mark in COMMENT_MARKS])
        comment = marked & ~cells[0].str.to_lowercase().is_in(MISSING).to_numpy()
        unfinished = np.arange(len(counts)) == len(counts) - 1
        unfinished &= not stretch.pieces[-1].endswith(b"\n")
        signs = {
            _BLANK: ~filled.any(axis=0),
            _HEADER: self._headers(stretch, cells, unread),
            _COMMENTED: comment & cells[1].cast(pl.Float64, strict=False).is_not_null().to_numpy(),
            _CUT: unfinished & (short | stretch.cut),
            _LONG: filled[width:].any(axis=0),
            _SHORT: short,
            _UNREAD: unread,
        }
        signs[_BLANK] |= comment & ~signs[_HEADER] & ~signs[_COMMENTED]
        lines: Indices = np.select(list(signs.values()), list(signs))
        if (lines >= _LONG).any() and not self.options.skip_bad_rows:
            raise InputError(self._complaint(stretch, cells, values, wanted, lines))
        return {i: column.to_numpy() for i, column in values.items()}, lines

    def _headers(self, stretch: Stretch, cells: list[pl.Series], unread: Flags) -> Flags:
        """Return the lines that repeat the header. Refuse one that moves or changes a column."""
        texts, repeats = [heading.text for heading in self.headings], np.zeros_like(unread)
        named = sum(column.is_in([t for t in texts if t]).to_numpy() for column in cells)
        for row in np.flatnonzero(unread & (np.asarray(named) > (len(texts) - 2) // 2)).tolist():
            found = [heading_of(column[row]).text for column in cells]
            # A restart may print the header in the middle of a row.
            if found[1 : len(texts)] != texts[1:] and not found[0][:1].isdigit():
                raise InputError(
                    f"{self.name}, line {_line_of(stretch, cells, row):,} is a header with other "
                    "columns, or another order. Save the rows from there on as a second file."
                )
            repeats[row] = True
        return repeats

    def _complaint(
        self,
        stretch: Stretch,
        cells: list[pl.Series],
        values: Mapping[int, pl.Series],
        wanted: Mapping[int, Kind],
        lines: Indices,
    ) -> str:
        bad = np.flatnonzero(lines >= _LONG)
        row = int(bad[0])
        if lines[row] == _UNREAD:
            i = next(i for i in values if values[i][row] is None)
            cause = f", column {self.title(i)}: {self._cells.complaint(cells[i][row], wanted[i])}"
        else:
            cause = f" has {_SKIPPED[lines[row]]} for {len(self.headings)} columns. Correct it"
        # Where many lines are alike, leaving them out would bias what is learned.
        few = len(bad) <= max(1, len(lines) // 20)
        otherwise = " Or set table.skip_bad_rows = true to leave it out." if few else ""
        return f"{self.name}, line {_line_of(stretch, cells, row):,}{cause}.{otherwise}"

    def _split(self, stretch: Stretch) -> tuple[list[pl.Series], Indices]:
        """Return each column's trimmed cells, with two to spare, and each line's count of cells."""
        separator, size = self._layout.separator, max(self._layout.cells, len(self.headings)) + 2
        text = b"".join(stretch.pieces).decode().removesuffix("\n") + "\n"
        if separator == " ":
            spaced = pl.Series([text]).str.replace_all("  +", " ")
            text = spaced.str.replace_all("(?m)^ | $", "").item()
        marked = text.replace("\n", f"{separator}{_END}\n").encode()
        frame = pl.DataFrame()
        with suppress(pl.exceptions.PolarsError):
            frame = self._parsed([marked], size, range(size), [])
        # A stray quotation mark makes the reader give up, or swallow lines.
        if len(frame) + _line_ends(frame) != stretch.lines:
            raise InputError(
                f'{self.name} has a quotation mark (") without its partner, at or after line '
                f"{stretch.first_line:,}. Remove it, or quote the whole cell and double it."
            )
        ends = np.array([column.eq_missing(_END).to_numpy() for column in frame])
        counts = np.where(ends.any(axis=0), ends.argmax(axis=0), size)
        return [trimmed(column).str.strip_chars_end(_END) for column in frame], counts

    def _parsed(
        self, pieces: list[bytes], size: int, chosen: Collection[int], numeric: Collection[int]
    ) -> pl.DataFrame:
        separator = self._layout.separator
        return pl.read_csv(
            b"".join([separator.join(map(str, range(size))).encode(), b"\n", *pieces]),
            columns=[str(i) for i in sorted(chosen)],
            separator=separator,
            decimal_comma=self._layout.decimal == ",",
            infer_schema=False,
            schema_overrides={str(i): pl.Float64 for i in numeric},
            truncate_ragged_lines=not numeric,
        )


def _line_of(stretch: Stretch, cells: list[pl.Series], row: int) -> int:
    return stretch.first_line + row + _line_ends(column[:row] for column in cells)


def _line_ends(columns: Iterable[pl.Series]) -> int:
    """Return how many line ends stand inside quoted cells."""
    return sum(int(column.str.count_matches("\n", literal=True).sum()) for column in columns)
