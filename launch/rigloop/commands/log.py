"""rigloop log"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import rigloop
from rigloop.cli import options
from rigloop.cli.console import progress, show_result
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.files import check_output

if TYPE_CHECKING:
    from rigloop_trainer.data.tables.table import Table

_log = click.argument("log", type=options.PATH)
_task = click.option(
    "--task", "task_name", metavar="TASK", help="Read a bag or a table as this task would."
)


@click.group("log")
def command() -> None:
    """Look at a recorded run: a log, a ROS bag or a table."""


@command.command("info")
@_log
@_task
@options.settings
@options.as_json
def info(log: Path, task_name: str | None, changes: dict[str, Any], as_json: bool) -> None:
    """Check a log, and count what it holds."""
    from rigloop.logs.contents import Columns, Ticks, columns_of, ticks_of
    from rigloop.logs.overview import Overview, overview_of
    from rigloop_trainer.data.logs import own_log

    found: Overview | Ticks | Columns
    with progress("Ticks read") as show:
        if task_name is not None:
            found = ticks_of(rigloop.load_task(task_name, changes), log)
        elif opened := own_log(log, show):
            found = overview_of(opened)
        else:
            found = columns_of(_table(log, changes))
    show_result(as_json, found, found.describe())


@command.command("export")
@_log
@options.output("OUT", "A .csv, .parquet, .npz or .npy table; a .mcap bag; or a bag's new folder.")
@options.overwrite
@options.as_json
def export(log: Path, output: Path, overwrite: bool, as_json: bool) -> None:
    """Write a log as a table, or as a ROS 2 bag that viewers plot."""
    from rigloop.logs.export import export_log
    from rigloop_trainer.data.logs import own_log

    kind = "ROS 2 bag" if output.suffix.lower() in (".mcap", "") else "table"
    check_output(output, kind, log, replace=overwrite)
    with progress("Ticks read") as show:
        if (opened := own_log(log, show)) is None:
            raise InputError(f"{log} is not a log of rigloop's. Only those can be exported.")
        rows = export_log(opened, output)
    show_result(as_json, {"rows": rows}, f"Saved {output}, with {rows:,} rows.")


@command.command("plot")
@_log
@options.output("PICTURE", "The picture. By default, beside the log.", required=False)
@click.option("--episode", type=options.whole(0), help="Draw only this one; the first is 0.")
@_task
@options.settings
@options.as_json
def plot(
    log: Path,
    output: Path | None,
    episode: int | None,
    task_name: str | None,
    changes: dict[str, Any],
    as_json: bool,
) -> None:
    """Draw a log's readings, references and commands."""
    from rigloop.plots.pictures import check_picture
    from rigloop.plots.recorded import draw_columns, draw_log
    from rigloop_trainer.data.logs import own_log

    output = output or (log if log.stem.strip(".") else log.resolve() / "log").with_suffix(".png")
    with progress("Ticks read") as show:
        if task_name is None:
            opened = own_log(log, show)
        else:
            from rigloop.logs.ticks import as_log

            opened = as_log(rigloop.load_task(task_name, changes), log)
        check_picture(output)
        if opened is not None:
            draw_log(opened, episode, output)
        elif episode is None:
            draw_columns(_table(log, changes), output)
        else:
            raise InputError(f"only a task can tell the episodes of {log}. Add --task.")
    show_result(as_json, {"output": str(output)}, f"Saved {output}.")


@command.command("replay")
@_log
@options.policy
@_task
@options.as_json
def replay(log: Path, policy_file: Path, task_name: str | None, as_json: bool) -> None:
    """Show where a policy would have commanded otherwise.

    A bag or a table is read as the policy's own task would, unless --task names another.
    """
    from rigloop.logs.replay import replay
    from rigloop.logs.ticks import as_log
    from rigloop_trainer.data.logs import own_log

    with progress("Ticks read") as show:
        opened, policy = own_log(log, show), rigloop.load_policy(policy_file)
        task = policy.task if task_name is None else rigloop.load_task(task_name)
        result = replay(opened or as_log(task, log, needs_references=True), policy)
    show_result(as_json, result, result.describe())


def _table(path: Path, changes: dict[str, Any]) -> "Table":
    from rigloop_trainer.data.readers.opening import open_table, table_options

    return open_table(path, table_options(changes))
