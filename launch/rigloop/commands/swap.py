"""rigloop swap"""

from pathlib import Path

import click

from rigloop.cli import options
from rigloop.cli.console import show_result


@click.command("swap")
@options.policy
@options.untested
@options.running_address
@options.keys
@options.as_json
def command(
    policy_file: Path, untested: bool, address: str | None, keys: Path | None, as_json: bool
) -> None:
    """Give a running controller another policy, between two ticks."""
    from rigloop.cli.operator import request
    from rigloop_protocol.common.files import read_text
    from rigloop_protocol.wire.address import running_address
    from rigloop_protocol.wire.messages import MAX_MESSAGE_BYTES, Swap

    text = read_text(policy_file, "policy file", MAX_MESSAGE_BYTES - 8192)
    loop = running_address(address, keys)
    request(loop, lambda run: Swap(run, str(policy_file), text, untested))
    show_result(
        as_json, {"loops": [loop.text]}, f"The controller of {loop} now follows {policy_file}."
    )
