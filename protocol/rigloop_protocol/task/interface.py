"""Whether two tasks describe the same machine."""

import math

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.schema import Action, Signal, Task
from rigloop_protocol.task.spaces import Discrete
from rigloop_protocol.task.units import conversion, other_temperature


def check_policy_fits(policy: Task, plant: Task) -> None:
    """Refuse a plant whose signals, units, commands or period differ from a policy's.

    References must agree too, unless the plant's task has none and so takes the policy's.
    """
    if difference := _difference(policy, plant):
        raise InputError(
            f'the policy for "{policy.name}" does not fit the plant of "{plant.name}": '
            f"{difference}. Undo that change, or use a policy that was trained for this plant."
        )


def same_unit(one: Signal, other: Signal) -> bool:
    alike = all(map(math.isclose, conversion(one), conversion(other)))
    return alike and not other_temperature(one.unit, other.unit)


def _takes(plant: Action, policy: Action) -> bool:
    if isinstance(plant.space, Discrete) and isinstance(policy.space, Discrete):
        return set(plant.commands) == set(policy.commands)
    return plant.space == policy.space


def _spelled(action: Action) -> str:
    return f"the range {action.range}" if action.values is None else str(action.values)


def _references(task: Task) -> str:
    kinds = (
        f"{name} for {each.tracks}" if each.tracks else name + f" in {each.unit}" * bool(each.unit)
        for name, each in task.reference.items()
    )
    return f"the references ({', '.join(kinds)})" if task.reference else "no reference"


def _difference(policy: Task, plant: Task) -> str | None:
    ours, theirs = (list(task.measured)[: task.reading_size] for task in (policy, plant))
    if ours != theirs:
        return f"it reads ({', '.join(ours)}), and the plant gives ({', '.join(theirs)})"
    for name in ours:
        if not same_unit(policy.state[name], plant.state[name]):
            return f'the two give "{name}" in different units'
    if plant.reference and _references(policy) != _references(plant):
        return f"it follows {_references(policy)}, and the plant gives {_references(plant)}"
    if not math.isclose(policy.period, plant.period):
        return f"its period is {policy.period} s, and the plant's is {plant.period} s"
    if policy.action.names != plant.action.names or policy.action.units != plant.action.units:
        return "the commands have different names or units"
    if not _takes(plant.action, policy.action):
        return (
            f"it commands {_spelled(policy.action)}, and the plant takes {_spelled(plant.action)}"
        )
    if policy.action.safe_command != plant.action.safe_command:
        return f"its safe command is {policy.action.safe}, and the plant's is {plant.action.safe}"
    return None
