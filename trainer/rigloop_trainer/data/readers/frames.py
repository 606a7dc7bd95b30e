"""Tables whose columns already have types: Parquet, NumPy, and data frames."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import count
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from rigloop_protocol.common.arrays import Vector
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.schema import TableOptions
from rigloop_trainer.data.readers.files import reading
from rigloop_trainer.data.readers.text.cells import Cells, trimmed
from rigloop_trainer.data.readers.text.layout import kind_of
from rigloop_trainer.data.tables.table import Block, Kind, Table, check_width, heading_of

BLOCK_ROWS = 1 << 19  # A Parquet row group is decoded once for each block in it.
BLOCK_NUMBERS = 1 << 22
_SAMPLE_ROWS = 100
# Polars takes no Python objects or bytes for text, and only some units of time.
_TYPES = {"O": "U", "S": "U", "M": "datetime64[us]", "m": "timedelta64[us]"}

Frames: TypeAlias = Callable[[list[str]], Iterable[pl.DataFrame]]
"""Returns the named columns, a block at a time."""


class FrameTable(Table):
    """`samples` has some cells of each column."""

    def __init__(
        self, name: str, samples: Sequence[pl.Series], frames: Frames, options: TableOptions
    ) -> None:
        check_width(name, len(samples))
        self.name, self._frames, self.options = name, frames, options
        self._columns = [sample.name for sample in samples]
        self._cells = Cells(name, options.decimal or ".", options)
        self.headings = [heading_of("" if c.isdigit() else c) for c in self._columns]
        self.kinds = list(map(_kind, samples))

    def blocks(self, wanted: Mapping[int, Kind]) -> Iterator[Block]:
        row = 0
        with _reading(self.name):
            for frame in self._frames([self._columns[i] for i in wanted]):
                cells = dict(zip(wanted, frame, strict=True))
                columns = {i: self._numbers(cells[i], wanted[i], row) for i in wanted}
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
            return array_table(str(path), loaded, options)
        with loaded:
            arrays = dict(loaded)
        return array_table(str(path), arrays if len(arrays) != 1 else arrays.popitem()[1], options)


def frame_table(source: Any, options: TableOptions) -> Table:
    """Open a data frame of polars, pandas or Arrow, an array, or a dictionary of columns."""
    name = "the data frame"
    with _reading(name):
        if isinstance(source, np.ndarray | Mapping):
            return array_table(name, source, options)
        if hasattr(source, "reset_index"):  # pandas, whose index is often the time.
            source = source.reset_index() if any(source.index.names) else source
            return array_table(name, {c: source[c].to_numpy() for c in source}, options)
        lazy = source if isinstance(source, pl.LazyFrame) else pl.DataFrame(source).lazy()
        return _lazy_table(name, lazy, options)


def _lazy_table(name: str, lazy: pl.LazyFrame, options: TableOptions) -> Table:
    tail = lazy.tail(_SAMPLE_ROWS).collect()
    parts = dict(
        part
        for cells in tail
        for part in _parts(name, pl.selectors.by_name(cells.name).as_expr(), cells, cells.name)
    )

    def frames(names: list[str]) -> Iterator[pl.DataFrame]:
        chosen = lazy.select(parts[key].alias(key) for key in names)
        for row in count(0, size := _block_rows(names)):
            if (frame := chosen.slice(row, size).collect()).is_empty():
                return
            yield frame

    samples = tail.select(part.alias(key) for key, part in parts.items())
    return FrameTable(name, samples.get_columns(), frames, options)


def _parts(name: str, column: pl.Expr, cells: pl.Series, key: str) -> Iterator[tuple[str, pl.Expr]]:
    """Yield a column, or one for each place in its lists (`obs_1`) or its records (`imu.x`)."""
    if isinstance(cells.dtype, pl.Struct):
        for field in cells.struct.unnest():
            yield from _parts(name, column.struct.field(field.name), field, f"{key}.{field.name}")
    elif isinstance(cells.dtype, pl.List | pl.Array):
        listed = pl.List(cells.dtype.inner)
        column, cells = column.cast(listed), cells.cast(listed)
        check_width(name, width := max(cells.list.len().drop_nulls(), default=0))
        for n in range(width):
            item, items = column.list.get(n, null_on_oob=True), cells.list.get(n, null_on_oob=True)
            yield from _parts(name, item, items, f"{key}_{n + 1}")
    else:
        yield key, column


def array_table(name: str, source: np.ndarray | Mapping[Any, Any], options: TableOptions) -> Table:
    if isinstance(source, np.ndarray):
        fields = source.dtype.names
        source = {field: source[field] for field in fields} if fields else {"": source}
    columns: dict[str, np.ndarray] = {}
    for key, value in zip(map(str, source), source.values(), strict=True):
        array = np.asarray(value.astype(float).filled(np.nan) if np.ma.is_masked(value) else value)
        if array.dtype == object and array.size and np.ndim(array.flat[0]) == 1:
            array = np.stack(list(array))  # pandas, with a list in each cell
        if array.ndim == 1:
            columns[key or "1"] = array
        elif array.ndim == 2:
            check_width(name, array.shape[1])
            columns |= {f"{key}_{n}".lstrip("_"): c for n, c in enumerate(array.T, start=1)}
    lengths = {key: len(column) for key, column in columns.items()}
    if len(set(lengths.values())) != 1:
        listing = ", ".join(f"{key} has {length:,}" for key, length in lengths.items())
        raise InputError(f"{name} must have columns of one length, but {listing or 'has none'}.")

    def frame(names: list[str], rows: slice) -> pl.DataFrame:
        parts = {key: columns[key][rows] for key in names}
        return pl.DataFrame(
            {
                k: p.astype(_TYPES.get(p.dtype.kind, p.dtype.newbyteorder("=")), copy=False)
                for k, p in parts.items()
            }
        )

    def frames(names: list[str]) -> Iterator[pl.DataFrame]:
        for row in range(0, max(lengths.values()), size := _block_rows(names)):
            yield frame(names, slice(row, row + size))

    check_width(name, len(columns))
    samples = frame(list(columns), slice(-_SAMPLE_ROWS, None))
    return FrameTable(name, samples.get_columns(), frames, options)


def _block_rows(names: list[str]) -> int:
    return min(BLOCK_ROWS, BLOCK_NUMBERS // max(1, len(names)))


def _kind(column: pl.Series) -> Kind:
    if column.dtype == pl.String:
        return kind_of(trimmed(column).to_list())
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return Kind.NUMBER
    return Kind.DATE if column.dtype.is_temporal() else Kind.LABEL


def _reading(name: str) -> AbstractContextManager[None]:
    return reading(name, "a table", "Save it again, with numbers in its cells.")
