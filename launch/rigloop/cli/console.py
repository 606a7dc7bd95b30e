"""How every command talks: results on standard output, and all else on standard error."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from rigloop_protocol.common.catalogue import module_named, names_in


class CatalogueGroup(click.Group):
    """A group whose subcommands are the `command` of each module in a package."""

    def __init__(self, *args: Any, package: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._package = package

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(names_in(self._package))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        command: click.Command = module_named(cmd_name, self._package, "command").command
        return command


def say(text: str) -> None:
    """Tell the user how things are going."""
    click.echo(text, sys.stderr)  # Unlike err=True, this lets a progress bar make room.


def show_result(as_json: bool, fields: object, text: str) -> None:
    """Print a command's result, for a program or for a person."""
    import msgspec

    if as_json:  # In ASCII, which no terminal's or pipe's encoding can spoil.
        text = json.dumps(json.loads(msgspec.json.encode(fields)), separators=(",", ":"))
    click.echo(text)


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Show a bar on a terminal; yield the function to call with how much is done."""
    if not os.isatty(2):
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    count = "{task.completed:,}" + ("" if total is None else f" of {total:,}")
    columns = ("{task.description}", BarColumn(), count, TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bars:
        bar = bars.add_task(label, total=total)
        yield lambda done: bars.update(bar, completed=done)
