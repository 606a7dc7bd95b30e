"""The vocabulary of an identified model. Every number that was fitted is the weight of a term."""

from typing import Annotated, Literal, NamedTuple, TypeAlias

from msgspec import Meta

from rigloop_protocol.common.validation import NotNegative, Number, Positive, Settings

MAX_DELAY = 1000  # ticks
OF_COMMANDS = ("command", "lagged", "play")  # the roles whose place is a part's
Place: TypeAlias = Annotated[int, Meta(ge=0, le=1000)]
Role: TypeAlias = Literal["signal", "rate", "hidden", "load", "command"]
Shape: TypeAlias = Literal[
    "raw", "linear", "clipped", "beyond", "outside", "abs", "still", "excess", "sign", "sin", "cos"
]
Effect: TypeAlias = Literal[
    "change",
    "divisor",
    "friction",
    "reaction",
    "activation",
    "sensor_noise",
    "backlash",
    "dead_zone",
    "floor",
    "ceiling",
]


class Source(NamedTuple):
    """A quantity that a term may use, or act on.

    | role | is | `place` is that of |
    |---|---|---|
    | signal | a measured signal's true value | the signal |
    | rate | its change over the last tick, or `lag` ticks before that | the signal |
    | gap | how far its reading trails it, through backlash | the signal |
    | friction | what dry friction takes from its speed on this tick | the signal |
    | impact | how far its end stop holds it back on this tick | the signal |
    | lagged | the command after a first-order lag, as of a motor or a tank | the part |
    | load | a force on it that nothing measures; with a `lag` of 1, its drift | the signal |
    | command | a part of the command that was sent `lag` ticks ago | the part |
    | play | where that command has pushed an actuator with backlash | the part |
    | noise | process noise of variance 1, drawn anew on each tick | its own |
    | neuron | a / √(1 + a²), of its activation a | its own |
    """

    role: Literal[
        "signal",
        "rate",
        "gap",
        "friction",
        "impact",
        "load",
        "command",
        "lagged",
        "play",
        "noise",
        "neuron",
    ]
    place: Place
    lag: Annotated[int, Meta(ge=0, le=MAX_DELAY)] = 0

    @property
    def scaled_as(self) -> "Source":
        """The source whose scale it shares."""
        return Source("command" if self.role == "lagged" else self.role, self.place)


class Factor(NamedTuple):
    """A function of a source x. With z = (x − centre) / spread, and c = z within the logged range:

    `linear` is z, `clipped` is c, `abs` is |c|, `beyond` is z − c, and `outside` is that within ±1.
    `still` is 1 at x = 0 and fades as soon as x moves, as static friction does. `excess` is how far
    a command is ahead of its `lagged`. The rest are of x itself.
    """

    shape: Shape
    source: Source


class Term(NamedTuple):
    """A weight times a product of factors. Terms with one effect on one target add up.

    A state moves by change − friction + reaction. A divisor d makes an acceleration 1 + d times
    less, as a mass matrix does. Friction's target is the speed that it opposes: a rate, or a
    signal. `floor` and `ceiling` are what saturation cuts from the ends of a command's logged
    range. Each effect is absent when its sum is 0.
    """

    effect: Effect
    target: Source
    factors: tuple[Factor, ...] = ()

    def sources(self, role: str) -> list[Source]:
        """Return those of its factors' sources that have this role."""
        return [factor.source for factor in self.factors if factor.source.role == role]

    @property
    def is_noise(self) -> bool:
        return self.effect == "sensor_noise" or bool(self.sources("noise"))

    @property
    def is_load(self) -> bool:
        return self.target.role == "load" or bool(self.sources("load"))

    @property
    def is_lag(self) -> bool:
        """Whether its weight is the share of the way to its command that a lag goes in a tick."""
        return [factor.shape for factor in self.factors] == ["excess"]

    @property
    def is_smooth(self) -> bool:
        rough = self.effect in ("friction", "reaction", "dead_zone", "backlash")
        return not rough and all(factor.shape != "sign" for factor in self.factors)


class Scale(NamedTuple):
    """How a source is standardised. `low` and `high` bound what was logged, in spreads."""

    source: Source
    centre: Number
    spread: Positive
    low: Number
    high: Number


class Sensor(Settings, frozen=True):
    """A measured signal, in SI units.

    Attributes:
        quantum: the size of an encoder's step.
        lowest, highest: end stops.
        halted_by: the place of a signal whose stops bring this one to 0, as a wall does a speed.
        partner: the place of the signal that, with this one, is an angle's sine and cosine.
        midway: the place of this angle's rate, and half a tick in that rate's units. Its `sin` and
            `cos` are then of angle + half · rate, as in the midpoint rule.
    """

    name: str
    quantum: NotNegative = 0.0
    wraps: bool = False
    lowest: Number | None = None
    highest: Number | None = None
    halted_by: Place | None = None
    partner: Place | None = None
    midway: tuple[Place, Number] | None = None


class Variable(NamedTuple):
    """One number of a model's state. A rate is a change over one tick, not over a second."""

    name: str
    role: Role
    wraps: bool
    source: Source

    @property
    def part(self) -> int:
        """For a command in the delay line, which part it is. For a rate, of which signal."""
        return self.source.place

    @property
    def lag(self) -> int:
        """For a command in the delay line, how many ticks ago it was sent: 1 or more."""
        return self.source.lag
