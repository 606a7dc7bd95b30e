"""Paths to numbers in ROS 2 messages: `data`, `data[2]`, `linear.x`, `position[pole]`."""

import re
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

from rigloop_protocol.common.errors import InputError, choices
from rigloop_protocol.common.validation import Settings

_PATH = re.compile(r"(\w+(?:\.\w+)*)(?:\[([^\]]+)\])?")
_NUMERIC = re.compile(r"(sequence<)?(float|double|u?int\d+)\b.*")


class Field(Settings, frozen=True):
    """Where one signal, or one part of the command, is."""

    topic: str
    field: str = "data"


class FieldPath(NamedTuple):
    parents: list[str]
    leaf: str
    item: int | str | None
    """A place in an array, or a joint: the place that it has in the message's `name`."""
    whole: bool
    """Whether the field holds integers."""

    def owner(self, message: Any) -> Any:
        return reduce(getattr, self.parents, message)

    def read(self, message: Any) -> float | None:
        """Return the number, or None if this message does not have that item."""
        owner = self.owner(message)
        value = getattr(owner, self.leaf)
        if self.item is None:
            return float(value)
        try:
            place = self.item if isinstance(self.item, int) else owner.name.index(self.item)
            return float(value[place])
        except (IndexError, ValueError):
            return None


def checked_path(text: str, message: Any) -> FieldPath:
    """Return the path that `text` spells, which must lead to a number in messages like this."""
    if not (match := _PATH.fullmatch(text.strip())):
        raise InputError(f'"{text}" is not a field. Write it like data, data[2] or position[pole].')
    names, item = match[1].split("."), match[2]
    inner = message
    for name in names:
        owner = inner
        kinds: dict[str, str] = getattr(owner, "get_fields_and_field_types", dict)()
        if name not in kinds:
            listing = choices(name, kinds, "Its fields are")
            raise InputError(f'{type(owner).__name__} has no field "{name}". {listing}')
        inner = getattr(owner, name)
    kind = kinds[names[-1]]
    if not _NUMERIC.fullmatch(kind) or (item is None) != isinstance(inner, int | float):
        raise InputError(
            f'"{text}" is not one number, for {match[1]} is {kind}. '
            "Name a numeric field, with an index or a joint in [ ] if it is an array."
        )
    if item is not None and not item.isdecimal() and "name" not in kinds:
        raise InputError(f'{type(owner).__name__} has no joint names. Give an index for "{item}".')
    place = int(item) if item is not None and item.isdecimal() else item
    return FieldPath(names[:-1], names[-1], place, whole="int" in kind)


def fill(message: Any, paths: Sequence[FieldPath], numbers: Sequence[float]) -> None:
    """Put numbers in an empty message. An array must be filled whole, not padded with guesses."""
    joints = list(dict.fromkeys(path.item for path in paths if isinstance(path.item, str)))
    arrays: dict[tuple[str, ...], tuple[FieldPath, dict[int, float]]] = {}
    for path, number in zip(paths, numbers, strict=True):
        value = round(number) if path.whole else float(number)
        if path.item is None:
            setattr(path.owner(message), path.leaf, value)
            continue
        items = arrays.setdefault((*path.parents, path.leaf), (path, {}))[1]
        items[path.item if isinstance(path.item, int) else joints.index(path.item)] = value
    for path, items in arrays.values():
        if sorted(items) != list(range(max(len(items), len(joints)))):
            raise InputError(
                f"the command leaves gaps in {path.leaf}, and other actuators would get a value "
                "that nobody chose. Give the command a part for each item."
            )
        setattr(path.owner(message), path.leaf, [items[place] for place in sorted(items)])
        if joints:
            path.owner(message).name = joints
