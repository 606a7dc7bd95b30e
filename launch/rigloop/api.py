"""What every public call does with its arguments: open names and paths, and refuse wrong types.

`public` goes by a function's annotations, so the packages below need know only their own types.
"""

import functools
import inspect
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import (
    TYPE_CHECKING,
    Any,
    ParamSpec,
    Protocol,
    TypeVar,
    Union,
    get_args,
    get_origin,
)

import rigloop
from rigloop_protocol.common.errors import InputError, RunError

if TYPE_CHECKING:
    from rigloop import Policy, Task, Transitions
    from rigloop_protocol.common.files import PathLike

P = ParamSpec("P")
T = TypeVar("T", contravariant=True)
D = TypeVar("D", contravariant=True)
R = TypeVar("R", covariant=True)

_NO_AVX2 = "Missing required CPU features"  # how Polars warns, just before it crashes
_FITS: dict[str, Any] = {
    "Mapping": Mapping,
    "Callable": Callable,
    "int": Integral,
    "float": Real,
    "bool": Integral | None,
}
_WANTED = {
    "Task": "a task, a task file or a built-in task's name",
    "Policy": "a policy or a policy file",
    "Identification": "what identify gave",
    "PathLike": "a path",
    "Mapping": "a dict",
    "Callable": "a function",
    "int": "a whole number",
    "float": "a number",
    "bool": "True or False",
    "str": "text",
    "NoneType": "None",
}


class _OfTask(Protocol[T, P, R]):
    def __call__(self, task: T, *args: P.args, **kwargs: P.kwargs) -> R: ...


class _OfTaskAndData(Protocol[T, D, P, R]):
    def __call__(self, task: T, data: D, *args: P.args, **kwargs: P.kwargs) -> R: ...


class _OfPolicy(Protocol[T, P, R]):
    def __call__(self, policy: T, *args: P.args, **kwargs: P.kwargs) -> R: ...


class _OfPolicyAndData(Protocol[T, D, P, R]):
    def __call__(self, policy: T, data: D, *args: P.args, **kwargs: P.kwargs) -> R: ...


if TYPE_CHECKING:  # What `public` does to each shape of signature, for editors and type checkers.

    def of_task(call: _OfTask[Task, P, R]) -> _OfTask[Task | PathLike, P, R]: ...
    def of_policy(call: _OfPolicy[Policy, P, R]) -> _OfPolicy[Policy | PathLike, P, R]: ...
    def of_task_and_data(
        call: _OfTaskAndData[Task, Transitions, P, R],
    ) -> _OfTaskAndData[Task | PathLike, object, P, R]: ...
    def of_policy_and_data(
        call: _OfPolicyAndData[Policy, Transitions, P, R],
    ) -> _OfPolicyAndData[Policy | PathLike, object, P, R]: ...


def public(call: Callable[..., R]) -> Callable[..., R]:
    """Return a function that also takes a name or a path for a task, a policy or data."""
    signature = inspect.signature(call)

    @functools.wraps(call)
    def accepting(*args: Any, **kwargs: Any) -> R:
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{call.__name__}(): {error}") from None
        given = bound.arguments
        with polars_guarded():
            for name, value in given.items():
                parameter = signature.parameters[name]
                if parameter.kind is parameter.VAR_KEYWORD:
                    given[name] = {key: _scalar(item) for key, item in value.items()}
                elif parameter.kind is not parameter.VAR_POSITIONAL:
                    given[name] = _converted(name, value, _kinds(parameter.annotation), given)
            return call(*bound.args, **bound.kwargs)

    accepting.__module__ = "rigloop"  # where pickle must look for it
    return accepting


@contextmanager
def polars_guarded() -> Iterator[None]:
    """Raise an error where Polars would load, and then die of an illegal instruction."""
    warnings.filterwarnings("error", _NO_AVX2, RuntimeWarning)
    try:
        yield
    except RuntimeWarning as warning:
        if not str(warning).startswith(_NO_AVX2):
            raise
        raise RunError(
            "tables are read with Polars, whose usual build needs instructions such as AVX2 that "
            'this processor lacks. Install its other build: pip install "polars[rtcompat]"'
        ) from None


def _kinds(annotation: Any) -> list[str]:
    """Return the names of the types in an annotation, so that none need be imported."""
    if isinstance(annotation, str):
        return annotation.replace("None", "NoneType").split(" | ")
    members = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else [annotation]
    return [getattr(get_origin(each) or each, "__name__", "") for each in members]


def _scalar(value: Any) -> Any:
    """Return one of NumPy's scalars as Python's, and anything else as it is."""
    return value.item() if getattr(value, "shape", None) == () else value


def _converted(name: str, value: Any, kinds: list[str], given: Mapping[str, Any]) -> Any:
    if isinstance(value, os.PathLike | str) and {"Task", "Policy", "PathLike"} & set(kinds):
        if not isinstance(path := os.fspath(value), str) or not path or "\0" in path:
            raise InputError(f"{name} is {path!r}, which names no file. Give a path.")
        if "PathLike" in kinds:
            return value
        return rigloop.load_task(path) if "Task" in kinds else rigloop.load_policy(path)
    if any(kind.__name__ in kinds for kind in type(value).__mro__):
        return value
    if "Transitions" in kinds:
        return rigloop.read_logs(given.get("task") or given["policy"].task, value)
    plain = _scalar(value)
    if any(kind not in _WANTED or isinstance(plain, _FITS.get(kind, ())) for kind in kinds):
        return plain
    shown = repr(value) if isinstance(value, str | Real | NoneType) else f"a {type(value).__name__}"
    wanted = (_WANTED[kind] for kind in kinds if kind != "str" or "PathLike" not in kinds)
    raise InputError(f"{name} is {shown}. Give {', or '.join(wanted)}.")
