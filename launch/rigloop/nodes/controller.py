"""rigloop node controller"""

from pathlib import Path

import click

import rigloop
from rigloop.cli import options


@click.command("controller")
@click.argument("policy_file", metavar="[POLICY]", type=options.PATH, required=False)
@click.option("--random", is_flag=True, help="Explore: at random, or around any POLICY.")
@click.option("--epsilon", type=options.PROBABILITY, default=0.0, help="Share of random commands.")
@options.hold
@options.untested
@options.seed
@options.node_address
@options.keys
@options.patience
def command(
    policy_file: Path | None,
    random: bool,
    epsilon: float,
    hold: int | None,
    untested: bool,
    seed: int,
    address: str,
    keys: Path | None,
    patience: float,
) -> None:
    """Answer each state with a greedy command, a random one, or a mix."""
    if policy_file is None and not random:
        raise click.UsageError("Give a POLICY, or ask for --random commands.")
    from rigloop_controller.exploration import Exploration
    from rigloop_controller.node.agent import PolicyAgent
    from rigloop_controller.node.loop import serve_controller
    from rigloop_protocol.program.compiler import compile_program
    from rigloop_protocol.program.runner import Runner
    from rigloop_protocol.wire.address import Address

    def check_ready(policy: "rigloop.Policy | None") -> None:
        if policy is not None and not random:
            policy.check_ready()

    def make_agent(plant: "rigloop.Task", policy: "rigloop.Policy | None") -> PolicyAgent:
        check_ready(policy)
        return PolicyAgent(plant, policy, Exploration(epsilon, hold), seed)

    policy = None if policy_file is None else rigloop.load_policy(policy_file)
    check_ready(policy)
    Runner(compile_program([], [0]))  # Loads the kernel while the plant is starting too.
    serve_controller(Address(address, keys), make_agent, policy, patience, untested, hold)
