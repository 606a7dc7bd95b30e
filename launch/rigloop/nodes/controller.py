"""rigloop node controller"""

from pathlib import Path

import click

import rigloop
from rigloop.cli import options


@click.command("controller")
@click.argument("policy_file", metavar="[POLICY]", type=options.PATH, required=False)
@click.option("--random", is_flag=True, help="Explore: at random, or around any POLICY.")
@click.option("--epsilon", type=options.PROBABILITY, help="Share of random commands (0).")
@click.option("--dither", is_flag=True, help="With no --epsilon, explore as `collect` does.")
@options.controller
@click.option("--guard", type=options.PROBABILITY, hidden=True)
@options.hold
@options.untested
@options.seed
@options.node_address
@options.keys
@options.patience
def command(
    policy_file: Path | None,
    random: bool,
    epsilon: float | None,
    dither: bool,
    controller: str | None,
    guard: float | None,
    hold: int | None,
    untested: bool,
    seed: int,
    address: str,
    keys: Path | None,
    patience: float,
) -> None:
    """Answer each state with a greedy command, a random one, or a mix."""
    if policy_file is None and not random and controller is None:
        raise click.UsageError("Give a POLICY, or ask for --random commands.")
    from rigloop_controller.exploration import Exploration, for_logging
    from rigloop_controller.node.agent import PolicyAgent
    from rigloop_controller.node.loop import serve_controller
    from rigloop_controller.theirs import controller_from
    from rigloop_protocol.program.compiler import compile_program
    from rigloop_protocol.program.runner import Runner
    from rigloop_protocol.wire.address import Address

    def check_ready(policy: "rigloop.Policy | None") -> None:
        if policy is not None and not random:
            policy.check_ready()

    def make_agent(plant: "rigloop.Task", policy: "rigloop.Policy | None") -> PolicyAgent:
        check_ready(policy)
        exploration = Exploration(epsilon or 0.0, hold)
        if dither:
            exploration = for_logging(plant, theirs is not None, epsilon, hold)
        return PolicyAgent(plant, policy, exploration, seed, theirs, guard)

    policy = None if policy_file is None else rigloop.load_policy(policy_file)
    theirs = None if controller is None else controller_from(controller)
    if policy is None and isinstance(theirs, rigloop.Policy):
        policy = theirs  # so that it meets the rules for policies
    check_ready(policy)
    Runner(compile_program([], [0]))  # Loads the kernel while the plant is starting too.
    serve_controller(Address(address, keys), make_agent, policy, patience, untested, hold)
