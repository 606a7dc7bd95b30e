"""rigloop release"""

from pathlib import Path

import click

from rigloop.cli import options
from rigloop.cli.console import show_result


@click.command("release")
@options.running_address
@options.keys
@options.as_json
def command(address: str | None, keys: Path | None, as_json: bool) -> None:
    """Undo `rigloop stop`, or tell a rig that is waiting to go."""
    from rigloop.cli.operator import request
    from rigloop_protocol.wire.address import running_address
    from rigloop_protocol.wire.messages import Release

    loop = running_address(address, keys)
    request(loop, Release)
    show_result(as_json, {"loops": [loop.text]}, f"Released {loop}.")
