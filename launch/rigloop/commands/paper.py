"""rigloop paper"""

import time
from pathlib import Path

import click

from rigloop.cli import options
from rigloop.cli.console import progress, say, show_result
from rigloop_protocol.common.catalogue import module_named, names_in

EXPERIMENTS = "rigloop.paper.experiments"


@click.command("paper", epilog=f"The experiments: {', '.join(names_in(EXPERIMENTS))}.")
@click.argument("names", metavar="[NAME]...", nargs=-1)
@options.output("DIR", "The folder to write.")
@click.option("--quick", is_flag=True, help="Two seeds and short curves: only shows that it runs.")
@click.option(
    "--seeds", type=options.whole(2, 100_000), help="For each point: 100, and a fifth for bicycle."
)
@click.option("--seed", type=options.whole(0, 2**31), default=0, help="The first seed.")
@options.cluster
@options.as_json
def command(
    names: tuple[str, ...],
    output: Path,
    quick: bool,
    seeds: int | None,
    seed: int,
    cluster: str | None,
    as_json: bool,
) -> None:
    """Run the published experiments, as tables and figures.

    Each writes NAME.md and NAME.png. With no NAME, all are run, which takes a few minutes.
    """
    from rigloop.paper.results import table_of, write_result
    from rigloop.paper.sweep import Sweep
    from rigloop_protocol.common.files import check_output, make_folder
    from rigloop_trainer.parallel.blas import one_blas_thread

    modules = [module_named(n, EXPERIMENTS, "experiment") for n in names or names_in(EXPERIMENTS)]
    make_folder(output)
    check_output(output / "table.md", None)
    began, tables = time.perf_counter(), {}
    for module in modules:
        name, started = module.__name__.rpartition(".")[2].replace("_", "-"), time.perf_counter()
        with progress(name) as show, one_blas_thread():
            result = module.run(Sweep(seeds or (2 if quick else 100), seed, quick, cluster, show))
        write_result(result, output, name)
        say(f"Saved {output / name}.md and .png ({time.perf_counter() - started:.0f} s).")
        tables[name] = result.rows
    show_result(
        as_json,
        {
            "experiments": {name: [row._asdict() for row in rows] for name, rows in tables.items()},
            "seconds": time.perf_counter() - began,
        },
        "\n\n".join(f"## {name}\n\n{table_of(rows)}" for name, rows in tables.items()),
    )
