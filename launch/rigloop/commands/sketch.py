"""rigloop sketch"""

from pathlib import Path
from typing import Any

import click

import rigloop
from rigloop.cli import options
from rigloop.cli.console import show_result


@click.command("sketch")
@options.task
@options.output("DIR", "The folder to write.")
@options.changes
@options.as_json
def command(task_name: str, output: Path, changes: dict[str, Any], as_json: bool) -> None:
    """Write the board's side of a serial rig, as an Arduino sketch."""
    from rigloop.sketches import write_sketch

    sketch = write_sketch(rigloop.load_task(task_name, changes), output)
    show_result(
        as_json,
        {"output": str(sketch)},
        f"Saved {sketch}. Name its pins, fit sense() and drive() to your wiring, then upload it.",
    )
