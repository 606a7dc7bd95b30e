"""If each iterate is within ε of its policy's Q, LSPI ends within 2γε/(1 − γ)² of the best Q."""

from functools import partial

import numpy as np

from rigloop.paper.chains import CHAINS, chain
from rigloop.paper.curves import iterates
from rigloop.paper.results import Result, legend_beside, mean_row, median_row, panels
from rigloop.paper.sweep import Sweep
from rigloop.plots.pictures import LIMIT
from rigloop_trainer.evaluation.collection import collect


def run(sweep: Sweep) -> Result:
    figure, (axis,) = panels("Each run's error, and its bound")
    rows = []
    for name in CHAINS:
        bound, error = sweep.over_seeds(partial(trial, name)).T
        rows += [
            mean_row(f"{name}: the bound holds, % of runs", 100 * (error <= bound), "100"),
            median_row(f"{name}: median bound over error", bound / error),
        ]
        axis.loglog(bound, error, ".", markersize=4, label=name)
    ends = [axis.get_ylim()[0], 100]
    axis.plot(ends, ends, color=LIMIT, label="error = bound")
    axis.set(xlabel="2γε/(1 − γ)²", ylabel="largest error in Q")
    for side in axis.xaxis, axis.yaxis:
        side.set_major_formatter("{x:g}")
    axis.minorticks_off()
    axis.set_xticks([1, 100, 1e4, 1e6])
    legend_beside(axis)
    return Result(rows, figure)


def trial(name: str, seed: int) -> list[float]:
    exact = chain(name)
    policies = iterates(exact.task, collect(exact.task, seed=seed), "lspi")
    estimates = [policy.q_values(exact.states) for policy in policies]
    # Each iterate evaluates the policy that is greedy in the one before, at first in zero.
    choices = [np.zeros(len(exact.states), np.int64), *(q.argmax(axis=1) for q in estimates[:-1])]
    epsilon = np.abs(np.array(estimates) - [exact.q_values(choice) for choice in choices]).max()
    discount, best = exact.task.discount, exact.q_values(exact.best_choice())
    return [2 * discount * epsilon / (1 - discount) ** 2, np.abs(estimates[-1] - best).max()]
