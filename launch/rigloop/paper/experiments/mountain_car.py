"""Episodic semi-gradient SARSA on the mountain car (Sutton & Barto, example 10.1)."""

from functools import partial

from rigloop.paper.results import Result, draw_curve, mean_row, panels
from rigloop.paper.sweep import Sweep, builtin
from rigloop_trainer.lspi.online.practice import learn

STEP_SIZES = (0.5, 0.2, 0.1)


def run(sweep: Sweep) -> Result:
    figure, (axis,) = panels("Mountain car")
    rows = []
    for step_size in sweep.points(STEP_SIZES):
        steps, name = sweep.over_seeds(partial(trial, step_size)), f"α = {step_size}/8"
        rows.append(mean_row(f"{name}: steps in episodes 401–500", steps[:, 400:].mean(axis=1)))
        draw_curve(axis, range(1, 501), steps, name, linewidth=1)
    axis.set(yscale="log", ylim=(100, 1000), xlabel="episode", ylabel="steps to the goal")
    axis.set_yticks(ticks := [100, 130, 200, 400, 1000], map(str, ticks))
    axis.minorticks_off()
    axis.legend(frameon=False)
    return Result(rows, figure)


def trial(step_size: float, seed: int) -> list[int]:
    policy = learn(builtin("mountain-car"), "sarsa", seed=seed, episodes=500, step_size=step_size)
    return list(policy.report.details["steps"])
