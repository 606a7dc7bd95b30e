"""Following references: linear feedback about a reference model, with two degrees of freedom."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from rigloop_controller.compensation import DeadZone, Friction, Guard
from rigloop_controller.coordinates import Coordinate, deviations
from rigloop_controller.law import Proposal, Situation, check_shape, rows_of, saturated
from rigloop_controller.laws.linear import Gains, Linear, within_a_turn
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.validation import NotNegative, Positive, Settings
from rigloop_protocol.program.graph import FALSE, Memory, Operand, Value
from rigloop_protocol.program.maths import (
    affine,
    choose,
    clip,
    maximum,
    minimum,
    previous,
    where,
    wrap,
)
from rigloop_protocol.task.schema import Task

MAX_ORDER = 4
GROWTH = 1.5  # the most by which a smooth reference's difference grows in a tick


class ReferenceModel(Settings, frozen=True):
    """A copy of the plant with no noise, load or dead time, which is steered to the references.

    Its state is q = A q + B p, where p is what the plant accepted, less the feedback. So a limit or
    a stop holds it back just as it does the plant. It starts from q = S y. Its command is

        −steering q + feedforward [C q + clip(r − C q, ±reach), ∇r, ∇²r, …]

    The clip is a reference governor: it bounds the speed of a long move. ∇r is the change of the
    references in a tick, which is taken to be 0 at a step.

    Attributes:
        A: shape (states, states).
        B: shape (states, parts).
        C: shape (references, states).
        S: shape (states, signals).
        steering, feedback: shape (parts, states).
        feedforward: shape (parts, references · (1 + the number of differences)).
        smoothing: the time constant of a lag on each difference, in ticks.
    """

    references: Annotated[dict[str, Coordinate], Meta(min_length=1)]
    A: Gains
    B: Gains
    C: Gains
    S: Gains
    steering: Gains
    feedback: Gains
    feedforward: Annotated[Gains, Meta(min_length=1)]
    reach: list[Positive]
    smoothing: NotNegative = 0.0

    @property
    def order(self) -> int:
        return min(max(len(self.feedforward[0]) // len(self.references) - 1, 0), MAX_ORDER)

    def check(self, task: Task, signals: int) -> None:
        n, parts, count = len(self.A), len(task.action.names), len(self.references)
        if unknown := self.references.keys() - task.reference.keys():
            raise InputError(f'the law follows "{min(unknown)}", which is not in [reference].')
        shapes = {"A": (n, n), "B": (n, parts), "C": (count, n), "S": (n, signals)}
        shapes |= dict.fromkeys(("steering", "feedback"), (parts, n))
        for name, shape in (shapes | {"feedforward": (parts, count * (1 + self.order))}).items():
            check_shape(f"model.{name}", getattr(self, name), *shape)
        check_shape("model.reach", [self.reach], 1, count)

    def command(self, now: Situation, state: Sequence[Value]) -> list[Value]:
        columns, planned = [], affine(self.C, state)
        asked = deviations(self.references, now.signals)
        for r, y, reach, each in zip(
            asked, planned, self.reach, self.references.values(), strict=True
        ):
            aim = y + clip(wrap(r - y) if each.angle else r - y, -reach, reach)
            columns.append([aim, *self._differences(r, now.first, each.angle)])
        ahead = affine(self.feedforward, [x for row in zip(*columns, strict=True) for x in row])
        return list(map(Value.__sub__, ahead, affine(self.steering, state)))

    def _differences(self, r: Value, first: Value, angle: bool) -> list[Value]:
        """Return each, limited by its last few values (minmod). A step gives 0, noise little."""
        found = []
        for order in range(1, self.order + 1):
            r -= previous(r, first, r)
            steady = r = wrap(r) if angle and order == 1 else r
            for _ in range(order + bool(self.smoothing)):
                before = previous(steady, first, 0) * GROWTH
                steady = clip(steady, minimum(before, 0), maximum(before, 0))
            if self.smoothing:
                last = Memory()
                last.next = where(first, 0, last + (steady - last) * (1 / (1 + self.smoothing)))
                steady = last.next
            found.append(steady)
        return found


class Tracking(Linear, frozen=True, kw_only=True):
    """u = u₀ + the model's command + feedback q − K x, and then guards and compensations.

    The last two terms cancel while the plant does as the model does. They alone set the margins
    and the answer to loads and noise, and the model alone sets the answer to references.
    """

    model: ReferenceModel
    guards: list[Guard] = []  # noqa: RUF012
    friction: list[Friction] = []  # noqa: RUF012 - msgspec copies empty defaults
    dead_zones: list[DeadZone] = []  # noqa: RUF012

    def check(self, task: Task) -> None:
        super().check(task)
        self.model.check(task, len(self.signals))
        for guard in self.guards:
            check_shape(
                "guard's outlook", [guard.outlook], 1, len(self.gain[0]) + len(self.command)
            )
            check_shape("guard's relief", [guard.relief], 1, len(self.command))
        parts = [each.part for each in self.friction] + [each.part for each in self.dead_zones]
        states = [each.state for each in self.friction]
        if {each.reference for each in self.friction} - {None, *task.tracked}:
            raise InputError("the law frees a signal that is not tracked. Train the policy again.")
        if max(parts, default=0) >= len(self.command) or max(states, default=0) >= len(
            self.model.A
        ):
            raise InputError("the law compensates a part that it lacks. Train the policy again.")

    def propose(self, now: Situation, parameters: Sequence[Operand]) -> Proposal:
        model, applied = self.model, list(now.accepted)
        for zone in self.dead_zones:
            share = clip(applied[zone.part] * (1 / (zone.size + zone.width)), -1, 1)
            applied[zone.part] -= share * zone.size

        last, others = [Memory() for _ in model.A], [Memory() for _ in applied]
        moved = affine(model.A, last, affine(model.B, list(map(Value.__sub__, applied, others))))
        y = deviations(self.signals, now.signals)
        moved = within_a_turn(moved, model.S, y, self.angles, now.first)
        state = choose(now.first, affine(model.S, y), moved)
        pushes = [FALSE] * len(applied)
        for each in self.friction:
            push = pushes[each.part] = each.push(now, state)
            applied[each.part] -= previous(push, now.first, push)

        held = affine(model.feedback, state, self.command)
        estimate = self.state(now, applied)
        feedback = affine(rows_of(parameters, len(estimate)), estimate)
        rest = [a - b + push for a, b, push in zip(held, feedback, pushes, strict=True)]
        for memory, value in zip([*last, *others], [*state, *rest], strict=True):
            memory.next = value

        command = list(map(Value.__add__, rest, model.command(now, state)))
        for guard in self.guards:
            command = guard.relieved(estimate, command, self.command)
        for zone in self.dead_zones:
            command[zone.part] += clip(command[zone.part] * (1 / zone.width), -1, 1) * zone.size
        return saturated(now, command)


KIND = Tracking
