"""The tracking laws, as candidates of a synthesis problem."""

import dataclasses

from msgspec.structs import replace

from rigloop_controller.policy import Policy
from rigloop_protocol.task.schema import Episode, Task
from rigloop_simulator.plants.fitted import on_fitted_plant
from rigloop_trainer.evaluation.forecast import trial_of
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
    chosen: str


def following(problem: Problem, task: Task, law: str | None) -> Following | None:
    """Return the laws that follow the task's references, if its model can be held at them."""
    scenarios = problem.scenarios
    tracked = Tracked(on_fitted_plant(task, problem.task.plant), scenarios.model)
    if not can_track(tracked):
        return None
    lqg, pid = designed(tracked, scenarios.seed)
    chosen = law or ("lqg" if lqg.cost <= pid.cost else "pid")
    designs = {"lqg": lqg, "pid": pid}

    if task.episode.max_steps == Episode().max_steps:
        steps = max(task.episode.max_steps, EPISODE * lqg.length)
        task, observed, fitted = (
            replace(each, episode=replace(each.episode, max_steps=steps))
            for each in (task, problem.observed, problem.task)
        )
        problem = Problem(observed, dataclasses.replace(scenarios, task=fitted), problem.objective)
    policy = Policy(replace(task, basis=None), designs[chosen].law)
    score = trial_of(problem.scenarios, problem.objective, policy, widely=False).score
    return Following(problem, Candidate(score, NAMES[chosen], policy), designs, chosen)
