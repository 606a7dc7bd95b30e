"""A run's summary, in words."""

from rigloop_protocol.wire.messages import Spread, Summary


def describe_run(summary: Summary) -> str:
    lines = [
        f"{summary.ticks:,} ticks in {summary.seconds:.1f} s. Episodes: {summary.episodes:,}, "
        f"with {summary.failures:,} failed."
    ]
    if summary.real_time:
        lines.append(f"Missed deadlines: {summary.missed_deadlines:,}.")
        lines.append(f"Jitter: {_spread(summary.jitter_us)}.")
    lines.append(f"Round trip: {_spread(summary.latency_us)}.")
    if summary.reasons:
        lines.append(f"Ticks on a held or safe command: {_counts(summary.reasons)}.")
    if summary.events:
        lines.append(f"Events: {_counts(summary.events)}.")
    return "\n".join(lines)


def _spread(spread: Spread) -> str:
    return f"median {spread.p50:,.0f} µs, 99% {spread.p99:,.0f} µs, longest {spread.max:,.0f} µs"


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items())
