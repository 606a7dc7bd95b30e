"""The same policy, rearranged so that large numbers cancel here and not in the board's floats."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rigloop_controller.law import Law
from rigloop_controller.laws.greedy import Greedy
from rigloop_controller.laws.switch import Switch
from rigloop_controller.policy import Policy
from rigloop_protocol.common.arrays import Vector
from rigloop_protocol.common.validation import kind_table
from rigloop_protocol.task.references import signal_of
from rigloop_protocol.task.schema import Signal, Task
from rigloop_protocol.task.units import conversion


class Rearranged(NamedTuple):
    """Gives the policy's command, once `zeros` are subtracted from the reading and references."""

    task: Task
    law: Law
    zeros: list[float]


def rearranged(policy: Policy) -> Rearranged:
    task, state, zeros = policy.task, dict(policy.task.state), []
    # Subtracting a near number is exact, so counts · scale + offset loses digits and this does not.
    for name in list(task.measured)[: task.reading_size]:
        scale, offset = conversion(state[name])
        zeros.append(_zero(state[name]))
        state[name] = replace(state[name], offset=offset + zeros[-1] * scale)
    reference = dict(task.reference)
    for name, each in task.reference.items():  # It is converted as its signal is.
        zeros.append(zero := _zero(signal_of(task, name)))
        initial = None if each.initial is None else each.initial - zero
        reference[name] = replace(each, initial=initial)
    shifted = replace(task, state=state, reference=reference)
    return Rearranged(shifted, _advantages(policy.law), zeros)


def _zero(signal: Signal) -> float:
    scale, offset = conversion(signal)
    return float(nearest_floats([-offset / scale])[0])


def _advantages(law: Law) -> Law:
    """Only Q's differences matter. They are far smaller than Q, and take a row of weights less."""
    if isinstance(law, Switch):
        inside, outside = (kind_table(_advantages(each)) for each in law.laws)
        return replace(law, inside=inside, outside=outside)
    if isinstance(law, Greedy):
        return replace(law, weights=np.subtract(law.weights, law.weights[0]).tolist())
    return law


def nearest_floats(numbers: Sequence[float] | Vector) -> Vector:
    with np.errstate(over="ignore"):
        return np.asarray(numbers, np.float32).astype(np.float64)
