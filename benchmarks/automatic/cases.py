"""The plants that automatic training is measured on, and logs of them."""

import re
import time
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

import rigloop
from rigloop_protocol.common.validation import read_toml
from rigloop_protocol.task.file import task_from_tables
from rigloop_trainer.data.conversion import transitions_from

HERE = Path(__file__).parent


@dataclass
class Case:
    """`true` has the plant and its defects. `task`, which training is given, has neither.

    No seed from `first_seed` on played a part in tuning.
    """

    true: rigloop.Task
    label: str = ""
    first_seed: int = 100
    transitions: int = 0
    logged_episodes: int = 0
    episodes: int = 20
    mark: float | None = None
    rounds: int = 1
    tuned: bool = True
    logs: int = 1

    @property
    def task(self):
        return replace(self.true, plant=None, defects=type(self.true.defects)())

    def log(self, seed, transitions=None, policy=None):
        """Return exactly so many transitions."""
        if self.logged_episodes:
            return rigloop.collect(self.true, self.logged_episodes, seed)
        wanted, episodes = transitions or self.transitions, 2
        while len(data := rigloop.collect(self.true, episodes, seed, policy=policy)) < wanted:
            episodes = episodes * wanted // len(data) + 2
        (recording,) = data.recordings
        last = (~recording.starts).nonzero()[0][wanted - 1]
        return transitions_from(self.task, recording[: last + 1])

    def train(self, seed):
        """Collect and train in rounds. Return the last policy, and the most CPU seconds."""
        logs, policy, longest = [], None, 0.0
        for round_ in range(self.rounds):
            logs.append(self.log(seed + 1000 * round_, self.transitions // self.rounds, policy))
            data, began = rigloop.Transitions.joined(logs), time.process_time()
            policy = rigloop.train(self.task, data, auto=True, explore=True, seed=seed)
            longest = max(longest, time.process_time() - began)
        return policy, longest

    def judge(self, policy, seed):
        return rigloop.evaluate(policy, self.episodes, 10**6 + seed, task=self.true)

    def result(self, evaluation):
        """Return the figure that the mark is for. The paper counts steps."""
        return evaluation.mean_steps if self.logged_episodes else evaluation.mean_return


def task_of(name, tables):
    return task_from_tables({"name": name, "discount": 0.98} | tables, trusted=True)


def classics():
    cases = {}
    for name, tables in read_toml(HERE / "classics.toml", "file").items():
        settings = tables.pop("case")
        cases[name] = Case(task_of(name, tables), **settings)
    pendulum = rigloop.load_task("pendulum", {"basis": None, "symmetry": None})
    label = "The paper's pendulum, in steps"
    return cases | {"pendulum": Case(pendulum, label, logged_episodes=10, episodes=100, mark=2950)}


def suite():
    """Return the rigs that were used in tuning, and then those that were kept out of it."""
    cases = {}
    for file, tuned in {"suite.toml": True, "unseen.toml": False}.items():
        for name, tables in read_toml(HERE / file, "file").items():
            settings = {"first_seed": 200, "episodes": 100, "tuned": tuned} | tables.pop("case")
            if "rig" in tables:
                options = {"name": name, "period": tables["period"]} | tables.pop("rig")
                tables["plant"] = {"file": "rigs.py", "options": options}
            if "file" in (plant := tables["plant"]):
                plant |= {"kind": "python", "file": str(HERE / plant["file"])}
            cases[name] = Case(task_of(name, tables), name, **settings)
    return cases


def recipes():
    """Return tasks with a basis, from logs that are long enough and from some that are not."""
    pendulum, bicycle, car = map(rigloop.load_task, ("pendulum", "bicycle", "mountain-car"))
    cart = replace(classics()["cart-pole"].true, basis={"kind": "polynomial", "degree": 2})
    sizes = [(pendulum, 10, 20), (pendulum, 20, 60), (pendulum, 100, 30), (bicycle, 50, 10)]
    sizes += [(bicycle, 500, 15), (car, car.collect.episodes, 3), (cart, 20, 12)]
    return {
        f"{task.name}-{n}": Case(
            task, f"{task.name}, {n} episodes", logged_episodes=n, episodes=40, logs=logs
        )
        for task, n, logs in sizes
    }


def heading(*titles):
    row(*titles)
    print("|---" * len(titles) + "|")


def row(*cells):
    """Print a row of a Markdown table."""
    line = f"| {' | '.join(map(str, cells))} |"
    print(re.sub(r"(?<= )-(?=\d)", "−", line), flush=True)
