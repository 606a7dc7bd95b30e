"""What an experiment gives: a table and a figure."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from rigloop.plots.pictures import save_picture, use_style
from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.common.files import replacing


class Row(NamedTuple):
    """`standard_error` is over `seeds`; a figure that is exact, or is not a mean, has none."""

    quantity: str
    published: str
    ours: float
    standard_error: float | None = None
    seeds: int | None = None


class Result(NamedTuple):
    rows: list[Row]
    figure: Figure


def mean_row(quantity: str, values: ArrayLike, published: str = "") -> Row:
    by_seed = np.asarray(values, dtype=np.float64)
    return Row(quantity, published, float(by_seed.mean()), float(_error(by_seed)), len(by_seed))


def median_row(quantity: str, values: Matrix, published: str = "") -> Row:
    """The standard error is the bootstrap's."""
    again = np.random.default_rng(0).choice(values, (1000, len(values)))
    error = float(np.median(again, axis=1).std())
    return Row(quantity, published, float(np.median(values)), error, len(values))


def panels(*titles: str, columns: int | None = None) -> tuple[Figure, list[Axes]]:
    """Return a figure with titled axes, by default in one row."""
    use_style()
    columns = columns or len(titles)
    rows = len(titles) // columns
    figure = Figure(figsize=(2.6 + 3.8 * columns, 1.2 + 2.2 * rows))
    axes = list(figure.subplots(rows, columns, squeeze=False).flat)
    for axis, title in zip(axes, titles, strict=True):
        axis.set_title(title, loc="left", fontsize=10)
    return figure, axes


def legend_beside(axis: Axes, title: str | None = None) -> None:
    axis.legend(title=title, frameon=False, fontsize=9, loc="upper left", bbox_to_anchor=(1, 1))


def draw_curve(axis: Axes, x: ArrayLike, by_seed: Matrix, label: str, **style: Any) -> None:
    """Draw the mean over seeds, in a band of one standard error."""
    mean, error = by_seed.mean(axis=0), _error(by_seed)
    (line,) = axis.plot(x, mean, label=label, **style)
    axis.fill_between(x, mean - error, mean + error, color=line.get_color(), alpha=0.2, lw=0)


def table_of(rows: Sequence[Row]) -> str:
    """Return the rows as Markdown."""
    lines = ["| quantity | published | ours | standard error | seeds |", "|---|---|---|---|---|"]
    for row in rows:
        error = "" if row.standard_error is None else _rounded(row.standard_error, 2)
        cells = [row.quantity, row.published, _rounded(row.ours, 4), error, str(row.seeds or "")]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def write_result(result: Result, folder: Path, name: str) -> None:
    save_picture(result.figure, folder / f"{name}.png")
    with replacing(folder / f"{name}.md") as draft:
        draft.write_text(table_of(result.rows) + "\n", encoding="utf-8")


def _error(by_seed: Matrix) -> Matrix:
    error: Matrix = by_seed.std(axis=0, ddof=1) / np.sqrt(len(by_seed))
    return error


def _rounded(number: float, digits: int) -> str:
    return f"{float(f'{number:.{digits}g}'):g}"
