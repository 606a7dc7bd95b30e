"""rigloop demo"""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import cycle
from pathlib import Path

import click

import rigloop
from rigloop.cli import options
from rigloop.cli.console import say, show_result
from rigloop_protocol.common.errors import InputError, RunError
from rigloop_protocol.common.files import check_output, make_folder, unused

SHARES = (0.75, 0.25, 0.5, 0.95, 0.4)  # of a reference's range


@click.command("demo")
@click.argument("task_name", metavar="[TASK]", default="pendulum")
@options.output("DIR", "By default, a new rigloop-demo.", required=False)
@click.option("--duration", type=options.SECONDS, default=10.0, help="Seconds of control.")
@options.seed
@options.overwrite
@options.as_json
def command(
    task_name: str, output: Path | None, duration: float, seed: int, overwrite: bool, as_json: bool
) -> None:
    """Collect, train, then control in real time, with a live plot.

    TASK is pendulum, bicycle, servo, furuta, another built-in task, or a task file.
    """
    from rigloop.cli.summaries import describe_run
    from rigloop.launching.supervisor import launch

    task = rigloop.load_task(task_name)
    folder = output or unused(Path("rigloop-demo"))
    make_folder(folder)
    policy_file = folder / "policy.json"
    check_output(policy_file, "policy")
    for picture in ("live.png", "episode.png", "sheet.png"):
        check_output(folder / picture, "picture")

    if task.action.range and task.episode.holds_when:  # One log will not show its goal.
        policy = _tuned(task, folder, seed)
    else:
        policy = _trained(task, task_name, folder / "random.mcap", seed, overwrite)
    policy.save(policy_file)

    say(f"3/3 Controlling in real time, at {1 / task.period:g} Hz, for {duration:g} s.")
    arguments = {"policy": policy_file, "duration": duration, "picture": folder / "live.png"}
    with _references_moving(task) as address:
        summary, interrupted = launch("run", arguments | {"seed": seed, "address": address})
    click.echo(describe_run(summary), err=as_json)
    if interrupted:
        raise click.Abort
    if task.episode.succeeds_when is not None:
        _draw_whole_episode(policy, seed, folder / "episode.png")
    if task.tracked:
        from rigloop.plots.sheet import draw_inspection

        draw_inspection(rigloop.inspect(policy), folder / "sheet.png")
    fields = {"output": str(folder), "training": policy.report, "run": summary}
    show_result(as_json, fields, f"The log, the policy and the pictures are in {folder}.")


def _trained(
    task: "rigloop.Task", task_name: str, log: Path, seed: int, overwrite: bool
) -> "rigloop.Policy":
    from rigloop.cli.summaries import describe_training
    from rigloop.launching.supervisor import launch

    say(f"1/3 Poking the {task.name} at random, and logging it over ZeroMQ.")
    arguments = {"task": task_name, "log": log, "seed": seed, "overwrite": overwrite}
    summary, interrupted = launch("collect", arguments)
    if interrupted:
        raise click.Abort
    say(f"Logged {summary.ticks:,} transitions in {summary.seconds:.1f} s.")

    say("2/3 Training on that log.")
    policy = rigloop.train(task, rigloop.read_logs(task, log))
    say(describe_training(policy.report))
    return policy


def _tuned(task: "rigloop.Task", folder: Path, seed: int) -> "rigloop.Policy":
    say(f"1/3 and 2/3 Learning the {task.name} from nothing, in rounds of real time.")
    policy = rigloop.tune(task, seed=seed, folder=folder / "rounds", plot=True, progress=say)
    say(policy.report.details["tuning"]["summary"])
    return policy


@contextmanager
def _references_moving(task: "rigloop.Task") -> Iterator[str]:
    """Yield a name for a loop, whose references are then moved as `rigloop set` would."""
    from rigloop.cli.operator import request
    from rigloop_protocol.wire.address import Address
    from rigloop_protocol.wire.messages import Set

    name, done = f"demo-{secrets.token_hex(4)}", threading.Event()
    spans = {key: task.reference[key] for key in task.tracked}

    def move() -> None:
        for share in cycle(SHARES):
            if done.wait(max(1.0, 100 * task.period)):
                return
            values = {key: each.range[0] + share * each.span for key, each in spans.items()}
            with suppress(RunError, InputError):  # The loop is not up yet, or has ended.
                request(Address(name), partial(Set, reference=values))

    if spans:
        threading.Thread(target=move, daemon=True).start()
    try:
        yield name
    finally:
        done.set()


def _draw_whole_episode(policy: "rigloop.Policy", seed: int, path: Path) -> None:
    """A goal may be minutes away, so the way there comes from a fast rollout."""
    from rigloop.plots.recorded import draw_recording

    result = rigloop.evaluate(policy, episodes=1, seed=seed, record=True)
    assert result.each.recording is not None
    verdict = "reached the goal" if result.success_rate else "ended short of the goal"
    status = f"{verdict} after {result.mean_steps * policy.task.period:,.0f} s"
    draw_recording(policy.task, result.each.recording, status, path)
    say(f"A whole episode, in a fast rollout, {status}. Saved {path}.")
