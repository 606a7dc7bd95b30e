"""A bag as a sparse table: a row for each message, and a column `/topic.field` for each number."""

import dataclasses
import posixpath
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice, pairwise
from typing import Any

import numpy as np

from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_protocol.common.errors import InputError, choices
from rigloop_protocol.common.validation import validate
from rigloop_protocol.task.schema import TableOptions, Task
from rigloop_simulator.bridges.ros_fields import parse_path
from rigloop_simulator.plants.ros2 import Topics
from rigloop_trainer.data.readers.bag_files import Bag
from rigloop_trainer.data.tables.joining import MAX_LATENCY
from rigloop_trainer.data.tables.table import MAX_COLUMNS, Block, Heading, Kind, Table

BLOCK_MESSAGES = 1 << 15
BLOCK_NUMBERS = 1 << 22
SURVEYED_MESSAGES = 8  # of each topic: publishers may take turns, each with its own joints
SURVEYED_ITEMS = 32  # A longer array is an image or a scan.


class BagTable(Table):
    """With a task, it has the columns that the task asks for. With none, all that it can find."""

    clock = 0

    def __init__(self, bag: Bag, options: TableOptions, task: Task | None) -> None:
        self.name, self.bag, self.options = str(bag.path), bag, options
        self.headings: list[Heading] = [Heading("time", "time", "s")]
        self.kinds: list[Kind] = [Kind.NUMBER]
        self._asked = task is not None
        plant = dict(task.plant or {}) if task else {}
        self._topics = validate(plant if plant.pop("kind", "") == "ros2" else {}, Topics, "plant")
        for topic, messages in ({} if task else bag.first_messages(SURVEYED_MESSAGES)).items():
            for field in _fields(messages)[: MAX_COLUMNS - len(self.headings)]:
                self._add(f"{topic}.{field}")

    def column_of(self, column: str | int, name: str, command: bool) -> str | int:
        """As on a live rig: where `[plant]` says, or else the `data` of the topic of that name."""
        places = self._topics.commands if command else self._topics.signals
        text = column if isinstance(column, str) and (column[:1] == "/" or not command) else name
        if place := places.get(name if command else text):
            text = f"{place.topic}.{place.field.strip()}"
        topic, _, field = (text if place else "/" + text.lstrip("/")).partition(".")
        text = f"{self._remapped(topic)}.{field or 'data'}"
        if text not in [heading.text for heading in self.headings]:
            self._add(text)
        return text

    def _remapped(self, topic: str) -> str:
        """Return a topic's full name, after the rules `-r FROM:=TO` and `-r __ns:=/NAME`."""
        given = (b for a, b in pairwise(self._topics.ros_args) if a in ("-r", "--remap"))
        rules = dict(rule.partition(":=")[::2] for rule in given)
        space = rules.pop("__ns", "/")
        full = {posixpath.join(space, old): new for old, new in rules.items()}
        return posixpath.join(space, full.get(posixpath.join(space, topic), topic))

    def _add(self, text: str) -> None:
        self.headings.append(Heading(text, text, ""))
        self.kinds.append(Kind.NUMBER)

    def blocks(self, wanted: Mapping[int, Kind]) -> Iterator[Block]:
        fields: dict[str, dict[int, str]] = {}
        for index in sorted(wanted.keys() - {0}):
            topic, _, field = self.headings[index].text.partition(".")
            fields.setdefault(topic, {})[index] = field
        messages, clock, unseen = self.bag.messages(fields), _Clock(), set(wanted) - {0}
        while True:
            size = min(BLOCK_MESSAGES, BLOCK_NUMBERS // len(wanted))
            tables = self._numbers(islice(messages, size), fields)
            if not tables:
                break
            order = np.argsort(np.concatenate([t[0] for t in tables.values()]), kind="stable")
            columns = {i: np.full(len(order), np.nan) for i in wanted.keys() | {0}}
            first = 0
            for (topic, table), times in zip(tables.items(), clock.times(tables), strict=True):
                for index, values in zip([0, *fields[topic]], [times, *table[2:]], strict=True):
                    columns[index][first : first + len(times)] = values
                first += len(times)
            unseen = {index for index in unseen if np.isnan(columns[index]).all()}
            yield Block({i: c[order] for i, c in columns.items()}, np.zeros(len(order)), {})
        for index in sorted(unseen) if self._asked else ():
            topic, _, field = self.headings[index].text.partition(".")
            first_few = islice(self.bag.messages([topic]), SURVEYED_MESSAGES)
            raise self._missing(topic, field, [message for _, _, message in first_few])

    def _numbers(
        self, messages: Iterable[tuple[str, int, Any]], fields: Mapping[str, Mapping[int, str]]
    ) -> dict[str, Matrix]:
        """Return each topic's arrivals, stamps and fields, shape (2 + fields, messages)."""
        readers = {t: [parse_path(f).read for f in named.values()] for t, named in fields.items()}
        numbers: dict[str, list[float | None]] = {topic: [] for topic in fields}
        for topic, arrival, message in messages:
            add, header = numbers[topic].append, getattr(message, "header", None)
            add(arrival / 1e9)
            stamp = getattr(header, "stamp", None)
            add(stamp and (stamp.sec + stamp.nanosec / 1e9 or None))
            try:
                for read in readers[topic]:
                    add(read(message))
            except (AttributeError, TypeError, ValueError):
                field = [*fields[topic].values()][readers[topic].index(read)]
                raise self._missing(topic, field, [message]) from None
        widths = {topic: 2 + len(fields[topic]) for topic in fields if numbers[topic]}
        return {t: np.array(numbers[t], float).reshape(-1, width).T for t, width in widths.items()}

    def _missing(self, topic: str, field: str, messages: list[Any]) -> InputError:
        if messages:
            listing = choices(field, _fields(messages), "Its numbers are")
            return InputError(f'{self.name} has no number "{field}" on {topic}. {listing}')
        topics = [name for name, (_, count) in self.bag.topics().items() if count]
        return InputError(
            f"{self.name} has no message on {topic}. {choices(topic, topics, 'Its topics are')} "
            "Give each signal's topic and field in plant.signals, and the command's in "
            'plant.commands, with plant.kind = "ros2".'
        )


class _Clock:
    """Puts all messages on one clock: that of the first topic with stamps, the *leader*.

    A stamp counts where there is one. But the leader's may be on another clock than the recorder's,
    such as a simulation's or a board's. Then times on the recorder's clock are moved to it, by the
    leader's own difference at that moment. Stamps that stand still while the numbers change were
    set once, or come from a coarse clock, and do not count.
    """

    def __init__(self) -> None:
        self._leader, self._stuck = "", set[str]()
        self._arrivals: Vector = np.zeros(1)
        self._offsets: Vector = np.zeros(1)

    def times(self, tables: Mapping[str, Matrix]) -> Iterator[Vector]:
        """Yield each topic's times, from a table whose first rows are its arrivals and stamps."""
        for topic, table in tables.items():
            changes = (np.abs(np.diff(table[2:])) > 0).any(axis=0)
            if np.sum(changes & (np.diff(table[1]) == 0)) > 2 + changes.sum() / 4:
                self._stuck.add(topic)
            if topic in self._stuck:
                table[1] = np.nan
        stamped = [topic for topic, table in tables.items() if not np.isnan(table[1]).all()]
        self._leader = self._leader or next(iter(stamped), "")
        if self._leader in stamped:
            table = tables[self._leader]
            arrivals, stamps = table[:2, ~np.isnan(table[1])]
            offsets = np.where(_plausible(arrivals - stamps), 0.0, arrivals - stamps)
            self._arrivals = np.append(self._arrivals[self._arrivals > 0][-1:], arrivals)
            self._offsets = np.append(self._offsets[-1:], offsets)[-len(self._arrivals) :]
        for arrivals, stamps, *_ in tables.values():
            offsets = np.interp(arrivals, self._arrivals, self._offsets)
            latencies = arrivals - stamps
            moved = np.where(_plausible(latencies), stamps, arrivals) - offsets
            shared = (offsets != 0) & ~_plausible(latencies)
            yield np.where(shared & (np.abs(latencies - offsets) < MAX_LATENCY), stamps, moved)


def _plausible(latencies: Vector) -> Any:
    return (latencies > -1e-6) & (latencies < MAX_LATENCY)


def _fields(messages: list[Any]) -> list[str]:
    return list(dict.fromkeys(path[1:] for m in messages for path in _paths(m, "", None)))


def _paths(value: Any, path: str, joints: Any) -> Iterator[str]:
    """Yield the path of each number in a message."""
    if isinstance(value, int | float | np.number | np.bool_):
        yield path
    elif isinstance(value, list | np.ndarray) and len(value) <= SURVEYED_ITEMS:
        named = isinstance(joints, list) and len(joints) == len(value) and all(joints)
        named = named and isinstance(value, np.ndarray)
        for item, inner in zip(joints if named else range(len(value)), value, strict=True):
            yield from _paths(inner, f"{path}[{item}]", joints)
    elif dataclasses.is_dataclass(value):
        names = getattr(value, "name", None) or getattr(value, "joint_names", joints)
        for name in (field.name for field in dataclasses.fields(value)):
            # Capitals are a type's constants.
            if not name.endswith(("header", "layout", "covariance")) and not name.isupper():
                inner = getattr(value, name)
                yield from _paths(inner, f"{path}.{name}", names)
