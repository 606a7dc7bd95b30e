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
@click.argument("tables", metavar="TABLE...", type=options.PATH, nargs=-1, required=True)
@options.output("TASK", "The task file to write; else it is shown.", required=False)
@options.overwrite
@options.settings
@options.as_json
def command(
    tables: tuple[Path, ...],
    output: Path | None,
    overwrite: bool,
    changes: dict[str, Any],
    as_json: bool,
) -> None:
    """Draft a task file from a table, a ROS bag, or one file for each topic.

    If the table is ambiguous, settle it as in --set table.decimal=,
    """
    from rigloop.drafting.draft import doubts, draft
    from rigloop.drafting.survey import survey_of
    from rigloop_trainer.data.logs import own_log
    from rigloop_trainer.data.readers.opening import table_options

    if output is not None:
        check_output(output, "task file", *tables, replace=overwrite)
    for table in filter(own_log, tables):
        raise InputError(f"{table} is a log, which has its task already. Give a table.")
    settled = table_options(changes)
    survey = survey_of(tables, settled)
    text, unsure = draft(survey, (output or tables[0]).stem, settled), list(doubts(survey))
    if output is None:
        show_result(as_json, {"text": text, "doubts": unsure}, text.rstrip())
        return
    with replacing(output) as unfinished:
        unfinished.write_text(text, encoding="utf-8")
    next_step = shlex.join(["rigloop", "train", *map(str, [output, *tables]), "-o", "policy.json"])
    show_result(
        as_json,
        {"output": str(output), "text": text, "doubts": unsure},
        "\n".join([*unsure, f"Saved {output}. Settle the lines marked DECIDE, then run:"])
        + f"\n  {next_step}",
    )
