"""rigloop collect"""

from pathlib import Path
from typing import Any

import click

from rigloop.cli import options
from rigloop.cli.console import show_result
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
    "--epsilon", type=options.PROBABILITY, help="With --policy: the share that is random (0.1)."
)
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

    if arguments["epsilon"] is not None and arguments["policy"] is None:
        raise click.UsageError("with no --policy, every command is random. Leave out --epsilon.")
    arguments |= {"task": task_name, "log": output, "lockstep": not real_time}
    summary, interrupted = launch("collect", arguments, changes, untested)
    if arguments["policy"] is None:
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
