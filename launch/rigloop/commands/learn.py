"""rigloop learn"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

import rigloop
from rigloop.cli import options
from rigloop.cli.console import progress, say, show_result
from rigloop_protocol.common.errors import InputError, RunError
from rigloop_protocol.common.files import check_output


@click.command("learn")
@options.task
@options.policy_output
@options.learning_method
@options.start
@click.option("--episodes", type=options.EPISODES, help="By default, the task's learn.episodes.")
@options.learning_epsilon
@options.real_time
@options.duration
@options.record
@click.option("--plot", is_flag=True, help="Draw the run as it goes.")
@options.seed
@options.overwrite
@options.untested
@options.changes
@options.as_json
def command(
    task_name: str,
    output: Path,
    method: str | None,
    start: Path | None,
    episodes: int | None,
    epsilon: float | None,
    real_time: bool,
    seed: int,
    untested: bool,
    changes: dict[str, Any],
    as_json: bool,
    **for_nodes: Any,
) -> None:
    """Learn on line, while acting.

    It runs in one process, at full speed. With hardware, --real-time, --duration, --record or
    --plot, the plant and the learner are nodes, and Ctrl-C saves what has been learned.
    """
    import msgspec

    from rigloop.cli.summaries import describe_learning, describe_run
    from rigloop_simulator.plant import plant_of
    from rigloop_trainer.lspi.online.checkpoints import draft_beside
    from rigloop_trainer.lspi.online.settings import task_to_learn

    check_output(output, "policy", for_nodes["log"])
    first = None if start is None else rigloop.load_policy(start)
    task = rigloop.load_task(task_name, changes)
    task = task_to_learn(task, first, method=method, episodes=episodes, epsilon=epsilon)
    real_time |= plant_of(task).hardware
    fields: dict[str, Any] = {}
    draft = draft_beside(output)
    if real_time or any(for_nodes[key] for key in ("duration", "log", "plot")):
        from rigloop.launching.supervisor import launch

        arguments = {"task": task_name, "output": output, "method": method, "from": start}
        arguments |= {
            "episodes": episodes or (None if for_nodes["duration"] else task.learn.episodes)
        }
        arguments |= {"epsilon": epsilon, "seed": seed, "lockstep": not real_time, "draft": draft}
        with _telling_of(draft):
            summary, interrupted = launch("learn", arguments | for_nodes, changes, untested)
        if not draft.exists():
            raise click.Abort() if interrupted else RunError("the run gave nothing to learn from.")
        say(describe_run(summary))
        policy, fields = rigloop.load_policy(draft), {"run": summary}
    else:
        with _telling_of(draft), progress("Episodes", task.learn.episodes) as show:
            policy = rigloop.learn(
                task, start=first, seed=seed, progress=show, salvage=lambda p: p.save(draft)
            )
    policy.save(output)
    draft.unlink(missing_ok=True)
    counts = {key: policy.report.details[key] for key in ("episodes", "failures")}
    fields |= counts | msgspec.to_builtins(policy.report)
    show_result(as_json, fields, f"{describe_learning(policy.report)}\nSaved {output}.")


@contextmanager
def _telling_of(draft: Path) -> Iterator[None]:
    """If the run fails, say where its work is, ahead of the error."""
    try:
        yield
    except (InputError, RunError):
        if draft.exists():
            say(f"The run failed, so nothing was replaced. What was learned is in {draft}.")
        raise
