"""The fixed point against Bellman residual minimisation, on the same doubled samples."""

from functools import partial

import numpy as np

from rigloop.paper.chains import CHAINS, chain
from rigloop.paper.results import Result, legend_beside, mean_row, panels
from rigloop.paper.sweep import Sweep
from rigloop_trainer.evaluation.collection import collect
from rigloop_trainer.lspi.batch.successors import doubled
from rigloop_trainer.training import train

METHODS = {"lspi": "fixed point", "lspi-model": "with the model", "brm": "residual"}
MEASURES = ("states wrong", "% of the optimal value")


def run(sweep: Sweep) -> Result:
    results = np.array([sweep.over_seeds(partial(trial, name)) for name in CHAINS])
    figure, axes = panels(*(measure.capitalize() for measure in MEASURES))
    rows, places = [], np.arange(len(CHAINS))
    for measure, axis, values in zip(MEASURES, axes, np.moveaxis(results, -1, 0), strict=True):
        rows += [
            mean_row(f"{name}, {method}: {measure}", by_seed[:, index])
            for name, by_seed in zip(CHAINS, values, strict=True)
            for index, method in enumerate(METHODS.values())
        ]
        for index, method in enumerate(METHODS.values()):
            axis.bar(places + (index - 1) / 4, values[..., index].mean(axis=1), 0.23, label=method)
        axis.set_xticks(places, [name.replace(", ", ",\n") for name in CHAINS])
        axis.set_axisbelow(True)
    legend_beside(axes[-1])
    return Result(rows, figure)


def trial(name: str, seed: int) -> list[list[float]]:
    exact = chain(name)
    data = doubled(exact.task, collect(exact.task, seed=seed), seed)
    policies = [train(exact.task, data, method, check=False) for method in METHODS]
    best = exact.values(exact.best_choice()).sum()
    choices = map(exact.choice_of, policies)
    return [[exact.wrong_states(c), 100 * exact.values(c).sum() / best] for c in choices]
