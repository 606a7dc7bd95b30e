"""Print the tables of docs/results/speed.md: python benchmarks/speed/run.py [TABLE ...]

It needs Linux, the `gym` extra and 8 GB of disk. `--peers` names a Python made like this:

    pip install torch scikit-learn matplotlib pygame opencv-python-headless tqdm joblib
    pip install --no-deps mushroom-rl==1.10.2
"""

import tempfile
from pathlib import Path
from types import SimpleNamespace

import click
from acting import act, rollouts
from interfaces import interfaces
from training import fit, scale

TABLES = {table.__name__: table for table in (fit, scale, rollouts, act, interfaces)}


@click.command()
@click.argument("tables", nargs=-1, type=click.Choice(list(TABLES)))
@click.option("--peers", type=click.Path(exists=True), help="A Python that has MushroomRL.")
@click.option("--folder", type=click.Path(file_okay=False), help="Keep the logs here, to reuse.")
@click.option("--most", default=100_000_000, help="Leave out logs longer than this.")
def main(tables, peers, folder, most):
    """Measure rigloop's speed beside its peers'. With no table named, measure all."""
    with tempfile.TemporaryDirectory() as scratch:
        options = SimpleNamespace(peers=peers, folder=Path(folder or scratch), most=most)
        options.folder.mkdir(parents=True, exist_ok=True)
        for name in tables or TABLES:
            TABLES[name](options)


if __name__ == "__main__":
    main()
