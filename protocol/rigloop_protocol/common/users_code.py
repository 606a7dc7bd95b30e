"""Running a Python file that the user has named: a plant, or a controller."""

import importlib.util
import sys
import traceback
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

from rigloop_protocol.common.errors import InputError, RunError
from rigloop_protocol.common.files import check_readable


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
