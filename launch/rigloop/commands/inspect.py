"""rigloop inspect"""

from pathlib import Path

import click

import rigloop
from rigloop.cli import options
from rigloop.cli.console import show_result


@click.command("inspect")
@options.policy
@options.output("PICTURE", "Draw the responses and the loop here.", required=False)
@options.as_json
def command(policy_file: Path, output: Path | None, as_json: bool) -> None:
    """Show a policy's law, responses and margins, in its model."""
    from rigloop.cli.sheets import describe_inspection, inspection_fields

    if output is not None:
        from rigloop.plots.pictures import check_picture

        check_picture(output)
    inspection = rigloop.inspect(rigloop.load_policy(policy_file))
    text = describe_inspection(inspection)
    if output is not None:
        from rigloop.plots.sheet import draw_inspection

        draw_inspection(inspection, output)
        text += f"\nSaved {output}."
    show_result(as_json, inspection_fields(inspection), text)
