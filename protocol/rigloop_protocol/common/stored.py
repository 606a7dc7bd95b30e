"""The JSON files that rigloop stores, each of which names its kind and its format."""

from pathlib import Path
from typing import Any

import msgspec

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.files import read_text, replacing


def write_stored(path: Path, noun: str, version: int, contents: object, indent: int) -> None:
    """Write a file of the kind "rigloop NOUN". An `indent` of 0 keeps it to one line."""
    tables = {"kind": f"rigloop {noun}", "format": version, **msgspec.to_builtins(contents)}
    with replacing(path) as draft:
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(tables), indent=indent) + b"\n")


def read_stored(
    path: Path, noun: str, command: str, newest: int, limit: int
) -> tuple[int, dict[str, Any]]:
    """Return the format and the other keys of a file of the kind "rigloop NOUN".

    Args:
        command: the one that writes such files.
        limit: in bytes.
    """
    remedy = f"Give a file that `rigloop {command}` wrote."
    try:
        tables = msgspec.json.decode(read_text(path, f"{noun} file", limit))
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path} is not a {noun} file, or is cut off: {error}. {remedy}") from None
    if not isinstance(tables, dict) or tables.pop("kind", None) != f"rigloop {noun}":
        raise InputError(f"{path} is JSON, but not a {noun} file. {remedy}")
    if not isinstance(version := tables.pop("format", None), int | float):
        raise InputError(f"{path} has lost its format number. {remedy}")
    if version not in range(1, newest + 1):
        raise InputError(
            f"{path} has {noun} format {version}, and this rigloop reads up to {newest}. "
            "Upgrade rigloop."
        )
    return int(version), tables
