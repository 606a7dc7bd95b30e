"""How a user names a plant of their own, on the command line or in Python."""

from pathlib import Path
from typing import Any

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.users_code import code_in


def plant_changes(name: str) -> dict[str, Any]:
    """Return the keys that `FILE.py`, `FILE.py:CLASS`, `MODEL.json` or `gym:ID` stands for."""
    if name == "fitted":
        return {"plant.kind": name}
    if name.lower().endswith(".json"):
        return {"plant.kind": "model", "plant.file": str(Path(name).absolute())}
    if name.startswith("gym:"):
        return {"plant.kind": "gym", "plant.id": name.removeprefix("gym:")}
    if not (named := code_in(name)):
        raise InputError(
            f'the plant "{name}" is not FILE.py, FILE.py:CLASS, MODEL.json or gym:ID. Write it so.'
        )
    keys = {"plant.kind": "python", "plant.file": str(Path(named[1]).absolute())}
    return keys | ({"plant.class": named[2]} if named[2] else {})
