"""rigloop stop"""

from pathlib import Path

import click

from rigloop.cli import options
from rigloop.cli.console import show_result

LOOK_AGAIN = 0.5  # Seconds, in which a launcher shows itself, and a plant restores deleted files.


@click.command("stop")
@click.option("--address", help="The loop's name, or tcp://HOST:PORT. By default, every local one.")
@options.keys
@options.as_json
def command(address: str | None, keys: Path | None, as_json: bool) -> None:
    """Latch the safe command, until `rigloop release`."""
    import time
    from concurrent.futures import ThreadPoolExecutor

    from rigloop_protocol.common.errors import InputError
    from rigloop_protocol.wire.address import NO_LOOP, Address, running_loops
    from rigloop_protocol.wire.stops import post_stop

    named = None if address is None else Address(address, keys)
    # A loop that is named with keys is left to judge those keys.
    if posted := named is None or named.keys is None:
        post_stop(named)

    from rigloop.cli.operator import request
    from rigloop_protocol.wire.messages import Stop

    def stop(loop: Address) -> None:
        if not (posted and loop in starting):
            request(loop, Stop)
        click.echo(f"Stopped {loop}. The safe command holds until `rigloop release`.", err=as_json)

    if named is None and not running_loops():
        time.sleep(LOOK_AGAIN)
    running = running_loops()
    coming = dict.fromkeys([*running_loops("launch"), *running_loops("tuning")])
    starting = [loop for loop in coming if loop not in running]
    # Somebody who types this in a hurry must not be asked which loop they mean.
    loops = [*running, *starting] if named is None else [named]
    if not loops:
        raise InputError(f"{NO_LOOP} Any that is just starting will begin stopped.")
    with ThreadPoolExecutor(len(loops)) as pool:
        list(pool.map(stop, loops))
    if as_json:
        show_result(as_json, {"loops": [loop.text for loop in loops]}, "")
