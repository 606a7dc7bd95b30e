"""A Gymnasium environment as a plant."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.schema import Command, Task
from rigloop_simulator.plant import Adapter, Plant, columns_named


class Gym(Adapter, frozen=True):
    """The environment registered as `id`, made with `options` as keyword arguments.

    Its columns are the observation's numbers, by `columns` or by position, then `reward` and
    `terminated`. A task that reads as many columns as there are numbers takes them in order.
    """

    id: str
    columns: list[str] | None = None
    options: dict[str, Any] = {}  # noqa: RUF012

    def open(self, task: Task) -> Plant:
        try:
            import gymnasium
        except ImportError:
            raise InputError('this plant needs Gymnasium: pip install "rigloop[gym]".') from None
        if ":" in self.id:
            raise InputError(
                f'plant.id is "{self.id}", which would import a module. Register the environment '
                "in your own program, and give its id alone."
            )
        try:
            # The task's own max_steps is the time limit.
            environment = gymnasium.make(self.id, max_episode_steps=-1, **self.options)
        except (gymnasium.error.Error, TypeError) as error:
            cause = str(error).partition(" was raised from")[0].rstrip(".")
            raise InputError(
                f"Gymnasium says: {cause}. Check plant.id and plant.options."
            ) from None
        return Environment(environment, task, self.columns)


class Environment(Plant):
    def __init__(self, environment: Any, task: Task, names: Sequence[str] | None) -> None:
        self._environment = environment
        if environment.observation_space.shape is None:
            raise InputError("the environment's observation is not an array. Choose another.")
        size = int(np.prod(environment.observation_space.shape))
        if names is not None and len(names) != size:
            raise InputError(
                f"plant.columns has {len(names)} names, and the environment observes {size} "
                "numbers. Give one name for each."
            )
        numbered = [f"observation_{place}" for place in range(1, size + 1)]
        read = [name for name in columns_named(task) if name not in ("reward", "terminated")]
        in_order = len(read) == size and not set(read) & set(numbered)
        self.columns = [*(names or (read if in_order else numbered)), "reward", "terminated"]
        self._action_for = _translation(environment.action_space, task)

    def reset(self, seed: int) -> Sequence[float]:
        observation, _ = self._environment.reset(seed=seed)
        return [*np.ravel(observation).tolist(), 0.0, 0.0]

    def step(self, command: Command) -> Sequence[float]:
        action = self._action_for(command)
        observation, reward, terminated, truncated, _ = self._environment.step(action)
        self.finished = bool(terminated or truncated)
        return [*np.ravel(observation).tolist(), float(reward), float(terminated)]

    def close(self) -> None:
        self._environment.close()


def _translation(space: Any, task: Task) -> Callable[[Command], Any]:
    """Return the function from a command to the environment's action."""
    from gymnasium.spaces import Box, Discrete

    ends = np.array(task.action.ranges).T
    if isinstance(space, Box) and np.prod(space.shape) == ends.shape[1]:
        _check_bounds(space, ends if task.action.values is None else task.action.commands)
        _check_bounds(space, [task.action.safe_command])
        return lambda command: np.array(command, space.dtype).reshape(space.shape)
    if isinstance(space, Discrete) and ends.shape[1] == 1 and task.action.values is not None:
        values = [value for (value,) in task.action.commands]
        actions = range(int(space.start), int(space.start + space.n))
        if all(value in actions for value in values):
            return lambda command: int(min(values, key=lambda value: abs(value - command[0])))
        if len(values) == len(actions):
            return lambda command: min(
                actions, key=lambda action: abs(values[action - actions[0]] - command[0])
            )
    raise InputError(
        f"the environment takes actions from {space}, which [action] does not fit. For a "
        "Discrete space, give values: its actions, or one for each in order. For a Box, give one "
        "part for each of its numbers."
    )


def _check_bounds(box: Any, commands: Any) -> None:
    """Refuse a command that the environment would clip or round, for the log would not show it."""
    for command in np.array(commands, float):
        held = np.clip(command, box.low.ravel(), box.high.ravel()).astype(box.dtype)
        if not np.allclose(held, command, rtol=1e-6, atol=0):
            raise InputError(
                f"the environment takes actions from {box}, so the command {command.tolist()} "
                f"would act as {held.tolist()}. Keep the task's commands inside that."
            )


KIND = Gym
