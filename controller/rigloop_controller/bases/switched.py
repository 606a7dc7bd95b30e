"""One basis inside a region, and another outside it: as for swinging up, and then catching."""

from collections.abc import Mapping, Sequence
from typing import Any

from rigloop_controller.basis import Basis, basis_from
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.validation import located
from rigloop_protocol.program.graph import Value
from rigloop_protocol.program.maths import where
from rigloop_protocol.task.expressions import condition


class Switched(Basis, frozen=True):
    """The features of `inside`, then those of `outside`. The set that does not apply is 0."""

    inside_when: str
    inside: dict[str, Any]
    outside: dict[str, Any]

    def size(self, names: Sequence[str]) -> int:
        return sum(basis.size(names) for basis in self._parts())

    def features(self, state: Mapping[str, Value]) -> list[Value]:
        with located("basis.inside_when"):
            within = condition(self.inside_when, state)
        inside, outside = (basis.features(state) for basis in self._parts())
        return [where(within, x, 0) for x in inside] + [where(within, 0, x) for x in outside]

    def _parts(self) -> list[Basis]:
        parts = [basis_from(self.inside), basis_from(self.outside)]
        if any(part.sparse or isinstance(part, Switched) for part in parts):
            raise InputError(
                "a switched basis cannot hold tiles, a table or another switched basis. Choose "
                "another kind for basis.inside and basis.outside."
            )
        return parts


KIND = Switched
