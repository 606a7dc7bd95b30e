"""The default: LSPI, with whatever else makes the same log go further."""

from dataclasses import replace

import numpy as np

from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_protocol.common.errors import RunError
from rigloop_trainer.lspi.batch.equations import POLICY_ITERATIONS, Equations, Summed, horizon
from rigloop_trainer.lspi.batch.mirror import Mirror, MirroredSums, mirror_of
from rigloop_trainer.lspi.batch.sharing import lost_by_sharing, product_terms
from rigloop_trainer.lspi.features import features_of
from rigloop_trainer.lspi.iteration import Fit
from rigloop_trainer.lspi.job import Job
from rigloop_trainer.lspi.lstdq import Sums

SAMPLE = 20_000  # The checks and the sweeps use no more transitions than this.
RIDGE = 1e-3  # of one transition's mean square, so that no unit matters
DAMPING = (0, 10, 100)  # times that are added in turn, while the sweeps diverge
SHORT = 20  # sweeps, if longer runs all diverge: looking that far ahead beats LSPI from zero
SETTLED = 1e-3  # LSPI's last change, as a share of the weights
FEW = 100  # A dense basis gets that ridge only with fewer transitions than this for each weight.
SCARCE = 300  # Weights are shared only with fewer transitions than this for each,
MOST_LOST = 0.08  # and only if that loses less than this share of what the actions do.


def fit(job: Job) -> Fit:
    """Mirror the samples, share weights, start by fitted Q-iteration, and finish by LSPI."""
    small = replace(job, data=job.data.sample(SAMPLE), max_iterations=None)
    whole = len(small.data) == len(job.data)
    mirror, notes = _checked_mirror(small)
    parts = _sums(small, mirror)
    swept, ridge, shared = _first_fit(small, parts, len(job.data) / job.start.size)
    if shared:
        notes.append(f"Shared the weights of {len(shared)} higher-order terms among the actions.")
    sweeps = 0 if swept is None else len(swept.changes)
    notes.append(
        f"Started LSPI from {sweeps} sweeps of fitted Q-iteration."
        if sweeps
        else "Fitted Q-iteration diverged, so LSPI started without it."
    )

    equations = Equations(job, parts if whole else _sums(job, mirror), ridge, shared)
    result = equations.policy_iteration(None if swept is None else swept.weights)
    if swept is not None and result.changes[-1] > SETTLED * np.linalg.norm(result.weights):
        result.weights = swept.weights
        for _ in range(0 if whole else POLICY_ITERATIONS):  # to bring in the rest of the data
            result.weights = equations.sweep(result.weights)
        result.notes = ["LSPI did not settle, so the weights from the sweeps were kept."]
    result.notes[:0] = notes
    result.details = {"mirrored": mirror is not None, "shared": shared, "sweeps": sweeps}
    return result


def _first_fit(
    job: Job, parts: list[Summed], per_weight: float
) -> tuple[Fit | None, float | Vector, list[int]]:
    """Return fitted Q-iteration's result if it has one, its ridge, and the features it shared."""
    slight = RIDGE * _mean_squares(job, parts)
    products = product_terms(job)
    # Where features nearly repeat one another, as a polynomial's do away from zero, Q lies in their
    # small differences, and even a slight ridge wipes those out. It has to be worth that risk.
    steadied = job.basis.sparse or (per_weight < FEW and not products)
    ridge = job.basis.ridge or (slight if steadied else 0.0)

    def sharing(job: Job) -> tuple[Fit, float | Vector, list[int]] | None:
        worthwhile = per_weight < SCARCE and products
        swept = _swept(Equations(job, parts, ridge, products)) if worthwhile else None
        if swept and lost_by_sharing(job, parts, products, swept.weights) < MOST_LOST:
            return swept, ridge, products
        return None

    if shared := sharing(job):
        return shared
    for more in DAMPING:
        if swept := _swept(Equations(job, parts, ridge + more * slight)):
            return swept, ridge + more * slight, []
    short = replace(job, max_iterations=SHORT)
    return sharing(short) or (_swept(Equations(short, parts, ridge)), ridge, [])


def _checked_mirror(job: Job) -> tuple[Mirror | None, list[str]]:
    if job.task.symmetry is None:
        return None, []
    mirror = mirror_of(job.task, job.data)
    if isinstance(mirror, str):
        return None, [f"Did not use the symmetry: {mirror}. Check symmetry.negate."]
    return mirror, ["Used each transition's mirror image too."]


def _sums(job: Job, mirror: Mirror | None) -> list[Summed]:
    plain = Sums(job.task, job.basis, job.data)
    return [plain] if mirror is None else [plain, MirroredSums(job, mirror)]


def _mean_squares(job: Job, parts: list[Summed]) -> Vector:
    """Return each feature's mean square over the samples, once for each action."""
    if job.basis.sparse:
        return np.ones(job.start.size)  # However rarely an indicator is 1, that is its size.
    squares = np.mean([part.gram.diagonal() for part in parts], axis=0).reshape(job.start.shape)
    return np.tile(squares.sum(axis=0) / len(job.data), len(squares))


def _swept(equations: Equations) -> Fit | None:
    """Return fitted Q-iteration's result, unless its values go beyond any possible return."""
    job = equations.job
    features = features_of(job.task, job.basis, job.data.sample(200).states)[0]
    possible = np.abs(job.data.rewards).max() * horizon(job.task)
    possible += np.abs(features @ job.start.T).max()

    def watch(_: int, weights: Matrix) -> None:
        if np.abs(features @ weights.T).max() > 10 * possible:
            raise RunError("the sweeps diverge")

    try:
        return equations.value_iteration(watch)
    except RunError:
        return None
