"""Get the messages out of an MCAP file: all that are whole, and none that are damaged."""

import io
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgpack
from mcap.records import Channel, DataEnd, Footer, Header, Message
from mcap.stream_reader import StreamReader

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.files import check_readable
from rigloop_protocol.log.format import PROFILE

MAGIC = b"\x89MCAP0\r\n"  # Every MCAP file begins with it, and a finished one ends with it.
MAX_RECORD_BYTES = 1 << 28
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


def _was_closed(path: Path) -> bool:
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
            if isinstance(error, EOFError) and not _was_closed(path):
                return
            raise InputError(
                f"{path} is damaged, at or before byte {file.tell():,}, so none of it can be "
                "trusted. Restore it from a copy, or log again."
            ) from error


def _checked_messages(path: Path, file: _WholeReads) -> Iterator[tuple[str, Any]]:
    topics, expected, checksummed = {}, 0, False
    reader = StreamReader(file, validate_crcs=True, record_size_limit=MAX_RECORD_BYTES)
    for record in reader.records:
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
    if record.summary_start and record.summary_crc:  # Other tools' copies may have neither.
        _check_summary(path, record)


def _check_summary(path: Path, footer: Footer) -> None:
    """The library checks every checksum but this one."""
    with path.open("rb") as file:
        file.seek(footer.summary_start)
        covered = file.read()[: -len(MAGIC) - struct.calcsize("I")]
    if zlib.crc32(covered) != footer.summary_crc:
        raise ValueError("the summary's checksum is wrong")
