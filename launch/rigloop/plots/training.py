"""The picture of `train --report`: what the log covers, how training went, and the policy."""

from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from rigloop.plots.forecast import draw_candidates, draw_predictions
from rigloop.plots.pictures import check_picture, label, paler, save_picture, si_label, use_style
from rigloop_controller.law import Situation
from rigloop_controller.policy import Policy
from rigloop_protocol.common.arrays import Indices, Matrix
from rigloop_protocol.common.files import PathLike
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.graph import TRUE, as_value, inputs
from rigloop_protocol.program.runner import run_on_columns
from rigloop_protocol.task.observation import state_of
from rigloop_protocol.task.outcome import allowed_actions
from rigloop_protocol.task.references import middle_references
from rigloop_protocol.task.schema import Task
from rigloop_protocol.task.spaces import Box
from rigloop_trainer.data.conversion import transitions_from
from rigloop_trainer.data.transitions import Transitions
from rigloop_trainer.identification.series import recordings_of

_POINTS = 5000
_HISTOGRAMS = 8
_LEVELS = 9


def draw_training(policy: Policy, data: Transitions, path: PathLike) -> None:
    """Draw a policy and the data that it was trained on, as PNG, SVG or PDF by the path's end."""
    check_picture(Path(path))
    with mpl.rc_context():
        use_style()
        mpl.rcParams["axes.grid"] = False
        save_picture(training_figure(policy, data), Path(path))


def training_figure(policy: Policy, data: Transitions) -> Figure:
    task, report = policy.task, policy.report
    if data.states.shape[1] != len(task.observed):  # Training added past values to the state.
        data = Transitions.joined(
            [transitions_from(task, each) for each in recordings_of(task, data)]
        )
    sample = data.sample(_POINTS)
    ranked = _by_influence(policy, sample.states)
    levels, tried = _levels(task), _nearest(task, sample.commands(task))
    count = len(levels)
    colours = mpl.colormaps["turbo"](np.linspace(0.05, 0.95, count))
    if count <= 10 and task.action.values:
        colours = mpl.colormaps["tab10"](np.arange(count))

    heights = [2, 1] if report.forecast is None else [2, 1, 1.3]
    figure = Figure(figsize=(14, 2.5 * sum(heights)))
    figure.suptitle(
        f"{task.name}: {report.method} on {report.transitions:,} transitions (states in SI units)"
    )
    rows = figure.add_gridspec(len(heights), height_ratios=heights)
    top, bottom = figure.add_subfigure(rows[0]), figure.add_subfigure(rows[1])
    coverage, choice, convergence = top.subplots(
        1, 3, width_ratios=[1, 1, 1.5 if report.forecast else 1]
    )
    _draw_coverage(coverage, policy, sample, sorted(ranked[:2]), colours[tried])
    _draw_policy(choice, policy, sample.states, sorted(ranked[:2]), colours)
    if "candidates" in report.details:
        draw_candidates(convergence, report)
    else:
        _draw_convergence(convergence, report.changes, report.converged)
    if report.forecast is not None:
        draw_predictions(figure.add_subfigure(rows[2]), report.forecast, task)
    shown, reach = sorted(ranked[:_HISTOGRAMS]), policy.basis.reach() if task.basis else {}
    for axes, column in zip(np.ravel(bottom.subplots(1, len(shown))), shown, strict=True):
        name = task.observed[column]
        by_action = [sample.states[tried == action, column] for action in range(count)]
        axes.hist(by_action, bins=40, stacked=True, color=colours, histtype="stepfilled")
        axes.set(xlabel=si_label(task, name), yticks=[], xlim=axes.get_xlim())
        if name in reach:
            axes.axvspan(*reach[name][:2], color="0.92", zorder=0)
    bottom.suptitle("States in the log" + (", over the basis's reach in grey" if reach else ""))
    shares = np.bincount(tried, minlength=count) / len(sample)
    keys = [
        Patch(color=colour, label=f"{', '.join(f'{u:g}' for u in command)} ({share:.0%})")
        for colour, command, share in zip(colours, levels, shares, strict=True)
    ]
    parts = list(map(label, task.action.names, task.action.units))[: levels.shape[1]]
    title = "\n".join([*parts, "and share of the log"])
    figure.legend(handles=keys[:: count // 25 + 1], title=title, loc="outside right upper")
    return figure


def _levels(task: Task) -> Matrix:
    """Return the commands that get a colour: the values, or steps along a range's first part."""
    if isinstance(space := task.action.space, Box):
        return np.linspace(*space.bounds[0], _LEVELS)[:, None]
    return np.array(space.commands)


def _nearest(task: Task, commands: Matrix) -> Indices:
    """Return the place among the levels of each command, given one a row."""
    levels = _levels(task)
    distances = np.abs(commands[:, None, : levels.shape[1]] - levels).sum(axis=2)
    nearest: Indices = distances.argmin(axis=1)
    return nearest


def _by_influence(policy: Policy, states: Matrix) -> list[int]:
    """Return the state's columns, first the one whose shuffling changes the most choices."""
    chosen, changed = _nearest(policy.task, _commands(policy, states)), []
    for column in range(states.shape[1]):
        shuffled = states.copy()
        shuffled[:, column] = np.random.default_rng(0).permutation(states[:, column])
        others = _nearest(policy.task, _commands(policy, shuffled))
        changed.append(np.count_nonzero(others != chosen))
    return [int(column) for column in np.argsort(np.negative(changed), kind="stable")]


def _commands(policy: Policy, states: Matrix) -> Matrix:
    """Return the law's command for each state, as if an episode began there."""
    task, state = policy.task, inputs(states.shape[1])
    signals = middle_references(task) | dict(zip(task.observed, state, strict=False))
    safe = [as_value(part) for part in task.action.safe_command]
    now = Situation(task, signals, TRUE, safe, allowed_actions(task, state_of(task, signals)))
    return run_on_columns(compile_program(state, policy.law.control(now).command), states.T).T


def _draw_coverage(
    axes: Axes, policy: Policy, sample: Transitions, columns: list[int], colours: Matrix
) -> None:
    names = [si_label(policy.task, policy.task.observed[column]) for column in columns]
    x, y = [*sample.states[:, columns].T, sample.rewards][:2]
    axes.scatter(x, y, s=5, c=colours, linewidths=0, rasterized=True)
    if sample.terminated.any():
        ends = sample.terminated
        axes.scatter(x[ends], y[ends], s=14, marker="x", c="k", lw=0.5, label="ends the episode")
        axes.legend(loc="upper left")
    axes.set(title="Commands tried", xlabel=names[0], ylabel=[*names, "reward"][1])


def _draw_policy(
    axes: Axes, policy: Policy, states: Matrix, columns: list[int], colours: Matrix
) -> None:
    names = [si_label(policy.task, policy.task.observed[column]) for column in columns]
    spans = [np.linspace(states[:, c].min(), states[:, c].max(), 150) for c in columns]
    grid = np.tile(np.median(states, axis=0), (150 ** len(columns), 1))
    grid[:, columns] = np.reshape(np.meshgrid(*spans), (len(columns), -1)).T
    if len(columns) == 1 and not policy.task.basis:
        axes.plot(spans[0], _commands(policy, grid))
        axes.set(title="Policy", xlabel=names[0], ylabel="command")
        return
    if len(columns) == 1:
        for values, colour in zip(policy.q_values(grid).T, colours, strict=True):
            axes.plot(spans[0], values, color=colour)
        axes.set(title="Policy: the highest Q is chosen", xlabel=names[0], ylabel="Q")
        return
    image = paler(colours[_nearest(policy.task, _commands(policy, grid)).reshape(150, 150)], 0.6)
    axes.pcolormesh(*spans, image, rasterized=True)
    axes.locator_params(nbins=5)
    x, y = states[:, columns].T
    axes.scatter(x, y, s=2, c="k", alpha=0.4, linewidths=0, rasterized=True)
    rest = "\n(other signals at their medians)" if states.shape[1] > 2 else ""
    axes.set(title=f"Policy, under the log's states{rest}", xlabel=names[0], ylabel=names[1])


def _draw_convergence(axes: Axes, changes: list[float], converged: bool) -> None:
    axes.plot(np.arange(1, len(changes) + 1), changes, marker="o", clip_on=False)
    if moves := [change for change in changes if change > 0]:
        axes.set_yscale("symlog", linthresh=min(moves))  # An exact fixed point moves by 0.
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.locator_params(axis="x", integer=True)
    outcome = "Converged" if converged else "Did not converge"
    axes.set(title=outcome, xlabel="iteration", ylabel="how far the weights moved")
