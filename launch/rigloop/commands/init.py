"""rigloop init"""

from pathlib import Path
from typing import Any

import click

from rigloop import options
from rigloop.console import check_output, say
from rigloop_protocol.errors import InputError


@click.command("init")
@click.argument("table", type=options.PATH)
@click.option("-o", "--output", type=options.PATH, help="The task file to write; else it is shown.")
@click.option("--overwrite", is_flag=True, help="Replace the task file if it exists.")
@options.settings
def command(table: Path, output: Path | None, overwrite: bool, changes: dict[str, Any]) -> None:
    """Draft a task file from a table: CSV, Parquet or NumPy.

    If the table is ambiguous, settle it as in --set table.decimal=,
    """
    from rigloop.drafting.draft import draft
    from rigloop.drafting.survey import Survey
    from rigloop_protocol.files import replacing
    from rigloop_protocol.log.container import is_mcap
    from rigloop_protocol.task.schema import TableOptions
    from rigloop_protocol.validation import validate
    from rigloop_trainer.tables.opening import open_table

    if output is not None:
        check_output(output, table)
        if output.exists() and not overwrite:
            raise InputError(f"{output} exists, and would be lost. To replace it, add --overwrite.")
    if table.is_file() and is_mcap(table):
        raise InputError(f"{table} is a log, which has its task already. Give a table.")
    given = {key.removeprefix("table."): value for key, value in changes.items()}
    settled = validate(given, TableOptions, "table")
    text = draft(Survey(open_table(table, settled)), (output or table).stem, settled)
    if output is None:
        click.echo(text, nl=False)
        return
    with replacing(output) as unfinished:
        unfinished.write_text(text, encoding="utf-8")
    say(
        f"Wrote {output}. Settle the lines marked DECIDE, then run:\n"
        f"  rigloop train {output} {table} -o policy.json"
    )
