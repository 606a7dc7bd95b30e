"""Arguments and options that mean the same in every command."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from rigloop.own_plant import plant_changes

F = TypeVar("F", bound=Callable[..., Any])
PATH = click.Path(path_type=Path, readable=False)


class Bounded(click.ParamType):  # type: ignore[type-arg]  # Older clicks take no argument.
    """A finite number in a range. Click's own lets NaN through, and fills `--help` with bounds."""

    def __init__(self, name: str, within: "click.ParamType[Any]") -> None:
        self.name, self._within = name, within

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = self._within.convert(value, param, ctx)
        if not -math.inf < number < math.inf:
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


def whole(least: int, most: int = 2**53) -> Bounded:
    return Bounded("n", click.IntRange(least, most))


def output(what: str, help: str, required: bool = True) -> Callable[[F], F]:
    return click.option("-o", "--output", type=PATH, required=required, metavar=what, help=help)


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


def references_in(
    ctx: click.Context, param: click.Parameter, given: tuple[str, ...]
) -> dict[str, float]:
    """Return NAME=VALUE pairs as numbers. One text may hold several, between commas."""
    values = {}
    for pair in (pair for text in given for pair in re.split(r",(?=[^,]*=)", text)):
        name, _, text = (part.strip() for part in pair.partition("="))
        if name in values:
            raise click.BadParameter(f'"{name}" is given twice. Keep one.')
        try:
            values[name] = float(text.replace("−", "-"))
        except ValueError:
            raise click.BadParameter(
                f'"{pair}" is not NAME=VALUE. Give a bare number, in the unit that the task '
                "declares, as in target=30."
            ) from None
    return values


def _plant(ctx: click.Context, param: click.Parameter, name: str | None) -> None:
    if name is not None:
        ctx.meta["rigloop.plant"] = plant_changes(name)


def changes(command: F) -> F:
    """Add --set and --plant, which both arrive as `changes`."""
    own_plant = click.option(
        "--plant",
        metavar="FILE.py[:CLASS]",
        callback=_plant,
        is_eager=True,
        expose_value=False,
        help="Your own plant, gym:ID for Gymnasium's, MODEL.json, or fitted for the policy's own.",
    )
    return own_plant(settings(command))


def dither_changes(dither: float | None) -> dict[str, Any]:
    return {} if dither is None else {"collect.amplitude": dither}


SECONDS = Bounded("seconds", click.FloatRange(0, min_open=True))
PROBABILITY = Bounded("share", click.FloatRange(0, 1))
EPISODES = whole(1, 100_000_000)

task = click.argument("task_name", metavar="TASK")
policy = click.argument("policy_file", metavar="POLICY", type=PATH)
seed = click.option("--seed", type=whole(0), default=0, help="Settles every draw.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
settings = click.option(
    "--set",
    "changes",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_changes,
    help="Change a key of the task, as in --set defects.delay=0.5. May be repeated.",
)
reference = click.option(
    "--reference",
    multiple=True,
    metavar="NAME=VALUE",
    callback=references_in,
    help="Set a reference, in its declared unit. May be repeated.",
)
other_task = click.option(
    "--task", "task_name", metavar="TASK", help="Take the plant from this task, not the policy's."
)
cluster = click.option(
    "--cluster", metavar="ADDRESS", help="Run the jobs on this Dask scheduler, not on local cores."
)
keys = click.option("--keys", type=PATH, metavar="DIR", help="CURVE keys, for TCP.")
node_address = click.option(
    "--address", default="default", help="The loop's name on this machine, or tcp://HOST:PORT."
)
running_address = click.option(
    "--address", help="The loop's name, or tcp://HOST:PORT. By default, the only one running."
)
patience = click.option(
    "--patience", type=SECONDS, default=5.0, help="Seconds of silence before a node is given up."
)
untested = click.option(
    "--untested", is_flag=True, help="Let a policy that has no forecast drive hardware."
)
overwrite = click.option("--overwrite", is_flag=True, help="Replace the file if it exists.")
duration = click.option("--duration", type=SECONDS, help="End after this long.")
hold = click.option(
    "--hold",
    type=whole(1, 1_000_000),
    help="Keep each random command for 1 to this many ticks. By default, the task's collect.hold.",
)
controller = click.option(
    "--controller",
    metavar="FILE.py[:CLASS]|POLICY",
    help="Collect under your own controller, with a dither.",
)
dither = click.option(
    "--dither",
    type=Bounded("share", click.FloatRange(0, 1, min_open=True)),
    help="The most that random commands reach, as a share of half the range: collect.amplitude.",
)
real_time = click.option(
    "--real-time", is_flag=True, help="Keep to the period, as hardware always does."
)
record = click.option("--record", "log", type=PATH, metavar="LOG", help="Log the run.")
policy_output = output("POLICY", "The policy file to write.")
start = click.option(
    "--from", "start", type=PATH, metavar="POLICY", help="Start from this policy's weights."
)
learning_method = click.option(
    "--method", help="sarsa, differential-sarsa or lspi. By default, the one that suits the task."
)
learning_epsilon = click.option(
    "--epsilon",
    type=PROBABILITY,
    help="Share of random commands. By default learn.epsilon, or 0.1, or 0 with --from.",
)
