"""Let a law that can reach the equilibrium hand over to a regulator that can hold it."""

import dataclasses

from msgspec.structs import replace

from rigloop_controller.law import Law
from rigloop_controller.laws.greedy import Greedy
from rigloop_controller.laws.switch import Switch
from rigloop_protocol.common.validation import kind_table
from rigloop_trainer.synthesis import settings
from rigloop_trainer.synthesis.feedback import OperatingPoint
from rigloop_trainer.synthesis.lqr import best_regulator
from rigloop_trainer.synthesis.problem import Candidate, ranked


def local_regulator(point: OperatingPoint) -> Law:
    """Return the LQR that is best close to the equilibrium, wherever episodes really start."""
    scenarios, state = point.problem.scenarios, point.equilibrium.state
    noise = scenarios.random(7).standard_normal((64, len(state)))
    episode = replace(scenarios.task.episode, max_steps=scenarios.horizon // 2 + 1)
    close = dataclasses.replace(
        scenarios,
        task=replace(scenarios.task, start={}, episode=episode),
        model=replace(
            scenarios.model, starts=(state + settings.CLOSE * scenarios.spread * noise).tolist()
        ),
    )
    local = dataclasses.replace(point, problem=dataclasses.replace(point.problem, scenarios=close))
    return point.linear(best_regulator(local))


def handing_over(point: OperatingPoint, far: Candidate, near: Law) -> Candidate:
    """Return the two as one law, with the best of a few distances at which to switch."""
    problem, outside = point.problem, far.policy.law
    if isinstance(outside, Greedy):
        outside = replace(outside, basis=far.policy.task.basis)
    past = [name for name, signal in problem.task.state.items() if signal.past is not None]
    signals = {n: c for n, c in point.coordinates.items() if n not in past}
    laws = [Switch(signals, r, kind_table(near), kind_table(outside)) for r in settings.RADII]
    name = f"{far.name}, then LQR"
    return ranked([problem.candidate(name, problem.policy(law)) for law in laws])[0]
