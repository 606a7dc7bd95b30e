"""rigloop tune"""

from pathlib import Path
from typing import Any

import click

import rigloop
from rigloop.cli import options
from rigloop.cli.console import say, show_result
from rigloop_protocol.common.errors import RunError
from rigloop_protocol.common.files import check_output, kind_of, unused


@click.command("tune")
@options.task
@click.argument("logs", metavar="[LOG]...", type=options.PATH, nargs=-1)
@options.policy_output
@click.option(
    "--transitions",
    type=options.whole(1),
    help="The most steps of the plant, trials included. By default, twenty episodes' worth, "
    "and at least 6,000.",
)
@options.controller
@options.dither
@click.option(
    "--folder",
    type=options.PATH,
    metavar="DIR",
    help="For each round's log and policy. By default NAME-tuning, beside NAME.json.",
)
@options.real_time
@click.option("--plot/--no-plot", default=None, help="Draw each round live, as on hardware.")
@click.option("--unattended", is_flag=True, help="Try new policies on hardware without a release.")
@options.seed
@options.untested
@options.changes
@options.as_json
def command(
    task_name: str,
    logs: tuple[Path, ...],
    output: Path,
    dither: float | None,
    folder: Path | None,
    plot: bool | None,
    changes: dict[str, Any],
    as_json: bool,
    **settings: Any,
) -> None:
    """Collect, identify, train, try, and go round, until the plant does the task.

    It starts from any LOG that is given. After an interruption, the same command carries on.
    """
    from rigloop_simulator.plant import plant_of

    theirs = settings["controller"]
    check_output(output, "policy", *logs, theirs and Path(theirs))
    task = rigloop.load_task(task_name, changes | options.dither_changes(dither))
    policy = rigloop.tune(
        task,
        logs=logs,
        folder=folder or output.with_name(f"{output.stem}-tuning"),
        plot=plant_of(task).hardware if plot is None else plot,
        progress=say,
        **settings,
    )
    account = dict(policy.report.details["tuning"])
    text = account.pop("summary")
    if policy.exploration_only and kind_of(output):
        text += f"\nSo {output} is as it was."
        output = unused(output)
    policy.save(output)
    show_result(as_json, account | {"output": str(output)}, f"{text}\nSaved {output}.")
    if policy.exploration_only:
        raise RunError(f"{output} is not fit to run.")
