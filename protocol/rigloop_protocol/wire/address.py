"""Where a plant listens: a private folder on this machine, or a TCP port.

Whatever runs a loop, or talks to one, imports this, and nothing else does. So it is here that a
system without POSIX's file locks, signals and sockets is refused.
"""

import ipaddress
import os
import re
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TextIO, TypeAlias

from rigloop_protocol.common.errors import InputError, RunError

try:
    import fcntl
except ImportError:
    raise RunError(
        "this needs a live loop, which runs on Linux and macOS. On Windows, run it inside WSL "
        "(`wsl --install`). These work here as they are: init, identify, train, evaluate, inspect, "
        "export, sketch, log, and tune and learn on a simulated plant at full speed."
    ) from None

DEFAULT_NAME = "default"
MAX_SOCKET_PATH = 103  # bytes, on macOS; Linux allows 107
NO_LOOP = "no loop is running here. Start one, or give --address tcp://HOST:PORT."

ClaimKind: TypeAlias = Literal["lock", "launch", "tuning"]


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
            path = self.file(socket)
            if len(bytes(path)) > MAX_SOCKET_PATH:
                raise InputError(
                    f"{path} is too long for a socket. Set RIGLOOP_SOCKETS to a shorter path."
                )
            return f"ipc://{path}"
        host, port = self._tcp
        if host == "localhost" or (host in ("*", "0.0.0.0") and not binding):
            host = "127.0.0.1"
        return f"tcp://{host}:{port + (socket == 'topics')}"

    def file(self, ending: str) -> Path:
        """Return one of this loop's files, in the user's private folder."""
        return loops_folder() / f"{re.sub(r'[:/*]+', '+', self.text)}.{ending}"


class Claim:
    """A locked file, by which `rigloop stop` finds a loop and the keys to it.

    A plant's `lock` also keeps its address, which ZeroMQ would let a second plant take over. A
    launcher's `launch` says that a plant is on its way, as `tuning` does between rounds.
    """

    def __init__(self, address: Address, kind: ClaimKind = "lock") -> None:
        self._address, self._kind = address, kind
        self._take()

    def renew(self) -> None:
        """Put the file back if it was deleted, as cleaners of /tmp do after some days."""
        if not os.fstat(self._file.fileno()).st_nlink:
            self._file.close()
            self._take()

    def close(self) -> None:
        if not self._file.closed:
            _remove(Path(self._file.name))
            self._file.close()

    def _take(self) -> None:
        address = self._address
        self._file = file = address.file(self._kind).open("a")
        if not _locked(file):
            file.close()
            raise InputError(
                f'a plant is already running at "{address}". Stop it, or give another --address.'
            )
        file.truncate(0)
        print(address.text, address.keys.absolute() if address.keys else "", file=file, flush=True)


def running_loops(kind: ClaimKind = "lock") -> list[Address]:
    """Return the addresses of this user's plants on this machine, and tidy up after dead ones."""
    found = []
    for path in sorted(loops_folder().glob(f"*.{kind}")):
        with suppress(FileNotFoundError, InputError, ValueError), path.open("r+") as lock:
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
        raise InputError(NO_LOOP)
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
    sockets = (".control", ".topics") if lock.suffix == ".lock" else ()
    for suffix in (*sockets, lock.suffix):
        lock.with_suffix(suffix).unlink(missing_ok=True)


def loops_folder() -> Path:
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
