"""rigloop keys"""

from pathlib import Path

import click

from rigloop.cli import options
from rigloop.cli.console import show_result


@click.command("keys")
@click.argument("folder", metavar="DIR", type=options.PATH)
@options.as_json
def command(folder: Path, as_json: bool) -> None:
    """Make the keys that a loop needs to cross a network."""
    from rigloop_protocol.wire.keys import make_keys

    make_keys(folder)
    show_result(
        as_json,
        {"output": str(folder)},
        f"Saved keys in {folder}. Give --keys to every node. Other machines need plant.key, "
        "node.key and node.key_secret; plant.key_secret stays with the plant.",
    )
