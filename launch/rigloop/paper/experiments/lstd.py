"""On 4 states, policy iteration with LSTD oscillates where LSPI finds RRLL (section 9.1)."""

import numpy as np

from rigloop.paper.chains import chain
from rigloop.paper.curves import iterates
from rigloop.paper.results import Result, draw_curve, mean_row, panels
from rigloop.paper.sweep import Sweep
from rigloop.tasks import changed
from rigloop_trainer.evaluation.collection import collect

SHOWN = 8  # iterations
LSTD_SAMPLES = 10_000  # for each policy, so that what fails is the method and not the sampling


def run(sweep: Sweep) -> Result:
    right = sweep.over_seeds(trial)  # (seeds, method, iteration, state)
    lspi, lstd = right[:, 0], right[:, 1]
    uniform = (lstd[:, -4:] == lstd[:, -4:, :1]).all(axis=(1, 2))
    flips = uniform & (lstd[:, -4:-1] != lstd[:, -3:]).all(axis=(1, 2))
    rows = [
        mean_row("LSPI ends at RRLL, %", 100 * (lspi[:, -1] == [1, 1, 0, 0]).all(axis=1), "yes"),
        mean_row("LSTD ends at RRLL, %", 100 * (lstd[:, -1] == [1, 1, 0, 0]).all(axis=1), "no"),
        mean_row("LSTD flips between RRRR and LLLL, %", 100 * flips, "yes"),
    ]
    figure, axes = panels("LSPI", "Policy iteration with LSTD")
    for axis, choices in zip(axes, (lspi, lstd), strict=True):
        for state, marker in enumerate("os^v"):
            shares = 100 * choices[:, :, state]
            style = {"marker": marker, "fillstyle": "none"}
            draw_curve(axis, range(1, SHOWN + 1), shares, f"state {state + 1}", **style)
        axis.set(xlabel="iteration", ylabel="% of runs that go right", ylim=(-5, 105))
    axes[0].legend(frameon=False)
    return Result(rows, figure)


def trial(seed: int) -> list[list[list[int]]]:
    exact = chain("4 states")
    data, long = collect(exact.task, seed=seed), {"collect.max_steps": LSTD_SAMPLES}
    runs = (
        iterates(exact.task, data, "lspi"),
        iterates(changed(exact.task, long), data, "lstd", seed),
    )
    choices = []
    for policies in runs:
        # Training stops on a repeat, from which it would go round the same cycle for ever.
        repeated = [np.allclose(p.weights, policies[-1].weights) for p in policies[:-1]]
        cycle = repeated[::-1].index(True) + 1 if any(repeated) else 1
        while len(policies) < SHOWN:
            policies.append(policies[-cycle])
        choices.append([exact.choice_of(policy).tolist() for policy in policies[:SHOWN]])
    return choices
