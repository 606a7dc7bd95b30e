"""The pendulum's learning curves (section 9.2)."""

from functools import partial

from rigloop.paper.curves import METHODS, STEPS, curve_trial, draw_curves
from rigloop.paper.results import Result, mean_row, panels
from rigloop.paper.sweep import Sweep, builtin

SIZES = (10, 20, 50, 100, 200, 500, 1000)
TABULATED = (20, 50, 200, 1000)
TESTS = 5
PUBLISHED = {
    ("lspi", 1000): "about 2850",
    ("q-learning", 1000): "under 40",
    ("q-replay", 1000): "about 3000",
}


def run(sweep: Sweep) -> Result:
    sizes = sweep.points(SIZES)
    trial = partial(curve_trial, builtin("pendulum"), list(METHODS), sizes, TESTS)
    steps = sweep.over_seeds(trial)[..., STEPS]
    rows = [
        mean_row(f"{name}, {size} episodes: steps", steps[:, i, j], PUBLISHED.get((key, size), ""))
        for j, (key, name) in enumerate(METHODS.items())
        for i, size in enumerate(sizes)
        if size in TABULATED
    ]
    figure, (axis,) = panels("Pendulum")
    draw_curves(axis, sizes, steps, "steps balanced, of 3000")
    return Result(rows, figure)
