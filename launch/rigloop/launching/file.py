"""Read a launch file, and fill its arguments in."""

import sys
from collections.abc import Mapping
from pathlib import Path
from string import Template
from typing import Annotated, Any, Literal

from msgspec import Meta

from rigloop.cli.options import typed_value
from rigloop_protocol.common.errors import InputError, choices
from rigloop_protocol.common.validation import NotNegative, Settings, located, read_toml, validate

MAX_NODES = 64
MAX_NESTING = 16
_NO = ("", "false", "no", "off", "0")
_BUILTIN = Path(__file__).with_name("builtin")


class Argument(Settings, frozen=True):
    """One with no default must be given. An empty one leaves its option out."""

    help: str = ""
    default: str | bool | int | float | None = None


class Node(Settings, frozen=True):
    """Either a `kind` of ours with its `options`, or a program to `run`."""

    kind: str | None = None
    run: Annotated[list[str | int | float], Meta(min_length=1)] | None = None
    name: str | None = None
    when: str | bool | int | float = True
    required: bool | None = None
    respawn: Annotated[int, Meta(ge=0)] | bool = 0
    respawn_delay: NotNegative = 0.2
    role: Literal["logger"] | None = None
    options: dict[str, Any] = {}  # noqa: RUF012


class Launch(Settings, frozen=True):
    node: Annotated[list[dict[str, Any]], Meta(min_length=1, max_length=MAX_NODES)]
    task: dict[str, Any] = {}  # noqa: RUF012
    address: str = ""
    keys: str = ""

    def nodes(self) -> list[Node]:
        """Return the nodes to start. Keys that `Node` does not have are the node's options."""
        own = set(Node.__struct_fields__) - {"options"}
        nodes = []
        for number, table in enumerate(self.node, start=1):
            options = {key: value for key, value in table.items() if key not in own}
            settings = {key: table[key] for key in own & table.keys()} | {"options": options}
            nodes.append(validate(settings, Node, f"node {number}"))
        return [node for node in nodes if str(node.when).lower() not in _NO]


def launch_path(name: str) -> Path:
    """Return the file that a built-in name or a path stands for."""
    builtin = {path.stem: path for path in sorted(_BUILTIN.glob("*.toml"))}
    if Path(name).is_file() or (Path(name).suffix and name not in builtin):
        return Path(name)
    if name not in builtin:
        listing = choices(name, builtin, "The built-in ones are")
        raise InputError(f'"{name}" is neither a file nor a built-in launch file. {listing}')
    return builtin[name]


def read_arguments(path: Path) -> dict[str, Argument]:
    """Return the arguments that a launch file declares."""
    tables = read_toml(path, "launch file")
    with located(path):
        declared = validate(tables.get("arguments", {}), dict[str, Any], "arguments")
        return {
            name: validate(
                entry if isinstance(entry, dict) else {"default": entry},
                Argument,
                f"arguments.{name}",
            )
            for name, entry in declared.items()
        }


def read_launch(path: Path, given: Mapping[str, Any]) -> Launch:
    """Return a launch file with `given` arguments, or their defaults, in place of each ${name}."""
    declared, tables = read_arguments(path), read_toml(path, "launch file")
    tables.pop("arguments", None)
    values: dict[str, Any] = {"here": str(path.absolute().parent), "python": sys.executable}
    with located(path):
        for name in given.keys() - declared.keys():
            raise InputError(f'there is no argument "{name}". {choices(name, declared)}')
        for name, argument in declared.items():
            value = given.get(name, argument.default)
            if value is None:
                raise InputError(f'the argument "{name}" has no default. Give {name}:=VALUE.')
            _check_no_nul(str(value))
            typed = isinstance(value, str) and isinstance(argument.default, int | float)
            values[name] = _like(argument.default, name, value) if typed else value
        return validate(_filled(tables, values, depth=0), Launch)


def _like(default: object, name: str, text: str) -> Any:
    value, is_flag = typed_value(text.lower()), isinstance(default, bool)
    if not isinstance(value, int | float) or isinstance(value, bool) != is_flag:
        wanted = "true or false" if is_flag else "a number"
        raise InputError(f'the argument "{name}" is "{text}". Give {wanted}.')
    return value


def _filled(item: Any, values: Mapping[str, Any], depth: int) -> Any:
    if depth > MAX_NESTING:
        raise InputError(f"tables are nested more than {MAX_NESTING} deep. Flatten them.")
    if isinstance(item, dict):
        return {key: _filled(value, values, depth + 1) for key, value in item.items()}
    if isinstance(item, list):
        return [_filled(value, values, depth + 1) for value in item]
    if not isinstance(item, str):
        return item
    _check_no_nul(item)
    if item.startswith("${") and item.endswith("}") and item[2:-1] in values:
        return values[item[2:-1]]  # Alone, it keeps its type.
    try:
        return Template(item).substitute(values)
    except KeyError as error:
        name = error.args[0]
        raise InputError(f'"{item}" uses no known argument. {choices(name, values)}') from None
    except ValueError:
        raise InputError(f'"{item}" has a stray $. Write ${{name}}, or $$ for a dollar.') from None


def _check_no_nul(text: str) -> None:
    if "\0" in text:
        raise InputError(f"{text!r} has a NUL character, which no program can be given. Remove it.")
