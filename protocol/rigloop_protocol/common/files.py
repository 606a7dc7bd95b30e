"""Reading users' files with clear errors, and writing files whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from rigloop_protocol.common.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]


def check_readable(path: Path, what: str, limit: int | None = None) -> None:
    """Refuse a file that is missing, empty, unreadable or larger than `limit` bytes."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a file. Give the path of a {what}.")
        path.open("rb").close()
    except OSError as error:
        raise InputError(
            f"cannot read the {what} {path}: {error.strerror}. Check the path."
        ) from None
    size = path.stat().st_size
    if size == 0:
        raise InputError(f"{path} is empty. Give the path of a {what}.")
    if limit is not None and size > limit:
        raise InputError(
            f"{path} holds {size:,} bytes, and a {what} may hold {limit:,}. Is it the right file?"
        )


def read_text(path: Path, what: str, limit: int) -> str:
    """Return the text of a small file, such as a task file or a policy."""
    check_readable(path, what, limit)
    return path.read_text(encoding_of(path.read_bytes()), errors="replace")


def encoding_of(head: bytes) -> str:
    """Return which of the encodings that editors, spreadsheets and PowerShell write this is in."""
    if head.isascii():
        return "utf_8"
    from charset_normalizer import from_bytes

    # Any bytes are Latin-1. As a candidate, it would now and then win over sound UTF-8.
    match = from_bytes(head, cp_isolation=["utf_8", "utf_16"], threshold=1e9).best()
    return "latin_1" if match is None else "utf_16" if match.encoding == "utf_16" else "utf_8_sig"


def check_writable(path: Path) -> None:
    """Refuse an output path before any work is spent on it."""
    if not os.path.isdir(path.parent):  # noqa: PTH112 - Path.is_dir raises on too long a name
        raise InputError(f"cannot write {path}: there is no folder {path.parent}. Create it first.")
    if os.path.exists(path) and not path.is_file():  # noqa: PTH110
        raise InputError(f"cannot write {path}: it is a folder or a device. Give a file name.")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: its folder is read-only. Choose another.")


def make_folder(folder: Path, parents: bool = True) -> None:
    """Make a folder for output, unless it is there already."""
    try:
        folder.mkdir(parents=parents, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot make the folder {folder}: {error.strerror}. Choose another with -o."
        ) from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft beside `path`, which takes its place only if the block succeeds."""
    check_writable(path)
    draft = path.with_name(f".{path.stem[:64]}.{os.getpid()}{path.suffix}")
    try:
        yield draft
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    except OSError as error:
        raise InputError(
            f"cannot write {path}: {error.strerror or error}. Nothing was changed."
        ) from None
    finally:
        draft.unlink(missing_ok=True)
