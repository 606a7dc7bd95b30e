"""The model file: versioned JSON. docs/reference/formats.md describes it."""

from pathlib import Path
from typing import Annotated, Any

import msgspec

from rigloop_controller.report import Prediction
from rigloop_protocol.common.stored import read_stored, write_stored
from rigloop_protocol.common.validation import Number, Settings, located, validate
from rigloop_trainer.identification.findings import Finding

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
    write_stored(path, "model", MODEL_FORMAT, contents, indent=0)


def read_model_file(path: Path) -> ModelFile:
    _, tables = read_stored(path, "model", "identify", MODEL_FORMAT, MAX_MODEL_BYTES)
    with located(path):
        return validate(tables, ModelFile)
