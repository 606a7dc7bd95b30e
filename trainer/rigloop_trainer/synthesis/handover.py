"""Let a law that can reach the equilibrium hand over to a regulator that can hold it."""

import dataclasses
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from rigloop_controller.law import Law
from rigloop_controller.laws.greedy import Greedy
from rigloop_controller.laws.switch import Switch
from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.common.validation import kind_table
from rigloop_protocol.program.graph import inputs
from rigloop_trainer.evaluation.objective import best_of
from rigloop_trainer.synthesis import settings
from rigloop_trainer.synthesis.feedback import OperatingPoint
from rigloop_trainer.synthesis.lqr import best_regulator
from rigloop_trainer.synthesis.problem import Candidate, Family


def local_regulator(point: OperatingPoint, gains: Matrix) -> Law:
    """Return whichever LQR is best close to the equilibrium, wherever episodes really start."""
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
    return point.linear(best_regulator(local, gains))


def handing_over(point: OperatingPoint, far: Candidate, near: Law) -> Candidate:
    """Return the two as one law, with the best of a few distances at which to switch."""
    problem, outside = point.problem, far.policy.law
    if isinstance(outside, Greedy):
        outside = replace(outside, basis=far.policy.task.basis)
    past = [name for name, signal in problem.task.state.items() if signal.past is not None]
    signals = {n: c for n, c in point.coordinates.items() if n not in past}
    switch = partial(Switch, signals, inside=kind_table(near), outside=kind_table(outside))
    traced: list[Any] = inputs(1)
    scores = Family(problem, switch(*traced), traced).scores(np.array([settings.RADII]).T)
    policy = problem.policy(switch(settings.RADII[best := best_of(scores)]))
    return Candidate(scores[best], f"{far.name}, then LQR", policy)
