"""Load a task, and check the parts of it that the simulator and the controller own."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from rigloop.own_plant import plant_changes
from rigloop_controller.basis import basis_of, feature_program
from rigloop_controller.policy import Policy
from rigloop_protocol.common.files import PathLike
from rigloop_protocol.common.validation import Settings, located, validate
from rigloop_protocol.program.clock import Clock
from rigloop_protocol.program.graph import inputs
from rigloop_protocol.task.file import (
    for_collecting,
    merged,
    read_task,
    task_from_tables,
    task_tables,
)
from rigloop_protocol.task.interface import check_policy_fits
from rigloop_protocol.task.schema import Task
from rigloop_simulator.plant import Model, plant_of
from rigloop_simulator.plants.fitted import on_fitted_plant, table_of
from rigloop_simulator.simulation.tick import simulate


def load_task(
    name: PathLike | Task,
    changes: Mapping[str, Any] | None = None,
    *,
    plant: PathLike | None = None,
) -> Task:
    """Return a built-in task by name, the task in a TOML file, or a task with changes.

    Args:
        changes: keys to set, such as `{"defects.delay": 0.5}` or `{"defects": {"delay": 0.5}}`.
        plant: your own, as `FILE.py`, `FILE.py:CLASS`, `MODEL.json` or `gym:ID`.
    """
    own_plant = {} if plant is None else plant_changes(str(plant))
    changes = {**own_plant, **(changes or {})}
    if isinstance(name, Task):
        return changed(name, changes)
    task = read_task(name, changes)
    with located(name):
        return changed(task, {})


def task_to_run(
    policy_file: PathLike, policy: Policy, name: PathLike | None, changes: Mapping[str, Any]
) -> Task:
    """Return the task whose plant a policy is to drive: its own, or a named one that fits it.

    If that names no plant, or `--plant fitted` was given, it gets the policy's fitted plant.
    """
    task = policy.task if name is None else load_task(name)
    with located(policy_file):
        asked = changes.get("plant.kind")
        has_none = task.plant is None and asked is None and "plant" not in changes
        if asked == "fitted" or (has_none and policy.fitted_plant is not None):
            task = on_fitted_plant(task, policy.fitted_plant)
        if policy.task.reference and not task.reference:
            check_policy_fits(policy.task, task)
            inherited = task_tables(policy.task)["reference"]
            task = changed(task, {"reference": inherited, "basis": None})
        task = changed(task, changes)
        check_policy_fits(policy.task, task)
        plant_of(task)
    return task


def changed(task: Task, changes: Mapping[str, Any]) -> Task:
    """Return a task with some keys set, fully checked."""
    if changes:
        task = task_from_tables(merged(task_tables(task), changes), trusted=True)
    if task.plant is not None and task.plant.get("kind") == "model":
        task = _on_model_file(task, task.plant)
    if task.basis is not None:
        feature_program(task, basis_of(task))
    if task.plant is not None and isinstance(model := plant_of(task), Model):
        simulate(for_collecting(task), model, Clock.from_inputs(), inputs(len(task.action.names)))
    return task


class _ModelFile(Settings, frozen=True):
    kind: str
    file: str


def _on_model_file(task: Task, table: Mapping[str, Any]) -> Task:
    """Return the task with the model in a file as its plant. The task's defects are added to it."""
    from rigloop_trainer.identification import load_model

    path = validate(table, _ModelFile, "plant").file
    identified = load_model(path)
    with located(path):
        return on_fitted_plant(replace(task, plant=None), table_of(identified.for_task(task).model))
