"""The policy file: versioned JSON. docs/reference/formats.md describes it."""

import hashlib
import json
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from rigloop_controller.report import Report
from rigloop_protocol.common.stored import read_stored, write_stored
from rigloop_protocol.common.validation import located, validate

POLICY_FORMAT = 2
MAX_POLICY_BYTES = 20_000_000
_OF_THE_BENCH = ("name", "plant", "start", "stuck")  # keys of a task that no law depends on
_EDITED = "The file was edited after training, so its forecast no longer applies."


class PolicyFile(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    task: dict[str, Any]
    law: dict[str, Any]
    report: Report = msgspec.field(default_factory=Report)
    exploration_only: bool = False
    fitted_plant: dict[str, Any] | None = None
    checksum: str | None = None
    """Of the task and the law that the forecast is of. It notices edits, and is no signature."""


def write_policy_file(path: Path, contents: PolicyFile) -> None:
    if contents.report.forecast is not None:
        contents = replace(contents, checksum=_checksum(contents))
    write_stored(path, "policy", POLICY_FORMAT, contents, indent=2)


def read_policy_file(path: Path) -> PolicyFile:
    version, tables = read_stored(path, "policy", "train", POLICY_FORMAT, MAX_POLICY_BYTES)
    if version == 1:  # Every law was greedy in Q.
        tables["law"] = {"kind": "greedy", "weights": tables.pop("weights", None)}
    with located(path):
        contents = validate(tables, PolicyFile)
    if contents.checksum is None or contents.checksum == _checksum(contents):
        return contents
    report = replace(contents.report, forecast=None, notes=[*contents.report.notes, _EDITED])
    return replace(contents, report=report)


def _checksum(contents: PolicyFile) -> str:
    """Only values count, and not their spelling: a formatter may write 1.0 as 1."""
    task = {key: item for key, item in contents.task.items() if key not in _OF_THE_BENCH}
    values = json.loads(msgspec.json.encode([task, contents.law]), parse_int=float)
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()
