"""The policy file: versioned JSON. docs/formats.md describes it."""

from pathlib import Path
from typing import Any

import msgspec

from rigloop_controller.report import Report
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.files import read_text, replacing
from rigloop_protocol.common.validation import located, validate

POLICY_KIND = "rigloop policy"
POLICY_FORMAT = 2
MAX_POLICY_BYTES = 20_000_000


class PolicyFile(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    task: dict[str, Any]
    law: dict[str, Any]
    report: Report = msgspec.field(default_factory=Report)
    exploration_only: bool = False
    fitted_plant: dict[str, Any] | None = None


def write_policy_file(path: Path, contents: PolicyFile) -> None:
    tables = {"kind": POLICY_KIND, "format": POLICY_FORMAT, **msgspec.to_builtins(contents)}
    with replacing(path) as draft:
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(tables)) + b"\n")


def read_policy_file(path: Path) -> PolicyFile:
    remedy = "Give a file that `rigloop train` wrote."
    try:
        tables = msgspec.json.decode(read_text(path, "policy file", MAX_POLICY_BYTES))
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path} is not a policy file, or is cut off: {error}. {remedy}") from None
    if not isinstance(tables, dict) or tables.pop("kind", None) != POLICY_KIND:
        raise InputError(f"{path} is JSON, but not a policy file. {remedy}")
    if (version := tables.pop("format", None)) == 1:  # Every law was greedy in Q.
        tables["law"] = {"kind": "greedy", "weights": tables.pop("weights", None)}
    elif version != POLICY_FORMAT:
        raise InputError(
            f"{path} has policy format {version}, and this rigloop reads up to {POLICY_FORMAT}. "
            "Upgrade rigloop."
        )
    with located(path):
        return validate(tables, PolicyFile)
