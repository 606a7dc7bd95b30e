"""Every way of making a policy that is tried, in two rounds of independent jobs."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np

from rigloop_controller.policy import Policy
from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_protocol.common.errors import InputError
from rigloop_trainer.executor import run_jobs
from rigloop_trainer.identification.equations import MEMBERS
from rigloop_trainer.parallel.blas import one_blas_thread
from rigloop_trainer.synthesis.candidates.feedback import Feedback
from rigloop_trainer.synthesis.candidates.handover import close_to, handing_over
from rigloop_trainer.synthesis.candidates.lqr import regulators
from rigloop_trainer.synthesis.candidates.search import search
from rigloop_trainer.synthesis.candidates.values import fourier_basis, learn, lesson_from
from rigloop_trainer.synthesis.rehearsal import Rehearsal
from rigloop_trainer.synthesis.sampling import every_action, visited
from rigloop_trainer.synthesis.set_point import SetPoint
from rigloop_trainer.synthesis.trial import Candidate, audition, best_of, ranked, try_out

WORK = 2.5e9  # instructions for one search: about half a second
MAX_GAINS = 45
WIDTHS, LATER_WIDTHS = (0.8, 1.5), (0.5, 0.7, 1.1)
HOLDING = "LQR, chosen close to the set point"

Way: TypeAlias = Callable[[], list[Candidate]]


def candidates(
    rehearsal: Rehearsal,
    point: SetPoint,
    on_log: Mapping[str, Callable[[], Policy]],
    cluster: str | None,
    progress: Callable[[], None],
) -> list[Candidate]:
    """Return the best that each way gives, best first.

    Args:
        on_log: ways that need no fitted plant, by name.
        progress: called as each way is done.
    """

    def follow_all(ways: list[Way]) -> list[Candidate]:
        results = run_jobs(_follow, ways, cluster, lambda _: progress())
        return [candidate for found in results for candidate in found]

    linear = linear_feedback(rehearsal, point)
    seen = [rehearsal.plausible, point.hidden[:, None]]
    ways: list[Way] = [partial(_from_lqr, linear, point), partial(_from_nothing, linear)]
    ways += [partial(_by_values, linear, seen, width, 0, []) for width in WIDTHS]
    ways += [partial(_from_log, rehearsal, name, train) for name, train in on_log.items()]
    ways += [partial(_holding, linear, point)] * (rehearsal.task.episode.succeeds_when is None)
    found = ranked(follow_all(ways))

    seen = [*seen, visited(rehearsal, found[0].policy, widely=True)]
    holders = [candidate.policy for candidate in found if candidate.name == HOLDING]
    ways = [partial(_by_values, linear, seen, width, 1, holders) for width in LATER_WIDTHS]
    feedbacks = [c.policy for c in found if c.policy.basis == linear.basis]
    ways += [partial(_curved, linear, feedbacks[0], degree) for degree in (2, 3)]
    return ranked(found + follow_all(ways))


def linear_feedback(rehearsal: Rehearsal, point: SetPoint) -> Feedback:
    states = every_action(rehearsal, rehearsal.logged[:, :: len(rehearsal.logged.T) // 500 + 1])
    centre, wraps = point.signals[: len(rehearsal.task.state)], rehearsal.wraps
    scale = states.next_states.std(axis=0)
    scale[wraps] = np.sqrt(2 - 2 * np.abs(np.exp(1j * states.next_states[:, wraps]).mean(axis=0)))
    return Feedback(rehearsal, centre, np.where(scale > 0, scale, 1.0))


def best_gains(linear: Feedback, point: SetPoint) -> Matrix:
    gains = regulators(linear, point)
    scores = try_out(linear.rehearsal, linear.loop, gains, episodes=MEMBERS).scores()
    best: Matrix = gains[best_of(scores)].reshape(linear.shape)
    return best


@one_blas_thread()
def _follow(way: Way) -> list[Candidate]:
    return way()


def _from_lqr(linear: Feedback, point: SetPoint) -> list[Candidate]:
    linear = replace(linear)  # Each job counts its own work.
    start = best_gains(linear, point)
    lqr = audition(linear.rehearsal, "LQR", linear.policy(start))
    return [lqr, _searched(linear, start, _steps(start), "LQR, refined by search", 1)]


def _holding(linear: Feedback, point: SetPoint) -> list[Candidate]:
    """Return the regulator that is best close to the set point, wherever episodes really start."""
    local = replace(linear, rehearsal=close_to(linear.rehearsal, point))
    return [audition(linear.rehearsal, HOLDING, linear.policy(best_gains(local, point)))]


def _from_nothing(linear: Feedback) -> list[Candidate]:
    zeros = np.zeros(linear.shape)
    return [_searched(replace(linear), zeros, zeros + 1, "linear feedback, by search", 2)]


def _curved(linear: Feedback, policy: Policy, degree: int) -> list[Candidate]:
    """Search on from the best linear feedback: with products of its terms, if those are few."""
    feedback, gains = replace(linear, degree=degree), linear.gains(policy)
    name = f"feedback of degree {degree}, by search"
    if math.prod(feedback.shape) > MAX_GAINS:
        feedback, name = replace(linear), f"linear feedback, by further search {degree - 1}"
    added = ((0, 0), (0, feedback.shape[1] - linear.shape[1]))
    steps = np.pad(_steps(gains), added, constant_values=0.5 * np.median(_steps(gains)))
    return [_searched(feedback, np.pad(gains, added), steps, name, 1 + degree)]


def _steps(gains: Matrix) -> Matrix:
    typical = math.sqrt(np.mean(gains[:, 1:] ** 2))
    return 0.3 * np.abs(gains) + 0.1 * typical + 0.02


def _searched(feedback: Feedback, start: Matrix, steps: Vector, name: str, draw: int) -> Candidate:
    score, gains = search(feedback, start.ravel(), steps.ravel(), WORK, draw)
    return Candidate(score, name, feedback.policy(gains))


def _by_values(
    linear: Feedback, seen: list[Matrix], width: float, round_: int, holders: list[Policy]
) -> list[Candidate]:
    rehearsal = linear.rehearsal
    lesson = lesson_from(rehearsal, [states for states in seen if states.size], round_)
    if not len(lesson):
        return []
    basis = fourier_basis(rehearsal, lesson, width, round(100 * width) + round_)
    found = learn(rehearsal, lesson, basis, f"LSPI on Fourier features of width {width}")
    return found + [handing_over(linear, far, near) for far in found for near in holders]


def _from_log(rehearsal: Rehearsal, name: str, train: Callable[[], Policy]) -> list[Candidate]:
    try:
        return [audition(rehearsal, name, train())]
    except InputError:  # The log alone does not suit that method.
        return []
