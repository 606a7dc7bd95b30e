"""Every message: a MessagePack map with a `type` and a `version`."""

from typing import Annotated, Any, Literal, TypeAlias

import msgspec

WIRE_VERSION = 1
MAX_MESSAGE_BYTES = 4 << 20

Role: TypeAlias = Literal["controller", "logger", "operator"]
Counter: TypeAlias = Annotated[int, msgspec.Meta(ge=0, le=2**53)]


class Message(msgspec.Struct, tag=str.lower, kw_only=True, gc=False):
    version: int = WIRE_VERSION


class Expectation(msgspec.Struct, frozen=True):
    """What a controller knows of how a sound rig answers to it."""

    moves_within: Annotated[int, msgspec.Meta(ge=1, le=2**53)] = 60
    """Ticks of strong drive, after which a reading must have changed."""
    random: bool = False
    """Whether its commands are random, and so never hold the rig at rest."""
    signals_move_within: tuple[tuple[Counter, Counter], ...] = ()
    """The same ticks for single signals, each after its place in a reading."""


class Hello(Message):
    """From a node, whenever the line is quiet. With the plant's `run` in it, it says "ready"."""

    role: Role
    run: str = ""
    expects: Expectation = Expectation()
    swap: Counter | None = None
    """The `number` of the last swap that a controller took, or 0. None if it takes no swaps."""


class Info(Message):
    """The plant's answer to a hello that does not know the run."""

    run: str
    task: dict[str, Any]
    seed: Counter
    real_time: bool
    core: Counter | None = None
    """The core that the plant runs on, if all nodes are on its machine."""
    hardware: bool = False


class State(Message):
    """The start of a tick. It asks for a command, unless it has an `ending`."""

    run: str
    episode: Counter
    tick: Counter
    time: float
    reading: tuple[float, ...]
    extra: tuple[float, ...]
    last_command: tuple[float, ...]
    reward: float
    ending: int
    reference: tuple[float, ...] = ()
    stopped: bool = False
    """Whether a stop overrode the tick before, so that a law with memory is to start afresh."""


class Command(Message):
    run: str
    episode: Counter
    tick: Counter
    command: tuple[float, ...]
    reason: Literal[0, 7, 8, 9] = 0
    """The controller's own `Reason`, when it sends the safe command."""


class Accepted(Message):
    """What the plant made of a tick's command."""

    run: str
    episode: Counter
    tick: Counter
    command: tuple[float, ...]
    requested: tuple[float, ...]
    reason: int


class Event(Message):
    run: str
    episode: Counter
    tick: Counter
    kind: str
    count: Counter = 1


class Spread(msgspec.Struct):
    p50: float = 0.0
    p99: float = 0.0
    max: float = 0.0


class Tracking(msgspec.Struct, frozen=True):
    """Over every sound reading, those just after a step too. `within_tolerance` is a share."""

    signal: str
    unit: str
    tolerance: float
    mean_absolute_error: float
    rms_error: float
    within_tolerance: float


class Summary(msgspec.Struct):
    """A run so far. `reasons` counts ticks by their `Reason`, and `events` counts by kind."""

    ticks: int = 0
    episodes: int = 0
    failures: int = 0
    successes: int = 0
    missed_deadlines: int = 0
    seconds: float = 0.0
    real_time: bool = True
    complete: bool = False
    """Whether it ended as planned. For a run with no set length, that is by Ctrl-C."""
    latency_us: Spread = msgspec.field(default_factory=Spread)
    jitter_us: Spread = msgspec.field(default_factory=Spread)
    reasons: dict[str, int] = {}
    events: dict[str, int] = {}
    fitted_plant: bool = False
    tracking: dict[str, Tracking] = {}


class Status(Message):
    """The plant's heartbeat, and its answer to a hello that knows the run."""

    run: str
    episode: Counter
    tick: Counter
    phase: Literal["waiting", "running", "stopped"]


class End(Message):
    """The run is over. It failed if there is an `error`."""

    run: str
    records: Counter
    summary: Summary
    error: str = ""
    aborted: bool = False
    """The plant was told to end because something else had failed."""


class Ticks(Message):
    """Records for the logger, numbered from `first`, as rows of little-endian 64-bit floats."""

    run: str
    first: Counter
    data: bytes


class Written(Message):
    """The logger's receipt for the first `records` records, and for the end if `closed`."""

    run: str
    records: Counter
    closed: bool = False


class Stop(Message):
    """Latch the safe command. Alone among requests, it is obeyed whatever run it names."""

    run: str = ""


class Release(Message):
    run: str


class Set(Message):
    """Change references, by name and in their declared units: all of these, or none."""

    run: str
    reference: dict[str, float]


class Swap(Message):
    """Give the controller another policy: the name and the text of its file."""

    run: str
    name: str
    policy: str
    untested: bool = False
    """Whether it may drive hardware with no forecast."""
    number: Counter = 0
    """The plant numbers the swaps that it passes on, from 1."""


class Reply(Message):
    """The answer to a request, or a refusal. An empty `error` means done."""

    run: str
    error: str = ""


encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(
    Hello | Info | State | Command | Accepted | Event | Status | End
    | Ticks | Written | Stop | Release | Set | Swap | Reply
).decode  # fmt: skip


def decode(frame: bytes) -> Message | None:
    """Return the message in a frame, or None if it is malformed or of another version."""
    try:
        message: Message = _decode(frame)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    return message if message.version == WIRE_VERSION else None
