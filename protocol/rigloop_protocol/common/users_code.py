"""Running a Python file that the user has named: a plant, or a controller."""

import importlib.util
import re
import sys
import traceback
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

from rigloop_protocol.common.errors import InputError, RunError, choices
from rigloop_protocol.common.files import check_readable


def code_in(name: object) -> re.Match[str] | None:
    """Return the file and the class that `FILE.py` or `FILE.py:CLASS` names, if it is that."""
    return re.fullmatch(r"(.+\.py)(?::(\w+))?", str(name))


def imported(path: Path, role: str) -> ModuleType:
    """Run a file, as a module that is named after its role."""
    check_readable(path, "Python file")
    spec = importlib.util.spec_from_file_location(f"users_{role}_{path.stem}", path)
    if path.suffix != ".py" or spec is None or spec.loader is None:
        raise InputError(f"{path} is not Python. Name a .py file.")
    if (folder := str(path.absolute().parent)) not in sys.path:
        sys.path.append(folder)  # For the files beside it; last, so that they shadow nothing.
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    running(path, InputError, spec.loader.exec_module, module)
    return module


def class_in(
    path: Path, module: ModuleType, name: str | None, fits: Callable[[type], bool], wanted: str
) -> Any:
    """Return the fitting class of this name, or else the only one that the file itself defines."""
    found = {
        key: item
        for key, item in vars(module).items()
        if isinstance(item, type) and fits(item)
        if item.__module__ == module.__name__ or key == name
    }
    if name in found or (name is None and len(found) == 1):
        return found[name or next(iter(found))]
    raise InputError(
        f"{path} must have {wanted}, or the one named as in {path.name}:{name or 'CLASS'}. "
        + choices(name or "", found, "It has")
    )


def running(path: Path, kind: type[Exception], function: Callable[..., Any], *given: Any) -> Any:
    """Call the user's code. If it fails, say where in their file, in an error of `kind`."""
    try:
        with redirect_stdout(sys.stderr):  # Standard output is for results.
            return function(*given)
    except (InputError, RunError):
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if Path(frame.filename) == path.absolute()]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise kind(f"{place}: {type(error).__name__}: {error}") from error
