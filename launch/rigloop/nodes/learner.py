"""rigloop node learner"""

import sys
from pathlib import Path

import click

import rigloop
from rigloop.cli import options
from rigloop.cli.console import say
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.files import check_output


@click.command("learner")
@options.policy_output
@options.learning_method
@options.start
@options.learning_epsilon
@click.option("--lockstep", is_flag=True, help="Let ticks wait for LSPI, so that a run repeats.")
@click.option("--draft", type=options.PATH, help="Save here instead, and leave the output alone.")
@options.untested
@options.seed
@options.node_address
@options.keys
@options.patience
def command(
    output: Path,
    method: str | None,
    start: Path | None,
    epsilon: float | None,
    lockstep: bool,
    draft: Path | None,
    untested: bool,
    seed: int,
    address: str,
    keys: Path | None,
    patience: float,
) -> None:
    """Be the controller, and learn the plant's task on line."""
    from concurrent.futures import ThreadPoolExecutor

    from rigloop_controller.node.loop import serve_controller
    from rigloop_protocol.realtime.interrupts import stop_requests
    from rigloop_protocol.wire.address import Address
    from rigloop_trainer.lspi.online.agent import LearningAgent
    from rigloop_trainer.lspi.online.checkpoints import Checkpointing, draft_beside
    from rigloop_trainer.lspi.online.learner import Learner
    from rigloop_trainer.lspi.online.settings import task_to_learn
    from rigloop_trainer.parallel.blas import one_blas_thread

    check_output(output, "policy")
    beside = draft or draft_beside(output)
    check_output(beside, "policy")
    first = None if start is None else rigloop.load_policy(start)
    agent: Checkpointing | None = None

    def make_agent(plant: "rigloop.Task", _: "rigloop.Policy | None") -> Checkpointing:
        nonlocal agent
        if agent is not None:
            raise InputError("a learner takes no other policy. Stop it, and start it with --from.")
        task = task_to_learn(plant, first, method=method, epsilon=epsilon)
        learner = Learner(task, first, None if lockstep else background)
        agent = Checkpointing(LearningAgent(learner, seed), learner, beside, background)
        return agent

    sys.setswitchinterval(5e-5)  # Work in the background then holds a tick up by microseconds.
    succeeded = False
    with stop_requests():  # The launcher's signal may come while the policy is being saved.
        try:
            with one_blas_thread(), ThreadPoolExecutor(1) as background:
                background.submit(int)  # Started later, its thread would share the loop's core.
                loop = Address(address, keys)
                succeeded = serve_controller(loop, make_agent, first, patience, untested)
        finally:
            if agent is not None and agent.learner.samples:
                agent.finish(output if succeeded and draft is None else beside)
                if not succeeded and draft is None:
                    say(f"The run failed. What was learned is in {beside}.")
