"""Transitions from sources of any length, converted a piece at a time."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from rigloop_controller.report import Source
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.conversion import ticks_needed, transitions_from
from rigloop_trainer.data.recording import Recording, at_least
from rigloop_trainer.data.spool import gathered
from rigloop_trainer.data.transitions import Transitions
from rigloop_trainer.parallel.threads import read_ahead

PIECE_NUMBERS = 1 << 18  # Enough to dwarf the cost of tracing, and few enough to stay in cache.
KEPT_NUMBERS = 1 << 22  # of the rows themselves, over all sources


def transitions_in(
    task: Task,
    sources: Iterable[Iterable[Recording]],
    progress: Callable[[int], None] | None = None,
) -> Transitions:
    """Return what converting each source whole would, in bounded memory.

    Args:
        sources: each yields its consecutive pieces: one at least, of any lengths.
    """
    accounts: list[Source] = []
    recordings: list[Recording] = []
    width = len(task.signals) + len(task.action.names)

    def converted() -> Iterator[Transitions]:
        room = KEPT_NUMBERS // width
        for source in sources:
            kept, unused, count, tail = [], Counter[str](), 0, None
            for piece in read_ahead(at_least(PIECE_NUMBERS // width, source)):
                data, tail = _continued(task, tail, piece)
                unused.update(data.sources[0].unused)
                count += len(data)
                kept.append(piece if room > 0 else piece[:0])
                room -= len(piece)
                yield data
                if progress is not None:
                    progress(count + sum(account.transitions for account in accounts))
            accounts.append(Source(piece.name, count + unused.total(), count, dict(+unused)))
            recordings.append(Recording.joined(kept))

    whole = gathered(converted())
    whole.sources, whole.recordings = accounts, recordings
    return whole


def _continued(
    task: Task, tail: Recording | None, piece: Recording
) -> tuple[Transitions, Recording]:
    """Return the transitions that `piece` adds to those of the rows before, and its own tail.

    The tail is converted again in front of the piece, as its history. What the tail gives alone
    has been counted already, so that is taken off.
    """
    rows = piece if tail is None else Recording.joined([tail, piece])
    data = transitions_from(task, rows)
    unused = Counter(data.sources[0].unused)
    if tail is not None:
        repeated = transitions_from(task, tail)
        unused.subtract(repeated.sources[0].unused)
        data = data[len(repeated) :]
    data.sources, data.recordings = [Source(piece.name, len(piece), len(data), unused)], []
    # Twice over: whether a row has its history depends on earlier endings, which have their own.
    return data, replace(rows[-2 - 2 * ticks_needed(task) :], skipped={}, notes=[])
