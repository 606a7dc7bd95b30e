"""LSPI on each chain walk, against the exact optimum (section 9.1)."""

from functools import partial

import numpy as np

from rigloop.paper.chains import CHAINS, chain
from rigloop.paper.results import Result, draw_curve, mean_row, median_row, panels
from rigloop.paper.sweep import Sweep
from rigloop.plots.pictures import INK
from rigloop_trainer.evaluation.collection import collect
from rigloop_trainer.training import train

PUBLISHED = [("optimal", "4–5"), ("optimal", "8"), ("not optimal", ""), ("optimal or nearly", "")]


def run(sweep: Sweep) -> Result:
    figure, axes = panels(*CHAINS, columns=2)
    rows = []
    for name, axis, (quality, count) in zip(CHAINS, axes, PUBLISHED, strict=True):
        results, exact = sweep.over_seeds(partial(trial, name)), chain(name)
        wrong, iterations = results[:, :2].T
        rows += [
            mean_row(f"{name}: optimal, % of runs", 100 * (wrong == 0), quality),
            median_row(f"{name}: median iterations", iterations, count),
        ]
        if len(exact.states) == 50:
            rows += [
                median_row(f"{name}: median states wrong", wrong),
                mean_row(f"{name}: at most 2 wrong, % of runs", 100 * (wrong <= 2)),
            ]
        best = np.diff(exact.q_values(exact.best_choice()))
        axis.plot(exact.states, best, ".", color=INK, label="exact optimum")
        draw_curve(axis, exact.states[:, 0], results[:, 2:], "LSPI")
        axis.set(xlabel="state", ylabel="Q(right) − Q(left)")
        axis.locator_params("x", integer=True)
    axes[0].legend(frameon=False)
    return Result(rows, figure)


def trial(name: str, seed: int) -> list[float]:
    exact = chain(name)
    policy = train(exact.task, collect(exact.task, seed=seed), "lspi", check=False)
    preference = np.diff(policy.q_values(exact.states))[:, 0]
    return [exact.wrong_states(exact.choice_of(policy)), policy.report.iterations, *preference]
