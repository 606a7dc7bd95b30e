"""Try every synthesiser, in two rounds of independent jobs, and select the best candidate."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from rigloop_controller.law import Law
from rigloop_controller.policy import Policy
from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.common.errors import InputError, RunError
from rigloop_protocol.task.schema import Requirements
from rigloop_trainer.evaluation.assessment import READY
from rigloop_trainer.evaluation.forecast import trial_of
from rigloop_trainer.evaluation.objective import best_of
from rigloop_trainer.executor import run_jobs
from rigloop_trainer.parallel.blas import one_blas_thread
from rigloop_trainer.synthesis import settings
from rigloop_trainer.synthesis.cma_es import search
from rigloop_trainer.synthesis.equilibrium import equilibrium_of, plausible_states
from rigloop_trainer.synthesis.feedback import OperatingPoint, operating_point
from rigloop_trainer.synthesis.fitted_q import greedy_candidates, suits_q_table
from rigloop_trainer.synthesis.handover import handing_over, local_regulator
from rigloop_trainer.synthesis.lqr import best_regulator
from rigloop_trainer.synthesis.optimisation.ascent import network_in
from rigloop_trainer.synthesis.optimisation.candidates import does_the_task, network_candidate
from rigloop_trainer.synthesis.problem import Candidate, Family, Problem, ranked
from rigloop_trainer.synthesis.tracking.regulator import regulator, wants_observer

LOCAL_LQR = "LQR, chosen close to the set point"


class Found(NamedTuple):
    """A candidate and, if it is feedback of degree 1, the W for a later search to start from."""

    candidate: Candidate
    gain: Matrix | None = None


Synthesiser: TypeAlias = Callable[[], list[Found]]


class Synthesis(NamedTuple):
    """The `chosen` one of all `candidates`, which are best first, and the problem as solved."""

    problem: Problem
    chosen: Candidate
    candidates: list[Candidate]


def synthesise(
    problem: Problem,
    on_log: Mapping[str, Callable[[], Policy]],
    prefer_log: bool = False,
    cluster: str | None = None,
    progress: Callable[[], None] = lambda: None,
    start: Law | None = None,
    given: Sequence[Candidate] = (),
) -> Synthesis:
    """Return the policy that does best in the model.

    Args:
        on_log: ways of learning a policy that need no model, by name.
        prefer_log: let one of those win a near tie, for it leans on no guess of the model's.
        progress: called as each synthesiser is done, and on each iteration of a network's training.
        start: an earlier law, whose network is trained further.
        given: candidates that were found in another way. Each is a finalist.
    """

    def run_all(synthesisers: list[Synthesiser]) -> list[Found]:
        results = run_jobs(_run, synthesisers, cluster, lambda _: progress())
        return [each for found in results for each in found]

    equilibrium = equilibrium_of(problem.scenarios, problem.objective)
    plausible = plausible_states(problem.scenarios, equilibrium)
    scenarios = dataclasses.replace(
        problem.scenarios, plausible=plausible, goal=equilibrium.state[:, None]
    )
    problem = dataclasses.replace(problem, scenarios=scenarios)
    point, tabular = operating_point(problem, equilibrium), suits_q_table(problem.task)

    if wants_observer(problem):
        given = [*given, lqg := regulator(problem, equilibrium)]
        if problem.task.require != Requirements():  # No other law minds it.
            usual = trial_of(scenarios, problem.objective, lqg.policy, widely=False)
            if usual.score.success_rate >= READY:
                return Synthesis(problem, lqg, list(given))

    seen = [plausible, equilibrium.state[:, None]]
    earlier = None if start is None else network_in(start)
    listed = problem.task.action.values is not None
    searching = listed or earlier is None  # Over a range, a network has outdone the searches.
    first: list[Synthesiser] = [partial(_from_lqr, point, searching)]
    first += [partial(_from_zero, point)] * searching
    first += [partial(_greedy, point, seen, width, 0, []) for width in settings.WIDTHS * tabular]
    first += [partial(_from_log, problem, name, train) for name, train in on_log.items()]
    first += [partial(_local, point)] * (problem.task.episode.succeeds_when is None)
    found = run_all(first)

    leader = ranked([each.candidate for each in found])[0]
    seen = [*seen, scenarios.visited(leader.policy, widely=True)]
    holders = [each.candidate.policy.law for each in found if each.candidate.name == LOCAL_LQR]
    linear = [(each.candidate.score, each.gain) for each in found if each.gain is not None]
    gain = linear[best_of([score for score, _ in linear])][1]
    second: list[Synthesiser] = [
        partial(_greedy, point, seen, width, 1, holders)
        for width in settings.LATER_WIDTHS * tabular
    ]
    second += [partial(_of_higher_degree, point, gain, degree) for degree in (2, 3) * listed]
    candidates = ranked([each.candidate for each in found + run_all(second)])
    leader = ranked([candidates[0], *given])[0]
    if earlier is not None or not does_the_task(point, leader.score):
        candidates = ranked([*candidates, network_candidate(point, holders, earlier, progress)])
    favoured = [each for each in candidates if prefer_log and each.name in on_log]
    chosen = _selected(problem, [*candidates[: settings.FINALISTS], *given], favoured, cluster)
    if max(each.score.success_rate for each in [*candidates, *given]) < settings.HOPELESS:
        # It is only for exploring, and one that never fails because it never tries teaches nothing.
        chosen = max([*candidates, *given], key=lambda each: each.score.mean_return)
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
def _run(synthesiser: Synthesiser) -> list[Found]:
    return synthesiser()


def _from_lqr(point: OperatingPoint, searching: bool) -> list[Found]:
    problem, gain = point.problem, best_regulator(point)
    lqr = problem.candidate("LQR", problem.policy(point.linear(gain)))
    if not searching:
        return [Found(lqr, gain)]
    return [Found(lqr, gain), _searched(point, gain, _steps(gain), 1, "LQR, refined by search", 1)]


def _local(point: OperatingPoint) -> list[Found]:
    return [Found(point.problem.candidate(LOCAL_LQR, point.problem.policy(local_regulator(point))))]


def _from_zero(point: OperatingPoint) -> list[Found]:
    zeros = np.array(point.polynomial().gain)
    return [_searched(point, zeros, zeros + 1, 1, "linear feedback, by search", 2)]


def _of_higher_degree(point: OperatingPoint, gain: Matrix, degree: int) -> list[Found]:
    """Search on from the best linear feedback: with products of its terms, if those are few."""
    name, draw = f"feedback of degree {degree}, by search", 1 + degree
    if len(point.polynomial(degree).parameters()) > settings.MAX_GAINS:
        name, degree = f"linear feedback, by further search {degree - 1}", 1
    added = ((0, 0), (0, len(point.polynomial(degree).monomials) - gain.shape[1]))
    steps = np.pad(_steps(gain), added, constant_values=0.5 * np.median(_steps(gain)))
    return [_searched(point, np.pad(gain, added), steps, degree, name, draw)]


def _steps(gain: Matrix) -> Matrix:
    typical = math.sqrt(np.mean(gain[:, 1:] ** 2))
    return 0.3 * np.abs(gain) + 0.1 * typical + 0.02


def _searched(
    point: OperatingPoint, start: Matrix, steps: Matrix, degree: int, name: str, draw: int
) -> Found:
    family = Family(point.problem, point.polynomial(degree))
    score, best = search(family, start.ravel(), steps.ravel(), draw)
    gain = best.reshape(start.shape)
    candidate = Candidate(score, name, point.problem.policy(point.law(gain, degree)))
    return Found(candidate, gain if degree == 1 else None)


def _greedy(
    point: OperatingPoint, seen: list[Matrix], width: float, round_: int, holders: list[Law]
) -> list[Found]:
    found = greedy_candidates(point.problem, seen, width, round_)
    found += [handing_over(point, far, near) for far in found for near in holders]
    return list(map(Found, found))


def _from_log(problem: Problem, name: str, train: Callable[[], Policy]) -> list[Found]:
    try:
        return [Found(problem.candidate(name, train()))]
    except (InputError, RunError):  # The log alone does not suit that method.
        return []
