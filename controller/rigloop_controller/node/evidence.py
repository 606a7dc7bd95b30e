"""What a policy's forecast allows on hardware."""

import math
from collections.abc import Iterator
from itertools import groupby, repeat

from rigloop_controller.policy import Policy
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.schema import Task
from rigloop_protocol.wire.messages import Expectation

LEAST_PATIENCE, MARGIN = 10, 3
EXPLAINED = 0.5  # of the error of guessing no change


def check_tested(policy: Policy, plant: Task) -> None:
    """Refuse a policy that has no forecast, or whose forecast is of an easier task than this."""
    if policy.report.forecast is None:
        raise InputError(
            "the policy is untested: it has no forecast, or was edited since, and this plant is "
            "hardware. Train it with no --method, which makes one, or add --untested to take the "
            "risk."
        )
    for change in _beyond_forecast(policy.task, plant):
        raise InputError(
            f"the policy is untested with {change} than it was trained for, and this plant is "
            "hardware. Train it with that, or add --untested to take the risk."
        )


def _beyond_forecast(trained: Task, plant: Task) -> Iterator[str]:
    """Yield what a plant that fits a policy may still ask of it, and no forecast has covered."""
    for name, asked in plant.reference.items():
        low, high = trained.reference[name].range
        if asked.range[0] < low or asked.range[1] > high:
            yield f"a wider reference.{name}.range"
    rates = zip(
        plant.action.max_rates or (), trained.action.max_rates or repeat(math.inf), strict=False
    )
    if any(theirs < ours for theirs, ours in rates):
        yield "a lower action.max_rate"


def expectation_of(policy: Policy | None, hold: int) -> Expectation:
    """Return how soon a driven rig must move: 10 + 3 (dead time + longest logged standstill).

    Args:
        hold: the most ticks for which a random command is kept.
    """
    if policy is None:
        return Expectation(Expectation().moves_within + hold - 1, random=True)
    if (forecast := policy.report.forecast) is None:
        return Expectation()

    def patience(*logged: list[float]) -> int:
        runs = (len(list(run)) - 1 for _, run in groupby(zip(*logged, strict=False)))
        return LEAST_PATIENCE + MARGIN * (forecast.delay + max(runs, default=0))

    state = [p for name, p in forecast.predictions.items() if name in policy.task.state]
    # A signal that the model does not explain, such as a supply's voltage, may stay as it likes.
    driven = {i: p for i, p in enumerate(state) if p.error < EXPLAINED * p.unchanged}
    each = tuple((place, patience(p.logged)) for place, p in driven.items())
    return Expectation(patience(*(p.logged for p in state)), signals_move_within=each)
