"""What every controller is put through on the true plant, and how that is scored."""

from typing import NamedTuple

import numpy as np

# Shares of each reference's range, one a phase. The first phase only gets there, and is not scored.
STEPS = np.array([[0.5, 0.8, 0.3, 0.4], [0.5, 0.65, 0.4, 0.3]])
RAMP_TO = np.array([0.75, 0.7])
KINDS = {"steps": [1, 2, 3], "ramp": [4], "load": [5]}
PHASES = 6
STRESSES = ((0.7, 1), (1.4, 1), (1.4, 0))  # gain, and added ticks of delay
CALM = 0.02


class Score(NamedTuple):
    """Errors are mean absolute, of the noise-free readings, in tolerances."""

    error: float
    by_kind: dict
    activity: float
    stressed: float

    @property
    def admissible(self):
        """Whether it is calm, and settles to within three tolerances under each stress."""
        return self.activity <= CALM and self.stressed <= 3


def references_of(case):
    """Return each tick's references, shape (ticks, references)."""
    count, ticks = len(case.references), case.phase
    ramp = np.linspace(STEPS[:count, -1], RAMP_TO[:count], ticks * 2 // 3)
    held = np.tile(RAMP_TO[:count], (2 * ticks - len(ramp), 1))
    shares = np.vstack([np.repeat(STEPS[:count].T, ticks, axis=0), ramp, held])
    low, high, _ = np.transpose(list(case.references.values()))
    return low + shares * (high - low)


def loads_of(case):
    return np.repeat([0] * (PHASES - 1) + [case.load], case.phase).astype(float)


def scored(case, nominal, stressed):
    """Score runs, each of which is the errors and the commands on every tick."""
    tolerances = np.array([each[2] for each in case.references.values()])
    widths = np.ptp(case.rig().limits, axis=1)

    def phases(columns):
        return np.nan_to_num(columns, nan=1e6).reshape(PHASES, case.phase, -1)

    def at_rest(columns):
        return phases(columns)[1:, -case.phase // 4 :]

    means = np.mean([phases(abs(e) / tolerances).mean(axis=(1, 2)) for e, _ in nominal], axis=0)
    changes = np.array([np.diff(at_rest(u / widths), axis=1) for _, u in nominal])
    return Score(
        float(means[1:].mean()),
        {kind: float(means[which].mean()) for kind, which in KINDS.items()},
        float(np.sqrt((changes**2).mean(axis=(0, 1, 2))).max()),
        float(max(at_rest(abs(e) / tolerances).mean(axis=1).max() for e, _ in stressed)),
    )


def run_policy(case, policy, seed, gain=1.0, late=0):
    """Return the errors and commands of a policy. `gain` acts about the case's trim."""
    rig, references = case.rig(), references_of(case)
    rig.delay += late
    reading, tracked = rig.reset(seed), [rig.columns.index(name) for name in case.references]
    policy.reset()
    errors, commands = references * np.nan, np.full((len(references), len(case.trim)), np.nan)
    for tick, (reference, rig.load) in enumerate(zip(references, loads_of(case), strict=True)):
        commands[tick] = policy.act(reading, reference)
        errors[tick] = np.take(rig.sense(rig.x, [0.0] * 8, rig.options), tracked) - reference
        if np.abs(errors[tick]).max() > 1e4:
            break
        reading = rig.step((case.trim + gain * (commands[tick] - case.trim)).tolist())
    return errors, commands


def score_of(case, run, seeds):
    """Score `run(seed, gain, late)`."""
    stressed = [run(0, *stress) for stress in STRESSES]
    return scored(case, [run(seed, 1.0, 0) for seed in seeds], stressed)
