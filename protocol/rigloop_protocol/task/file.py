"""Read a task from a file, or from the tables stored inside a policy, a log or a message."""

from pathlib import Path
from typing import Any

import msgspec

from rigloop_protocol.errors import InputError, choices
from rigloop_protocol.files import PathLike
from rigloop_protocol.task.consistency import check_task
from rigloop_protocol.task.schema import TASK_FORMAT, Signal, Task
from rigloop_protocol.validation import located, read_toml, validate

_BUILTIN = Path(__file__).with_name("builtin")


def builtin_tasks() -> list[str]:
    return sorted(path.stem for path in _BUILTIN.glob("*.toml"))


def task_path(name: PathLike) -> Path:
    """Return the file that a built-in name or a path stands for."""
    path = Path(name)
    if str(name).lower() in builtin_tasks() and not path.is_file():
        return _BUILTIN / f"{str(name).lower()}.toml"
    if not path.suffix and not path.exists():
        listing = choices(str(name), builtin_tasks(), "The built-in tasks are")
        raise InputError(f'"{name}" is neither a file nor a built-in task. {listing}')
    return path


def read_task(name: PathLike) -> Task:
    """Return a built-in task by name, or the task in a file."""
    path = task_path(name)
    tables = read_toml(path, "task file")
    with located(path):
        return task_from_tables({"name": path.stem} | tables)


def task_from_tables(tables: dict[str, Any], *, trusted: bool = False) -> Task:
    """Return the task that parsed TOML or JSON describes, checked.

    Args:
        trusted: keep `plant.file`, which names code to run. Only the user may give that, so it is
            dropped from whatever a task file, a policy, a log or a message says.
    """
    if not trusted and isinstance(plant := tables.get("plant"), dict):
        tables = tables | {"plant": {key: item for key, item in plant.items() if key != "file"}}
    if isinstance(version := tables.get("format"), int) and version > TASK_FORMAT:
        raise InputError(
            f"the task has format {version}, and this rigloop reads up to {TASK_FORMAT}. "
            "Upgrade rigloop."
        )
    # One by one first, because the library's errors leave out the keys of a table.
    for table in ("state", "extra"):
        for name, signal in validate(tables.get(table, {}), dict[str, Any], table).items():
            validate(signal, Signal, f"{table}.{name}")
    task = validate(tables, Task)
    check_task(task)
    return task


def task_tables(task: Task) -> dict[str, Any]:
    """Return plain tables that `task_from_tables` turns back into the same task."""
    return {"format": TASK_FORMAT, **msgspec.to_builtins(task)}


def for_collecting(task: Task) -> Task:
    """Return the task with the starts and the episode length of its `[collect]` table."""
    steps = task.collect.max_steps or task.episode.max_steps
    return msgspec.structs.replace(
        task,
        start=task.start | (task.collect.start or {}),
        episode=msgspec.structs.replace(task.episode, max_steps=steps),
    )
