"""The `rigloop` command: finds its subcommands, and turns errors into exit statuses."""

import atexit
import gc
import io
import os
import signal
import sys
from typing import NoReturn

import click

from rigloop.api import polars_guarded
from rigloop.cli.console import CatalogueGroup
from rigloop_protocol.common.errors import InputError, RunError


@click.group(
    cls=CatalogueGroup,
    package="rigloop.commands",
    context_settings={
        "help_option_names": ["-h", "--help"],
        "show_default": True,
        "max_content_width": 100,
    },
)
@click.version_option(package_name="rigloop")
def rigloop() -> None:
    """Turn a short log of a machine poked at random into a real-time controller.

    Start with: rigloop demo
    """


def main() -> NoReturn:
    # Searching Numba's objects for garbage, while importing and at exit, is a third of a command.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # On Windows, a pipe has no Greek letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Otherwise SIGTERM would skip every `finally`, and leave drafts of files behind.
    if signal.getsignal(signal.SIGINT) != signal.SIG_DFL:  # A launched node asks to die quietly.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(_run())
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "rigloop"
        _fail(f"{error.format_message()} See `{command} --help`.", 2)
    except InputError as error:
        _fail(str(error), 2)
    except RunError as error:
        _fail(str(error), 1)
    except OSError as error:
        # Python would try again, on its way out, to write what standard output did not take.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        cause = error.strerror or error
        _fail(f"{error.filename or 'the output was cut short'}: {cause}.", 1)
    except MemoryError:
        _fail("this machine has too little memory for the job. Make it smaller.", 1)
    except (click.Abort, KeyboardInterrupt):
        click.echo("Interrupted.", err=True)
        sys.exit(130)


def _run() -> int | None:
    try:
        with polars_guarded():
            status: int | None = rigloop.main(prog_name="rigloop", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        return 0
    return status


def _fail(message: str, status: int) -> NoReturn:
    click.echo(f"error: {message}", err=True)
    sys.exit(status)
