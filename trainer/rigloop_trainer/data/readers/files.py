"""What the readers share: a bound on unpacking, and plain errors for a library's."""

import gzip
import io
import tempfile
import weakref
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Protocol

from rigloop_protocol.common.errors import InputError

MAX_RATIO = 200  # Logs shrink by 3 to 30 times, and a decompression bomb by 1,000 or more.
ANY_RATIO_BYTES = 50_000_000
MAX_WHOLE_BYTES = 4_000_000_000  # for formats that cannot be read in parts


class TextFile(Protocol):
    """A path, or what stands in for one. `str` gives the name that the user knows."""

    def open(self, *, encoding: str, errors: str) -> IO[Any]: ...


class Gzipped:
    """A gzip file, unpacked as it is read."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def __str__(self) -> str:
        return str(self._path)

    def binary(self) -> io.BufferedReader:
        return io.BufferedReader(_Unpacking(self._path), 1 << 16)

    def open(self, *, encoding: str, errors: str) -> IO[Any]:
        return io.TextIOWrapper(self.binary(), encoding, errors)


class _Unpacking(io.RawIOBase):
    def __init__(self, path: Path) -> None:
        self._path, self._packed = path, path.open("rb")
        self._file = gzip.GzipFile(fileobj=self._packed)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with reading(self._path, "gzip"):
            size = self._file.readinto(buffer)
        check_ratio(self._path, self._packed.tell(), self._file.tell())
        return size

    def close(self) -> None:
        self._file.close()
        self._packed.close()
        super().close()


class Converted:
    """Text made from another format, in a temporary file that lasts as long as this does."""

    def __init__(self, name: str) -> None:
        folder = tempfile.TemporaryDirectory(prefix="rigloop-")
        weakref.finalize(self, folder.cleanup)
        self._name, self.path = name, Path(folder.name, "table")

    def __str__(self) -> str:
        return self._name

    def open(self, *, encoding: str, errors: str) -> IO[Any]:
        return self.path.open(encoding=encoding, errors=errors)


def too_packed(packed: int, unpacked: int) -> bool:
    return unpacked > max(ANY_RATIO_BYTES, MAX_RATIO * packed)


def check_ratio(path: Path, packed: int, unpacked: int) -> None:
    """Judge the bytes that have been read so far, so that a large bomb is refused as soon."""
    if too_packed(packed, unpacked):
        raise InputError(
            f"{path} unpacks to more than {MAX_RATIO} times its size, which is the limit. "
            "If it is a log, save it without compression."
        )


def check_whole(path: Path, packed: int, unpacked: int) -> None:
    """Refuse a file that has to be held in memory, before it is."""
    check_ratio(path, packed, unpacked)
    if unpacked > MAX_WHOLE_BYTES:
        raise InputError(
            f"{path} unpacks to more than {MAX_WHOLE_BYTES:,} bytes, the limit for its format. "
            "Save it as CSV or Parquet."
        )


def zip_members(path: Path) -> list[str]:
    """Return the names in a zip file. Python unpacks no member past the size that it declares."""
    with reading(path, "a zip archive"), zipfile.ZipFile(path) as archive:
        check_whole(path, path.stat().st_size, sum(entry.file_size for entry in archive.infolist()))
        return archive.namelist()


@contextmanager
def reading(
    name: object, kind: str, remedy: str = "Restore it from a copy, or save it again."
) -> Iterator[None]:
    """Turn whatever a library raises into an `InputError`. For a damaged file, none promises."""
    try:
        yield
    except (InputError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # A panic in Rust is no `Exception`.
        cause = str(error).partition("\n")[0].rstrip(".")[:200] or type(error).__name__
        cause = cause if cause.isprintable() else ascii(cause)
        raise InputError(f"{name} cannot be read as {kind} ({cause}). {remedy}") from None
