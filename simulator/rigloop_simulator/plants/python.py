"""A plant that the user writes as a Python class."""

import importlib.util
import sys
from pathlib import Path
from typing import Any

import msgspec

from rigloop_protocol.errors import InputError, choices
from rigloop_protocol.files import check_readable
from rigloop_protocol.task.schema import Task
from rigloop_simulator.plant import Adapter, Plant


class UsersClass(Adapter, frozen=True):
    """A subclass of `rigloop.Plant` in `file`, called with `options` as keyword arguments."""

    file: str
    name: str = msgspec.field(name="class")
    options: dict[str, Any] = {}  # noqa: RUF012

    def open(self, task: Task) -> Plant:
        path = Path(self.file)
        check_readable(path, "Python file")
        spec = importlib.util.spec_from_file_location(f"users_plant_{path.stem}", path)
        if path.suffix != ".py" or spec is None or spec.loader is None:
            raise InputError(f"plant.file is {path}, which is not Python. Name a .py file.")
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        found = {
            name: item
            for name, item in vars(module).items()
            if isinstance(item, type) and issubclass(item, Plant) and item is not Plant
        }
        if self.name not in found:
            raise InputError(
                f'{path} has no subclass of rigloop.Plant called "{self.name}". '
                + choices(self.name, found)
            )
        try:
            return found[self.name](**self.options)
        except TypeError as error:
            raise InputError(f"{path}: {error}. Check the class and plant.options.") from None


KIND = UsersClass
