"""A task and its plant as a Gymnasium environment.

Importing this module registers each built-in task, as in `rigloop/pendulum-v0`.
"""

from typing import Any

import gymnasium
import numpy as np

from rigloop.tasks import load_task
from rigloop_protocol.common.arrays import Vector
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.files import PathLike
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.graph import inputs
from rigloop_protocol.program.runner import Runner
from rigloop_protocol.task.file import builtin_tasks
from rigloop_protocol.task.observation import LiveHistory, observe, state_of
from rigloop_protocol.task.outcome import Ending, allowed_actions
from rigloop_protocol.task.references import references_in_si
from rigloop_protocol.task.schema import Task
from rigloop_protocol.task.spaces import Box
from rigloop_simulator.plant import plant_of
from rigloop_simulator.stepper import Step, Stepper

_FAR = 1e30  # States have no bounds, but Gymnasium asks for finite ones.


class Environment(gymnasium.Env[Vector, Any]):
    """Observations are observed states in SI units, then the references, drawn for each episode.

    Actions are indices into the task's `values`; or commands, clipped to its `range`.

    `info` has `reading` and `reference`, for `policy.act`, and `action_mask`: 1 for each allowed
    action.
    """

    def __init__(self, task: Task | PathLike, render_mode: str | None = None) -> None:
        if render_mode is not None:  # Callers of `gymnasium.make` take a TypeError for "cannot".
            raise TypeError("this environment draws nothing, so its render_mode must be None")
        self.task = task = task if isinstance(task, Task) else load_task(task)
        if plant_of(task).hardware:
            raise InputError(f'the plant of "{task.name}" is hardware. Use `rigloop learn`.')
        self.observation_space = gymnasium.spaces.Box(
            -_FAR, _FAR, (len(task.observed),), np.float64
        )
        if isinstance(space := task.action.space, Box):
            low, high = np.transpose(space.bounds)
            self.action_space = gymnasium.spaces.Box(low, high, dtype=np.float64)
        else:
            self.action_space = gymnasium.spaces.Discrete(len(space.commands))
        (first,), command, row = map(inputs, (1, len(task.action.names), len(task.measured)))
        signals = observe(task, LiveHistory(task, first, row, command))
        reference = inputs(len(task.reference))
        state = state_of(task, signals | references_in_si(task, reference))
        outputs = [*state, *allowed_actions(task, state)]
        self._observe = Runner(compile_program([first, *command, *row, *reference], outputs))
        self._stepper: Stepper | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Vector, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None or self._stepper is None:
            self.close()
            drawn = int(self.np_random.integers(2**53))
            self._stepper = Stepper(self.task, drawn if seed is None else seed % 2**53)
        while (step := self._stepper.reset()) is None:
            pass
        return self._seen(self._stepper, step)

    def step(self, action: Any) -> tuple[Vector, float, bool, bool, dict[str, Any]]:
        if self._stepper is None:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        self._stepper.accept(self._command_of(action))
        step = self._stepper.step()
        state, info = self._seen(self._stepper, step)
        terminated = step.ending in (Ending.FAILED, Ending.SUCCEEDED)
        return state, step.reward, terminated, step.ending == Ending.TRUNCATED, info

    def close(self) -> None:
        if self._stepper is not None:
            self._stepper.close()
        self._stepper = None

    def _command_of(self, action: Any) -> list[float]:
        space, parts = self.task.action.space, np.ravel(action)
        if isinstance(space, Box) and len(parts) == len(space.bounds) and parts.dtype.kind in "fiu":
            return list(np.clip(parts, *np.transpose(space.bounds)))
        if not isinstance(space, Box) and action in range(len(space.commands)):
            return list(space.commands[int(action)])
        raise InputError(f"the action {action} is not in {self.action_space}.")

    def _seen(self, stepper: Stepper, step: Step) -> tuple[Vector, dict[str, Any]]:
        outputs = self._observe(not stepper.tick, *stepper.command, *step.row, *step.reference)
        size = len(self.task.observed)
        reading, mask = step.row[: self.task.reading_size], np.array(outputs[size:], np.int8)
        info = {"reading": reading, "reference": step.reference, "action_mask": mask}
        return np.array(outputs[:size]), info


for _name in builtin_tasks():
    gymnasium.register(f"rigloop/{_name}-v0", f"{__name__}:Environment", kwargs={"task": _name})
