"""Policy iteration on state values: what LSPI improves on. The task's plant is the model."""

from dataclasses import replace

from rigloop_controller.policy import Policy
from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.common.errors import InputError
from rigloop_trainer.evaluation.collection import collect
from rigloop_trainer.lspi.batch.equations import POLICY_ITERATIONS, Equations
from rigloop_trainer.lspi.batch.expectation import ExpectedSums
from rigloop_trainer.lspi.iteration import Fit, iterate
from rigloop_trainer.lspi.job import Job


def fit(job: Job) -> Fit:
    """Repeat LSTD on the policy's own samples, then fit Q = R + γ E V(s′) at the data's states."""
    if job.task.reference:  # Under other references, a policy's samples are no longer its own.
        raise InputError("lstd does not take a task with references. Use lspi or lspi-model.")
    model = Equations(job, [ExpectedSums(job)])

    def improve(weights: Matrix) -> Matrix:
        own = collect(job.task, seed=job.seed, policy=Policy(job.task, weights), epsilon=0)
        # With every weight shared by all actions, Q is V, and LSTDQ is LSTD.
        values = Equations(replace(job, data=own), shared=range(weights.shape[1])).lstdq(weights)
        return model.sweep(values)

    result = iterate(improve, job.start, job.max_iterations or POLICY_ITERATIONS, job.progress)
    result.notes.append("Each policy's samples, and its improvement, came from the task's plant.")
    return result
