"""For a law that cannot be linearised: the gain and the delay at which it fails in a model."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from rigloop_controller.exploration import GREEDY
from rigloop_controller.law import Law
from rigloop_protocol.task.schema import MAX_HISTORY, Task
from rigloop_trainer.evaluation.episodes import run_episodes

EPISODES, MAX_STEPS = 48, 3000
KEPT = 0.8  # of its own success rate: with less, a law has failed
FACTORS = np.geomspace(1, 16, 58)[1:].tolist()  # in steps of 5%


class Breaking(msgspec.Struct, frozen=True):
    """The least changes under which a law fails. Each is infinite if none that was tried did that.

    Attributes:
        gain_up, gain_down: factors by which the command is multiplied, and divided.
    """

    success_rate: float
    gain_up: float
    gain_down: float
    delay_s: float


def breaking_points(task: Task, law: Law) -> Breaking:
    """Find each by bisection, on the same episodes. The task is on its fitted plant."""
    steps = min(
        task.episode.max_steps, MAX_STEPS if task.episode.succeeds_when is None else math.inf
    )
    task, defects = replace(task, episode=replace(task.episode, max_steps=int(steps))), task.defects

    def success(**changes: Any) -> float:
        changed = replace(task, defects=replace(defects, **changes))
        return float(run_episodes(changed, law.control, GREEDY, EPISODES, 0).succeeded(task).mean())

    usual = success()

    def first(values: Sequence[float], key: str, settings: Any) -> float:
        place = bisect_left(settings, True, key=lambda each: success(**{key: each}) < KEPT * usual)
        return [*values, math.inf][place] if usual else math.nan

    def gains(power: int) -> list[Any]:
        return [np.multiply(defects.gain, factor**power).tolist() for factor in FACTORS]

    ticks = np.arange(0.25, MAX_HISTORY - defects.delay, 0.25)
    return Breaking(
        usual,
        first(FACTORS, "gain", gains(1)),
        first(FACTORS, "gain", gains(-1)),
        first((ticks * task.period).tolist(), "delay", (defects.delay + ticks).tolist()),
    )
