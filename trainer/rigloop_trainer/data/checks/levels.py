"""Whether a limit or a target was written in the table's units, where SI units are meant."""

import numpy as np

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.consistency import origin_of
from rigloop_protocol.task.expressions import SMALL_LEVEL, levels_in
from rigloop_protocol.task.schema import Task
from rigloop_protocol.task.units import conversion
from rigloop_trainer.data.transitions import Transitions

KEYS = ("fails_when", "succeeds_when", "holds_when", "reward", "potential")
FAR = 5  # times the largest reading
LARGE_UNIT = 100  # such as bar or kPa


def check_levels(task: Task, data: Transitions) -> None:
    """Refuse a number that is far from a signal in SI units, and near it in the signal's own."""
    for key in KEYS:
        for name, level in levels_in(getattr(task.episode, key) or "0"):
            source = task.measured.get(origin_of(task, name)[0])
            if source is None or name not in task.state:
                continue
            scale = abs(conversion(source)[0])
            if scale < LARGE_UNIT and (scale > 1 / FAR or level <= SMALL_LEVEL):
                continue
            largest = float(np.abs(data.spans()[list(task.state).index(name)]).max())
            # A target or a tolerance may be small beside the readings, but a limit may not.
            least = 0 if scale < 1 and key != "fails_when" else largest / FAR
            if least < level * scale < FAR * largest and (scale > 1 or level > FAR * largest):
                raise InputError(
                    f'episode.{key} sets "{name}" against {level:g}, but expressions see SI units '
                    f"and radians, in which the log reaches {largest:.3g}. If that number is in "
                    f"the log's unit, write {level * scale:.4g}. If it is meant, write "
                    f"1 * {level:g}."
                )
