"""CURVE keys: one pair for the plant, and one for the nodes that may connect to it."""

import os
from pathlib import Path

import zmq
import zmq.auth
from zmq.utils import z85

from rigloop_protocol.common.errors import InputError

OWNERS = ("plant", "node")


def make_keys(folder: Path) -> None:
    """Write both pairs, readable by this user alone."""
    if any(folder.glob("*.key*")):
        raise InputError(f"{folder} already holds keys, which would be lost. Name a new folder.")
    earlier_mask = os.umask(0o077)
    try:
        folder.mkdir(exist_ok=True)
        for owner in OWNERS:
            zmq.auth.create_certificates(folder, owner)
    except OSError as error:
        raise InputError(f"cannot write keys in {folder}: {error.strerror}.") from None
    finally:
        os.umask(earlier_mask)


def public_key(folder: Path, owner: str) -> bytes:
    return _load(folder / f"{owner}.key", 0)


def secret_key(folder: Path, owner: str) -> bytes:
    return _load(folder / f"{owner}.key_secret", 1)


def _load(path: Path, which: int) -> bytes:
    try:
        key = zmq.auth.load_certificate(path)[which] or b""
        if len(z85.decode(key)) == 32:
            return key
    except (OSError, ValueError, KeyError):
        pass
    raise InputError(
        f"{path} is missing, unreadable or not a key. Copy it from the folder that "
        "`rigloop keys` made."
    )
