"""Lists and tables that cannot change, so that nothing worked out from them goes stale."""

from typing import Any, NoReturn, TypeVar

import msgspec

K = TypeVar("K")
T = TypeVar("T")


def _refuse(*_: object, **__: object) -> NoReturn:
    raise TypeError(
        'a task does not change in place. Make another, as in load_task(task, {"period": 0.1}).'
    )


class FrozenList(list[T]):
    append = extend = insert = remove = pop = clear = sort = reverse = _refuse
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenList, (list(self),)


class FrozenDict(dict[K, T]):
    pop = popitem = clear = update = setdefault = _refuse
    __setitem__ = __delitem__ = __ior__ = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)


def frozen(value: Any) -> Any:
    """Return a value with every list and table in it frozen. A struct's are swapped in place."""
    if isinstance(value, msgspec.Struct):
        for name in value.__struct_fields__:
            msgspec.structs.force_setattr(value, name, frozen(getattr(value, name)))
    elif type(value) is dict:
        return FrozenDict({key: frozen(item) for key, item in value.items()})
    elif type(value) is list:
        return FrozenList(map(frozen, value))
    return value
