"""A model identified from logs, as a task's plant. `rigloop train` writes its table."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.validation import validate
from rigloop_protocol.task.schema import Defects, Signal, Task
from rigloop_simulator.identified.migration import from_format_1
from rigloop_simulator.identified.model import FORMAT, Model


def table_of(plant: Model) -> dict[str, Any]:
    return {"kind": "fitted", **msgspec.json.decode(msgspec.json.encode(plant))}


def is_fitted(task: Task) -> bool:
    return task.plant is not None and task.plant.get("kind") == "fitted"


def on_fitted_plant(task: Task, table: dict[str, Any] | None) -> Task:
    """Return the task with a fitted plant as its plant.

    That plant gives each signal under its own name, and has the defects of the one it replaces.
    """
    if table is None:
        raise InputError("the policy holds no fitted plant. Name a plant, or train it with --auto.")

    def by_name(signals: Mapping[str, Signal]) -> dict[str, Signal]:
        return {name: replace(s, column=None, expression=None) for name, s in signals.items()}

    return replace(
        task,
        plant=table,
        state=by_name(task.state),
        extra=by_name(task.extra),
        start={name: span for name, span in task.start.items() if name in task.measured},
        collect=replace(task.collect, start=None),
        defects=task.defects if task.plant is None else Defects(),
    )


def model_of(table: Mapping[str, Any]) -> Model:
    """Return the model in a `[plant]` table or a policy's `fitted_plant`, of any format."""
    keys = {key: value for key, value in table.items() if key != "kind"}
    if keys.get("format", FORMAT) != FORMAT:
        raise InputError(f"the model has format {keys['format']}, not {FORMAT}. Upgrade rigloop.")
    model = validate(keys, Model, "plant") if "format" in keys else from_format_1(keys)
    if not model.is_whole():
        raise InputError("the model's terms, scales and starts do not agree. Identify it again.")
    return model


KIND = Model
