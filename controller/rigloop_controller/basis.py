"""A basis turns a state into the features φ(s) that Q is linear in."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from rigloop_protocol.common.errors import InputError, choices
from rigloop_protocol.common.validation import NotNegative, Settings, from_kind_table
from rigloop_protocol.program.compiler import Program, compile_program
from rigloop_protocol.program.graph import Value, inputs
from rigloop_protocol.task.outcome import allowed_actions
from rigloop_protocol.task.schema import Task

MAX_WEIGHTS = 10_000  # LSTDQ's matrix is then 800 MB.


class Reach(NamedTuple):
    """Where a basis responds to a signal, and the smallest difference that it resolves there."""

    low: float
    high: float
    grain: float


class Basis(Settings, frozen=True, kw_only=True):
    """A `[basis]` table. Q(s, a) = φ(s)·w_a, with one row of weights for each action."""

    sparse: ClassVar[bool] = False
    """Whether `features` gives the indices of the features that are 1, the rest being 0."""

    ridge: NotNegative = 0.0
    """Added to the diagonal of LSTDQ's summed matrix."""

    def size(self, names: Sequence[str]) -> int:
        """Return the number of features, for a state of these signals, without building them."""
        raise NotImplementedError

    def reach(self) -> dict[str, Reach]:
        """Return the reach in each signal that a grid covers; nothing, if there is no grid."""
        return {}

    def features(self, state: Mapping[str, Value]) -> list[Value]:
        raise NotImplementedError


def basis_of(task: Task) -> Basis:
    """Return the task's checked `[basis]` table."""
    if task.basis is None:
        raise InputError(f'the task "{task.name}" has no basis. Add a [basis] table to it.')
    basis = basis_from(task.basis)
    weights = basis.size(list(task.observed)) * len(task.action.commands)
    if weights > MAX_WEIGHTS:
        raise InputError(
            f"the basis has {weights:,} weights over all actions, and the limit is "
            f"{MAX_WEIGHTS:,}. Choose a smaller one."
        )
    return basis


def basis_from(table: Mapping[str, Any]) -> Basis:
    """Return the basis that a table describes. Kind `x` is the class `KIND` in `bases/x.py`."""
    basis: Basis = from_kind_table(table, "rigloop_controller.bases", "basis")
    return basis


def feature_program(task: Task, basis: Basis) -> Program:
    """Return the program from a state to its features, then a flag for each allowed action."""
    state = inputs(len(task.observed))
    features = basis.features(dict(zip(task.observed, state, strict=True)))
    if not basis.sparse and len(features) != (size := basis.size(list(task.observed))):
        raise InputError(f"the basis gives {len(features)} features, but its size is {size}.")
    return compile_program(state, [*features, *allowed_actions(task, state)])


def signal_named(state: Mapping[str, Value], name: str, place: str) -> Value:
    """Return the signal that a key of `[basis]` names."""
    if name not in state:
        listing = choices(name, state, "The state's signals are")
        raise InputError(f'basis.{place} names "{name}", which is not in the state. {listing}')
    return state[name]
