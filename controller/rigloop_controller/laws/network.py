"""A small neural network."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from rigloop_controller.coordinates import (
    Coordinate,
    check_coordinates,
    embedding,
    embedding_size,
    from_unit_range,
)
from rigloop_controller.law import Law, Proposal, Situation, check_shape, flattened, saturated
from rigloop_protocol.common.validation import Number
from rigloop_protocol.program.graph import Operand
from rigloop_protocol.program.maths import dot, sqrt, tanh
from rigloop_protocol.task.schema import Task

Layer = Annotated[list[list[Number]], Meta(min_length=1)]


class Network(Law, frozen=True):
    """A multilayer perceptron on the `embedding` of the signals.

    A hidden layer gives h = x / √(1 + x²), with x = W h + b. The last gives tanh x, over the action
    space as −1 to 1.

    Attributes:
        layers: each is [W b], shape (outputs, inputs + 1).
    """

    signals: dict[str, Coordinate]
    layers: Annotated[list[Layer], Meta(min_length=1, max_length=8)]

    def parameters(self) -> list[float]:
        return flattened([flattened(layer) for layer in self.layers])

    def with_parameters(self, parameters: Sequence[float]) -> "Network":
        return replace(self, layers=self._shaped(iter(parameters)))

    def check(self, task: Task) -> None:
        check_coordinates(self.signals, task)
        sizes = [embedding_size(self.signals), *map(len, self.layers[:-1]), len(task.action.names)]
        for place, layer in enumerate(self.layers):
            check_shape(f"layer {place + 1}", layer, sizes[place + 1], sizes[place] + 1)

    def propose(self, now: Situation, parameters: Sequence[Operand]) -> Proposal:
        h = x = embedding(self.signals, now.signals)
        for layer in self._shaped(iter(parameters)):
            x = [dot(row[:-1], h, row[-1]) for row in layer]
            h = [each / sqrt(1 + each * each) for each in x]
        return saturated(now, from_unit_range(now.task, list(map(tanh, x))))

    def _shaped(self, numbers: Iterator[Any]) -> list[list[list[Any]]]:
        return [[list(islice(numbers, len(row))) for row in layer] for layer in self.layers]


KIND = Network
