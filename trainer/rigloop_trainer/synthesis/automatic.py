"""From a log to the policy that does best in a plant fitted to it."""

import dataclasses
from collections.abc import Callable
from functools import partial
from itertools import count

import numpy as np
from msgspec.structs import replace

from rigloop_controller.policy import Policy
from rigloop_controller.report import Report
from rigloop_protocol.common.errors import InputError, RunError
from rigloop_protocol.program.clock import check_seed
from rigloop_protocol.task.schema import Task
from rigloop_simulator.plants.fitted import table_of
from rigloop_trainer.data.checks.checking import check_data
from rigloop_trainer.data.transitions import Transitions
from rigloop_trainer.executor import run_jobs
from rigloop_trainer.identification.fit import FittedLog, fit_plant
from rigloop_trainer.lspi.iteration import Progress
from rigloop_trainer.synthesis.candidates.feedback import scaled
from rigloop_trainer.synthesis.candidates.rounds import candidates
from rigloop_trainer.synthesis.forecast import forecast_of, full_trial
from rigloop_trainer.synthesis.rehearsal import Rehearsal, rehearsal_of
from rigloop_trainer.synthesis.sampling import every_action, visited
from rigloop_trainer.synthesis.set_point import plausible_states, set_point_of
from rigloop_trainer.synthesis.trial import Candidate, Trial, best_of
from rigloop_trainer.synthesis.verdict import (
    defines_success,
    findings,
    objection_to_plant,
    objection_to_policy,
)

FINALISTS = 4
TIE = 1e-3
MAX_ON_LOG = 100_000  # transitions
ON_LOG = {"LSPI on the log": "lspi", "the default recipe on the log": "recipe"}


def train_automatically(
    task: Task,
    data: Transitions,
    train: Callable[..., Policy],
    seed: int,
    cluster: str | None,
    explore: bool,
    check: bool,
    progress: Progress | None,
) -> Policy:
    """Return the best candidate, with its fitted plant and its forecast.

    Args:
        train: how a policy is learned from the log alone.
        explore: return a policy that is not fit to run, marked so, instead of failing.
        progress: hears how many ways of making a candidate are done, with no weights.
    """
    check_seed(seed)
    fitted, notes, objection = _fitted(task, data, seed, check, explore)
    if objection and not explore:
        raise InputError(objection)
    rehearsal = rehearsal_of(task, data, fitted, seed)
    point = set_point_of(rehearsal)
    rehearsal = dataclasses.replace(rehearsal, plausible=plausible_states(rehearsal, point))

    done = count(1)

    def count_one() -> None:
        if progress is not None:
            progress(next(done), np.empty((0, 0)))

    plain = replace(task, basis=task.basis or {"kind": "polynomial", "degree": 2})
    learn = partial(train, plain, data.sample(MAX_ON_LOG)[:], check=False)
    on_log = {name: partial(learn, method) for name, method in ON_LOG.items()}
    found = candidates(rehearsal, point, on_log, cluster, count_one)
    chosen, trial = _final(rehearsal, found, cluster)

    forecast = forecast_of(fitted, chosen.policy, trial)
    idle_return = -np.inf if defines_success(task) else _idle_return(rehearsal)
    objection = objection or objection_to_policy(forecast, idle_return)
    if objection and not explore:
        raise RunError(objection)
    notes += [f"Chose {chosen.name}.", *findings(task, chosen.policy.task, fitted, forecast)]
    if objection:
        notes.append(f"For exploration only, since {objection.partition('. ')[0]}.")
    tried = [
        {"name": name, "success_rate": score.success_rate, "mean_return": score.mean_return}
        for score, name, _ in found
    ]
    report = Report(
        method="auto",
        iterations=len(found),
        converged=not objection,
        notes=notes,
        spans=_spans(rehearsal, chosen.policy),
        details={"chosen": chosen.name, "candidates": tried},
        forecast=forecast,
    )
    policy = chosen.policy
    return Policy(policy.task, policy.weights, report, bool(objection), table_of(fitted.plant))


def _final(
    rehearsal: Rehearsal, found: list[Candidate], cluster: str | None
) -> tuple[Candidate, Trial]:
    """Return which of the leading candidates does best in whole episodes, and its trial."""
    # Short rehearsals undersell a slow and steady policy, as one on the user's own basis may be.
    own = ON_LOG if rehearsal.task.basis else {}
    finalists = found[:FINALISTS] + [each for each in found[FINALISTS:] if each.name in own][:1]
    policies = [candidate.policy for candidate in finalists]
    trials = run_jobs(partial(full_trial, rehearsal, widely=True), policies, cluster)
    scores = [trial.scores()[0] for trial in trials]
    for place, (finalist, score) in enumerate(zip(finalists, scores, strict=True)):
        if finalist.name in own:  # It wins a near tie, for it leans on no guess of the fit's.
            scores[place] = score._replace(value=score.value + TIE * abs(score.value))
    best = best_of(scores)
    return finalists[best], trials[best]


def _fitted(
    task: Task, data: Transitions, seed: int, check: bool, explore: bool
) -> tuple[FittedLog, list[str], str]:
    """Return the fitted plant, the data check's notes, and any objection to the log."""
    objection: InputError | str = ""
    try:
        notes = check_data(task, data, coverage=False, strict=check)
    except InputError as error:
        if not explore:
            raise
        notes, objection = check_data(task, data, strict=False), error
    fitted = fit_plant(task, data, seed)
    return fitted, notes, str(objection) or objection_to_plant(task, fitted)


def _spans(rehearsal: Rehearsal, policy: Policy) -> dict[str, list[float]]:
    """Return the range of each observed signal, over the log and where the policy goes."""
    hidden = np.hstack([rehearsal.logged, visited(rehearsal, policy, widely=False)])
    states = every_action(rehearsal, hidden[:, :: len(hidden.T) // 1000 + 1]).next_states
    spans = dict(zip(rehearsal.task.state, np.quantile(states, [0, 1], axis=0).T, strict=True))
    return {name: spans[name].tolist() for name in policy.task.state}


def _idle_return(rehearsal: Rehearsal) -> float:
    """Return what the command nearest to the safe one earns, on the forecast's episodes."""
    task = replace(rehearsal.task, basis={"kind": "polynomial", "degree": 0})
    commands = scaled(task, np.array([*task.action.commands, task.action.safe_command]))
    idle = Policy(task, -np.sum((commands[:-1] - commands[-1]) ** 2, axis=1, keepdims=True))
    return full_trial(rehearsal, idle, widely=False).scores()[0].mean_return
