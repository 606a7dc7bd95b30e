"""rigloop topic"""

from pathlib import Path

import click

from rigloop.cli import options
from rigloop.cli.console import show_result

_topic = click.argument("topic")
_count = click.option("-n", "--count", type=options.whole(1), help="End after this many lines.")


@click.group("topic")
def command() -> None:
    """Look at a running loop."""


@command.command("list")
@options.running_address
@options.keys
@options.as_json
def list_topics(address: str | None, keys: Path | None, as_json: bool) -> None:
    """List the running loops and their topics."""
    from rigloop.cli.watching import info_of
    from rigloop_protocol.wire.address import running_addresses
    from rigloop_protocol.wire.topics import TOPICS

    loops = {loop.text: info_of(loop).task for loop in running_addresses(address, keys)}
    topics = {topic.decode(): text for topic, text in TOPICS.items()}
    lines = [f"{name}: {task['name']}, every {task['period']} s" for name, task in loops.items()]
    lines += [f"  {topic:<9} {text}" for topic, text in topics.items()]
    fields = {"loops": {name: task["name"] for name, task in loops.items()}, "topics": list(topics)}
    show_result(as_json, fields, "\n".join(lines))


@command.command("echo")
@_topic
@_count
@options.running_address
@options.keys
@click.option("--json", is_flag=True, expose_value=False, help="It always is.")
def echo(topic: str, count: int | None, address: str | None, keys: Path | None) -> None:
    """Print a topic's messages, one JSON object a line."""
    from itertools import islice

    import msgspec

    from rigloop.cli.watching import messages_on, topic_named
    from rigloop_protocol.wire.address import running_address

    for message in islice(messages_on(topic_named(topic), running_address(address, keys)), count):
        click.echo(msgspec.json.encode(message))


@command.command("hz")
@_topic
@_count
@options.running_address
@options.keys
@options.as_json
def hz(
    topic: str, count: int | None, address: str | None, keys: Path | None, as_json: bool
) -> None:
    """Print a topic's rate, once a second."""
    from itertools import islice

    from rigloop.cli.watching import rates_of, topic_named
    from rigloop_protocol.wire.address import running_address

    for rate in islice(rates_of(topic_named(topic), running_address(address, keys)), count):
        text = (
            f"{rate.hz:.2f} Hz; gaps of {rate.shortest * 1e3:.2f} to {rate.longest * 1e3:.2f} ms, "
            f"standard deviation {rate.deviation * 1e3:.2f} ms"
        )
        show_result(as_json, rate._asdict(), text)
