"""rigloop train"""

from pathlib import Path
from typing import Any

import click

import rigloop
from rigloop.cli import options
from rigloop.cli.console import progress, say, show_result
from rigloop_protocol.common.catalogue import names_in
from rigloop_protocol.common.errors import InputError, RunError
from rigloop_protocol.common.files import check_output, kind_of, replacing, unused

METHODS = names_in("rigloop_trainer.methods")


@click.command("train")
@options.task
@click.argument("logs", metavar="[LOG...]", type=options.PATH, nargs=-1)
@options.policy_output
@click.option("--method", help=f"How to learn: {', '.join(METHODS)}. Its policy is untested.")
@click.option("--auto", is_flag=True, help="Fit a plant and choose; the default with no basis.")
@click.option("--law", metavar="lqg|pid", help="For references: take the best law of this kind.")
@click.option("--model", type=options.PATH, help="Use this model file; logs are then optional.")
@click.option("--explore", is_flag=True, help="Save even an unfit policy, to collect with.")
@click.option("--doubled", is_flag=True, help="Draw second next states from the plant, for brm.")
@options.start
@click.option("--max-iterations", type=options.whole(1, 100_000), help="Stop after this many.")
@click.option("--report", type=options.PATH, help="Draw coverage, convergence and the policy here.")
@click.option("--no-check", is_flag=True, help="Train even on data that the check would refuse.")
@options.cluster
@options.seed
@options.changes
@options.as_json
def command(
    task_name: str,
    logs: tuple[Path, ...],
    output: Path,
    method: str | None,
    auto: bool,
    law: str | None,
    model: Path | None,
    explore: bool,
    doubled: bool,
    start: Path | None,
    max_iterations: int | None,
    report: Path | None,
    no_check: bool,
    cluster: str | None,
    seed: int,
    changes: dict[str, Any],
    as_json: bool,
) -> None:
    """Learn a policy from logs, ROS bags or tables."""
    import msgspec

    from rigloop.cli.summaries import describe_sources, describe_training
    from rigloop_controller.report import Refusal

    if doubled and (method or "").lower() != "brm":
        raise click.UsageError("only --method brm uses --doubled. Add that, or leave this out.")
    if not logs and model is None:
        raise click.UsageError("Missing argument 'LOG...'. Give logs, or --model.")
    check_output(output, "policy", report, *logs)
    if report is not None:
        from rigloop.plots.pictures import check_picture

        check_picture(report)
    task = rigloop.load_task(task_name, changes)
    first = None if start is None else rigloop.load_policy(start)
    identified = None if model is None else rigloop.load_model(model).for_task(task)
    with progress("Transitions read") as show:
        data = rigloop.read_logs(task, logs, show) if logs else _simulated(task, model, seed)
    if doubled:
        data = rigloop.doubled(task, data, seed)
    say(f"Training on {len(data):,} transitions.")
    try:
        with progress("Training") as show:
            policy = rigloop.train(
                task,
                data,
                method,
                auto=auto or None,
                law=law,
                model=identified,
                explore=explore,
                cluster=cluster,
                start=first,
                max_iterations=max_iterations,
                seed=seed,
                progress=lambda iteration, _: show(iteration),
                check=bool(logs) and not no_check,
            )
    except (InputError, RunError) as error:
        found = [describe_training(error.report)] if isinstance(error, Refusal) else []
        say("\n".join([*describe_sources(data.sources), *found]))
        raise
    text = describe_training(policy.report)
    if (doubt := _doubt(policy)) and kind_of(output):
        text += f"\nThis policy {doubt}, so {output} is as it was."
        output = unused(output)
    with replacing(output) as draft:  # If the picture fails, the old policy stays.
        policy.save(draft)
        if report is not None:
            rigloop.draw_training(policy, data, report)
    fields = msgspec.to_builtins(policy.report) | {"output": str(output)}
    show_result(as_json, fields, f"{text}\nSaved {output}.")


def _simulated(task: "rigloop.Task", model: Path | None, seed: int) -> "rigloop.Transitions":
    """Return random commands in a model, to stand in for the logs that it was fitted to."""
    from rigloop_trainer.data.streaming import transitions_in

    say(f"With no log, transitions are simulated in {model}.")
    brief = {"collect.episodes": 50, "collect.max_steps": min(task.episode.max_steps, 200)}
    collected = rigloop.collect(rigloop.load_task(task, brief, plant=model), seed=seed)
    return transitions_in(task, ([recording] for recording in collected.recordings))


def _doubt(policy: "rigloop.Policy") -> str | None:
    """Return why a policy may not take another's place, if it may not."""
    if policy.exploration_only:
        return "is fit only for collecting"
    settled = policy.report.converged or policy.report.forecast is not None
    return None if settled else "did not settle"
