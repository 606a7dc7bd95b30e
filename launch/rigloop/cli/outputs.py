"""Refuse, before any work, an output that cannot be written or that would destroy data."""

import os
from pathlib import Path

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.files import check_writable

_SEARCHED_BYTES = 1 << 20


def check_new(output: Path, overwrite: bool, ending: str = "") -> None:
    """Check that `output` replaces nothing unasked, and even then only a file with this ending."""
    check_writable(output)
    if os.path.lexists(output) and not overwrite:
        raise InputError(
            f"{output} exists, and would be lost. Choose another name, or add --overwrite."
        )
    if _has_contents(output) and not output.name.lower().endswith(ending):
        raise InputError(
            f"{output} is not a {ending} file, and would be lost. Choose another name."
        )


def check_new_log(output: Path, overwrite: bool) -> None:
    check_writable(output)
    check_new(output, overwrite, "" if _is_log(output) else ".mcap")


def check_output(output: Path, *others: Path | None) -> None:
    """Check that `output` can be written, and is neither a log nor one of the command's files."""
    check_writable(output)
    if any(other and other.resolve() == output.resolve() for other in others):
        raise InputError(f"{output} is named twice, and would be lost. Choose another name.")
    if _is_log(output):
        raise InputError(f"{output} is a log, and would be lost. Choose another name.")


def check_policy_output(output: Path, *others: Path | None) -> None:
    """A policy replaces only a policy. A slip such as `-o *.csv` must not cost a day's data."""
    check_output(output, *others)
    if _has_contents(output):
        with output.open("rb") as file:
            if b'"rigloop policy"' not in file.read(_SEARCHED_BYTES):
                raise InputError(
                    f"{output} is not a policy, and would be lost. Choose another name."
                )


def _is_log(path: Path) -> bool:
    from rigloop_protocol.log.container import is_mcap

    return _has_contents(path) and is_mcap(path)


def _has_contents(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0
