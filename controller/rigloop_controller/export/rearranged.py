"""The same policy, rearranged so that large numbers cancel here and not in the board's floats."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rigloop_controller.decision import QFunction
from rigloop_controller.greedy import q_values
from rigloop_controller.policy import Policy
from rigloop_protocol.common.arrays import Vector
from rigloop_protocol.program.graph import FALSE
from rigloop_protocol.task.schema import Task
from rigloop_protocol.task.units import conversion


class Rearranged(NamedTuple):
    """Gives the policy's command, for a reading from which `zeros` have been subtracted."""

    task: Task
    q_function: QFunction
    zeros: list[float]


def rearranged(policy: Policy) -> Rearranged:
    task, state, zeros = policy.task, dict(policy.task.state), []
    # Subtracting a near number is exact, so counts · scale + offset loses digits and this does not.
    for name in list(task.measured)[: task.reading_size]:
        scale, offset = conversion(state[name])
        zeros.append(float(nearest_floats([-offset / scale])[0]))
        state[name] = replace(state[name], offset=offset + zeros[-1] * scale)
    # Only Q's differences matter. They are far smaller than Q, and take one row of weights less.
    weights = policy.weights[1:] - policy.weights[0]
    return Rearranged(
        replace(task, state=state),
        lambda observed: [FALSE, *q_values(task, policy.basis, weights, observed)],
        zeros,
    )


def nearest_floats(numbers: Sequence[float] | Vector) -> Vector:
    with np.errstate(over="ignore"):
        return np.asarray(numbers, np.float32).astype(np.float64)
