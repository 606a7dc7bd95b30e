"""What a policy's forecast allows on hardware."""

from itertools import groupby

from rigloop_controller.policy import Policy
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.wire.messages import Expectation

LEAST_PATIENCE, MARGIN = 10, 3
EXPLAINED = 0.5  # of the error of guessing no change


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

    def patience(*logged: list[float]) -> int:
        runs = (len(list(run)) - 1 for _, run in groupby(zip(*logged, strict=False)))
        return LEAST_PATIENCE + MARGIN * (forecast.delay + max(runs, default=0))

    state = [p for name, p in forecast.predictions.items() if name in policy.task.state]
    # A signal that the model does not explain, such as a supply's voltage, may stay as it likes.
    driven = {i: p for i, p in enumerate(state) if p.error < EXPLAINED * p.unchanged}
    each = tuple((place, patience(p.logged)) for place, p in driven.items())
    return Expectation(patience(*(p.logged for p in state)), signals_move_within=each)
