"""Find a plant, a basis, a method or a node by name: each is one module of its package."""

import importlib
import pkgutil
from functools import cache
from types import ModuleType

from rigloop_protocol.common.errors import InputError, choices


@cache
def names_in(package: str) -> tuple[str, ...]:
    """Return the names that users may write: `mountain-car` for `mountain_car.py`."""
    modules = pkgutil.iter_modules(importlib.import_module(package).__path__)
    return tuple(m.name.replace("_", "-") for m in modules if not m.name.startswith("_"))


def module_named(name: object, package: str, what: str) -> ModuleType:
    """Import the module of `package` that `name` stands for."""
    spelled = str(name).lower().replace("_", "-")
    if spelled not in names_in(package):
        raise InputError(f'there is no {what} "{name}". {choices(spelled, names_in(package))}')
    return importlib.import_module(f"{package}.{spelled.replace('-', '_')}")
