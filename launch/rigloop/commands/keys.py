"""rigloop keys"""

from pathlib import Path

import click

from rigloop import options


@click.command("keys")
@click.argument("folder", type=options.PATH)
def command(folder: Path) -> None:
    """Make the keys that a loop needs to cross a network."""
    from rigloop_protocol.wire.keys import make_keys

    make_keys(folder)
    click.echo(
        f"Wrote keys in {folder}. Give --keys to every node. Other machines need plant.key, "
        "node.key and node.key_secret; plant.key_secret stays with the plant."
    )
