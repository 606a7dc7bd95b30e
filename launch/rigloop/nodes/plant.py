"""rigloop node plant"""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import rigloop
from rigloop.cli import options
from rigloop.cli.console import say, show_result

if TYPE_CHECKING:
    from rigloop_protocol.wire.messages import Summary


@click.command("plant")
@click.argument("task_name", metavar="[TASK]", required=False)
@click.option("--policy", type=options.PATH, help="Run this policy's plant, or check TASK fits it.")
@click.option("--collect", is_flag=True, help="Use the task's [collect] starts and lengths.")
@options.reference
@click.option("--draw-references", is_flag=True, help="Anew for each episode, as --collect does.")
@click.option("--lockstep", is_flag=True, help="Wait for each command, and for nothing else.")
@click.option("--episodes", type=options.EPISODES, help="End after this many.")
@options.duration
@click.option("--logged", is_flag=True, help="Begin only when a logger is listening too.")
@click.option("--listeners", type=options.whole(0), default=0, help="Wait a while for plots.")
@click.option("--no-pin", is_flag=True, help="Take neither one core nor real-time priority.")
@click.option("--held", is_flag=True, help="Start a rig only after `rigloop release`.")
@click.option("--reopened", is_flag=True, hidden=True)
@click.option("--quota", type=int, multiple=True, hidden=True)
@click.option("--launcher", type=int, hidden=True)
@click.option("--began", type=float, hidden=True)
@options.seed
@options.changes
@options.node_address
@options.keys
@options.patience
@options.as_json
def command(
    task_name: str | None,
    policy: Path | None,
    collect: bool,
    reference: dict[str, float],
    draw_references: bool,
    lockstep: bool,
    episodes: int | None,
    duration: float | None,
    logged: bool,
    listeners: int,
    no_pin: bool,
    held: bool,
    reopened: bool,
    quota: tuple[int, ...],
    launcher: int | None,
    began: float | None,
    seed: int,
    changes: dict[str, Any],
    address: str,
    keys: Path | None,
    patience: float,
    as_json: bool,
) -> None:
    """Run a task's plant, and guard its actuator."""

    from rigloop.cli.summaries import FITTED, describe_run
    from rigloop.tasks import task_to_run
    from rigloop_protocol.task.file import for_collecting
    from rigloop_protocol.wire.address import Address
    from rigloop_protocol.wire.stops import process_start
    from rigloop_simulator.node.plan import Plan
    from rigloop_simulator.node.serve import serve_plant
    from rigloop_simulator.plants.fitted import is_fitted
    from rigloop_simulator.quota import Quota

    if policy is not None:
        task = task_to_run(policy, rigloop.load_policy(policy), task_name, changes)
    elif task_name is not None:
        task = rigloop.load_task(task_name, changes)
    else:
        raise click.UsageError("Give a TASK, or a --policy whose task it is.")
    if is_fitted(task):
        say(FITTED)
    if collect:
        task = for_collecting(task)
        episodes = episodes or (None if duration else task.collect.episodes)
    ticks = max(1.0, round(duration / task.period, 0)) if duration else math.inf
    began = began or process_start()
    plan = Plan(
        episodes or math.inf,
        ticks,
        logged,
        listeners,
        patience,
        not no_pin,
        began,
        launcher,
        reference,
        collect or draw_references,
        Quota(*quota),
        held,
        reopened,
    )

    def report(summary: "Summary") -> None:
        show_result(as_json, summary, describe_run(summary))

    serve_plant(task, Address(address, keys), plan, seed, lockstep, say, report)
