"""rigloop stop"""

from pathlib import Path

import click

from rigloop.cli import options
from rigloop.cli.console import show_result


@click.command("stop")
@click.option("--address", help="The loop's name, or tcp://HOST:PORT. By default, every local one.")
@options.keys
@options.as_json
def command(address: str | None, keys: Path | None, as_json: bool) -> None:
    """Latch the safe command, until `rigloop release`."""
    from concurrent.futures import ThreadPoolExecutor

    from rigloop.cli.operator import request
    from rigloop_protocol.wire.address import Address, running_addresses
    from rigloop_protocol.wire.messages import Stop

    def stop(loop: Address) -> None:
        request(loop, Stop)
        click.echo(f"Stopped {loop}. The safe command holds until `rigloop release`.", err=as_json)

    # Somebody who types this in a hurry must not be asked which loop they mean.
    loops = running_addresses(address, keys)
    with ThreadPoolExecutor(len(loops)) as pool:
        list(pool.map(stop, loops))
    if as_json:
        show_result(as_json, {"loops": [loop.text for loop in loops]}, "")
