"""Features listed one by one, as expressions."""

from collections.abc import Mapping, Sequence
from typing import Annotated

from msgspec import Meta

from rigloop_controller.basis import Basis
from rigloop_protocol.common.validation import located
from rigloop_protocol.program.graph import Value
from rigloop_protocol.task.expressions import evaluate


class Terms(Basis, frozen=True):
    """`terms` may use the state's signals and the names that `let` defines, in order."""

    terms: Annotated[list[str], Meta(min_length=1)]
    let: dict[str, str] = {}  # noqa: RUF012

    def size(self, names: Sequence[str]) -> int:
        return len(self.terms)

    def features(self, state: Mapping[str, Value]) -> list[Value]:
        scope = dict(state)
        for name, text in self.let.items():
            with located(f"basis.let.{name}"):
                scope[name] = evaluate(text, scope)
        with located("basis.terms"):
            return [evaluate(text, scope) for text in self.terms]


KIND = Terms
