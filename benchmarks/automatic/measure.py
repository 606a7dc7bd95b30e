"""Measure automatic training in the true plants: python benchmarks/automatic/measure.py --help"""

import time

import cases
import click
import numpy as np
from msgspec.structs import replace

import rigloop
from rigloop_trainer.auto.verdict import READY

names = click.argument("names", nargs=-1)


def seeds(count):
    """Tuning used seeds below 100."""

    def with_options(command):
        first = click.option("--first", default=100, help="The first seed.")
        return first(click.option("--seeds", default=count, help="How many.")(command))

    return with_options


def chosen(all_cases, names):
    return {name: case for name, case in all_cases.items() if not names or name in names}.items()


def train_in_rounds(case, seed, task=None):
    """Return the last policy, and the longest fit's seconds."""
    logs, policy, longest = [], None, 0.0
    for round_ in range(case.rounds):
        logs.append(case.log(seed + 1000 * round_, case.transitions // case.rounds, policy))
        data, began = rigloop.Transitions.joined(logs), time.perf_counter()
        policy = rigloop.train(task or case.task, data, auto=True, explore=True, seed=seed)
        longest = max(longest, time.perf_counter() - began)
    return policy, longest


@click.group()
def measure():
    pass


@measure.command()
@names
@seeds(10)
def classics(names, first, seeds):
    """Gymnasium's tasks and the paper's pendulum, against their usual marks."""
    for name, case in chosen(cases.classics(), names):
        results, times, met = [], [], 0
        for seed in range(first, first + seeds):
            policy, seconds = train_in_rounds(case, seed)
            results.append(case.result(case.judge(policy, seed)))
            times.append(seconds)
            met += results[-1] >= case.mark and not policy.exploration_only
        print(
            f"{name}: {met} of {seeds} reach {case.mark}; median {np.median(results):.1f}", end=""
        )
        print(f"; longest fit {max(times):.1f} s; each {np.round(results).tolist()}", flush=True)


@measure.command()
@names
@seeds(3)
def suite(names, first, seeds):
    """Whether forecasts come true, on sixteen rigs."""
    forecast_ready = came_true = in_range = total = 0
    for name, case in chosen(cases.suite(), names):
        for seed in range(first, first + seeds):
            policy, _ = train_in_rounds(case, seed)
            forecast, truth = policy.report.forecast, case.judge(policy, seed)
            ready, returns = not policy.exploration_only, forecast.mean_return
            total, forecast_ready = total + 1, forecast_ready + ready
            came_true += ready and truth.success_rate >= READY
            in_range += returns.low <= truth.mean_return <= returns.high
            print(
                f"{name} ({'tuned' if case.tuned else 'held out'}) {seed}: "
                f"{'ready' if ready else 'refused'}, success {forecast.success_rate.mean:.2f} -> "
                f"{truth.success_rate:.2f}, return {returns.low:.4g} to {returns.high:.4g} -> "
                f"{truth.mean_return:.4g}",
                flush=True,
            )
    print(f"{forecast_ready} of {total} forecast to succeed, and {came_true} of those did.")
    print(f"The return was in its range in {in_range} of {total}.")


@measure.command()
@names
@seeds(10)
def bicycle(names, first, seeds):
    """The share of rides that arrive, against the default recipe on the same logs."""
    for name, case in chosen(cases.bicycles(), names):
        shares = []
        for seed in range(first, first + seeds):
            recipe = rigloop.train(case.task, case.log(seed), check=False)
            policies = (train_in_rounds(case, seed)[0], recipe)
            shares.append([case.judge(policy, seed).success_rate for policy in policies])
        auto, recipe = np.mean(shares, axis=0)
        print(f"{name}: automatic {auto:.1%}, default recipe {recipe:.1%}; each {shares}")


@measure.command()
@names
@seeds(3)
def smooth(names, first, seeds):
    """The change of command per tick in an episode's last quarter, and the return."""
    for name, case in chosen(cases.classics() | cases.suite(), names or ["swing-up", "tank"]):
        for is_smooth in (False, True):
            task = replace(case.task, action=replace(case.task.action, smooth=is_smooth))
            figures = []
            for seed in range(first, first + seeds):
                policy, _ = train_in_rounds(case, seed, task)
                truth = case.judge(policy, seed, record=True)
                commands = truth.each.recording.commands[0].reshape(case.episodes, -1)[:, :-1]
                late = commands[:, commands.shape[1] * 3 // 4 :]
                figures.append([np.abs(np.diff(late)).mean(), truth.mean_return])
            change, earned = np.mean(figures, axis=0)
            print(f"{name}, smooth = {is_smooth}: change {change:.3g}, return {earned:.4g}")


if __name__ == "__main__":
    measure()
