"""Training through a model, in three steps: identify, synthesise and assess."""

import math
from collections.abc import Callable
from functools import partial
from itertools import count

import numpy as np
from msgspec.structs import replace

from rigloop_controller.policy import Policy
from rigloop_controller.report import Forecast, Report, UnfitError
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.program.clock import check_seed
from rigloop_protocol.task.schema import Requirements, Task
from rigloop_simulator.plants.fitted import on_fitted_plant, table_of
from rigloop_trainer import verdict
from rigloop_trainer.data.checks.checking import check_data
from rigloop_trainer.data.transitions import Transitions
from rigloop_trainer.evaluation.assessment import LIKELY, Validation, assess, has_goal
from rigloop_trainer.evaluation.objective import objective_of
from rigloop_trainer.evaluation.scenarios import Scenarios
from rigloop_trainer.identification import Cause, Identification, identify
from rigloop_trainer.identification.observing import observed
from rigloop_trainer.inspection import inspect
from rigloop_trainer.lspi.fitting import by_method
from rigloop_trainer.lspi.iteration import Progress
from rigloop_trainer.synthesis.feedback import observed_spans
from rigloop_trainer.synthesis.problem import Problem
from rigloop_trainer.synthesis.synthesise import synthesise
from rigloop_trainer.synthesis.tracking.candidates import following

MAX_ON_LOG = 100_000  # transitions
ON_LOG = {"LSPI on the log": "lspi", "the default recipe on the log": "recipe"}
DIVERGED = 1000  # times the spread of the logged rewards, on each tick
_DIVERGED = (
    "the fitted plant runs away in rehearsal, so its forecast means nothing. Log for longer, with "
    "commands that are held for a while, and any signal that the state lacks. If the real plant "
    "can run away, bound it with fails_when."
)


def with_forecast(
    policy: Policy, data: Transitions, model: Identification | None, seed: int, explore: bool
) -> Policy:
    """Return a policy that was learned on the log, once it has been assessed in a model."""
    check_seed(seed)
    identified = model or identify(policy.task, data, seed)
    if (fatal := identified.fatal) and fatal.cause is Cause.UNFITTABLE:
        notes = [*policy.report.notes, f"The policy is untested, since {fatal.words}"]
        policy.report = replace(policy.report, notes=notes)
        return policy
    objection = verdict.objection_to_model(identified, policy.report, explore)
    problem = problem_of(policy.task, identified, data, seed)
    return _assessed(problem, identified, policy, objection, explore)


def synthesised(
    task: Task,
    data: Transitions,
    model: Identification | None,
    seed: int,
    cluster: str | None,
    explore: bool,
    check: bool,
    progress: Progress | None,
    start: Policy | None = None,
    law: str | None = None,
) -> Policy:
    """Return the policy that does best in a model, with that model and its forecast."""
    check_seed(seed)
    objection = ""
    try:
        notes = check_data(task, data, coverage=False, strict=check)
    except InputError as error:
        if not explore:
            raise
        notes = check_data(task, data, strict=False)
        objection = str(error)
    identified = model or identify(task, data, seed)
    report = Report(method="auto", notes=notes)
    objection = verdict.objection_to_model(identified, report, explore) or objection
    problem, done = problem_of(task, identified, data, seed), count(1)

    def count_one() -> None:
        if progress is not None:
            progress(next(done), np.empty((0, 0)))

    found = following(problem, task, law)
    problem, candidates = (found.problem, [found.candidate]) if found else (problem, [])
    if law and not found:
        raise UnfitError(verdict.CANNOT_TRACK, report)
    # A reward of the user's own may ask for more than a small error. No other law minds [require].
    plainly = task.episode.reward is None and task.basis is None
    plainly &= bool(found and found.candidate.score.success_rate >= LIKELY)
    if found and (law or plainly or task.require != Requirements()):
        chosen = found.candidate
    else:
        earlier, on_log = start.law if start else None, _on_log(task, data)
        problem, chosen, candidates = synthesise(
            problem, on_log, cluster, count_one, earlier, candidates
        )
    tried = [
        {"name": name, "success_rate": score.success_rate, "mean_return": score.mean_return}
        for score, name, _ in candidates
    ]
    policy, details = chosen.policy, found.details if found else {}
    notes = [*notes, f"Chose {chosen.name}.", *verdict.observed_too(task, policy.task)]
    if found and chosen is found.candidate:
        notes += verdict.of_following(found)
    elif task.tracked:
        notes.append(verdict.no_integral_action(found))
    policy.report = replace(
        report,
        iterations=len(candidates),
        converged=True,
        notes=notes,
        spans=observed_spans(problem, policy),
        details={"chosen": chosen.name, "candidates": tried, **details},
    )
    cause = verdict.out_of_reach(task, found)
    return _assessed(problem, identified, policy, objection, explore, cause)


def problem_of(task: Task, identified: Identification, data: Transitions, seed: int) -> Problem:
    """Return the synthesis problem of a task in its model."""
    model, states = identified.model, identified.states
    # A task with no plant of its own may add defects to those that the log had.
    added_delay = math.ceil(task.defects.delay) if task.plant is None else 0
    task = observed(task, model, states, added_delay)
    scenarios = Scenarios(on_fitted_plant(task, table_of(model)), model, states, states, seed)
    return Problem(task, scenarios, objective_of(scenarios, data.sample(10_000).rewards))


def _on_log(task: Task, data: Transitions) -> dict[str, Callable[[], Policy]]:
    """Return the ways of learning a candidate with no model, by name."""
    if task.basis is None:
        return {}
    learn = partial(by_method, task, data.sample(MAX_ON_LOG)[:])
    return {name: partial(learn, method) for name, method in ON_LOG.items()}


def _assessed(
    problem: Problem,
    identified: Identification,
    policy: Policy,
    objection: str,
    explore: bool,
    cause: str = "",
) -> Policy:
    """Return the policy with its forecast. If that falls short, a known `cause` is given for it."""
    validation = Validation(identified.delay, identified.horizon, identified.predictions)
    assessment = assess(problem.scenarios, problem.objective, policy, validation)
    objection = objection or _DIVERGED * _diverged(problem, assessment.forecast)
    objection = objection or cause * bool(assessment.shortcoming)
    if policy.task.require != Requirements() and not (objection or assessment.shortcoming):
        sheet = inspect(Policy(policy.task, policy.law, policy.report, False, problem.task.plant))
        objection = verdict.objection_to_figures(policy.task.require, sheet.reached)
    report = verdict.judged(policy, identified, assessment, objection, explore)
    unfit = bool(objection or assessment.shortcoming)
    return Policy(policy.task, policy.law, report, unfit, problem.task.plant)


def _diverged(problem: Problem, forecast: Forecast) -> bool:
    """Return whether returns have blown up, in a task that has no goal to judge by instead."""
    width = forecast.mean_return.high - forecast.mean_return.low
    most = DIVERGED * problem.objective.reward_spread * forecast.steps
    return not has_goal(problem.task) and not width <= most
