"""The rounds of a tuning in real time. Each is a whole run, under every rule that one has."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from rigloop.launching.supervisor import launch
from rigloop_controller.policy import Policy
from rigloop_protocol.common.files import PathLike, replacing
from rigloop_protocol.log.reader import Log
from rigloop_protocol.task.file import task_tables
from rigloop_protocol.task.schema import Task
from rigloop_protocol.wire.address import Address
from rigloop_simulator.plant import plant_of
from rigloop_trainer.tuning.journal import Round


@dataclass(frozen=True)
class Nodes:
    """A bench of real nodes, at one address, so that one plot can follow every round."""

    task: Task
    controller: Policy | PathLike | None
    draws: bool
    unattended: bool
    untested: bool
    say: Callable[[str], None]
    address: Address = field(default_factory=lambda: Address(f"tune-{secrets.token_hex(4)}"))

    def __call__(self, round_: Round, policy: Path | None, log: Path) -> None:
        task, controller = log.with_name("task.toml"), self.controller
        with replacing(task) as draft:
            draft.write_bytes(msgspec.toml.encode(task_tables(self.task)))
        if isinstance(controller, Policy):
            controller.save(controller := log.with_name("controller.json"))
        if held := plant_of(self.task).hardware and round_.untried and not self.unattended:
            self.say("This policy is new to the rig. To let it go: rigloop release")
        arguments = {
            "address": self.address.text,
            "task": task,
            "log": log,
            "policy": policy,
            "controller": controller,
            "guard": round_.guard,
            "dither": round_.dithered,
            "collect": round_.collecting,
            "seed": round_.seed,
            "held": held,
            "reopened": round_.number > 1,
            **{key: int(ticks) for key, ticks in round_.quota._asdict().items()},
        }
        # No task file may name code to run, so the user's own is passed on as they gave it.
        own = {key: item for key, item in (self.task.plant or {}).items() if key == "file"}
        changes = round_.changes | ({"plant": own} if own else {})
        if launch("round", arguments, changes, self.untested).interrupted:
            raise KeyboardInterrupt
        if self.draws:
            from rigloop.plots.recorded import draw_log

            draw_log(Log(log), None, log.with_suffix(".png"))
