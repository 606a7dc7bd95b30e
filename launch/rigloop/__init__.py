"""Turn a short log of a machine poked at random into a real-time controller.

Names are imported on first use, so that light commands start without NumPy or Numba.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rigloop.plots.training import draw_training as draw_training
    from rigloop.tasks import load_task as load_task
    from rigloop_controller.export.header import export as export
    from rigloop_controller.policy import Policy as Policy
    from rigloop_controller.policy import load_policy as load_policy
    from rigloop_protocol.common.errors import InputError as InputError
    from rigloop_protocol.common.errors import RunError as RunError
    from rigloop_protocol.task.schema import Task as Task
    from rigloop_simulator.plant import Plant as Plant
    from rigloop_trainer.data.sources import read_logs as read_logs
    from rigloop_trainer.data.transitions import Transitions as Transitions
    from rigloop_trainer.evaluation.collection import collect as collect
    from rigloop_trainer.evaluation.evaluation import evaluate as evaluate
    from rigloop_trainer.lspi.batch.successors import doubled as doubled
    from rigloop_trainer.lspi.online.practice import learn as learn
    from rigloop_trainer.training import train as train

_MODULE_OF = {
    "InputError": "rigloop_protocol.common.errors",
    "Plant": "rigloop_simulator.plant",
    "Policy": "rigloop_controller.policy",
    "RunError": "rigloop_protocol.common.errors",
    "Task": "rigloop_protocol.task.schema",
    "Transitions": "rigloop_trainer.data.transitions",
    "collect": "rigloop_trainer.evaluation.collection",
    "doubled": "rigloop_trainer.lspi.batch.successors",
    "draw_training": "rigloop.plots.training",
    "evaluate": "rigloop_trainer.evaluation.evaluation",
    "export": "rigloop_controller.export.header",
    "learn": "rigloop_trainer.lspi.online.practice",
    "load_policy": "rigloop_controller.policy",
    "load_task": "rigloop.tasks",
    "read_logs": "rigloop_trainer.data.sources",
    "train": "rigloop_trainer.training",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'rigloop' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(_MODULE_OF[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return list(_MODULE_OF)
