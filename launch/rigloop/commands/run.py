"""rigloop run"""

from pathlib import Path
from typing import Any

import click

from rigloop.cli import options
from rigloop.cli.console import show_result
from rigloop_protocol.common.files import check_output


@click.command("run")
@options.policy
@options.reference
@options.duration
@options.record
@click.option("--plot/--no-plot", default=True, help="Draw the run as it goes.")
@click.option("--picture", type=options.PATH, help="Save the plot's last frame here.")
@options.other_task
@options.seed
@options.overwrite
@options.untested
@options.changes
@options.as_json
def command(
    policy_file: Path,
    task_name: str | None,
    reference: dict[str, float],
    untested: bool,
    changes: dict[str, Any],
    as_json: bool,
    **arguments: Any,
) -> None:
    """Control a plant in real time, until Ctrl-C or for a duration."""

    from rigloop.cli.summaries import describe_run
    from rigloop.launching.supervisor import launch

    if arguments["picture"] is not None:
        if not arguments["plot"]:
            raise click.UsageError(
                "--picture saves the plot, and --no-plot draws none. Choose one."
            )
        check_output(arguments["picture"], "picture", arguments["log"])
    pairs = ",".join(f"{name}={value!r}" for name, value in reference.items())
    arguments |= {"policy": policy_file, "task": task_name, "reference": pairs}
    summary, interrupted = launch("run", arguments, changes, untested)
    if summary.ticks or not interrupted:
        show_result(as_json, summary, describe_run(summary))
    if interrupted and (arguments["duration"] or not summary.ticks):
        raise click.Abort
