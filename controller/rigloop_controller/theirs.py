"""A controller that the user already has: a policy, or Python code."""

import inspect
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from rigloop_controller.policy import Policy, load_policy
from rigloop_protocol.common.errors import InputError, RunError
from rigloop_protocol.common.users_code import class_in, code_in, imported, running
from rigloop_protocol.task.schema import Task


class PythonController:
    """Anything with `act(reading)`, or `act(reading, reference)`, and perhaps `reset()`."""

    def __init__(self, source: Any, path: Path) -> None:
        self._act, self._path = getattr(source, "act", source), path
        self._reset = getattr(source, "reset", lambda: None)
        if not callable(self._act) or isinstance(source, type):
            raise InputError(
                f"the controller is a {type(source).__name__}. Give a policy, a file, a function "
                "of the reading, or an object with act(reading)."
            )
        self._follows = len(inspect.signature(self._act).parameters) > 1

    def reset(self) -> None:
        running(self._path, RunError, self._reset)

    def act(self, task: Task, reading: Sequence[float], reference: Sequence[float]) -> list[float]:
        """Return its command. It is spared a bad reading, which would spoil its filters."""
        names = task.action.names
        if not all(map(math.isfinite, reading)):
            return [math.nan] * len(names)
        given = [list(reading), list(reference)][: 1 + (self._follows and bool(reference))]
        command = running(self._path, RunError, self._act, *given)
        try:
            return [float(part) for part, _ in zip(np.ravel(command), names, strict=True)]
        except (TypeError, ValueError):
            raise InputError(
                f"{self._path}: act returned {command!r:.80}. Return a number for each of: "
                f"{', '.join(names)}."
            ) from None


Theirs: TypeAlias = Policy | PythonController


def controller_from(given: Any) -> Theirs:
    """Return the controller in a policy file or a Python file, or the one that an object is."""
    if isinstance(given, Policy):
        return given
    if not isinstance(given, str | os.PathLike):
        return PythonController(given, Path("the controller"))
    if (named := code_in(given)) is None:
        return load_policy(given)
    path, name = Path(named[1]), named[2]
    module = imported(path, "controller")
    if name is None and inspect.isfunction(getattr(module, "act", None)):
        return PythonController(module, path)
    wanted = "a function act(reading), or one class with that method"
    kind = class_in(path, module, name, lambda kind: hasattr(kind, "act"), wanted)
    return PythonController(running(path, InputError, kind), path)
