"""The bicycle's learning curves, and its paths by iteration (section 9.3)."""

from functools import partial

from matplotlib import colormaps
from matplotlib.axes import Axes

from rigloop.paper.curves import ITERATIONS, METHODS, SUCCESS, curve_trial, draw_curves, iterates
from rigloop.paper.results import Result, legend_beside, mean_row, median_row, panels
from rigloop.paper.sweep import UNSEEN, Sweep, builtin
from rigloop.plots.pictures import GOAL
from rigloop.tasks import changed
from rigloop_protocol.task.outcome import Ending
from rigloop_protocol.task.schema import Task
from rigloop_trainer.evaluation.collection import collect
from rigloop_trainer.evaluation.evaluation import evaluate

SIZES = (250, 500, 1000, 2500, 5000)
TABULATED = (500, 1000, 2500, 5000)
TESTS = 3
SHARE_OF_SEEDS = 0.2
OUTCOMES: dict[int, str] = {
    Ending.FAILED: "falls",
    Ending.SUCCEEDED: "arrives",
    Ending.TRUNCATED: "wanders",
}


def run(sweep: Sweep) -> Result:
    task, sizes = with_full_box(builtin("bicycle")), TABULATED[:1] if sweep.quick else SIZES
    trial = partial(curve_trial, task, list(METHODS), sizes, TESTS)
    results = sweep.over_seeds(trial, SHARE_OF_SEEDS)
    rows = [
        mean_row(
            f"{name}, {size} episodes: % that arrive",
            results[:, i, j, SUCCESS],
            "about 95" if (key, size) == ("lspi", 5000) else "",
        )
        for j, (key, name) in enumerate(METHODS.items())
        for i, size in enumerate(sizes)
        if size in TABULATED
    ]
    iterations = results[:, -1, 0, ITERATIONS]
    rows.append(median_row(f"LSPI, {sizes[-1]} episodes: median iterations", iterations, "6–8"))
    figure, (curves, paths) = panels("Bicycle", f"LSPI's rides, from {sizes[-1]} episodes")
    draw_curves(curves, sizes, results[..., SUCCESS], "% that reach the goal")
    draw_paths(paths, task, sizes[-1], sweep.first_seed)
    return Result(rows, figure)


def with_full_box(task: Task) -> Task:
    """Return the task with the authors' starts, which are twice as wide as its own."""
    spans = {k: v for k, v in (task.collect.start or {}).items() if isinstance(v, list)}
    wider = {name: [2 * end for end in span] for name, span in spans.items() if name != "heading"}
    return changed(task, {"collect.start": wider})


def draw_paths(axis: Axes, task: Task, episodes: int, seed: int) -> None:
    policies = iterates(task, collect(task, episodes, seed), "lspi")
    columns = [list(task.measured).index(name) for name in "xy"]
    for number, policy in enumerate(policies, start=1):
        ride = evaluate(policy, 1, seed + UNSEEN, record=True).each
        assert ride.recording is not None
        x, y = ride.recording.rows[columns]
        colour = colormaps["plasma_r"](0.1 + 0.9 * number / len(policies))
        label = f"{number}: {OUTCOMES[int(ride.endings[0])]}"
        axis.plot(x, y, color=colour, label=label, marker="x", markevery=[-1])
    axis.plot(1000, 0, "o", color=GOAL, fillstyle="none", markersize=12)
    axis.set(xlabel="x (m)", ylabel="y (m)")
    legend_beside(axis, title="iteration")
