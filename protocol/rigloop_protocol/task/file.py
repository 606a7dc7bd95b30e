"""Read a task from a file, or from the tables stored inside a policy, a log or a message."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from rigloop_protocol.common.errors import InputError, choices
from rigloop_protocol.common.files import PathLike
from rigloop_protocol.common.validation import located, read_toml
from rigloop_protocol.task.bounds import Quantity, validated_task
from rigloop_protocol.task.consistency import check_task
from rigloop_protocol.task.schema import TASK_FORMAT, Task

_BUILTIN = Path(__file__).with_name("builtin")


def builtin_tasks() -> list[str]:
    return sorted(path.stem for path in _BUILTIN.glob("*.toml"))


def task_path(name: PathLike) -> Path:
    """Return the file that a built-in name or a path stands for."""
    path = Path(name)
    if str(name).lower() in builtin_tasks() and not path.is_file():
        return _BUILTIN / f"{str(name).lower()}.toml"
    if not path.suffix and not os.path.exists(path):  # noqa: PTH110 - the name may be too long
        listing = choices(str(name), builtin_tasks(), "The built-in tasks are")
        raise InputError(f'"{name}" is neither a file nor a built-in task. {listing}')
    return path


def read_task(name: PathLike, changes: Mapping[str, Any]) -> Task:
    """Return a built-in task or a file's. It need be whole only once `changes` are made."""
    path = task_path(name)
    tables = {"name": path.stem} | _without_code(read_toml(path, "task file"))
    with located(name):
        return task_from_tables(merged(tables, changes), trusted=True)


def task_from_tables(tables: dict[str, Any], *, trusted: bool = False) -> Task:
    """Return the task that parsed TOML or JSON describes, checked.

    Args:
        trusted: keep `plant.file`, which names code to run. Only the user may give that, so it is
            dropped from whatever a task file, a policy, a log or a message says.
    """
    tables = tables if trusted else _without_mock(_without_code(tables))
    episode = tables.get("episode")
    if isinstance(episode, dict) and isinstance(reward := episode.get("reward"), int | float):
        tables = tables | {"episode": episode | {"reward": str(reward)}}  # A number is one too.
    if isinstance(version := tables.get("format"), int) and version > TASK_FORMAT:
        raise InputError(
            f"the task has format {version}, and this rigloop reads up to {TASK_FORMAT}. "
            "Upgrade rigloop."
        )
    task = validated_task(tables)
    try:
        msgspec.msgpack.encode(task, enc_hook=str)
    except UnicodeEncodeError as error:  # as from a file's name, or an argument, in Latin-1
        raise InputError(f"{error.object!a} is not UTF-8 text. Write it again.") from None
    check_task(task)
    return msgspec.structs.replace(task, format=TASK_FORMAT)  # Format 2 only adds keys.


def task_tables(task: Task) -> dict[str, Any]:
    """Return plain tables that `task_from_tables` turns back into the same task."""
    tables = {key: value for key, value in _plain(task).items() if value != {}}
    return {"format": TASK_FORMAT, **tables}


def _plain(value: object) -> Any:
    """Return a copy that is made of what TOML has, from NumPy's numbers and paths too."""

    def convert(item: object) -> object:
        if isinstance(item, Quantity):
            return item.text
        if isinstance(item, os.PathLike):
            return os.fspath(item)
        if isinstance(item, Mapping | range):
            return dict(item) if isinstance(item, Mapping) else list(item)
        if hasattr(item, "tolist"):
            plain = item.tolist()
            return float(plain) if hasattr(plain, "tolist") else plain  # A long double stays one.
        raise InputError(
            f"a task cannot hold a {type(item).__name__}. Give numbers, text, lists and dicts."
        )

    try:
        return msgspec.to_builtins(value, enc_hook=convert)
    except RecursionError:
        raise InputError("a table holds itself, or is nested too deeply. Flatten it.") from None


def merged(table: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Merge table into table, except that one of another `kind` starts afresh. None removes."""
    result = dict(table)
    for path, value in _plain(changes).items():
        key, _, rest = str(path).partition(".")
        value = {rest: value} if rest else value
        if isinstance(value, Mapping):
            old = result.get(key)
            old = old if isinstance(old, dict) else {}
            value = merged(old if value.get("kind") in (None, old.get("kind")) else {}, value)
        result[key] = value
    return {key: value for key, value in result.items() if value is not None}


def for_collecting(task: Task) -> Task:
    """Return the task with the starts and the episode length of its `[collect]` table."""
    steps = task.collect.max_steps or task.episode.max_steps
    return msgspec.structs.replace(
        task,
        start=task.start | (task.collect.start or {}),
        episode=msgspec.structs.replace(task.episode, max_steps=steps),
    )


def _without_code(tables: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(plant := tables.get("plant"), dict):
        return tables
    return tables | {"plant": {key: item for key, item in plant.items() if key != "file"}}


def _without_mock(tables: dict[str, Any]) -> dict[str, Any]:
    """Forget that a class was no hardware. That was said of a file, and the next may be real."""
    plant = tables.get("plant")
    if isinstance(plant, dict) and plant.get("kind") == "python" and not plant.get("hardware"):
        return tables | {"plant": merged(plant, {"hardware": None})}
    return tables
