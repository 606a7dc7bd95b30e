"""Turn parsed TOML or JSON into typed settings, with errors in the user's terms."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeAlias, TypeVar, get_args

import msgspec

from rigloop_protocol.common.catalogue import module_named
from rigloop_protocol.common.errors import InputError, choices
from rigloop_protocol.common.files import read_text

T = TypeVar("T")
MAX_TOML_BYTES = 1_000_000
_KINDS = {
    "int": "a whole number",
    "float": "a number",
    "str": "text in quotes",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
}

# These refuse the nan and inf that TOML can spell, and leave room to square a number.
Number: TypeAlias = Annotated[float, msgspec.Meta(ge=-1e100, le=1e100)]
Positive: TypeAlias = Annotated[float, msgspec.Meta(gt=0, le=1e100)]
NotNegative: TypeAlias = Annotated[float, msgspec.Meta(ge=0, le=1e100)]
Probability: TypeAlias = Annotated[float, msgspec.Meta(ge=0, le=1)]
Count: TypeAlias = Annotated[int, msgspec.Meta(ge=1, le=10**12)]


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A table in a user's file. Unknown keys are refused."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put `place` in front of any input error raised in the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def from_kind_table(table: Mapping[str, Any], package: str, place: str) -> Any:
    """Return the settings in a table whose `kind` names a module of `package`, with its `KIND`."""
    settings = dict(table)
    with located(f"{place}.kind"):
        module = module_named(settings.pop("kind", ""), package, place)
    if hasattr(module, "model_of"):  # It is stored in files, whose older formats it migrates.
        return module.model_of(settings)
    return validate(settings, module.KIND, place)


def kind_table(settings: Settings) -> dict[str, Any]:
    """Return the table from which `from_kind_table` gives these settings back."""
    kind = type(settings).__module__.rpartition(".")[2].replace("_", "-")
    return {"kind": kind, **msgspec.to_builtins(settings)}


def read_toml(path: Path, what: str) -> dict[str, Any]:
    """Return the tables of a TOML file."""
    text = read_text(path, what, MAX_TOML_BYTES)
    try:
        return msgspec.toml.decode(text, type=dict[str, Any])
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is not a {what}, for it is not valid TOML: {error}. "
            + _toml_remedy(text, str(error))
        ) from None


def _toml_remedy(text: str, error: str) -> str:
    """Name the character at fault if it is one that a web page or a word processor slips in."""
    if place := re.search(r"line (\d+), column (\d+)", error):
        character = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
        if not character.isascii():
            return f"Replace the {unicodedata.name(character, 'character').lower()} there."
    return "Correct that place, or check that it is the right file."


def validate(data: object, kind: type[T], table: str = "") -> T:
    """Return `data` as a `kind`; `table` is where it stands in its file."""
    try:
        return msgspec.convert(data, kind, strict=False)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$")
        keys = re.findall(r"\.(\w+)", path)
        place = ".".join(filter(None, [table, *keys])) or "the top level"
        if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
            listing = choices(unknown[1], _keys_at(kind, keys), "Its keys are")
            raise InputError(f'{place} has no key "{unknown[1]}". {listing}') from None
        if missing := re.fullmatch(r"Object missing required field `(.*)`", cause):
            raise InputError(f'{place} needs the key "{missing[1]}". Add it.') from None
        raise InputError(f"{place} has a wrong value. {_in_plain_words(cause)}") from None


def _in_plain_words(cause: str) -> str:
    """Turn "Expected `float | array`, got `str`" into the terms of a TOML file."""

    def kinds(found: re.Match[str]) -> str:
        return " or ".join(
            _KINDS.get(kind, kind) for kind in found[1].split(" | ") if kind != "null"
        )

    plain = re.sub(r"`([^`]*)`", kinds, cause.replace("`null`", "nothing"))
    return plain.replace("Expected", "Give").replace(", got", ", not") + "."


def _keys_at(kind: Any, path: list[str]) -> dict[str, Any]:
    """Return the keys, with their types, of the table that `path` leads to inside `kind`."""
    if not (isinstance(kind, type) and hasattr(kind, "__struct_fields__")):
        return {key: t for inner in get_args(kind) for key, t in _keys_at(inner, path).items()}
    fields = {field.encode_name: field.type for field in msgspec.structs.fields(kind)}
    return _keys_at(fields.get(path[0]), path[1:]) if path else fields
