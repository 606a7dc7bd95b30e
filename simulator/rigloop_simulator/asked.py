"""The references that have been asked for: by the user, or by the plant's columns or topics."""

import math
from collections.abc import Mapping, Sequence

from rigloop_protocol.common.errors import InputError, choices
from rigloop_protocol.task.references import checked_references
from rigloop_protocol.task.schema import Task
from rigloop_simulator.bridges.rig import Rig, say
from rigloop_simulator.plant import Plant


class AskedReferences:
    """`values` has each in the task's order and declared units, or NaN until it is set."""

    def __init__(self, task: Task) -> None:
        self.values = dict.fromkeys(task.reference, math.nan)
        self._task = task
        self._places: dict[str, int] = {}
        self._rig: Rig | None = None
        self._refused: set[str] = set()

    def listen_to(self, plant: Plant) -> None:
        """Find the column of each reference that has one. A rig may use its name instead."""
        self._rig, columns = plant if isinstance(plant, Rig) else None, list(plant.columns)
        for name, each in self._task.reference.items():
            if (column := each.column) is None:
                continue
            if column not in columns and name not in columns:
                listing = choices(column, columns, "Its columns are")
                raise InputError(f'reference.{name}: the plant has no column "{column}". {listing}')
            self._places[name] = columns.index(column if column in columns else name)

    def change(self, values: Mapping[str, float]) -> None:
        """Put these in force from the next reading on, or refuse them all."""
        for name in values.keys() & self._places.keys():
            raise InputError(
                f'the reference "{name}" comes from the plant\'s column '
                f'"{self._task.reference[name].column}". Change it there.'
            )
        self.values |= checked_references(self._task, values)

    def hear(self, columns: Sequence[float]) -> None:
        """Take those that came with a reading. One out of range leaves the last in force."""
        heard = [(name, columns[place]) for name, place in self._places.items()]
        while self._rig is not None and self._rig.asked:
            heard.append(self._rig.asked.popleft())
        for name, value in heard:
            try:
                self.values |= checked_references(self._task, {name: value})
            except InputError as error:
                if name not in self._refused and not math.isnan(value):
                    self._refused.add(name)
                    say(f"Refused, and not reported again: {error} The last one holds.")
