"""rigloop export"""

from pathlib import Path

import click

import rigloop
from rigloop.cli import options
from rigloop.cli.console import show_result


@click.command("export")
@options.policy
@options.output("NAME.h", "The file to write.")
@options.as_json
def command(policy_file: Path, output: Path, as_json: bool) -> None:
    """Write a policy as one C header, for a microcontroller."""
    policy = rigloop.load_policy(policy_file)
    result, untested = rigloop.export(policy, output), policy.report.forecast is None
    name = result.name
    text = f"Saved {output}, which declares {name}_state, {name}_reset and {name}_act."
    if result.arithmetic == "double":
        text += (
            f"\nFloats would change {1 - result.agreement_in_floats:.2%} of this policy's "
            "commands, so it computes in 64-bit doubles, which an AVR lacks. To get floats, "
            "bring each signal near zero with `offset`, or give the basis a ridge, and train again."
        )
    if untested:
        text += (
            "\nThis policy is untested: it has no forecast, and a board will run it unchecked. "
            "Training with no --method makes one."
        )
    show_result(as_json, result._asdict() | {"untested": untested}, text)
