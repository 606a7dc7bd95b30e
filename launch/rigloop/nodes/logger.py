"""rigloop node logger"""

from pathlib import Path

import click

from rigloop.cli import options


@click.command("logger")
@click.argument("log", type=options.PATH)
@options.overwrite
@options.node_address
@options.keys
@options.patience
def command(log: Path, overwrite: bool, address: str, keys: Path | None, patience: float) -> None:
    """Write every tick of a run to an MCAP file."""
    from rigloop.logs.logger import serve_logger
    from rigloop_protocol.wire.address import Address

    serve_logger(Address(address, keys), log, overwrite, patience)
