"""Try the synthesisers, the cheapest first, and select the best candidate."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from rigloop_controller.law import Law
from rigloop_controller.policy import Policy
from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.common.errors import InputError, RunError
from rigloop_protocol.task.schema import Requirements
from rigloop_trainer.evaluation.assessment import READY
from rigloop_trainer.evaluation.forecast import trial_of
from rigloop_trainer.evaluation.objective import Score, best_of
from rigloop_trainer.executor import run_jobs
from rigloop_trainer.parallel.blas import one_blas_thread
from rigloop_trainer.synthesis import settings
from rigloop_trainer.synthesis.cma_es import search
from rigloop_trainer.synthesis.equilibrium import equilibrium_of, plausible_states
from rigloop_trainer.synthesis.feedback import OperatingPoint, operating_point
from rigloop_trainer.synthesis.fitted_q import greedy_candidates, suits_q_table
from rigloop_trainer.synthesis.handover import handing_over, local_regulator
from rigloop_trainer.synthesis.lqr import best_regulator, regulators
from rigloop_trainer.synthesis.optimisation.ascent import network_in
from rigloop_trainer.synthesis.optimisation.candidates import does_the_task, network_candidate
from rigloop_trainer.synthesis.optimisation.settings import RELIABLE
from rigloop_trainer.synthesis.problem import Candidate, Family, Problem, ranked
from rigloop_trainer.synthesis.tracking.regulator import regulator, wants_observer

T = TypeVar("T")


class Synthesis(NamedTuple):
    """The `chosen` one of all `candidates`, which are best first, and the problem as solved."""

    problem: Problem
    chosen: Candidate
    candidates: list[Candidate]


def synthesise(
    problem: Problem,
    on_log: Mapping[str, Callable[[], Policy]],
    cluster: str | None = None,
    progress: Callable[[], None] = lambda: None,
    start: Law | None = None,
    given: Sequence[Candidate] = (),
) -> Synthesis:
    """Return the policy that does best in the model.

    Args:
        on_log: ways of learning a policy that need no model, by name. They win a near tie, for
            they lean on no guess of the model's.
        progress: called as each synthesiser is done, and on each iteration of a network's training.
        start: an earlier law, whose network is trained further.
        given: candidates that were found in another way. Each is a finalist.
    """

    def run_all(jobs: list[Callable[[], T]]) -> list[T]:
        return run_jobs(_run, jobs, cluster, lambda _: progress())

    equilibrium = equilibrium_of(problem.scenarios, problem.objective)
    plausible = plausible_states(problem.scenarios, equilibrium)
    scenarios = dataclasses.replace(
        problem.scenarios, plausible=plausible, goal=equilibrium.state[:, None]
    )
    problem = dataclasses.replace(problem, scenarios=scenarios)
    point = operating_point(problem, equilibrium)

    if wants_observer(problem):
        given = [*given, lqg := regulator(problem, equilibrium)]
        if problem.task.require != Requirements():  # No other law minds it.
            usual = trial_of(scenarios, problem.objective, lqg.policy, widely=False)
            if usual.score.success_rate >= READY:
                return Synthesis(problem, lqg, list(given))

    gains, arrives = regulators(point), problem.task.episode.succeeds_when is not None
    gain, holders = best_regulator(point, gains), [] if arrives else [local_regulator(point, gains)]
    jobs = [partial(_greedy, point, holders)] * suits_q_table(problem.task)
    jobs += [partial(_from_log, problem, name, train) for name, train in on_log.items()]
    candidates = [problem.candidate("LQR", problem.policy(point.linear(gain)))]
    candidates += [each for found in run_all([*jobs]) for each in found]

    earlier = None if start is None else network_in(start)
    listed = problem.task.action.values is not None
    if listed or earlier is None:  # Over a range, a network has outdone the searches.
        searched = partial(_searched, point, ranked(candidates)[0].score)
        starts = {"LQR, refined by search": gain}
        if arrives:  # Then the equilibrium, and so its LQR, may be beside the point.
            starts["linear feedback, by search"] = 0 * gain
        linear = run_all([partial(searched, *each, 1) for each in starts.items()])
        candidates += [each for each, _ in linear]
        gain = linear[best_of([each.score for each, _ in linear])][1]
    few = [d for d in (2, 3) if len(point.polynomial(d).parameters()) <= settings.MAX_GAINS]
    if listed and few:
        name, best = f"feedback of degree {few[-1]}, by search", ranked(candidates)[0].score
        ((curved, _),) = run_all([partial(_searched, point, best, name, gain, few[-1])])
        candidates.append(curved)

    candidates = ranked(candidates)
    leader = ranked([candidates[0], *given])[0]
    if earlier is not None or not does_the_task(point, leader.score):
        candidates = ranked([*candidates, network_candidate(point, holders, earlier, progress)])
    favoured = [each for each in candidates if each.name in on_log]
    chosen = _selected(problem, [*candidates[: settings.FINALISTS], *given], favoured, cluster)
    return Synthesis(problem, chosen, [*candidates, *given])


def _selected(
    problem: Problem, finalists: list[Candidate], favoured: list[Candidate], cluster: str | None
) -> Candidate:
    """Return which of the leading candidates does best in whole episodes."""
    # Short episodes undersell a slow and steady policy, as one on the user's own basis may be.
    finalists += [each for each in favoured if each not in finalists][:1]
    run = partial(trial_of, problem.scenarios, problem.objective, widely=True)
    scores = [trial.score for trial in run_jobs(run, [each.policy for each in finalists], cluster)]
    for place, (finalist, score) in enumerate(zip(finalists, scores, strict=True)):
        if finalist in favoured:
            scores[place] = score._replace(value=score.value + settings.TIE * abs(score.value))
    return finalists[best_of(scores)]


@one_blas_thread()
def _run(job: Callable[[], T]) -> T:
    return job()


def _searched(
    point: OperatingPoint, leader: Score, name: str, gain: Matrix, degree: int
) -> tuple[Candidate, Matrix]:
    """Search on from linear feedback W, with products of its terms. Return the new W too."""
    family = Family(point.problem, law := point.polynomial(degree))
    steps = 0.3 * np.abs(gain) + 0.1 * math.sqrt(np.mean(gain[:, 1:] ** 2)) + 0.02
    steps = steps if gain.any() else gain + 1
    added = ((0, 0), (0, len(law.monomials) - gain.shape[1]))
    steps = np.pad(steps, added, constant_values=0.5 * np.median(steps))
    rival = leader if leader.success_rate >= RELIABLE else None
    draw = 2 * degree + bool(gain.any())
    score, best = search(family, np.pad(gain, added).ravel(), steps.ravel(), draw, rival)
    best = best.reshape(steps.shape)
    return Candidate(score, name, point.problem.policy(point.law(best, degree))), best


def _greedy(point: OperatingPoint, holders: list[Law]) -> list[Candidate]:
    found = greedy_candidates(point)
    return found + [handing_over(point, far, near) for far in found[:1] for near in holders]


def _from_log(problem: Problem, name: str, train: Callable[[], Policy]) -> list[Candidate]:
    try:
        return [problem.candidate(name, train())]
    except (InputError, RunError):  # The log alone does not suit that method.
        return []
