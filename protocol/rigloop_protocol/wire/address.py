"""Where a plant listens: a private folder on this machine, or a TCP port."""

import fcntl
import ipaddress
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TextIO

from rigloop_protocol.common.errors import InputError

DEFAULT_NAME = "default"
MAX_SOCKET_PATH = 103  # bytes, on macOS; Linux allows 107


@dataclass(frozen=True)
class Address:
    """A loop's name on this machine, or `tcp://HOST:PORT`; `keys` is a folder of CURVE keys."""

    text: str = DEFAULT_NAME
    keys: Path | None = None

    def __post_init__(self) -> None:
        if re.fullmatch(r"\w[\w.-]{0,39}", self.text, re.ASCII):
            return
        if self._tcp is None or not 0 < self._tcp[1] < 65535:
            raise InputError(
                f'"{self.text}" is not an address. Give tcp://HOST:PORT, or a name of up to 40 '
                "letters, digits, dots and dashes."
            )
        if self.keys is None and not _is_loopback(self._tcp[0]):
            raise InputError(
                f"{self.text} reaches beyond this machine, so it needs keys. Make them with "
                "`rigloop keys FOLDER`, and give --keys FOLDER to every node."
            )

    def __str__(self) -> str:
        return self.text

    @property
    def is_local(self) -> bool:
        return self._tcp is None

    @property
    def _tcp(self) -> tuple[str, int] | None:
        found = re.fullmatch(r"tcp://([^\W_][\w.-]*|\*):(\d{1,5})", self.text, re.ASCII)
        return (found[1], int(found[2])) if found else None

    def endpoint(self, socket: Literal["control", "topics"], binding: bool = False) -> str:
        """Return a ZeroMQ endpoint. Over TCP, the topics are on the port after the control's."""
        if self._tcp is None:
            path = _loops_folder() / f"{self.text}.{socket}"
            if len(bytes(path)) > MAX_SOCKET_PATH:
                raise InputError(
                    f"{path} is too long for a socket. Set RIGLOOP_SOCKETS to a shorter path."
                )
            return f"ipc://{path}"
        host, port = self._tcp
        if host == "localhost" or (host in ("*", "0.0.0.0") and not binding):
            host = "127.0.0.1"
        return f"tcp://{host}:{port + (socket == 'topics')}"

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the address for one plant. ZeroMQ would let a second take a local one over."""
        path = _loops_folder() / f"{re.sub(r'[:/*]+', '+', self.text)}.lock"
        with path.open("a") as lock:
            if not _locked(lock):
                raise InputError(
                    f'a plant is already running at "{self}". Stop it, or give another --address.'
                )
            lock.truncate(0)
            # This is how `rigloop stop` finds every loop, and the keys to it.
            print(self.text, self.keys.absolute() if self.keys else "", file=lock, flush=True)
            try:
                yield
            finally:
                _remove(path)


def running_loops() -> list[Address]:
    """Return the addresses of this user's plants on this machine, and tidy up after dead ones."""
    found = []
    for path in sorted(_loops_folder().glob("*.lock")):
        with suppress(FileNotFoundError), path.open("r+") as lock:
            text, _, keys = lock.read().rstrip("\n").partition(" ")
            if text and _locked(lock):
                _remove(path)
            elif text:
                found.append(Address(text, Path(keys) if keys else None))
    return found


def running_addresses(text: str | None, keys: Path | None) -> list[Address]:
    """Return the address given, or else those of all loops that are running here."""
    found = running_loops() if text is None else [Address(text, keys)]
    if not found:
        raise InputError("no loop is running here. Start one, or give --address tcp://HOST:PORT.")
    return found


def running_address(text: str | None, keys: Path | None) -> Address:
    """Return the address given, or else that of the only loop that is running here."""
    first, *others = found = running_addresses(text, keys)
    if others:
        names = ", ".join(map(str, found))
        raise InputError(f"several loops are running: {names}. Choose one with --address.")
    return first


def _locked(file: TextIO) -> bool:
    """Take a file's lock, unless a living process has it."""
    try:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _remove(lock: Path) -> None:
    for suffix in (".control", ".topics", ".lock"):
        lock.with_suffix(suffix).unlink(missing_ok=True)


def _loops_folder() -> Path:
    # Not under TMPDIR: every shell must agree on it, and a socket's path must be short.
    folder = Path(os.environ.get("RIGLOOP_SOCKETS") or f"/tmp/rigloop-{os.getuid()}").absolute()
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot make the folder {folder} for sockets: {error.strerror}. Set RIGLOOP_SOCKETS "
            "to a folder of your own."
        ) from None
    found = folder.lstat()
    if found.st_uid != os.getuid() or stat.S_IMODE(found.st_mode) & 0o077:
        raise InputError(
            f"{folder} is open to other users, who could then drive the plant. Set "
            "RIGLOOP_SOCKETS to a new folder, which will be made private."
        )
    return folder


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
