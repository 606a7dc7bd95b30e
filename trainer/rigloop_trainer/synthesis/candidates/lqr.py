"""Linear-quadratic regulators for the fitted plant, about its set point."""

from contextlib import suppress
from itertools import product

import numpy as np
from scipy.linalg import solve_discrete_are

from rigloop_protocol.common.arrays import Matrix, wrapped
from rigloop_trainer.synthesis.candidates.feedback import Feedback, scaled
from rigloop_trainer.synthesis.sampling import every_action
from rigloop_trainer.synthesis.set_point import SetPoint, costs_around

SAMPLES = 6000
NEAR = 0.5  # of the log's spread
FLOORS = (1e-4, 0.02, 1.0)  # the least cost of a signal, against the dearest
EFFORTS = (1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0)
FADE = 0.9998  # so that a drift which no command can stop has a finite cost


def regulators(feedback: Feedback, point: SetPoint) -> Matrix:
    """Return the gains for a range of costs, one regulator a row. The first only holds still."""
    task, size = feedback.task, len(feedback.scale)
    motion, effect = _linearised(feedback, point)
    costs = costs_around(feedback.rehearsal, point, NEAR * feedback.scale)
    costs /= costs.max() or 1.0
    floor_applies = np.array([s.past not in task.action.names for s in task.state.values()])

    still = np.zeros(feedback.shape)
    still[:, 0] = scaled(task, point.command)
    found = [still]
    for floor, effort in product(FLOORS, EFFORTS):
        on_state = np.diag(costs + floor * floor_applies + 1e-9)
        on_command = effort * np.eye(len(still))
        with suppress(np.linalg.LinAlgError, ValueError):
            value = solve_discrete_are(FADE * motion, effect, on_state, on_command)
            gains, ahead = still.copy(), effect.T @ value
            gains[:, 1 : 1 + size] = -np.linalg.solve(on_command + ahead @ effect, ahead @ motion)
            found.append(gains)
    return np.reshape(found, (len(found), -1))


def _linearised(feedback: Feedback, point: SetPoint) -> tuple[Matrix, Matrix]:
    """Return A and B for the observed state, by regression: so they allow for its noise and lag."""
    rehearsal, task, size = feedback.rehearsal, feedback.task, len(feedback.scale)
    shape = (len(point.hidden), SAMPLES // len(task.action.commands))
    offsets = NEAR * rehearsal.spread[:, None] * rehearsal.random(4).standard_normal(shape)
    angles = rehearsal.hidden_angles
    offsets[angles] *= np.minimum(1, 0.3 / rehearsal.spread[angles, None])
    data = every_action(rehearsal, point.hidden[:, None] + offsets)

    both = np.array([data.states, data.next_states]) - feedback.centre
    both[..., rehearsal.wraps] = wrapped(both[..., rehearsal.wraps])
    left, reached = both / feedback.scale
    commands = scaled(task, np.array(task.action.commands))[data.actions]
    causes = np.hstack([left, commands, np.ones((len(data), 1))])
    slopes = np.linalg.lstsq(causes, reached - left, rcond=1e-8)[0].T
    return np.eye(size) + slopes[:, :size], slopes[:, size:-1]
