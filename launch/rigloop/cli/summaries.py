"""How a run, a training or a spell of learning went, in words."""

from rigloop_controller.report import Estimate, Forecast, Report, Source
from rigloop_protocol.wire.messages import Spread, Summary, Tracking

FITTED = "This is a rehearsal: the plant is one fitted to a log, not the real one."


def describe_run(summary: Summary) -> str:
    lines = [
        f"{summary.ticks:,} ticks in {summary.seconds:.1f} s. Episodes: {summary.episodes:,}, "
        f"with {summary.failures:,} failed."
    ]
    if summary.ticks and summary.real_time:
        lines.append(f"Missed deadlines: {summary.missed_deadlines:,}.")
        lines.append(f"Jitter: {_spread(summary.jitter_us)}.")
    if summary.ticks:
        lines.append(f"Round trip: {_spread(summary.latency_us)}.")
    reasons = dict(summary.reasons)
    if slowed := reasons.pop("rate_limited", 0):
        lines.append(f"Ticks on which the plant slowed the command to max_rate: {slowed:,}.")
    if reasons:
        lines.append(f"Ticks on a held or safe command: {_counts(reasons)}.")
    if summary.events:
        lines.append(f"Events: {_counts(summary.events)}.")
    return "\n".join(lines + describe_tracking(summary.tracking))


def describe_tracking(tracking: dict[str, Tracking]) -> list[str]:
    lines = []
    for name, each in tracking.items():
        unit = f" {each.unit}".rstrip()
        lines.append(
            f"Error of {each.signal} from {name}: mean absolute {each.mean_absolute_error:.4g}"
            f"{unit}, RMS {each.rms_error:.4g}{unit}, within {each.tolerance:.4g}{unit} for "
            f"{each.within_tolerance:.1%} of the time."
        )
    return lines


def describe_sources(sources: list[Source]) -> list[str]:
    lines = []
    for source in sources:
        lines.append(f"{source.name}: {source.transitions:,} transitions from {source.rows:,} rows")
        lines += [f"  {count:,} not used: {reason}" for reason, count in source.unused.items()]
    return lines


def describe_training(report: Report) -> str:
    lines = describe_sources(report.sources)
    if report.method != "auto":
        iterations = f"{report.iterations} iteration" + "s" * (report.iterations != 1)
        outcome = "converged in" if report.converged else "stopped after"
        lines.append(f"{report.method} {outcome} {iterations}.")
    if report.forecast is not None:
        lines += ["Fitted a plant, and rehearsed in it.", *_forecast(report.forecast)]
    lines += report.notes
    if report.seconds:
        untested = " With no forecast, the policy is untested." * (report.forecast is None)
        lines.append(f"Training took {report.seconds:.2f} s.{untested}")
    return "\n".join(lines)


def describe_learning(report: Report) -> str:
    """Return what a learner did, and how its last episodes went."""
    details = report.details
    lines = [
        f"{report.method} learned from {report.transitions:,} transitions ({report.seconds:.2f} s)."
        f" Episodes: {details['episodes']:,}, with {details['failures']:,} failed."
    ]
    count = max(1, len(details["steps"]) // 10)
    if steps := details["steps"][-count:]:
        returns = details["returns"][-count:]
        lines.append(
            f"The last {count:,}: mean steps {sum(steps) / count:,.1f}, "
            f"mean return {sum(returns) / count:,.4g}."
        )
    return "\n".join(lines)


def _forecast(forecast: Forecast) -> list[str]:
    ahead = f"{forecast.horizon} tick" + "s" * (forecast.horizon > 1)
    lines = [f"Error on held-out data, up to {ahead} ahead, in SI units:"]
    lines += [
        f"  {name}: {each.error:.3g}, where guessing no change gives {each.unchanged:.3g}"
        for name, each in forecast.predictions.items()
    ]
    if forecast.delay:
        lines.append(f"Ticks of delay before a command shows: {forecast.delay}.")
    return [
        *lines,
        f"Forecast, from {forecast.episodes:,} episodes in the fitted plant:",
        f"  return   {_estimate(forecast.mean_return, ',.4g')}",
        f"  succeed  {_estimate(forecast.success_rate, '.0%')}",
        f"  fail     {_estimate(forecast.failure_rate, '.0%')}",
    ]


def _estimate(estimate: Estimate, style: str) -> str:
    return f"{estimate.mean:{style}} (from {estimate.low:{style}} to {estimate.high:{style}})"


def _spread(spread: Spread) -> str:
    return f"median {spread.p50:,.0f} µs, 99% {spread.p99:,.0f} µs, longest {spread.max:,.0f} µs"


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items())
