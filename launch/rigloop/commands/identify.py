"""rigloop identify"""

from pathlib import Path
from typing import Any

import click

import rigloop
from rigloop.cli import options
from rigloop.cli.console import progress, say, show_result
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.files import check_output


@click.command("identify")
@options.task
@click.argument("logs", metavar="LOG...", type=options.PATH, nargs=-1, required=True)
@options.output("MODEL", "The model file to write.", required=False)
@click.option("--report", type=options.PATH, help="Draw its predictions and its response here.")
@click.option("--no-check", is_flag=True, help="Fit even data that the check would refuse.")
@options.seed
@options.settings
@options.as_json
def command(
    task_name: str,
    logs: tuple[Path, ...],
    output: Path | None,
    report: Path | None,
    no_check: bool,
    seed: int,
    changes: dict[str, Any],
    as_json: bool,
) -> None:
    """Fit a model of the plant to logs, and show it and its errors."""
    from rigloop.cli.model_summary import model_summary
    from rigloop.cli.summaries import describe_sources
    from rigloop_trainer.data.checks.checking import check_data

    if output is not None:
        check_output(output, "model", report, *logs)
    if report is not None:
        from rigloop.plots.pictures import check_picture

        check_picture(report)
    task = rigloop.load_task(task_name, changes)
    with progress("Transitions read") as show:
        data = rigloop.read_logs(task, logs, show)
    say("\n".join(describe_sources(data.sources)))
    for note in check_data(task, data, coverage=False, strict=not no_check):
        say(note)
    with progress("Fitting"):
        identified = rigloop.identify(task, data, seed)
    if identified.fatal:
        raise InputError(identified.fatal.words)
    fields, text = model_summary(identified)
    if report is not None:
        from rigloop.plots.model import draw_model

        draw_model(identified, report)
    if output is not None:
        identified.save(output)
        fields, text = fields | {"output": str(output)}, f"{text}\nSaved {output}."
    show_result(as_json, fields, text)
