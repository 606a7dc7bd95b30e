"""rigloop collect"""

from pathlib import Path
from typing import Any

import click

import rigloop
from rigloop.cli import options
from rigloop.cli.console import say, show_result
from rigloop_protocol.common.errors import RunError


@click.command("collect")
@options.task
@options.output("LOG", "The log to write.")
@click.option("--episodes", type=options.EPISODES, help="By default, the task's collect.episodes.")
@options.duration
@click.option(
    "--policy",
    type=options.PATH,
    metavar="POLICY",
    help="Follow this policy, with some exploration.",
)
@click.option(
    "--epsilon",
    type=options.PROBABILITY,
    help="With --policy: the share that is random. By default 0.1, or for a range, a dither.",
)
@options.controller
@options.dither
@options.hold
@options.real_time
@options.seed
@options.overwrite
@options.untested
@options.changes
@options.as_json
def command(
    task_name: str,
    output: Path,
    dither: float | None,
    real_time: bool,
    untested: bool,
    changes: dict[str, Any],
    as_json: bool,
    **arguments: Any,
) -> None:
    """Log a plant while it is poked at random."""
    import msgspec

    from rigloop.cli.summaries import describe_run
    from rigloop.launching.supervisor import launch

    if arguments["policy"] and arguments["controller"]:
        raise click.UsageError("it follows either --policy or --controller. Leave one out.")
    followed = arguments["policy"] or arguments["controller"]
    if arguments["epsilon"] is not None and not followed:
        raise click.UsageError("with no --policy, every command is random. Leave out --epsilon.")
    arguments |= {"task": task_name, "log": output, "lockstep": not real_time}
    changes |= options.dither_changes(dither)
    summary, interrupted = launch("collect", arguments, changes, untested)
    if not followed:
        summary.tracking = {}  # Random commands follow nothing.
    if summary.ticks:
        show_result(
            as_json,
            {"transitions": summary.ticks, **msgspec.to_builtins(summary)},
            f"{describe_run(summary)}\nLogged {summary.ticks:,} transitions in {output}.",
        )
    if interrupted:
        raise click.Abort
    if not summary.ticks:
        raise RunError("the plant was never ready to start, so nothing was logged.")
    if arguments["controller"]:
        _judge_dither(rigloop.load_task(task_name, changes), output)


def _judge_dither(task: "rigloop.Task", log: Path) -> None:
    """Say so while the rig is still set up, if the log cannot tell it from its controller."""
    from rigloop_trainer.identification import Cause, identify

    found = identify(task, rigloop.read_logs(task, log)).findings
    if any(each.cause in (Cause.SMALL_DITHER, Cause.NO_EFFECT) for each in found):
        say(
            "The dither is too small: this log leaves the command's effect unsure. Log again with "
            "a larger --dither, or for longer."
        )
