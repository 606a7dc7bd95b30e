"""The folder of a tuning: each round's log and policy, and a journal from which it carries on."""

from collections.abc import Sequence
from enum import Enum
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import msgspec

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.files import make_folder, read_text, replacing, unused
from rigloop_simulator.quota import Quota

MAX_BYTES = 1 << 24


class Kind(Enum):
    POKE = "poke"
    """Random commands alone."""
    DITHER = "dither"
    """The user's controller, with a dither."""
    EXPLORE = "explore"
    """A new policy that is not expected to do the task, with a dither."""
    TRIAL = "trial"
    """A new policy as it is."""
    AGAIN = "again"
    """More of an earlier policy: to confirm that it meets the task, or for data."""
    BASELINE = "baseline"
    """The user's controller as it is."""


class Round(msgspec.Struct, frozen=True):
    """One run of the plant. The last five attributes are what came of it.

    Attributes:
        steps: the length of its episodes.
        policy: the number of the round that the policy was trained for.
        excitation: keys of the task's `[collect]` table.
        guard: the nearness to a limit at which the user's controller takes over from the policy.
        expected, spread: the mean return a tick in the model, and its deviation between episodes.
        by_critic: whether it was planned for the actor-critic.
    """

    number: int
    kind: Kind
    seed: int
    steps: int
    quota: Quota
    policy: int | None = None
    excitation: dict[str, Any] = {}
    guard: float | None = None
    expected: float = 0.0
    spread: float = 0.0
    by_critic: bool = False
    transitions: int = 0
    episodes: int = 0
    successes: int = 0
    failures: int = 0
    mean_return: float = 0.0

    @property
    def collecting(self) -> bool:
        """Whether its episodes start as the task's `[collect]` says."""
        return self.kind in (Kind.POKE, Kind.DITHER)

    @property
    def untried(self) -> bool:
        """Whether it is the first in which its policy drives the plant."""
        return self.policy == self.number

    @property
    def dithered(self) -> bool:
        return bool(self.excitation) and self.kind is not Kind.POKE

    @property
    def changes(self) -> dict[str, Any]:
        """The keys to set in the task."""
        collect = {"max_steps": self.steps, **self.excitation}
        return {"episode": {"max_steps": self.steps}, "collect": collect}


class _Contents(msgspec.Struct, tag_field="kind", tag="rigloop journal"):
    identity: str
    rounds: list[Round] = []
    enough: float | None = 0
    """The budget that it has used up, or None once no budget would make it go on."""


class Journal:
    """A round is entered before it runs, so that even one which is killed is counted."""

    def __init__(self, folder: Path, contents: _Contents) -> None:
        self.folder, self._contents = folder, contents

    @classmethod
    def at(cls, folder: Path, identity: str, budget: int) -> "Journal":
        """Return the unfinished tuning of this `identity` in NAME, NAME-2, ..., or a new one."""
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file. Name a folder for the rounds.")
        if folder.name in ("", ".."):
            raise InputError(f"the rounds need a folder of their own. Name one inside {folder}.")
        names = (folder.with_stem(f"{folder.stem}-{n}") if n > 1 else folder for n in count(1))
        for each in reversed(list(takewhile(Path.exists, names))):
            contents = _read(each / "journal.json")
            if contents is not None and contents.identity == identity:
                if contents.enough is not None and contents.enough < budget:
                    return cls(each, contents)
                break
        empty = folder.is_dir() and not any(folder.iterdir())
        make_folder(folder := folder if empty else unused(folder), parents=False)
        return cls(folder, _Contents(identity))

    @property
    def rounds(self) -> Sequence[Round]:
        return self._contents.rounds

    @property
    def spent(self) -> int:
        return sum(each.transitions for each in self.rounds)

    @property
    def by_critic(self) -> bool:
        """Whether the tuning has turned to the actor-critic, which it does for good."""
        return any(each.by_critic for each in self.rounds)

    def log(self, number: int) -> Path:
        return self.folder / f"round-{number}.mcap"

    def policy(self, number: int) -> Path:
        return self.folder / f"round-{number}.json"

    def enter(self, latest: Round) -> None:
        """Add a round, or put it in the place of the one with its number."""
        self._contents.rounds[latest.number - 1 :] = [latest]
        self._contents.enough = 0
        self._save()

    def forget_last(self) -> None:
        """Strike out a round that never drove the plant."""
        self.log(self._contents.rounds.pop().number).unlink(missing_ok=True)
        self._save()

    def close(self, used_up: int | None) -> None:
        self._contents.enough = used_up
        self._save()

    def _save(self) -> None:
        with replacing(self.folder / "journal.json") as draft:
            draft.write_bytes(msgspec.json.format(msgspec.json.encode(self._contents)))


def _read(path: Path) -> _Contents | None:
    if not path.is_file():
        return None
    try:
        return msgspec.json.decode(read_text(path, "journal", MAX_BYTES), type=_Contents)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}. Delete it, to start afresh.") from None
