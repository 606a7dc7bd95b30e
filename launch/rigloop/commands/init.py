"""rigloop init"""

import shlex
from pathlib import Path
from typing import Any

import click

from rigloop.cli import options
from rigloop.cli.console import show_result
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.files import check_output, replacing


@click.command("init")
@click.argument("table", type=options.PATH)
@options.output("TASK", "The task file to write; else it is shown.", required=False)
@options.overwrite
@options.settings
@options.as_json
def command(
    table: Path, output: Path | None, overwrite: bool, changes: dict[str, Any], as_json: bool
) -> None:
    """Draft a task file from a table: CSV, Parquet or NumPy.

    If the table is ambiguous, settle it as in --set table.decimal=,
    """
    from rigloop.drafting.draft import draft
    from rigloop.drafting.survey import Survey
    from rigloop_trainer.data.sources import own_log
    from rigloop_trainer.data.tables.opening import open_table, table_options

    if output is not None:
        check_output(output, "task file", table, replace=overwrite)
    if own_log(table):
        raise InputError(f"{table} is a log, which has its task already. Give a table.")
    settled = table_options(changes)
    text = draft(Survey(open_table(table, settled)), (output or table).stem, settled)
    if output is None:
        show_result(as_json, {"text": text}, text.rstrip())
        return
    with replacing(output) as unfinished:
        unfinished.write_text(text, encoding="utf-8")
    next_step = shlex.join(["rigloop", "train", str(output), str(table), "-o", "policy.json"])
    show_result(
        as_json,
        {"output": str(output), "text": text},
        f"Saved {output}. Settle the lines marked DECIDE, then run:\n  {next_step}",
    )
