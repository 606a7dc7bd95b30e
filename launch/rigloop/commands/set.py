"""rigloop set"""

from pathlib import Path

import click

from rigloop.cli import options
from rigloop.cli.console import show_result


@click.command("set")
@click.argument(
    "reference", metavar="NAME=VALUE...", nargs=-1, required=True, callback=options.references_in
)
@options.running_address
@options.keys
@options.as_json
def command(
    reference: dict[str, float], address: str | None, keys: Path | None, as_json: bool
) -> None:
    """Change references of a running loop, in their declared units."""
    from rigloop.cli.operator import request
    from rigloop_protocol.wire.address import running_address
    from rigloop_protocol.wire.messages import Set

    loop = running_address(address, keys)
    request(loop, lambda run: Set(run, reference))
    values = " and ".join(f"{name} = {value:g}" for name, value in reference.items())
    show_result(
        as_json, {"loops": [loop.text], "reference": reference}, f"{loop} now has {values}."
    )
