"""A pendulum's actuator goes wrong in mid-run. How many falls does it take to balance again?"""

from functools import partial

import numpy as np

from rigloop.paper.results import Result, legend_beside, mean_row, median_row, panels
from rigloop.paper.sweep import UNSEEN, Sweep, builtin
from rigloop.tasks import changed
from rigloop_controller.policy import Policy
from rigloop_protocol.task.outcome import Ending
from rigloop_protocol.task.schema import Task
from rigloop_trainer.evaluation.collection import collect
from rigloop_trainer.evaluation.evaluation import evaluate
from rigloop_trainer.lspi.online.learner import Learner
from rigloop_trainer.lspi.online.practice import practice
from rigloop_trainer.lspi.online.settings import task_to_learn
from rigloop_trainer.training import train

FAULTS = {"half the force": {"gain": 0.5}, "an offset of 20 N": {"offset": 20.0}}
STEP_SIZES = (0.003, 0.01, 0.03, 0.1, 0.3)
CLEAN = 3  # whole episodes in a row, with no fall, are a recovery
MOST_FALLS = 100  # A learner that has not recovered by then is counted as having this many.


def run(sweep: Sweep) -> Result:
    figure, axes = panels(*(f"With {fault}" for fault in FAULTS))
    names = ["on-line LSPI", *(f"SARSA, step {size}" for size in STEP_SIZES)]
    rows = []
    for axis, (fault, defects) in zip(axes, FAULTS.items(), strict=True):
        frozen, *falls = sweep.over_seeds(partial(trial, defects)).T
        rows.append(mean_row(f"{fault}, frozen policy: steps", frozen))
        for index in 0, 1 + int(np.mean(falls[1:], axis=1).argmin()):
            name = f"{fault}, {names[index]}"
            rows += [
                mean_row(f"{name}: recovers, %", 100 * (falls[index] < MOST_FALLS)),
                mean_row(f"{name}: mean falls", falls[index]),
                median_row(f"{name}: median falls", falls[index]),
            ]
        for name, needed in zip(names, falls, strict=True):
            recovered = 100 * np.mean(needed[:, None] <= np.arange(MOST_FALLS), axis=0)
            axis.plot(recovered, label=name, linewidth=2.5 if name == names[0] else 1)
        axis.set(xlabel="falls", ylabel="% of runs recovered", ylim=(-3, 103))
    legend_beside(axes[-1])
    return Result(rows, figure)


def trial(defects: dict[str, float], seed: int) -> list[float]:
    """Return the frozen policy's steps, then the falls of LSPI and of SARSA at each step size."""
    task = builtin("pendulum")
    policy = train(task, collect(task, seed=seed), "lspi", check=False)
    faulty = changed(task, {"defects": defects})
    learners = [("lspi", None), *(("sarsa", size) for size in STEP_SIZES)]
    return [
        evaluate(policy, 10, seed + UNSEEN, task=faulty).mean_steps,
        *(falls_until_recovered(policy, faulty, seed, *learner) for learner in learners),
    ]


def falls_until_recovered(
    policy: Policy, faulty: Task, seed: int, method: str, step_size: float | None
) -> int:
    """One learner has an episode on the sound plant, and goes on with the faulty one."""
    sound = task_to_learn(policy.task, policy, method=method, step_size=step_size)
    learner = Learner(sound, policy)
    next(practice(learner, sound, seed + UNSEEN))
    endings = (episode.ending for episode in practice(learner, faulty, seed + 2 * UNSEEN))
    falls = clean = 0
    while falls < MOST_FALLS and clean < CLEAN:
        falls, clean = (falls + 1, 0) if next(endings) == Ending.FAILED else (falls, clean + 1)
    return falls
