"""Before a rig is driven, refuse a limit that would never stop it."""

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.expressions import SMALL_LEVEL, levels_in
from rigloop_protocol.task.schema import Task
from rigloop_protocol.task.units import conversion

_TEMPTING = ("mm", "cm", "in", "deg", "°", "degree", "degrees")


def check_limits(task: Task) -> None:
    """Refuse over six metres, or a turn, on a signal that is read in millimetres or degrees."""
    levels = [
        ("episode.fails_when", name, level, f"write 1 * {level:g}")
        for name, level in levels_in(task.episode.fails_when or "0")
    ]
    levels += [
        ("[start]", name, max(map(abs, span)), "leave that signal out")
        for name, span in task.start.items()
        if isinstance(span, list)
    ]
    for place, name, level, otherwise in levels:
        signal = task.measured.get(name)
        if signal is not None and signal.unit.lower() in _TEMPTING and level > SMALL_LEVEL:
            raise InputError(
                f'{place} lets "{name}" reach {level:g}, which is in metres or radians there. If '
                f"you mean {signal.unit}, write {level * conversion(signal)[0]:.4g}. If not, "
                f"{otherwise}."
            )
