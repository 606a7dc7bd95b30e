"""What a board says of itself, checked against the task before it is given any command."""

import struct

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.schema import Command, Task
from rigloop_simulator.bridges.frames import VERSION

_COUNTS = struct.Struct("<BBBI")
_SHORTEST_TIMEOUT, _LONGEST_TIMEOUT = 1.5, 10  # periods
_ALWAYS_SHORT_ENOUGH = 0.5  # seconds


def packed(command: Command) -> bytes:
    return struct.pack(f"<{len(command)}f", *command)


def described_columns(payload: bytes, task: Task) -> tuple[str, ...]:
    """Return the names of a board's readings, if it is safe to run the task on it."""
    remedy = "`rigloop sketch` writes a sketch that fits the task."
    if len(payload) < _COUNTS.size or payload[0] != VERSION:
        raise InputError(
            "the board has another version of rigloop_link.h. Run `rigloop sketch TASK -o NEW`, "
            "copy NEW/rigloop_link.h over the one beside your sketch, and upload it again."
        )
    _, readings, parts, timeout_ms = _COUNTS.unpack_from(payload)
    wanted = task.action.safe_command
    if parts != len(wanted) or len(payload) < _COUNTS.size + 4 * parts:
        raise InputError(
            f"the board's commands have {parts} parts, and the task's have {len(wanted)}. {remedy}"
        )
    safe = struct.unpack_from(f"<{parts}f", payload, _COUNTS.size)
    if safe != struct.unpack(f"<{parts}f", packed(wanted)):
        raise InputError(
            f"the board's safe command is {', '.join(f'{part:g}' for part in safe)}, and the "
            f"task's is {task.action.safe}. Make them the same."
        )
    names = payload[_COUNTS.size + 4 * parts :].decode(errors="replace").split(",")
    columns = tuple(name.strip() for name in names)
    if not readings == len(columns) == len(set(columns)):
        raise InputError(
            f"the board sends {readings} readings and names them {', '.join(columns)}. "
            "Give each a name of its own."
        )
    if timeout_ms / 1000 < _SHORTEST_TIMEOUT * task.period:
        raise InputError(
            f"the board's timeout is {timeout_ms} ms, so it could run out between ticks of "
            f"{task.period * 1000:g} ms. Make it about three ticks."
        )
    if timeout_ms / 1000 > max(_LONGEST_TIMEOUT * task.period, _ALWAYS_SHORT_ENOUGH):
        raise InputError(
            f"the board's timeout is {timeout_ms} ms, so a pulled cable would leave the motor "
            f"driven for that long. Make it about three ticks of {task.period * 1000:g} ms."
        )
    return columns
