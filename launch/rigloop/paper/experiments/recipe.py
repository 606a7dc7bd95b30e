"""The default recipe against plain LSPI, on a small share of the paper's data."""

from functools import partial

from rigloop.paper.curves import METHODS, STEPS, SUCCESS, curve_trial
from rigloop.paper.results import Result, mean_row, panels
from rigloop.paper.sweep import Sweep, builtin
from rigloop.plots.pictures import LIMIT

COMPARED = ("lspi", "recipe")
# The task, its episodes and test runs, the figure and its unit, and what the paper needs for what.
CASES = (
    ("pendulum", 20, 10, STEPS, "steps", 2850, 1000),
    ("bicycle", 500, 3, SUCCESS, "% that arrive", 95, 5000),
)


def run(sweep: Sweep) -> Result:
    figure, axes = panels(*(f"{name.capitalize()}, {size} episodes" for name, size, *_ in CASES))
    rows = []
    for axis, (name, size, tests, which, unit, level, needs) in zip(axes, CASES, strict=True):
        results = sweep.over_seeds(partial(curve_trial, builtin(name), COMPARED, [size], tests))
        for method, values in zip(COMPARED, results[:, 0, :, which].T, strict=True):
            quantity = f"{name}, {size} episodes, {METHODS[method]}: {unit}"
            rows.append(row := mean_row(quantity, values, f"about {level} from {needs}"))
            axis.bar(METHODS[method], row.ours, 0.5, yerr=row.standard_error)
        axis.axhline(level, color=LIMIT, linestyle="--", label=f"the paper, from {needs} episodes")
        axis.set(ylabel=unit, ylim=(0, 1.25 * level), axisbelow=True)
        axis.legend(frameon=False, loc="upper left")
    return Result(rows, figure)
