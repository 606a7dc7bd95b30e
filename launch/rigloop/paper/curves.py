"""Learning curves: how well each batch method does from so many random episodes."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from rigloop.paper.results import draw_curve, legend_beside
from rigloop.paper.sweep import UNSEEN
from rigloop_controller.policy import Policy
from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.transitions import Transitions
from rigloop_trainer.evaluation.collection import collect
from rigloop_trainer.evaluation.evaluation import evaluate
from rigloop_trainer.training import train

METHODS = {"lspi": "LSPI", "q-learning": "Q-learning", "q-replay": "replay", "recipe": "default"}
STEPS, SUCCESS, ITERATIONS = range(3)


def curve_trial(
    task: Task, methods: Sequence[str], sizes: Sequence[int], tests: int, seed: int
) -> list[list[list[float]]]:
    """Return the mean steps, % of successes and iterations, for each size and each method."""

    def figures(data: Transitions, method: str) -> list[float]:
        policy = train(task, data, method, seed=seed, check=False)
        result = evaluate(policy, tests, seed + UNSEEN)
        return [result.mean_steps, 100 * result.success_rate, policy.report.iterations]

    logs = (collect(task, episodes, seed) for episodes in sizes)
    return [[figures(data, method) for method in methods] for data in logs]


def draw_curves(axis: Axes, sizes: Sequence[int], results: Matrix, unit: str) -> None:
    """Draw one figure of the trials: `results` has shape (seeds, sizes, methods)."""
    for index, name in enumerate(METHODS.values()):
        draw_curve(axis, sizes, results[:, :, index], name, marker="o", markersize=3)
    axis.set(xscale="log", xlabel="random episodes", ylabel=unit)
    axis.set_xticks(sizes, map(str, sizes))
    axis.minorticks_off()
    legend_beside(axis)


def iterates(task: Task, data: Transitions, method: str, seed: int = 0) -> list[Policy]:
    """Return the policy after each iteration."""
    policies: list[Policy] = []

    def keep(_: int, weights: Matrix) -> None:
        policies.append(Policy(task, weights))

    train(task, data, method, seed=seed, progress=keep, check=False)
    return policies
