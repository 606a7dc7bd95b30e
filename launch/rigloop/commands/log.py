"""rigloop log"""

from pathlib import Path

import click

import rigloop
from rigloop import options
from rigloop.console import check_output, show_result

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
    from rigloop_protocol.log.reader import Log

    overview = overview_of(Log(log))
    show_result(as_json, vars(overview), overview.describe())


@command.command("export")
@_log
@click.option(
    "-o", "--output", type=options.PATH, required=True, help="A .csv, .parquet, .npz or .npy file."
)
@options.as_json
def export(log: Path, output: Path, as_json: bool) -> None:
    """Write a log as a table, one row a tick."""
    from rigloop.logs.export import export_log
    from rigloop_protocol.log.reader import Log

    check_output(output, log)
    rows = export_log(Log(log), output)
    show_result(as_json, {"rows": rows}, f"Wrote {rows:,} rows to {output}.")


@command.command("plot")
@_log
@click.option("-o", "--output", type=options.PATH, help="The picture. By default, beside the log.")
@click.option("--episode", type=options.whole(0), help="Draw only this one; the first is 0.")
def plot(log: Path, output: Path | None, episode: int | None) -> None:
    """Draw a log's readings and commands."""
    from rigloop.plots.pictures import check_picture
    from rigloop.plots.recorded import draw_log
    from rigloop_protocol.log.reader import Log

    opened = Log(log)
    output = output or log.with_suffix(".png")
    check_output(output, log)
    check_picture(output)
    draw_log(opened, episode, output)
    click.echo(f"Saved {output}.")


@command.command("replay")
@_log
@click.argument("policy_file", metavar="POLICY", type=options.PATH)
@options.as_json
def replay(log: Path, policy_file: Path, as_json: bool) -> None:
    """Show where a policy would have commanded otherwise."""
    from rigloop.logs.replay import replay
    from rigloop_protocol.log.reader import Log

    result = replay(Log(log), rigloop.load_policy(policy_file))
    show_result(as_json, vars(result), result.describe())
