"""What a law must meet. Each excess is about the share by which it falls short, if positive."""

import numpy as np

from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_protocol.task.spaces import Box
from rigloop_trainer.evaluation import margins
from rigloop_trainer.evaluation.responses import GAINS, HALF_STEPS, NOMINAL, STRESSED, Figures
from rigloop_trainer.evaluation.trim import Tracked

CALM = 0.016  # of the command's range a tick, which leaves room under 2% for the model's error
MODULUS = 0.4  # So the sensitivity peaks at 2.5 or less.
CLEARANCE = 0.1  # of the Nyquist curve from −1, at the gains and delays that it should stand
DANGER = 0.8  # of the way to `fails_when`
SETTLED, STRAINED = 0.5, 2.0  # tolerances at rest: as a rule, and under stress
SPARE = 0.9  # of a required time or overshoot
PERSISTENCE = 0.02  # of an impulse response, in its last quarter


def of_trials(tracked: Tracked, figures: Figures) -> dict[str, Vector]:
    task, require = tracked.task, tracked.task.require
    excess = {
        "failures": ((figures.lasted < 1) * (2 - figures.lasted)).mean(axis=1),
        "limits": (figures.danger.max(axis=1).clip(max=1) - DANGER) / 2,
        "settling under stress": np.log(
            figures.remaining[:, STRESSED].max(axis=1) / STRAINED + 1e-9
        )
        / 10,
        "settling": np.log(figures.remaining[:, NOMINAL].mean(axis=1) / SETTLED + 1e-9) / 20,
    }
    if isinstance(task.action.space, Box):
        excess["calm"] = np.log(
            np.delete(figures.activity, STRESSED, axis=1).max(axis=1) / CALM + 1e-9
        )
    if require.overshoot is not None:
        overshoot = figures.overshoot[:, NOMINAL].max(axis=1)
        excess["overshoot"] = 5 * (overshoot - SPARE * require.overshoot)
    if require.settling_time is not None:
        settling = figures.settling[:, HALF_STEPS].max(axis=1) * task.period
        excess["settling_time"] = np.log(settling / (SPARE * require.settling_time) + 1e-9)
    return excess


def of_margins(tracked: Tracked, responses: Matrix) -> dict[str, Vector]:
    require, (frequencies, curves) = tracked.task.require, margins.loci(responses, 200)

    def short(*cases: tuple[float, float], room: float = CLEARANCE) -> Vector:
        clear = [margins.clearance(frequencies, curves, *case).min(axis=1) for case in cases]
        return np.asarray(2 * (room - np.min(clear, axis=0)))

    excess = {
        "stability": np.log(margins.persistence(responses).max(axis=1) / PERSISTENCE + 1e-9) / 3,
        "sensitivity": np.log(MODULUS / margins.modulus(curves).min(axis=1)),
        "robustness": short(*((gain, delay) for gain in GAINS for delay in (0, 1))),
    }
    if (gain := require.gain_margin) is not None:
        excess["gain_margin"] = short((gain, 0), (1 / gain, 0), room=CLEARANCE / 3) * 3
    if require.delay_margin is not None:
        delays = np.linspace(0.25, 1, 4) * require.delay_margin / tracked.task.period
        excess["delay_margin"] = short(*((1, delay) for delay in delays), room=CLEARANCE / 3) * 3
    return excess
