"""From a task and transitions to a policy, by any method."""

import time
from functools import partial

import numpy as np
from msgspec.structs import replace

from rigloop_controller.basis import basis_of
from rigloop_controller.policy import Policy
from rigloop_controller.report import Report
from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.common.catalogue import module_named
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.interface import check_policy_fits
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.checks.checking import check_data
from rigloop_trainer.data.rereading import for_task
from rigloop_trainer.data.transitions import Transitions
from rigloop_trainer.lspi.iteration import Fit, Progress
from rigloop_trainer.lspi.job import Job
from rigloop_trainer.parallel.blas import one_blas_thread

DEFAULT_METHOD = "recipe"


def train(
    task: Task,
    data: Transitions,
    method: str | None = None,
    *,
    auto: bool | None = None,
    explore: bool = False,
    cluster: str | None = None,
    start: Policy | None = None,
    max_iterations: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    check: bool = True,
) -> Policy:
    """Return a policy learned from `data` alone. `policy.report` has the details.

    Args:
        auto: fit a plant, and choose the policy by rehearsing in it. By default, only if the task
            has no basis.
        explore: if no policy is fit to run, return the best, marked for exploration only.
        cluster: a Dask scheduler's address, for the candidates of automatic training.
        start: begin from this policy's weights, not from zero.
        progress: called with each iteration's number and weights. Automatic training counts its
            ways of making a candidate instead, and gives empty weights.
        check: first refuse data that cannot give a sound policy.
    """
    began = time.perf_counter()
    data = for_task(task, data)
    for_a_method = method is not None or start is not None or max_iterations is not None
    if auto and for_a_method:
        raise InputError(
            "automatic training chooses its own method, start and iterations. Ask for one or the "
            "other."
        )
    if auto or (auto is None and task.basis is None and not for_a_method):
        # Imported here, so that the methods start without it.
        from rigloop_trainer.synthesis.automatic import train_automatically

        with one_blas_thread():
            policy = train_automatically(task, data, train, seed, cluster, explore, check, progress)
    elif explore or cluster:
        what = "saves a policy for exploration" if explore else "uses a cluster"
        raise InputError(f"only automatic training {what}. Add --auto, or in Python, auto=True.")
    else:
        policy = _by_method(task, data, method, start, max_iterations, seed, progress, check)
    seconds = time.perf_counter() - began
    policy.report = replace(
        policy.report, transitions=len(data), sources=data.sources, seconds=seconds
    )
    return policy


@one_blas_thread()
def _by_method(
    task: Task,
    data: Transitions,
    method: str | None,
    start: Policy | None,
    max_iterations: int | None,
    seed: int,
    progress: Progress | None,
    check: bool,
) -> Policy:
    method = method or DEFAULT_METHOD
    module = module_named(method, "rigloop_trainer.methods", "method")
    if max_iterations is not None and max_iterations < 1:
        raise InputError(f"max_iterations is {max_iterations}. Give 1 or more.")
    notes = check_data(task, data, strict=check, has_model=partial(_has_model, task, data))
    job = Job(
        task, basis_of(task), data, first_weights(task, start), max_iterations, seed, progress
    )
    with np.errstate(over="ignore", invalid="ignore"):  # The solver says so, and what to do.
        fit: Fit = module.fit(job)
    report = Report(
        method=method,
        iterations=len(fit.changes),
        converged=fit.converged,
        changes=fit.changes,
        notes=notes + fit.notes,
        spans=dict(zip(task.state, data.spans().tolist(), strict=True)),
        details=fit.details,
    )
    return Policy(task, fit.weights, report)


def _has_model(task: Task, data: Transitions) -> bool:
    """Return whether a sound model, in which the command acts, can be fitted to the data."""
    from rigloop_trainer.identification import identify  # Sound logs start without it.

    return not any(finding.fatal for finding in identify(task, data).findings)


def first_weights(task: Task, start: Policy | None) -> Matrix:
    """Return zeros, or the weights of a policy for the same plant and basis."""
    basis = basis_of(task)
    if start is None:
        return np.zeros((len(task.action.commands), basis.size(list(task.state))))
    check_policy_fits(start.task, task)
    if start.basis != basis or start.task.state.keys() != task.state.keys():
        raise InputError(
            f'the policy to start from has another basis or state than "{task.name}". '
            "Train with the task that it was made for, or start from zero."
        )
    return start.weights[[start.task.action.commands.index(c) for c in task.action.commands]]
