"""rigloop launch"""

from typing import Any

import click

from rigloop.cli import options
from rigloop.cli.console import show_result


@click.command("launch")
@click.argument("file")
@click.argument("arguments", metavar="[NAME:=VALUE]...", nargs=-1)
@click.option("--show-args", is_flag=True, help="List the file's arguments, and start nothing.")
@options.untested
@options.changes
@options.as_json
def command(
    file: str,
    arguments: tuple[str, ...],
    show_args: bool,
    untested: bool,
    changes: dict[str, Any],
    as_json: bool,
) -> None:
    """Start the nodes of a launch file.

    FILE is a TOML file or a built-in one: collect, learn, run, rough-sensors, rough-actuator.
    """

    from rigloop.cli.summaries import describe_run
    from rigloop.launching.file import launch_path, read_arguments
    from rigloop.launching.supervisor import launch

    if show_args:
        declared = read_arguments(launch_path(file))
        lines = [
            f"{name}:={'(required)' if a.default is None else a.default}  {a.help}".rstrip()
            for name, a in declared.items()
        ]
        show_result(as_json, declared, "\n".join(lines))
        return
    pairs = [text.partition(":=") for text in arguments]
    for name, separator, _ in pairs:
        if not separator:
            raise click.UsageError(f'"{name}" is not an argument. Write it as NAME:=VALUE.')
    summary = launch(file, {name: value for name, _, value in pairs}, changes, untested).summary
    text = describe_run(summary) if summary.ticks else "The nodes have ended."
    show_result(as_json, summary, text)
