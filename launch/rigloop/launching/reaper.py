"""End a launcher's nodes in order, once the launcher closes its pipe or dies.

It is a process of its own, so that even `kill -9` of the launcher leaves no node behind. Each line
of its input is `plant`, `other` or `gone`, and the id of a node's process group. `meant 0` says
that the user wants the run to end; the plant then gets SIGINT, and otherwise SIGTERM.
"""

import os
import signal
import sys
import time

# How long each signal is given. The plant is safe at once, and then waits for the log to close.
PLANT_SECONDS = 6.0
OTHER_STEPS = ((signal.SIGINT, 3.0), (signal.SIGTERM, 2.0))
KILL_SECONDS = 1.0


def send(group: int, number: int) -> bool:
    """Signal a process group, and return whether it still exists."""
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def end(groups: list[int], steps: tuple[tuple[int, float], ...]) -> None:
    for number, seconds in (*steps, (signal.SIGKILL, KILL_SECONDS)):
        groups = [group for group in groups if send(group, number)]
        give_up = time.monotonic() + seconds
        while groups and time.monotonic() < give_up:
            time.sleep(0.005)
            groups = [group for group in groups if send(group, 0)]


def main() -> None:
    roles = {int(group): role for role, group in map(str.split, sys.stdin)}
    first = signal.SIGINT if roles.pop(0, None) else signal.SIGTERM
    plant_steps = ((first, PLANT_SECONDS),)
    live = {group: role for group, role in roles.items() if role != "gone"}
    for group in live:
        send(group, signal.SIGCONT)  # A frozen node hears nothing else but SIGKILL.
    end([group for group, role in live.items() if role == "plant"], plant_steps)
    end([group for group, role in live.items() if role == "other"], OTHER_STEPS)


if __name__ == "__main__":
    main()
