"""rigloop evaluate"""

from pathlib import Path
from typing import Any

import click

import rigloop
from rigloop.cli import options
from rigloop.cli.console import progress, show_result


@click.command("evaluate")
@options.policy
@click.option("--episodes", type=options.EPISODES, default=100, help="How many to run.")
@options.reference
@options.seed
@options.other_task
@options.changes
@options.as_json
def command(
    policy_file: Path,
    episodes: int,
    reference: dict[str, float],
    seed: int,
    task_name: str | None,
    changes: dict[str, Any],
    as_json: bool,
) -> None:
    """Measure a policy in fast closed-loop rollouts."""

    from rigloop.cli.summaries import FITTED, describe_tracking
    from rigloop.tasks import task_to_run

    policy = rigloop.load_policy(policy_file)
    task = task_to_run(policy_file, policy, task_name, changes)
    with progress("Episodes", episodes) as show:
        result = rigloop.evaluate(
            policy, episodes, seed, task=task, reference=reference, progress=show
        )
    show_result(
        as_json,
        {name: x for name, x in vars(result).items() if name != "each"},
        f"{FITTED}\n"
        * result.fitted_plant
        + f"{result.episodes:,} episodes of {task.name}: {result.success_rate:.1%} succeeded and "
        f"{result.failure_rate:.1%} failed.\n"
        f"Mean steps {result.mean_steps:,.1f}, mean return {result.mean_return:,.4g}."
        + "".join(f"\n{line}" for line in describe_tracking(result.tracking)),
    )
