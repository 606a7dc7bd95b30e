"""When a network is worth training, and the candidates that it gives."""

from collections.abc import Callable, Sequence

from rigloop_controller.law import Law
from rigloop_controller.laws.network import Network
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.graph import as_value
from rigloop_protocol.program.runner import Runner
from rigloop_protocol.task.outcome import judge
from rigloop_protocol.task.spaces import Box
from rigloop_trainer.evaluation.assessment import has_goal
from rigloop_trainer.evaluation.objective import Score, best_of
from rigloop_trainer.evaluation.scenarios import steady_signals
from rigloop_trainer.synthesis.feedback import OperatingPoint
from rigloop_trainer.synthesis.handover import handing_over
from rigloop_trainer.synthesis.optimisation import settings
from rigloop_trainer.synthesis.optimisation.ascent import optimised
from rigloop_trainer.synthesis.problem import Candidate, ranked
from rigloop_trainer.synthesis.settings import TIE

NAME = "a network, by policy optimisation"


def network_candidate(
    point: OperatingPoint,
    holders: Sequence[Law],
    start: Network | None,
    progress: Callable[[], None],
) -> Candidate:
    """Return a network. It hands over to a law that holds the equilibrium, unless that is worse."""
    problem = point.problem
    alone = _best_network(point, start, progress)
    if problem.task.reference:  # Then there is no one equilibrium.
        return alone
    # A linear law wins a tie, for it is exact and has margins.
    handicap = alone.score._replace(value=alone.score.value - TIE * abs(alone.score.value))
    switched = [handing_over(point, alone, holder) for holder in holders]
    return [alone, *switched][best_of([handicap, *(each.score for each in switched)])]


def _best_network(
    point: OperatingPoint, start: Network | None, progress: Callable[[], None]
) -> Candidate:
    """Train on from `start`. If that gains little, it may be a local optimum: so start anew too."""
    problem = point.problem

    def trained(start: Network | None, iterations: int | None = None) -> Candidate:
        return problem.candidate(
            NAME, problem.policy(optimised(point, start, iterations, progress))
        )

    found = trained(start)
    if start is None or does_the_task(point, found.score):
        return found
    gain = found.score.value - trained(start, 0).score.value
    if gain > settings.SMALL_GAIN * problem.scenarios.horizon:
        return found
    return ranked([found, trained(None)])[0]


def does_the_task(point: OperatingPoint, score: Score) -> bool:
    """Return whether a law is reliable and, if that says little, earns as the equilibrium does."""
    problem, task, rest = point.problem, point.problem.task, point.equilibrium
    if score.success_rate < settings.RELIABLE:
        return False
    if has_goal(task) or not isinstance(task.action.space, Box):
        return True
    command = list(map(as_value, rest.command))
    signals = steady_signals(task, list(map(as_value, rest.state)), command)
    (best,) = Runner(compile_program([], [judge(task, signals, command, signals).reward]))()
    regret = best - score.mean_return / problem.scenarios.horizon
    return regret < settings.SMALL_REGRET * problem.objective.reward_spread
