"""A policy's law, responses and margins in its model, with the best PID beside them."""

from dataclasses import dataclass

from msgspec.structs import replace

from rigloop_controller.law import law_from
from rigloop_controller.laws.pid import Pid
from rigloop_controller.policy import Policy
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.schema import Task
from rigloop_simulator.plants.fitted import model_of, on_fitted_plant
from rigloop_trainer.evaluation.breaking import Breaking, breaking_points
from rigloop_trainer.evaluation.sheet import Sheet, sheet_of, worst
from rigloop_trainer.evaluation.trim import Tracked
from rigloop_trainer.parallel.blas import one_blas_thread
from rigloop_trainer.synthesis.tracking.design import can_track, designed

LENGTH = 250  # ticks in a phase, for a law with no references


@dataclass(frozen=True)
class Inspection:
    """The main figures are in the best fit, and the worst across the references' ranges.

    Attributes:
        gain_margin: a factor, which holds both up and down.
        phase_margin_deg: None for a law that cannot be linearised. Its other two margins are then
            where it fails, from `breaking`.
        overshoot, settling_time_s: None with no reference that tracks a signal.
        sheet, pid: all the figures of the policy's law, and of the best PID for its model.
    """

    gain_margin: float
    phase_margin_deg: float | None
    delay_margin_s: float
    overshoot: float | None
    settling_time_s: float | None
    sheet: Sheet
    pid: Sheet | None
    breaking: Breaking | None
    task: Task

    @property
    def reached(self) -> dict[str, float]:
        """The figure for each key of `[require]`. An unknown one is NaN."""
        return self.sheet.reached() | {
            "gain_margin": self.gain_margin,
            "delay_margin": self.delay_margin_s,
        }


@one_blas_thread()
def inspect(policy: Policy) -> Inspection:
    """Return a policy's step responses and stability margins, in the model that it holds."""
    if policy.fitted_plant is None:
        why = "it is untested. Train it again with no --method."
        if policy.report.forecast is not None:
            why = "no smooth model fits its plant. Measure it with `rigloop evaluate`."
        raise InputError(f"the policy holds no model to inspect it in, since {why}")
    task = on_fitted_plant(policy.task, policy.fitted_plant)
    tracked, details = Tracked(task, model_of(policy.fitted_plant)), policy.report.details
    pid, length = None, LENGTH
    if "pid" in details:
        pid, length = law_from(details["pid"]), int(details["phase_ticks"])
    elif can_track(tracked):
        best = designed(tracked, 0).pid
        pid, length = best.law, best.length
    sheet = sheet_of(tracked, policy.law, length)
    beside = None if pid is None or isinstance(policy.law, Pid) else sheet_of(tracked, pid, length)

    breaking, phase = None, None
    if task.action.values is not None and not task.action.smooth:
        sheet = replace(sheet, margins=[], worst_margin=None)  # Rounding to a list has no slope.
    if sheet.margins:
        least = worst(sheet.margins)
        gain, phase, delay = min(least.gain_up, least.gain_down), least.phase_deg, least.delay_s
    else:
        breaking = breaking_points(task, policy.law)
        gain, delay = min(breaking.gain_up, breaking.gain_down), breaking.delay_s
    steps = sheet.response
    overshoot, settling = (steps.overshoot, steps.settling_time_s) if steps else (None, None)
    return Inspection(gain, phase, delay, overshoot, settling, sheet, beside, breaking, policy.task)
