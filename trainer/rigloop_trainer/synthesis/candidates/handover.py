"""Let a policy that can reach the set point hand over to a regulator that can hold it."""

import dataclasses

import numpy as np
from msgspec.structs import replace

from rigloop_controller.bases.switched import Switched
from rigloop_controller.basis import basis_table
from rigloop_controller.policy import Policy
from rigloop_trainer.synthesis.candidates.feedback import Feedback
from rigloop_trainer.synthesis.rehearsal import Rehearsal
from rigloop_trainer.synthesis.set_point import SetPoint
from rigloop_trainer.synthesis.trial import Candidate, audition, ranked

RADII = (0.15, 0.3, 0.6, 1.2)  # of the log's spread
CLOSE = 0.1


def close_to(rehearsal: Rehearsal, point: SetPoint) -> Rehearsal:
    """Return the rehearsal with shorter episodes, which all start close to the set point."""
    offsets = (
        CLOSE * rehearsal.spread * rehearsal.random(7).standard_normal((64, len(point.hidden)))
    )
    episode = replace(rehearsal.task.episode, max_steps=rehearsal.horizon // 2 + 1)
    return dataclasses.replace(
        rehearsal,
        task=replace(rehearsal.task, start={}, episode=episode),
        plant=replace(rehearsal.plant, starts=(point.hidden + offsets).tolist()),
    )


def handing_over(linear: Feedback, far: Candidate, near: Policy) -> Candidate:
    """Return the two as one policy, with the best of a few distances at which to change."""
    task, squares = linear.rehearsal.task, []
    columns = (task.state, linear.rehearsal.wraps, linear.centre.tolist(), linear.scale.tolist())
    for name, wraps, centre, scale in zip(*columns, strict=True):
        if task.state[name].past is None:
            squares.append(f"({'wrap' * bool(wraps)}({name} - {centre:.8g}) / {scale:.4g}) ** 2")
    weights, found = np.hstack([near.weights, far.policy.weights]), []
    for radius in RADII:
        inside_when = f"{' + '.join(squares[:24])} < {radius**2:.4g}"
        basis = Switched(inside_when, basis_table(near.basis), basis_table(far.policy.basis))
        policy = Policy(replace(task, basis=basis_table(basis)), weights)
        found.append(audition(linear.rehearsal, f"{far.name}, then LQR", policy))
    return ranked(found)[0]
