"""Paths to numbers in ROS 2 messages: `data[2]`, `position[pole]`, `poses[0].position.x`.

Nothing here imports rclpy. `parse_path` and `FieldPath.read` take any object with attributes.
"""

import importlib
import re
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from rigloop_protocol.common.errors import InputError, choices
from rigloop_protocol.common.validation import Settings

Item: TypeAlias = int | str | None
"""An index into an array, or the name of a joint; None for a field that is no array."""
Selectors: TypeAlias = tuple[tuple[str, Item], ...]

_SELECTOR = r"(\w+)(?:\[([^\]]+)\])?"
_TYPE = re.compile(r"(sequence<)?([\w/]+)[^\[]*(\[)?.*")
_NUMERIC = re.compile(r"float|double|u?int\d+|boolean|octet")
_JOINT_LISTS = ("name", "joint_names")


class Field(Settings, frozen=True):
    """Where one signal, or one part of the command, is."""

    topic: str
    field: str = "data"


class FieldPath(NamedTuple):
    selectors: Selectors

    def read(self, message: Any) -> float | None:
        """Return the number, or None if this message does not have that item."""
        value = message
        joints: list[str] = []
        for name, item in self.selectors:
            if listed := _joint_list(value):
                joints = getattr(value, listed)
            value = getattr(value, name)
            if item is not None:
                try:
                    value = value[item if isinstance(item, int) else joints.index(item)]
                except (IndexError, ValueError):
                    return None
        return float(value[0] if isinstance(value, bytes) else value)


def parse_path(text: str) -> FieldPath:
    if not re.fullmatch(rf"{_SELECTOR}(\.{_SELECTOR})*", text.strip()):
        raise InputError(
            f'"{text}" is not a field. Write it like data, data[2], position[pole] or '
            "poses[0].position.x."
        )
    found = re.findall(_SELECTOR, text)
    return FieldPath(tuple((name, int(i) if i.isdecimal() else i or None) for name, i in found))


def checked_path(text: str, message: Any) -> FieldPath:
    """Return the path that `text` spells, which must lead to a number in rclpy's `message`."""
    path, has_joints = parse_path(text), False
    for depth, (name, item) in enumerate(path.selectors, start=1):
        types: dict[str, str] = getattr(message, "get_fields_and_field_types", dict)()
        owner = type(message).__name__
        if name not in types:
            listing = choices(name, types, "Its fields are")
            raise InputError(f'{owner} has no field "{name}". {listing}')
        element, is_array = _element_type(types[name])
        fits = _NUMERIC.fullmatch(element) if depth == len(path.selectors) else "/" in element
        if not fits or is_array != (item is not None):
            raise InputError(
                f'"{text}" is not one number, for {name} is {types[name]}. '
                "Name a numeric field, with an index or a joint in [ ] after each array."
            )
        has_joints |= bool(_joint_list(message))
        if isinstance(item, str) and not has_joints:
            raise InputError(f'{owner} has no joint names. Give an index for "{item}".')
        message = message_class(element)() if "/" in element else None
    return path


def message_class(name: str) -> Any:
    """Return the class of `package/Name` or `package/msg/Name`."""
    package, *_, kind = name.split("/")
    try:
        return getattr(importlib.import_module(f"{package}.msg"), kind)
    except (ImportError, AttributeError):
        raise InputError(
            f"Python cannot import the message {name}. Source the workspace that defines it."
        ) from None


def filled(kind: Any, numbers: Mapping[FieldPath, float]) -> Any:
    """Return a message with these numbers. An array is filled whole, not padded with guesses."""
    items = (item for path in numbers for _, item in path.selectors)
    joints = list(dict.fromkeys(item for item in items if isinstance(item, str)))
    return _message(kind, {path.selectors: number for path, number in numbers.items()}, joints)


def _message(kind: Any, numbers: Mapping[Selectors, float], joints: list[str]) -> Any:
    message = kind()
    if joints and (listed := _joint_list(message)):
        setattr(message, listed, joints)
    fields: dict[str, dict[int, dict[Selectors, float]]] = {}
    for selectors, number in numbers.items():
        name, item = selectors[0]
        index = joints.index(item) if isinstance(item, str) else item or 0
        fields.setdefault(name, {}).setdefault(index, {})[selectors[1:]] = number
    by_joint = {selectors[0][0] for selectors in numbers if isinstance(selectors[0][1], str)}
    for name, items in fields.items():
        element, is_array = _element_type(kind.get_fields_and_field_types()[name])
        length = len(joints) if name in by_joint else len(getattr(message, name)) if is_array else 1
        if sorted(items) != list(range(max(len(items), length))):
            raise InputError(
                f"the command leaves gaps in {name}, and other actuators would get a value "
                "that nobody chose. Give the command a part for each item."
            )
        values = [_value(element, items[index], joints) for index in sorted(items)]
        setattr(message, name, values if is_array else values[0])
    return message


def _value(element: str, numbers: Mapping[Selectors, float], joints: list[str]) -> Any:
    if "/" in element:
        return _message(message_class(element), numbers, joints)
    number = numbers[()]
    if element == "octet":
        return round(number).to_bytes(1, "little")
    if element == "boolean":
        return bool(number)
    return round(number) if "int" in element else float(number)


def _element_type(declared: str) -> tuple[str, bool]:
    """Split `double`, `double[9]` or `sequence<pkg/Name, 3>` into (element type, an array?)."""
    parts = _TYPE.fullmatch(declared)
    assert parts is not None
    return parts[2], bool(parts[1] or parts[3])


def _joint_list(message: Any) -> str | None:
    """Return the field that names a message's joints, if it has one."""
    for name in _JOINT_LISTS:  # No generator: a bag asks this millions of times.
        if isinstance(getattr(message, name, None), list):
            return name
    return None
