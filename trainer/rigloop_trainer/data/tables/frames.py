"""Tables whose columns already have types: Parquet, NumPy, and data frames."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from rigloop_protocol.common.arrays import Vector
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.schema import TableOptions
from rigloop_trainer.data.tables.cells import Cells, trimmed
from rigloop_trainer.data.tables.layout import kind_of
from rigloop_trainer.data.tables.table import Block, Kind, Table, check_width, heading_of

BLOCK_ROWS = 1 << 19  # A Parquet row group is decoded once for each block in it.
BLOCK_NUMBERS = 1 << 22
MAX_ARCHIVE_BYTES = 4_000_000_000  # An .npz cannot be read in parts.
# Polars takes no Python objects or bytes for text, and only some units of time.
_TYPES = {"O": "U", "S": "U", "M": "datetime64[us]", "m": "timedelta64[us]"}

Slicer: TypeAlias = Callable[[list[str], int], pl.DataFrame]
"""Returns the named columns' block that starts at a row."""


class FrameTable(Table):
    def __init__(
        self, name: str, columns: list[str], slicer: Slicer, options: TableOptions
    ) -> None:
        check_width(name, len(columns))
        self.name, self._columns, self._slicer, self.options = name, columns, slicer, options
        self._cells = Cells(name, options.decimal or ".", options)
        self.headings = [heading_of("" if c.isdigit() else c) for c in columns]
        self.kinds = [_kind(column) for column in slicer(columns, -100)]

    def blocks(self, wanted: Mapping[int, Kind]) -> Iterator[Block]:
        names, row = [self._columns[i] for i in wanted], 0
        while True:
            with _reading(self.name):
                frame = self._slicer(names, row)
            if frame.is_empty():
                return
            columns = {i: self._numbers(frame[self._columns[i]], wanted[i], row) for i in wanted}
            yield Block(columns, np.broadcast_to(0.0, len(frame)), {})
            row += len(frame)

    def _numbers(self, column: pl.Series, kind: Kind, first_row: int) -> Vector:
        if column.dtype.is_temporal():
            if column.dtype == pl.Time:
                return (column.cast(pl.Int64) / 1e9).to_numpy()
            ticks = column.dt.total_microseconds if column.dtype == pl.Duration else column.dt.epoch
            return (ticks() / 1e6).to_numpy()
        with _reading(f'{self.name}, column "{column.name}",'):
            if column.dtype != pl.String and _kind(column) is Kind.NUMBER:
                return column.cast(pl.Float64).to_numpy()
            cells = trimmed(column.cast(pl.String))
        values = self._cells.values(cells, kind)
        for row in values.is_null().arg_true()[:1]:
            raise InputError(
                f'{self.name}, row {first_row + row + 1:,}, column "{column.name}": '
                f"{self._cells.complaint(cells[row], kind)}."
            )
        return values.to_numpy()


def parquet_table(path: Path, options: TableOptions) -> Table:
    with _reading(str(path)):
        return _lazy_table(str(path), pl.scan_parquet(path, glob=False), options)


def numpy_table(path: Path, options: TableOptions) -> Table:
    """Open a matrix, a structured array, or an archive of named columns or matrices."""
    with _reading(str(path)):
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return _array_table(str(path), loaded, options)
        with loaded:
            if sum(entry.file_size for entry in loaded.zip.infolist()) > MAX_ARCHIVE_BYTES:
                raise InputError(
                    f"{path} unpacks to more than {MAX_ARCHIVE_BYTES:,} bytes, the limit for an "
                    ".npz file. Save it as .npy or Parquet."
                )
            if not all(name.endswith(".npy") for name in loaded.zip.namelist()):
                raise InputError(f"{path} is a workbook or an archive. Save the table as CSV.")
            arrays = dict(loaded)
        return _array_table(str(path), arrays if len(arrays) != 1 else arrays.popitem()[1], options)


def frame_table(source: Any, options: TableOptions) -> Table:
    """Open a data frame of polars, pandas or Arrow, an array, or a dictionary of columns."""
    name = "the data frame"
    with _reading(name):
        if isinstance(source, np.ndarray | Mapping):
            return _array_table(name, source, options)
        if hasattr(source, "reset_index"):  # pandas, whose index is often the time.
            source = source.reset_index() if any(source.index.names) else source
            return _array_table(name, {c: source[c].to_numpy() for c in source}, options)
        lazy = source if isinstance(source, pl.LazyFrame) else pl.DataFrame(source).lazy()
        return _lazy_table(name, lazy, options)


def _lazy_table(name: str, lazy: pl.LazyFrame, options: TableOptions) -> Table:
    def slicer(names: list[str], row: int) -> pl.DataFrame:
        return lazy.select(pl.selectors.by_name(names)).slice(row, _block_rows(names)).collect()

    return FrameTable(name, lazy.collect_schema().names(), slicer, options)


def _array_table(name: str, source: np.ndarray | Mapping[Any, Any], options: TableOptions) -> Table:
    if isinstance(source, np.ndarray):
        fields = source.dtype.names
        source = {field: source[field] for field in fields} if fields else {"": source}
    columns: dict[str, np.ndarray] = {}
    for key, value in zip(map(str, source), source.values(), strict=True):
        array = np.asarray(value.astype(float).filled(np.nan) if np.ma.is_masked(value) else value)
        if array.ndim == 1:
            columns[key or "1"] = array
        elif array.ndim == 2:
            check_width(name, array.shape[1])
            columns |= {f"{key}_{n}".lstrip("_"): c for n, c in enumerate(array.T, start=1)}
    lengths = {key: len(column) for key, column in columns.items()}
    if len(set(lengths.values())) != 1:
        listing = ", ".join(f"{key} has {length:,}" for key, length in lengths.items())
        raise InputError(f"{name} must have columns of one length, but {listing or 'has none'}.")

    def slicer(names: list[str], row: int) -> pl.DataFrame:
        parts = {key: columns[key][row:][: _block_rows(names)] for key in names}
        return pl.DataFrame(
            {k: p.astype(_TYPES.get(p.dtype.kind, p.dtype), copy=False) for k, p in parts.items()}
        )

    return FrameTable(name, list(columns), slicer, options)


def _block_rows(names: list[str]) -> int:
    return min(BLOCK_ROWS, BLOCK_NUMBERS // max(1, len(names)))


def _kind(column: pl.Series) -> Kind:
    if column.dtype == pl.String:
        return kind_of(trimmed(column).to_list())
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return Kind.NUMBER
    return Kind.DATE if column.dtype.is_temporal() else Kind.LABEL


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    # For a damaged file, the readers promise no particular error.
    except (Exception, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"{name} cannot be read as a table ({cause}). Save it again, a number to a cell."
        ) from None
