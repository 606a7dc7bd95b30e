"""From a launch file's nodes to the command lines that start them. No shell is involved."""

import json
import math
import os
import secrets
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from rigloop.launching.file import Launch, Node
from rigloop_protocol.common.catalogue import module_named
from rigloop_protocol.common.errors import InputError, choices
from rigloop_protocol.common.validation import located
from rigloop_protocol.wire.address import Address
from rigloop_protocol.wire.stops import process_start

# Unlike `-m`, this keeps the user's folder off the import path. Until a node has opened anything,
# Ctrl-C may simply kill it.
_START = (
    "import signal, sys; signal.signal(signal.SIGINT, signal.SIG_DFL); "
    "signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT]); "
    "sys.path = list(filter(None, sys.path)); from rigloop.cli.main import main; main()"
)


@dataclass(frozen=True)
class Program:
    """A node, ready to start. If a `required` one ends and is not respawned, so does the run."""

    name: str
    kind: str | None
    arguments: list[str]
    options: Mapping[str, Any]
    """What a node of ours will make of its arguments."""
    required: bool
    respawns: float
    respawn_delay: float


def address_of(launch: Launch) -> Address:
    """Return the file's address, or else a name that no other run has."""
    return Address(
        launch.address or f"run-{secrets.token_hex(4)}", Path(launch.keys) if launch.keys else None
    )


def programs_of(
    launch: Launch, address: Address, changes: Mapping[str, Any], untested: bool = False
) -> list[Program]:
    """Return every node's program, with its options checked."""
    nodes = launch.nodes()
    kinds = [node.kind or node.role for node in nodes]
    if kinds.count("plant") > 1:
        raise InputError("there is more than one plant. Give each loop a launch file of its own.")
    if (launch.task or changes) and "plant" not in kinds:
        raise InputError("it changes the task but starts no plant. Change it where the plant runs.")
    plant_options = {
        "logged": "logger" in kinds,
        "listeners": kinds.count("plot"),
        "set": [*_assignments(launch.task), *_assignments(changes)],
        "json": True,
        "launcher": os.getpid(),
        "began": process_start(),
    }
    programs = []
    for node in nodes:
        name = node.name or node.kind or Path(str((node.run or ["?"])[-1])).stem
        with located(f'node "{name}"'):
            implied = {"address": address.text, "keys": address.keys, "untested": untested}
            started = _started_by(node, implied | (plant_options if node.kind == "plant" else {}))
        required = node.kind != "plot" if node.required is None else node.required
        respawns = math.inf if node.respawn is True else node.respawn
        programs.append(Program(name, node.kind, *started, required, respawns, node.respawn_delay))
    return programs


def _started_by(node: Node, implied: dict[str, Any]) -> tuple[list[str], dict[str, Any]]:
    """Return a node's command line, and the options that it spells."""
    if (node.kind is None) == (node.run is None):
        raise InputError("it needs either `kind`, for a node of ours, or `run`, for a program.")
    if node.respawn and (node.kind or node.role) in ("plant", "logger"):
        raise InputError("a run cannot outlive its plant or its logger. Remove `respawn`.")
    if node.run is not None:
        for key in node.options:
            raise InputError(f'a program has no key "{key}". Put its arguments in `run`.')
        return [str(word) for word in node.run], {}

    command: click.Command = module_named(node.kind, "rigloop.nodes", "kind of node").command
    parameters = {_key(parameter): parameter for parameter in command.params}
    implied = {key: value for key, value in implied.items() if key in parameters}
    shown = [key for key, p in parameters.items() if not getattr(p, "hidden", False)]
    named, positional = [], []
    for key, value in [*implied.items(), *node.options.items()]:
        if (parameter := parameters.get(key.replace("-", "_"))) is None:
            raise InputError(f'it has no option "{key}". {choices(key, shown)}')
        for item in value if isinstance(value, list) else [value]:
            if getattr(parameter, "is_flag", False) and isinstance(item, str):
                item = {"true": True, "false": False}.get(item.lower(), item)
            if item is None or item == "":
                continue
            if item is False:
                named += parameter.secondary_opts[:1]  # as in --plot/--no-plot
            elif isinstance(parameter, click.Argument):
                positional.append(str(item))
            else:
                named.append(parameter.opts[-1] + ("" if item is True else f"={item}"))
    words = [*named, "--", *positional]
    try:
        options = command.make_context(command.name, list(words)).params
    except click.UsageError as error:
        raise InputError(error.format_message()) from None
    return [sys.executable, "-c", _START, "node", str(command.name), *words], options


def _key(parameter: click.Parameter) -> str:
    """Return what a launch file calls a parameter: as `--help` does, in lower case."""
    is_argument = isinstance(parameter, click.Argument)
    shown = parameter.human_readable_name if is_argument else parameter.opts[-1]
    return shown.strip("[]-").lower().replace("-", "_")


def _assignments(table: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """Yield KEY=VALUE for `--set`. A `kind` comes first, since it starts its table afresh."""
    for key in sorted(table, key=lambda key: key != "kind"):
        if isinstance(table[key], dict):
            yield from _assignments(table[key], f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}={json.dumps(table[key], ensure_ascii=False, default=str)}"
