"""A policy's controller in the user's own Python loop."""

import math
import struct
import threading
from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from rigloop_controller.decision import signals_needed, standalone
from rigloop_controller.law import Control
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.program.compiler import compile_program, needed_by
from rigloop_protocol.program.graph import Memory
from rigloop_protocol.program.runner import Runner
from rigloop_protocol.task.references import check_given, checked_references
from rigloop_protocol.task.schema import Command, Task

_IN_ORDER = (list, tuple, np.ndarray)


class Actor:
    """The compiled controller, with its memory of one episode."""

    def __init__(self, task: Task, control: Control) -> None:
        first, reading, decision, reference = standalone(task, control)
        self._task, self._names = task, signals_needed(task)
        self._run = Runner(compile_program([first, *reading, *reference], decision.command))
        self._asked: dict[str, float] = {}
        self._remembers = any(isinstance(value, Memory) for value in needed_by(decision.command))
        self._lock = threading.Lock()  # The program has one set of registers.
        self._owner: int | None = None

    def reset(self) -> None:
        with self._lock:
            self._owner = None

    def act(self, reading: Any, reference: Any = None) -> float | Command:
        asked = self._references(reference) if self._task.reference or reference is not None else {}
        numbers = reading if type(reading) in _IN_ORDER else self._by_name(reading)
        thread = threading.get_ident()
        with self._lock:
            if self._owner != thread and self._owner is not None and self._remembers:
                raise InputError(
                    "another thread is in the middle of an episode with this policy, which "
                    "remembers past readings. Call it from one thread, or give each thread its own "
                    "copy.copy(policy)."
                )
            try:
                command = self._run(self._owner is None, *numbers, *asked.values())
            except (struct.error, TypeError):
                raise self._misshapen(reading) from None
            self._owner, self._asked = thread, asked
        return command if len(command) > 1 else command[0]

    def _references(self, given: Any) -> dict[str, float]:
        """Return every reference, with those given in place of the last. One never set is NaN."""
        task, names = self._task, list(self._task.reference)
        if given is None:
            given = {}
        elif not hasattr(given, "keys"):
            values = np.ravel(np.asarray(given, object)).tolist()
            if len(values) != len(names):
                raise InputError(
                    f"the task's references are: {', '.join(names) or 'none'}. Give a value for "
                    f"each, in that order or by name, and not {given!r:.200}."
                )
            given = dict(zip(names, values, strict=True))
        known = self._asked | checked_references(task, dict(given))
        if not self._asked:
            check_given(task, known, "Pass it, as in policy.act(reading, reference)")
        return {name: known.get(name, math.nan) for name in names}

    def _by_name(self, reading: Any) -> Any:
        """Return the numbers of a mapping, a series or a one-row data frame, in the right order."""
        labels = getattr(reading, "columns", None)
        labels = reading.keys() if labels is None and hasattr(reading, "keys") else labels
        if labels is None and isinstance(reading, Set | bytes):
            raise self._misshapen(reading)
        if labels is None:
            return reading
        labels, numbers = list(labels), []
        if labels == list(range(len(labels))) and not isinstance(reading, Mapping):
            return np.ravel(reading)  # They were never named.
        for name in self._names:
            known = [key for key in (name, self._task.measured[name].column) if key in labels]
            if not known or np.size(cell := np.asarray(reading[known[0]])) != 1:
                raise self._misshapen(reading)
            numbers.append(cell.item())
        return numbers

    def _misshapen(self, reading: Any) -> InputError:
        extra = self._names[self._task.reading_size :]
        return InputError(
            f"a reading is {len(self._names)} numbers ({', '.join(self._names)}), in that order or "
            f"by name, not {reading!r:.200}."
            + bool(extra)
            * f" episode.fails_when needs {', '.join(extra)}, from [extra], too."
        )
