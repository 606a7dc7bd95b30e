"""The model file: versioned JSON. docs/identification.md describes it."""

from pathlib import Path
from typing import Annotated, Any

import msgspec

from rigloop_controller.report import Prediction
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.files import read_text, replacing
from rigloop_protocol.common.validation import Number, Settings, located, validate
from rigloop_trainer.identification.findings import Finding

MODEL_KIND = "rigloop model"
MODEL_FORMAT = 1
MAX_MODEL_BYTES = 50_000_000


class ModelFile(Settings, frozen=True):
    task: dict[str, Any]
    plant: dict[str, Any]
    horizon: Annotated[int, msgspec.Meta(ge=1)]
    predictions: dict[str, Prediction]
    findings: list[Finding]
    states: Annotated[list[list[Number]], msgspec.Meta(min_length=1)]


def write_model_file(path: Path, contents: ModelFile) -> None:
    tables = {"kind": MODEL_KIND, "format": MODEL_FORMAT, **msgspec.to_builtins(contents)}
    with replacing(path) as draft:
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(tables), indent=0) + b"\n")


def read_model_file(path: Path) -> ModelFile:
    remedy = "Give a file that `rigloop identify` wrote."
    try:
        tables = msgspec.json.decode(read_text(path, "model file", MAX_MODEL_BYTES))
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path} is not a model file, or is cut off: {error}. {remedy}") from None
    if not isinstance(tables, dict) or tables.pop("kind", None) != MODEL_KIND:
        raise InputError(f"{path} is JSON, but not a model file. {remedy}")
    if not isinstance(version := tables.pop("format", None), int):
        raise InputError(f"{path} has lost its format number. {remedy}")
    if version != MODEL_FORMAT:
        raise InputError(
            f"{path} has model format {version}, and this rigloop reads up to {MODEL_FORMAT}. "
            "Upgrade rigloop."
        )
    with located(path):
        return validate(tables, ModelFile)
