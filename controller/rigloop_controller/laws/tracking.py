"""Following references: linear feedback about a reference model, with two degrees of freedom."""

from collections.abc import Sequence

from rigloop_controller.coordinates import Coordinate, deviations
from rigloop_controller.law import Proposal, Situation, check_shape, saturated
from rigloop_controller.laws.linear import Gains, Linear, Place
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.validation import NotNegative, Number, Positive, Settings
from rigloop_protocol.program.graph import FALSE, Memory, Operand, Value
from rigloop_protocol.program.maths import affine, choose, clip, maximum, minimum, previous, wrap
from rigloop_protocol.task.references import tracking_errors
from rigloop_protocol.task.schema import Task


class ReferenceModel(Settings, frozen=True):
    """A copy of the plant with no noise, load or dead time, which is steered to the references.

    Its state is q = A q + B p, where p is what the plant accepted, less the feedback. So a limit or
    a stop holds it back just as it does the plant. It starts from q = S y. Its command is

        −steering q + on_reference (C q + clip(r + lead ṙ − C q, ±reach)) + on_slope ṙ

    The clip is a reference governor: it bounds the speed of a long move.

    Attributes:
        A: shape (states, states).
        B: shape (states, parts).
        C: shape (references, states).
        S: shape (states, signals).
        steering, feedback: shape (parts, states).
        on_reference, on_slope: shape (parts, references). A slope is a change in one tick.
        lead: the dead time, in ticks.
    """

    references: dict[str, Coordinate]
    A: Gains
    B: Gains
    C: Gains
    S: Gains
    steering: Gains
    feedback: Gains
    on_reference: Gains
    on_slope: Gains
    reach: list[Positive]
    lead: NotNegative = 0.0

    def check(self, task: Task, signals: int) -> None:
        n, parts, count = len(self.A), len(task.action.names), len(self.references)
        if unknown := self.references.keys() - task.reference.keys():
            raise InputError(f'the law follows "{min(unknown)}", which is not in [reference].')
        shapes = {"A": (n, n), "B": (n, parts), "C": (count, n), "S": (n, signals)}
        shapes |= dict.fromkeys(("steering", "feedback"), (parts, n))
        for name, shape in (shapes | {"on_reference": (parts, count)}).items():
            check_shape(f"model.{name}", getattr(self, name), *shape)
        check_shape("model.on_slope", self.on_slope, parts, count)
        check_shape("model.reach", [self.reach], 1, count)

    def command(self, now: Situation, state: Sequence[Value]) -> list[Value]:
        aims, slopes = [], []
        asked, planned = deviations(self.references, now.signals), affine(self.C, state)
        each = zip(asked, planned, self.reach, self.references.values(), strict=True)
        for r, y, reach, coordinate in each:
            slopes.append(slope_of(r, now.first, coordinate.angle))
            (error,) = affine([[self.lead]], slopes[-1:], [r - y])
            aims.append(y + clip(wrap(error) if coordinate.angle else error, -reach, reach))
        ahead = affine(self.on_reference, aims, affine(self.on_slope, slopes))
        return list(map(Value.__sub__, ahead, affine(self.steering, state)))


class Friction(Settings, frozen=True):
    """Adds size · clip(slope · (q[state] + offset) + pull · e, ±1) to a part of the command.

    It goes by the reference model's speed, and never by a measured one. To free a plant that has
    stuck, e is how far a `reference`'s error is beyond a `band`, within which nothing can hunt.
    """

    part: Place
    state: Place
    size: Number
    slope: Positive
    offset: Number = 0.0
    reference: str | None = None
    pull: Number = 0.0
    band: NotNegative = 0.0

    def push(self, now: Situation, state: Sequence[Value]) -> Value:
        direction = (state[self.state] + self.offset) * self.slope
        if self.reference is not None:
            error = tracking_errors(now.task, now.signals)[self.reference]
            direction += (clip(error, -self.band, self.band) - error) * self.pull
        return clip(direction, -1, 1) * self.size


class DeadZone(Settings, frozen=True):
    """Adds size · clip(u / width, ±1) to a part of the command, to carry it over its dead zone."""

    part: Place
    size: NotNegative
    width: Positive


class Tracking(Linear, frozen=True, kw_only=True):
    """u = u₀ + the model's command + feedback q − K x, and then the compensations.

    The last two terms cancel while the plant does as the model does. They alone set the margins
    and the answer to loads and noise, and the model alone sets the answer to references.
    """

    model: ReferenceModel
    friction: list[Friction] = []  # noqa: RUF012 - msgspec copies empty defaults
    dead_zones: list[DeadZone] = []  # noqa: RUF012

    def check(self, task: Task) -> None:
        super().check(task)
        self.model.check(task, len(self.signals))
        parts = [each.part for each in self.friction] + [each.part for each in self.dead_zones]
        states = [each.state for each in self.friction]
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
        state = choose(now.first, affine(model.S, deviations(self.signals, now.signals)), moved)
        pushes = [FALSE] * len(applied)
        for each in self.friction:
            push = pushes[each.part] = each.push(now, state)
            applied[each.part] -= previous(push, now.first, push)

        held = affine(model.feedback, state, self.command)
        feedback = self.feedback(now, applied, parameters)
        rest = [a - b + push for a, b, push in zip(held, feedback, pushes, strict=True)]
        for memory, value in zip([*last, *others], [*state, *rest], strict=True):
            memory.next = value

        command = list(map(Value.__add__, rest, model.command(now, state)))
        for zone in self.dead_zones:
            command[zone.part] += clip(command[zone.part] * (1 / zone.width), -1, 1) * zone.size
        return saturated(now, command)


def slope_of(reference: Value, first: Value, angle: bool) -> Value:
    """Return the minmod of the last two changes: a ramp's slope, and 0 for a step."""
    change = reference - previous(reference, first, reference)
    change = wrap(change) if angle else change
    before = previous(change, first, 0)
    return clip(change, minimum(before, 0), maximum(before, 0))


KIND = Tracking
