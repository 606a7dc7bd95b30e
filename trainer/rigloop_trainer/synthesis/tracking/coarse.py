"""A model sampled less often, in which a long dead time is cheap to tune for.

A tick of simulation costs as much as the dead time is long, and a trial lasts many dead times. With
a stride of s, tuning is up to s² times quicker. Knobs go by the bandwidth, so they carry over.
"""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import asdict, replace

from rigloop_protocol.program.graph import Operand, Value
from rigloop_simulator.identified.model import Model
from rigloop_simulator.identified.terms import Factor
from rigloop_trainer.evaluation.trim import Tracked


class Coarse(Model, frozen=True, dict=True):
    """Each tick is `stride` of the model's own, with the delay line held. Rates keep their size."""

    stride: int = 1

    def _advance(
        self,
        state: Sequence[Value],
        command: Sequence[Value],
        weights: Sequence[Operand],
        noise: Callable[[int], Value],
    ) -> list[Value]:
        line = state[len(self.moving) :]
        for _ in range(self.stride):
            after = super()._advance(state, command, weights, noise)
            state = [*after[: len(self.moving)], *line]
        return after


def coarsened(tracked: Tracked, stride: int) -> Tracked:
    """Return the task and its model at a longer period, with noise of the same spectral density."""
    task, model, quieter = tracked.task, tracked.model, stride**-0.5

    def shortened(factor: Factor) -> Factor:
        source = factor.source
        lag = round(source.lag / stride) if source.role == "command" else source.lag
        return factor._replace(source=source._replace(lag=lag))

    changes: dict[str, Any] = {
        "terms": [
            term._replace(factors=tuple(map(shortened, term.factors))) for term in model.terms
        ],
        "sensors": [replace(sensor, quantum=sensor.quantum * quieter) for sensor in model.sensors],
        "ensemble": [
            [weight * (quieter if term.is_noise else 1) for weight in row]
            for term, row in zip(model.terms, model.ensemble, strict=True)
        ],
    }
    defects = replace(task.defects, delay=task.defects.delay / stride)
    task = replace(task, period=task.period * stride, defects=defects)
    return Tracked(task, Coarse(**asdict(model) | changes, stride=stride))
