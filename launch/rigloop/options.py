"""Arguments and options that mean the same in every command."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from rigloop_protocol.errors import InputError

F = TypeVar("F", bound=Callable[..., Any])
PATH = click.Path(path_type=Path, readable=False)


class FiniteRange(click.FloatRange):
    """Click's own range lets NaN through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


def typed_value(text: str) -> Any:
    """Return the TOML value that `text` spells, or else the text itself."""
    import msgspec

    try:
        return msgspec.toml.decode(f"value = {text}")["value"]
    except (msgspec.DecodeError, RecursionError):
        return text


def _changes(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, Any]:
    pairs = [text.partition("=") for text in given]
    for key, equals, _ in pairs:
        if not equals:
            raise click.BadParameter(f'"{key}" has no value. Write it as KEY=VALUE.')
    own_plant: dict[str, Any] = ctx.meta.pop("rigloop.plant", {})
    return own_plant | {key.strip(): typed_value(value) for key, _, value in pairs}


def plant_changes(name: str) -> dict[str, Any]:
    """Return the keys of a task that `FILE.py`, `FILE.py:CLASS` or `gym:ID` stands for."""
    if name == "fitted":
        return {"plant.kind": name}
    if name.startswith("gym:"):
        return {"plant.kind": "gym", "plant.id": name.removeprefix("gym:")}
    if not (named := re.fullmatch(r"(.+\.py)(?::(\w+))?", name)):
        raise InputError(
            f'the plant "{name}" is not FILE.py, FILE.py:CLASS or gym:ID. Write it so.'
        )
    keys = {"plant.kind": "python", "plant.file": str(Path(named[1]).absolute())}
    return keys | ({"plant.class": named[2]} if named[2] else {})


def _plant(ctx: click.Context, param: click.Parameter, name: str | None) -> None:
    ctx.meta["rigloop.plant"] = plant_changes(name) if name else {}


def changes(command: F) -> F:
    """Add --set and --plant, which both arrive as `changes`."""
    own_plant = click.option(
        "--plant",
        metavar="FILE.py[:CLASS]",
        callback=_plant,
        is_eager=True,
        expose_value=False,
        help="Your own plant, gym:ID for Gymnasium's, or fitted for the policy's own.",
    )
    return own_plant(settings(command))


POSITIVE = FiniteRange(0, min_open=True)
PROBABILITY = FiniteRange(0, 1)
EPISODES = click.IntRange(1, 100_000_000)

task = click.argument("task_name", metavar="TASK")
policy = click.argument("policy_file", metavar="POLICY", type=PATH)
seed = click.option("--seed", type=click.IntRange(0, 2**53), default=0, help="Settles every draw.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
settings = click.option(
    "--set",
    "changes",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_changes,
    help="Change a key of the task, as in --set defects.delay=0.5. May be repeated.",
)
other_task = click.option(
    "--task", "task_name", metavar="TASK", help="Take the plant from this task, not the policy's."
)
cluster = click.option(
    "--cluster", metavar="ADDRESS", help="Run the jobs on this Dask scheduler, not on local cores."
)
keys = click.option("--keys", type=PATH, metavar="FOLDER", help="CURVE keys, for TCP.")
node_address = click.option(
    "--address", default="default", help="The loop's name on this machine, or tcp://HOST:PORT."
)
running_address = click.option(
    "--address", help="The loop's name, or tcp://HOST:PORT. By default, the only one running."
)
patience = click.option(
    "--patience", type=POSITIVE, default=5.0, help="Seconds of silence before a node is given up."
)
overwrite = click.option("--overwrite", is_flag=True, help="Replace the log if it exists.")
duration = click.option("--duration", type=POSITIVE, metavar="SECONDS", help="End after this long.")
hold = click.option(
    "--hold",
    type=click.IntRange(1, 1_000_000),
    help="Keep each random command for 1 to this many ticks. By default, the task's collect.hold.",
)
