"""Turn a short log of a machine poked at random into a real-time controller.

Names are imported on first use, so that light commands start without NumPy or Numba.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rigloop import api
    from rigloop.logs.rollouts import evaluate as _evaluate
    from rigloop.plots.training import draw_training as _draw_training
    from rigloop.tasks import load_task as load_task
    from rigloop.tuning import tune as _tune
    from rigloop_controller.export.header import export as _export
    from rigloop_controller.policy import Policy as Policy
    from rigloop_controller.policy import load_policy as load_policy
    from rigloop_protocol.common.errors import InputError as InputError
    from rigloop_protocol.common.errors import RunError as RunError
    from rigloop_protocol.task.schema import Task as Task
    from rigloop_simulator.plant import Plant as Plant
    from rigloop_trainer.data.sources import read_logs as _read_logs
    from rigloop_trainer.data.transitions import Transitions as Transitions
    from rigloop_trainer.evaluation.collection import collect as _collect
    from rigloop_trainer.identification import identify as _identify
    from rigloop_trainer.identification import load_model as load_model
    from rigloop_trainer.inspection import inspect as _inspect
    from rigloop_trainer.lspi.batch.successors import doubled as _doubled
    from rigloop_trainer.lspi.online.practice import learn as _learn
    from rigloop_trainer.training import train as _train

    collect = api.of_task(_collect)
    doubled = api.of_task_and_data(_doubled)
    draw_training = api.of_policy_and_data(_draw_training)
    evaluate = api.of_policy(_evaluate)
    export = api.of_policy(_export)
    identify = api.of_task_and_data(_identify)
    inspect = api.of_policy(_inspect)
    learn = api.of_task(_learn)
    read_logs = api.of_task(_read_logs)
    train = api.of_task_and_data(_train)
    tune = api.of_task(_tune)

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
    "evaluate": "rigloop.logs.rollouts",
    "export": "rigloop_controller.export.header",
    "identify": "rigloop_trainer.identification",
    "load_model": "rigloop_trainer.identification",
    "inspect": "rigloop_trainer.inspection",
    "learn": "rigloop_trainer.lspi.online.practice",
    "load_policy": "rigloop_controller.policy",
    "load_task": "rigloop.tasks",
    "read_logs": "rigloop_trainer.data.sources",
    "train": "rigloop_trainer.training",
    "tune": "rigloop.tuning",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'rigloop' has no attribute {name!r}")
    from rigloop.api import public

    found = getattr(importlib.import_module(_MODULE_OF[name]), name)
    globals()[name] = found if isinstance(found, type) else public(found)
    return globals()[name]


def __dir__() -> list[str]:
    return list(_MODULE_OF)
