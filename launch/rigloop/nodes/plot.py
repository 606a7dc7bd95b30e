"""rigloop node plot"""

from pathlib import Path

import click

from rigloop.cli import options


@click.command("plot")
@click.option(
    "--picture",
    type=options.PATH,
    help="Save the last frame here. With no display, a free name like TASK.png.",
)
@click.option("--rounds", is_flag=True, hidden=True)
@options.node_address
@options.keys
@options.patience
def command(
    picture: Path | None, rounds: bool, address: str, keys: Path | None, patience: float
) -> None:
    """Draw a running loop. With no display, save a picture at its end instead."""
    from rigloop.plots.live import serve_plot
    from rigloop.plots.pictures import check_picture
    from rigloop.plots.rounds import serve_window
    from rigloop_protocol.wire.address import Address

    if picture is not None:
        check_picture(picture)
    if rounds:
        serve_window(Address(address, keys))
    else:
        serve_plot(Address(address, keys), picture, patience)
