"""The keys of a task file. docs/reference/task-file.md explains each."""

from functools import cached_property
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

from msgspec import Meta

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.frozen import FrozenDict, frozen
from rigloop_protocol.common.validation import (
    Count,
    NotNegative,
    Number,
    Positive,
    Probability,
    Settings,
)
from rigloop_protocol.task.spaces import Bounds, Box, Discrete
from rigloop_protocol.task.spaces import Command as Command

TASK_FORMAT = 2
MAX_SIGNALS = 64
MAX_ACTIONS = 256
MAX_PARTS = 16
MAX_REFERENCES = 16
MAX_HISTORY = 100

T = TypeVar("T")
Column: TypeAlias = str | Count
# A list, because msgspec 0.23 crashes on a union of a bounded number and a tuple.
Range: TypeAlias = Annotated[list[Number], Meta(min_length=2, max_length=2)]
Values: TypeAlias = Annotated[
    list[Number | list[Number]], Meta(min_length=2, max_length=MAX_ACTIONS)
]
Share: TypeAlias = Annotated[float, Meta(gt=0, le=1)]
Ticks: TypeAlias = Annotated[int, Meta(ge=1, le=MAX_HISTORY)]


class Signal(Settings, frozen=True):
    """Measured (a `column` or an `expression` of columns), or derived (`rate_of` or `past`)."""

    column: Column | None = None
    expression: str | None = None
    unit: str = ""
    scale: Number | None = None
    offset: Number = 0.0
    wrap: bool = False
    rate_of: str | None = None
    window: Ticks = 1
    past: str | None = None
    ticks: Ticks = 1
    limits: Range | None = None

    @property
    def measured(self) -> bool:
        return self.rate_of is None and self.past is None


class Action(Settings, frozen=True, dict=True):
    """What can be commanded: one of `values`, or anything in a `range`, with a part per column."""

    safe: Number | list[Number]
    values: Values | None = None
    range: Annotated[list[Number | Range], Meta(min_length=1, max_length=MAX_PARTS)] | None = None
    max_rate: Positive | list[Positive] | None = None
    column: Column | list[Column] = "action"
    name: str | list[str] | None = None
    unit: str | list[str] | None = None
    allowed_when: list[str] | None = None
    smooth: bool = False

    @cached_property
    def columns(self) -> tuple[str | int, ...]:
        return tuple(self.column) if isinstance(self.column, list) else (self.column,)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """What expressions, logs and plots call the parts."""
        if self.name is not None:
            return parts(self.name)
        return tuple(c if isinstance(c, str) else f"column_{c}" for c in self.columns)

    @cached_property
    def units(self) -> tuple[str, ...]:
        return ("",) * len(self.columns) if self.unit is None else parts(self.unit)

    @cached_property
    def commands(self) -> tuple[Command, ...]:
        """The command of each action, by index, for whatever works on a list of them."""
        if isinstance(self.space, Box):
            example = [[a + (b - a) * i / 2 for a, b in self.space.bounds] for i in range(3)]
            shown = example if len(self.names) > 1 else [x for (x,) in example]
            raise InputError(
                "LSPI and its relatives choose among a list of commands, and this task has "
                "action.range. In its place, list some commands to choose from, as in values = "
                f"{shown}. Or keep the range, and train with no [basis] and no method."
            )
        return self.space.commands

    @cached_property
    def space(self) -> Discrete | Box:
        if self.values is not None:
            return Discrete(tuple(parts(value) for value in self.values))
        given: Any = self.range
        pairs = given if isinstance(given[0], list | tuple) else [given] * len(self.columns)
        return Box(tuple((low, high) for low, high in pairs))

    @cached_property
    def max_rates(self) -> tuple[float, ...] | None:
        """The most that each part may change in a second."""
        if self.max_rate is None:
            return None
        rates = parts(self.max_rate)
        return rates * len(self.columns) if len(rates) == 1 else rates

    @cached_property
    def safe_command(self) -> Command:
        return parts(self.safe)

    @cached_property
    def ranges(self) -> Bounds:
        """The lowest and highest value of each part that the plant accepts, the safe one too."""
        by_part = zip(self.space.bounds, self.safe_command, strict=True)
        return tuple((min(low, safe), max(high, safe)) for (low, high), safe in by_part)


class Reference(Settings, frozen=True):
    """What the user asks for in a run: in the unit of the signal that it `tracks`, or its own."""

    range: Range
    tracks: str | None = None
    tolerance: Positive | None = None
    initial: Number | None = None
    unit: str = ""
    column: str | None = None

    @property
    def span(self) -> float:
        return self.range[1] - self.range[0]

    @property
    def band(self) -> float:
        """The tolerance, or else 2% of the range."""
        return self.tolerance or 0.02 * self.span


class Requirements(Settings, frozen=True):
    """What a policy must meet in its model. Times are in seconds."""

    overshoot: NotNegative | None = None
    settling_time: Positive | None = None
    delay_margin: NotNegative | None = None
    gain_margin: Annotated[float, Meta(ge=1, le=1e3)] | None = None


class Episode(Settings, frozen=True):
    reward: str | None = None
    potential: str | None = None
    fails_when: str | None = None
    succeeds_when: str | None = None
    holds_when: str | None = None
    max_steps: Count = 1000
    column: Column | None = None
    time_column: Column | None = None


class TableOptions(Settings, frozen=True):
    """What settles how a table is read, where the table alone does not."""

    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    sheet: str | None = None
    header_line: Annotated[int, Meta(ge=0, le=10_000)] | None = None
    time_unit: str | None = None
    time_format: str | None = None
    starts_when: str | None = None
    terminated_when: str | None = None
    truncated_when: str | None = None
    commands_late: bool = False
    skip_bad_rows: bool = False

    def __post_init__(self) -> None:
        if self.separator not in (None, *"\t ,;|:!$&/=@^~"):
            raise ValueError('Give one mark as the separator, such as ";" or "\\t"')


class Collecting(Settings, frozen=True):
    """How episodes differ while random commands are logged."""

    episodes: Count = 100
    max_steps: Count | None = None
    hold: Count | None = None
    trim: Number | list[Number] | None = None
    amplitude: Share | Annotated[list[Share], Meta(min_length=2, max_length=2)] | None = None
    start: dict[str, Number | Range] | None = None


class Learning(Settings, frozen=True):
    """How `rigloop learn` goes about it. docs/reference/task-file.md explains each key."""

    method: str | None = None
    episodes: Count = 100
    epsilon: Probability | None = None
    step_size: Annotated[float, Meta(gt=0, le=1)] = 0.1
    average_step: Annotated[float, Meta(gt=0, le=1)] = 0.01
    forgetting: Annotated[float, Meta(ge=0.5, le=1)] | None = None
    solve_every: Count | None = None


class Stuck(Settings, frozen=True):
    """When a rig whose readings do not change under drive is stopped."""

    after: Positive | bool = True
    """Seconds; true to take them from the policy, and false for never."""
    drive: Annotated[float, Meta(gt=0, le=1)] | None = None
    """The share of full drive under which the rig cannot be at rest."""


class Symmetry(Settings, frozen=True):
    """Changing the sign of these signals and command parts gives another true transition."""

    negate: list[str]


class Push(Settings, frozen=True):
    size: Number | list[Number]
    every: Positive
    lasts: Positive | None = None


class Defects(Settings, frozen=True):
    """What real hardware does to readings and commands."""

    noise: dict[str, NotNegative] = {}  # noqa: RUF012 - msgspec copies empty defaults
    quantum: dict[str, Positive] = {}  # noqa: RUF012
    delay: Annotated[float, Meta(ge=0, le=MAX_HISTORY)] = 0.0
    drop: Probability = 0.0
    lag: NotNegative = 0.0
    dead_zone: NotNegative | list[NotNegative] = 0.0
    gain: Number | list[Number] = 1.0
    offset: Number | list[Number] = 0.0
    push: Push | None = None


class Task(Settings, frozen=True, dict=True):
    """What is measured, what can be commanded, and what counts as good.

    `plant` and `basis` stay plain tables here: the module that their `kind` names checks the rest.
    """

    name: str
    period: Annotated[float, Meta(ge=1e-5, le=1e6)]
    state: Annotated[dict[str, Signal], Meta(min_length=1, max_length=MAX_SIGNALS)]
    action: Action
    discount: Probability = 0.99
    episode: Episode = Episode()
    reference: Annotated[dict[str, Reference], Meta(max_length=MAX_REFERENCES)] = {}  # noqa: RUF012
    require: Requirements = Requirements()
    extra: Annotated[dict[str, Signal], Meta(max_length=MAX_SIGNALS)] = {}  # noqa: RUF012
    average_reward: bool = False
    start: dict[str, Number | Range] = {}  # noqa: RUF012
    collect: Collecting = Collecting()
    table: TableOptions = TableOptions()
    learn: Learning = Learning()
    stuck: Stuck = Stuck()
    symmetry: Symmetry | None = None
    defects: Defects = Defects()
    plant: dict[str, Any] | None = None
    basis: dict[str, Any] | None = None
    format: Count = TASK_FORMAT

    def __post_init__(self) -> None:
        frozen(self)

    @cached_property
    def signals(self) -> dict[str, Signal]:
        """Every signal: those that the policy sees, then the extra ones."""
        return FrozenDict(self.state | self.extra)

    @cached_property
    def measured(self) -> dict[str, Signal]:
        """The signals of a *row*, which is a reading followed by the measured extra signals."""
        return FrozenDict({name: each for name, each in self.signals.items() if each.measured})

    @cached_property
    def observed(self) -> tuple[str, ...]:
        """The names that a law may observe: the state's signals, then the references."""
        return (*self.state, *self.reference)

    @cached_property
    def tracked(self) -> dict[str, str]:
        """The name of each reference that tracks a signal, and that signal's."""
        return FrozenDict({n: r.tracks for n, r in self.reference.items() if r.tracks is not None})

    @property
    def must_hold(self) -> bool:
        """Whether it succeeds by holding: `holds_when`, or by default its references."""
        by_default = bool(self.tracked) and self.episode.succeeds_when is None
        return self.episode.holds_when is not None or by_default

    @cached_property
    def reading_size(self) -> int:
        return sum(signal.measured for signal in self.state.values())


def parts(value: T | list[T]) -> tuple[T, ...]:
    """Return a value that may be written alone or as a list, as a tuple."""
    return tuple(value) if isinstance(value, list) else (value,)
