"""Measure automatic training in the true plants: python benchmarks/automatic/measure.py --help"""

import cases
import click
import numpy as np
from cases import heading, row

import rigloop
from rigloop_trainer.evaluation.assessment import READY


@click.group()
def measure():
    """Each command prints its figures of docs/results/control.md."""


def command(all_cases, count, usual=()):
    """Make a command of a function, which is given the chosen cases, each with its seeds."""

    def register(function):
        @measure.command(function.__name__, help=function.__doc__)
        @click.argument("names", nargs=-1, type=click.Choice(list(all_cases)))
        @click.option("--seeds", default=count, help="How many.")
        @click.option("--first", type=int, help="The first seed, if not the case's own.")
        def run(names, seeds, first):
            chosen = [all_cases[name] for name in names or usual or all_cases]
            firsts = [case.first_seed if first is None else first for case in chosen]
            function([(c, range(f, f + seeds)) for c, f in zip(chosen, firsts, strict=True)])

    return register


@command(cases.classics(), 10)
def classics(chosen):
    """Gymnasium's tasks and the paper's pendulum, against their usual marks."""
    chosen[0][0].train(0)  # Compiling is not timed.
    heading("Plant", "Transitions", "Mark", "Seeds that reach it", "Median", "CPU seconds")
    for case, seeds in chosen:
        results, times, met = [], [], 0
        for seed in seeds:
            policy, seconds = case.train(seed)
            results.append(case.result(case.judge(policy, seed)))
            times.append(seconds)
            met += results[-1] >= case.mark and not policy.exploration_only
        size = f"{case.transitions:,}" if case.transitions else f"{case.logged_episodes} episodes"
        figures = f"{np.median(results):,.0f}", f"{max(times):.1f}"
        row(case.label, size, f"{case.mark:,}", met, *figures)


@command(cases.suite(), 1)
def suite(chosen):
    """Whether forecasts come true, on rigs with real flaws."""
    tallies = {}
    for case, seeds in chosen:
        group = "Used in tuning" if case.tuned else "Kept out of tuning"
        tallies.setdefault(group, []).extend(tally(case, seed, auto=True) for seed in seeds)
    forecasts(tallies)


@command(cases.recipes(), 1)
def verdicts(chosen):
    """The same for the default recipe on a task's own basis. `--seeds` multiplies the logs."""
    tallies = {}
    for case, seeds in chosen:
        logs = range(seeds.start, seeds.start + len(seeds) * case.logs)
        tallies[case.label] = [tally(case, seed, auto=False) for seed in logs]
    forecasts(tallies | {"All": [each for group in tallies.values() for each in group]})


def tally(case, seed, auto):
    """Train on one log. Return the policy's forecast, whether it is fit to run, and the truth."""
    try:
        policy = rigloop.train(case.task, case.log(seed), auto=auto, explore=True, seed=seed)
    except (rigloop.InputError, rigloop.RunError) as error:
        click.echo(f"{case.label} {seed}: {error}", err=True)
        return None
    forecast, truth = policy.report.forecast, case.judge(policy, seed)
    mean, low, high = forecast.success_rate
    click.echo(
        f"{case.label} {seed}: success {mean:.2f} ({low:.2f} to {high:.2f}) -> "
        f"{truth.success_rate:.2f}, return {forecast.mean_return.low:.4g} to "
        f"{forecast.mean_return.high:.4g} -> {truth.mean_return:.4g}"
        + ", refused"
        * policy.exploration_only,
        err=True,
    )
    return forecast, not policy.exploration_only, truth


def forecasts(tallies):
    """A good policy succeeds in 80% of its true episodes, and a bad one in under half."""
    titles = "Good, refused", "Bad, passed", "Success in its range", "Median width"
    heading("Logs", "Policies", *titles, "Return in its range")
    for label, all_logs in tallies.items():
        made = [each for each in all_logs if each is not None]
        good = [not fit for _, fit, truth in made if truth.success_rate >= READY]
        bad = [fit for _, fit, truth in made if truth.success_rate < 0.5]
        rates, returns = (
            [(*getattr(forecast, key)[1:], getattr(truth, key)) for forecast, _, truth in made]
            for key in ("success_rate", "mean_return")
        )
        row(
            label,
            f"{len(made)} of {len(all_logs)}",
            *(f"{sum(wrong)} of {len(wrong)}" for wrong in (good, bad)),
            sum(low <= truth <= high for low, high, truth in rates),
            f"{np.median([100 * (high - low) for low, high, _ in rates]):.0f} points",
            sum(low <= truth <= high for low, high, truth in returns),
        )


if __name__ == "__main__":
    measure()
