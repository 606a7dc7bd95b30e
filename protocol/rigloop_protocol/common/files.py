"""Reading users' files with clear errors, and writing files whole or not at all.

Every writer goes through `replacing`, so a file is only ever replaced by one of its own kind.
"""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TypeAlias

from rigloop_protocol.common.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]

_GLANCE = 1 << 20  # bytes
_SIGNATURES = {
    rb"\x89MCAP[\s\S]{16}ros2": "ROS 2 bag",
    rb"\x89MCAP": "log",
    rb"/\* Written by `rigloop export`": "C export",
    rb"/\* The board's side of rigloop": "serial link",
    rb"\x89PNG|\xff\xd8\xff|(%PDF|<\?xml).*Matplotlib": "picture",  # Not just any document.
    rb"PAR1|\x93NUMPY": "table",
}
# A launch file, or a project's settings.
_NOT_A_TASK = rb"^(\[\[node|node *= *\[|\[(project|tool|package|build-system)\b)"
_ENDINGS = {
    ".toml": "task file",
    ".mcap": "log",
    **dict.fromkeys([".csv", ".npz"], "table"),
}


def check_readable(path: Path, what: str, limit: int | None = None) -> None:
    """Refuse a file that is missing, empty, unreadable or larger than `limit` bytes."""
    _check_name(path)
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


def _check_name(path: Path) -> None:
    if "\0" in str(path):
        raise InputError(f"{str(path)!r} has a NUL character, so names no file. Check the path.")


def read_text(path: Path, what: str, limit: int) -> str:
    """Return the text of a small file, such as a task file or a policy."""
    check_readable(path, what, limit)
    return path.read_text(encoding_of(path.read_bytes()), errors="replace")


def encoding_of(head: bytes) -> str:
    """Return which of the encodings that editors, spreadsheets and PowerShell write this is in."""
    if unmarked := re.match(rb"(\0)?([^\0]\0){8}", head):  # It would pass for ASCII.
        return "utf_16_be" if unmarked[1] else "utf_16_le"
    if head.isascii():
        return "utf_8"
    from charset_normalizer import from_bytes

    # Any bytes are Latin-1. As a candidate, it would now and then win over sound UTF-8.
    match = from_bytes(head, cp_isolation=["utf_8", "utf_16"], threshold=1e9).best()
    return "latin_1" if match is None else "utf_16" if match.encoding == "utf_16" else "utf_8_sig"


def kind_of(path: Path) -> str | None:
    """Return what a file is, by its contents or else its ending. None means nothing to lose."""
    if not os.path.exists(path) or not path.stat().st_size:  # noqa: PTH110 - may be too long
        return None
    with path.open("rb") as file:
        head = file.read(_GLANCE)
        file.seek(max(len(head), path.stat().st_size - _GLANCE))  # A PDF names its maker last.
        ends = (head + file.read()).replace(b"\0", b"")  # PowerShell saves text as UTF-16.
    for signature, kind in _SIGNATURES.items():
        if re.match(signature, ends, re.DOTALL):
            return kind
    if ours := re.match(rb'[^{\w]*\{.*?"kind":\s*"rigloop (\w+)"', ends, re.DOTALL):
        return ours[1].decode()
    ending = path.suffix.lower()
    if ending == ".toml" and re.search(_NOT_A_TASK, ends, re.MULTILINE):
        return "TOML file of another kind"
    return _ENDINGS.get(ending, f"{ending or 'plain'} file")


def check_output(path: Path, kind: str | None, *others: Path | None, replace: bool = True) -> None:
    """Refuse an output that cannot be written or would destroy something, before any work.

    Args:
        kind: what will be written, as `kind_of` calls it, if that is known yet.
        others: the job's inputs, and its other outputs.
        replace: whether even a file of the same kind may be replaced.
    """
    _check_name(path)
    try:
        if not path.parent.is_dir():
            raise InputError(
                f"cannot write {path}: there is no folder {path.parent}. Create it first."
            )
        if path.exists() and not path.is_file():
            raise InputError(f"cannot write {path}: it is a folder or a device. Give a file name.")
        # Only trying tells on Windows, where every folder claims to be writable and "?" is no name.
        probe = _draft_of(path, "probe")
        probe.touch()
        probe.unlink()
        if any(other and _same(other, path) for other in others):
            raise InputError(f"{path} is named twice, and would be lost. Choose another name.")
        if kind and (found := kind_of(path)) not in (None, kind):
            raise InputError(
                f"{path} is a {found}. It is not a {kind}, and would be lost. Choose another name."
            )
        if path.exists() and not path.stat().st_mode & 0o222:
            raise InputError(f"{path} is write-protected, and would be lost. Choose another name.")
    except PermissionError:
        raise InputError(f"cannot write {path}: permission denied. Choose another place.") from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Choose another name.") from None
    if os.path.lexists(path) and not replace:
        raise InputError(
            f"{path} exists, and would be lost. Choose another name, or add --overwrite "
            "(in Python, overwrite=True)."
        )


def _same(one: Path, other: Path) -> bool:
    try:
        return Path(one).samefile(other)  # On a Mac, Log.csv is log.csv, and no path shows that.
    except OSError:
        return os.path.realpath(one) == os.path.realpath(other)


def unused(path: Path) -> Path:
    """Return NAME.END or, if that is taken, the first free one of NAME-2.END, NAME-3.END, ..."""
    paths = (path.with_stem(f"{path.stem}-{n}") if n > 1 else path for n in count(1))
    return next(each for each in paths if not os.path.lexists(each))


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
    """Yield a draft beside `path`, which takes its place if the block succeeds.

    Whatever stands at `path` must be of the same kind as what was written.
    """
    check_output(path, None)
    draft = _draft_of(path, "draft")
    try:
        yield draft
        check_output(path, kind_of(draft))
        with draft.open("r+b") as written:  # Windows syncs only a handle that may write.
            os.fsync(written.fileno())
        draft.replace(path)
    except PermissionError:  # Windows replaces no file that is open, as in a spreadsheet.
        raise InputError(
            f"cannot write {path}: permission denied. Nothing was changed. If another program "
            "has it open, close it there."
        ) from None
    except OSError as error:
        raise InputError(
            f"cannot write {path}: {error.strerror or error}. Nothing was changed."
        ) from None
    except InputError as error:  # The draft may itself have been written through a draft.
        raise InputError(str(error).replace(str(draft), str(path))) from None
    finally:
        draft.unlink(missing_ok=True)


def _draft_of(path: Path, role: str) -> Path:
    return path.with_name(f".{path.stem[:64]}.{role}{threading.get_native_id()}{path.suffix}")
