"""The tracking laws, as candidates of a synthesis problem."""

import dataclasses
from typing import Any

import numpy as np
from msgspec.structs import replace

from rigloop_controller.policy import Policy
from rigloop_protocol.common.validation import kind_table
from rigloop_protocol.task.schema import Episode, Task
from rigloop_simulator.plants.fitted import on_fitted_plant
from rigloop_trainer.evaluation.forecast import trial_of
from rigloop_trainer.evaluation.sheet import Sheet, sheet_of, unmet
from rigloop_trainer.evaluation.trim import Tracked
from rigloop_trainer.synthesis.problem import Candidate, Problem
from rigloop_trainer.synthesis.tracking.design import can_track, designed
from rigloop_trainer.synthesis.tracking.tuning import Tuned

NAMES = {"lqg": "offset-free LQG with a reference model", "pid": "PID"}
EPISODE = 4  # phases: a default episode is at least this long


@dataclasses.dataclass(frozen=True)
class Following:
    """The better of the `designs`, or the one asked for, with episodes that are long enough."""

    problem: Problem
    candidate: Candidate
    designs: dict[str, Tuned]
    sheets: dict[str, Sheet]
    chosen: str
    beyond_reach: dict[str, list[float]]
    """For a reference whose whole range cannot be held, the part that can."""

    @property
    def details(self) -> dict[str, Any]:
        """What a report keeps for `inspect`."""
        pid = self.designs["pid"]
        return {"pid": kind_table(pid.law), "phase_ticks": pid.length}


def following(problem: Problem, task: Task, law: str | None) -> Following | None:
    """Return the laws that follow the task's references, if its model can be held at them."""
    scenarios = problem.scenarios
    tracked = Tracked(on_fitted_plant(task, problem.task.plant), scenarios.model)
    if not can_track(tracked):
        return None
    lqg, pid = designed(tracked, scenarios.seed)
    designs = {"lqg": lqg, "pid": pid}
    sheets = {name: sheet_of(tracked, each.law, lqg.length, 1) for name, each in designs.items()}
    ranks = {
        name: (len(unmet(task.require, sheets[name].reached())), designs[name].cost)
        for name in designs
    }
    chosen = law or min(ranks, key=ranks.__getitem__)

    if task.episode.max_steps == Episode().max_steps:
        steps = max(task.episode.max_steps, EPISODE * lqg.length)
        task, observed, fitted = (
            replace(each, episode=replace(each.episode, max_steps=steps))
            for each in (task, problem.observed, problem.task)
        )
        problem = Problem(observed, dataclasses.replace(scenarios, task=fitted), problem.objective)
    policy = Policy(replace(task, basis=None), designs[chosen].law)
    score = trial_of(problem.scenarios, problem.objective, policy, widely=False).score
    candidate = Candidate(score, NAMES[chosen], policy)
    return Following(problem, candidate, designs, sheets, chosen, _beyond_reach(tracked))


def _beyond_reach(tracked: Tracked) -> dict[str, list[float]]:
    ends = tracked.within_reach(np.outer([0, 1], np.ones(len(tracked.spans)))).shares.T
    ranges = {name: tracked.task.reference[name].range for name in tracked.task.tracked}
    return {
        name: np.interp(shares, [0, 1], span).tolist()
        for (name, span), shares in zip(ranges.items(), ends, strict=True)
        if np.ptp(shares) < 0.9
    }
