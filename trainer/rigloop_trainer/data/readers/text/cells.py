"""From cells that hold text to numbers."""

import polars as pl

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.schema import TableOptions
from rigloop_trainer.data.readers.text.layout import MISSING, SWITCHES
from rigloop_trainer.data.tables.table import Kind

# SD cards and serial captures pad a file's end with the last two.
_PADDING = ' \t\xa0"\x00\x1a'
_DAYS = ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%d-%b-%Y")
_HOURS = (" %H:%M:%S%.f", "T%H:%M:%S%.f", " %H:%M", " %I:%M:%S%.f %p", "")
_TIME_FORMATS = (
    *(day + hour for day in _DAYS for hour in _HOURS),
    *(f"%Y-%m-%d{joint}%H:%M:%S%.f%#z" for joint in "T "),
    *("%H:%M:%S%.f", "%I:%M:%S%.f %p", "%H:%M"),
)


class Cells:
    """Reads the text of one table's cells. What cannot be read becomes null."""

    def __init__(self, name: str, decimal: str, options: TableOptions) -> None:
        self._name, self._decimal, self._time_format = name, decimal, options.time_format
        self._formats: dict[str, str] = {}  # By column.

    def values(self, cells: pl.Series, kind: Kind) -> pl.Series:
        """Return trimmed cells as numbers. One that says "no value" is NaN."""
        values = self._seconds(cells) if kind is Kind.DATE else self._numbers(cells)
        if not values.has_nulls():
            return values
        words = cells.str.to_lowercase()
        meanings = dict.fromkeys(MISSING, "nan") | (SWITCHES if kind is Kind.NUMBER else {})
        values = values.fill_null(words.replace_strict(meanings, default=None).cast(pl.Float64))
        return values.fill_null(words.hash() % 2**53) if kind is Kind.LABEL else values

    def complaint(self, cell: str, kind: Kind) -> str:
        """Return why a cell cannot be read, and what to do."""
        shown = f'"{cell[:40]}"' if cell.isprintable() else repr(cell[:40])
        if kind is Kind.DATE:
            return (
                f'{shown} is not a known form of time. Set table.time_format, as in "%d/%m/%y %T"'
            )
        if ("," if self._decimal == "." else ".") in cell:
            return (
                f'{shown} is not a number with the decimal mark "{self._decimal}". Save the table '
                "without thousands separators, or set table.decimal"
            )
        return f"{shown} is not a number. Correct it"

    def _numbers(self, cells: pl.Series) -> pl.Series:
        if self._decimal == ",":  # A point may then part thousands, so it must not be read.
            cells = cells.str.replace_many([",", "."], [".", "?"])
        numbers = cells.cast(pl.Float64, strict=False)
        if numbers.has_nulls():
            return cells.str.replace_all("−", "-", literal=True).cast(pl.Float64, strict=False)
        return numbers

    def _seconds(self, cells: pl.Series) -> pl.Series:
        cells = cells.str.replace(",", ".", literal=True)
        cells = cells.str.replace(r"^\d\d:\d\d\.\d+$", "00:$0")  # As a spreadsheet shows a time.
        if cells.name not in self._formats:
            self._formats[cells.name] = self._time_format or self._best_format(cells)
        return _seconds(cells, self._formats[cells.name])

    def _best_format(self, cells: pl.Series) -> str:
        sample = cells.gather_every(len(cells) // 100 + 1)
        readings = {form: _seconds(sample, form) for form in _TIME_FORMATS}
        best, *others = sorted(readings, key=lambda form: readings[form].null_count())
        for other in others:
            as_many = readings[other].null_count() == readings[best].null_count()
            if as_many and not readings[other].diff().equals(readings[best].diff()):
                raise InputError(
                    f'in {self._name}, "{cells[0]}" may have the day or the month first. Set '
                    f'table.time_format to "{best}" or "{other}" in the task.'
                )
        return best


def trimmed(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars(_PADDING).fill_null("")


def _seconds(cells: pl.Series, form: str) -> pl.Series:
    try:
        if any(day in form for day in ("%d", "%F", "%D", "%j")):
            return cells.str.to_datetime(form, time_unit="us", strict=False).dt.epoch("us") / 1e6
        return cells.str.to_time(form, strict=False).cast(pl.Int64) / 1e9
    except pl.exceptions.PolarsError as error:
        cause = str(error).splitlines()[0]
        raise InputError(f'table.time_format "{form}" cannot be used: {cause}') from None
