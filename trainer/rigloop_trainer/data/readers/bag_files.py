"""The messages in a ROS 1 or ROS 2 bag, through the `rosbags` library. No ROS is needed."""

import bz2
import io
import re
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import lz4.frame
import zstandard
from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Connection, MessageDefinitionFormat
from rosbags.rosbag2 import storage_mcap
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore

from rigloop_protocol.common.errors import InputError
from rigloop_trainer.data.readers.files import MAX_RATIO, reading, too_packed

MAX_CHUNK_BYTES = 1 << 30
_ZSTD = b"\x28\xb5\x2f\xfd"  # No message in CDR begins so.
_REMEDY = "If its recorder was killed, mend it with `mcap recover` or `rosbag reindex`."


class Bag:
    """A bag, as the files that it was split into."""

    def __init__(self, path: Path, files: list[Path]) -> None:
        self.path, self._files = path, files

    def topics(self) -> dict[str, tuple[str, int]]:
        """Return each topic's type, and its number of messages."""
        topics: dict[str, tuple[str, int]] = {}
        for file in self._files:
            with _opened(file) as reader:
                for each in reader.connections:
                    count = topics.get(_topic(each), ("", 0))[1] + each.msgcount
                    topics[_topic(each)] = each.msgtype, count
        return dict(sorted(topics.items()))

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
        """Yield the topic, nanosecond of arrival and message. No other topic is decoded."""
        for file in self._files:
            with _opened(file) as reader:
                chosen = [each for each in reader.connections if _topic(each) in topics]
                if unknown := [each for each in chosen if _decoder(reader, each) is None]:
                    raise InputError(
                        f"{file} does not say what a {unknown[0].msgtype} holds, so "
                        f"{unknown[0].topic} cannot be read. Convert it on the machine that knows, "
                        "with `ros2 bag convert` and the storage `mcap`."
                    )
                yield from _decoded(reader, chosen)

    def first_messages(self, count: int) -> dict[str, list[Any]]:
        """Return a few messages of each topic whose type is known."""
        found: dict[str, list[Any]] = {}
        for file in self._files:
            with _opened(file) as reader:
                for each in reader.connections:
                    if not found.get(_topic(each)) and _decoder(reader, each):
                        first = islice(_decoded(reader, [each]), count)
                        found[_topic(each)] = [message for _, _, message in first]
        return dict(sorted(found.items()))


def _topic(connection: Connection) -> str:
    return "/" + connection.topic.lstrip("/")


@contextmanager
def _opened(file: Path) -> Iterator[Any]:
    with reading(file, "a ROS bag", _REMEDY), ExitStack() as stack:
        if file.suffix == ".zstd":
            packed, folder = file, stack.enter_context(tempfile.TemporaryDirectory())
            with (
                packed.open("rb") as source,
                (file := Path(folder, packed.stem)).open("wb") as copy,
            ):
                _unpack(zstandard.open, source, copy)
        yield stack.enter_context((rosbag1 if file.suffix == ".bag" else rosbag2).Reader(file))


def _decoded(reader: Any, connections: list[Connection]) -> Iterator[tuple[str, int, Any]]:
    ros2 = isinstance(reader, rosbag2.Reader)
    decoders: dict[int, Any] = {c.id: (_topic(c), _decoder(reader, c)) for c in connections}
    missing = sum(connection.msgcount for connection in connections)
    for connection, arrival, data in reader.messages(connections) if connections else ():
        topic, decode = decoders[connection.id]
        if ros2 and data[:4] == _ZSTD:
            data = _unpacked(zstandard.open, data)
        yield topic, arrival, decode(data, connection.msgtype)
        missing -= 1
    if missing > 0:
        raise ValueError(f"{missing:,} of the messages that it lists are not there")


def _decoder(reader: Any, connection: Connection) -> Callable[[bytes, str], Any] | None:
    """Return what decodes a topic. Before ROS 2 Iron, SQLite bags define no types."""
    text, name = connection.msgdef.data, connection.msgtype
    store = get_typestore(Stores.EMPTY if text else Stores.ROS2_HUMBLE)
    try:
        if text and connection.msgdef.format is MessageDefinitionFormat.MSG:
            store.register(get_types_from_msg(text, name))
        elif text:
            parts = filter(str.strip, re.split(r"={80}\nIDL: .*\n", text))
            store.register({k: v for part in parts for k, v in get_types_from_idl(part).items()})
        store.get_msgdef(name)
    except Exception:  # One topic of a type that cannot be parsed need not cost the others.
        return None
    return store.deserialize_cdr if isinstance(reader, rosbag2.Reader) else store.deserialize_ros1


def _unpack(opener: Any, source: IO[bytes], target: IO[bytes], limit: float = float("inf")) -> None:
    with opener(source, "rb") as stream:
        while piece := stream.read(1 << 20):
            target.write(piece)
            if too_packed(source.tell(), target.tell()) or target.tell() > limit:
                raise ValueError(
                    f"a part unpacks to more than {MAX_RATIO} times its size, or a chunk to more "
                    f"than {MAX_CHUNK_BYTES:,} bytes, which are the limits"
                )


def _unpacked(opener: Any, data: bytes, _declared_size: int = 0) -> bytes:
    target = io.BytesIO()
    _unpack(opener, io.BytesIO(data), target, MAX_CHUNK_BYTES)
    return target.getvalue()


# The library would unpack a chunk of any size before it looked at it.
_BOUNDED = {
    name: partial(_unpacked, module.open)
    for name, module in {"zstd": zstandard, "lz4": lz4.frame, "bz2": bz2}.items()
}
storage_mcap.DECOMPRESSORS.update(_BOUNDED)
rosbag1.reader.decompressors.update(_BOUNDED)
