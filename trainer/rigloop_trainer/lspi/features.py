"""A basis, worked out at many states."""

import numpy as np

from rigloop_controller.basis import Basis, feature_program
from rigloop_protocol.common.arrays import Flags, Matrix
from rigloop_protocol.program.runner import run_on_columns
from rigloop_protocol.task.schema import Task


def basis_outputs(task: Task, basis: Basis, states: Matrix) -> tuple[Matrix, Flags]:
    """Return what `basis.features` gives, and the allowed actions, with one row for each state."""
    outputs = run_on_columns(feature_program(task, basis), states.T).T
    features, allowed = np.split(outputs, [-len(task.action.commands)], axis=1)
    return features, allowed != 0


def features_of(task: Task, basis: Basis, states: Matrix) -> tuple[Matrix, Flags]:
    """Return φ(s), shape (n, basis size), and the allowed actions, shape (n, actions)."""
    features, allowed = basis_outputs(task, basis, states)
    if basis.sparse:
        ones, features = features, np.zeros((len(states), basis.size(list(task.observed))))
        np.put_along_axis(features, ones.astype(np.int64), 1.0, axis=1)
    return features, allowed
