"""One law near an equilibrium and another away from it: as for swinging up, and then catching."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from rigloop_controller.coordinates import Coordinate, check_coordinates, deviations
from rigloop_controller.law import Law, Proposal, Situation, law_from
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.validation import Positive, kind_table
from rigloop_protocol.program.graph import FALSE, Operand
from rigloop_protocol.program.maths import choose, where
from rigloop_protocol.task.schema import Task


class Switch(Law, frozen=True, dict=True):
    """The law `inside` where ‖z‖ < `radius`, z being the signals' deviations; else `outside`.

    Both run on every tick, on the commands that the plant accepted, so the memory of each is ready
    when it takes over.
    """

    signals: dict[str, Coordinate]
    radius: Positive
    inside: dict[str, Any]
    outside: dict[str, Any]

    @cached_property
    def laws(self) -> tuple[Law, Law]:
        return law_from(self.inside), law_from(self.outside)

    def parameters(self) -> list[float]:
        return [number for law in self.laws for number in law.parameters()]

    def with_parameters(self, parameters: Sequence[float]) -> "Switch":
        inside, outside = (law.with_parameters(own) for law, own in self._shared_out(parameters))
        return replace(self, inside=kind_table(inside), outside=kind_table(outside))

    def check(self, task: Task) -> None:
        check_coordinates(self.signals, task)
        for law in self.laws:
            if isinstance(law, Switch):
                raise InputError("a switch cannot hold another switch. Train the policy again.")
            law.check(task)

    def propose(self, now: Situation, parameters: Sequence[Operand]) -> Proposal:
        squares = sum((z * z for z in deviations(self.signals, now.signals)), FALSE)
        near = squares < self.radius**2
        inside, outside = (law.propose(now, own) for law, own in self._shared_out(parameters))
        computed = [where(near, x, 0) for x in inside.computed]
        computed += [where(near, 0, x) for x in outside.computed]
        return Proposal(choose(near, inside.command, outside.command), computed)

    def _shared_out(self, parameters: Sequence[Any]) -> list[tuple[Law, Sequence[Any]]]:
        inside, outside = self.laws
        count = len(inside.parameters())
        return [(inside, parameters[:count]), (outside, parameters[count:])]


KIND = Switch
