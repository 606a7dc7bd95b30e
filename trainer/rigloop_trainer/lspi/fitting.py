"""Learn a greedy policy from the log alone, by one of the published methods."""

import numpy as np

from rigloop_controller.basis import basis_of
from rigloop_controller.policy import Policy
from rigloop_controller.report import Report
from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.common.catalogue import module_named
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.interface import check_policy_fits
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.relabelling import with_references
from rigloop_trainer.data.transitions import Transitions
from rigloop_trainer.lspi.iteration import Fit, Progress
from rigloop_trainer.lspi.job import Job


def by_method(
    task: Task,
    data: Transitions,
    method: str,
    start: Policy | None = None,
    max_iterations: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Policy:
    """Return what the method gives, with no forecast."""
    module = module_named(method, "rigloop_trainer.methods", "method")
    if max_iterations is not None and max_iterations < 1:
        raise InputError(f"max_iterations is {max_iterations}. Give 1 or more.")
    weights, data = first_weights(task, start), with_references(task, data, seed)
    job = Job(task, basis_of(task), data, weights, max_iterations, seed, progress)
    with np.errstate(over="ignore", invalid="ignore"):  # The solver says so, and what to do.
        fit: Fit = module.fit(job)
    report = Report(
        method=method,
        iterations=len(fit.changes),
        converged=fit.converged,
        changes=fit.changes,
        notes=fit.notes,
        spans=dict(zip(task.observed, data.spans().tolist(), strict=True)),
        details=fit.details,
    )
    return Policy(task, fit.weights, report)


def first_weights(task: Task, start: Policy | None) -> Matrix:
    """Return zeros, or the weights of a policy for the same plant and basis."""
    commands, basis = task.action.commands, basis_of(task)
    if start is None:
        return np.zeros((len(commands), basis.size(task.observed)))
    check_policy_fits(start.task, task)
    if start.basis != basis or start.task.observed != task.observed:
        raise InputError(
            f'the policy to start from has another basis or state than "{task.name}". '
            "Train with the task that it was made for, or start from zero."
        )
    return start.weights[[start.task.action.commands.index(command) for command in commands]]
