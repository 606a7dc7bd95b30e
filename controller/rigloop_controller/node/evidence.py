"""What a policy's forecast allows on hardware."""

from itertools import groupby

from rigloop_controller.policy import Policy
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.wire.messages import Expectation

LEAST_PATIENCE, MARGIN = 10, 3


def check_tested(policy: Policy | None) -> None:
    if policy is not None and policy.report.forecast is None:
        raise InputError(
            "the policy is untested: it has no forecast, and this plant is hardware. Train it "
            "with no --method, which makes one, or add --untested to take the risk."
        )


def expectation_of(policy: Policy | None, hold: int) -> Expectation:
    """Return how soon a driven rig must move: 10 + 3 (dead time + longest logged standstill).

    Args:
        hold: the most ticks for which a random command is kept.
    """
    if policy is None:
        return Expectation(Expectation().moves_within + hold - 1, random=True)
    if (forecast := policy.report.forecast) is None:
        return Expectation()
    logged = [p.logged for name, p in forecast.predictions.items() if name in policy.task.state]
    runs = (len(list(run)) - 1 for _, run in groupby(zip(*logged, strict=False)))
    return Expectation(LEAST_PATIENCE + MARGIN * (forecast.delay + max(runs, default=0)))
