"""rigloop log"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

import rigloop
from rigloop.cli import options
from rigloop.cli.console import progress, show_result
from rigloop_protocol.common.files import check_output

if TYPE_CHECKING:
    from rigloop_protocol.log.reader import Log

_log = click.argument("log", type=options.PATH)


@click.group("log")
def command() -> None:
    """Look at a recorded run."""


@command.command("info")
@_log
@options.as_json
def info(log: Path, as_json: bool) -> None:
    """Check a log, and count what it holds."""
    from rigloop.logs.overview import overview_of

    with _reading(log) as opened:
        overview = overview_of(opened)
    show_result(as_json, vars(overview), overview.describe())


@command.command("export")
@_log
@options.output("TABLE", "A .csv, .parquet, .npz or .npy file.")
@options.overwrite
@options.as_json
def export(log: Path, output: Path, overwrite: bool, as_json: bool) -> None:
    """Write a log as a table, one row a tick."""
    from rigloop.logs.export import export_log

    check_output(output, "table", log, replace=overwrite)
    with _reading(log) as opened:
        rows = export_log(opened, output)
    show_result(as_json, {"rows": rows}, f"Saved {output}, with {rows:,} rows.")


@command.command("plot")
@_log
@options.output("PICTURE", "The picture. By default, beside the log.", required=False)
@click.option("--episode", type=options.whole(0), help="Draw only this one; the first is 0.")
@options.as_json
def plot(log: Path, output: Path | None, episode: int | None, as_json: bool) -> None:
    """Draw a log's readings and commands."""
    from rigloop.plots.pictures import check_picture
    from rigloop.plots.recorded import draw_log

    with _reading(log) as opened:
        output = output or log.with_suffix(".png")
        check_picture(output)
        draw_log(opened, episode, output)
    show_result(as_json, {"output": str(output)}, f"Saved {output}.")


@command.command("replay")
@_log
@options.policy
@options.as_json
def replay(log: Path, policy_file: Path, as_json: bool) -> None:
    """Show where a policy would have commanded otherwise."""
    from rigloop.logs.replay import replay

    with _reading(log) as opened:
        result = replay(opened, rigloop.load_policy(policy_file))
    show_result(as_json, vars(result), result.describe())


@contextmanager
def _reading(log: Path) -> Iterator["Log"]:
    from rigloop_protocol.log.reader import Log

    with progress("Ticks read") as show:
        yield Log(log, show)
