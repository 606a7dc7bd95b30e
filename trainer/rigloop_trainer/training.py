"""From a task and its logs to a policy: by LSPI on the log, or by synthesis in a model."""

import time
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from rigloop_controller.policy import Policy
from rigloop_protocol.common.errors import InputError, choices
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.checks.checking import check_data
from rigloop_trainer.data.rereading import for_task
from rigloop_trainer.data.transitions import Transitions
from rigloop_trainer.lspi.fitting import by_method
from rigloop_trainer.lspi.iteration import Progress
from rigloop_trainer.parallel.blas import one_blas_thread

if TYPE_CHECKING:
    from rigloop_trainer.identification import Identification

DEFAULT_METHOD = "recipe"
LAWS = ("lqg", "pid")


def train(
    task: Task,
    data: Transitions,
    method: str | None = None,
    *,
    auto: bool | None = None,
    law: str | None = None,
    model: "Identification | None" = None,
    explore: bool = False,
    cluster: str | None = None,
    start: Policy | None = None,
    max_iterations: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    check: bool = True,
) -> Policy:
    """Return a policy learned from `data` alone. `policy.report` has the details.

    It ends with a forecast in a model identified from the data, and raises an error that has a
    `report` if the policy is not fit to run.

    Args:
        method: run this published algorithm and nothing else. Its policy is untested.
        auto: synthesise the law that does best in the model. By default, only if the task has no
            basis.
        law: for a task with references, take the best "lqg" or "pid", and try nothing else.
        model: what `identify` gave, to use in place of a new one.
        explore: if the policy is not fit to run, return it, marked for exploration only.
        cluster: a Dask scheduler's address, for the candidates of automatic training.
        start: begin from this policy's weights, not from zero. With `auto`, from its network.
        progress: called with each iteration's number and weights. Automatic training counts its
            synthesisers and a network's iterations instead, and gives empty weights.
        check: first refuse data that cannot give a sound policy.
    """
    began = time.perf_counter()
    for_a_method = method is not None or max_iterations is not None
    if law not in (None, *LAWS):
        raise InputError(f'there is no law "{law}" to ask for. {choices(str(law), LAWS)}')
    auto = True if law else auto
    auto = task.basis is None and not for_a_method and start is None if auto is None else auto
    _check_request(task, method, auto, for_a_method, explore or model is not None, cluster)
    data, model = for_task(task, data), model and model.for_task(task)
    if method is None:
        # Imported here, so that the methods start without it, and before its BLAS is limited.
        from rigloop_trainer import model_based
    with one_blas_thread():
        if auto:
            policy = model_based.synthesised(
                task, data, model, seed, cluster, explore, check, progress, start, law
            )
        else:
            notes = check_data(task, data, strict=check, has_model=partial(_has_model, task, data))
            policy = by_method(
                task, data, method or DEFAULT_METHOD, start, max_iterations, seed, progress
            )
            policy.report = replace(policy.report, notes=notes + policy.report.notes)
            if method is None:
                policy = model_based.with_forecast(policy, data, model, seed, explore)
    seconds = time.perf_counter() - began
    policy.report = replace(
        policy.report, transitions=len(data), sources=data.sources, seconds=seconds
    )
    return policy


def check_goal(task: Task) -> None:
    if task.episode.reward is None and not task.tracked:
        raise InputError(
            f'the task "{task.name}" does not say what is good. Give it episode.reward, or a '
            "[reference] that tracks a signal."
        )


def _has_model(task: Task, data: Transitions) -> bool:
    """Return whether a sound model, in which the command acts, can be fitted to the data."""
    from rigloop_trainer.identification import identify  # Sound logs start without it.

    return not any(finding.fatal for finding in identify(task, data).findings)


def _check_request(
    task: Task,
    method: str | None,
    auto: bool,
    for_a_method: bool,
    for_a_forecast: bool,
    cluster: str | None,
) -> None:
    check_goal(task)
    if auto and for_a_method:
        raise InputError(
            "automatic training chooses its own method and iterations. Ask for one or the other."
        )
    if cluster and not auto:
        raise InputError("only automatic training uses a cluster. Add --auto, or auto=True.")
    if method is not None and for_a_forecast:
        raise InputError(
            "a named method makes no forecast, so it has no use for a model or for --explore. "
            "Leave the method out."
        )
    if not auto:
        _ = task.action.commands  # which refuses a range
