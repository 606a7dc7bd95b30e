"""Get the messages out of an MCAP file: all that are whole, and none that are damaged."""

import io
import struct
import zlib
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import msgpack
from mcap.records import Channel, Chunk, DataEnd, Footer, Header, Message, MessageIndex
from mcap.stream_reader import StreamReader, breakup_chunk
from mcap.writer import MCAP0_MAGIC as MAGIC

from rigloop_protocol.errors import InputError
from rigloop_protocol.files import check_readable
from rigloop_protocol.log.format import PROFILE

MAX_RECORD_BYTES = 1 << 28
LARGE_CHUNK_BYTES = 1 << 18  # A smaller one is not worth handing to another thread.
CHUNKS_AHEAD = 3
REMEDY = "Give a log that `rigloop collect` or `rigloop run --record` wrote."


class _WholeReads(io.BufferedReader):
    """The library takes a short read for a whole one, which would hide where a file was cut."""

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(min(size or 0, MAX_RECORD_BYTES))
        if len(data) != size:
            raise EOFError
        return data


def is_mcap(path: Path) -> bool:
    check_readable(path, "log")
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def was_closed(path: Path) -> bool:
    """Return whether the writer lived to finish the file."""
    with path.open("rb") as file:
        file.seek(max(len(MAGIC), path.stat().st_size - len(MAGIC)))
        return file.read() == MAGIC


def read_messages(path: Path) -> Iterator[tuple[str, Any]]:
    """Yield each message's topic and payload, up to the place where the file is cut, if it is."""
    if not is_mcap(path):
        raise InputError(f"{path} is not an MCAP file, so it is not a log. {REMEDY}")
    with _WholeReads(io.FileIO(path)) as file:
        try:
            yield from _checked_messages(path, file)
        except InputError:
            raise
        except Exception as error:  # Damaged bytes can make the library raise nearly anything.
            if isinstance(error, EOFError) and not was_closed(path):
                return
            raise InputError(
                f"{path} is damaged, at or before byte {file.tell():,}, so none of it can be "
                "trusted. Restore it from a copy, or log again."
            ) from error


def _checked_messages(path: Path, file: _WholeReads) -> Iterator[tuple[str, Any]]:
    topics, expected, checksummed = {}, 0, False
    reader = StreamReader(
        file, emit_chunks=True, validate_crcs=True, record_size_limit=MAX_RECORD_BYTES
    )
    for record in _unchunked(reader.records):
        if isinstance(record, Header) and record.profile != PROFILE:
            raise InputError(f"{path} is an MCAP file from another program, or damaged. {REMEDY}")
        if isinstance(record, Channel):
            topics[record.id] = record.topic
        elif isinstance(record, Message):
            if record.sequence != expected:
                raise ValueError("a chunk is missing")
            expected += 1
            yield topics[record.channel_id], msgpack.unpackb(record.data)
        checksummed |= isinstance(record, DataEnd)
    if not (checksummed and isinstance(record, Footer)):
        raise ValueError("the data's checksum is missing")
    _check_summary(path, record)


def _unchunked(records: Iterator[Any]) -> Iterator[Any]:
    """Yield the records in order, with each chunk's in its place. Large ones open side by side."""
    opening: deque[Future[list[Any]]] = deque()

    def opened(leave: int = 0) -> Iterator[Any]:
        while len(opening) > leave:
            yield from opening.popleft().result()

    with ThreadPoolExecutor(CHUNKS_AHEAD) as pool:
        try:
            for record in records:
                if isinstance(record, Chunk) and record.uncompressed_size > LARGE_CHUNK_BYTES:
                    opening.append(pool.submit(breakup_chunk, record, validate_crc=True))
                    yield from opened(leave=CHUNKS_AHEAD)
                elif not isinstance(record, MessageIndex):  # One follows every chunk.
                    yield from opened()
                    yield from (
                        breakup_chunk(record, True) if isinstance(record, Chunk) else [record]
                    )
        except EOFError:
            yield from opened()  # What came before a cut is whole.
            raise


def _check_summary(path: Path, footer: Footer) -> None:
    """The library checks every checksum but this one."""
    with path.open("rb") as file:
        file.seek(footer.summary_start)
        covered = file.read()[: -len(MAGIC) - struct.calcsize("I")]
    if zlib.crc32(covered) != footer.summary_crc:
        raise ValueError("the summary's checksum is wrong")
