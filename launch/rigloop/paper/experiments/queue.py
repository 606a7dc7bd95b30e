"""Differential SARSA on the access-control queue (Sutton & Barto, example 10.2)."""

from functools import cache, partial

import numpy as np

from rigloop.paper.exact import Exact
from rigloop.paper.results import Result, Row, draw_curve, legend_beside, mean_row, panels
from rigloop.paper.sweep import Sweep, builtin
from rigloop_trainer.lspi.online.practice import learn

FREE, PAYMENTS = range(11), (1, 2, 4, 8)
FAR_SIGHTED = 0.99999  # a discount whose best policy is the best on average too
DISCOUNTS = (0.0, 0.5, 0.9, 0.99)


def run(sweep: Sweep) -> Result:
    exact = queue()
    best = exact.best_choice(FAR_SIGHTED)
    optimum = exact.average_reward(best)
    results = sweep.over_seeds(partial(trial, 5 if sweep.quick else 200))
    estimate, earned = results[:, :2].T
    gaps = [
        exact.steady_state(choice) @ exact.values(choice, discount) * (1 - discount)
        - exact.average_reward(choice)
        for choice in (best, *results[:, 2:].astype(np.int64))
        for discount in DISCOUNTS
    ]
    rows = [
        Row("the best average reward, exactly", "", optimum),
        mean_row("the greedy policy's average reward, exactly", earned),
        mean_row("the same, as % of the best", 100 * earned / optimum),
        mean_row("runs within 1% of the best, %", 100 * (earned >= 0.99 * optimum)),
        mean_row("the learner's own estimate R̄", estimate, "about 2.31"),
        Row("largest gap between (1 − γ) V and the average reward", "0", float(np.abs(gaps).max())),
    ]
    figure, (axis,) = panels("Who is accepted; rings mark the optimum")
    accepted = 100 * results[:, 2:].reshape(-1, len(FREE), len(PAYMENTS))
    for index, payment in enumerate(PAYMENTS):
        draw_curve(axis, FREE, accepted[:, :, index], f"pays {payment}", color=f"C{index}")
        right = 100 * best.reshape(len(FREE), -1)[:, index]
        axis.plot(FREE, right, f"oC{index}", fillstyle="none", markersize=4 + 2.5 * index)
    axis.set(xlabel="free servers", ylabel="% of runs that accept")
    legend_beside(axis)
    return Result(rows, figure)


@cache
def queue() -> Exact:
    return Exact(builtin("queue"), FREE, PAYMENTS)


def trial(episodes: int, seed: int) -> list[float]:
    policy = learn(queue().task, "differential-sarsa", seed=seed, episodes=episodes)
    choice = queue().choice_of(policy)
    return [policy.report.details["average_reward"], queue().average_reward(choice), *choice]
