"""rigloop sketch"""

from pathlib import Path
from typing import Any

import click

import rigloop
from rigloop import options


@click.command("sketch")
@options.task
@click.option(
    "-o", "--output", type=options.PATH, required=True, metavar="DIR", help="The folder to write."
)
@options.changes
def command(task_name: str, output: Path, changes: dict[str, Any]) -> None:
    """Write the board's side of a serial rig, as an Arduino sketch."""
    from rigloop.sketches import write_sketch

    sketch = write_sketch(rigloop.load_task(task_name, changes), output)
    click.echo(f"Saved {sketch}. Write its sense() and drive() for your wiring, then upload it.")
